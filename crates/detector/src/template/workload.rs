//! What the interpreter makes of a template, in the form that a binding carries it.

use flotilla_api::{
    ReplicaRequirements, ResourceBinding, Strategy, WorkloadAffinityGroups, WorkloadAffinityTerm,
};
use flotilla_interpreter::{Error, Interpreter};
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, View};
use serde_json::Value;

/// Reads the template into the binding, as far as its settings call for. After an error the binding
/// is as it was.
pub(super) fn interpret(
    interpreter: &Interpreter,
    template: &Value,
    binding: &mut ResourceBinding,
) -> Result<(), Error> {
    let components = interpreter.components(template)?;
    let replicas = (components.is_empty()).then(|| interpreter.replicas(template));
    let replicas = replicas.transpose()?.flatten();
    // Without a count, every cluster would get all of the replicas that they now share.
    if replicas.is_none() && components.is_empty() && is_divided(binding) {
        return Err(Error::CountLost);
    }
    let mut dependencies = Vec::new();
    if binding.spec.propagate_deps {
        dependencies = interpreter.dependencies(template)?;
        // A cluster that is given an earlier revision needs what that one refers to.
        for need in binding.rollout().iter().flat_map(|rollout| &rollout.needs) {
            if !dependencies.contains(need) {
                dependencies.push(need.clone());
            }
        }
    }
    binding.set_dependencies(&dependencies);
    binding.spec.components = components;
    binding.spec.replicas = replicas.as_ref().map_or(0, |it| it.count);
    // Present, if only empty, for whatever has replicas: that tells 0 from none at all.
    binding.spec.replica_requirements = replicas.map(|it| with_namespace(it.requirements, binding));
    Ok(())
}

/// All that [`interpret`] writes.
pub(super) fn of(binding: &ResourceBinding) -> impl PartialEq + use<> {
    let spec = &binding.spec;
    let pods = (spec.replica_requirements.clone(), spec.components.clone());
    (spec.replicas, pods, binding.dependencies())
}

/// A revision that has failed by asking for too much must not keep the last good one from
/// scaling or moving, so room is counted by what a copy of that one asks for.
pub(super) fn allow_for_a_failed_rollout(
    interpreter: &Interpreter,
    binding: &mut ResourceBinding,
    view: View<'_>,
) -> Result<(), Unknown> {
    let counts_room = binding.spec.replica_requirements.is_some() && binding.spec.competes();
    let Some(rollout) = (binding.rollout()).filter(|it| counts_room && it.phase.has_failed())
    else {
        return Ok(());
    };
    let works = lookup::works(view, &binding.spec.resource.id())?;
    let good = works.iter().filter_map(|work| {
        let (origin, manifest) = (work.origin()?, work.manifest()?);
        let is_good = origin.staged.as_ref()?.revision == rollout.stable_revision;
        is_good.then_some((!origin.rules.is_empty(), manifest))
    });
    if let Some((_, manifest)) = good.min_by_key(|(is_overridden, _)| *is_overridden)
        && let Ok(Some(replicas)) = interpreter.replicas(manifest)
    {
        binding.spec.replica_requirements = Some(with_namespace(replicas.requirements, binding));
    }
    Ok(())
}

/// Fills in the template's namespace, unless a script has named another.
fn with_namespace(
    found: Option<ReplicaRequirements>,
    binding: &ResourceBinding,
) -> ReplicaRequirements {
    let mut requirements = found.unwrap_or_default();
    if requirements.namespace.is_empty() {
        (requirements.namespace).clone_from(&binding.spec.resource.namespace);
    }
    requirements
}

fn is_divided(binding: &ResourceBinding) -> bool {
    let spec = &binding.spec;
    spec.replicas > 0
        && !spec.clusters.is_empty()
        && (spec.placement.as_ref()).is_some_and(|it| it.strategy() != Strategy::Duplicated)
}

/// The groups that the template's labels put it in under the binding's placement.
pub(super) fn affinity_groups(
    template: &Value,
    binding: &ResourceBinding,
) -> Option<WorkloadAffinityGroups> {
    let terms = (binding.spec.placement.as_ref()?.workload_affinity).as_ref()?;
    let group = |term: &Option<WorkloadAffinityTerm>| {
        let key = &term.as_ref()?.group_by_label_key;
        let value = template["metadata"]["labels"][key].as_str()?;
        Some(format!("{key}={value}"))
    };
    let groups = WorkloadAffinityGroups {
        affinity_group: group(&terms.affinity).unwrap_or_default(),
        anti_affinity_group: group(&terms.anti_affinity).unwrap_or_default(),
    };
    (groups != WorkloadAffinityGroups::default()).then_some(groups)
}
