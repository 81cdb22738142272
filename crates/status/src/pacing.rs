//! Decides when a status is written: late enough that one write does, and never often.

use flotilla_runtime::View;
use jiff::{SignedDuration, Timestamp};

use crate::copies::Copies;

/// How long the rest of the reports are waited for, once there is anything to tell.
const PATIENCE: SignedDuration = SignedDuration::from_secs(2);
/// How long a new binding may go without a status while nothing has failed. A controller that
/// cannot do its part says so itself, so this silence means a queue, as in a burst of workloads,
/// and writing "pending" for each would only make the queue longer.
const FIRST_PATIENCE: SignedDuration = SignedDuration::from_secs(30);
/// While the queue is seen to be long, that patience doubles up to this.
const PATIENCE_IN_A_BURST: SignedDuration = SignedDuration::from_mins(10);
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
    /// When silence is taken for news.
    limit: Timestamp,
    /// Set once there is something to tell.
    deadline: Option<Timestamp>,
}

impl Pacing {
    /// Until when to hold back for the reports that are on their way.
    pub(crate) fn hold(&mut self, copies: &Copies<'_>, view: View<'_>) -> Option<Timestamp> {
        if !copies.are_on_their_way() {
            self.wait = None;
            return None;
        }
        let now = view.now();
        let deadline = self.deadline(copies.are_unheard_of(), view.is_in_a_burst(), now);
        Some(deadline).filter(|deadline| *deadline > now)
    }

    fn deadline(&mut self, is_silent: bool, is_in_a_burst: bool, now: Timestamp) -> Timestamp {
        let wait = self.wait.get_or_insert(Wait {
            since: now,
            limit: after(now, FIRST_PATIENCE),
            deadline: None,
        });
        let taken = now.duration_since(wait.since);
        if is_in_a_burst && wait.deadline.is_none() && wait.limit <= now {
            wait.limit = after(now, taken).min(after(wait.since, PATIENCE_IN_A_BURST));
        }
        if is_silent && wait.deadline.is_none() {
            return wait.limit;
        }
        // The time that the first report took tells how long the queues are.
        let rest = after(now, taken.clamp(PATIENCE, FIRST_PATIENCE));
        *(wait.deadline).get_or_insert(match is_in_a_burst {
            true => rest,
            false => rest.min(after(wait.limit, PATIENCE)),
        })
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
            assert_eq!(pacing.deadline(true, false, at(0)), at(30));
            assert_eq!(
                pacing.deadline(false, false, at(first_report)),
                at(deadline)
            );
            assert_eq!(
                pacing.deadline(false, false, at(first_report + 1)),
                at(deadline)
            );
        }
    }

    #[test]
    fn in_a_burst_silence_is_borne_for_ten_minutes_and_after_it_no_longer() {
        let (mut pacing, mut now) = (Pacing::default(), 0);
        for next in [30, 60, 120, 240, 480, 600, 600] {
            assert_eq!(pacing.deadline(true, true, at(now)), at(next));
            now = next;
        }

        let mut pacing = Pacing::default();
        for (now, is_in_a_burst, next) in [(0, true, 30), (30, true, 60), (60, false, 60)] {
            assert_eq!(pacing.deadline(true, is_in_a_burst, at(now)), at(next));
        }
        assert_eq!(pacing.deadline(false, true, at(200)), at(230));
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
