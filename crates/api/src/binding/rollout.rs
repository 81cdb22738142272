//! How far a staged rollout has come, and what people have asked of it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Dependency, ObjectId, ResourceBinding, Revision, Time, conditions, json_annotation, keys,
};

/// The name of the last stage, which the clusters in no other form.
pub const LAST_STAGE: &str = "(rest)";
/// What a cluster is due while it waits for its stage, if there is no good revision to give it.
pub const NO_REVISION: &str = "(none)";

/// The progress of the latest revision through the stages.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStatus {
    #[serde_with(skip_apply)]
    pub phase: RolloutPhase,
    /// What it waits for, or what happened.
    #[serde_with(skip_apply)]
    pub message: String,
    /// Why it has stopped, without the advice that the message adds.
    pub failure: String,
    /// The phase, the stage and the clusters updated, such as "Soaking canary 1/3".
    #[serde_with(skip_apply)]
    pub summary: String,
    /// A digest of the template, its overrides and its dependencies as they are now.
    #[serde_with(skip_apply)]
    pub revision: String,
    /// Counts the rollouts. A revision that is rolled out again gets a new number.
    #[serde_with(skip_apply)]
    pub number: i64,
    /// The last good revision, which a rollback returns to. Absent while there has only been a first placement.
    pub stable_revision: String,
    /// The state of the template that this status answers.
    #[serde_with(skip_apply)]
    pub template: Revision,
    /// The stage that is under way, waits or has failed.
    pub stage: String,
    /// Present until a stage has run a pod of the revision, and soaked with it.
    pub trial: Option<FirstPodState>,
    /// The last question from `flotilla rollout status` that this status answers.
    pub answered: i32,
    /// The stages in order.
    pub stages: Vec<StageStatus>,
    /// The revision that each cluster is due, by name.
    pub clusters: Vec<ClusterRollout>,
    /// When the progress deadline began to count.
    pub waiting_since: Option<Time>,
    /// Since when the stage has been healthy.
    pub soaking_since: Option<Time>,
    /// How often the stage has lost its health while it soaked.
    pub relapses: i32,
    /// The dependencies of the revisions that clusters run or may return to.
    pub needs: Vec<Dependency>,
    /// The latest rollouts, oldest first.
    pub history: Vec<RolloutRecord>,
}

/// Where a rollout stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RolloutPhase {
    #[default]
    Progressing,
    Soaking,
    AwaitingApproval,
    Paused,
    Halted,
    RolledBack,
    Complete,
}

impl From<RolloutPhase> for crate::Reason {
    fn from(it: RolloutPhase) -> Self {
        match it {
            RolloutPhase::Progressing => Self::Progressing,
            RolloutPhase::Soaking => Self::Soaking,
            RolloutPhase::AwaitingApproval => Self::AwaitingApproval,
            RolloutPhase::Paused => Self::Paused,
            RolloutPhase::Halted => Self::Halted,
            RolloutPhase::RolledBack => Self::RolledBack,
            RolloutPhase::Complete => Self::Complete,
        }
    }
}

impl RolloutPhase {
    /// Whether the revision will go no further unless a person asks for another try.
    pub fn has_failed(self) -> bool {
        matches!(self, Self::Halted | Self::RolledBack)
    }

    pub fn is_under_way(self) -> bool {
        self != Self::Complete && !self.has_failed()
    }
}

/// Pending: a stage may yet try the revision. Missed: those so far ran no pod, so the rollout waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FirstPodState {
    Pending,
    Missed,
}

/// One stage's part in a rollout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StageStatus {
    pub name: String,
    pub state: StageState,
}

/// How far a stage has come. One that has no cluster is Skipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StageState {
    #[default]
    Pending,
    Active,
    Done,
    Skipped,
    Failed,
}

/// One cluster's part in a rollout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRollout {
    pub name: String,
    /// The stage that it is in.
    pub stage: String,
    /// The revision that it is due.
    pub revision: String,
    pub state: ClusterRolloutState,
    /// What keeps it from being healthy at that revision.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// What it ran before its policy had a rollout, which a rollback returns it to.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub baseline: String,
    /// Counts the changes to its copy up to when that was last healthy at the revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub healthy_at: Option<i64>,
    /// Since when it has been due a revision that is on trial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_at: Option<Time>,
}

/// Pending: not yet due the latest revision. Reverting and Reverted: sent back from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ClusterRolloutState {
    #[default]
    Pending,
    Updating,
    Updated,
    Reverting,
    Reverted,
}

/// One rollout, past or present.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutRecord {
    pub number: i64,
    pub revision: String,
    pub started_at: Time,
    pub outcome: RolloutOutcome,
    /// What differs from the revision before it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub change: String,
}

