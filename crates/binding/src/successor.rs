//! A copy whose template was created again goes only once its member would take the new one.

use flotilla_api::{Hold, Work, digest_of_json};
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
    Ok(Some(work.spec.workload.manifests.pop()))
}
