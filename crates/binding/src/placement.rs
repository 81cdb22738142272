//! Makes the Works of a living template match its placement.

mod events;

use flotilla_api::{
    Brake, Disposal, Hold, Move, ObjectId, RemovalReason, ResourceBinding, Role, Work, conditions,
    confirm_command, names,
};
use flotilla_lookup as lookup;
use flotilla_runtime::{Feed, Typed, Unknown, Write};
use k8s_openapi::api::core::v1::Namespace;

use crate::carry::Carry;
use crate::flaps::History;
use crate::gate::{self, Case, Cause};
use crate::grants;
use crate::index;
use crate::moves::{Exit, Progress};
use crate::order::{self, Order, WaitingSince};
use crate::render::{self, Renderer};
use crate::rollout::{Sources, Subject};
use crate::scene::{Copy, Scene, is_for};
use crate::shrink::Shrink;
use crate::wanted::{Skipped, Target, Wanted, holds_without_a_fit};
use crate::works::Draft;

/// `living` are the copies whose template is the one that exists now.
pub(crate) fn plan(
    scene: &Scene<'_>,
    wanted: Option<&Wanted<'_>>,
    living: &[&Copy],
    (history, since): (&History, &WaitingSince),
    skipped: &Skipped,
    draft: &mut Draft,
) -> Result<(), Unknown> {
    let Some(wanted) = wanted else {
        return without_a_placement(scene, living, draft);
    };
    let (leaving, kept): (Vec<&Copy>, Vec<&Copy>) = (living.iter())
        .filter(|copy| !wanted.targets.contains_key(&copy.cluster_name))
        .partition(|copy| is_dismissed(copy, wanted));
    let has_outsiders = !leaving.is_empty() || !kept.is_empty();
    let progress = Progress::of(wanted, scene, &leaving);
    let renderer = Renderer::new(wanted, scene)?;
    let subject = Subject {
        scene,
        wanted,
        renderer: &renderer,
        living,
    };
    let sources = subject.plan(draft)?;
    let order = Order::new((scene, wanted), &renderer.interpreter, skipped, since);
    let carry = Carry::of(wanted, living, &leaving);
    let goes_at_once = |copy: &&Copy| {
        matches!(
            progress.exit(copy),
            Exit::Purged | Exit::By(Move::Immediate)
        )
    };
    let step = Step {
        leaving: &leaving,
        order: &order,
        carry: &carry,
        is_abrupt: leaving.iter().any(goes_at_once),
        sources: &sources,
        scene,
        wanted,
        progress: &progress,
        renderer: &renderer,
        history,
    };

    for (name, target) in &wanted.targets {
        match (
            scene.copy_in(name),
            living.iter().find(|copy| copy.cluster_name == *name),
        ) {
            (None, _) => step.create(target, draft)?,
            (Some(_), Some(copy)) if wanted.is_released => {
                draft.plan.writes.extend(keep(copy, has_outsiders))
            }
            (Some(_), Some(copy)) => step.update(target, copy, draft)?,
            // An earlier template's Work must go first. The status controller says so.
            _ => {}
        }
    }
    order.conclude();
    draft
        .plan
        .writes
        .extend(kept.iter().filter_map(|copy| keep(copy, true)));
    leaving.iter().try_for_each(|copy| step.leave(copy, draft))
}

/// Leaves a copy as it is, and calls off its removal. One on standby starts once it is alone.
fn keep(copy: &Copy, has_outsiders: bool) -> Option<Write> {
    let mut work = (*copy.work).clone();
    gate::clear(&mut work);
    work.spec.flotilla.as_mut()?.standby &= has_outsiders;
    Write::update(&*copy.work, &work)
}

/// Whether a copy's absence from the targets is a decision, and not a mere lack of one.
fn is_dismissed(copy: &Copy, wanted: &Wanted<'_>) -> bool {
    let Some(binding) = wanted.binding else {
        return true;
    };
    let spec = &binding.spec;
    if copy.origin.role == Role::Required || (copy.is_approved() && copy.work.is_terminating()) {
        return true;
    }
    let lost_its_policy = spec.placement.is_none() && binding.revision().is_some();
    let awaits_a_scheduler =
        spec.placement.is_some() && spec.clusters.is_empty() && !binding.is_decided();
    !(wanted.is_released || lost_its_policy || awaits_a_scheduler || holds_without_a_fit(binding))
}

