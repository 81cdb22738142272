//! Finds out what has become of the template that a Work was built from.

use std::sync::Arc;

use flotilla_api::RemovalReason::{TemplateDeleted, TemplateOrphaned, TemplateReplaced};
use flotilla_api::{Brake, Flaps, Hold, OnRecreate, RemovalReason, ResourceBinding, Uid};
use flotilla_copies::{Copy, Observed};
use flotilla_interpreter::{mounts_claim, runs_again_when_recreated};
use flotilla_lookup as lookup;
use flotilla_runtime::{Kind, Live, Object, Site, Target, Unknown, View};
use jiff::SignedDuration;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::flaps::Deletions;
use super::references::definition_of;

/// How long a copy is kept for a template that is to follow its own. Tools that replace an object
/// create the new one within seconds.
pub(crate) const SUCCESSOR_WAIT: SignedDuration = SignedDuration::from_secs(30);

pub(crate) enum TemplateState {
    Alive,
    /// The server has it and the cache does not. Its arrival there, or a relist, brings another look.
    CacheIsBehind,
    Adopting(Successor),
    /// A direct reason to let the copy go, proven by a live read, and what casts doubt on it.
    Gone(RemovalReason, Option<Hold>, Option<Flaps>),
}

/// A new template of the same name, which takes the running copy over.
pub(crate) struct Successor {
    pub(crate) uid: Uid,
    /// The old template was really deleted, and not merely left out of a restore.
    pub(crate) replaces: bool,
    pub(crate) flaps: Option<Flaps>,
}

pub(crate) fn state(
    copy: &Copy,
    seen: &Observed,
    deletions: &mut Deletions,
    view: View<'_>,
) -> Result<TemplateState, Unknown> {
    let (uid, id) = (&copy.origin.template.uid, &seen.id);
    let gone = |reason, hold| Ok(TemplateState::Gone(reason, hold, copy.origin.flaps.clone()));
    let marked = copy.mark.as_ref().map(|mark| mark.reason);
    let was_seen_gone = matches!(marked, Some(TemplateDeleted | TemplateReplaced));
    // A live read has proven it, and a UID never comes back.
    let is_proven = was_seen_gone && copy.hold().is_none() && copy.removal_is_approved();
    if let Some(reason) = marked.filter(|it| is_proven || *it == TemplateOrphaned) {
        return gone(reason, None);
    }
    let cached = seen.template.as_deref().filter(|it| copy.is_of(it));
    // A binding that has lost its owner may be ahead of the template's cache, and about to go.
    let has_its_owner = || binding_of(uid, seen).is_none_or(|it| is_owned_by(it, uid));
    match cached {
        Some(template) if is_being_orphaned(template) => return gone(TemplateOrphaned, None),
        Some(template) if is_deleted_in_the_foreground(template) => {}
        Some(_) if !was_seen_gone && has_its_owner() => return Ok(TemplateState::Alive),
        _ => {}
    }

    // A template that was seen to go before its kind did has been deleted, whatever came after.
    let went_first = was_seen_gone
        && (copy.mark.as_ref()).is_some_and(|mark| mark.brake != Brake::Confirmed)
        && !matches!(copy.hold(), Some(Hold::KindVanished | Hold::Restored));
    let mut deleted = |successor: Option<&Object>| {
        let flaps = deletions.count(copy, successor, view.now());
        Ok(after_deletion(copy, successor, flaps, seen))
    };
    let mut without_its_kind = || match went_first {
        true => deleted(None),
        false => gone(TemplateDeleted, Some(Hold::KindVanished)),
    };
    let Some(kind) = lookup::hub_kind(view, &id.group, &id.kind)? else {
        return without_its_kind();
    };
    let successor = match view.live(&Target::new(Site::Hub, &kind, &id.namespace, &id.name))? {
        Live::Found(other) if other.uid() != uid => Some(other).filter(|it| !it.is_terminating()),
        Live::Found(it) if is_being_orphaned(&it) => return gone(TemplateOrphaned, None),
        Live::Found(it) if is_deleted_in_the_foreground(&it) => None,
        // Another finalizer may hold it after its foreground deletion has ended.
        Live::Found(it) if was_seen_gone && it.is_terminating() => None,
        Live::Found(_) if cached.is_some() => return Ok(TemplateState::Alive),
        Live::Found(_) => return Ok(TemplateState::CacheIsBehind),
        Live::Absent => None,
        Live::KindMissing => return without_its_kind(),
    };
    let doubt = if copy.origin.api_server_uid != seen.hub.api_server_uid {
        Some(Hold::Restored)
    } else {
        (!went_first && kind_was_removed(copy, &kind, view)?).then_some(Hold::KindVanished)
    };
    match (doubt, successor) {
        (Some(_), Some(successor)) => Ok(TemplateState::Adopting(Successor {
            uid: successor.uid().clone(),
            replaces: false,
            flaps: None,
        })),
        (Some(hold), None) => gone(TemplateDeleted, Some(hold)),
        (None, _) if was_orphaned(uid, seen, view)? => gone(TemplateOrphaned, None),
        (None, successor) => deleted(successor.as_deref()),
    }
}

