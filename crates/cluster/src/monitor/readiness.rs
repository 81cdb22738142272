//! Turns probes of a member into its `Ready` condition, which one odd probe does not change.

use std::time::{Duration, Instant};

use flotilla_api::Condition;
use flotilla_api::conditions::{self, READY};
use flotilla_runtime::{Cause, Failure};
use jiff::Timestamp;

use super::Settings;

const NO_CLIENT: &str = "StatusCollectionFailed";
const WRONG_CLUSTER: &str = "IdentityMismatch";
const DUPLICATE: &str = "DuplicateCluster";

/// What one probe found.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Probe {
    Ready,
    Failed(Failure),
    /// The Cluster or its Secret gives no way to connect.
    NoClient(Failure),
    /// The member that answers is that of another Cluster, the owner.
    Duplicate {
        name: String,
        owner: String,
    },
}

#[derive(Default)]
pub(super) struct Readiness {
    /// The latest probe, and since when probes have succeeded, or failed, without a break.
    latest: Option<(Probe, Instant)>,
}

impl Readiness {
    pub(super) fn observe(&mut self, probe: Probe, now: Instant) {
        let unbroken = self
            .latest
            .take()
            .filter(|(last, _)| (*last == Probe::Ready) == (probe == Probe::Ready));
        self.latest = Some((probe, unbroken.map_or(now, |(_, since)| since)));
    }

    pub(super) fn is_answering(&self) -> bool {
        matches!(self.latest, Some((Probe::Ready, _)))
    }

    /// Sets `Ready` from the latest probe, unless that would change its status too soon.
    pub(super) fn publish(
        &self,
        all: &mut Vec<Condition>,
        settings: &Settings,
        now: Instant,
        clock: Timestamp,
    ) {
        let Some((probe, since)) = &self.latest else {
            return;
        };
        let published = conditions::find(all, READY);
        let (is_ready, reason, message) = probe.verdict();
        let threshold =
            match published.map(|ready| (ready.status.as_str(), ready.reason.as_str(), is_ready)) {
                // One answer from the wrong cluster is proof, where one failure is not.
                Some(("True", _, false)) if [WRONG_CLUSTER, DUPLICATE].contains(&reason) => {
                    Duration::ZERO
                }
                Some(("True", _, false)) => settings.failure_threshold,
                // Settings that were wrong and now work are no sign of a cluster that flaps.
                Some(("False", earlier, true))
                    if ![NO_CLIENT, WRONG_CLUSTER, DUPLICATE].contains(&earlier) =>
                {
                    settings.success_threshold
                }
                // One outage has many wordings, and a write for each would tell nothing new.
                Some(("False", earlier, false)) if earlier == reason && probe.is_outage() => return,
                _ => Duration::ZERO,
            };
        if now.duration_since(*since) >= threshold {
            conditions::set(all, READY, is_ready, reason, message, None, clock);
        }
    }
}

impl Probe {
    fn verdict(&self) -> (bool, &'static str, String) {
        match self {
            Self::Ready => (true, "ClusterReady", "The API server is ready.".into()),
            Self::NoClient(failure) => (false, NO_CLIENT, format!("Cannot connect: {failure}")),
            Self::Duplicate { name, owner } => {
                let message = format!(
                    "It reaches the same member as Cluster {owner}, so nothing is written through it. Correct its endpoint and credentials, or run `kubectl delete cluster {name}`."
                );
                (false, DUPLICATE, message)
            }
            Self::Failed(failure) if failure.cause == Cause::WrongCluster => (
                false,
                WRONG_CLUSTER,
                format!("Nothing is written, as {failure}."),
            ),
            Self::Failed(failure) if failure.cause == Cause::Unauthorized => {
                let message = "The API server refuses the token in the Cluster's Secret (401 Unauthorized): run `flotilla join` again to renew it.";
                (false, NO_CLIENT, message.into())
            }
            Self::Failed(failure) if self.is_outage() => (
                false,
                "ClusterNotReachable",
                format!("The API server does not answer: {failure}"),
            ),
            Self::Failed(failure) => (
                false,
                "ClusterNotReady",
                format!("The API server is not ready: {failure}"),
            ),
        }
    }

    fn is_outage(&self) -> bool {
        matches!(self, Self::Failed(failure) if failure.cause == Cause::Unreachable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One probe every 10 s: `+` succeeds, `-` gets no answer, `!` gets 401, `?` finds another
    /// cluster. Gives Ready after each.
    fn check(published: Option<bool>, probes: &str, expected: &str) {
        let (start, clock) = (Instant::now(), Timestamp::UNIX_EPOCH);
        let (mut readiness, mut all, mut seen) = (Readiness::default(), Vec::new(), String::new());
        if let Some(status) = published {
            conditions::set(&mut all, READY, status, "Earlier", "", None, clock);
        }
        for (tick, probe) in (0..).zip(probes.chars()) {
            let now = start + Duration::from_secs(10 * tick);
            let probe = match probe {
                '+' => Probe::Ready,
                '!' => Probe::Failed(Failure::new(Cause::Unauthorized, "")),
                '?' => Probe::Failed(Failure::new(Cause::WrongCluster, "")),
                _ => Probe::Failed(Failure::new(Cause::Unreachable, "")),
            };
            readiness.observe(probe, now);
            readiness.publish(&mut all, &Settings::default(), now, clock);
            seen.push(if conditions::is_true(&all, READY) {
                'T'
            } else {
                'F'
            });
        }
        assert_eq!(seen, expected, "after {probes}");
    }

    #[test]
    fn a_new_cluster_shows_its_first_probe_at_once() {
        check(None, "+", "T");
        check(None, "-", "F");
    }

    #[test]
    fn a_change_is_published_once_it_has_held_for_the_threshold() {
        check(None, "+----++++", "TTTTFFFFT");
        check(None, "+---+---+", "TTTTTTTTT");
        check(None, "+-!-!", "TTTTF");
    }

    #[test]
    fn a_restart_changes_nothing_on_one_probe() {
        check(Some(true), "-+", "TT");
        check(Some(false), "+-", "FF");
    }

    #[test]
    fn another_cluster_and_the_return_of_the_right_one_count_at_once() {
        check(None, "+?+", "TFT");
    }

    #[test]
    fn renewed_credentials_count_at_once() {
        check(None, "!!+", "FFT");
    }
}
