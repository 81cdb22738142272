//! The status of Pods and their disruption budgets across the fleet.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::draft::{Draft, Verdict, Zero::Written};
use super::fleet::Member;
use crate::json::Json;

pub(super) fn aggregate(draft: &mut Draft) {
    let fleet = draft.fleet;
    let any = |wanted: &str| fleet.targets().any(|member| phase(member) == wanted);
    // A terminal phase marks the Pod as finished, so it waits for the last cluster.
    let phase = if fleet.all_targets(|member| matches!(phase(member), "Succeeded" | "Failed")) {
        if any("Failed") { "Failed" } else { "Succeeded" }
    } else if any("Pending") {
        "Pending"
    } else if any("Running") {
        "Running"
    } else {
        "Pending"
    };
    if matches!(draft.old().text("/phase"), "Succeeded" | "Failed") {
        return;
    }
    draft.set("phase", phase);
    for field in ["containerStatuses", "initContainerStatuses"] {
        containers(draft, field);
    }

    for kind in ["Ready", "ContainersReady", "Initialized", "PodScheduled"] {
        condition(draft, kind);
    }
}

fn condition(draft: &mut Draft, kind: &str) {
    let fleet = draft.fleet;
    let holds = |member: &Member| member.ready && member.current && member.status().holds(kind);
    let mut reports = (fleet.targets().filter(|member| member.current))
        .filter_map(|member| Some((member, member.status().condition(kind)?)));
    let verdict = match reports.find(|(_, condition)| condition["status"] != "True") {
        Some((member, condition)) => Verdict::quoted(member, condition),
        None if fleet.all_targets(holds) => Verdict::yes("InEveryCluster", "So in every cluster."),
        None if kind == "Ready" => Verdict::no("PodNotReady", fleet.waiting_for(holds)),
        None => return draft.remove_condition(kind),
    };
    draft.set_stamped_condition(kind, "lastProbeTime", verdict);
}

fn phase<'a>(member: &Member<'a>) -> &'a str {
    match member.status().text("/phase") {
        "" => "Pending",
        "Succeeded" | "Failed" if !member.current => "Pending",
        phase => phase,
    }
}

/// One entry per container: that of the cluster where it is furthest from done.
fn containers(draft: &mut Draft, field: &str) {
    let is_terminated = |container: &Value| container.at("/state/terminated").is_object();
    let progress = |container: &Value| {
        (
            is_terminated(container),
            container.at("/state/running").is_object(),
            container["ready"] == true,
        )
    };
    let mut by_name = BTreeMap::<&str, Value>::new();
    for member in draft.fleet.targets().filter(|member| member.current) {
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
            if by_name
                .get(name)
                .is_none_or(|other| progress(&container) < progress(other))
            {
                by_name.insert(name, container);
            }
        }
    }
    // The API server refuses to bring back a container that its restart policy would not.
    let is_final = |container: &&Value| match draft.template.text("/spec/restartPolicy") {
        "Never" => is_terminated(container),
        "OnFailure" => container.at("/state/terminated/exitCode") == 0,
        _ => false,
    };
    for old in draft.old()[field]
        .as_array()
        .into_iter()
        .flatten()
        .filter(is_final)
    {
        by_name.insert(old.text("/name"), old.clone());
    }
    draft.set(field, by_name.into_values().collect::<Value>());
}

pub(super) fn disruption_budget(draft: &mut Draft) {
    let allowed = |member: &Member| i64::from(member.ready) * member.count("disruptionsAllowed");
    draft.count_by(|member| {
        let healthy = i64::from(member.ready) * member.count("currentHealthy");
        let has_no_pods = member.status()["expectedPods"] == 0;
        (
            has_no_pods,
            allowed(member),
            healthy - member.count("desiredHealthy"),
        )
    });
    draft.sum("currentHealthy", Written, Member::is_ready);
    let verdict = match draft.sum("disruptionsAllowed", Written, Member::is_ready) {
        0 => Verdict::no("InsufficientPods", ""),
        _ => Verdict::yes("SufficientPods", ""),
    };
    draft.set_condition("DisruptionAllowed", verdict);
    draft.sum("desiredHealthy", Written, Member::is_present);
    draft.sum("expectedPods", Written, Member::is_present);
    let mut disrupted = Map::new();
    for member in draft.fleet.present() {
        for (pod, since) in member.status()["disruptedPods"]
            .as_object()
            .into_iter()
            .flatten()
        {
            disrupted.insert(format!("{}/{pod}", member.name()), since.clone());
        }
    }
    draft.set("disruptedPods", disrupted);
    draft.conclude(Member::is_up_to_date, true);
}
