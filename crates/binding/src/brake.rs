//! The brake: holds a cluster's indirect removals when they would take most of what it runs, and
//! the deletions that take data along when they are many.

mod outlook;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::{
    Brake, Cluster, ObjectId, RecentRemovals, Removal, Role, Time, Work, conditions, names,
};
use flotilla_lookup as lookup;
use flotilla_runtime::{Controller, Event, Feed, Lane, Memo, Object, Plan, Unknown, View, Write};
use jiff::{SignedDuration, Timestamp};

/// Removals are cleared once no new one has come for this long...
const SETTLE: SignedDuration = SignedDuration::from_secs(5);
/// ...or, under a steady trickle, once the oldest has waited this long.
const LONGEST_SETTLE: SignedDuration = SignedDuration::from_secs(30);
/// Removals wait while enough may follow them to trip the brake. If that stands still for this
/// long they are held, so that a person hears of it and can decide.
const STANDSTILL: SignedDuration = SignedDuration::from_mins(2);
const MEMORY: SignedDuration = RecentRemovals::MEMORY;
/// So many copies that hold data may be deleted with their templates within [`MEMORY`].
const MOST_WITH_DATA: usize = 10;

pub(crate) struct Brakes {
    pub(crate) count: usize,
    pub(crate) percent: usize,
}

/// Lets the brake see which of the removals that it cleared were carried out.
#[derive(Default, PartialEq)]
struct Ledger {
    doubt: Option<Doubt>,
    /// The names of cleared Works, and whether their reasons are indirect, by UID.
    cleared: BTreeMap<String, (String, bool)>,
    /// Removals by the end of the minute in which they happened, as in the Cluster's status.
    removed: BTreeMap<Timestamp, RecentRemovals>,
}

/// How many copies are leaving and how many may follow, and since when that has been so.
#[derive(PartialEq)]
struct Doubt {
    counts: (usize, usize),
    since: Timestamp,
    looked_at: Timestamp,
}

/// What becomes of the removals that have waited for the count to settle.
#[derive(PartialEq)]
enum Verdict {
    Clear,
    Wait,
    Hold,
}

type Leaving = (Arc<Work>, Removal);

impl Controller for Brakes {
    fn name(&self) -> &'static str {
        "brake"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<Cluster>().collect()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        feed.kind
            .is::<Cluster>()
            .then(|| (object.id(), Lane::default()))
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
        let view = view.spec();
        let Some(cluster) = view.get::<Cluster>("", &key.name)? else {
            return Ok(Plan::gone());
        };
        let works = view.by_index::<Work>(lookup::Leaving(&key.name))?;
        let marked = (works.iter()).filter_map(|work| Some((work.clone(), work.removal()?)));
        let (counted, exempt): (Vec<Leaving>, Vec<Leaving>) = marked.partition(|(_, mark)| {
            matches!(mark.brake, Brake::Counting | Brake::Cleared | Brake::Held)
        });
        let removed = memo.with(|ledger: &mut Ledger| ledger.update(&cluster, &counted, view))?;
        let recent = |count: fn(&RecentRemovals) -> i32| -> usize {
            let counts = removed.iter().map(count);
            counts
                .map(|it| usize::try_from(it).unwrap_or_default())
                .sum()
        };
        let (edited, deleted): (Vec<Leaving>, Vec<Leaving>) =
            (counted.into_iter()).partition(|(_, mark)| mark.reason.is_indirect());

        let mut plan = Plan::idle();
        let verdict = memo.with(|Ledger { doubt, .. }: &mut Ledger| {
            let recent = recent(|it| it.count);
            let settles = settles(&edited, view.started());
            let is_due = |(_, mark): &Leaving| {
                mark.brake == Brake::Counting && due(mark, settles) <= view.now()
            };
            if self.is_tripped(&key.name, edited.len(), recent, view)? {
                Ok(Verdict::Hold)
            } else if edited.iter().any(is_due) {
                self.look_ahead(&cluster, &edited, recent, doubt, view)
            } else {
                *doubt = None;
                Ok(Verdict::Wait)
            }
        })?;
        carry_out(&verdict, &edited, view, &mut plan);
        let verdict = for_data(deleted.len() + recent(|it| it.with_data), &exempt);
        carry_out(&verdict, &deleted, view, &mut plan);
        if plan.writes.is_empty() {
            let [edited, deleted] = [edited, deleted].map(|counted| {
                let is_held = |(_, mark): &&Leaving| mark.brake == Brake::Held;
                counted.iter().filter(is_held).count()
            });
            let marks = works.iter().filter_map(|work| work.mark());
            let others = marks.filter(|it| it.awaits_confirmation() && it.brake != Brake::Held);
            let held = [edited, deleted, others.count()];
            plan.writes
                .extend(publish(&cluster, held, removed, view.now()));
        }
        Ok(plan)
    }

    fn pace(&self) -> Duration {
        Duration::from_millis(250)
    }
}

