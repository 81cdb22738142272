//! A HorizontalPodAutoscaler's counts and conditions across the fleet.

use serde_json::{Map, Value};

use super::draft::Zero::{Omitted, Written};
use super::draft::{Draft, Verdict};
use super::fleet::Member;
use crate::json::Json;

const ABLE: &str = "AbleToScale";
const ACTIVE: &str = "ScalingActive";
const LIMITED: &str = "ScalingLimited";
/// Where `autoscaling/v1` has the conditions.
const ANNOTATION: &str = "autoscaling.alpha.kubernetes.io/conditions";

pub(super) fn reflect(copy: &Value) -> Map<String, Value> {
    let mut fields = copy["status"].pick(&["currentReplicas", "desiredReplicas"]);
    let annotated = copy.at("/metadata/annotations")[ANNOTATION].as_str();
    let annotated: Option<Vec<Value>> = annotated.and_then(|json| serde_json::from_str(json).ok());
    let conditions = annotated.as_deref();
    // The messages of an autoscaler that works change with the load.
    let lasting = |condition: &Value| match condition["status"] == "False" {
        true => condition.pick(&["type", "status", "reason", "message"]),
        false => condition.pick(&["type", "status", "reason"]),
    };
    let conditions = conditions.unwrap_or(copy.list("/status/conditions"));
    if !conditions.is_empty() {
        fields.insert(
            "conditions".into(),
            conditions.iter().map(lasting).collect(),
        );
    }
    fields
}

pub(super) fn aggregate(draft: &mut Draft) {
    let fleet = draft.fleet;
    draft.count_by(|member| {
        let current = member.count("currentReplicas");
        (current - member.count("desiredReplicas"), -current)
    });
    draft.sum("currentReplicas", Omitted, Member::is_present);
    draft.sum("desiredReplicas", Written, Member::is_present);

    // Argo CD goes by the first condition that says anything, and takes a limit for health.
    let has_answered = |member: &Member| {
        member.ready && member.current && member.status().condition(ABLE).is_some()
    };
    let is_known = fleet.all_targets(has_answered);
    draft.set("conditions", Value::Null);
    for kind in [ABLE, ACTIVE, LIMITED] {
        let reports = (fleet.targets().filter(|member| has_answered(member)))
            .filter_map(|member| Some((member, member.status().condition(kind)?)));
        let worst = reports.min_by_key(|(_, condition)| match condition.text("/reason") {
            // A cluster that has no share has nothing to scale.
            "ScalingDisabled" | "FailedGetScale" => 2,
            _ => u8::from((condition["status"] == "True") != (kind == LIMITED)),
        });
        let verdict = match worst {
            Some((member, condition)) if is_known || condition["status"] == "False" => {
                Verdict::quoted(member, condition)
            }
            _ if kind == ABLE => Verdict::unknown("Pending", fleet.waiting_for(has_answered)),
            _ => continue,
        };
        let is_unable = kind == ABLE && !verdict.holds();
        draft.set_condition(kind, verdict);
        if is_unable {
            break;
        }
    }
}
