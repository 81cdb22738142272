//! Turns probes of a member into its `Ready` condition, which one odd probe does not change.

use std::time::{Duration, Instant};

use flotilla_api::Condition;
use flotilla_api::Reason::{
    self, ClusterNotReachable, ClusterNotReady, ClusterReady, DuplicateCluster, IdentityMismatch,
    StatusCollectionFailed,
};
use flotilla_api::conditions::{self, READY};
use flotilla_runtime::{Cause, Failure};
use jiff::Timestamp;

use super::settings::Settings;

/// What one probe found.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Probe {
    Ready,
    Failed(Failure),
    /// The Cluster or its Secret gives no way to connect.
    NoClient(Failure),
    /// The member that answers is that of this other Cluster.
    Duplicate(String),
}

pub(super) struct Readiness {
    cluster: String,
    settings: Settings,
    /// The latest probe, and since when probes have succeeded, or failed, without a break.
    latest: Option<(Probe, Instant)>,
}

impl Readiness {
    pub(super) fn new(cluster: &str, settings: Settings) -> Self {
        Self {
            cluster: cluster.to_owned(),
            settings,
            latest: None,
        }
    }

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
    pub(super) fn publish(&self, all: &mut Vec<Condition>, now: Instant, clock: Timestamp) {
        let Some((probe, since)) = &self.latest else {
            return;
        };
        let (reason, message) = probe.describe(&self.cluster);
        let is_ready = reason == ClusterReady;
        let is_wrong_member = |it: &Reason| matches!(it, IdentityMismatch | DuplicateCluster);
        let published = conditions::find(all, READY);
        let threshold = match published.map(|it| (it.status.as_str(), Reason::from(&it.reason))) {
            // One answer from the wrong cluster is proof, where one failure is not.
            Some(("True", _)) if !is_ready && !is_wrong_member(&reason) => {
                self.settings.failure_threshold
            }
            // Settings that were wrong and now work are no sign of a cluster that flaps.
            Some(("False", earlier))
                if earlier == StatusCollectionFailed || is_wrong_member(&earlier) =>
            {
                Duration::ZERO
            }
            Some(("False", _)) if is_ready => self.settings.success_threshold,
            // One outage has many wordings, and a write for each would tell nothing new.
            Some(("False", ClusterNotReachable)) if reason == ClusterNotReachable => return,
            _ => Duration::ZERO,
        };
        if now.duration_since(*since) >= threshold {
            conditions::Writer::new(all, None, clock).set(READY, is_ready, reason, &message);
        }
    }
}

impl Probe {
    fn describe(&self, name: &str) -> (Reason, String) {
        match self {
            Self::Ready => (ClusterReady, "The API server is ready.".into()),
            Self::NoClient(failure) => {
                (StatusCollectionFailed, format!("Cannot connect: {failure}"))
            }
            Self::Duplicate(owner) => (
                DuplicateCluster,
                format!(
                    "It reaches the same member as Cluster {owner}, so nothing is written through it. Correct its endpoint and credentials, or run `kubectl delete cluster {name}`."
                ),
            ),
            Self::Failed(failure) => match failure.cause {
                Cause::WrongCluster => (
                    IdentityMismatch,
                    format!("Nothing is written, as {failure}."),
                ),
                Cause::Unauthorized => (
                    StatusCollectionFailed,
                    format!(
                        "The API server refuses the token in the Cluster's Secret (401 Unauthorized): renew it with `flotilla join {name} --cluster-kubeconfig FILE`."
                    ),
                ),
                Cause::Unreachable => (
                    ClusterNotReachable,
                    format!("The API server does not answer: {failure}"),
                ),
                _ => (
                    ClusterNotReady,
                    format!("The API server is not ready: {failure}"),
                ),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One probe every 10 s: `+` succeeds, `-` gets no answer, `!` gets 401, `?` finds another
    /// cluster. Gives Ready after each.
    fn check(published: Option<bool>, probes: &str, expected: &str) {
        let (start, clock) = (Instant::now(), Timestamp::UNIX_EPOCH);
        let (mut readiness, mut all, mut seen) = (
            Readiness::new("a", Settings::default()),
            Vec::new(),
            String::new(),
        );
        if let Some(status) = published {
            conditions::Writer::new(&mut all, None, clock).set(READY, status, ClusterNotReady, "");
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
            readiness.publish(&mut all, now, clock);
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