/// For the deletions that take data along. A burst is held whole, so the first wait for the member
/// to say which of the others hold data too.
fn for_data(with_data: usize, exempt: &[Leaving]) -> Verdict {
    let is_unanswered = |(work, mark): &&Leaving| {
        let is_open = mark.question.is_some() && work.answer_to(mark).is_none();
        is_open && !mark.reason.is_indirect() && mark.brake == Brake::Exempt
    };
    if with_data > MOST_WITH_DATA {
        Verdict::Hold
    } else if with_data + exempt.iter().filter(is_unanswered).count() > MOST_WITH_DATA {
        Verdict::Wait
    } else {
        Verdict::Clear
    }
}

fn due(mark: &Removal, settles: Timestamp) -> Timestamp {
    settles.max(later(mark.since, SETTLE))
}

fn carry_out(verdict: &Verdict, counted: &[Leaving], view: View<'_>, plan: &mut Plan) {
    let settles = settles(counted, view.started());
    for (work, mark) in counted.iter().filter(|(_, mark)| mark.approved.is_none()) {
        let next = match mark.brake {
            _ if *verdict == Verdict::Hold => Brake::Held,
            Brake::Counting if view.now() < due(mark, settles) => {
                plan.recheck_at(due(mark, settles));
                continue;
            }
            Brake::Counting if *verdict == Verdict::Wait => {
                plan.recheck_at(later(view.now(), SETTLE));
                continue;
            }
            Brake::Counting => Brake::Cleared,
            unchanged => unchanged,
        };
        if next != mark.brake {
            let mut after = (**work).clone();
            after.set_removal(Some(&Removal {
                brake: next,
                ..mark.clone()
            }));
            plan.writes.extend(Write::update(&**work, &after));
        }
    }
}

impl Brakes {
    /// For removals that are too few to trip the brake, but may be the first of many.
    fn look_ahead(
        &self,
        cluster: &Cluster,
        counted: &[Leaving],
        recent: usize,
        doubt: &mut Option<Doubt>,
        view: View<'_>,
    ) -> Result<Verdict, Unknown> {
        let (now, view) = (view.now(), view.unwatched());
        if (doubt.as_ref()).is_some_and(|it| now < later(it.looked_at, SETTLE)) {
            return Ok(Verdict::Wait);
        }
        let leaving: Vec<_> = counted.iter().filter_map(|(it, _)| it.origin()).collect();
        let trips = |leaving, copies| self.trips(leaving + recent, copies + recent);
        let Some(following) = outlook::may_follow(cluster, &leaving, trips, view)? else {
            *doubt = None;
            return Ok(Verdict::Clear);
        };
        let counts = (counted.len(), following);
        let unchanged = doubt.take().filter(|it| it.counts == counts);
        let since = unchanged.map_or(now, |it| it.since);
        *doubt = Some(Doubt {
            counts,
            since,
            looked_at: now,
        });
        Ok(match now < later(since, STANDSTILL) {
            true => Verdict::Wait,
            false => Verdict::Hold,
        })
    }

    fn is_tripped(
        &self,
        cluster: &str,
        leaving: usize,
        recent: usize,
        view: View<'_>,
    ) -> Result<bool, Unknown> {
        if leaving == 0 || leaving + recent <= self.count {
            return Ok(false);
        }
        let works = view.list::<Work>(&names::execution_namespace(cluster))?;
        let copies = works
            .iter()
            .filter(|work| {
                work.origin()
                    .is_some_and(|origin| origin.role != Role::Namespace)
            })
            .count();
        Ok(self.trips(leaving + recent, copies + recent))
    }

    fn trips(&self, removals: usize, copies: usize) -> bool {
        removals > self.count && removals.saturating_mul(100) > copies.saturating_mul(self.percent)
    }
}

