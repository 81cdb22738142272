//! Decides when a status is written: late enough that one write does, and never often.

use jiff::{SignedDuration, Timestamp};

use crate::copies::Copies;

/// How long the rest of the reports are waited for, once there is anything to tell.
const PATIENCE: SignedDuration = SignedDuration::from_secs(2);
/// How long a new binding may go without a status while nothing has failed. A controller that
/// cannot do its part says so itself, so this silence means a queue, as in a burst of workloads,
/// and writing "pending" for each would only make the queue longer.
const FIRST_PATIENCE: SignedDuration = SignedDuration::from_secs(30);
/// The lasting rate of writes for one template, and how far a quiet one may run ahead of it.
const INTERVAL: SignedDuration = SignedDuration::from_secs(2);
const ALLOWANCE: SignedDuration = SignedDuration::from_secs(20);
/// A binding lists every cluster, so one with many books this much for each, up to the allowance.
const PER_CLUSTER: SignedDuration = SignedDuration::from_millis(100);

#[derive(Default, PartialEq)]
pub(crate) struct Pacing {
    wait: Option<Wait>,
    /// When the writes so far would have been made, at the lasting rate.
    booked_until: Option<Timestamp>,
}

#[derive(PartialEq)]
struct Wait {
    since: Timestamp,
    /// Set once there is something to tell.
    deadline: Option<Timestamp>,
}

impl Pacing {
    /// Until when to hold back for the reports that are on their way.
    pub(crate) fn hold(&mut self, copies: &Copies<'_>, now: Timestamp) -> Option<Timestamp> {
        if !copies.are_on_their_way() {
            self.wait = None;
            return None;
        }
        Some(self.deadline(copies.are_unheard_of(), now)).filter(|deadline| *deadline > now)
    }

    fn deadline(&mut self, is_silent: bool, now: Timestamp) -> Timestamp {
        let wait = self.wait.get_or_insert(Wait {
            since: now,
            deadline: None,
        });
        let limit = after(wait.since, FIRST_PATIENCE);
        if is_silent && wait.deadline.is_none() {
            return limit;
        }
        // The time that the first report took tells how long the queues are.
        let taken = now.duration_since(wait.since);
        *wait
            .deadline
            .get_or_insert(after(now, taken.max(PATIENCE)).min(after(limit, PATIENCE)))
    }

    /// When the next write may be made, if not now.
    pub(crate) fn next_turn(&self, now: Timestamp) -> Option<Timestamp> {
        Some(after(self.booked_until?, -ALLOWANCE)).filter(|earliest| *earliest > now)
    }

    /// Books a write for now, or else says when the next may be made.
    pub(crate) fn take_turn(&mut self, clusters: usize, now: Timestamp) -> Option<Timestamp> {
        if let Some(later) = self.next_turn(now) {
            return Some(later);
        }
        let cost = PER_CLUSTER.saturating_mul(clusters.try_into().unwrap_or(i32::MAX));
        let booked_until = self.booked_until.map_or(now, |booked| booked.max(now));
        self.booked_until = Some(after(booked_until, cost.clamp(INTERVAL, ALLOWANCE)));
        None
    }
}

pub(crate) fn after(moment: Timestamp, duration: SignedDuration) -> Timestamp {
    moment.checked_add(duration).unwrap_or(moment)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn the_wait_for_the_other_reports_follows_how_long_the_first_took() {
        for (first_report, deadline) in [(0, 2), (1, 3), (10, 20), (25, 32)] {
            let mut pacing = Pacing::default();
            assert_eq!(pacing.deadline(true, at(0)), at(30));
            assert_eq!(pacing.deadline(false, at(first_report)), at(deadline));
            assert_eq!(pacing.deadline(false, at(first_report + 1)), at(deadline));
        }
    }

    #[test]
    fn a_status_that_changes_all_the_time_is_written_the_less_often_the_larger_it_is() {
        for (clusters, at_once, in_100_seconds) in [(3, 10, 50), (100, 3, 10), (1000, 2, 5)] {
            let mut pacing = Pacing::default();
            let mut written_in = |seconds: std::ops::Range<i64>| {
                let tries = seconds.flat_map(|second| [at(second); 5]);
                (tries.filter(|now| pacing.take_turn(clusters, *now).is_none())).count()
            };
            assert_eq!(written_in(0..2), at_once);
            written_in(2..100);
            assert_eq!(written_in(100..200), in_100_seconds);
        }
    }
}
