//! Whether a controller is running, by its Lease and by the changes that it leaves unanswered.

use std::sync::Arc;

use flotilla_api::names::{ROLES, SYSTEM_NAMESPACE, roles_of_lease};
use flotilla_runtime::Object;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;

use crate::draft::Draft;
use crate::observed::{Reader, Visible, typed};
use crate::text::span;
use crate::{Finding, Verdict};

pub(crate) const LAPSED: &str = "ControllerNotRunning";
pub(crate) const UNANSWERED: &str = "ControllerNotAnswering";

/// Twice the time for which a Lease is taken, which leaves room for a handover and a wrong clock.
const LAPSE: SignedDuration = SignedDuration::from_secs(30);
/// How long after a renewal its holder may still write.
const WRITE_WINDOW: SignedDuration = SignedDuration::from_secs(10);
/// Twice the longest that a controller with nothing else to do holds a write back.
pub(crate) const OVERDUE: SignedDuration = SignedDuration::from_secs(10);
/// One that is known to run may have a queue.
const OVERDUE_UNDER_A_LEADER: SignedDuration = SignedDuration::from_mins(2);

/// To be asked for with an explanation's first reads.
pub(crate) fn leases(reader: &Reader<'_>) -> Visible<Vec<Arc<Object>>> {
    reader.list::<Lease>(SYSTEM_NAMESPACE)
}

pub(crate) fn is_about_controllers(finding: &Finding) -> bool {
    [LAPSED, UNANSWERED].contains(&finding.reason.as_str())
}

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

pub(crate) fn judge(draft: &mut Draft, reader: &Reader<'_>) {
    let now = reader.now();
    let leases = typed::<Lease>(&leases(reader).unwrap_or_default());
    let terms = leases.iter().filter_map(|lease| Term::of(lease));
    let (held, lapsed): (Vec<_>, Vec<_>) =
        terms.partition(|term| now.duration_since(term.renewed_at) < LAPSE);
    let is_led = |role: &&str| held.iter().any(|term| term.roles.contains(role));
    // A write since then shows a controller that runs without an election.
    let is_outlived = |term: &Term| {
        let is_later = |at: Timestamp| at.duration_since(term.renewed_at) > WRITE_WINDOW;
        held.is_empty() && draft.answered_at.is_some_and(is_later)
    };
    let vacant = lapsed
        .iter()
        .filter(|term| !term.roles.iter().all(is_led) && !is_outlived(term))
        .max_by_key(|term| term.renewed_at);
    if let Some(term) = vacant {
        let message = format!(
            "no controller is running: the Lease {SYSTEM_NAMESPACE}/{} was last renewed {} ago",
            term.lease,
            span(now.duration_since(term.renewed_at))
        );
        draft.find(Verdict::Stalled, LAPSED, &message);
        return;
    }
    let Some(step) = draft.owed.take() else {
        return;
    };
    let (patience, suspicion) = match ROLES.iter().all(is_led) {
        true => (
            OVERDUE_UNDER_A_LEADER,
            "the controller runs, but does not keep up",
        ),
        false => (OVERDUE, "no controller is running, or it is far behind"),
    };
    match draft.after(patience, None) {
        Verdict::Stalled => {
            let message = format!("{suspicion}: after {}, {step}", span(draft.age(None)));
            draft.find(Verdict::Stalled, UNANSWERED, &message)
        }
        verdict => draft.find(verdict, "Queued", &step),
    };
}
