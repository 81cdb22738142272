//! Takes the shrinking of a copy that may hold data through the gate.
//!
//! A fall in the template's replicas is a direct reason, and is served at once. Any other, such as
//! a change of weights or of an override, is an indirect one.

use flotilla_api::{Hold, RemovalReason, Share, Work};
use flotilla_copies::{Copy, Target};
use flotilla_interpreter::{Interpreter, first_ordinal, may_hold_data};
use flotilla_runtime::Unknown;

use super::approve::Gate;
use crate::decide::moves::Moves;
use crate::decide::removal::{DeleteSettings, Remainder, RemovalRequest};
use crate::decide::wait::Wait;
use crate::output::Output;

/// In its methods, `work` is what the copy's Work is about to become.
pub(crate) struct Shrink<'a> {
    pub(crate) copy: &'a Copy,
    pub(crate) interpreter: &'a Interpreter,
    pub(crate) moves: &'a Moves<'a>,
}

impl Shrink<'_> {
    /// For a `work` that differs only by scaling.
    pub(crate) fn allow_scaling(&self, work: &mut Work) {
        if let Some((before, after)) = self.counts(work) {
            allow(work, before, after);
            work.origin_mut().data_share = self.data_share();
        }
    }

    /// Raises the replicas of `work` again, as far as the gate does not let them fall. `wait` is what
    /// the move has the copy wait for. It is taken if the gate is asked, which then tells of it.
    pub(crate) fn check(
        &self,
        work: &mut Work,
        target: &Target,
        wait: &mut Option<Wait>,
        gate: &Gate<'_>,
        out: &mut Output,
    ) -> Result<(), Unknown> {
        let copy = self.copy;
        let Some((before, rendered)) = self.counts(work).filter(|_| !copy.origin.standby) else {
            return Ok(());
        };
        out.awaits_reports = true;
        if copy.is_applied() {
            work.origin_mut().may_shrink_from = None;
        }
        // The member may run more replicas than its manifest has.
        let surplus = copy.work.report().and_then(|it| it.surplus_replicas);
        let unapproved = surplus.filter(|it| Some(*it) > copy.origin.may_shrink_from);
        let running = before.max(unapproved.unwrap_or_default());
        // Scaling accounts for the share `scaled`, and so for a count of `floor`.
        let scaled = self.moves.scaled_share(copy);
        let lowered_to = target.replicas.filter(|share| *share < scaled);
        let fall = copy.replicas().saturating_sub(scaled);
        let floor = running.saturating_sub(lowered_to.map_or(fall.max(0), |_| fall));
        let first_ordinal = self.renumbering(work);
        let share = self.record_share(work, target, scaled);
        if lowered_to.is_none() && rendered >= floor && first_ordinal.is_none() {
            work.origin_mut().data_share = self.data_share();
            self.allow_with_ordinals(work, running, rendered);
            return Ok(());
        }

        let mut request =
            RemovalRequest::new(copy, RemovalReason::ShareLowered, gate.seen, gate.view)?;
        request.wait = (wait.take())
            .or(request.settings.suspended.then_some(Wait::Suspended))
            .or((lowered_to.is_some() && share > lowered_to).then_some(Wait::Manifest));
        request.settings = DeleteSettings::default();
        request.may_leave_data = self.moves.may_leave_data(copy);
        // Unless an override sets the count, the copy ends at its share.
        let ends_at = lowered_to.filter(|_| share == Some(rendered));
        request.shrinks_to = Some(Remainder {
            replicas: ends_at.unwrap_or(rendered),
            share: target.replicas,
            first_ordinal,
        });
        let mark = gate.decide(&request, out)?;
        if mark.approved.is_some() {
            work.origin_mut().data_share = None;
            self.allow_with_ordinals(work, running, rendered);
            return Ok(());
        }

        if first_ordinal.is_some() {
            work.spec.workload.clone_from(&copy.work.spec.workload);
            let origin = work.origin_mut();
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
        if let Some(share) = &mut work.origin_mut().share {
            share.replicas = share.replicas.max(scaled);
        }
        allow(work, before, kept);
        work.set_removal(Some(&mark));
        Ok(())
    }

    /// Leaves on `work` what later plans need to tell scaling from a lowered share. Returns its share.
    fn record_share(&self, work: &mut Work, target: &Target, scaled: i32) -> Option<i32> {
        let (origin, before) = (work.origin_mut(), &self.copy.origin);
        // Replicas that were never started must not count as a fall when they are taken back.
        if let Some((new, old)) = origin.share.as_mut().zip(before.share)
            && (target.replicas).is_some_and(|it| it < scaled || it > new.replicas)
        {
            let earlier = before.data_share.filter(|_| old.replicas == 0);
            new.of = new.of.min(earlier.unwrap_or(old).of);
        }
        let share = origin.share.map(|it| it.replicas);
        origin.scaled_to = (target.replicas).filter(|it| scaled <= *it && Some(*it) < share);
        share
    }

    /// The replicas in the copy's manifest and in that of `work`, if it has any and may hold data.
    fn counts(&self, work: &Work) -> Option<(i32, i32)> {
        self.copy.origin.share?;
        let count = |work: &Work| self.interpreter.read_replicas(work.manifest()?).ok()?;
        let is_guarded = may_hold_data(&self.copy.work) || may_hold_data(work);
        is_guarded.then(|| count(&self.copy.work).zip(count(work)))?
    }

    /// The share that the copy's data stands for, once it has the share that it is due.
    fn data_share(&self) -> Option<Share> {
        let (origin, total) = (&self.copy.origin, self.moves.desired.total());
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
        let first = |work: &Work| work.manifest().map(first_ordinal);
        first(work).filter(|after| first(&self.copy.work) != Some(*after))
    }

    /// The new first ordinal, unless an edit of the template accounts for it.
    fn renumbering(&self, work: &Work) -> Option<i64> {
        let after = self.new_ordinal(work)?;
        let (old, new) = (&self.copy.origin, work.origin()?);
        let is_edited = after == first_ordinal(&self.moves.desired.content)
            && new.template.revision.content != old.template.revision.content
            && new.rules == old.rules;
        (!is_edited).then_some(after)
    }

    /// To give its pods other numbers is to give up all that run, whatever the new count.
    fn allow_with_ordinals(&self, work: &mut Work, running: i32, rendered: i32) {
        allow(work, running, rendered);
        if self.new_ordinal(work).is_some() {
            let allowed = &mut work.origin_mut().may_shrink_from;
            *allowed = (*allowed).max(Some(running));
        }
    }
}

/// Lets execution carry out a fall in the count, if this is one.
fn allow(work: &mut Work, from: i32, to: i32) {
    let allowed = &mut work.origin_mut().may_shrink_from;
    *allowed = (*allowed).max((to < from).then_some(from));
}
