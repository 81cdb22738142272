//! The phase of PersistentVolumes and their claims across the fleet.

use flotilla_api::quantity::parse_nano;
use serde_json::Value;

use super::builder::StatusBuilder;
use super::fleet::Member;
use crate::json::Json;

pub(super) fn claim(status: &mut StatusBuilder) {
    let fleet = status.fleet;
    let is_bound = |member: &&Member| phase(member) == "Bound";
    // Divided replicas may leave a cluster with a claim that waits for a first pod, and no pod.
    let may_idle = fleet.divided && fleet.targets().any(|member| is_bound(&member));
    let counts = |member: &&Member| !(may_idle && member.status()["idle"] == true);
    let counted = fleet.targets().filter(counts);
    let phase = first_phase(counted, &["Lost", "Pending", "Bound"]);
    status.set("phase", phase);

    let size = |member: &&Member| parse_nano(member.status().text("/capacity/storage")).ok();
    let smallest = fleet.targets().filter(is_bound).min_by_key(size);
    let smallest = smallest.filter(|_| phase == "Bound");
    for field in ["capacity", "accessModes"] {
        let value = smallest.map_or(&Value::Null, |member| &member.status()[field]);
        status.set(field, value.clone());
    }
}

pub(super) fn volume(status: &mut StatusBuilder) {
    let phases = ["Failed", "Pending", "Available", "Bound", "Released"];
    status.set("phase", first_phase(status.fleet.targets(), &phases));
}

fn phase<'a>(member: &Member<'a>) -> &'a str {
    member.status()["phase"].as_str().unwrap_or("Pending")
}

/// The first of `phases` that any of the members is in. With no report, it is Pending.
fn first_phase<'a>(
    members: impl Iterator<Item = &'a Member<'a>>,
    phases: &[&'static str],
) -> &'static str {
    let found: Vec<_> = members.map(phase).collect();
    let first = phases.iter().find(|phase| found.contains(phase));
    first.unwrap_or(&"Pending")
}
