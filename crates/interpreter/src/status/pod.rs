//! The status of Pods and their disruption budgets across the fleet.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::builder::{Condition, StatusBuilder, Zero::Written};
use super::fleet::Member;
use crate::json::Json;

pub(super) fn aggregate(status: &mut StatusBuilder) {
    if matches!(status.old().text("/phase"), "Succeeded" | "Failed") {
        return;
    }
    let fleet = status.fleet;
    let any = |wanted: &str| fleet.targets().any(|member| phase(member) == wanted);
    // A terminal phase marks the Pod as finished, so it waits for the last cluster.
    let phase = match fleet.all_targets(|member| matches!(phase(member), "Succeeded" | "Failed")) {
        true if any("Failed") => "Failed",
        true => "Succeeded",
        false if any("Running") && !any("Pending") => "Running",
        false => "Pending",
    };
    status.set("phase", phase);
    for field in ["containerStatuses", "initContainerStatuses"] {
        containers(status, field);
    }

    for kind in ["Ready", "ContainersReady", "Initialized", "PodScheduled"] {
        condition(status, kind);
    }
}

fn condition(status: &mut StatusBuilder, kind: &str) {
    let fleet = status.fleet;
    let holds = |member: &Member| member.ready && member.current && member.status().holds(kind);
    let mut reports = (fleet.targets().filter(|member| member.current))
        .filter_map(|member| Some((member, member.status().condition(kind)?)));
    let condition = match reports.find(|(_, condition)| condition["status"] != "True") {
        Some((member, condition)) => Condition::quoted(member, condition),
        None if fleet.all_targets(holds) => {
            Condition::yes("InEveryCluster", "So in every cluster.")
        }
        None if kind == "Ready" => Condition::no("PodNotReady", fleet.waiting_for(holds)),
        None => return status.set_condition(kind, None),
    };
    status.set_condition(kind, condition);
}

fn phase<'a>(member: &Member<'a>) -> &'a str {
    match member.status().text("/phase") {
        "" => "Pending",
        "Succeeded" | "Failed" if !member.current => "Pending",
        phase => phase,
    }
}

/// One entry per container: that of the cluster where it is furthest from done.
fn containers(status: &mut StatusBuilder, field: &str) {
    let is_terminated = |container: &Value| container.at("/state/terminated").is_object();
    let progress = |container: &Value| {
        (
            is_terminated(container),
            container.at("/state/running").is_object(),
            container["ready"] == true,
        )
    };
    let mut by_name = BTreeMap::<&str, Value>::new();
    for member in status.fleet.targets().filter(|member| member.current) {
        for reported in member.status()[field].as_array().into_iter().flatten() {
            let container = json!({
                "name": reported.text("/name"),
                "image": reported.text("/image"),
                "imageID": "",
                "ready": member.ready && reported["ready"] == true,
                "restartCount": reported.count("/restartCount"),
                "state": reported["state"].as_object().cloned().unwrap_or_default(),
                "lastState": {},
            });
            let name = reported.text("/name");
            let is_behind = |other: &Value| progress(&container) < progress(other);
            if by_name.get(name).is_none_or(is_behind) {
                by_name.insert(name, container);
            }
        }
    }
    // The API server refuses to bring back a container that its restart policy would not.
    let is_final = |container: &&Value| match status.template.text("/spec/restartPolicy") {
        "Never" => is_terminated(container),
        "OnFailure" => container.at("/state/terminated/exitCode") == 0,
        _ => false,
    };
    for old in status.old()[field].list("").iter().filter(is_final) {
        by_name.insert(old.text("/name"), old.clone());
    }
    status.set(field, by_name.into_values().collect::<Value>());
}

pub(super) fn disruption_budget(status: &mut StatusBuilder) {
    let allowed = |member: &Member| i64::from(member.ready) * member.count("disruptionsAllowed");
    status.count_by(|member| {
        let healthy = i64::from(member.ready) * member.count("currentHealthy");
        let has_no_pods = member.status()["expectedPods"] == 0;
        let spare = healthy - member.count("desiredHealthy");
        (has_no_pods, allowed(member), spare)
    });
    status.sum("currentHealthy", Written, Member::is_ready);
    let condition = match status.sum("disruptionsAllowed", Written, Member::is_ready) {
        0 => Condition::no("InsufficientPods", ""),
        _ => Condition::yes("SufficientPods", ""),
    };
    status.set_condition("DisruptionAllowed", condition);
    status.sum("desiredHealthy", Written, Member::is_present);
    status.sum("expectedPods", Written, Member::is_present);
    let mut disrupted = Map::new();
    for member in status.fleet.present() {
        let pods = member.status()["disruptedPods"].as_object();
        for (pod, since) in pods.into_iter().flatten() {
            disrupted.insert(format!("{}/{pod}", member.name()), since.clone());
        }
    }
    status.set("disruptedPods", disrupted);
    status.conclude(Member::is_up_to_date, true);
}
