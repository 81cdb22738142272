//! The only place where it is approved that a copy goes, or shrinks at the cost of data.
//!
//! The gate marks the Work with the reason, asks the member what would go with the copy, and
//! approves once nothing is in the way. In the next plan it deletes the Work, at the resource
//! version that the approval returned.

use flotilla_api::{Brake, Cluster, Disposal, Hold, Removal, RemovalReason, ResourceBinding};
use flotilla_copies::Observed;
use flotilla_interpreter::holds_data;
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, View, Write};

use super::data::DataCheck;
use super::{contents, left_data, mark, orphans};
use crate::decide::removal::RemovalRequest;
use crate::decide::wait::Wait;
use crate::observe::template::live_binding;
use crate::output::Output;

pub(crate) struct Gate<'a> {
    pub(super) seen: &'a Observed,
    pub(super) view: View<'a>,
}

impl<'a> Gate<'a> {
    pub(crate) fn new(seen: &'a Observed, view: View<'a>) -> Self {
        Self { seen, view }
    }

    /// Takes the removal of a whole copy one step on.
    pub(crate) fn remove(
        &self,
        request: &RemovalRequest<'_>,
        out: &mut Output,
    ) -> Result<(), Unknown> {
        let (copy, earlier) = (request.copy, request.earlier_mark());
        if earlier.is_some_and(|it| it.approved.is_some()) {
            out.write((!copy.work.is_terminating()).then(|| Write::delete(&*copy.work)));
            return Ok(());
        }
        if request.reason == RemovalReason::TemplateOrphaned {
            let protections = orphans::protect_dependencies(copy, self.view)?;
            if !protections.is_empty() {
                out.write(protections);
                return Ok(());
            }
        }
        let decided = self.decide(request, out)?;
        if left_data::is_worth_a_record(copy, &decided) {
            out.left_data.push(copy.cluster_name.clone());
        }
        out.write(mark::write(request, &decided, self.view.now()));
        Ok(())
    }

    /// The mark for a request. Unless it is approved, the notes say what it waits for.
    pub(super) fn decide(
        &self,
        request: &RemovalRequest<'_>,
        out: &mut Output,
    ) -> Result<Removal, Unknown> {
        let (copy, now, is_indirect) =
            (request.copy, self.view.now(), request.reason.is_indirect());
        let (earlier, disposal) = (request.earlier_mark(), disposal(request));
        let earlier = earlier.as_ref();
        let data = DataCheck::of(request, disposal, earlier);
        let brake = brake(request, disposal, earlier, &data);
        let (contents_wait, contents_hold) = match disposal {
            Disposal::Release => (None, None),
            _ => contents::in_the_way(copy, self.view)?,
        };

        // Holds are written on the Work, and a confirmation lifts most of them.
        let held_until = mark::held_until(request, now);
        let doubt = request
            .hold
            .filter(|_| held_until.is_none_or(|end| now < end));
        if let Some(end) = doubt.and(held_until) {
            out.plan.recheck_at(end);
        }
        let suspension = request.settings.suspended.then_some(Hold::Suspended);
        let first_of = |holds: &[Option<Hold>]| {
            let is_lifted = |it: &Hold| brake == Brake::Confirmed && it.is_lifted_by_confirming();
            holds.iter().copied().flatten().find(|it| !is_lifted(it))
        };
        let has_begun_counting =
            brake == Brake::Counting && earlier.is_some_and(|it| it.brake != brake);
        let mut mark = Removal {
            reason: request.reason,
            template_uid: copy.origin.template.uid.clone(),
            since: (earlier.filter(|_| !has_begun_counting)).map_or(now, |mark| mark.since),
            brake,
            hold: first_of(&[doubt, data.hold, suspension, contents_hold]),
            replicas: request.shrinks_to.map(|it| it.replicas),
            share: request.shrinks_to.and_then(|it| it.share),
            first_ordinal: request.shrinks_to.and_then(|it| it.first_ordinal),
            question: None,
            holds_data: data.holds_data,
            approved: None,
        };

        // Waits pass by themselves.
        let wait = (request.wait.clone().or(contents_wait))
            .or(self.seen.hub.paused.then_some(Wait::HubPaused))
            .or((is_indirect && !copy.cluster_is_ready()).then_some(Wait::ClusterNotReady))
            .or((brake == Brake::Counting).then_some(Wait::Brake));
        let only_data_is_left = wait.is_none()
            && brake != Brake::Held
            && first_of(&[doubt, suspension, contents_hold]).is_none();
        mark.question = data.question(&copy.work, &mark, earlier, only_data_is_left);
        let wait = wait.or_else(|| data.wait(&copy.work, &mark));

        let is_held = mark.hold.is_some() || brake == Brake::Held;
        if is_held || wait.is_some() {
            mark::explain(copy, &mark, wait, &mut out.notes);
        } else if !is_indirect || self.is_confirmed_live(request)? {
            mark.approved = Some(disposal);
        }
        Ok(mark)
    }

    /// Checks against the server that an indirect reason does not come from a stale cache, or from
    /// Flotilla or the cluster being taken off the hub.
    fn is_confirmed_live(&self, request: &RemovalRequest<'_>) -> Result<bool, Unknown> {
        // All three are asked for before any answer is awaited.
        let cluster = (self.view).live_get::<Cluster>("", &request.copy.cluster_name);
        let version = |it: &ResourceBinding| (it.metadata.uid.clone(), it.metadata.generation);
        let cached = self.seen.binding();
        let live = cached.map(|it| live_binding(it, self.view)).transpose();
        Ok(lookup::is_installed_live(self.view)?
            && live?.flatten().as_deref().map(version) == cached.map(version)
            && cluster?.is_some_and(|cluster| cluster.metadata.deletion_timestamp.is_none()))
    }
}

/// Whether the copy is deleted or only released.
fn disposal(request: &RemovalRequest<'_>) -> Disposal {
    let (copy, reason) = (request.copy, request.reason);
    // A claim on standby was never made, so there is nothing to delete or to ask a person about.
    let was_never_made =
        copy.origin.standby && reason.is_indirect() && holds_data(&copy.origin.template.id());
    let stays = request.settings.preserved
        || was_never_made
        || reason == RemovalReason::TemplateOrphaned
        || (reason == RemovalReason::NoLongerNeeded && orphans::is_protected(&copy.work));
    match stays {
        true => Disposal::Release,
        false => request.disposal,
    }
}

/// The brake counts what an edit deletes, and the deleted templates that take data along.
fn brake(
    request: &RemovalRequest<'_>,
    disposal: Disposal,
    earlier: Option<&Removal>,
    data: &DataCheck,
) -> Brake {
    let is_by_an_edit =
        !request.is_failover && disposal != Disposal::Release && request.shrinks_to.is_none();
    match (earlier.map(|mark| mark.brake), request.reason.is_indirect()) {
        (Some(Brake::Confirmed), _) => Brake::Confirmed,
        (_, false) if !data.holds_data => Brake::Exempt,
        (Some(Brake::Exempt), false) => Brake::Counting,
        // What is held for its data waits for a person in any case.
        (_, true) if !is_by_an_edit || data.hold == Some(Hold::Data) => Brake::Exempt,
        (earlier, _) => earlier.unwrap_or(Brake::Counting),
    }
}
