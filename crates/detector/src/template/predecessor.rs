//! Deletes the binding of a template that is gone or replaced, and waits for it to go.

use std::sync::Arc;

use flotilla_api::{ResourceBinding, Work, keys};
use flotilla_lookup as lookup;
use flotilla_runtime::{Live, Object, Plan, Site, Target, Unknown, View, Write};
use jiff::SignedDuration;

use super::events;
use super::fields::{finalizer_of, has_owner};
use super::waiting::{self, Wait};

/// Flotilla's own finalizer goes within moments. Telling of it sooner would cost every deletion a write.
const FINALIZER_GRACE: SignedDuration = SignedDuration::from_secs(5);

/// `successor` is the template that now has the name, and waits for the binding to go.
pub(super) fn retire(
    view: View<'_>,
    old: &ResourceBinding,
    successor: Option<&Object>,
) -> Result<Plan, Unknown> {
    if old.is_terminating() {
        return report_finalizers(view, old, successor);
    }
    let (id, uid) = (old.spec.resource.id(), &old.spec.resource.uid);
    // One that a person wrote without a UID may be ahead of its template.
    if uid.is_empty() {
        return Ok(Plan::of(waiting::report(view, old, &[Wait::Template])));
    }
    let Some(kind) = lookup::hub_kind(view, &id.group, &id.kind)? else {
        return Ok(Plan::idle());
    };
    let why = match view.live(&Target::new(Site::Hub, &kind, &id.namespace, &id.name))? {
        Live::Absent => "was deleted",
        Live::Found(template) if template.uid() != uid => "was deleted and created again",
        // The template's cache is behind, and wakes this key when it catches up.
        Live::Found(_) => return Ok(Plan::idle()),
        Live::KindMissing => return Ok(Plan::of(waiting::report(view, old, &[Wait::KindMissing]))),
    };
    if is_only_proof_of_orphaning(view, old)? {
        return Ok(Plan::idle());
    }
    let delete = Write::delete(old).because(format!("{id} {why}"));
    Ok(Plan::of([delete]))
}

/// A lost owner reference is all that tells `--cascade=orphan` from a deletion, so the binding
/// stays until the delete gate has marked its Works. It reads no orphaning into Works from
/// another API server, or from an earlier definition of the kind.
fn is_only_proof_of_orphaning(view: View<'_>, old: &ResourceBinding) -> Result<bool, Unknown> {
    if has_owner(old) || old.revision().is_none() {
        return Ok(false);
    }
    let here = lookup::hub(view)?.api_server_uid;
    let resource = &old.spec.resource;
    let definition = lookup::rules(view, &resource.api_version, &resource.kind)?
        .definition
        .map(|it| it.uid);
    let awaits_the_gate = |work: &Arc<Work>| {
        let is_its_own = work.origin().is_some_and(|origin| {
            origin.template.uid == resource.uid
                && origin.template.definition_uid == definition
                && origin.api_server_uid == here
        });
        let is_marked = work.removal().is_some_and(|it| !it.reason.is_indirect());
        is_its_own && !is_marked && !work.is_terminating()
    };
    let works = lookup::works(view, &resource.id())?;
    Ok(works.iter().any(awaits_the_gate))
}

/// Says what holds a binding that is terminating.
fn report_finalizers(
    view: View<'_>,
    old: &ResourceBinding,
    template: Option<&Object>,
) -> Result<Plan, Unknown> {
    // Flotilla never adds this one, but a binding that Karmada made carries it.
    if let Some(write) = Write::remove_finalizer(old, keys::DEPENDENCIES_FINALIZER) {
        return Ok(Plan::of([write]));
    }
    let mut plan = Plan::idle();
    let finalizers = old.metadata.finalizers.clone().unwrap_or_default();
    let since = old.metadata.deletion_timestamp.as_ref();
    let overdue = since.and_then(|since| since.0.checked_add(FINALIZER_GRACE).ok());
    plan.recheck = overdue.filter(|it| finalizers == [finalizer_of(old)] && view.now() < *it);
    if finalizers.is_empty() || plan.recheck.is_some() {
        return Ok(plan);
    }
    let is_going_too = |it: &Object| it.is_terminating() && *it.uid() == old.spec.resource.uid;
    if template.is_some_and(is_going_too) && finalizers.iter().any(|it| it == finalizer_of(old)) {
        let id = old.spec.resource.id();
        let works = lookup::works(view, &id)?;
        let clusters: Vec<_> =
            (works.iter().filter_map(|it| Some(it.cluster()?.to_owned()))).collect();
        if !clusters.is_empty() {
            let wait = Wait::Copies(id, clusters);
            return Ok(Plan::of(waiting::report(view, old, &[wait])));
        }
    }
    let wait = Wait::Finalizers(old.metadata.name.clone().unwrap_or_default(), finalizers);
    if let Some(successor) = template.filter(|it| !is_going_too(it)) {
        let event = events::on_template(successor, wait.reason(), wait.to_string());
        plan.warnings.push(event.as_warning());
    }
    plan.writes.extend(waiting::report(view, old, &[wait]));
    Ok(plan)
}

/// A lost response can leave one template bound under both its usual and its fallback name.
pub(super) fn duplicates(bindings: &[Arc<ResourceBinding>]) -> impl Iterator<Item = Write> {
    let is_surplus = |extra: &&Arc<ResourceBinding>| {
        extra.revision().is_some()
            && !extra.is_managed_elsewhere()
            && !extra.is_terminating()
            && bindings[0].spec.resource.uid == extra.spec.resource.uid
    };
    let extras = bindings.iter().skip(1).filter(is_surplus);
    extras.map(|extra| Write::delete(&**extra).because("its template has an older binding"))
}
