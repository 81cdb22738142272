//! How far a staged rollout has come, and what it waits for.

use flotilla_api::{
    ClusterRolloutState, ResourceBinding, RolloutPhase, StageStatus, rollout_command,
};

use crate::Fact;
use crate::Verdict::{Degraded, Progressing, Stalled};
use crate::draft::Draft;

/// Whether some cluster is meant not to have the template as it is now.
pub(crate) fn holds_back(binding: &ResourceBinding) -> bool {
    binding
        .rollout()
        .is_some_and(|it| it.phase != RolloutPhase::Complete)
}

pub(crate) fn explain(binding: &ResourceBinding, draft: &mut Draft) {
    let Some(rollout) = binding.rollout() else {
        return;
    };
    let summary = format!("{}, of revision {}", rollout.summary, rollout.revision);
    draft.told.facts.push(Fact::new("Rollout", summary));
    let command = |verb| rollout_command(verb, &binding.spec.resource.id());
    let (verdict, reason) = match rollout.phase {
        RolloutPhase::Complete => {
            if binding.rollout_requests().paused {
                draft.note(format!(
                    "Its next rollout will wait for `{}`.",
                    command("resume")
                ));
            }
            return;
        }
        RolloutPhase::Progressing | RolloutPhase::Soaking => (Progressing, "RollingOut"),
        _ if rollout.is_held_untried() => (Degraded, "RevisionNotTried"),
        RolloutPhase::AwaitingApproval => (Degraded, "AwaitingApproval"),
        RolloutPhase::Paused => (Degraded, "RolloutPaused"),
        RolloutPhase::Halted => (Stalled, "RolloutHalted"),
        RolloutPhase::RolledBack => (Stalled, "RolledBack"),
    };
    let next_step = match rollout.phase {
        _ if rollout.is_held_untried() => Some(format!(
            "Give the first stage a pod to run, by its weight or by `replicaLimits`. Or run `{}`.",
            command("approve")
        )),
        RolloutPhase::AwaitingApproval => Some(format!(
            "Run `{}`, or `{}`.",
            command("approve"),
            command("undo")
        )),
        RolloutPhase::Paused => Some(format!("Run `{}`.", command("resume"))),
        phase if phase.has_failed() => Some(format!(
            "Correct the change, or revert it. `{}` lists what changed.",
            command("history")
        )),
        _ => None,
    };
    let finding = draft.find(verdict, reason, &rollout.message);
    if let Some(next_step) = next_step {
        finding.next_step = next_step;
    }
    let stage = |stage: &StageStatus| {
        let clusters = || rollout.clusters.iter().filter(|it| it.stage == stage.name);
        let updated = clusters().filter(|it| it.state == ClusterRolloutState::Updated);
        let (updated, all) = (updated.count(), clusters().count());
        let state = format!("{}, with {updated} of {all} updated", stage.state);
        Fact::new(format!("Stage {}", stage.name), state)
    };
    draft.told.facts.extend(rollout.stages.iter().map(stage));
}
