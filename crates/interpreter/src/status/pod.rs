//! The status of Pods and their disruption budgets across the fleet.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::draft::{Draft, Verdict, Zero::Written};
use super::fleet::{Member, names};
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
    } else if any("Unknown") {
        "Unknown"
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

    let is_ready =
        |member: &Member| member.ready && member.current && member.status().holds("Ready");
    let verdict = if fleet.all_targets(is_ready) {
        Verdict::yes("PodReady", "The Pod is ready in every cluster.")
    } else {
        match names(fleet.targets().filter(|member| !is_ready(member))).as_str() {
            "" => Verdict::no(
                "PodNotReady",
                "Waiting to be placed; the ResourceBinding says why.",
            ),
            clusters => Verdict::no(
                "PodNotReady",
                format!("The Pod is not ready in {clusters}."),
            ),
        }
    };
    draft.set_stamped_condition("Ready", "lastProbeTime", verdict);
}

fn phase<'a>(member: &Member<'a>) -> &'a str {
    match member.status().text("/phase") {
        "" => "Pending",
        "Succeeded" | "Failed" if !member.current => "Pending",
        "Running" if !member.ready => "Unknown",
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
    draft.sum("currentHealthy", Written, Member::is_ready);
    draft.sum("disruptionsAllowed", Written, Member::is_ready);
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
    if draft.fleet.all_targets(Member::is_up_to_date) {
        draft.observe();
    }
}
