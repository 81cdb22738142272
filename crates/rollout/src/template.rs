//! Takes the rollout of one template a step on.
//!
//! Each step's writes are done before the next step's begin: the revisions are stored, then the
//! binding's status names them, then the record copies that status, and then revisions are deleted.

use std::collections::BTreeSet;
use std::rc::Rc;

use flotilla_api::{
    Cluster, ConflictResolution, NO_REVISION, Rollout, RolloutOutcome, RolloutPhase, RolloutStatus,
    keys,
};
use flotilla_copies::revisions::{Followers, Inputs, Leader, Record, Revisions};
use flotilla_copies::{Copy, Desired, Manifests, Target, staged_dependents};
use flotilla_runtime::{Cause, Failure, Plan, Unknown, View, Write};

use crate::report::{self, NotStored};
use crate::stages::{self, ClusterFacts, Facts, NOT_HEALTHY};
use crate::{baseline, health};

pub(crate) fn plan<'a>(
    manifests: &'a Manifests<'a>,
    revisions: &'a Revisions<'a>,
    question: Option<i32>,
    view: View<'a>,
) -> Result<Plan, Unknown> {
    let (binding, desired) = (revisions.binding, manifests.desired);
    if binding.rollout_requests() != revisions.requests {
        let mut after = binding.clone();
        after.set_rollout_requests(&revisions.requests);
        return Ok(Plan::of(Write::update(binding, &after)));
    }
    let rollout = TemplateRollout {
        desired,
        manifests,
        revisions,
        view,
    };
    let mut plan = Plan::idle();
    // With no cluster to try it on, a revision would pass every stage.
    let has_no_cluster = desired.targets.is_empty() && !desired.seen.copies.is_empty();
    let refusal = match desired.is_released() || has_no_cluster {
        true => rollout.save_record(&mut plan),
        false => rollout.advance(question, &mut plan)?,
    };
    if plan.writes.is_empty() {
        (plan.writes).extend(report::refusal(binding, refusal.as_ref(), view.now()));
    }
    match refusal {
        // The queue tries it again, as it does a refused write: the script may have run out of time.
        Some(it @ NotStored::Baseline(_)) if plan.writes.is_empty() => {
            Err(Failure::new(Cause::Other, it.to_string()).into())
        }
        _ => Ok(plan),
    }
}

struct TemplateRollout<'a> {
    desired: &'a Desired<'a>,
    manifests: &'a Manifests<'a>,
    revisions: &'a Revisions<'a>,
    view: View<'a>,
}

impl<'a> TemplateRollout<'a> {
    fn advance(
        &self,
        question: Option<i32>,
        plan: &mut Plan,
    ) -> Result<Option<NotStored<'a>>, Unknown> {
        let (seen, revisions, now) = (self.desired.seen, self.revisions, self.view.now());
        let (recorded, latest) = (revisions.status(), &*revisions.latest);
        let targets = self.own_targets()?;
        let has_run = self.has_run(plan);
        let mut status = recorded.cloned().unwrap_or_default();
        let mut captured = Vec::new();
        if has_run || !status.stable_revision.is_empty() {
            match baseline::enrol(&targets, self.manifests, revisions, &mut status, self.view)? {
                Ok(revisions) => captured = revisions,
                Err(error) => return Ok(Some(NotStored::Baseline(error))),
            }
        }
        if status.stable_revision.is_empty() && seen.copies.is_empty() && self.overwrites() {
            NO_REVISION.clone_into(&mut status.stable_revision);
        }

        let no_stages = Rollout::default();
        let policy = revisions.binding.spec.extensions().rollout.as_ref();
        let stages = policy.unwrap_or(&no_stages);
        let (mut followers, mut clusters) = (Followers::of(&seen.id, self.view), Vec::new());
        for (target, copy) in &targets {
            clusters.push(self.cluster_facts(target, *copy, (stages, &status), &mut followers)?);
        }

        let unstored = self.store_revisions(&captured)?;
        let refusal = revisions.store.refusal(&unstored).map(NotStored::Revision);
        let is_stored = unstored.is_empty();
        match (&refusal, recorded) {
            _ if is_stored => {}
            // The revisions that are stored already go on by their stages and deadlines.
            (Some(_), Some(recorded)) => status = recorded.clone(),
            (Some(_), None) => return Ok(refusal),
            (None, _) => {
                plan.writes = unstored;
                return Ok(None);
            }
        }

