//! Counts the changes to a cluster's Works, and says when its member has seen more of them.

use std::time::Duration;

use flotilla_api::conditions::{self, HUB_BEHIND};
use flotilla_api::{Cluster, Epoch, Reason, Work, digest_of_json, keys, names};
use flotilla_lookup as lookup;
use flotilla_runtime::{Feed, PerObject, Plan, Site, Typed, Unknown, View, Write};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::compare::{Comparison, can_be_counted, compare, shown_epoch};
use crate::markers::annotation_of;
use crate::wait::Wait;

/// A Cluster is large, and writing one costs the hub as much as a few Works. So the whole fleet is
/// counted at most this often, once it has used up its allowance. A deletion never waits for that:
/// any other change leaves a copy that shows it.
const BETWEEN_COUNTS: SignedDuration = SignedDuration::from_millis(250);
const ALLOWANCE: SignedDuration = SignedDuration::from_secs(5);

#[derive(Default)]
struct Epochs {
    /// When the counts so far would have been made, at one every [`BETWEEN_COUNTS`].
    booked_until: Mutex<Timestamp>,
}

/// A cluster's place in the line of those that are to be counted.
#[derive(Default, PartialEq)]
struct Place {
    /// Set while a count is owed.
    turn: Option<Timestamp>,
    /// How many of its Works had gone at the last look.
    gone: Option<u64>,
}

/// How a cluster's Works compare with its last count.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Works {
    NeverCounted,
    Same,
    Different,
}

impl Epochs {
    /// When a cluster is to be counted, if at all. A Work that came and went leaves the Works the
    /// same, and yet a backup may hold it.
    fn turn(
        &self,
        place: &mut Place,
        works: Works,
        gone: u64,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let may_have_lost_one = match place.gone.replace(gone) {
            Some(before) => before != gone,
            None => gone > 0 || works == Works::Different,
        };
        if may_have_lost_one {
            place.turn = Some(now);
        } else if works != Works::Same && place.turn.is_none() {
            let mut until = self.booked_until.lock();
            *until = now.max(*until) + BETWEEN_COUNTS;
            place.turn = Some(*until - ALLOWANCE);
        }
        place.turn
    }

    /// Counts the changes to a cluster's Works, if there are any and it is its turn.
    fn count(&self, cluster: &Cluster, view: View<'_>, place: &mut Place) -> Result<Plan, Unknown> {
        let mut plan = Plan::idle();
        let mut outcomes = view.outcomes().iter();
        if let Some(tried) = outcomes.find(|tried| tried.write.target.site == Site::Hub) {
            place.turn.take_if(|_| tried.result.is_ok());
            // In a burst the Works change with every look, so one count has to end the round.
            plan.recheck_at(view.now());
            return Ok(plan);
        }
        let namespace = names::execution_namespace(cluster.name());
        let feed = Feed::hub(Work::kind_in(&namespace));
        let works = view.spec().objects_in(&feed, &namespace)?;
        let versions: Vec<_> = works.iter().map(|it| (it.uid(), it.generation())).collect();
        let works = digest_of_json(&versions);
        let since = match cluster.record().and_then(|record| record.epoch.as_ref()) {
            None => Works::NeverCounted,
            Some(counted) if counted.works == works => Works::Same,
            Some(_) => Works::Different,
        };
        match self.turn(place, since, view.deletions(&feed, &namespace), view.now()) {
            None => {}
            Some(later) if later > view.now() => plan.recheck_at(later),
            Some(_) => {
                let number = shown_epoch(cluster).saturating_add(1);
                (plan.writes).extend(set_epoch(cluster, Epoch { number, works }));
            }
        }
        Ok(plan)
    }
}

pub(crate) fn counter() -> PerObject<Cluster> {
    let epochs = Epochs::default();
    let mut counter = PerObject::new("epoch", move |cluster, view, memo| {
        if !can_be_counted(cluster, view) {
            return Ok(Plan::idle());
        }
        match compare(cluster, &lookup::hub(view)?, view)? {
            Comparison::InStep => memo.with(|place| epochs.count(cluster, view, place)),
            Comparison::Erased => Ok(Plan::idle()),
            Comparison::Uncounted(number) => Ok(Plan::of(go_on_from(cluster, number))),
            Comparison::Behind(lead) => Ok(Plan::of(when_behind(cluster, lead, view))),
        }
    });
    (counter.pace, counter.has_own_pools) = (Duration::from_secs(1), true);
    counter
}

/// The write's precondition fails if it is only the cache that is behind.
fn when_behind(cluster: &Cluster, lead: i64, view: View<'_>) -> Option<Write> {
    let name = cluster.name();
    if annotation_of(&cluster.metadata, keys::ACCEPTED) == Some(&lead.to_string()) {
        let why = format!("the hub's version was accepted for cluster {name}");
        return Some(go_on_from(cluster, lead)?.because(why));
    }
    let mut after = cluster.clone();
    let status = after.status.get_or_insert_default();
    status.flotilla.get_or_insert_default().member_epoch = Some(lead);
    let message = Wait::HubBehind(None).to_string();
    let mut writer = conditions::Writer::new(&mut status.conditions, None, view.now());
    writer.set(HUB_BEHIND, true, Reason::MemberIsNewer, &message);
    let why = format!("stopped writing to cluster {name}: {message}");
    Some(Write::status(cluster, &after)?.because(why))
}

/// Takes over the member's count.
fn go_on_from(cluster: &Cluster, number: i64) -> Option<Write> {
    let works = String::new();
    set_epoch(cluster, Epoch { number, works })
}

fn set_epoch(cluster: &Cluster, epoch: Epoch) -> Option<Write> {
    let mut after = cluster.clone();
    let status = after.status.get_or_insert_default();
    let record = status.flotilla.get_or_insert_default();
    (record.epoch, record.member_epoch) = (Some(epoch), None);
    conditions::remove(&mut status.conditions, HUB_BEHIND);
    Write::status(cluster, &after)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    #[test]
    fn a_few_clusters_are_counted_at_once_and_many_keep_their_places_in_line() {
        let epochs = Epochs::default();
        let turn =
            |place: &mut Place, now| epochs.turn(place, Works::NeverCounted, 0, now).unwrap();
        let mut places: [Place; 100] = std::array::from_fn(|_| Place::default());
        let turns = places.each_mut().map(|place| turn(place, NOW));
        assert_eq!(turns.iter().filter(|turn| **turn <= NOW).count(), 20);
        assert_eq!(turns[99], NOW + SignedDuration::from_secs(20));
        assert_eq!(turn(&mut places[99], turns[50]), turns[99]);
    }

    #[test]
    fn a_cluster_that_may_have_lost_a_work_is_counted_at_once_however_long_the_line() {
        let end = NOW + SignedDuration::from_secs(200);
        let (first, last) = (Some(NOW), Some(end + BETWEEN_COUNTS - ALLOWANCE));
        for (gone_before, gone, works, expected) in [
            (Some(3), 3, Works::Same, None),
            (Some(3), 3, Works::Different, last),
            (Some(3), 4, Works::Different, first),
            (Some(3), 4, Works::Same, first),
            (None, 0, Works::Same, None),
            (None, 0, Works::NeverCounted, last),
            (None, 0, Works::Different, first),
            (None, 1, Works::Same, first),
        ] {
            let epochs = Epochs {
                booked_until: end.into(),
            };
            let mut place = Place {
                turn: None,
                gone: gone_before,
            };
            let turn = epochs.turn(&mut place, works, gone, NOW);
            assert_eq!(turn, expected, "{gone_before:?} then {gone}, {works:?}");
        }
    }
}