/// A missing binding proves nothing. One that is seen terminating, and that nothing wants, does.
fn without_a_placement(
    scene: &Scene<'_>,
    living: &[&Copy],
    draft: &mut Draft,
) -> Result<(), Unknown> {
    if scene.binding().is_some()
        || scene
            .template
            .as_ref()
            .is_none_or(|template| template.is_terminating())
    {
        return Ok(());
    }
    for copy in living {
        let is_marked = copy
            .mark
            .as_ref()
            .is_some_and(|mark| mark.reason == RemovalReason::BindingDeleted);
        if is_marked || copy.is_approved() || is_abandoned(copy, scene)? {
            let awaited = needed_by(copy, scene)?
                .first()
                .map(|parent| still_needed(parent));
            let reason = copy
                .mark
                .as_ref()
                .filter(|_| copy.is_approved())
                .map_or(RemovalReason::BindingDeleted, |mark| mark.reason);
            gate::gate(
                &Case {
                    awaited,
                    ..Case::new(copy, reason, scene)?
                },
                scene,
                draft,
            )?;
        }
    }
    Ok(())
}

fn is_abandoned(copy: &Copy, scene: &Scene<'_>) -> Result<bool, Unknown> {
    let is_unwanted = |binding: &ResourceBinding| {
        binding.metadata.deletion_timestamp.is_some()
            && is_for(binding, &copy.origin.template.uid)
            && binding.claim().is_none()
            && binding.spec.required_by.is_empty()
    };
    let Some(cached) = scene
        .bindings
        .first()
        .filter(|binding| is_unwanted(binding))
    else {
        return Ok(false);
    };
    let at = flotilla_runtime::Target::of(&**cached);
    let live = scene
        .view
        .live_get::<ResourceBinding>(&at.namespace, &at.name)?;
    Ok(live.is_some_and(|live| is_unwanted(&live)) && lookup::is_installed_live(scene.view)?)
}

/// The Works in a copy's cluster that depend on it.
pub(crate) fn needed_by(
    copy: &Copy,
    scene: &Scene<'_>,
) -> Result<Vec<std::sync::Arc<Work>>, Unknown> {
    needed_in(&copy.cluster_name, scene)
}

/// A claim that is in use where it leaves is made elsewhere only once a workload starts there. If
/// the move is held and then undone, it would be left over, empty and held as data.
fn awaits_a_user(cluster: &str, leaving: &[&Copy], scene: &Scene<'_>) -> Result<bool, Unknown> {
    if leaving.is_empty() || !scene.id.is("", "PersistentVolumeClaim") {
        return Ok(false);
    }
    let mut is_in_use = false;
    for copy in leaving {
        is_in_use |= !needed_by(copy, scene)?.is_empty();
    }
    let has_started = |work: &Work| work.origin().is_some_and(|it| !it.standby);
    Ok(is_in_use && !needed_in(cluster, scene)?.iter().any(|it| has_started(it)))
}

fn needed_in(cluster: &str, scene: &Scene<'_>) -> Result<Vec<std::sync::Arc<Work>>, Unknown> {
    let by_label = ObjectId {
        name: String::new(),
        ..scene.id.clone()
    };
    let mut parents = scene
        .view
        .spec()
        .by_index::<Work>(lookup::Needs(scene.id))?;
    parents.extend(
        scene
            .view
            .spec()
            .by_index::<Work>(lookup::Needs(&by_label))?,
    );
    let labels = scene
        .template
        .as_ref()
        .map(|template| template.labels())
        .unwrap_or_default();
    let needs_it = |work: &Work| {
        work.origin()
            .is_some_and(|origin| origin.references().any(|it| it.selects(scene.id, &labels)))
    };
    parents.retain(|work| work.cluster() == Some(cluster) && needs_it(work));
    Ok(parents)
}

