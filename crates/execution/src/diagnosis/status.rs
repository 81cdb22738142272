//! What a copy's own status says is wrong with it.

use std::collections::BTreeMap;

use flotilla_api::Reason;
use flotilla_interpreter::Json;
use flotilla_runtime::{Kind, Object};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::cause::Diagnosis;
use crate::quota;

/// A Job counts as healthy until it has failed, even one whose pods never start.
pub(crate) fn is_an_idle_job(copy: &Object) -> bool {
    let is_idle = |job: Value| {
        let status = &job["status"];
        // Each of a Job's conditions tells of an end or of a suspension.
        let mut conditions = status.list("/conditions").iter();
        status["ready"].as_u64().unwrap_or(0) == 0 && !conditions.any(|it| it["status"] == "True")
    };
    (copy.kind().group(), copy.kind().name()) == ("batch", "Job") && copy.value().is_ok_and(is_idle)
}

/// Whether it is a workload on which no controller in its member has acted, so that it has no pods.
pub(super) fn is_untouched(copy: &Object) -> bool {
    #[derive(Deserialize)]
    struct Workload {
        status: Option<BTreeMap<String, IgnoredAny>>,
    }
    let is_blank = |it: Workload| it.status.is_none_or(|status| status.is_empty());
    runs_pods(copy.kind()) && copy.decode().is_ok_and(is_blank)
}

/// A CronJob has no pods of its own.
pub(super) fn runs_pods(kind: &Kind) -> bool {
    kind.name() != "CronJob" && flotilla_interpreter::runs_pods(&kind.id("", ""))
}

/// Leaves out the name of the pod, which is new at each attempt.
pub(super) fn of_refusal(message: &str) -> Diagnosis {
    let cause = (message.split_once(" is forbidden: ")).map_or(message, |(_, cause)| cause);
    if quota::is_the_cause_of(cause) {
        let summary = format!("a quota refuses its pods: {cause}");
        Diagnosis::new(Reason::QuotaExceeded, summary, "")
    } else {
        Diagnosis::new(Reason::PodsRefused, "its pods are refused", cause)
    }
}

pub(super) fn of_failed_run(object: &Value) -> Option<Diagnosis> {
    let failure = (condition(object, "Failed", "True"))
        .or(condition(object, "FailureTarget", "True"))
        .or(Some(&object["status"]).filter(|status| status["phase"] == "Failed"))?;
    let summary = "it has run and failed";
    Some(Diagnosis::new(Reason::RunFailed, summary, said(failure)))
}

pub(super) fn of_custom_status(object: &Value) -> Option<Diagnosis> {
    let status = &object["status"];
    if status.as_object().is_none_or(|fields| fields.is_empty()) {
        let summary = "no operator has written a status for it";
        return Some(Diagnosis::new(Reason::NoStatus, summary, ""));
    }
    let generation = object["metadata"]["generation"].as_i64();
    if (status["observedGeneration"].as_i64()).is_some_and(|seen| Some(seen) < generation) {
        let summary = "its operator has not seen its latest change";
        return Some(Diagnosis::new(Reason::StatusBehind, summary, ""));
    }
    let ready = condition(object, "Ready", "False").or(condition(object, "Ready", "Unknown"))?;
    let summary = "its operator says that it is not Ready";
    Some(Diagnosis::new(Reason::NotReady, summary, said(ready)))
}

pub(super) fn of_built_in_status(kind: &Kind, object: &Value) -> Option<Diagnosis> {
    let status = &object["status"];
    let summary = match kind.name() {
        "Service" | "Ingress" if status["loadBalancer"]["ingress"][0].is_null() => {
            "no load balancer has given it an address"
        }
        "PersistentVolumeClaim" if status["phase"] != "Bound" => "no volume is bound to it",
        _ => return None,
    };
    Some(Diagnosis::new(Reason::NotReady, summary, ""))
}

pub(super) fn condition<'a>(object: &'a Value, type_: &str, status: &str) -> Option<&'a Value> {
    let mut conditions = object.list("/status/conditions").iter();
    conditions.find(|it| it["type"] == type_ && it["status"] == status)
}

fn said(condition: &Value) -> &str {
    (condition["message"].as_str()).unwrap_or(condition.text("/reason"))
}
