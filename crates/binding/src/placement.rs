//! Makes the Works of a living template match its placement: renders each one as `decide` wants it,
//! and takes whatever would cost a copy or its data to the gate.

use flotilla_api::conditions::{self, APPLIED};
use flotilla_api::{Flaps, Hold, Reason, RemovalReason, Share, Work, confirm_command, names};
use flotilla_copies::{Copy, Desired, Manifests, Target};
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, View, Write};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;

use crate::decide::carry::Carry;
use crate::decide::moves::Moves;
use crate::decide::removal::{self, RemovalRequest};
use crate::decide::revision::Sources;
use crate::decide::shares;
use crate::decide::wait::Wait;
use crate::gate::approve::Gate;
use crate::gate::mark;
use crate::gate::shrink::Shrink;
use crate::observe::users;
use crate::output::Output;
use crate::render::order::Order;
use crate::render::work::Renderer;
use crate::render::{events, same_apply};
use crate::settings::Settings;

/// `living` are the copies of the template that exists now. A new Work is given `flaps`.
pub(crate) fn plan(
    desired: &Desired<'_>,
    living: &[&Copy],
    flaps: Option<Flaps>,
    settings: &Settings,
    change_waits_since: Option<Timestamp>,
    view: View<'_>,
    out: &mut Output,
) -> Result<(), Unknown> {
    let (leaving, kept): (Vec<&Copy>, Vec<&Copy>) = (living.iter())
        .filter(|copy| !desired.targets.contains_key(&copy.cluster_name))
        .partition(|copy| removal::is_left_out(copy, desired));
    let (seen, manifests) = (desired.seen, Manifests::read(desired, view)?);
    let placement = Placement {
        desired,
        moves: Moves::of(desired, &leaving, &kept, view.now()),
        carry: Carry::of(desired, living, &leaving),
        sources: Sources::read(&manifests, view, &mut out.notes)?,
        renderer: Renderer::new(&manifests, view)?,
        order: Order {
            desired,
            interpreter: &manifests.interpreter,
            settings,
            view,
        },
        gate: Gate::new(seen, view),
        flaps,
        change_waits_since,
        view,
    };
    // Each cluster may need live reads of its own, so one that is unknown does not end the pass.
    let mut known = Ok(());
    for (name, target) in &desired.targets {
        match living.iter().find(|copy| copy.cluster_name == *name) {
            Some(copy) if desired.is_released() => {
                let is_moving = !(leaving.is_empty() && kept.is_empty());
                out.write(keep(
                    copy,
                    !is_moving && !placement.moves.holds_back(target),
                ));
            }
            Some(copy) => known = known.and(placement.update(target, copy, out)),
            None if seen.copy_in(name).is_none() => {
                known = known.and(placement.create(target, out))
            }
            // An earlier template's Work must go first. The status controller says so.
            None => {}
        }
    }
    out.write(kept.iter().filter_map(|copy| keep(copy, false)));
    for copy in &leaving {
        known = known.and(placement.leave(copy, out));
    }
    known
}

/// Leaves a copy as it is, and calls off its removal. One on standby starts only if it `may_start`.
fn keep(copy: &Copy, may_start: bool) -> Option<Write> {
    let mut work = (*copy.work).clone();
    work.cancel_removal();
    work.origin_mut().standby &= !may_start;
    Write::update(&*copy.work, &work)
}

struct Placement<'a> {
    desired: &'a Desired<'a>,
    moves: Moves<'a>,
    carry: Carry,
    sources: Sources,
    renderer: Renderer<'a>,
    order: Order<'a>,
    gate: Gate<'a>,
    flaps: Option<Flaps>,
    change_waits_since: Option<Timestamp>,
    view: View<'a>,
}

