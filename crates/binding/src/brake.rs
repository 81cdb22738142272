//! The brake: holds a cluster's indirect removals when they would take most of what it runs, and
//! the deletions that take data along when they are many.
//!
//! The gate marks such a removal `Counting`. This controller changes that to `Cleared` or `Held`.

mod backlog;
mod condition;
mod recent;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use flotilla_api::time::after;
use flotilla_api::{Brake, Cluster, ObjectId, Removal, Role, Work, names};
use flotilla_lookup as lookup;
use flotilla_runtime::{Controller, Feed, Memo, Plan, Unknown, View, Write};
use jiff::{SignedDuration, Timestamp};

use self::condition::MOST_WITH_DATA;
use self::recent::Recent;

/// An edit marks its removals in quick succession, so they are decided once no new one has come for
/// this long...
const SETTLE: SignedDuration = SignedDuration::from_secs(5);
/// ...or, so that a steady trickle cannot keep them waiting, once the oldest has waited this long.
const LONGEST_SETTLE: SignedDuration = SignedDuration::from_secs(30);
/// Removals wait while the backlog could still trip the brake. If that stands still for this long
/// they are held, so that a person hears of it and can decide.
const STANDSTILL: SignedDuration = SignedDuration::from_mins(2);

pub(crate) struct Brakes {
    pub(crate) count: usize,
    pub(crate) percent: usize,
}

/// What becomes of the removals whose count has settled.
#[derive(Clone, Copy, PartialEq)]
enum Decision {
    Clear,
    Wait,
    Hold,
}

/// How many copies are leaving and how many may follow, and since when that has been so.
#[derive(PartialEq)]
struct Standstill {
    counts: (usize, usize),
    since: Timestamp,
    /// To count the backlog is costly, so it is done only once in [`SETTLE`].
    counted_at: Timestamp,
}

type Marked = (Arc<Work>, Removal);

impl Controller for Brakes {
    fn name(&self) -> &'static str {
        "brake"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<Cluster>().collect()
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
        let view = view.spec();
        let Some(cluster) = view.get::<Cluster>("", &key.name)? else {
            return Ok(Plan::gone());
        };
        let works = view.by_index::<Work>(lookup::Leaving(&key.name))?;
        let marked = (works.iter()).filter_map(|work| Some((work.clone(), work.removal()?)));
        let (counted, exempt): (Vec<Marked>, Vec<Marked>) = marked.partition(|(_, mark)| {
            matches!(mark.brake, Brake::Counting | Brake::Cleared | Brake::Held)
        });
        memo.with(|(recent, standstill): &mut (Recent, Option<Standstill>)| {
            recent.update(&cluster, &counted, view)?;
            let (indirect, with_data): (Vec<Marked>, Vec<Marked>) =
                (counted.into_iter()).partition(|(_, mark)| mark.reason.is_indirect());

            let mut plan = Plan::idle();
            let earlier = recent.sum(|it| it.count);
            let decision = self.for_indirect(&cluster, &indirect, earlier, standstill, view)?;
            carry_out(decision, &indirect, view, &mut plan);
            let decision = for_data(with_data.len() + recent.sum(|it| it.with_data), &exempt);
            carry_out(decision, &with_data, view, &mut plan);
            if plan.writes.is_empty() {
                let marks = Vec::from_iter(works.iter().filter_map(|work| work.mark()));
                (plan.writes).extend(condition::write(
                    &cluster,
                    &marks,
                    recent.list(),
                    view.now(),
                ));
            }
            Ok(plan)
        })
    }

    /// Each plan reads all that leaves the cluster, and a large edit would wake it for every mark.
    fn pace(&self) -> Duration {
        Duration::from_millis(250)
    }
}

