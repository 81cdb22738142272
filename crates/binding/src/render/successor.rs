//! The Work of a copy whose template was created again. The new template either adopts the copy, or
//! replaces it once its member has taken the new manifest in a dry run.

use flotilla_api::{
    Hold, RemovalReason, Revision, Share, Work, digest_of_json, drop_nulls, packing, remove_field,
};
use flotilla_copies::revisions::Source;
use flotilla_copies::{Copy, Desired, Manifests, Observed};
use flotilla_runtime::{Unknown, View, Write};
use serde_json::Value;

use super::work::Renderer;
use crate::decide::removal::RemovalRequest;
use crate::decide::wait::Wait;
use crate::notes::Notes;
use crate::observe::template::{SUCCESSOR_WAIT, Successor};
use crate::output::Output;

/// What a Work with the largest ConfigMap or Secret has to spare.
const ROOM: usize = 128 << 10;
/// `{}` in base64, which every type of Secret takes.
const EMPTY_JSON: &str = "e30=";

/// The manifest stays as it is until the successor is bound and rendered.
pub(crate) fn adopt(copy: &Copy, successor: Successor, seen: &Observed) -> Option<Write> {
    let mut work = (*copy.work).clone();
    work.cancel_removal();
    let origin = work.origin_mut();
    (origin.template.uid, origin.template.revision) = (successor.uid, Revision::default());
    origin.api_server_uid = seen.hub.api_server_uid.clone();
    (origin.adopted, origin.flaps) = (successor.replaces, successor.flaps);
    let (id, cluster) = (&seen.id, &copy.cluster_name);
    let why = format!("the new {id} takes over the copy in cluster {cluster}");
    Some(Write::update(&*copy.work, &work)?.because(why))
}

/// Makes the removal of a replaced copy wait for a dry run of what is to take its place.
pub(crate) fn try_first(
    request: &mut RemovalRequest<'_>,
    seen: &Observed,
    desired: Option<&Desired<'_>>,
    view: View<'_>,
    out: &mut Output,
) -> Result<(), Unknown> {
    let copy = request.copy;
    if request.reason != RemovalReason::TemplateReplaced || request.settings.preserved {
        return Ok(());
    }
    match (seen.successor_of(copy), desired) {
        // The server has the successor, and the cache does not yet.
        (None, _) => {}
        (Some(successor), None) => {
            // Nothing tells a template that is yet to be placed from one that no policy claims.
            let created = successor.meta().creation_timestamp.map(|time| time.0);
            let since = created.unwrap_or_default().max(view.started());
            let end = since.checked_add(SUCCESSOR_WAIT).unwrap_or(since);
            if end <= view.now() {
                return Ok(());
            }
            out.plan.recheck_at(end);
        }
        (Some(_), Some(desired)) => {
            let Some(target) = desired.targets.get(&copy.cluster_name) else {
                return Ok(());
            };
            let manifests = Manifests::read(desired, view)?;
            let renderer = Renderer::new(&manifests, view)?;
            let of = desired.total();
            let share = target.replicas.map(|replicas| Share { replicas, of });
            let (mut work, source, mut unheard) = <(Work, Source, Notes)>::default();
            if (renderer.render(&mut work, target, share, &source, &mut unheard)).is_err() {
                request.hold = Some(Hold::SuccessorRefused);
                return Ok(());
            }
            let manifest = request.successor.insert(to_be_tried(work));
            let dry_run = copy.work.report().and_then(|it| it.trial.as_ref());
            if let Some(dry_run) = dry_run.filter(|it| it.manifest == digest_of_json(manifest)) {
                request.hold = dry_run.refusal.as_ref().map(|_| Hold::SuccessorRefused);
                return Ok(());
            }
        }
    }
    request.wait.get_or_insert(Wait::Successor);
    Ok(())
}

/// A Work's manifest in a form that another Work can carry beside its own, and that a merge patch
/// leaves whole.
fn to_be_tried(mut work: Work) -> Value {
    let defaults = work.hub_defaults();
    let mut manifest = work.spec.workload.manifests.pop().unwrap_or_default();
    for pointer in defaults.unwritten.iter().chain(&defaults.unsure) {
        remove_field(&mut manifest, pointer);
    }
    let mut patched = manifest.clone();
    drop_nulls(&mut patched);
    if patched == manifest && packing::stored_size(&manifest) <= ROOM {
        return manifest;
    }
    let packed = packing::pack(&manifest);
    if packing::stored_size(&packed) <= ROOM || manifest["apiVersion"] != "v1" {
        return packed;
    }
    // Only files are this large when compressed, and the hub has checked them as a member would.
    for field in ["data", "binaryData"] {
        let files = manifest.get_mut(field).and_then(Value::as_object_mut);
        for file in files.into_iter().flat_map(|all| all.values_mut()) {
            if file.as_str().is_some_and(|it| it.len() > ROOM / 16) {
                *file = EMPTY_JSON.into();
            }
        }
    }
    packing::pack(&manifest)
}
