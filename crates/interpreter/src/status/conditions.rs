//! One list of conditions from those that operators write in several clusters.

use flotilla_api::Health;
use serde_json::{Value, json};

use super::builder::{RECONCILING, STALLED, WAITING, stamp};
use super::fleet::{Fleet, Member};
use crate::json::Json;

/// A condition whose type ends in one of these is True when something is wrong. Any other is True
/// when all is well.
const ABNORMAL_IF_TRUE: [&str; 9] = [
    RECONCILING,
    STALLED,
    "Degraded",
    "Failed",
    "Failure",
    "Error",
    "InvalidSpec",
    "Paused",
    "Suspended",
];

/// Whether a copy's operator, or a script, says that the present revision is not working.
pub(super) fn reports_failure(member: &Member) -> bool {
    let status = member.status();
    let is_unready = status.condition("Ready").is_some() && !status.holds("Ready");
    member.is_up_to_date()
        && (is_unready || status.holds(STALLED) || member.item.health == Health::Unhealthy)
}

/// One condition of each type, from the cluster where it is worst. A condition such as `Ready` is
/// True only if it is True in every cluster, at the present revision.
pub(super) fn merged(old: &Value, fleet: &Fleet) -> Vec<Value> {
    let reported = || (fleet.present()).flat_map(|member| member.status().list("/conditions"));
    // A condition that the template had does not vanish while a new copy has yet to report it.
    let kept = (old.list("/conditions").iter())
        .filter(|condition| !is_abnormal_if_true(condition.text("/type")))
        .filter(|_| !fleet.all_targets(Member::is_up_to_date));
    let mut samples: Vec<&Value> = Vec::new();
    for condition in reported().chain(kept) {
        if samples.iter().all(|it| it["type"] != condition["type"]) {
            samples.push(condition);
        }
    }
    let merge = |sample| merge(sample, old, fleet);
    samples.into_iter().filter_map(merge).collect()
}

fn is_abnormal_if_true(kind: &str) -> bool {
    ABNORMAL_IF_TRUE.iter().any(|end| kind.ends_with(end))
}

fn merge(sample: &Value, old: &Value, fleet: &Fleet) -> Option<Value> {
    let kind = sample["type"].as_str()?;
    let is_true = |condition: &Value| condition["status"] == "True";
    let reports = (fleet.targets())
        .filter_map(|member| Some((member, member.status().condition(kind)?)))
        .filter(|(member, it)| member.is_up_to_date() || !is_true(it));
    let worst = reports.min_by_key(|(member, condition)| {
        (
            is_true(condition) != is_abnormal_if_true(kind),
            !member.is_up_to_date(),
            condition["status"] != "False",
        )
    });
    if is_abnormal_if_true(kind) || worst.is_some_and(|(_, condition)| !is_true(condition)) {
        return worst.map(|(member, condition)| attributed(condition, member, fleet));
    }
    let is_failing =
        |member: &Member| !member.ready || (kind == "Ready" && reports_failure(member));
    let holds = |member: &Member| {
        member.is_up_to_date() && member.status().holds(kind) && !is_failing(member)
    };
    if fleet.all_targets(holds) {
        return worst.map(|(_, condition)| condition.clone());
    }
    // Argo CD takes False for a failure, and Unknown for a wait.
    let is_down = fleet.targets().any(is_failing);
    let status = if is_down { "False" } else { "Unknown" };
    let said = [kind, status, &fleet.waiting_for(holds)];
    Some(in_the_shape_of(sample, said, old, fleet))
}

/// Names the cluster in the message, if not all say the same.
fn attributed(condition: &Value, member: &Member, fleet: &Fleet) -> Value {
    let mut condition = condition.clone();
    let differs = |other: &Member| {
        let theirs = other.status().condition(condition.text("/type"));
        theirs.is_none_or(|theirs| theirs["status"] != condition["status"])
    };
    if let Some(message) = condition["message"].as_str()
        && fleet.targets().any(differs)
    {
        let message = format!("{}: {message}", member.name());
        condition.put(&["message"], message.into());
    }
    condition
}

/// Keeps Flux and Helm waiting for a kind that has no `Ready` condition to do so.
pub(super) fn hold(conditions: &mut Vec<Value>, message: &str, old: &Value, fleet: &Fleet) {
    let is_held = conditions.iter().any(|it| match it.text("/type") {
        "Ready" => it["status"] != "True",
        RECONCILING | STALLED => it["status"] == "True",
        _ => false,
    });
    if is_held {
        return;
    }
    let standard = json!({"reason": "", "message": "", "lastTransitionTime": ""});
    let sample = conditions.first().unwrap_or(&standard);
    let condition = in_the_shape_of(sample, [RECONCILING, "True", message], old, fleet);
    conditions.retain(|it| it["type"] != RECONCILING);
    conditions.push(condition);
}

/// A condition with the fields that the operator's own have, which are those that its schema takes.
fn in_the_shape_of(
    sample: &Value,
    [kind, status, message]: [&str; 3],
    old: &Value,
    fleet: &Fleet,
) -> Value {
    let before = old.condition(kind).filter(|old| old["status"] == status);
    let mut condition = before.unwrap_or(sample).clone();
    condition.put(&["type"], kind.into());
    condition.put(&["status"], status.into());
    let mut replace = |key, value: &str| {
        if let Some(place) = condition.get_mut(key) {
            *place = value.into();
        }
    };
    replace("reason", WAITING);
    replace("message", message);
    if before.is_none() {
        replace("lastTransitionTime", &stamp(fleet.now));
    }
    condition
}
