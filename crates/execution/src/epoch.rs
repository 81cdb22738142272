//! Notices a hub that has gone back in time, even where no copy is left to show it.
//!
//! The hub counts the changes to each cluster's Works in the Cluster's status, and then records
//! the count in a Lease in the member. So the member's count is the higher only after a restore.

use std::time::Duration;

use flotilla_api::{
    Cluster, Epoch, ObjectId, Work, conditions, digest, digest_of_json, keys, names,
};
use flotilla_runtime::{
    Action, Cause, Controller, Feed, Hub, Lane, Memo, Object, Plan, Site, Target, Typed, Unknown,
    View, Write,
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;
use serde_json::json;

use crate::markers::{Markers, annotation_of};
use crate::member::is_reached;
use crate::wait::Wait;

/// On the Lease, as `<the Cluster's UID>/<count>`. A Cluster that is created again starts afresh.
const EPOCH: &str = "flotilla.dev/epoch";

/// A Cluster is large, and writing one costs the hub as much as a few Works. So the whole fleet is
/// counted at most this often, once it has used up its allowance. A deletion never waits for that:
/// any other change leaves a copy that shows it.
const BETWEEN_COUNTS: SignedDuration = SignedDuration::from_millis(250);
const ALLOWANCE: SignedDuration = SignedDuration::from_secs(5);

#[derive(Default)]
pub(crate) struct Epochs {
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
        match self.turn(place, since, view.works_gone(&feed, &namespace), view.now()) {
            None => {}
            Some(later) if later > view.now() => plan.recheck_at(later),
            Some(_) => {
                let number = hub_epoch(cluster).saturating_add(1);
                (plan.writes).extend(set_epoch(cluster, Epoch { number, works }));
            }
        }
        Ok(plan)
    }
}

impl Controller for Epochs {
    fn name(&self) -> &'static str {
        "epoch"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<Cluster>().collect()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        feed.kind
            .is::<Cluster>()
            .then(|| (object.id(), Lane::pool(object.name())))
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
        let Some(cluster) = view.get::<Cluster>("", &key.name)? else {
            return Ok(Plan::gone());
        };
        // Counting while the member cannot be heard would let a restored hub catch up unnoticed.
        let is_heard = cluster.is_ready() && is_reached(&cluster, view);
        if !is_heard || cluster.metadata.deletion_timestamp.is_some() {
            return Ok(Plan::idle());
        }
        let hub = view.hub()?;
        let in_member = member_epoch(&cluster, &hub, view)?;
        if let Some(lead) = in_member.filter(|lead| *lead > hub_epoch(&cluster)) {
            return Ok(Plan::of(when_behind(&cluster, lead, view)));
        }
        let mut plan = memo.with(|place| self.count(&cluster, view, place))?;
        let is_unrecorded = in_member != Some(hub_epoch(&cluster)) && hub_epoch(&cluster) > 0;
        if plan.writes.is_empty() && is_unrecorded && !hub.paused {
            plan.writes.push(record(&cluster, &hub));
        }
        Ok(plan)
    }

    fn pace(&self) -> Duration {
        Duration::from_secs(1)
    }
}

/// The member's count, if it is higher than the hub's.
pub(crate) fn lead_of_member(
    cluster: &Cluster,
    hub: &Hub,
    view: View<'_>,
) -> Result<Option<i64>, Unknown> {
    match member_epoch(cluster, hub, view) {
        // Credentials that exclude Leases cost this protection, and no more.
        Err(Unknown::Failed(failure)) if failure.cause == Cause::Forbidden => Ok(None),
        epoch => Ok(epoch?.filter(|lead| *lead > hub_epoch(cluster))),
    }
}

fn hub_epoch(cluster: &Cluster) -> i64 {
    cluster
        .record()
        .and_then(|record| record.epoch.as_ref())
        .map_or(0, |epoch| epoch.number)
}

fn lease(cluster: &Cluster, hub: &Hub) -> Target {
    let name = format!("flotilla-{}", digest(&hub.id));
    Target::new(
        Site::member(cluster.name()),
        Lease::kind_in("kube-system"),
        "kube-system",
        &name,
    )
}

fn member_epoch(cluster: &Cluster, hub: &Hub, view: View<'_>) -> Result<Option<i64>, Unknown> {
    let at = lease(cluster, hub);
    let found = view.object(&Feed::copies(&at.site, &at.kind), &at.namespace, &at.name)?;
    Ok(found.and_then(|lease| {
        let markers = Markers::of(&lease);
        let (uid, number) = markers.get(EPOCH)?.split_once('/')?;
        number
            .parse()
            .ok()
            .filter(|_| cluster.metadata.uid.as_deref() == Some(uid))
    }))
}

fn record(cluster: &Cluster, hub: &Hub) -> Write {
    let at = lease(cluster, hub);
    let epoch = format!(
        "{}/{}",
        cluster.metadata.uid.as_deref().unwrap_or_default(),
        hub_epoch(cluster)
    );
    let annotations = json!({EPOCH: epoch, keys::HUB: hub.id});
    let metadata = json!({"name": at.name, "namespace": at.namespace, "labels": {keys::MANAGED: "true"}, "annotations": annotations});
    let body =
        json!({"apiVersion": at.kind.api_version(), "kind": at.kind.name(), "metadata": metadata});
    Write::new(at, Action::Apply(body))
}

/// The write's precondition fails if it is only the cache that is behind.
fn when_behind(cluster: &Cluster, lead: i64, view: View<'_>) -> Option<Write> {
    if annotation_of(&cluster.metadata, keys::ACCEPTED) == Some(&lead.to_string()) {
        let write = set_epoch(
            cluster,
            Epoch {
                number: lead,
                works: String::new(),
            },
        )?;
        return Some(write.because(format!(
            "the hub's version was accepted for cluster {}",
            cluster.name()
        )));
    }
    let mut after = cluster.clone();
    let status = after.status.get_or_insert_default();
    status.flotilla.get_or_insert_default().member_epoch = Some(lead);
    let message = Wait::HubBehind(None).message();
    conditions::set(
        &mut status.conditions,
        conditions::HUB_BEHIND,
        true,
        "MemberIsNewer",
        &message,
        None,
        view.now(),
    );
    Some(Write::status(cluster, &after)?.because(format!(
        "stopped writing to cluster {}: {message}",
        cluster.name()
    )))
}

fn set_epoch(cluster: &Cluster, epoch: Epoch) -> Option<Write> {
    let mut after = cluster.clone();
    let status = after.status.get_or_insert_default();
    let record = status.flotilla.get_or_insert_default();
    (record.epoch, record.member_epoch) = (Some(epoch), None);
    conditions::remove(&mut status.conditions, conditions::HUB_BEHIND);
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