/// For a template that was really deleted: is its copy adopted, kept for that, or deleted?
fn after_deletion(
    copy: &Copy,
    successor: Option<&Object>,
    flaps: Option<Flaps>,
    seen: &Observed,
) -> TemplateState {
    let is_reusable = !runs_again_when_recreated(&seen.id);
    let adopts = copy.origin.on_recreate == OnRecreate::Adopt;
    // Under a rollout a copy is kept, so that it goes on serving until its stage comes.
    let is_kept = adopts
        || copy.hold() == Some(Hold::Successor)
        || (is_reusable && (flaps.is_some() || copy.own_revision().is_some()));
    // Stages alone keep no copy that someone is waiting to see gone.
    let is_kept = is_kept && (adopts || flaps.is_some() || !is_awaited(copy, seen));
    // The successor may be divided otherwise, and only a move can be held for its data.
    let has_claims = is_reusable && copy.work.manifest().is_some_and(mounts_claim);
    match successor {
        // To replace a Namespace or a CRD would delete what has just been put into the new one.
        Some(successor) if is_kept || has_claims || seen.id.is_container() => {
            TemplateState::Adopting(Successor {
                uid: successor.uid().clone(),
                replaces: true,
                flaps,
            })
        }
        Some(_) => TemplateState::Gone(TemplateReplaced, None, flaps),
        None => TemplateState::Gone(TemplateDeleted, is_kept.then_some(Hold::Successor), flaps),
    }
}

/// Whether a foreground deletion is waiting for this copy, and its pods, to be gone.
pub(crate) fn is_awaited(copy: &Copy, seen: &Observed) -> bool {
    (seen.template.as_deref()).is_some_and(|it| copy.is_of(it) && is_deleted_in_the_foreground(it))
}

pub(crate) fn is_deleted_in_the_foreground(template: &Object) -> bool {
    is_terminating_with(template, "foregroundDeletion")
}

fn is_being_orphaned(template: &Object) -> bool {
    is_terminating_with(template, "orphan")
}

fn is_terminating_with(template: &Object, finalizer: &str) -> bool {
    let finalizers = || template.meta().finalizers.unwrap_or_default();
    template.is_terminating() && finalizers().iter().any(|it| it == finalizer)
}

/// The garbage collector strips the binding's owner before it lets an orphaning deletion finish.
fn was_orphaned(template: &Uid, seen: &Observed, view: View<'_>) -> Result<bool, Unknown> {
    let Some(cached) = binding_of(template, seen) else {
        return Ok(false);
    };
    let live = live_binding(cached, view)?;
    let same = live.filter(|live| live.metadata.uid == cached.metadata.uid);
    Ok(!is_owned_by(same.as_deref().unwrap_or(cached), template))
}

/// What the server has under the name of a binding in the cache.
pub(crate) fn live_binding(
    cached: &ResourceBinding,
    view: View<'_>,
) -> Result<Option<Arc<ResourceBinding>>, Unknown> {
    let at = Target::of(cached);
    view.live_get(&at.namespace, &at.name)
}

/// The binding that the detector made for this template.
fn binding_of<'a>(template: &Uid, seen: &'a Observed) -> Option<&'a ResourceBinding> {
    let mut bindings = seen.bindings.iter().map(|it| &**it);
    bindings.find(|it| it.spec.resource.uid == *template && it.revision().is_some())
}

fn is_owned_by(binding: &ResourceBinding, template: &Uid) -> bool {
    let mut owners = binding.metadata.owner_references.iter().flatten();
    owners.any(|owner| owner.uid == template.as_str())
}

/// Deleting a CRD deletes its objects one by one, and it may have been created again since.
fn kind_was_removed(copy: &Copy, kind: &Kind, view: View<'_>) -> Result<bool, Unknown> {
    let Some(uid) = &copy.origin.template.definition_uid else {
        return Ok(false);
    };
    let name = definition_of(kind).name;
    let live = view.live(&Target::hub::<CustomResourceDefinition>("", &name))?;
    Ok(!matches!(live, Live::Found(it) if it.uid() == uid && !it.is_terminating()))
}