/// A policy's Service or ServiceAccount stays for as long as that policy's workload does.
fn workloads_beside(
    copy: &Copy,
    wanted: &Wanted<'_>,
    scene: &Scene<'_>,
) -> Result<Vec<std::sync::Arc<Work>>, Unknown> {
    let Some(policy) = (copy.origin.policy.as_ref()).filter(|_| copy.origin.share.is_none()) else {
        return Ok(Vec::new());
    };
    let (view, cluster, namespace) = (scene.view.spec(), &copy.cluster_name, &scene.id.namespace);
    let departing = view.by_index(index::Departing {
        cluster,
        namespace,
        policy,
    })?;
    let is_the_policys =
        |binding: &ResourceBinding| binding.claim().is_some_and(|it| it.policy == *policy);
    if !departing.is_empty()
        || !wanted
            .binding
            .is_some_and(|it| is_the_policys(it) && it.spec.is_companion())
        || order::calls_a_service(&wanted.content)
    {
        return Ok(departing);
    }
    // The workload's own move may not have reached its Work yet, or may have nowhere to go.
    let known = wanted.binding.zip(copy.cluster.as_deref());
    let is_shut_out = known.is_some_and(|(binding, cluster)| !binding.spec.allows(cluster));
    let tag = index::Workload {
        policy,
        namespace,
        cluster,
    };
    for object in view.objects_by_index(&Feed::hub(&Work::kinds()[0]), tag)? {
        let work = object.typed::<Work>()?;
        let template = work.origin().map(|it| it.template.id()).unwrap_or_default();
        let is_to_leave = |it: &ResourceBinding| {
            is_shut_out || it.spec.clusters.iter().all(|it| it.name != *cluster)
        };
        if (lookup::bindings(view, &template)?.first())
            .is_some_and(|it| is_the_policys(it) && is_to_leave(it))
        {
            return Ok(vec![work]);
        }
    }
    Ok(Vec::new())
}

fn still_needed(parent: &Work) -> String {
    format!(
        "{} still needs it there",
        parent
            .origin()
            .map(|origin| origin.template.id())
            .unwrap_or_default()
    )
}

#[derive(Clone, Copy)]
struct Step<'a> {
    scene: &'a Scene<'a>,
    wanted: &'a Wanted<'a>,
    progress: &'a Progress<'a>,
    renderer: &'a Renderer<'a>,
    sources: &'a Sources,
    history: &'a History,
    leaving: &'a [&'a Copy],
    order: &'a Order<'a>,
    carry: &'a Carry,
    /// An old copy goes without waiting for the new ones.
    is_abrupt: bool,
}

