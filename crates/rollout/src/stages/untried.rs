//! A stage that ran no pod of a revision has proved nothing. The revision then goes no further
//! until one has run, and fails if the stage has lost all its clusters.

use std::ops::Range;

use flotilla_api::{
    ClusterRollout, ClusterRolloutState as State, LAST_STAGE, RolloutStatus, Stage, StageState,
    text,
};

use super::facts::Facts;

/// Clusters that a message names for one stage. The rest are counted.
pub(super) const NAMED: usize = 3;

/// Whether none of these clusters, given by index, has run a pod.
pub(super) fn ran_no_pod(clusters: &[usize], facts: &Facts<'_>) -> bool {
    (clusters.iter()).all(|it| facts.clusters[*it].no_pod.is_some())
}

/// The stages for whose want of a pod this one may send the revision to no more of its `clusters`.
pub(super) fn blocking_stages(
    (index, stage): (usize, &Stage),
    clusters: &[usize],
    status: &RolloutStatus,
    facts: &Facts<'_>,
) -> Option<Range<usize>> {
    status.trial?;
    // Stages for clusters that this fleet lacks leave it to the next to try, unless that is the last.
    let is_last = facts.clusters.iter().all(|it| it.stage <= index);
    if index > 0 && (is_last || index > facts.vacant_stages) {
        return Some(0..index);
    }
    let limit = usize::try_from(stage.max_concurrent?).ok()?;
    let sent = (clusters.iter()).filter(|it| status.clusters[**it].state != State::Pending);
    (sent.count() >= limit && ran_no_pod(clusters, facts)).then_some(index..index + 1)
}

/// Says why these stages have not tried the revision.
pub(super) fn explain(stages: Range<usize>, status: &RolloutStatus, facts: &Facts<'_>) -> String {
    let why = |stage: usize| {
        let name = &status.stages[stage].name;
        let clusters = facts.clusters.iter().filter(|it| it.stage == stage);
        let causes = clusters.filter_map(|it| Some(format!("{} {}", it.name, it.no_pod?)));
        match text::list(causes, NAMED).as_str() {
            "" => format!("stage {name} has no cluster with a share of it"),
            causes => format!("stage {name} ran no pod, as {causes}"),
        }
    };
    Vec::from_iter(stages.map(why)).join("; ")
}

/// The first stage that has begun and then lost all its clusters. `status` still lists the clusters
/// as they were.
pub(super) fn emptied_stage<'a>(status: &RolloutStatus, facts: &Facts<'a>) -> Option<&'a str> {
    if !status.phase.is_under_way() {
        return None;
    }
    let stages = &facts.policy.stages;
    let is_emptied = |&(index, name): &(usize, &str)| {
        if facts.clusters.iter().any(|it| it.stage == index) {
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
        let has_left = |it: &ClusterRollout| facts.clusters.iter().all(|now| now.name != it.name);
        has_begun
            && match stages.get(index) {
                // A malformed selector has a message of its own.
                Some(stage) => stage.target_cluster.iter().all(|it| it.validate().is_ok()),
                // The last stage has not lost clusters that the policy has only given another stage.
                None => former().any(has_left),
            }
    };
    let names = stages.iter().map(|stage| stage.name.as_str());
    let (_, name) = names.chain([LAST_STAGE]).enumerate().find(is_emptied)?;
    Some(name)
}
