//! `approve`, `undo`, `pause` and `resume`, which leave a request on the binding.

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::{Approval, RolloutPhase, RolloutRequests, RolloutStatus, Stage, StageState};
use flotilla_client::{Cause, Connection, Target, Write};

use super::workload::Workload;
use crate::bindings::explain_command;
use crate::wait;

pub enum Request {
    Approve {
        /// Refuse unless this is the revision being rolled out.
        revision: Option<String>,
        /// Unless given, the first Manual one that is not done.
        stage: Option<String>,
    },
    /// To a revision or to a number in the history. Unless given, to the last good one.
    Undo(Option<String>),
    Pause,
    Resume,
}

impl Request {
    /// Returns what it has done, in words.
    pub async fn make(&self, hub: &Connection, template: &Target) -> Result<String> {
        let explain = explain_command(&template.id());
        let what =
            format!("the controller to take up the latest change: `{explain}` says why it has not");
        wait::until(&what, || self.attempt(hub, template)).await
    }

    /// `None` if it must be tried again. The write holds only for the rollout that was read.
    async fn attempt(&self, hub: &Connection, template: &Target) -> Result<Option<String>> {
        let workload = Workload::staged(hub, template).await?;
        let (binding, none) = (&workload.binding, RolloutStatus::default());
        let rollout = match (self, workload.rollout()) {
            (_, Some(rollout)) => rollout,
            // A pause must take even while the controller is away.
            (Self::Pause | Self::Resume, None) => binding.rollout().unwrap_or(&none),
            (_, None) => return Ok(None),
        };
        let policy = binding.spec.extensions().rollout.as_ref();
        let stages = policy.map_or(&[][..], |policy| policy.stages.as_slice());
        let mut requests = binding.rollout_requests().about(rollout);
        let arguments = template.id().as_arguments();
        let done = self.add_to(&mut requests, rollout, stages, &arguments)?;
        let mut after = binding.clone();
        after.set_rollout_requests(&requests);
        let Some(write) = Write::update(binding, &after) else {
            return Ok(Some(done));
        };
        match hub.perform(&write).await {
            Ok(_) => Ok(Some(done)),
            Err(failure) if failure.cause == Cause::Conflict => Ok(None),
            Err(failure) => Err(failure).with_context(|| format!("cannot patch {}", write.target)),
        }
    }

    /// Returns what to tell the person. `arguments` name the template in a command.
    fn add_to(
        &self,
        requests: &mut RolloutRequests,
        rollout: &RolloutStatus,
        stages: &[Stage],
        arguments: &str,
    ) -> Result<String> {
        let present = &rollout.revision;
        Ok(match self {
            Self::Approve { revision, stage } => {
                if let Some(other) = revision.as_ref().filter(|it| *it != present) {
                    bail!(
                        "the revision being rolled out is {present}, not {other}: see `flotilla rollout history {arguments}`"
                    );
                }
                let is_for_this_stage = stage.as_ref().is_none_or(|it| *it == rollout.stage);
                if rollout.is_held_untried() && is_for_this_stage {
                    requests.untried = true;
                    if !requests.approved.contains(&rollout.stage) {
                        requests.approved.push(rollout.stage.clone());
                    }
                    return Ok(format!("revision {present} goes on untried"));
                }
                let name = stage_to_approve(stage.as_deref(), rollout, stages)?;
                if !requests.approved.iter().any(|approved| approved == name) {
                    requests.approved.push(name.to_owned());
                }
                format!("stage {name} is approved for revision {present}")
            }
            Self::Undo(to) => {
                let to = revision_to_return_to(to.as_deref(), rollout, arguments)?;
                (requests.undo, requests.retry) = (Some(to.to_owned()), false);
                format!("the clusters return to revision {to}; the template stays at {present}")
            }
            Self::Pause => {
                requests.paused = true;
                "paused, for this revision and for any later one".to_owned()
            }
            Self::Resume => {
                let was_paused = std::mem::take(&mut requests.paused);
                // Ending a pause must not also send out a revision that has failed.
                if was_paused || !rollout.phase.has_failed() {
                    return Ok(if was_paused { "resumed" } else { "not paused" }.to_owned());
                }
                (requests.undo, requests.retry) = (None, true);
                "the template as it is now goes out again, by the stages that its policy has"
                    .to_owned()
            }
        })
    }
}

fn stage_to_approve<'a>(
    named: Option<&str>,
    rollout: &RolloutStatus,
    stages: &'a [Stage],
) -> Result<&'a str> {
    ensure!(
        rollout.phase.is_under_way(),
        "nothing waits for approval. {}",
        rollout.message
    );
    let is_left = |name: &&str| {
        let mut known = rollout.stages.iter().filter(|stage| stage.name == *name);
        !known.any(|stage| matches!(stage.state, StageState::Done | StageState::Skipped))
    };
    let manual = stages.iter().filter(|it| it.approval == Approval::Manual);
    let mut manual = manual.map(|stage| stage.name.as_str());
    match named {
        Some(named) => (manual.find(|name| *name == named))
            .with_context(|| format!("the policy has no stage {named:?} with approval: Manual")),
        None => manual
            .find(is_left)
            .context("no stage that is left has approval: Manual"),
    }
}

