//! Predicts what a drain does with one copy, by asking the scheduler's own code.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{
    Brake, Cluster, CopyState, DataReport, ObjectId, Origin, ResourceBinding, Role, TargetCluster,
    Work, conditions, confirm_command, keys,
};
use flotilla_interpreter::{Interpreter, expected_data, holds_data, may_hold_data};
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, View};
use flotilla_scheduler::{is_ours, schedule_supposing};
use serde_json::json;

use super::outcome::Outcome;
use crate::members;

const BEING_REMOVED: &str = "is being removed";

/// What the member has said of the data that depends on its copies, by template.
pub(super) type DataAnswers = BTreeMap<ObjectId, DataReport>;

pub(super) struct Predictor<'a> {
    pub(super) view: View<'a>,
    pub(super) answers: &'a DataAnswers,
    /// The Cluster with the taints of a drain, whether or not it has them yet.
    pub(super) drained: Arc<Cluster>,
    pub(super) is_paused: bool,
}

impl Predictor<'_> {
    pub(super) fn outcome(&self, work: &Work) -> Result<Outcome, Unknown> {
        Ok(match self.outcome_of_copy(work)? {
            Outcome::Stuck(why) | Outcome::Held(why) if has_no_copy(work) => Outcome::NoCopy(why),
            outcome => outcome,
        })
    }

    fn outcome_of_copy(&self, work: &Work) -> Result<Outcome, Unknown> {
        let removal = work.removal();
        if work.is_terminating() && removal.as_ref().is_none_or(|it| it.approved.is_some()) {
            return Ok(self.leaves(work, None, BEING_REMOVED));
        }
        let Some(origin) = work.origin() else {
            return Ok(stuck("a person wrote this Work for this cluster"));
        };
        let id = origin.template.id();
        if holds_data(&id) {
            return Ok(stays("it holds data, which is neither moved nor deleted"));
        }
        if work.spec.suspend_dispatching {
            return Ok(stuck("its policy suspends dispatching"));
        }
        let held = removal.as_ref().filter(|it| it.awaits_confirmation());
        if let Some(why) = held.and_then(|it| it.why_held(work)) {
            return Ok(Outcome::Held(why));
        }
        let binding = lookup::bindings(self.view, &id)?.into_iter().next();
        let template = lookup::template(self.view.spec(), &id)?.present();
        let is_alive =
            template.is_some_and(|it| *it.uid() == origin.template.uid && !it.is_terminating());
        let leaves = |how: &str| self.leaves(work, binding.as_deref(), how);
        Ok(match &binding {
            _ if !is_alive || removal.as_ref().is_some_and(|it| !it.reason.is_indirect()) => {
                leaves(BEING_REMOVED)
            }
            _ if origin.role == Role::Required => leaves("follows the workloads that need it"),
            Some(binding) => self.outcome_of_placed(work, origin, binding)?,
            None if removal.is_some() => leaves(BEING_REMOVED),
            None => stuck("it has no binding"),
        })
    }

    /// For a copy that its binding has placed here.
    fn outcome_of_placed(
        &self,
        work: &Work,
        origin: &Origin,
        binding: &Arc<ResourceBinding>,
    ) -> Result<Outcome, Unknown> {
        let is_here = |all: &[TargetCluster]| all.iter().any(|it| it.name == self.drained.name());
        let placed = &binding.spec.clusters;
        let is_decided = work.removal().is_some() || binding.is_decided();
        if is_decided && !placed.is_empty() && !is_here(placed) {
            return Ok(self.moves(work, binding, placed));
        }
        if !is_ours(binding) {
            let why = "no policy claims it, or Flotilla does not schedule it";
            return Ok(stuck(why));
        }
        let scheduled = schedule_supposing(self.view, binding.clone(), &self.drained)?;
        if !is_here(&scheduled.clusters) {
            return Ok(self.moves(work, binding, &scheduled.clusters));
        }
        if self.has_finished(work, origin)? {
            return Ok(stays("it has finished, and is not run again"));
        }
        let taints = &self.drained.spec.taints;
        let taint = taints.iter().find(|it| it.key == keys::TAINT_DRAINING);
        let placement = binding.spec.placement.iter();
        let mut tolerations = placement.flat_map(|it| &it.cluster_tolerations);
        let toleration = tolerations.find(|it| taint.is_some_and(|taint| it.tolerates(taint)));
        Ok(match toleration.map(|it| it.toleration_seconds) {
            Some(None) => stuck("its policy tolerates the drain"),
            Some(Some(seconds)) if scheduled.recheck.is_some() => {
                let how = format!("moves once it has tolerated the drain for {seconds} s");
                self.leaves(work, Some(binding), &how)
            }
            _ if scheduled.decision.note.is_empty() => stuck("no other cluster can take its place"),
            _ => stuck(&scheduled.decision.note),
        })
    }

    /// The scheduler moves it. Whether the old copy may go then depends on its data.
    fn moves(&self, work: &Work, binding: &ResourceBinding, to: &[TargetCluster]) -> Outcome {
        let id = binding.spec.resource.id();
        let is_confirmed = work.removal().map(|it| it.brake) == Some(Brake::Confirmed);
        let may_leave_data = binding.may_leave_data_in(&self.drained);
        let remark = match self.data(work, &id) {
            _ if has_no_copy(work) => "; it has no copy here",
            Some(data) if data.is_clear() => "",
            _ if is_confirmed => "",
            Some(_) if may_leave_data => "; its data stays behind",
            Some(data) => {
                let confirm = confirm_command(self.drained.name(), &id);
                return Outcome::Held(format!(
                    "it holds data ({data}). To move it without that, set `flotilla.move` in its policy, or drain with --force and run `{confirm}`"
                ));
            }
            None if may_leave_data => "",
            None => ", unless the cluster finds that it holds data",
        };
        let places = members::some_of(to.iter().map(|it| it.name.as_str()));
        let how = match binding.spec.preserve_resources_on_deletion {
            _ if to.is_empty() => BEING_REMOVED.to_owned(),
            true => format!("moves to {places}; its policy leaves this copy running too"),
            false => format!("moves to {places}"),
        };
        self.leaves(work, Some(binding), &(how + remark))
    }

    /// `None` if only the member could tell, and it has not.
    fn data(&self, work: &Work, id: &ObjectId) -> Option<DataReport> {
        let answered = work.removal().and_then(|mark| work.answer_to(&mark));
        answered.or(self.answers.get(id)).cloned().or_else(|| {
            let manifest = work.manifest();
            let expected = manifest.map_or_else(DataReport::default, |it| expected_data(it, None));
            (!expected.is_clear() || !may_hold_data(work)).then_some(expected)
        })
    }

    fn leaves(&self, work: &Work, binding: Option<&ResourceBinding>, how: &str) -> Outcome {
        let moving = binding.and_then(|it| conditions::find(it.conditions(), conditions::MOVING));
        let refused = conditions::find(work.conditions(), conditions::APPLIED)
            .filter(|applied| work.is_terminating() && applied.status != "True");
        let awaited = match moving.or(refused) {
            _ if self.is_paused => Some("writes to members are paused: run `flotilla resume`"),
            Some(condition) => Some(condition.message.as_str()),
            None if self.drained.is_ready() => None,
            None => Some("the cluster is not Ready, so this copy goes only once it is back"),
        };
        let (how, awaited) = (how.to_owned(), awaited.map(String::from));
        Outcome::Leaves { how, awaited }
    }

    fn has_finished(&self, work: &Work, Origin { template, .. }: &Origin) -> Result<bool, Unknown> {
        let rules = lookup::rules(self.view, &template.api_version, &template.kind)?;
        let copy = json!({"status": CopyState::of(work).status});
        Ok(Interpreter::new(rules).is_finished(&copy))
    }
}

/// The Work of a move's new cluster makes no copy until the old one has gone.
fn has_no_copy(work: &Work) -> bool {
    let is_standby = work.origin().is_some_and(|origin| origin.standby);
    is_standby && work.report().is_none_or(|it| it.copy_uid.is_empty())
}

fn stuck(why: &str) -> Outcome {
    Outcome::Stuck(why.to_owned())
}

fn stays(why: &str) -> Outcome {
    Outcome::Stays(why.to_owned())
}
