//! `status.flotilla` of a Work: what other controllers, and execution's next plan, go by.

use flotilla_api::{Health, ManifestStatus, Report, Work, keys};

use crate::markers::Markers;
use crate::sync::{State, baseline, reports_drift};
use crate::wait::Wait;

/// The last report, as far as it still holds for the Work's present generation.
pub(super) fn carried_over(work: &Work) -> Report {
    let mut report = work.report().cloned().unwrap_or_default();
    let generation = work.metadata.generation.unwrap_or_default();
    // A generation that went unreported may have been applied, with a smaller share.
    let is_unbroken = generation.saturating_sub(report.observed_generation) <= 1;
    let proven = report.proven_replicas.filter(|_| is_unbroken);
    report.proven_replicas = proven.map(|proven| proven.min(replicas(work)));
    report.observed_generation = generation;
    report.drift.take_if(|_| !reports_drift(work));
    report
}

pub(super) fn of(
    work: &Work,
    states: &[State],
    statuses: &[ManifestStatus],
    wait: Option<&Wait>,
) -> Report {
    let mut report = carried_over(work);
    report.owned_fields.resize(states.len(), String::new());
    for (owned, state) in report.owned_fields.iter_mut().zip(states) {
        match state {
            State::InSync(copy) => *owned = baseline(work, copy).unwrap_or_default(),
            State::Shared(..) => owned.clear(),
            _ => {}
        }
    }
    match states.first() {
        Some(State::Shared(_, drift)) => report.drift.clone_from(drift),
        // The copy was not compared, so what was last seen of it stands.
        Some(State::Waiting(_, Some(_)) | State::Contested(_)) => {}
        _ => report.drift = None,
    }
    match states.first().map(|state| (state, state.copy())) {
        Some((_, Some(copy))) => {
            if *copy.uid() != report.copy_uid {
                (report.copy_uid, report.proven_replicas) = (copy.uid().clone(), None);
            }
            let markers = Markers::of(copy);
            report.template_uid = markers.get(keys::TEMPLATE_UID).unwrap_or_default().into();
        }
        Some((State::Finished, _)) => {}
        _ => report.proven_replicas = None,
    }
    match wait {
        None => {
            report.revision = work.origin().map(|origin| origin.template.revision.clone());
            (report.ahead, report.surplus_replicas) = (None, None);
            if statuses.iter().all(|it| it.health == Health::Healthy) {
                report.proven_replicas = Some(replicas(work));
            }
        }
        Some(Wait::HubBehind(Some(stamp))) => report.ahead = Some(stamp.to_string()),
        Some(Wait::WouldShrink(replicas)) => report.surplus_replicas = Some(*replicas),
        Some(_) => {}
    }
    report.occupied = wait.is_some_and(Wait::is_a_conflict);
    report
}

fn replicas(work: &Work) -> i32 {
    let share = work.origin().and_then(|origin| origin.share);
    share.map_or(0, |share| share.replicas)
}
