//! Whether a controller is running, by its Lease and by the changes that it leaves unanswered.

use std::sync::Arc;

use flotilla_api::names::{ROLES, SYSTEM_NAMESPACE, roles_of_lease};
use flotilla_api::{Problem, Reason, Severity, text};
use flotilla_runtime::Object;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;

use crate::observed::{Reader, Visible, typed};

/// Twice the time for which a Lease is taken, which leaves room for a handover and a wrong clock.
const LAPSE: SignedDuration = SignedDuration::from_secs(30);
/// How long after a renewal its holder may still write.
const WRITE_WINDOW: SignedDuration = SignedDuration::from_secs(10);
/// Twice the longest that a controller with nothing else to do holds a write back.
const OVERDUE: SignedDuration = SignedDuration::from_secs(10);

/// To be asked for with an explanation's first reads.
pub(crate) fn leases(reader: &Reader<'_>) -> Visible<Vec<Arc<Object>>> {
    reader.list::<Lease>(SYSTEM_NAMESPACE)
}

/// When a Lease was last renewed, and for which roles.
struct Term {
    lease: String,
    roles: Vec<&'static str>,
    renewed_at: Timestamp,
}

impl Term {
    /// A Lease is named for the roles of the processes that compete for it.
    fn of(lease: &Lease) -> Option<Self> {
        let name = lease.metadata.name.as_deref()?;
        let roles = Some(roles_of_lease(name)).filter(|roles| !roles.is_empty())?;
        Some(Self {
            lease: name.to_owned(),
            roles,
            renewed_at: lease.spec.as_ref()?.renew_time.as_ref()?.0,
        })
    }
}

/// A controller that has stopped, or else what becomes of the step that one has yet to take.
pub(crate) fn problem(
    reader: &Reader<'_>,
    queued: Option<Problem>,
    changed_at: Option<Timestamp>,
    answered_at: Option<Timestamp>,
) -> Option<Problem> {
    let (now, visible) = (reader.now(), leases(reader));
    let leases = typed::<Lease>(visible.as_deref().unwrap_or_default());
    let terms = leases.iter().filter_map(|lease| Term::of(lease));
    let (held, lapsed): (Vec<_>, Vec<_>) =
        terms.partition(|term| now.duration_since(term.renewed_at) < LAPSE);
    let is_led = |role: &&str| held.iter().any(|term| term.roles.contains(role));
    // A write since then shows a controller that runs without an election.
    let is_outlived = |term: &Term| {
        let is_later = |at: Timestamp| at.duration_since(term.renewed_at) > WRITE_WINDOW;
        held.is_empty() && answered_at.is_some_and(is_later)
    };
    let vacant = lapsed
        .iter()
        .filter(|term| !term.roles.iter().all(is_led) && !is_outlived(term))
        .max_by_key(|term| term.renewed_at);
    if let Some(term) = vacant {
        let message = format!(
            "no controller is running: the Lease {SYSTEM_NAMESPACE}/{} was last renewed {} ago",
            term.lease,
            text::duration(now.duration_since(term.renewed_at))
        );
        return Some(Problem::new(Reason::ControllerNotRunning, message));
    }
    let step = queued?;
    let since_the_change = now.duration_since(changed_at.unwrap_or(now));
    let is_leaderless = visible.is_some() && !ROLES.iter().all(is_led);
    let (suspicion, age) = match step.severity {
        _ if is_leaderless && since_the_change >= OVERDUE => (
            "no controller is running, or it is far behind",
            since_the_change,
        ),
        Severity::Stalled => (
            "the controller does not keep up",
            now.duration_since(step.since),
        ),
        _ => return Some(step),
    };
    let age = text::duration(age);
    let message = format!("{suspicion}: after {age}, {}", step.message);
    Some(Problem::new(Reason::ControllerNotAnswering, message))
}
