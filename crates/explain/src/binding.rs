//! What a binding tells besides its problems: remarks, and how far a staged rollout has come.

use flotilla_api::conditions::{self, DRIFTED, RENDERED, WAITING};
use flotilla_api::{
    ClusterRolloutState, Reason, ResourceBinding, RolloutPhase, Severity, rollout_command,
};

use crate::builder::Builder;

pub(crate) fn describe(binding: &ResourceBinding, builder: &mut Builder) {
    let raised = |type_| conditions::with_status(binding.conditions(), type_, "True");
    let wait = raised(WAITING).filter(|it| Reason::of(it).severity() == Severity::Healthy);
    let remark = raised(RENDERED).filter(|it| it.reason != Reason::AwaitsDependency);
    for remark in wait.into_iter().chain(remark) {
        builder.note(format!("{}.", remark.message));
    }
    if let Some(drift) = raised(DRIFTED) {
        builder.note(format!("It has drifted: {}", drift.message));
    }
    rollout(binding, builder);
}

/// Whether some cluster is meant not to have the template as it is now.
pub(crate) fn is_rolling_out(binding: &ResourceBinding) -> bool {
    (binding.rollout()).is_some_and(|it| it.phase != RolloutPhase::Complete)
}

fn rollout(binding: &ResourceBinding, builder: &mut Builder) {
    let Some(rollout) = binding.rollout() else {
        return;
    };
    let summary = format!("{}, of revision {}", rollout.summary, rollout.revision);
    builder.fact("Rollout", summary);
    if rollout.phase == RolloutPhase::Complete {
        if binding.rollout_requests().paused {
            let resume = rollout_command("resume", &binding.spec.resource.id());
            builder.note(format!("Its next rollout will wait for `{resume}`."));
        }
        return;
    }
    for stage in &rollout.stages {
        let clusters = || rollout.clusters.iter().filter(|it| it.stage == stage.name);
        let updated = clusters().filter(|it| it.state == ClusterRolloutState::Updated);
        let (updated, all) = (updated.count(), clusters().count());
        let state = format!("{}, with {updated} of {all} updated", stage.state);
        builder.fact(format!("Stage {}", stage.name), state);
    }
}
