//! Sees off a binding that is terminating, or whose template is gone or replaced.

use std::sync::Arc;

use flotilla_api::{ResourceBinding, Work, keys};
use flotilla_lookup as lookup;
use flotilla_runtime::{Event, Live, Object, Plan, Site, Target, Unknown, View, Write};
use jiff::SignedDuration;

use super::draft::{finalizer_of, has_owner};
use super::is_managed_elsewhere;
use super::waiting::{self, Wait};

/// Flotilla's own finalizer goes within moments, and is worth a word only after this long.
const PATIENCE: SignedDuration = SignedDuration::from_secs(5);
/// A message names the first of the clusters that a deletion waits for, so that its command is not cut off.
const CLUSTERS_NAMED: usize = 8;

/// `successor` is the template that now has the name, and waits for the binding to go.
pub(super) fn retire(
    view: View<'_>,
    old: &ResourceBinding,
    successor: Option<&Object>,
) -> Result<Plan, Unknown> {
    if old.metadata.deletion_timestamp.is_some() {
        return linger(view, old, successor);
    }
    let (id, uid) = (old.spec.resource.id(), &old.spec.resource.uid);
    // One that a person wrote without a UID may be ahead of its template.
    if uid.is_empty() {
        return Ok(Plan::of(waiting::say(view, old, &[Wait::Template])));
    }
    let Some(kind) = lookup::hub_kind(view, &id.group, &id.kind)? else {
        return Ok(Plan::idle());
    };
    let fate = match view.live(&Target::new(Site::Hub, &kind, &id.namespace, &id.name))? {
        Live::Absent => "was deleted",
        Live::Found(template) if template.uid() != uid => "was deleted and created again",
        // The template's cache is behind, and wakes this key when it catches up.
        Live::Found(_) => return Ok(Plan::idle()),
        Live::KindMissing => return Ok(Plan::of(waiting::say(view, old, &[Wait::KindMissing]))),
    };
    if is_only_proof_of_orphaning(view, old)? {
        return Ok(Plan::idle());
    }
    Ok(Plan::of([
        Write::delete(old).because(format!("{id} {fate}"))
    ]))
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
        let is_marked = work
            .removal()
            .is_some_and(|removal| !removal.reason.is_indirect());
        is_its_own && !is_marked && work.metadata.deletion_timestamp.is_none()
    };
    Ok(lookup::works(view, &resource.id())?
        .iter()
        .any(awaits_the_gate))
}

fn linger(
    view: View<'_>,
    old: &ResourceBinding,
    successor: Option<&Object>,
) -> Result<Plan, Unknown> {
    // Flotilla never adds this one, but a binding that Karmada made carries it.
    if let Some(write) = Write::remove_finalizer(old, keys::DEPENDENCIES_FINALIZER) {
        return Ok(Plan::of([write]));
    }
    let finalizers = old.metadata.finalizers.clone().unwrap_or_default();
    let since = old.metadata.deletion_timestamp.as_ref();
    let overdue = since.and_then(|since| since.0.checked_add(PATIENCE).ok());
    if finalizers.is_empty() {
        return Ok(Plan::idle());
    }
    if finalizers == [finalizer_of(old)] && overdue.is_some_and(|overdue| view.now() < overdue) {
        return Ok(Plan {
            recheck: overdue,
            ..Plan::idle()
        });
    }
    let is_its_own = |it: &Object| it.is_terminating() && *it.uid() == old.spec.resource.uid;
    if successor.is_some_and(is_its_own) && finalizers.iter().any(|it| it == finalizer_of(old)) {
        let template = old.spec.resource.id();
        let works = lookup::works(view, &template)?;
        let clusters = works.iter().filter_map(|work| work.cluster());
        let clusters: Vec<_> = clusters.take(CLUSTERS_NAMED).map(str::to_owned).collect();
        if !clusters.is_empty() {
            let wait = Wait::Copies { template, clusters };
            return Ok(Plan::of(waiting::say(view, old, &[wait])));
        }
    }
    let wait = Wait::Finalizers {
        binding: old.metadata.name.clone().unwrap_or_default(),
        finalizers,
    };
    let warning = |template: &Object| {
        Event::normal(
            template.target(&Site::Hub),
            template.uid().clone(),
            wait.reason(),
            wait.to_string(),
        )
        .as_warning()
    };
    let successor = successor.filter(|it| !is_its_own(it));
    let warnings = successor.map(warning).into_iter().collect();
    Ok(Plan {
        warnings,
        ..Plan::of(waiting::say(view, old, &[wait]))
    })
}

/// A lost response can leave one template bound under both its usual and its fallback name.
pub(super) fn duplicates(bindings: &[Arc<ResourceBinding>]) -> impl Iterator<Item = Write> {
    let is_surplus = |extra: &&Arc<ResourceBinding>| {
        extra.revision().is_some()
            && !is_managed_elsewhere(extra)
            && extra.metadata.deletion_timestamp.is_none()
            && bindings
                .first()
                .is_some_and(|first| first.spec.resource.uid == extra.spec.resource.uid)
    };
    let extras = bindings.iter().skip(1).filter(is_surplus);
    extras.map(|extra| Write::delete(&**extra).because("its template has an older binding"))
}
