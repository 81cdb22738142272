//! The log line and the events that go with a write to a binding.

use flotilla_api::{Dependency, Reason, ResourceBinding};
use flotilla_runtime::{Event, Object, Site, Write};

use super::observed::Observed;
use super::parents::Parents;
use crate::policy::{Policy, claim_by, selects};

pub(super) fn on_template(template: &Object, reason: Reason, message: String) -> Event {
    let (target, uid) = (template.target(&Site::Hub), template.uid().clone());
    Event::normal(target, uid, reason, message)
}

pub(super) fn failure(template: &Object, message: String) -> Event {
    on_template(template, Reason::ApplyPolicyFailed, message).as_warning()
}

/// `after` is the binding as the write leaves it.
pub(super) fn attach(
    write: Write,
    seen: &Observed<'_>,
    after: &ResourceBinding,
    parents: &Parents,
) -> Write {
    let mut notices = Vec::from_iter(of_claim(seen, after));
    notices.extend(of_interpretation(seen.binding, after));
    notices.extend(of_following(seen.binding, after, parents));
    let (write, id) = (write.with_notices(notices), seen.id);

    let last = seen.binding.and_then(ResourceBinding::last_policy);
    match (last, after.claim().map(|it| it.policy)) {
        (None, Some(new)) => write.because(format!("{new} claims {id}")),
        (Some(old), None) if seen.claim().is_some() => {
            write.because(format!("{old} no longer claims {id}"))
        }
        // A change of hands has an event that no burst drops.
        (Some(old), Some(new)) if old != new => {
            let why = format!("{new} takes {id} over from {old}");
            let event = on_template(seen.template, Reason::ApplyPolicySucceed, why.clone());
            write.with_event(event).because(why)
        }
        (None, None) if seen.binding.is_none() && after.vacancy().is_none() => {
            write.because(format!("a workload needs {id}"))
        }
        _ => write,
    }
}

fn of_claim(seen: &Observed<'_>, after: &ResourceBinding) -> Option<Event> {
    let policy = after.claim()?.policy;
    let event = |reason, message| Some(Event::on_template_of(after, reason, message));
    if let Some(old) = seen.claim() {
        let still_selects = |it: &Policy| claim_by(it) == old && selects(it, seen.id, &seen.labels);
        let is_preempted = old.policy != policy && seen.policies.iter().any(still_selects);
        let message = is_preempted.then(|| format!("{policy} preempts {}", old.policy))?;
        return event(Reason::PreemptPolicySucceed, message);
    }
    match seen.binding.and_then(ResourceBinding::last_policy) {
        Some(last) if last != policy => None,
        _ => event(Reason::ApplyPolicySucceed, format!("{policy} claims it")),
    }
}

/// What the interpreter has newly found in the template.
fn of_interpretation(before: Option<&ResourceBinding>, after: &ResourceBinding) -> Vec<Event> {
    let mut events = Vec::new();
    let mut tell = |reason, message| events.push(Event::on_template_of(after, reason, message));
    let (spec, was) = (&after.spec, before.map(|it| &it.spec));
    if spec.has_replicas() && was.is_none_or(|was| was.replicas != spec.replicas) {
        tell(
            Reason::GetReplicasSucceed,
            format!("replicas: {}", spec.replicas),
        );
    }
    if !spec.components.is_empty() && was.is_none_or(|was| was.components != spec.components) {
        let names: Vec<_> = spec.components.iter().map(|it| it.name.as_str()).collect();
        let message = format!("components: {}", names.join(", "));
        tell(Reason::GetComponentsSucceed, message);
    }
    if spec.propagate_deps {
        let needs = after.dependencies();
        if before.is_none_or(|it| !it.spec.propagate_deps || it.dependencies() != needs) {
            tell(Reason::GetDependenciesSucceed, listed(&needs));
        }
    }
    events
}

/// For the bindings of the workloads that a dependency has just begun to follow.
fn of_following(
    before: Option<&ResourceBinding>,
    after: &ResourceBinding,
    parents: &Parents,
) -> Vec<Event> {
    let follows = |binding: &ResourceBinding, parent: &ResourceBinding| {
        let mut entries = binding.spec.required_by.iter();
        entries.any(|it| Some(&it.name) == parent.metadata.name.as_ref() && !it.clusters.is_empty())
    };
    let is_new = |parent: &&ResourceBinding| {
        follows(after, parent) && !before.is_some_and(|before| follows(before, parent))
    };
    let tell = |parent| {
        let message = format!("{} goes to the same clusters", after.spec.resource.id());
        Event::on(
            parent,
            Reason::SyncScheduleResultToDependenciesSucceed,
            message,
        )
    };
    parents.bindings().filter(is_new).map(tell).collect()
}

fn listed(needs: &[Dependency]) -> String {
    let named = |need: &Dependency| match need.name.as_str() {
        "" => format!("{} by label", need.kind),
        name => format!("{} {name}", need.kind),
    };
    match Vec::from_iter(needs.iter().map(named)).join(", ").as_str() {
        "" => "it refers to no other object".to_owned(),
        names => format!("it refers to {names}"),
    }
}