impl<'a> Step<'a> {
    fn shrink(self, copy: &'a Copy) -> Shrink<'a> {
        let interpreter = &self.renderer.interpreter;
        Shrink {
            copy,
            interpreter,
            wanted: self.wanted,
        }
    }

    fn create(self, target: &Target, draft: &mut Draft) -> Result<(), Unknown> {
        let Self {
            scene, progress, ..
        } = self;
        let cluster = target.cluster.name();
        let namespace = names::execution_namespace(cluster);
        let home = scene.view.spec().get::<Namespace>("", &namespace)?;
        if home.is_none_or(|home| home.metadata.deletion_timestamp.is_some()) {
            draft.notes.awaiting(
                cluster,
                format!("waiting for the namespace {namespace} on the hub"),
            );
            return Ok(());
        }
        let Some(source) = self.sources.of(cluster) else {
            return Ok(());
        };
        let usual = names::work(scene.id);
        let is_taken = scene.view.spec().get::<Work>(&namespace, &usual)?.is_some();
        let mut work = Work::default();
        work.metadata.name = Some(if is_taken {
            names::work_fallback(scene.id)
        } else {
            usual
        });
        work.metadata.namespace = Some(namespace);

        let (share, _) = progress.share(target, None);
        if !self
            .renderer
            .render(&mut work, target, share, source, &mut draft.notes)
        {
            return Ok(());
        }
        let waits = (self.order).holds(&work, None, (&target.cluster, source), draft)?;
        self.carry.write(&mut work, target, None);
        let origin = work.spec.flotilla.get_or_insert_default();
        // A Work on standby keeps the count of a copy that will be gone before the wait is over.
        if waits && !(self.is_abrupt && origin.carried_replicas.is_some()) {
            return Ok(());
        }
        origin.standby =
            waits || progress.holds_back(target) || awaits_a_user(cluster, self.leaving, scene)?;
        origin.flaps = self.history.flaps(scene);
        let notices = events::of(self.wanted.binding, None, &work);
        (draft.plan.writes).push(Write::create(&work).with_notices(notices));
        Ok(())
    }

    fn update(self, target: &Target, copy: &Copy, draft: &mut Draft) -> Result<(), Unknown> {
        let Self {
            scene, progress, ..
        } = self;
        let (share, mut awaited) = progress.share(target, Some(copy));
        let mut work = (*copy.work).clone();
        match self.sources.of(&copy.cluster_name) {
            Some(source) => {
                if !(self.renderer).render(&mut work, target, share, source, &mut draft.notes) {
                    // The old manifest goes on running, under the new settings.
                    self.renderer.settle(&mut work, target.cluster.name());
                    if source.staged.is_some() {
                        work = self.renderer.hold(copy, target, share);
                    }
                }
            }
            None => work = self.renderer.hold(copy, target, share),
        }
        let scaled = || self.renderer.hold(copy, target, share);
        if (self.history.arrival).holds((scene, self.wanted), copy, &work, scaled, draft)? {
            work = scaled();
        }
        let waits = match self.sources.of(&copy.cluster_name) {
            Some(source) => {
                (self.order).holds(&work, Some(copy), (&target.cluster, source), draft)?
            }
            None => false,
        };
        if waits {
            work = scaled();
        }
        self.carry.write(&mut work, target, Some(copy));
        if render::identity(&work) != render::identity(&copy.work) {
            // One Work writes one object, so the new one could only follow the old one's deletion.
            let held = format!(
                "its overrides change its name or namespace: undo that, or run `{}`",
                confirm_command(&copy.cluster_name, scene.id)
            );
            draft.notes.failed(&copy.cluster_name, "CopyRenamed", held);
            let case = Case::new(copy, RemovalReason::NoLongerPlaced, scene)?;
            return gate::gate(
                &Case {
                    hold: Some(Hold::Renamed),
                    ..case
                },
                scene,
                draft,
            );
        }
        gate::clear(&mut work);
        if !copy.work.is_terminating() {
            let shrink = self.shrink(copy);
            shrink.check(&mut work, (target, progress), &mut awaited, scene, draft)?;
        }
        let is_unchanged = work.spec.workload == copy.work.spec.workload;
        let was_condemned = copy
            .mark
            .as_ref()
            .is_some_and(|mark| mark.reason == RemovalReason::ImmutableAfterAdoption);
        if (is_unchanged && refuses_its_successor(copy))
            || (was_condemned && copy.work.is_terminating())
        {
            return gate::gate(
                &Case::new(copy, RemovalReason::ImmutableAfterAdoption, scene)?,
                scene,
                draft,
            );
        }
        if copy.work.is_terminating() {
            work = (*copy.work).clone();
            gate::clear(&mut work);
        } else if let Some(origin) = &mut work.spec.flotilla {
            let is_unused =
                origin.standby && awaits_a_user(&copy.cluster_name, self.leaving, scene)?;
            origin.standby &= waits || is_unused || progress.holds_back(target);
            // Pods of the revision before may still use what it referred to.
            if !(is_unchanged && copy.is_healthy()) {
                let lists = [
                    (&mut origin.needs, &copy.origin.needs),
                    (&mut origin.refers_to, &copy.origin.refers_to),
                ];
                for (now, before) in lists {
                    let retiring: Vec<_> = before
                        .iter()
                        .filter(|it| !now.contains(it))
                        .cloned()
                        .collect();
                    draft.awaits_reports |= !retiring.is_empty();
                    now.extend(retiring);
                }
            }
            let awaited = if origin.standby {
                let unused = || is_unused.then(|| "waiting for a workload to use it".to_owned());
                progress.awaited_by_newcomers().or_else(unused)
            } else {
                awaited
            };
            awaited
                .into_iter()
                .for_each(|awaited| draft.notes.moving(&copy.cluster_name, awaited));
        }
        if work == *copy.work {
            return Ok(());
        }
        let rules_changed = work
            .origin()
            .is_some_and(|origin| origin.rules != copy.origin.rules);
        if !rules_changed || lookup::is_installed_live(scene.view)? {
            let notices = events::of(self.wanted.binding, Some(&copy.work), &work);
            let write = gate::update(copy, &work);
            (draft.plan.writes).extend(write.map(|write| write.with_notices(notices)));
        }
        Ok(())
    }

    fn leave(self, copy: &Copy, draft: &mut Draft) -> Result<(), Unknown> {
        let Self {
            scene,
            wanted,
            progress,
            ..
        } = self;
        if let Some(mut work) = self
            .renderer
            .rescale(copy, progress.leaving_share(copy, scene))
        {
            self.shrink(copy).approve(&mut work);
            draft.plan.writes.extend(Write::update(&*copy.work, &work));
            return Ok(());
        }
        let (parents, exit) = (needed_by(copy, scene)?, progress.exit(copy));
        let is_required = copy.origin.role == Role::Required;
        let reason = if is_required {
            RemovalReason::NoLongerNeeded
        } else {
            RemovalReason::NoLongerPlaced
        };
        let unbraked = wanted
            .binding
            .and_then(ResourceBinding::decision)
            .is_some_and(|it| it.unbraked.contains(&copy.cluster_name));
        let companions = workloads_beside(copy, wanted, scene)?;
        let follows_failover = (parents.iter().chain(&companions))
            .filter_map(|parent| parent.removal())
            .any(|mark| mark.reason.is_indirect() && mark.brake == Brake::Exempt);
        let is_failover = unbraked
            || follows_failover
            || copy.cluster.as_ref().is_some_and(|it| it.is_draining())
            || progress.eviction(&copy.cluster_name).is_some();
        let cause = if is_failover {
            Cause::Failover
        } else {
            Cause::Edit
        };
        let goes_first = matches!(exit, Exit::Purged | Exit::By(Move::BreakBeforeMake));
        let disposal = if goes_first {
            Disposal::DeleteAndWait
        } else {
            Disposal::Delete
        };
        let moved = || progress.awaited_by(copy).filter(|_| !is_required);
        let user = is_failover.then(|| grants::user_of(copy, scene));
        let user = user.transpose()?.flatten();
        let awaited = parents
            .first()
            .or(companions.first())
            .map(|work| still_needed(work))
            .or(user.map(|user| format!("{user} still needs it there")))
            .or_else(moved);
        progress
            .end_of_grace(copy)
            .into_iter()
            .for_each(|end| draft.plan.recheck_at(end));
        let mut case = Case::new(copy, reason, scene)?;
        let extensions = wanted.binding.map(|it| it.spec.extensions());
        case.settings.preserved &= extensions.and_then(|it| it.preserve_on_move) != Some(false);
        gate::gate(
            &Case {
                awaited,
                cause,
                disposal,
                may_leave_data: progress.may_leave_data(copy),
                ..case
            },
            scene,
            draft,
        )
    }
}

/// The copy still belongs to the template before this one, and cannot be changed into this one.
fn refuses_its_successor(copy: &Copy) -> bool {
    let written_from = copy
        .work
        .report()
        .map(|report| &report.template_uid)
        .filter(|uid| !uid.is_empty());
    copy.origin.adopted
        && copy.applied_reason() == Some(conditions::IMMUTABLE_FIELD)
        && written_from.is_some_and(|uid| *uid != copy.origin.template.uid)
}
