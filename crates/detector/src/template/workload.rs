//! What the interpreter makes of a template, in the form that a binding carries it.

use flotilla_api::{
    Component, Dependency, ReplicaRequirements, ResourceBinding, Strategy, WorkloadAffinityGroups,
    WorkloadAffinityTerm,
};
use flotilla_interpreter::{Error, Interpreter};
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, View};
use serde_json::Value;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Workload {
    replicas: i32,
    /// Present, if only empty, for whatever has replicas: that tells 0 from none at all.
    requirements: Option<ReplicaRequirements>,
    components: Vec<Component>,
    dependencies: Vec<Dependency>,
}

impl Workload {
    /// Reads the template as far as the binding's settings call for.
    pub(super) fn interpret(
        interpreter: &Interpreter,
        template: &Value,
        binding: &ResourceBinding,
    ) -> Result<Self, Error> {
        let mut workload = Self {
            components: interpreter.components(template)?,
            ..Self::default()
        };
        if workload.components.is_empty()
            && let Some(replicas) = interpreter.replicas(template)?
        {
            workload.replicas = replicas.count;
            workload.requirements = Some(with_namespace(replicas.requirements, binding));
        }
        // Without a count, every cluster would get all of the replicas that they now share.
        if workload.requirements.is_none() && workload.components.is_empty() && is_divided(binding)
        {
            return Err(Error::CountLost);
        }
        if binding.spec.propagate_deps {
            workload.dependencies = interpreter.dependencies(template)?;
            // A cluster that is given an earlier revision needs what that one refers to.
            for need in binding.rollout().iter().flat_map(|rollout| &rollout.needs) {
                if !workload.dependencies.contains(need) {
                    workload.dependencies.push(need.clone());
                }
            }
        }
        Ok(workload)
    }

    /// A revision that has failed by asking for too much must not keep the last good one from
    /// scaling or moving, so room is counted by what a copy of that one asks for.
    pub(super) fn allow_for_a_failed_rollout(
        &mut self,
        interpreter: &Interpreter,
        binding: &ResourceBinding,
        view: View<'_>,
    ) -> Result<(), Unknown> {
        let counts_room = self.requirements.is_some() && binding.spec.competes();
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
            self.requirements = Some(with_namespace(replicas.requirements, binding));
        }
        Ok(())
    }

    pub(super) fn of(binding: &ResourceBinding) -> Self {
        Self {
            replicas: binding.spec.replicas,
            requirements: binding.spec.replica_requirements.clone(),
            components: binding.spec.components.clone(),
            dependencies: binding.dependencies(),
        }
    }

    pub(super) fn write(self, binding: &mut ResourceBinding) {
        binding.spec.replicas = self.replicas;
        binding.spec.replica_requirements = self.requirements;
        binding.spec.components = self.components;
        binding.set_dependencies(&self.dependencies);
    }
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
