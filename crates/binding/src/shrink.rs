//! Takes the shrinking of a copy that may hold data through the gate.
//!
//! A fall in the template's replicas is a direct reason, and is served at once. Any other, such as
//! a change of weights or of an override, is an indirect one.

use flotilla_api::{Hold, RemovalReason, Share, Work};
use flotilla_interpreter::{Interpreter, first_ordinal, may_hold_data};
use flotilla_runtime::Unknown;

use crate::gate::{self, Case, DeleteSettings, Remainder};
use crate::moves::Progress;
use crate::scene::{Copy, Scene};
use crate::wanted::{Target, Wanted};
use crate::works::Draft;

pub(crate) struct Shrink<'a> {
    pub(crate) copy: &'a Copy,
    pub(crate) interpreter: &'a Interpreter,
    pub(crate) wanted: &'a Wanted<'a>,
}

impl Shrink<'_> {
    fn replicas(&self, work: &Work) -> Option<i32> {
        let manifest = work.spec.workload.manifests.first()?;
        self.interpreter.read_replicas(manifest).ok().flatten()
    }

    /// The replicas in the copy's Work before the change, and in `work`.
    fn counts(&self, work: &Work) -> Option<(i32, i32)> {
        self.copy.origin.share?;
        let is_guarded = may_hold_data(&self.copy.work) || may_hold_data(work);
        is_guarded.then(|| self.replicas(&self.copy.work).zip(self.replicas(work)))?
    }

    /// Lets execution carry out whatever `work` has less than its copy's Work.
    pub(crate) fn approve(&self, work: &mut Work) {
        if let Some((before, after)) = self.counts(work) {
            approve(work, before, after);
            work.spec.flotilla.get_or_insert_default().data_share = self.data_share();
        }
    }

    /// The share that the copy's data stands for, once it has the share that it is due.
    fn data_share(&self) -> Option<Share> {
        let (origin, total) = (&self.copy.origin, self.wanted.total());
        let running = origin.share.filter(|it| it.replicas > 0);
        if total == 0 {
            return origin.data_share.or(running);
        }
        // A scale-up may end a hold. To take it back must not then pass for a scale-down.
        let was_held = (self.copy.work.mark()).is_some_and(|it| it.hold == Some(Hold::Data));
        let earlier = origin.data_share.filter(|_| running.is_some());
        (earlier.or(running.filter(|_| was_held))).filter(|it| total > it.of)
    }

    /// The first ordinal in `work`, if it is another than before.
    fn new_ordinal(&self, work: &Work) -> Option<i64> {
        let first = |work: &Work| work.spec.workload.manifests.first().map(first_ordinal);
        first(work).filter(|after| first(&self.copy.work) != Some(*after))
    }

    /// To give its pods other numbers is to give up all that run.
    fn approve_ordinals(&self, work: &mut Work, running: i32) {
        if self.new_ordinal(work).is_some() {
            let approved = &mut work.spec.flotilla.get_or_insert_default().may_shrink_from;
            *approved = (*approved).max(Some(running));
        }
    }

    /// The new first ordinal, unless an edit of the template accounts for it.
    fn renumbering(&self, work: &Work) -> Option<i64> {
        let after = self.new_ordinal(work)?;
        let (old, new) = (&self.copy.origin, work.origin()?);
        let is_edited = after == first_ordinal(&self.wanted.content)
            && new.template.revision.content != old.template.revision.content
            && new.rules == old.rules;
        (!is_edited).then_some(after)
    }

    /// Raises the replicas of `work` again, as far as the gate does not let them fall. `awaited` is
    /// what the order of the move has it wait for.
    pub(crate) fn check(
        &self,
        work: &mut Work,
        (target, progress): (&Target, &Progress<'_>),
        awaited: &mut Option<String>,
        scene: &Scene<'_>,
        draft: &mut Draft,
    ) -> Result<(), Unknown> {
        let copy = self.copy;
        let Some((before, rendered)) = self.counts(work).filter(|_| !copy.origin.standby) else {
            return Ok(());
        };
        draft.awaits_reports = true;
        if copy.is_applied() {
            work.spec.flotilla.get_or_insert_default().may_shrink_from = None;
        }
        let surplus = copy.work.report().and_then(|it| it.surplus_replicas);
        let unapproved = surplus.filter(|it| Some(*it) > copy.origin.may_shrink_from);
        let running = before.max(unapproved.unwrap_or_default());
        let scaled = progress.scaled_share(copy);
        let given_up_to = target.replicas.filter(|share| *share < scaled);
        let fall = copy.replicas().saturating_sub(scaled);
        let floor = running.saturating_sub(given_up_to.map_or(fall.max(0), |_| fall));
        let first_ordinal = self.renumbering(work);
        let origin = work.spec.flotilla.get_or_insert_default();
        let share = origin.share.map(|it| it.replicas);
        // Replicas that were never started must not count as a fall when they are taken back.
        if let Some((new, old)) = origin.share.as_mut().zip(copy.origin.share)
            && target
                .replicas
                .is_some_and(|it| it < scaled || it > new.replicas)
        {
            let earlier = copy.origin.data_share.filter(|_| old.replicas == 0);
            new.of = new.of.min(earlier.unwrap_or(old).of);
        }
        origin.scaled_to = (target.replicas).filter(|it| scaled <= *it && Some(*it) < share);
        if given_up_to.is_none() && rendered >= floor && first_ordinal.is_none() {
            origin.data_share = self.data_share();
            approve(work, running, rendered);
            self.approve_ordinals(work, running);
            return Ok(());
        }

        let mut case = Case::new(copy, RemovalReason::ShareLowered, scene)?;
        let unrendered = (given_up_to.is_some() && share > given_up_to)
            .then(|| "it keeps its replicas until its manifest can be changed".to_owned());
        let suspended = case
            .settings
            .suspended
            .then(|| "dispatching is suspended".to_owned());
        case.awaited = awaited.take().or(suspended).or(unrendered);
        case.settings = DeleteSettings::default();
        case.may_leave_data = progress.may_leave_data(copy);
        // Unless an override sets the count, the copy ends at its share.
        let ends_at = given_up_to.filter(|_| share == Some(rendered));
        case.shrinks_to = Some(Remainder {
            replicas: ends_at.unwrap_or(rendered),
            share: target.replicas,
            first_ordinal,
        });
        let mark = gate::judge(&case, scene, draft)?;
        if mark.approved.is_some() {
            work.spec.flotilla.get_or_insert_default().data_share = None;
            approve(work, running, rendered);
            self.approve_ordinals(work, running);
            return Ok(());
        }
        if first_ordinal.is_some() {
            work.spec.workload.clone_from(&copy.work.spec.workload);
            let origin = work.spec.flotilla.get_or_insert_default();
            origin.template.revision = copy.origin.template.revision.clone();
            origin.rules.clone_from(&copy.origin.rules);
        }
        // A copy that rests at 0 starts again only for data that its member is known to have.
        let (kept, scaled) = match mark.hold == Some(Hold::Data) && scaled > copy.replicas() {
            true => (floor, scaled),
            false => (floor.min(before), scaled.min(copy.replicas())),
        };
        let kept = kept.max(rendered);
        let manifest = work.spec.workload.manifests.first_mut();
        if manifest.is_none_or(|it| self.interpreter.revise_replicas(it, kept).is_err()) {
            work.spec.workload.clone_from(&copy.work.spec.workload);
        }
        if let Some(share) = &mut work.spec.flotilla.get_or_insert_default().share {
            share.replicas = share.replicas.max(scaled);
        }
        approve(work, before, kept);
        work.set_removal(Some(&mark));
        Ok(())
    }
}

fn approve(work: &mut Work, from: i32, to: i32) {
    let approved = &mut work.spec.flotilla.get_or_insert_default().may_shrink_from;
    *approved = (*approved).max((to < from).then_some(from));
}
