//! The controller of a template's Works.

use flotilla_api::{ObjectId, RemovalReason, ResourceBinding, ResourceRef, Work, keys, names};
use flotilla_lookup as lookup;
use flotilla_runtime::{Controller, Feed, Indexer, Lane, Memo, Object, Plan, Unknown, View, Write};
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::core::v1::Namespace;

use crate::fate::{self, Fate};
use crate::flaps::{self, History};
use crate::gate::{self, Case};
use crate::index;
use crate::notes::Notes;
use crate::order::WaitingSince;
use crate::scene::{Copy, Scene};
use crate::wanted::{Skipped, Wanted};
use crate::{left_data, placement, rollout, successor};

pub(crate) struct Works {
    pub(crate) skipped: Skipped,
}

/// A plan in the making.
#[derive(Default)]
pub(crate) struct Draft {
    pub(crate) plan: Plan,
    pub(crate) notes: Notes,
    /// A member's report may change the plan, though nothing seems to be under way.
    pub(crate) awaits_reports: bool,
    /// The clusters in which this plan lets a deleted template's copy go, and its data stays.
    pub(crate) left_data: Vec<String>,
}

impl Controller for Works {
    fn name(&self) -> &'static str {
        "binding"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<ResourceBinding>()
            .chain(Feed::of::<Work>())
            .chain(Feed::of::<Namespace>())
            .chain([Feed::within::<ControllerRevision>(names::SYSTEM_NAMESPACE)])
            .collect()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        let template = if feed.kind.is::<Work>() {
            object.typed::<Work>().ok()?.origin()?.template.id()
        } else if feed.kind.is::<ResourceBinding>() {
            object.typed::<ResourceBinding>().ok()?.spec.resource.id()
        } else if feed.kind.is::<ControllerRevision>() {
            ResourceRef::kept_for(&object.meta())?.id()
        } else if feed.is_whole() && feed.kind.is::<Namespace>() {
            object.id()
        } else {
            return None;
        };
        // A namespace's contents wait for it, so it has workers of its own.
        let mut lane = Lane::of(&template);
        if template.is("", "Namespace") {
            lane.pool = "namespaces".into();
        }
        Some((template, lane))
    }

    fn indexes(&self) -> Vec<Indexer> {
        index::all()
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
        let scene = Scene::observe(key, view)?;
        memo.with(|memory: &mut (History, WaitingSince)| self.plan_scene(&scene, memory))
    }
}

impl Works {
    pub(crate) fn plan_scene(
        &self,
        scene: &Scene<'_>,
        (history, since): &mut (History, WaitingSince),
    ) -> Result<Plan, Unknown> {
        let now = scene.view.now();
        history.observe(scene.template.as_deref().map(Object::uid), now);
        let mut draft = Draft::default();
        let mut living = Vec::new();
        let wanted = Wanted::of(scene, &self.skipped.namespaces)?;
        for (index, copy) in scene.copies.iter().enumerate() {
            let is_a_twin = index
                .checked_sub(1)
                .is_some_and(|before| scene.copies[before].cluster_name == copy.cluster_name);
            if copy.cluster.is_none() || is_a_twin {
                draft.plan.writes.extend(discard(copy, scene.view)?);
                continue;
            }
            match fate::of(copy, scene, history)? {
                Fate::Alive => living.push(copy),
                Fate::Undecided => {}
                Fate::Succeeded(successor) => {
                    draft.plan.writes.extend(successor.adopt(copy, scene))
                }
                Fate::Gone(charge) => {
                    let mut case = Case::direct(copy, charge, scene)?;
                    if case.reason == RemovalReason::TemplateReplaced && !case.settings.preserved {
                        successor::try_first(&mut case, wanted.as_ref(), scene, &mut draft)?;
                    }
                    gate::gate(&case, scene, &mut draft)?
                }
            }
        }
        placement::plan(
            scene,
            wanted.as_ref(),
            &living,
            (history, since),
            &self.skipped,
            &mut draft,
        )?;
        history.arrival.conclude();
        draft.plan.writes.extend(rollout::remember(scene)?);
        flaps::note(scene, history, &mut draft);

        let Draft {
            mut plan,
            mut notes,
            awaits_reports,
            left_data,
        } = draft;
        // It goes first, since a successor may be scheduled as soon as a Work has gone.
        plan.writes
            .splice(..0, left_data::record(&left_data, scene)?);
        notes.take_refusals(&mut plan.writes, scene.view);
        // What a terminating binding proves must be on its Works before it goes.
        if plan.writes.is_empty() {
            for binding in &scene.bindings {
                if let Some(write) = let_go(binding)
                    && !fate::foreground::holds(binding, scene)?
                {
                    plan.writes.push(write);
                }
            }
            notes.publish(scene, wanted.is_some(), &mut plan);
        }
        let is_idle = plan.writes.is_empty() && plan.recheck.is_none() && !awaits_reports;
        if is_idle && wanted.is_some_and(|wanted| is_steady(scene, &wanted)) {
            (scene.view).disregard_status::<Work>(lookup::OfTemplate(scene.id));
        }
        let is_a_namespace = scene.id.is("", "Namespace") && scene.template.is_some();
        if scene.bindings.is_empty() && scene.copies.is_empty() && !is_a_namespace {
            rollout::forget(scene, &mut plan)?;
            match history.expires(now) {
                Some(expiry) => plan.recheck_at(expiry),
                None => plan.gone = plan.recheck.is_none(),
            }
        }
        Ok(plan)
    }
}