fn revision_to_return_to<'a>(
    named: Option<&str>,
    rollout: &'a RolloutStatus,
    arguments: &str,
) -> Result<&'a str> {
    let mut good = rollout.good_revisions();
    let Some(named) = named else {
        let only = "this is the only revision that has gone to every cluster: change the template";
        return good.next().context(only);
    };
    let mut history = rollout.history.iter();
    let numbered = history.find(|it| it.number.to_string() == named);
    let revision = numbered.map_or(named, |record| record.revision.as_str());
    if revision == rollout.revision && rollout.phase == RolloutPhase::RolledBack {
        bail!(
            "{named} is the template's own revision: `flotilla rollout resume {arguments}` sends it out again"
        );
    }
    good.find(|good| *good == revision).with_context(|| {
        format!("{named} is not an earlier revision that `flotilla rollout history {arguments}` lists as Complete")
    })
}

#[cfg(test)]
mod tests {
    use flotilla_api::FirstPodState;
    use serde_json::json;

    use super::*;

    fn ask(request: Request, phase: &str, paused: bool) -> Result<RolloutRequests> {
        let record = |number, revision, outcome| json!({"number": number, "revision": revision, "outcome": outcome, "startedAt": "2020-01-01T00:00:00Z"});
        let rollout: RolloutStatus = serde_json::from_value(json!({
            "phase": phase, "message": "", "summary": "", "revision": "new", "number": 4, "stableRevision": "good",
            "template": {"content": ""}, "stages": [{"name": "one", "state": "Done"}, {"name": "two", "state": "Active"}],
            "history": [record(1, "old", "Complete"), record(2, "bad", "Halted"), record(3, "good", "Complete")],
        })).unwrap();
        let stages: Vec<Stage> = serde_json::from_value(json!(
            ["one", "two"].map(|name| json!({"name": name, "approval": "Manual"}))
        ))
        .unwrap();
        let mut requests = RolloutRequests {
            paused,
            ..Default::default()
        }
        .about(&rollout);
        request.add_to(&mut requests, &rollout, &stages, "deploy/web")?;
        Ok(requests)
    }

    #[test]
    fn an_approval_is_for_the_next_manual_stage_of_the_revision_that_was_reviewed() {
        let approve = |revision: &str, phase| {
            let revision = Some(revision.to_owned());
            ask(
                Request::Approve {
                    revision,
                    stage: None,
                },
                phase,
                false,
            )
        };
        assert_eq!(
            approve("new", "AwaitingApproval").unwrap().approved,
            ["two"]
        );
        assert!(approve("good", "AwaitingApproval").is_err());
        assert!(approve("new", "Halted").is_err());
    }

    #[test]
    fn only_an_approval_that_is_given_while_it_waits_lets_an_untried_revision_go_on() {
        for (trial, is_released) in [
            (FirstPodState::Pending, false),
            (FirstPodState::Missed, true),
        ] {
            let rollout = RolloutStatus {
                phase: RolloutPhase::AwaitingApproval,
                stage: "main".to_owned(),
                trial: Some(trial),
                ..RolloutStatus::default()
            };
            let stages = [json!({"name": "main", "approval": "Manual"})];
            let stages = stages.map(|it| serde_json::from_value(it).unwrap());
            let (mut requests, (revision, stage)) = (RolloutRequests::default(), (None, None));
            let approve = Request::Approve { revision, stage };
            approve
                .add_to(&mut requests, &rollout, &stages, "deploy/web")
                .unwrap();
            assert_eq!(requests.approved, ["main"]);
            assert_eq!(requests.untried, is_released);
        }
    }

    #[test]
    fn undo_returns_only_to_a_revision_that_was_good() {
        let undo = |to: Option<&str>| {
            let asked = ask(Request::Undo(to.map(String::from)), "Halted", false);
            asked.ok().and_then(|requests| requests.undo)
        };
        assert_eq!(undo(None).as_deref(), Some("good"));
        assert_eq!(undo(Some("1")).as_deref(), Some("old"));
        assert_eq!([Some("bad"), Some("new")].map(undo), [None, None]);
    }

    #[test]
    fn ending_a_pause_does_not_retry_a_failure() {
        assert!(!ask(Request::Resume, "Halted", true).unwrap().retry);
        assert!(ask(Request::Resume, "Halted", false).unwrap().retry);
    }
}