impl Ledger {
    fn update(
        &mut self,
        cluster: &Cluster,
        counted: &[Leaving],
        view: View<'_>,
    ) -> Result<Vec<RecentRemovals>, Unknown> {
        let now = view.now();
        for stored in cluster
            .record()
            .into_iter()
            .flat_map(|record| &record.removals)
        {
            let known = self.entry(stored.at.0);
            known.count = known.count.max(stored.count);
            known.with_data = known.with_data.max(stored.with_data);
        }
        self.removed.retain(|at, _| now < later(*at, MEMORY));

        let cleared = counted
            .iter()
            .filter(|(_, mark)| mark.brake == Brake::Cleared);
        let cleared: BTreeMap<_, _> = cleared
            .filter_map(|(work, mark)| {
                let name = work.metadata.name.clone()?;
                Some((
                    work.metadata.uid.clone()?,
                    (name, mark.reason.is_indirect()),
                ))
            })
            .collect();
        let mut gone = Vec::new();
        for (uid, (name, is_indirect)) in self
            .cleared
            .iter()
            .filter(|(uid, _)| !cleared.contains_key(*uid))
        {
            let work = view.get::<Work>(&names::execution_namespace(cluster.name()), name)?;
            if work.is_none_or(|work| work.metadata.uid.as_ref() != Some(uid)) {
                gone.push(*is_indirect);
            }
        }
        let minute = Timestamp::from_second(now.as_second() / 60 * 60 + 60).unwrap_or(now);
        for is_indirect in gone {
            let entry = self.entry(minute);
            let count = match is_indirect {
                true => &mut entry.count,
                false => &mut entry.with_data,
            };
            *count = count.saturating_add(1);
        }
        self.cleared = cleared;
        Ok(self.removed.values().cloned().collect())
    }

    fn entry(&mut self, at: Timestamp) -> &mut RecentRemovals {
        self.removed.entry(at).or_insert(RecentRemovals {
            at: Time(at),
            count: 0,
            with_data: 0,
        })
    }
}

/// After a restart the count may be incomplete, so it settles anew.
fn settles(counted: &[Leaving], started: Timestamp) -> Timestamp {
    let waiting = counted
        .iter()
        .filter(|(_, mark)| mark.brake == Brake::Counting)
        .map(|(_, mark)| mark.since.max(started));
    let (oldest, newest) = (
        waiting.clone().min().unwrap_or(started),
        waiting.max().unwrap_or(started),
    );
    later(newest, SETTLE).min(later(oldest, LONGEST_SETTLE))
}

fn later(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(time)
}

/// Entries that have expired are dropped with the next change, and cause no write of their own.
fn publish(
    cluster: &Cluster,
    [edited, deleted, others]: [usize; 3],
    removals: Vec<RecentRemovals>,
    now: Timestamp,
) -> Option<Write> {
    let (name, held) = (cluster.name(), edited + deleted + others);
    let stored = cluster.record().map_or(&[][..], |record| &record.removals);
    let was_held = conditions::is_true(cluster.conditions(), conditions::DELETIONS_HELD);
    let has_news = removals.iter().any(|entry| !stored.contains(entry));
    if held == 0 && !was_held && !has_news {
        return None;
    }
    let mut after = cluster.clone();
    let status = after.status.get_or_insert_default();
    if has_news {
        status.flotilla.get_or_insert_default().removals = removals;
    }
    let causes = [
        (edited > 0).then(|| {
            format!(
                "{edited} copies that are no longer placed in cluster {name} keep running, as most \
                 of what it runs was about to go, or was behind an edit that had stalled. "
            )
        }),
        (deleted > 0).then(|| {
            format!(
                "{deleted} copies of deleted templates stay in cluster {name}, as they hold data \
                 and more than {MOST_WITH_DATA} such were deleted within 10 minutes. "
            )
        }),
        (others > 0).then(|| match others {
            1 => {
                format!("A copy in cluster {name} awaits confirmation before it goes or shrinks. ")
            }
            _ => format!(
                "{others} copies in cluster {name} await confirmation before they go or shrink. "
            ),
        }),
    ];
    let message = format!(
        "{}See `flotilla deletions list {name}`; then undo the change, or run `flotilla deletions \
         confirm {name}`",
        String::from_iter(causes.into_iter().flatten())
    );
    match held {
        0 => conditions::remove(&mut status.conditions, conditions::DELETIONS_HELD),
        _ => conditions::set(
            &mut status.conditions,
            conditions::DELETIONS_HELD,
            true,
            match held > others {
                true => "TooManyRemovals",
                false => conditions::AWAITS_CONFIRMATION,
            },
            &message,
            None,
            now,
        ),
    }
    let write = Write::status(cluster, &after)?;
    let event = Event::on(cluster, conditions::DELETIONS_HELD, &message).as_warning();
    Some(if held > 0 && !was_held {
        write.because(message).with_event(event)
    } else {
        write
    })
}