/// Whether no report from a member could change the plan: every copy is where it is wanted, at its
/// final share, with nothing left of a move, a rollout, a predecessor or an earlier dependency.
fn is_steady(scene: &Scene<'_>, wanted: &Wanted<'_>) -> bool {
    let needs = (wanted.binding.map(ResourceBinding::dependencies)).unwrap_or_default();
    let is_settled = |copy: &Copy| {
        let (origin, target) = (&copy.origin, wanted.targets.get(&copy.cluster_name));
        target.is_some_and(|target| target.replicas == origin.share.map(|it| it.replicas))
            && origin.template.uid == *wanted.template.uid()
            && origin.needs == needs
            && origin.staged.is_none()
            && origin.carried_replicas.is_none()
            && copy.mark.is_none()
            && !(origin.standby || origin.adopted || copy.work.is_terminating())
    };
    (wanted.binding).is_none_or(|binding| binding.spec.extensions().rollout.is_none())
        && scene.copies.len() == wanted.targets.len()
        && scene.copies.iter().all(is_settled)
}

/// Deletes a Work with no approval on it, which leaves its copy running.
fn discard(copy: &Copy, view: View<'_>) -> Result<Option<Write>, Unknown> {
    if copy.work.is_terminating() {
        // Execution keeps a marked Work for the gate, which looks at no twin.
        let mut unmarked = (*copy.work).clone();
        gate::clear(&mut unmarked);
        let is_kept = copy.cluster.is_some() && !copy.is_approved();
        return Ok(Write::update(&*copy.work, &unmarked).filter(|_| is_kept));
    }
    if copy.cluster.is_none() {
        let live = view.live_get::<flotilla_api::Cluster>("", &copy.cluster_name)?;
        if live.is_some_and(|cluster| cluster.metadata.deletion_timestamp.is_none())
            || !lookup::is_installed_live(view)?
        {
            return Ok(None);
        }
    }
    let why = format!(
        "let go of {} in cluster {}",
        copy.origin.template.id(),
        copy.cluster_name
    );
    Ok(Some(Write::delete(&*copy.work).because(why)))
}

/// Takes Flotilla's finalizers off a terminating binding.
fn let_go(binding: &ResourceBinding) -> Option<Write> {
    binding.metadata.deletion_timestamp.as_ref()?;
    let mut after = binding.clone();
    after
        .metadata
        .finalizers
        .as_mut()?
        .retain(|finalizer| !keys::FINALIZERS.contains(&finalizer.as_str()));
    Write::update(binding, &after)
}
