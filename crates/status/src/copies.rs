//! Where a binding wants copies, and how far each has come.

use std::collections::BTreeMap;

use flotilla_api::conditions::{self, FULLY_APPLIED, RENDERED, SCHEDULED, WAITING};
use flotilla_api::{
    Avoidance, Cluster, Condition, Decision, Problem, Reason, ResourceBinding, Severity,
};
use flotilla_lookup as lookup;
use flotilla_runtime::{News, Unknown, View};

use crate::copy::{Copy, Expected, Progress, Wanted};
use crate::problems::{awaits_a_change, of_cluster_left_out, problems_of};
use crate::scheduled::Scheduling;
use crate::template::Template;

/// A binding with the state of its copies.
pub(crate) struct Copies<'a> {
    binding: &'a ResourceBinding,
    pub(crate) scheduling: Scheduling,
    /// Whether the binding was filled in from the template as it is now.
    pub(crate) is_current: bool,
    /// Every target and every cluster that still has a Work, by name.
    pub(crate) all: Vec<Copy>,
    /// About the clusters that the policy asks for, and that have no copy.
    left_out: Vec<Problem>,
}

impl<'a> Copies<'a> {
    pub(crate) fn of(
        binding: &'a ResourceBinding,
        template: Option<&Template>,
        view: View<'_>,
    ) -> Result<Self, Unknown> {
        // A binding that a person wrote may name neither, and then follows the template.
        let present = template.map(|it| it.revision.clone());
        let expected = Expected {
            uid: template.map_or(&binding.spec.resource.uid, |it| it.object.uid()),
            revision: binding.revision().or_else(|| present.clone()),
            rollout: binding.rollout(),
        };
        let works = lookup::works(view, &binding.spec.resource.id())?;
        let mut parts = BTreeMap::new();
        for (cluster, wanted) in targets(binding) {
            parts.entry(cluster).or_insert((Some(wanted), None));
        }
        for work in works.iter().filter(|work| !work.is_terminating()) {
            let is_ours = (work.origin()).is_some_and(|it| it.template.uid == *expected.uid);
            if let Some(cluster) = work.cluster().filter(|_| is_ours) {
                parts.entry(cluster).or_default().1 = Some(work.clone());
            }
        }
        let mut all = Vec::with_capacity(parts.len());
        for (name, (wanted, work)) in parts {
            let cluster = view.spec().get::<Cluster>("", name)?;
            all.push(Copy::new(name, cluster, wanted, work, &expected));
        }
        let scheduling = Scheduling::of(binding);
        let left_out = match &scheduling {
            Scheduling::Decided(decision) => left_out(binding, decision, view)?,
            _ => Vec::new(),
        };
        Ok(Self {
            binding,
            scheduling,
            is_current: present.is_some() && present == expected.revision,
            all,
            left_out,
        })
    }

