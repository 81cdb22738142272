//! Whether a policy or a script does its job, and how a policy's templates fare.

use std::cmp::Reverse;

use flotilla_api::conditions::{self, READY};
use flotilla_api::{Condition, PropagationPolicy, ReadyStatus, ResourceBinding, keys};
use flotilla_runtime::{Selection, Site, Target, Typed};
use serde::Deserialize;

use crate::Verdict::{Degraded, Healthy, Progressing, Stalled};
use crate::draft::Draft;
use crate::observed::{Reader, typed};
use crate::remedy::CLAIM_LOST;
use crate::text::count;
use crate::{Error, Fact, Verdict, binding, liveness};

pub(crate) fn of_propagation(subject: &Target, reader: &Reader<'_>) -> Result<Draft, Error> {
    liveness::leases(reader);
    let object = reader.subject(subject)?;
    let policy = object.typed::<PropagationPolicy>()?;
    let (label, kinds) = match subject.namespace.as_str() {
        "" => (keys::CLUSTER_POLICY_ID, ResourceBinding::kinds()),
        _ => (keys::POLICY_ID, &ResourceBinding::kinds()[..1]),
    };
    let claimed = kinds.iter().map(|kind| {
        reader.select(Selection {
            labels: format!("{label}={}", object.uid()),
            ..Selection::all(&Site::Hub, kind, &subject.namespace)
        })
    });
    let lists: Vec<_> = claimed.collect();
    let are_all_seen = lists.iter().all(Option::is_some);
    let claimed: Vec<_> = lists.into_iter().flatten().flatten().collect();
    reader.wait()?;

    let mut draft = Draft::new(subject, reader.now());
    draft.date(&policy.metadata);
    let status = policy.status.clone().unwrap_or_default();
    if let Some(ready) = readiness(&status.conditions, object.generation(), &mut draft) {
        let counts = format!(
            "{} matched, {} claimed, {} lost to another policy",
            status.matched, status.claimed, status.lost
        );
        draft.told.facts.push(Fact::new("Templates", counts));
        if status.lost > 0 && status.claimed == 0 {
            let message = format!("it has lost all that it matches: {}", ready.message);
            draft.find(Stalled, CLAIM_LOST, &message);
        } else if ready.reason == "PartlyMatched" {
            draft.find(Degraded, &ready.reason, &ready.message);
        } else if status.lost > 0 {
            draft.note(format!("{}.", ready.message));
        }
        if !are_all_seen && status.healthy < status.claimed {
            let all = count(status.claimed.into(), "template");
            let message = format!("it counts {} of its {all} as healthy", status.healthy);
            draft
                .find(Progressing, "TemplateNotHealthy", &message)
                .next_step =
                "Explain its templates one by one, or get the right to list bindings.".to_owned();
        }
    }
    templates(subject, &typed(&claimed), &mut draft);
    Ok(draft)
}

/// An override policy or an interpreter script.
pub(crate) fn of_rules(subject: &Target, reader: &Reader<'_>) -> Result<Draft, Error> {
    #[derive(Deserialize)]
    struct Rules {
        status: Option<ReadyStatus>,
    }
    liveness::leases(reader);
    let object = reader.subject(subject)?;
    let status = object.decode::<Rules>()?.status.unwrap_or_default();
    let mut draft = Draft::new(subject, reader.now());
    draft.date(&object.meta());
    if let Some(ready) = readiness(&status.conditions, object.generation(), &mut draft) {
        draft.told.facts.push(Fact::new(READY, &ready.message));
    }
    Ok(draft)
}

/// The `Ready` condition, if it is about the object as it is now.
fn readiness<'a>(
    all: &'a [Condition],
    generation: i64,
    draft: &mut Draft,
) -> Option<&'a Condition> {
    let ready =
        conditions::find(all, READY).filter(|it| it.observed_generation == Some(generation));
    let Some(ready) = ready else {
        draft.owe("its status has yet to be written");
        return None;
    };
    if ready.status != "True" {
        draft.find(Stalled, &ready.reason, &ready.message);
    }
    if let Some(ignored) = conditions::find(all, "FieldsIgnored") {
        draft
            .told
            .facts
            .push(Fact::new("Ignored", &ignored.message));
    }
    Some(ready)
}

/// Judges each template by its binding alone, and tells of the worst.
fn templates(subject: &Target, bindings: &[std::sync::Arc<ResourceBinding>], draft: &mut Draft) {
    let mut ailing: Vec<(Verdict, &ResourceBinding, String)> = Vec::new();
    for binding in bindings
        .iter()
        .filter(|it| it.metadata.deletion_timestamp.is_none())
    {
        let mut own = Draft::new(subject, draft.told.observed_at);
        own.date(&binding.metadata);
        binding::waiting(binding, &mut own);
        binding::before_the_works(binding, &mut own);
        binding::summed_up(binding, &mut own);
        if let Some(step) = own.owed.take() {
            own.find(own.after(liveness::OVERDUE, None), "Queued", &step);
        }
        own.conclude();
        draft.answered_at = draft.answered_at.max(own.answered_at);
        if own.told.verdict != Healthy {
            let first = own.told.findings.first().map(crate::text::located);
            ailing.push((own.told.verdict, binding, first.unwrap_or_default()));
        }
    }
    ailing.sort_by_key(|(verdict, ..)| Reverse(*verdict));
    if let Some((verdict, binding, why)) = ailing.first() {
        let id = binding.spec.resource.id();
        let message = match ailing.len() {
            1 => format!("{id} is not healthy: {why}"),
            _ => {
                let all = count(bindings.len() as i64, "template");
                format!("{} of its {all} are not healthy. {id}: {why}", ailing.len())
            }
        };
        let kind = [id.kind.to_lowercase(), id.group.clone()].join(".");
        let scope = Some(&id.namespace).filter(|it| !it.is_empty());
        draft
            .find(*verdict, "TemplateNotHealthy", &message)
            .next_step = format!(
            "Run `flotilla explain {}/{}{}`.",
            kind.trim_end_matches('.'),
            id.name,
            scope.map(|it| format!(" -n {it}")).unwrap_or_default()
        );
    }
    let listed = ailing.into_iter();
    draft.told.templates = listed
        .map(|(_, binding, why)| Fact::new(binding.spec.resource.id(), why))
        .collect();
}
