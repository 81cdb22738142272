//! Whether a policy or a script does its job, and how a policy's templates fare.

use std::cmp::Reverse;
use std::sync::Arc;

use flotilla_api::conditions::{self, READY};
use flotilla_api::{
    Condition, Problem, PropagationPolicy, ReadyStatus, Reason, ResourceBinding, Severity, State,
    keys, text,
};
use flotilla_runtime::{Query, Target, Typed};
use serde::Deserialize;

use crate::builder::Builder;
use crate::error::Error;
use crate::explanation::Fact;
use crate::liveness;
use crate::observed::{Reader, typed};

pub(crate) fn of_propagation(subject: &Target, reader: &Reader<'_>) -> Result<Builder, Error> {
    liveness::leases(reader);
    let object = reader.subject(subject)?;
    let policy = object.typed::<PropagationPolicy>()?;
    let (label, kinds) = match subject.namespace.as_str() {
        "" => (keys::CLUSTER_POLICY_ID, ResourceBinding::kinds()),
        _ => (keys::POLICY_ID, &ResourceBinding::kinds()[..1]),
    };
    let claimed = kinds.iter().map(|kind| {
        let selector = format!("{label}={}", object.uid());
        reader.select(Query::new(kind, &subject.namespace).labelled(&selector))
    });
    let lists: Vec<_> = claimed.collect();
    let are_all_seen = lists.iter().all(Option::is_some);
    let claimed: Vec<_> = lists.into_iter().flatten().flatten().collect();
    reader.wait()?;

    let mut builder = Builder::new(subject, reader.now());
    builder.record_times(&policy.metadata);
    let status = policy.status.clone().unwrap_or_default();
    if let Some(ready) = readiness(&status.conditions, object.generation(), &mut builder) {
        let counts = format!(
            "{} matched, {} claimed, {} lost to another policy",
            status.matched, status.claimed, status.lost
        );
        builder.fact("Templates", counts);
        if status.lost > 0 && status.claimed == 0 {
            let message = format!("it has lost all that it matches: {}", ready.message);
            builder.add(Problem::new(Reason::ClaimLost, message).with_severity(Severity::Stalled));
        } else if ready.reason == Reason::PartlyMatched {
            builder.add(Problem::of(ready));
        } else if status.lost > 0 {
            builder.note(format!("{}.", ready.message));
        }
        if !are_all_seen && status.healthy < status.claimed {
            let all = text::count(status.claimed, "template");
            let message = format!("it counts {} of its {all} as healthy", status.healthy);
            builder.add(Problem::new(Reason::TemplateNotHealthy, message));
        }
    }
    templates(&typed(&claimed), reader, &mut builder);
    reader.wait()?;
    Ok(builder)
}

/// An override policy or an interpreter script.
pub(crate) fn of_rules(subject: &Target, reader: &Reader<'_>) -> Result<Builder, Error> {
    #[derive(Deserialize)]
    struct Rules {
        status: Option<ReadyStatus>,
    }
    liveness::leases(reader);
    let object = reader.subject(subject)?;
    let status = object.decode::<Rules>()?.status.unwrap_or_default();
    let mut builder = Builder::new(subject, reader.now());
    builder.record_times(&object.meta());
    if let Some(ready) = readiness(&status.conditions, object.generation(), &mut builder) {
        builder.fact(READY, &ready.message);
    }
    Ok(builder)
}

/// The `Ready` condition, if it is about the object as it is now.
fn readiness<'a>(
    all: &'a [Condition],
    generation: i64,
    builder: &mut Builder,
) -> Option<&'a Condition> {
    let ready =
        conditions::find(all, READY).filter(|it| it.observed_generation == Some(generation));
    let Some(ready) = ready else {
        builder.queued("its status has yet to be written");
        return None;
    };
    if ready.status != "True" {
        builder.add(Problem::of(ready).with_severity(Severity::Stalled));
    }
    if let Some(ignored) = conditions::find(all, "FieldsIgnored") {
        builder.fact("Ignored", &ignored.message);
    }
    Some(ready)
}

/// Judges each template by its binding alone, as `flotilla status` does, and tells of the worst.
fn templates(bindings: &[Arc<ResourceBinding>], reader: &Reader<'_>, builder: &mut Builder) {
    let mut unhealthy = Vec::new();
    for binding in (bindings.iter()).filter(|it| !it.is_terminating()) {
        builder.record_answer(&binding.metadata);
        let other = |namespace: &str, name: &str| reader.binding(namespace, name);
        if let Some(worst) = State::of_binding(binding, reader.now(), other).worst() {
            let why = worst.located();
            unhealthy.push((worst.severity, binding.spec.resource.id(), why));
        }
    }
    unhealthy.sort_by_key(|(severity, ..)| Reverse(*severity));
    if let Some((severity, id, why)) = unhealthy.first() {
        let all = text::count(bindings.len(), "template");
        let message = match unhealthy.len() {
            1 => format!("{id} is not healthy: {why}"),
            some => format!("{some} of its {all} are not healthy. {id}: {why}"),
        };
        let problem = Problem::new(Reason::TemplateNotHealthy, message).with_severity(*severity);
        builder.add(problem.with_remedy(format!("Run `flotilla explain {}`.", id.as_arguments())));
    }
    let listed = unhealthy.into_iter().map(|(_, id, why)| Fact::new(id, why));
    builder.explanation.templates = listed.collect();
}