/// What became of a rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RolloutOutcome {
    UnderWay,
    Complete,
    Halted,
    RolledBack,
    Superseded,
}

macro_rules! displayed_by_name {
    ($($type:ty),*) => {$(
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self, f)
            }
        }
    )*};
}

displayed_by_name!(
    RolloutPhase,
    StageState,
    ClusterRolloutState,
    RolloutOutcome
);

impl RolloutStatus {
    pub fn cluster(&self, name: &str) -> Option<&ClusterRollout> {
        let found = self
            .clusters
            .binary_search_by(|it| it.name.as_str().cmp(name));
        self.clusters.get(found.ok()?)
    }

    /// The revision that a rollback returns a cluster to.
    pub fn last_good<'a>(&'a self, entry: &'a ClusterRollout) -> &'a str {
        match entry.baseline.as_str() {
            "" => &self.stable_revision,
            baseline => baseline,
        }
    }

    /// The revisions that `undo` may return to, newest first.
    pub fn good_revisions(&self) -> impl Iterator<Item = &str> {
        let completed = self.history.iter().rev();
        let completed = completed.filter(|record| record.outcome == RolloutOutcome::Complete);
        std::iter::once(self.stable_revision.as_str())
            .chain(completed.map(|record| record.revision.as_str()))
            .filter(|revision| !["", NO_REVISION, &self.revision].contains(revision))
    }

    /// Whether it waits for a person because no stage has run a pod of the revision.
    pub fn is_held_untried(&self) -> bool {
        self.phase == RolloutPhase::AwaitingApproval && self.trial == Some(FirstPodState::Missed)
    }
}

/// `flotilla rollout VERB` for a template, ready to paste into a shell.
pub fn rollout_command(verb: &str, template: &ObjectId) -> String {
    format!("flotilla rollout {verb} {}", template.as_arguments())
}

/// What `flotilla rollout` has asked for. Stored as JSON in the annotation [`keys::ROLLOUT`].
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RolloutRequests {
    /// No cluster is sent a new revision. It outlasts its rollout.
    pub paused: bool,
    /// Counts the times that `status` has asked whether the record answers the latest change.
    pub asked: i32,
    /// With `number`, the one rollout that the requests below are for.
    #[serde_with(skip_apply)]
    pub revision: String,
    #[serde_with(skip_apply)]
    pub number: i64,
    /// The Manual stages that may begin.
    pub approved: Vec<String>,
    /// The revision may go on although no stage has run a pod of it.
    pub untried: bool,
    /// The revision to return every cluster to.
    pub undo: Option<String>,
    /// Starts a rollout that has failed again.
    pub retry: bool,
}

impl RolloutRequests {
    /// Without what was asked of any other rollout than this one.
    pub fn about(self, rollout: &RolloutStatus) -> Self {
        if self.revision == rollout.revision && self.number == rollout.number {
            return self;
        }
        Self {
            paused: self.paused,
            asked: self.asked,
            revision: rollout.revision.clone(),
            number: rollout.number,
            ..Self::default()
        }
    }
}

impl ResourceBinding {
    /// `None` until the controller has come to the policy's `rollout`. A failure outlasts that field.
    pub fn rollout(&self) -> Option<&RolloutStatus> {
        let rollout = self.status.as_ref()?.rollout.as_ref()?;
        (self.spec.extensions().rollout.is_some() || rollout.phase.has_failed()).then_some(rollout)
    }

    /// Whether a rollout says which revision each cluster is due.
    pub fn is_staged(&self) -> bool {
        self.spec.extensions().rollout.is_some() || self.rollout().is_some()
    }

    /// Whether its policy asks for a rollout, or its status still has anything of one.
    pub fn has_a_rollout(&self) -> bool {
        self.spec.extensions().rollout.is_some()
            || self.status.as_ref().is_some_and(|it| it.rollout.is_some())
            || conditions::find(self.conditions(), conditions::ROLLED_OUT).is_some()
    }

    pub fn rollout_requests(&self) -> RolloutRequests {
        json_annotation::read(&self.metadata, keys::ROLLOUT).unwrap_or_default()
    }

    pub fn set_rollout_requests(&mut self, requests: &RolloutRequests) {
        json_annotation::write(&mut self.metadata, keys::ROLLOUT, Some(requests));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_names_its_template_whatever_the_kind_and_the_name() {
        let web = ObjectId::new("apps", "Deployment", "shop", "web");
        assert_eq!(
            rollout_command("approve", &web),
            "flotilla rollout approve deployment.apps/web -n shop"
        );
        let role = ObjectId::new("rbac.authorization.k8s.io", "ClusterRole", "", "it's $x");
        assert_eq!(
            rollout_command("resume", &role),
            r"flotilla rollout resume clusterrole.rbac.authorization.k8s.io/'it'\''s $x'"
        );
    }
}
