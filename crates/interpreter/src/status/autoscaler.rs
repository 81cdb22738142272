//! A HorizontalPodAutoscaler's counts and conditions across the fleet.

use serde_json::Value;

use super::builder::Zero::{Omitted, Written};
use super::builder::{Condition, StatusBuilder};
use super::fleet::Member;
use crate::json::Json;

const ABLE: &str = "AbleToScale";
const ACTIVE: &str = "ScalingActive";
const LIMITED: &str = "ScalingLimited";

pub(super) fn aggregate(status: &mut StatusBuilder) {
    let fleet = status.fleet;
    status.count_by(|member| {
        let current = member.count("currentReplicas");
        (current - member.count("desiredReplicas"), -current)
    });
    status.sum("currentReplicas", Omitted, Member::is_present);
    status.sum("desiredReplicas", Written, Member::is_present);

    // Argo CD goes by the first condition that says anything, and takes a limit for health.
    let has_answered = |member: &Member| {
        member.ready && member.current && member.status().condition(ABLE).is_some()
    };
    let is_known = fleet.all_targets(has_answered);
    status.set("conditions", Value::Null);
    for kind in [ABLE, ACTIVE, LIMITED] {
        let reports = (fleet.targets().filter(|member| has_answered(member)))
            .filter_map(|member| Some((member, member.status().condition(kind)?)));
        let worst = reports.min_by_key(|(_, condition)| match condition.text("/reason") {
            // A cluster that has no share has nothing to scale.
            "ScalingDisabled" | "FailedGetScale" => 2,
            _ => u8::from((condition["status"] == "True") != (kind == LIMITED)),
        });
        let is_able = is_known && worst.is_some_and(|(_, it)| it["status"] == "True");
        let condition = match worst {
            Some((member, condition)) if is_known || condition["status"] == "False" => {
                Condition::quoted(member, condition)
            }
            _ if kind == ABLE => {
                Condition::new("Unknown", "Pending", fleet.waiting_for(has_answered))
            }
            _ => continue,
        };
        status.set_condition(kind, condition);
        if kind == ABLE && !is_able {
            break;
        }
    }
}