impl Placement<'_> {
    fn create(&self, target: &Target, out: &mut Output) -> Result<(), Unknown> {
        let (view, id, cluster) = (
            self.view.spec(),
            &self.desired.seen.id,
            target.cluster.name(),
        );
        let namespace = names::execution_namespace(cluster);
        let home = view.get::<Namespace>("", &namespace)?;
        if home.is_none_or(|home| home.metadata.deletion_timestamp.is_some()) {
            let wait = format!("waiting for the namespace {namespace} on the hub");
            out.notes.add(Reason::ExecutionSpaceMissing, cluster, wait);
            return Ok(());
        }
        let Some(source) = self.sources.of(cluster) else {
            return Ok(());
        };
        let mut work = Work::default();
        work.metadata.name = Some(match view.get::<Work>(&namespace, &names::work(id))? {
            Some(_) => names::work_fallback(id),
            None => names::work(id),
        });
        work.metadata.namespace = Some(namespace);

        let (share, _) = shares::of_target(target, None, &self.moves);
        if let Err(error) = (self.renderer).render(&mut work, target, share, source, &mut out.notes)
        {
            out.notes.fail(error.reason(), cluster, error);
            return Ok(());
        }
        let waits = (self.order).holds(&work, None, target, source, &mut out.notes)?;
        self.carry.hand_on(&mut work, target, None);
        let origin = work.origin_mut();
        // A Work on standby keeps the count of a copy that will be gone before the wait is over.
        if waits && !(self.moves.is_abrupt() && origin.carried_replicas.is_some()) {
            return Ok(());
        }
        origin.standby = waits || self.moves.holds_back(target) || self.awaits_a_user(cluster)?;
        origin.flaps.clone_from(&self.flaps);
        let notices = events::of(self.desired.binding, None, &work);
        out.write([Write::create(&work).with_notices(notices)]);
        Ok(())
    }

    fn update(&self, target: &Target, copy: &Copy, out: &mut Output) -> Result<(), Unknown> {
        let (moves, cluster) = (&self.moves, &copy.cluster_name);
        let request = |reason| RemovalRequest::new(copy, reason, self.desired.seen, self.view);
        let (share, mut wait) = shares::of_target(target, Some(copy), moves);
        let (mut work, awaits_dependencies) = self.next_work(target, copy, share, out)?;
        self.carry.hand_on(&mut work, target, Some(copy));

        if name_in(&work) != name_in(&copy.work) {
            // One Work writes one object, so the new one could only follow the old one's deletion.
            let confirm = confirm_command(cluster, &self.desired.seen.id);
            let why = format!(
                "its overrides change its name or namespace: undo that, or run `{confirm}`"
            );
            out.notes.fail(Reason::CopyRenamed, cluster, why);
            let mut request = request(RemovalReason::NoLongerPlaced)?;
            request.hold = Some(Hold::Renamed);
            return self.gate.remove(&request, out);
        }
        work.cancel_removal();
        let is_terminating = copy.work.is_terminating();
        if !is_terminating {
            (self.shrink(copy)).check(&mut work, target, &mut wait, &self.gate, out)?;
        }
        let is_unchanged = work.spec.workload == copy.work.spec.workload;
        let immutable = RemovalReason::ImmutableAfterAdoption;
        let is_going =
            is_terminating && copy.mark.as_ref().is_some_and(|it| it.reason == immutable);
        if is_going || (is_unchanged && refuses_its_successor(copy)) {
            return self.gate.remove(&request(immutable)?, out);
        }

        if is_terminating {
            work = (*copy.work).clone();
            work.cancel_removal();
        } else {
            let origin = work.origin_mut();
            let is_unused = origin.standby && self.awaits_a_user(cluster)?;
            origin.standby &= awaits_dependencies || is_unused || moves.holds_back(target);
            if origin.standby {
                wait = (moves.wait_to_grow()).or(is_unused.then_some(Wait::FirstUser));
            }
            if let Some(wait) = wait {
                out.notes.add(Reason::CopiesWaiting, cluster, wait);
            }
            if !(is_unchanged && copy.is_healthy()) {
                out.awaits_reports |= keep_earlier_references(&mut work, copy);
            }
        }
        // To delete Flotilla's CRDs deletes the overrides, which must change no copy.
        let rules_changed = work.origin_mut().rules != copy.origin.rules;
        if work != *copy.work && (!rules_changed || lookup::is_installed_live(self.view)?) {
            let notices = events::of(self.desired.binding, Some(&copy.work), &work);
            out.write(mark::update(copy, &work).map(|write| write.with_notices(notices)));
        }
        Ok(())
    }

    /// The Work at the revision that may go out now, and whether a later one waits for what it needs.
    fn next_work(
        &self,
        target: &Target,
        copy: &Copy,
        share: Option<Share>,
        out: &mut Output,
    ) -> Result<(Work, bool), Unknown> {
        let only_scaled = || self.renderer.only_scaled(copy, target, share);
        let Some(source) = self.sources.of(&copy.cluster_name) else {
            return Ok((only_scaled(), false));
        };
        let mut work = (*copy.work).clone();
        if let Err(error) = (self.renderer).render(&mut work, target, share, source, &mut out.notes)
        {
            // The old manifest goes on running, under the new settings.
            out.notes.fail(error.reason(), &copy.cluster_name, error);
            self.renderer.copy_settings(&mut work, &copy.cluster_name);
            if source.staged.is_some() {
                work = only_scaled();
            }
        }
        if same_apply::is_an_unstaged_change(&work, copy, only_scaled, self.view.now())
            && same_apply::holds(copy, self.desired, self.change_waits_since, self.view, out)?
        {
            work = only_scaled();
        }
        let waits = (self.order).holds(&work, Some(copy), target, source, &mut out.notes)?;
        Ok((if waits { only_scaled() } else { work }, waits))
    }

    fn leave(&self, copy: &Copy, out: &mut Output) -> Result<(), Unknown> {
        let share = shares::of_leaving(copy, &self.moves);
        if let Some(mut work) = self.renderer.rescaled(copy, share) {
            self.shrink(copy).allow_scaling(&mut work);
            out.write(Write::update(&*copy.work, &work));
            return Ok(());
        }
        if let Some(end) = self.moves.end_of_grace(copy) {
            out.plan.recheck_at(end);
        }
        let request = RemovalRequest::for_move(copy, &self.moves, self.view)?;
        self.gate.remove(&request, out)
    }

    fn shrink<'s>(&'s self, copy: &'s Copy) -> Shrink<'s> {
        Shrink {
            copy,
            interpreter: self.order.interpreter,
            moves: &self.moves,
        }
    }

    fn awaits_a_user(&self, cluster: &str) -> Result<bool, Unknown> {
        users::claim_awaits_one(cluster, self.moves.leaving, self.desired.seen, self.view)
    }
}

