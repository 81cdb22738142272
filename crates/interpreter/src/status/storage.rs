//! The phase of PersistentVolumes and their claims across the fleet.

use super::draft::Draft;
use super::fleet::Member;

pub(super) fn claim(draft: &mut Draft) {
    first_phase(draft, &["Lost", "Pending", "Bound"]);
}

pub(super) fn volume(draft: &mut Draft) {
    first_phase(
        draft,
        &["Failed", "Pending", "Available", "Bound", "Released"],
    );
}

/// Takes the first of `phases` that any target is in. With no report, it is Pending.
fn first_phase(draft: &mut Draft, phases: &[&str]) {
    let is_in = |member: &Member, phase: &str| {
        member.status()["phase"].as_str().unwrap_or("Pending") == phase
    };
    let phase = phases
        .iter()
        .find(|phase| draft.fleet.targets().any(|member| is_in(member, phase)));
    draft.set("phase", *phase.unwrap_or(&"Pending"));
}