    /// Those of every copy, in the order of their clusters.
    pub(crate) fn problems(&self) -> Vec<Problem> {
        let of_copy = |copy| problems_of(copy, Some(self.binding));
        let mut problems: Vec<Problem> = self.all.iter().flat_map(of_copy).collect();
        // A cluster that is down stalls a workload only if no other can run it.
        if self.targets().any(Copy::is_cluster_ready) {
            let outages = (problems.iter_mut()).filter(|it| it.reason == Reason::ClusterNotReady);
            outages.for_each(|it| it.severity = Severity::Degraded);
        }
        problems.extend_from_slice(&self.left_out);
        problems
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = &Copy> + Clone {
        self.all.iter().filter(|copy| copy.wanted.is_some())
    }

    pub(crate) fn render_failure(&self) -> Option<&Condition> {
        conditions::with_status(self.binding.conditions(), RENDERED, "False")
    }

    /// Whether the targets and their shares are the final ones for the template as it is now.
    pub(crate) fn are_settled(&self) -> bool {
        self.is_current
            && self.scheduling.has_placed_everything(&self.binding.spec)
            && self.render_failure().is_none()
            && !awaits_a_change(self.binding)
            && self.targets().next().is_some()
            && self.targets().all(Copy::has_final_share)
    }

    /// Whether a copy is known to be in for a change. Most edits of a policy bring none, so the
    /// scheduler's answer is awaited.
    pub(crate) fn are_changing(&self) -> bool {
        let is_delivered = |copy: &Copy| copy.is_current && copy.is_taken;
        !self.is_current
            || (self.scheduling != Scheduling::Queued
                && !(self.are_settled() && self.targets().all(is_delivered)))
    }

    /// Why the template as it is now cannot reach all its clusters.
    pub(crate) fn obstacle(&self) -> Option<String> {
        let unplaced = match &self.scheduling {
            Scheduling::Decided(decision) => decision.failure.as_ref(),
            _ => None,
        };
        let unplaced = unplaced.filter(|_| {
            self.targets().next().is_none()
                || !self.scheduling.has_placed_everything(&self.binding.spec)
        });
        let refusal = || {
            let mut targets = self.targets();
            targets.find_map(|copy| Some(format!("{}: {}", copy.name(), copy.refusal()?)))
        };
        (unplaced.map(|failure| failure.message.clone()))
            .or_else(|| Some(self.render_failure()?.message.clone()))
            .or_else(refusal)
            .filter(|_| self.is_current)
    }

    /// Whether the policy keeps a copy that has failed over until a person lets it go. No rollout
    /// waits for that.
    pub(crate) fn keeps_for_a_person(&self, copy: &Copy) -> bool {
        let mut tasks = self.binding.spec.graceful_eviction_tasks.iter();
        copy.wanted.is_none()
            && tasks.any(|it| it.from_cluster == copy.name() && it.suppress_deletion == Some(true))
    }

    /// What a new status of the binding would have to tell, which decides how soon it is written.
    pub(crate) fn news(&self) -> News {
        if self.contradict_fully_applied() {
            News::Urgent
        } else if !self.are_on_their_way() {
            News::Routine
        } else if self.have_nothing_to_report() {
            News::Pending
        } else {
            News::Partial
        }
    }

    /// Whether news is to be expected from a controller that has not come to this template yet.
    fn are_on_their_way(&self) -> bool {
        let is_blocked = self.render_failure().is_some()
            || conditions::is_true(self.binding.conditions(), WAITING);
        !is_blocked
            && (!self.is_current
                || self.scheduling == Scheduling::Queued
                || self
                    .targets()
                    .any(|copy| copy.is_cluster_ready() && copy.progress.is_queued()))
    }

    /// Whether the binding has never had a status, and nothing has happened that is worth one.
    fn have_nothing_to_report(&self) -> bool {
        let has_status = [FULLY_APPLIED, SCHEDULED]
            .iter()
            .any(|type_| conditions::find(self.binding.conditions(), type_).is_some());
        !has_status
            && !self.scheduling.has_failed()
            && self
                .all
                .iter()
                .all(|copy| copy.is_cluster_ready() && copy.progress.is_queued())
    }

    /// Whether the binding says `FullyApplied=True` beside a failure.
    fn contradict_fully_applied(&self) -> bool {
        let has_failure = self.render_failure().is_some()
            || self
                .targets()
                .any(|copy| matches!(copy.progress, Progress::Stopped(..)));
        has_failure && conditions::is_true(self.binding.conditions(), FULLY_APPLIED)
    }
}

/// Placements come first, so that a cluster that is also required keeps its share.
fn targets(binding: &ResourceBinding) -> impl Iterator<Item = (&str, Wanted)> {
    let spec = &binding.spec;
    let has_targets = spec.placement.is_some() || !spec.required_by.is_empty();
    let placed = spec.clusters.iter().filter(move |_| has_targets);
    let placed = placed.map(|target| {
        (
            target.name.as_str(),
            Wanted::Placed {
                replicas: target.replicas,
            },
        )
    });
    let required = spec.required_by.iter().flat_map(|parent| &parent.clusters);
    placed.chain(required.map(|target| (target.name.as_str(), Wanted::Required)))
}

/// A decision that has failed names every cause itself.
fn left_out(
    binding: &ResourceBinding,
    decision: &Decision,
    view: View<'_>,
) -> Result<Vec<Problem>, Unknown> {
    let spec = &binding.spec;
    let is_left_out =
        |name: &str| decision.failure.is_none() && spec.clusters.iter().all(|it| it.name != name);
    let unserved = decision.unserved.iter().filter(|it| is_left_out(it));
    let mut problems: Vec<Problem> = unserved
        .map(|name| of_cluster_left_out(name, Reason::KindNotServed, binding))
        .collect();
    // Any other placement is met just as well by other clusters.
    let wants_each =
        !spec.competes() && (spec.placement.iter()).all(|it| it.cluster_affinities.is_empty());
    for (name, why) in &decision.avoided {
        if wants_each && is_left_out(name) && !matches!(why, Avoidance::Failed { .. }) {
            let cluster = view.spec().get::<Cluster>("", name)?;
            if cluster.is_some_and(|it| !it.is_ready() && spec.allows(&it)) {
                problems.push(of_cluster_left_out(name, Reason::ClusterNotReady, binding));
            }
        }
    }
    Ok(problems)
}
