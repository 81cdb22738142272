//! What the Works of a template say about its copies, as far as a decision depends on that.

use std::collections::BTreeMap;

use flotilla_api::{
    CopyState, Delivery, Health, Hold, ObjectId, Reason, ResourceBinding, Role, Work, conditions,
};
use flotilla_interpreter::{Interpreter, completions};
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, View};
use serde_json::json;

use crate::inputs::{CopyPhase, CopyReport};
use crate::spec;

/// `None` for the Work of an earlier template of this name, unless it is there to be adopted.
pub(super) fn report(
    binding: &ResourceBinding,
    work: &Work,
    interpreter: &Interpreter,
) -> Option<(String, CopyReport)> {
    let (origin, removal, uid) = (work.origin()?, work.removal(), &binding.spec.resource.uid);
    let hold = removal.as_ref().and_then(|it| it.hold);
    let awaits_successor = hold == Some(Hold::Successor);
    if !uid.is_empty() && origin.template.uid != *uid && !awaits_successor {
        return None;
    }
    let is_staying = !work.is_terminating() && (removal.is_none() || awaits_successor);
    let report = CopyReport {
        phase: phase(binding, work, interpreter).unwrap_or_default(),
        inheritable: (is_staying && origin.role == Role::Placed)
            .then(|| origin.share.map_or(0, |it| it.replicas)),
        is_standby: origin.standby,
        hold,
        completions: work.manifest().and_then(completions),
        status: CopyState::of(work).status.cloned(),
    };
    Some((work.cluster()?.to_owned(), report))
}

fn phase(binding: &ResourceBinding, work: &Work, interpreter: &Interpreter) -> Option<CopyPhase> {
    let (origin, state) = (work.origin()?, CopyState::of(work));
    let status = state.status.filter(|_| state.is_own);
    if status.is_some_and(|status| interpreter.is_finished(&json!({"status": status}))) {
        return Some(CopyPhase::Finished);
    }
    let is_current = origin.staged.is_some()
        || (binding.revision()).is_none_or(|it| it.content == origin.template.revision.content);
    if !is_current || work.spec.suspend_dispatching {
        return None;
    }
    // Evicting a canary would leave its stage empty, and let a bad revision through to the next.
    let is_canary = (binding.rollout().zip(origin.staged.as_ref()))
        .is_some_and(|(it, staged)| it.phase.is_under_way() && staged.revision == it.revision);
    // Only a copy that has something to lose is given the time that its own rollout may take.
    let has_served = work.report()?.proven_replicas.is_some()
        || state.counts_any(&["availableReplicas", "numberAvailable"]);
    let is_rolling_out = has_served && status.is_some_and(|it| interpreter.is_rolling_out(it));
    let is_excused = match (&state.delivery, state.health) {
        // The copy runs on as it was, and the fault is the edit's.
        (Delivery::Refused(why), _) if why.reason == Reason::ImmutableField => return None,
        (Delivery::Refused(_) | Delivery::Occupied(_), _) => is_canary,
        (Delivery::Applied, Health::Healthy) if state.is_own => return Some(CopyPhase::Healthy),
        (Delivery::Applied, Health::Unhealthy) if state.is_own => is_canary || is_rolling_out,
        _ => return None,
    };
    Some(match is_excused {
        true => CopyPhase::RollingOut,
        false => CopyPhase::Failing,
    })
}

/// A cluster that refuses what a workload needs has failed it, though it was never sent the
/// workload. That does not count where an earlier revision is healthy.
pub(super) fn mark_refused_dependencies(
    view: View<'_>,
    binding: &ResourceBinding,
    copies: &mut BTreeMap<String, CopyReport>,
) -> Result<(), Unknown> {
    let (spec, id) = (&binding.spec, binding.spec.resource.id());
    let mut unknown: Vec<&str> = spec.clusters.iter().map(|it| it.name.as_str()).collect();
    unknown.retain(|name| (copies.get(*name)).is_none_or(|it| it.phase == CopyPhase::Unknown));
    let is_rolling_out = binding.rollout().is_some_and(|it| it.phase.is_under_way());
    let may_fail_over = spec::application_failover(spec).is_some() && !is_rolling_out;
    if !may_fail_over || unknown.is_empty() || !is_held_back(view, &id)? {
        return Ok(());
    }
    for work in lookup::works(view, &id)? {
        if CopyState::of(&work).health == Health::Healthy {
            unknown.retain(|name| work.cluster() != Some(*name));
        }
    }
    for needed in binding.dependencies() {
        for work in lookup::works(view, &needed.id())? {
            let cluster = work.cluster().filter(|name| unknown.contains(name));
            if let Some((cluster, _)) = cluster.zip(CopyState::of(&work).refusal()) {
                copies.entry(cluster.to_owned()).or_default().phase = CopyPhase::Failing;
            }
        }
    }
    Ok(())
}

fn is_held_back(view: View<'_>, id: &ObjectId) -> Result<bool, Unknown> {
    let bindings = lookup::bindings(view, id)?;
    let all = bindings.first().map_or(&[][..], |it| it.conditions());
    let rendered = conditions::find(all, conditions::RENDERED);
    Ok(rendered.is_some_and(|it| it.reason == Reason::DependencyRefused))
}
