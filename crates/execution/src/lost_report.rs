//! Makes a Work's report again after another writer of its status has dropped it.
//!
//! Most of a report is seen afresh in the member. This is for what may not be: that a Job which has
//! since been cleaned up ran to its end, and anything at all while the member is down.

use flotilla_api::{Health, Work, conditions};
use flotilla_runtime::Write;

/// Stands in for the stamp of a copy that was found to be ahead.
pub(crate) const SOME_STAMP: &str = "unknown";

/// From Karmada's part of the status, which such a writer keeps. `None` if nothing was dropped.
pub(crate) fn restore(work: &Work) -> Option<Write> {
    if work.report().is_some_and(|it| it.observed_generation > 0) {
        return None;
    }
    let applied = conditions::find(work.conditions(), conditions::APPLIED)?;
    let mut status = work.status.clone()?;
    let report = status.flotilla.get_or_insert_default();
    report.observed_generation = applied.observed_generation.filter(|it| *it > 0)?;
    if conditions::is_true(work.conditions(), conditions::HUB_BEHIND) {
        report.ahead = Some(SOME_STAMP.to_owned());
    }
    let is_current =
        applied.status == "True" && applied.observed_generation == work.metadata.generation;
    if let Some(origin) = work.origin() {
        // A Job that may have run is not run again.
        let is_a_job = origin.template.id().is("batch", "Job");
        if is_current || (is_a_job && !status.manifest_statuses.is_empty()) {
            report.template_uid = origin.template.uid.clone();
        }
        if is_current {
            report.revision = Some(origin.template.revision.clone());
            let mut copies = status.manifest_statuses.iter();
            let is_healthy = copies.all(|it| it.health == Health::Healthy);
            report.proven_replicas = is_healthy.then(|| origin.share.map_or(0, |it| it.replicas));
        }
    }
    Write::new_status(work, &work.status.as_ref(), &Some(&status))
}

#[cfg(test)]
mod tests {
    use flotilla_runtime::Action;
    use serde_json::{Value, json};

    use super::*;

    /// The report that a Work at generation 2 gets, given its one condition's generation.
    fn check((api_version, kind): (&str, &str), applied_at: i64, report: Value) -> Value {
        let template = json!({"apiVersion": api_version, "kind": kind, "name": "a", "uid": "t", "revision": {"content": "c"}});
        let applied = json!({"type": "Applied", "status": "True", "reason": "", "message": "", "observedGeneration": applied_at, "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let identifier =
            json!({"ordinal": 0, "version": "v1", "kind": kind, "resource": "", "name": "a"});
        let work = json!({
            "metadata": {"namespace": "karmada-es-a", "name": "a", "generation": 2},
            "spec": {"flotilla": {"template": template, "apiServerUid": "s", "role": "Placed"}},
            "status": {"conditions": [applied], "manifestStatuses": [{"identifier": identifier, "health": "Healthy"}], "flotilla": report},
        });
        match restore(&serde_json::from_value(work).unwrap()).map(|write| write.action) {
            Some(Action::PatchStatus(patch)) => patch["status"]["flotilla"].clone(),
            _ => Value::Null,
        }
    }

    #[test]
    fn a_dropped_report_claims_no_more_than_the_conditions_show_but_no_job_runs_again() {
        let (map, job) = (("v1", "ConfigMap"), ("batch/v1", "Job"));
        let current = check(map, 2, Value::Null);
        assert_eq!(
            (&current["templateUid"], &current["provenReplicas"]),
            (&json!("t"), &json!(0))
        );
        assert_eq!(check(map, 1, Value::Null), json!({"observedGeneration": 1}));
        assert_eq!(
            check(job, 1, Value::Null),
            json!({"observedGeneration": 1, "templateUid": "t"})
        );
        assert_eq!(check(job, 2, json!({"observedGeneration": 2})), Value::Null);
    }
}