        let is_new = is_stored && status.revision != latest.revision;
        let before = is_new.then(|| revisions.store.get(&status.revision));
        let before = before.transpose()?.flatten();
        let stable = &status.stable_revision;
        let facts = Facts {
            subject: &seen.id,
            policy: stages,
            is_removed_from_policy: policy.is_none(),
            latest: is_stored.then_some(latest.revision.as_str()),
            change: before.map(|it| latest.change_from(&it)).unwrap_or_default(),
            repeats_a_failure: is_stored && revisions.repeats_a_failure()?,
            can_go_back: stable.is_empty() || revisions.get(stable)?.is_some(),
            follows_a_workload: targets.len() < self.desired.targets.len(),
            vacant_stages: self.vacant_stages(stages, &clusters)?,
            clusters: &clusters,
            has_run,
            requests: revisions.requests.clone(),
            now,
            started: self.view.started(),
        };
        if let Some(later) = stages::advance(&mut status, &facts) {
            plan.recheck_at(later);
        }
        if is_stored {
            status.template = self.desired.revision.clone();
        }
        status.answered = question.unwrap_or(status.answered);
        let in_play = self.revisions_in_play(&status)?;
        status.needs.clear();
        for need in in_play.iter().flat_map(|inputs| &inputs.needs) {
            if !status.needs.contains(need) {
                status.needs.push(need.clone());
            }
        }

