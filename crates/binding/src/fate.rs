//! Finds out what has become of the template that a Work was built from.

pub(crate) mod foreground;

use std::sync::Arc;

use flotilla_api::{Brake, Flaps, Hold, OnRecreate, RemovalReason, ResourceBinding, Revision, Uid};
use flotilla_interpreter::{mounts_claim, runs_again_when_recreated};
use flotilla_lookup as lookup;
use flotilla_runtime::{Live, Object, Site, Target, Unknown, Write};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use crate::flaps::{self, History};
use crate::gate;
use crate::scene::{Copy, Scene};

pub(crate) enum Fate {
    Alive,
    /// The cache and the server disagree. The cache's next change brings another look.
    Undecided,
    Succeeded(Successor),
    Gone(Charge),
}

/// A direct reason to let a copy go, proven by a live read.
pub(crate) struct Charge {
    pub(crate) reason: RemovalReason,
    pub(crate) hold: Option<Hold>,
    pub(crate) flaps: Option<Flaps>,
}

/// A new template of the same name, which takes the running copy over.
pub(crate) struct Successor {
    uid: Uid,
    /// The old template was really deleted, and not merely left out of a restore.
    replaces: bool,
    flaps: Option<Flaps>,
}

pub(crate) fn of(copy: &Copy, scene: &Scene<'_>, history: &mut History) -> Result<Fate, Unknown> {
    let uid = &copy.origin.template.uid;
    let gone = |reason, hold| {
        Ok(Fate::Gone(Charge {
            reason,
            hold,
            flaps: copy.origin.flaps.clone(),
        }))
    };
    let marked = copy.mark.as_ref().map(|mark| (mark.reason, mark.hold));
    let cached = scene
        .template
        .as_ref()
        .filter(|template| template.uid() == uid);
    match marked {
        Some((reason @ RemovalReason::TemplateOrphaned, _)) => return gone(reason, None),
        // A live read has proven it, and a UID never comes back.
        Some((
            reason @ (RemovalReason::TemplateDeleted | RemovalReason::TemplateReplaced),
            None,
        )) if copy.is_approved() => {
            return gone(reason, None);
        }
        _ => {}
    }
    let is_doubted = matches!(
        marked,
        Some((
            RemovalReason::TemplateDeleted | RemovalReason::TemplateReplaced,
            _
        ))
    );
    match cached {
        Some(template) if is_being_orphaned(template) => {
            return gone(RemovalReason::TemplateOrphaned, None);
        }
        Some(template) if foreground::is_asked_of(template) => {}
        // A binding that has lost its owner may be ahead of the template's cache, and about to go.
        Some(_)
            if !is_doubted
                && binding_of(uid, scene).is_none_or(|binding| is_owned_by(binding, uid)) =>
        {
            return Ok(Fate::Alive);
        }
        _ => {}
    }

    // A template that was seen to go before its kind did has been deleted, whatever came after.
    let went_first = is_doubted
        && copy.mark.as_ref().is_some_and(|mark| {
            mark.brake != Brake::Confirmed
                && !matches!(mark.hold, Some(Hold::KindVanished | Hold::Restored))
        });
    let vanished = |history| match went_first {
        true => Ok(after_deletion(copy, None, scene, history)),
        false => gone(RemovalReason::TemplateDeleted, Some(Hold::KindVanished)),
    };
    let Some(kind) = lookup::hub_kind(scene.view, &scene.id.group, &scene.id.kind)? else {
        return vanished(history);
    };
    let successor = match scene.view.live(&Target::new(
        Site::Hub,
        &kind,
        &scene.id.namespace,
        &scene.id.name,
    ))? {
        Live::Found(template) if template.uid() == uid => {
            if is_being_orphaned(&template) {
                return gone(RemovalReason::TemplateOrphaned, None);
            }
            // Another finalizer may hold it after its foreground deletion has ended.
            let is_deleted =
                foreground::is_asked_of(&template) || (is_doubted && template.is_terminating());
            match cached {
                _ if is_deleted => None,
                Some(_) => return Ok(Fate::Alive),
                None => return Ok(Fate::Undecided),
            }
        }
        Live::Found(other) => Some(other).filter(|other| !other.is_terminating()),
        Live::Absent => None,
        Live::KindMissing => return vanished(history),
    };
    let doubt = if copy.origin.api_server_uid != scene.hub.api_server_uid {
        Some(Hold::Restored)
    } else {
        (!went_first && kind_was_removed(copy, &kind, scene)?).then_some(Hold::KindVanished)
    };
    match (doubt, successor) {
        (Some(_), Some(successor)) => Ok(Fate::Succeeded(Successor {
            uid: successor.uid().clone(),
            replaces: false,
            flaps: None,
        })),
        (Some(hold), None) => gone(RemovalReason::TemplateDeleted, Some(hold)),
        (None, _) if was_orphaned(uid, scene)? => gone(RemovalReason::TemplateOrphaned, None),
        (None, successor) => Ok(after_deletion(copy, successor, scene, history)),
    }
}

