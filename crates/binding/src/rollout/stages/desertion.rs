//! A stage that has begun and then loses all its clusters has not tried the revision, and fails.

use flotilla_api::{ClusterRollout, LAST_STAGE, RolloutStatus, StageState, StageStatus};

use super::{Facts, Run};

/// The first such stage, of a record that has yet to follow the placement.
pub(super) fn deserted_stage(status: &RolloutStatus, facts: &Facts<'_>) -> Option<String> {
    if !status.phase.is_under_way() {
        return None;
    }
    let stages = &facts.policy.stages;
    let is_deserted = |&(index, name): &(usize, &str)| {
        if facts.members.iter().any(|member| member.stage == index) {
            return false;
        }
        let former = || status.clusters.iter().filter(|it| it.stage == name);
        let known = status.stages.iter().find(|stage| stage.name == name);
        let has_begun = match known.map(|stage| stage.state) {
            Some(StageState::Active) => true,
            // It may be waiting for an earlier stage that has opened again.
            Some(StageState::Pending) => former().any(|it| it.revision == status.revision),
            _ => false,
        };
        let has_left = |it: &ClusterRollout| facts.members.iter().all(|now| now.name != it.name);
        has_begun
            && match stages.get(index) {
                // A malformed selector has a message of its own.
                Some(stage) => stage.target_cluster.iter().all(|it| it.validate().is_ok()),
                // The rest loses nothing to a policy that gives its clusters a stage.
                None => former().any(has_left),
            }
    };
    let names = stages.iter().map(|stage| stage.name.as_str());
    let (_, name) = names.chain([LAST_STAGE]).enumerate().find(is_deserted)?;
    Some(name.to_owned())
}

impl Run<'_> {
    pub(super) fn fail_deserted(&mut self, name: &str) {
        self.enter_stage(name);
        self.deactivate_stages();
        if self.status.stages.iter().all(|stage| stage.name != name) {
            self.status.stages.push(StageStatus {
                name: name.to_owned(),
                state: StageState::Failed,
            });
        }
        let why = "it lost all its clusters before it was done";
        self.fail(name, why);
    }
}