        (plan.writes).extend(report::progress(revisions.binding, recorded, &status, now));
        if !plan.writes.is_empty() {
            return Ok(None);
        }
        let refusal = refusal.or(self.save_record(plan));
        if plan.writes.is_empty() && refusal.is_none() {
            plan.writes = self.delete_unused(&status, in_play)?;
        }
        Ok(refusal)
    }

    /// The targets and their copies, but for those in which the template follows a workload.
    fn own_targets(&self) -> Result<Vec<(&'a Target, Option<&'a Copy>)>, Unknown> {
        let leaders = Leader::all_of(self.revisions.binding, self.view)?;
        let mut own = Vec::new();
        for (name, target) in &self.desired.targets {
            let copy = self.desired.copy_in(name);
            let dependents = copy.map(|it| staged_dependents(it, self.desired.seen, self.view));
            if !leaders.iter().any(|it| it.clusters.contains(name))
                && dependents.transpose()?.is_none_or(|it| it.is_empty())
            {
                own.push((target, copy));
            }
        }
        Ok(own)
    }

    fn has_run(&self, plan: &mut Plan) -> bool {
        let is_own = |it: &&Copy| it.is_of(self.desired.template) && !it.is_surplus();
        let copies = self.desired.seen.copies.iter().filter(is_own);
        let has_run = copies.clone().any(|it| it.has_run(self.view.now()));
        if !has_run {
            let ends = copies.filter_map(Copy::end_of_first_placement);
            ends.for_each(|end| plan.recheck_at(end));
        }
        has_run
    }

    /// Whether a first placement may take over what members already run, and so needs its stages.
    fn overwrites(&self) -> bool {
        let annotations = &self.desired.content["metadata"]["annotations"];
        match annotations[keys::CONFLICT_RESOLUTION].as_str() {
            Some("overwrite") => true,
            Some("abort") => false,
            _ => self.revisions.binding.spec.conflict_resolution == ConflictResolution::Overwrite,
        }
    }

    /// How a cluster is doing at the revision that it is due.
    fn cluster_facts(
        &self,
        target: &'a Target,
        copy: Option<&Copy>,
        (policy, status): (&Rollout, &RolloutStatus),
        followers: &mut Followers<'_>,
    ) -> Result<ClusterFacts<'a>, Unknown> {
        let (name, revisions) = (target.cluster.name(), self.revisions);
        let suspension = revisions.binding.spec.suspension.as_ref();
        let mut facts = ClusterFacts {
            name,
            stage: stages::stage_of(policy, &target.cluster),
            is_ready: target.cluster.is_ready(),
            is_suspended: self.desired.seen.hub.paused
                || suspension.is_some_and(|it| it.covers(name)),
            unhealthy: Some(NOT_HEALTHY.to_owned()),
            no_pod: None,
            changes: copy.map_or(0, health::changes),
        };
        let Some(entry) = status.cluster(name) else {
            return Ok(facts);
        };
        let Some(due) = revisions.due(entry, copy)? else {
            return Ok(facts);
        };
        let is_complete = status.phase == RolloutPhase::Complete;
        let updated = copy.filter(|it| it.own_revision() == Some(entry.revision.as_str()));
        let mut dependency = None;
        if copy.is_some() && !(updated.is_some() && is_complete) {
            let last_good = revisions.get(status.last_good(entry))?;
            dependency = followers.awaited(name, &due, last_good.as_deref())?;
        }
        if entry.revision != revisions.latest.revision || !is_complete {
            let interpreter = &self.manifests.interpreter;
            facts.no_pod = copy.and_then(|it| health::no_pod(it, interpreter, entry));
        }
        facts.unhealthy = health::unhealthy(&facts, updated, dependency, revisions.binding);
        Ok(facts)
    }

    /// How many stages, from the first, name no cluster of the fleet.
    fn vacant_stages(
        &self,
        policy: &Rollout,
        placed: &[ClusterFacts<'_>],
    ) -> Result<usize, Unknown> {
        let first = placed.iter().map(|it| it.stage).min().unwrap_or_default();
        let is_over = |it: &RolloutStatus| {
            it.revision == self.revisions.latest.revision && it.phase == RolloutPhase::Complete
        };
        // The fleet is read, and so watched, only where the answer matters.
        if first == 0 || self.revisions.status().is_some_and(is_over) {
            return Ok(0);
        }
        let fleet = self.view.spec().list::<Cluster>("")?;
        let stages = fleet.iter().map(|it| stages::stage_of(policy, it));
        Ok(stages.min().unwrap_or_default())
    }

    /// The next writes towards storing the latest revision, and those that were `captured`.
    fn store_revisions(&self, captured: &[Inputs]) -> Result<Vec<Write>, Unknown> {
        let revisions = self.revisions;
        let latest = revisions.dependencies.iter().chain([&*revisions.latest]);
        let (mut known, mut writes) = (BTreeSet::new(), Vec::new());
        for inputs in captured.iter().chain(latest) {
            if known.insert(&inputs.revision) {
                writes.extend((revisions.store).keep(inputs, &revisions.binding.spec.resource)?);
            }
        }
        Ok(writes)
    }

    /// Copies the binding's status to the store.
    fn save_record(&self, plan: &mut Plan) -> Option<NotStored<'a>> {
        let (revisions, store) = (self.revisions, &self.revisions.store);
        let record = Record::of(revisions.binding, revisions.first_seen.clone())?;
        let write = store.save(&record)?;
        let refusal = store.refusal(std::slice::from_ref(&write));
        plan.writes.extend(refusal.is_none().then_some(write));
        refusal.map(NotStored::Progress)
    }

    /// The revisions that a cluster is due, or may return to.
    fn revisions_in_play(&self, status: &RolloutStatus) -> Result<Vec<Rc<Inputs>>, Unknown> {
        let of_clusters = (status.clusters.iter()).flat_map(|it| [&it.revision, &it.baseline]);
        let all = of_clusters.chain([&status.stable_revision, &status.revision]);
        self.inputs_of(all.map(String::as_str))
    }

    /// Keeps, beside those in play, the latest revision, those that run, and those for `undo`.
    fn delete_unused(
        &self,
        status: &RolloutStatus,
        mut in_use: Vec<Rc<Inputs>>,
    ) -> Result<Vec<Write>, Unknown> {
        let good = (status.history.iter())
            .filter(|record| record.outcome == RolloutOutcome::Complete)
            .map(|record| record.revision.as_str());
        let running = (self.desired.seen.copies.iter()).filter_map(Copy::own_revision);
        in_use.extend(self.inputs_of(good.chain(running))?);
        in_use.push(Rc::clone(&self.revisions.latest));
        Ok(self.revisions.store.delete_all_but(&in_use))
    }

    fn inputs_of<'r>(
        &self,
        revisions: impl Iterator<Item = &'r str>,
    ) -> Result<Vec<Rc<Inputs>>, Unknown> {
        let distinct = BTreeSet::from_iter(revisions).into_iter();
        let stored = distinct.filter_map(|it| self.revisions.get(it).transpose());
        stored.collect()
    }
}