impl Brakes {
    /// `earlier` is how many were removed a short while ago.
    fn for_indirect(
        &self,
        cluster: &Cluster,
        leaving: &[Marked],
        earlier: usize,
        standstill: &mut Option<Standstill>,
        view: View<'_>,
    ) -> Result<Decision, Unknown> {
        let now = view.now();
        let trips = |removals: usize, copies: usize| {
            let (removals, copies) = (removals + earlier, copies + earlier);
            removals > self.count
                && removals.saturating_mul(100) > copies.saturating_mul(self.percent)
        };
        // The cluster's Works are counted only if their number matters.
        if !leaving.is_empty() && leaving.len() + earlier > self.count {
            let works = view.list::<Work>(&names::execution_namespace(cluster.name()))?;
            let origins = works.iter().filter_map(|work| work.origin());
            let copies = origins.filter(|it| it.role != Role::Namespace).count();
            if trips(leaving.len(), copies) {
                return Ok(Decision::Hold);
            }
        }
        let settled_at = settled_at(leaving, view.started());
        let is_due = |(_, it): &Marked| it.brake == Brake::Counting && due(it, settled_at) <= now;
        if !leaving.iter().any(is_due) {
            *standstill = None;
            return Ok(Decision::Wait);
        }

        // They are too few to trip the brake, but may be the first of many.
        if (standstill.as_ref()).is_some_and(|it| now < after(it.counted_at, SETTLE)) {
            return Ok(Decision::Wait);
        }
        let Some(backlog) = backlog::count(cluster, leaving.len(), trips, view.unwatched())? else {
            *standstill = None;
            return Ok(Decision::Clear);
        };
        let counts = (leaving.len(), backlog);
        let unchanged = standstill.take().filter(|it| it.counts == counts);
        let since = unchanged.map_or(now, |it| it.since);
        *standstill = Some(Standstill {
            counts,
            since,
            counted_at: now,
        });
        Ok(match now < after(since, STANDSTILL) {
            true => Decision::Wait,
            false => Decision::Hold,
        })
    }
}

/// For the deletions that take data along. A burst is held whole, so the first wait for the member
/// to say which of the others hold data too.
fn for_data(with_data: usize, exempt: &[Marked]) -> Decision {
    let is_unanswered = |(work, mark): &&Marked| {
        let is_open = mark.question.is_some() && work.answer_to(mark).is_none();
        is_open && !mark.reason.is_indirect() && mark.brake == Brake::Exempt
    };
    if with_data > MOST_WITH_DATA {
        Decision::Hold
    } else if with_data + exempt.iter().filter(is_unanswered).count() > MOST_WITH_DATA {
        Decision::Wait
    } else {
        Decision::Clear
    }
}

fn carry_out(decision: Decision, counted: &[Marked], view: View<'_>, plan: &mut Plan) {
    let (now, settled_at) = (view.now(), settled_at(counted, view.started()));
    for (work, mark) in counted.iter().filter(|(_, mark)| mark.approved.is_none()) {
        let mut next = mark.clone();
        match (decision, mark.brake) {
            (Decision::Hold, _) => next.brake = Brake::Held,
            (_, Brake::Counting) if now < due(mark, settled_at) => {
                plan.recheck_at(due(mark, settled_at));
            }
            (Decision::Wait, Brake::Counting) => plan.recheck_at(after(now, SETTLE)),
            (Decision::Clear, Brake::Counting) => next.brake = Brake::Cleared,
            _ => {}
        }
        if next != *mark {
            let mut after = (**work).clone();
            after.set_removal(Some(&next));
            plan.writes.extend(Write::update(&**work, &after));
        }
    }
}

/// When the count has settled. After a restart it may be incomplete, so it settles anew.
fn settled_at(counted: &[Marked], started: Timestamp) -> Timestamp {
    let counting = (counted.iter()).filter(|(_, mark)| mark.brake == Brake::Counting);
    let since = counting.map(|(_, mark)| mark.since.max(started));
    let (oldest, newest) = (since.clone().min(), since.max());
    after(newest.unwrap_or(started), SETTLE).min(after(oldest.unwrap_or(started), LONGEST_SETTLE))
}

/// Even under a trickle, each removal is counted for [`SETTLE`].
fn due(mark: &Removal, settled_at: Timestamp) -> Timestamp {
    settled_at.max(after(mark.since, SETTLE))
}
