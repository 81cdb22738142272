//! Whether what a template needs has followed it.

use flotilla_api::conditions::{self, WAITING};
use flotilla_api::{Condition, ObjectId, Problem, Reason, ResourceBinding, Severity, text};

use super::inputs::{Inputs, binding_of};
use crate::binding::is_rolling_out;
use crate::builder::Builder;
use crate::explanation::Fact;

/// Whether a `Waiting` condition is only about dependencies. The template itself goes ahead then.
pub(super) fn is_the_cause_of(wait: &Condition) -> bool {
    matches!(
        Reason::of(wait),
        Reason::DependencyMissing
            | Reason::OptionalDependencyMissing
            | Reason::DependencyNotPropagated
    )
}

/// Only their bindings are read. The objects themselves never are, since one may be a Secret.
pub(super) fn explain(inputs: &Inputs<'_>, parent: &ResourceBinding, builder: &mut Builder) {
    let wait = conditions::find(parent.conditions(), WAITING);
    for needed in parent.dependencies() {
        let id = needed.id();
        let found = (!id.name.is_empty()).then(|| binding_of(&id, inputs.reader));
        let state = match found {
            None => "selected by label".to_owned(),
            Some(None) => "not known".to_owned(),
            Some(Some(Some(binding))) => followed(inputs, &binding, parent, builder),
            Some(Some(None)) => unbound(&id, parent, wait, builder).to_owned(),
        };
        builder.explanation.dependencies.push(Fact::new(&id, state));
    }
}

fn unbound(
    id: &ObjectId,
    parent: &ResourceBinding,
    wait: Option<&Condition>,
    builder: &mut Builder,
) -> &'static str {
    match wait.map(Problem::of) {
        Some(wait) if wait.reason == Reason::DependencyMissing => return "missing on the hub",
        Some(wait) if wait.reason == Reason::OptionalDependencyMissing => {
            return "optional, and not on the hub";
        }
        Some(wait) if wait.reason == Reason::DependencyNotPropagated => {
            builder.add(wait.with_severity(Severity::Degraded));
        }
        None if !parent.spec.targets().is_empty() => {
            builder.queued(format!("its dependency {id} has yet to be bound"));
        }
        _ => {}
    }
    "not propagated"
}

/// Only the parent's clusters count: the dependency may have others.
fn followed(
    inputs: &Inputs<'_>,
    dependency: &ResourceBinding,
    parent: &ResourceBinding,
    builder: &mut Builder,
) -> String {
    let id = dependency.spec.resource.id();
    let report =
        |cluster: &str| (dependency.reports().iter()).find(|it| it.cluster_name == cluster);
    let mut lacking = parent.spec.targets();
    lacking.retain(|cluster| !report(cluster).is_some_and(|it| it.applied));
    if lacking.is_empty() {
        return "follows it".to_owned();
    }
    let unrendered =
        conditions::with_status(dependency.conditions(), conditions::RENDERED, "False");
    // The rollout tells of a dependency that fails in its stage.
    if is_rolling_out(parent) && unrendered.is_none() {
        return "follows its rollout".to_owned();
    }
    // The parent runs with what is there. If it waits for the new version, its own state says so.
    let names = text::list(&lacking, usize::MAX);
    let is_outdated =
        |cluster: &&str| report(cluster).is_some_and(|it| dependency.serves_previous_version(it));
    if unrendered.is_none() && lacking.iter().all(is_outdated) {
        return format!("at its previous version in {names}");
    }
    let state = inputs.state_of(dependency);
    let is_stalled = state.severity() == Severity::Stalled;
    // Then it is a controller that is late, and not the dependency that is at fault.
    let is_queued = state.worst().is_some_and(|it| it.reason == Reason::Queued);
    let wait = conditions::find(parent.conditions(), WAITING);
    for &cluster in &lacking {
        let is_suspended = parent.spec.suspension.iter().any(|it| it.covers(cluster));
        let is_down = inputs.cluster(cluster).is_some_and(|it| !it.is_ready());
        let why =
            (unrendered.map(|it| &it.message)).or(report(cluster).map(|it| &it.applied_message));
        match why.filter(|_| !is_queued) {
            _ if is_suspended || is_down => {}
            Some(why) => {
                let message = format!("its dependency {id} is not applied: {why}");
                let problem = Problem::new(Reason::DependencyNotApplied, message)
                    .with_remedy(format!("Run `flotilla explain {}`.", id.as_arguments()));
                builder.add(match is_stalled {
                    true => problem.in_cluster(cluster).with_severity(Severity::Stalled),
                    false => problem.in_cluster(cluster),
                });
            }
            None if builder.is_stalled() => {}
            None if wait.is_some_and(|it| it.reason == Reason::DependencyNotPropagated) => {
                let message =
                    format!("its dependency {id} is not placed there, and does not follow it");
                let problem =
                    Problem::new(Reason::DependencyNotPropagated, message).in_cluster(cluster);
                builder.add(problem.with_severity(Severity::Degraded));
            }
            None => builder.queued(format!("its dependency {id} has yet to be applied")),
        }
    }
    format!("not applied in {names}")
}