/// Pods of the revision before may still use what it referred to. True if that adds anything.
fn keep_earlier_references(work: &mut Work, copy: &Copy) -> bool {
    let (origin, mut has_added) = (work.origin_mut(), false);
    for (now, before) in [
        (&mut origin.needs, &copy.origin.needs),
        (&mut origin.refers_to, &copy.origin.refers_to),
    ] {
        let dropped = Vec::from_iter(before.iter().filter(|it| !now.contains(it)).cloned());
        has_added |= !dropped.is_empty();
        now.extend(dropped);
    }
    has_added
}

/// The namespace and the name of the object that a Work writes.
fn name_in(work: &Work) -> Option<[&serde_json::Value; 2]> {
    let metadata = &work.manifest()?["metadata"];
    Some([&metadata["namespace"], &metadata["name"]])
}

/// The copy still belongs to the template before this one, and cannot be changed into this one.
fn refuses_its_successor(copy: &Copy) -> bool {
    let applied = conditions::find(copy.work.conditions(), APPLIED);
    let written_from = copy.work.current_report().map(|it| &it.template_uid);
    copy.origin.adopted
        && applied.is_some_and(|it| it.reason == Reason::ImmutableField)
        && written_from.is_some_and(|uid| !uid.is_empty() && *uid != copy.origin.template.uid)
}