fn after_deletion(
    copy: &Copy,
    successor: Option<Arc<Object>>,
    scene: &Scene<'_>,
    history: &mut History,
) -> Fate {
    let flaps = history.count(copy, successor.as_deref(), scene);
    // Stages alone keep no copy that someone is waiting to see gone.
    let is_expected_back = flaps.is_some() || copy.origin.on_recreate == OnRecreate::Adopt;
    let is_held = flaps::awaits_a_successor(copy, flaps.as_ref(), scene.id)
        && (is_expected_back || !foreground::is_awaited(copy, scene));
    // Replacing one would delete what has just been put into the new one.
    let is_a_container = scene.id.is("", "Namespace") || gate::contents::is_a_definition(scene.id);
    // The successor may be divided otherwise, and only a move can be held for its data.
    let has_claims = copy.work.spec.workload.manifests.iter().any(mounts_claim)
        && !runs_again_when_recreated(scene.id);
    match successor {
        Some(successor) if is_held || is_a_container || has_claims => Fate::Succeeded(Successor {
            uid: successor.uid().clone(),
            replaces: true,
            flaps,
        }),
        Some(_) => Fate::Gone(Charge {
            reason: RemovalReason::TemplateReplaced,
            hold: None,
            flaps,
        }),
        None => {
            let hold = is_held.then_some(Hold::Successor);
            Fate::Gone(Charge {
                reason: RemovalReason::TemplateDeleted,
                hold,
                flaps,
            })
        }
    }
}

fn is_being_orphaned(template: &Object) -> bool {
    template.is_terminating()
        && template
            .meta()
            .finalizers
            .iter()
            .flatten()
            .any(|name| name == "orphan")
}

/// The garbage collector strips the binding's owner before it lets an orphaning deletion finish.
fn was_orphaned(template: &Uid, scene: &Scene<'_>) -> Result<bool, Unknown> {
    let Some(cached) = binding_of(template, scene) else {
        return Ok(false);
    };
    let at = Target::of(&**cached);
    let live = scene
        .view
        .live_get::<ResourceBinding>(&at.namespace, &at.name)?;
    let binding = live
        .as_ref()
        .filter(|live| live.metadata.uid == cached.metadata.uid)
        .unwrap_or(cached);
    Ok(!is_owned_by(binding, template))
}

/// The binding that the detector made for this template.
fn binding_of<'a>(template: &Uid, scene: &'a Scene<'_>) -> Option<&'a Arc<ResourceBinding>> {
    scene
        .bindings
        .iter()
        .find(|binding| binding.spec.resource.uid == *template && binding.revision().is_some())
}

fn is_owned_by(binding: &ResourceBinding, template: &Uid) -> bool {
    binding
        .metadata
        .owner_references
        .iter()
        .flatten()
        .any(|owner| owner.uid == template.as_str())
}

/// Deleting a CRD deletes its objects one by one, and it may have been created again since.
fn kind_was_removed(
    copy: &Copy,
    kind: &flotilla_runtime::Kind,
    scene: &Scene<'_>,
) -> Result<bool, Unknown> {
    let Some(definition) = &copy.origin.template.definition_uid else {
        return Ok(false);
    };
    let name = format!("{}.{}", kind.plural(), kind.group());
    Ok(
        match scene
            .view
            .live(&Target::hub::<CustomResourceDefinition>("", &name))?
        {
            Live::Found(live) => live.uid() != definition || live.is_terminating(),
            Live::Absent | Live::KindMissing => true,
        },
    )
}

impl Successor {
    /// The manifest stays as it is until the successor is bound and rendered.
    pub(crate) fn adopt(self, copy: &Copy, scene: &Scene<'_>) -> Option<Write> {
        let mut work = (*copy.work).clone();
        gate::clear(&mut work);
        let origin = work.spec.flotilla.as_mut()?;
        origin.template.uid = self.uid;
        origin.template.revision = Revision::default();
        origin.api_server_uid = scene.hub.api_server_uid.clone();
        (origin.adopted, origin.flaps) = (self.replaces, self.flaps);
        let why = format!(
            "the new {} takes over the copy in cluster {}",
            scene.id, copy.cluster_name
        );
        Some(Write::update(&*copy.work, &work)?.because(why))
    }
}
