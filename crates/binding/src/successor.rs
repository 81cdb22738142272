//! A copy whose template was created again goes only once its member would take the new one.

use flotilla_api::{Hold, HubDefaults, Work, digest_of_json, drop_nulls, packing, remove_field};
use flotilla_runtime::Unknown;
use serde_json::Value;

use crate::flaps;
use crate::gate::Case;
use crate::notes::Notes;
use crate::render::Renderer;
use crate::rollout::Source;
use crate::scene::Scene;
use crate::wanted::Wanted;
use crate::works::Draft;

/// What a Work with the largest ConfigMap or Secret has to spare.
const ROOM: usize = 128 << 10;
/// `{}` in base64, which every type of Secret takes.
const EMPTY_JSON: &str = "e30=";

/// Makes the case of a replaced copy wait for a dry run of what is to take its place.
pub(crate) fn try_first(
    case: &mut Case<'_>,
    wanted: Option<&Wanted<'_>>,
    scene: &Scene<'_>,
    draft: &mut Draft,
) -> Result<(), Unknown> {
    let copy = case.copy;
    let successor = (scene.template.as_ref()).filter(|it| *it.uid() != copy.origin.template.uid);
    let awaited = match (successor, wanted) {
        (Some(_), Some(wanted)) => match manifest(wanted, &copy.cluster_name, scene)? {
            None => return Ok(()),
            Some(None) => {
                case.hold = Some(Hold::SuccessorRefused);
                return Ok(());
            }
            Some(Some(manifest)) => {
                let trial = copy.work.report().and_then(|it| it.trial.as_ref());
                let trial = trial.filter(|it| it.manifest == digest_of_json(&manifest));
                case.successor = Some(manifest);
                if let Some(trial) = trial {
                    case.hold = trial.refusal.as_ref().map(|_| Hold::SuccessorRefused);
                    return Ok(());
                }
                "its successor is being tried in a dry run"
            }
        },
        (Some(successor), None) => {
            // Nothing tells a template that is yet to be placed from one that no policy claims.
            let created = successor.meta().creation_timestamp.map(|time| time.0);
            let since = created.unwrap_or_default().max(scene.view.started());
            let end = since.checked_add(flaps::HOLD).unwrap_or(since);
            if end <= scene.view.now() {
                return Ok(());
            }
            draft.plan.recheck_at(end);
            "its successor is yet to be placed"
        }
        (None, _) => "its successor is yet to be seen",
    };
    case.awaited.get_or_insert_with(|| awaited.to_owned());
    Ok(())
}

/// `None` if the cluster is to have no copy, and `Some(None)` if that cannot be rendered.
fn manifest(
    wanted: &Wanted<'_>,
    cluster: &str,
    scene: &Scene<'_>,
) -> Result<Option<Option<Value>>, Unknown> {
    let Some(target) = wanted.targets.get(cluster) else {
        return Ok(None);
    };
    let (mut work, source) = (Work::default(), Source::default());
    let share = target.replicas.map(|replicas| flotilla_api::Share {
        replicas,
        of: wanted.total(),
    });
    Renderer::new(wanted, scene)?.render(&mut work, target, share, &source, &mut Notes::default());
    let (defaults, manifest) = (work.hub_defaults(), work.spec.workload.manifests.pop());
    Ok(Some(manifest.map(|it| to_be_tried(it, defaults))))
}

/// In a form that the Work can carry beside its own manifest, and that a merge patch leaves whole.
fn to_be_tried(mut manifest: Value, defaults: HubDefaults) -> Value {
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
