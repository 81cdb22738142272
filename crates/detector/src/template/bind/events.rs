//! What a write to a binding tells the readers of its template's events.

use flotilla_api::{Dependency, PolicyRef, ResourceBinding};
use flotilla_runtime::Event;

/// `preempted` is the policy that lost the template though it still selects it.
pub(super) fn of_change(
    before: Option<&ResourceBinding>,
    after: &ResourceBinding,
    preempted: Option<&PolicyRef>,
) -> Vec<Event> {
    let mut events = Vec::new();
    let mut tell = |reason, message| events.push(Event::on_template_of(after, reason, message));
    let policy_of = |binding: &ResourceBinding| Some(binding.claim()?.policy);
    if let Some(policy) = policy_of(after) {
        match (before.and_then(policy_of), preempted) {
            (Some(holder), _) if holder == policy => {}
            (_, Some(loser)) => tell("PreemptPolicySucceed", format!("{policy} preempts {loser}")),
            // A change of hands has an event that no burst drops.
            _ if before
                .and_then(ResourceBinding::last_policy)
                .is_some_and(|it| it != policy) => {}
            _ => tell("ApplyPolicySucceed", format!("{policy} claims it")),
        }
    }
    let (spec, was) = (&after.spec, before.map(|it| &it.spec));
    if spec.has_replicas() && was.is_none_or(|was| was.replicas != spec.replicas) {
        tell("GetReplicasSucceed", format!("replicas: {}", spec.replicas));
    }
    if !spec.components.is_empty() && was.is_none_or(|was| was.components != spec.components) {
        let names: Vec<_> = spec.components.iter().map(|it| it.name.as_str()).collect();
        let message = format!("components: {}", names.join(", "));
        tell("GetComponentsSucceed", message);
    }
    if spec.propagate_deps {
        let needs = after.dependencies();
        if before.is_none_or(|it| !it.spec.propagate_deps || it.dependencies() != needs) {
            tell("GetDependenciesSucceed", listed(&needs));
        }
    }
    events
}

/// For the bindings of the workloads that a dependency has just begun to follow.
pub(super) fn of_following<'a>(
    before: Option<&ResourceBinding>,
    after: &ResourceBinding,
    parents: impl Iterator<Item = &'a ResourceBinding>,
) -> Vec<Event> {
    let follows = |binding: &ResourceBinding, parent: &ResourceBinding| {
        binding.spec.required_by.iter().any(|entry| {
            Some(&entry.name) == parent.metadata.name.as_ref() && !entry.clusters.is_empty()
        })
    };
    let is_new = |parent: &&ResourceBinding| {
        follows(after, parent) && !before.is_some_and(|before| follows(before, parent))
    };
    let tell = |parent| {
        let message = format!("{} goes to the same clusters", after.spec.resource.id());
        Event::on(parent, "SyncScheduleResultToDependenciesSucceed", message)
    };
    parents.filter(is_new).map(tell).collect()
}

fn listed(needs: &[Dependency]) -> String {
    let named = |need: &Dependency| match need.name.as_str() {
        "" => format!("{} by label", need.kind),
        name => format!("{} {name}", need.kind),
    };
    match needs {
        [] => "it refers to no other object".to_owned(),
        _ => {
            let names: Vec<_> = needs.iter().map(named).collect();
            format!("it refers to {}", names.join(", "))
        }
    }
}
