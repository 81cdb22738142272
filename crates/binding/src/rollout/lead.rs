//! Runs a template's own rollout: gathers the facts, keeps the revisions, and moves the record on.

use std::collections::BTreeSet;
use std::rc::Rc;

use flotilla_api::{
    Cluster, ConflictResolution, NO_REVISION, ResourceBinding, Rollout, RolloutOutcome,
    RolloutPhase, RolloutRequests, RolloutStatus, Staged, conditions, keys,
};
use flotilla_interpreter::runs_again_when_recreated;
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, Write};

use super::circumstances::Circumstances;
use super::follow::Followers;
use super::inputs::{Bundle, Inputs};
use super::record::{self, Record};
use super::stages::{self, Facts, Member, NOT_HEALTHY_YET, last_good};
use super::store::Store;
use super::{Source, Sources, Subject, baseline, pods, report};
use crate::scene::Copy;
use crate::wanted::Target;
use crate::works::Draft;

/// A template's rollout, before this plan has moved it on.
pub(super) struct Lead<'a> {
    subject: Subject<'a>,
    binding: &'a ResourceBinding,
    store: &'a Store<'a>,
    /// As the binding has it or, if that has lost it, as the store has.
    recorded: Option<&'a RolloutStatus>,
    requests: RolloutRequests,
    first_seen: Circumstances,
    latest: Rc<Inputs>,
    dependencies: Vec<Inputs>,
}

enum Keeping {
    Done,
    UnderWay,
    Refused,
}

impl<'a> Lead<'a> {
    pub(super) fn new(
        subject: Subject<'a>,
        binding: &'a ResourceBinding,
        store: &'a Store<'a>,
    ) -> Result<Self, Unknown> {
        // A write of the record that loses to another of the status is made again at once.
        lookup::bindings(subject.scene.view, subject.scene.id)?;
        let saved = store.record.as_ref();
        let recorded = record::status(binding, saved);
        let mut first_seen = saved.map(|it| it.first_seen.clone()).unwrap_or_default();
        let before = recorded.map(|it| store.get(&it.revision)).transpose()?;
        let latest = Bundle::latest(subject, &mut first_seen, before.flatten().as_deref())?;
        Ok(Self {
            subject,
            binding,
            store,
            recorded,
            requests: record::requests(binding, saved),
            first_seen,
            latest: Rc::new(latest.own),
            dependencies: latest.dependencies,
        })
    }

    /// Whether the template as it is now is what failed, and no one has asked for another try.
    pub(super) fn holds_a_failure(&self) -> Result<bool, Unknown> {
        let is_retried = (self.recorded).is_some_and(|it| self.requests.clone().about(it).retry);
        Ok(!is_retried && self.repeats_a_failure()?)
    }

    fn repeats_a_failure(&self) -> Result<bool, Unknown> {
        let Some(status) = self.recorded.filter(|it| it.phase.has_failed()) else {
            return Ok(false);
        };
        let (failed, good) = (&status.revision, &status.stable_revision);
        let (failed, good) = (self.inputs(failed)?, self.inputs(good)?);
        Ok(self.latest.revision != status.stable_revision
            && failed.is_some_and(|failed| self.latest.repeats(&failed, good.as_deref())))
    }

    /// `policy` is `None` once `rollout` has been taken out of it.
    pub(super) fn plan(
        &self,
        policy: Option<&Rollout>,
        sources: &mut Sources,
        draft: &mut Draft,
    ) -> Result<(), Unknown> {
        let Subject { scene, wanted, .. } = self.subject;
        let lifted = Rollout::default();
        let (is_lifted, policy) = (policy.is_none(), policy.unwrap_or(&lifted));
        let targets: Vec<_> = (wanted.targets.iter())
            .filter(|(name, _)| !sources.governed.contains_key(*name))
            .map(|(_, target)| (stages::stage_of(policy, &target.cluster), target))
            .collect();
        let is_led = targets.len() < wanted.targets.len();
        let has_run = self.has_run(draft);
        let mut status = self.recorded.cloned().unwrap_or_default();
        let captures = if has_run || !status.stable_revision.is_empty() {
            baseline::enrol(
                self.subject,
                &targets,
                (self.store, &self.latest),
                &mut status,
            )?
        } else {
            Vec::new()
        };
        if status.stable_revision.is_empty() && scene.copies.is_empty() && self.takes_over() {
            NO_REVISION.clone_into(&mut status.stable_revision);
        }

        let (mut followers, mut members) = (Followers::of(scene), Vec::new());
        for (stage, target) in targets {
            let (member, source) = self.observe(stage, target, &status, &mut followers, draft)?;
            if source.is_some() || !wanted.is_released || self.recorded.is_some() {
                sources.governed.insert(member.name.to_owned(), source);
            }
            members.push(member);
        }
        if let Some(write) = record::restore_requests(self.binding, &self.requests) {
            draft.plan.writes.push(write);
            return Ok(());
        }
        // With no cluster to try it on, a revision would pass every stage.
        if wanted.is_released || (wanted.targets.is_empty() && !scene.copies.is_empty()) {
            self.save(draft);
            return Ok(());
        }

        let captured = captures.iter().flat_map(Bundle::all);
        let all = captured.chain(&self.dependencies).chain([&*self.latest]);
        let is_kept = match self.keep(all, draft)? {
            Keeping::Done => true,
            Keeping::Refused if self.recorded.is_some() => false,
            Keeping::Refused | Keeping::UnderWay => return Ok(()),
        };
        let mut change = String::new();
        if !is_kept {
            status = self.recorded.cloned().unwrap_or_default();
        } else if status.revision != self.latest.revision
            && let Some(before) = self.store.get(&status.revision)?
        {
            change = self.latest.change_from(&before);
        }
        let stable = &status.stable_revision;
        let facts = Facts {
            template: scene.id,
            policy,
            is_lifted,
            latest: is_kept.then_some(self.latest.revision.as_str()),
            change,
            repeats_a_failure: is_kept && self.repeats_a_failure()?,
            can_go_back: stable.is_empty() || self.inputs(stable)?.is_some(),
            is_led,
            vacant_stages: self.vacant_stages(policy, &members)?,
            members: &members,
            has_run,
            requests: self.requests.clone(),
            now: scene.view.now(),
            started: scene.view.started(),
        };
        if let Some(later) = stages::advance(&mut status, &facts) {
            draft.plan.recheck_at(later);
        }
        if is_kept {
            status.template = wanted.revision.clone();
        }
        status.answered = self.requests.asked;
        self.record(status, is_kept, draft)
    }

    fn has_run(&self, draft: &mut Draft) -> bool {
        let (living, now) = (self.subject.living, self.subject.scene.view.now());
        let has_run = living.iter().any(|copy| copy.has_run(now));
        if !has_run {
            let ends = living.iter().filter_map(|it| it.end_of_first_placement());
            ends.for_each(|end| draft.plan.recheck_at(end));
        }
        has_run
    }

    /// Whether a first placement may overwrite what members already run, and so needs its stages.
    fn takes_over(&self) -> bool {
        let annotations = &self.subject.wanted.content["metadata"]["annotations"];
        match annotations[keys::CONFLICT_RESOLUTION].as_str() {
            Some("overwrite") => true,
            Some("abort") => false,
            _ => self.binding.spec.conflict_resolution == ConflictResolution::Overwrite,
        }
    }

    fn vacant_stages(&self, policy: &Rollout, members: &[Member<'_>]) -> Result<usize, Unknown> {
        let first = members.iter().map(|it| it.stage).min().unwrap_or_default();
        let is_over = |it: &RolloutStatus| {
            it.revision == self.latest.revision && it.phase == RolloutPhase::Complete
        };
        if first == 0 || self.recorded.is_some_and(is_over) {
            return Ok(0);
        }
        let fleet = self.subject.scene.view.spec().list::<Cluster>("")?;
        let stages = fleet.iter().map(|it| stages::stage_of(policy, it));
        Ok(stages.min().unwrap_or_default())
    }

    fn inputs(&self, revision: &str) -> Result<Option<Rc<Inputs>>, Unknown> {
        if revision == self.latest.revision {
            return Ok(Some(Rc::clone(&self.latest)));
        }
        self.store.get(revision)
    }

    /// How a cluster is doing at the revision that it is due, and what its Work is to be.
    fn observe(
        &self,
        stage: usize,
        target: &'a Target,
        status: &RolloutStatus,
        followers: &mut Followers<'_>,
        draft: &mut Draft,
    ) -> Result<(Member<'a>, Option<Source>), Unknown> {
        let name = target.cluster.name();
        let copy = self.subject.copy_in(name);
        let suspension = self.binding.spec.suspension.as_ref();
        let mut member = Member {
            name,
            stage,
            is_ready: target.cluster.is_ready(),
            is_suspended: self.subject.scene.hub.paused
                || suspension.is_some_and(|it| it.covers(name)),
            ailment: Some(NOT_HEALTHY_YET.to_owned()),
            idle: None,
            changes: copy.map_or(0, Copy::changes),
        };
        let Some(entry) = status.cluster(name) else {
            return Ok((member, None));
        };
        let is_recorded = self.store.record.as_ref().is_some_and(|it| it.has(entry));
        let is_behind = entry.revision != self.latest.revision;
        // A Job that is made at an earlier revision would do that one's work again.
        let would_run_again =
            is_behind && copy.is_none() && runs_again_when_recreated(self.subject.scene.id);
        let Some(due) = self.inputs(&entry.revision)?.filter(|_| !would_run_again) else {
            if copy.is_none() {
                let wait =
                    "it has no earlier revision to run, and gets a copy when its stage comes";
                draft.notes.staged(name, wait.to_owned());
            } else if is_recorded && entry.revision != NO_REVISION {
                let cause = format!(
                    "revision {} is no longer in karmada-system, so the copy only scales until it is due another",
                    entry.revision
                );
                draft.notes.failed(name, "RevisionMissing", cause);
            }
            return Ok((member, None));
        };

        let arrived = copy.filter(|copy| copy.own_revision() == Some(entry.revision.as_str()));
        let mut awaited = None;
        if copy.is_some() && (arrived.is_none() || status.phase != RolloutPhase::Complete) {
            let last_good = self.inputs(last_good(status, entry))?;
            awaited = followers.awaited(name, &due, last_good.as_deref())?;
        }
        if is_behind || status.phase != RolloutPhase::Complete {
            let interpreter = &self.subject.renderer.interpreter;
            member.idle =
                copy.and_then(|it| pods::why_none(it, interpreter, entry.sent_at.as_ref()));
        }
        member.ailment = self.ailment(&member, arrived, awaited.clone());
        if let Some(awaited) = awaited.filter(|_| arrived.is_none()) {
            draft.notes.staged(name, awaited);
            return Ok((member, None));
        }
        // It is replaced over an immutable field only while it bears the earlier template's UID.
        if is_behind && arrived.is_some_and(is_from_a_predecessor) {
            return Ok((member, None));
        }
        let source = Source {
            staged: Some(Staged {
                revision: entry.revision.clone(),
                follows: false,
            }),
            as_read: self.first_seen.as_read(&due.changed, &due, &target.cluster),
            scripts: self.first_seen.scripts(&due.changed, &due),
            earlier: is_behind.then_some(due),
        };
        Ok((member, is_recorded.then_some(source)))
    }

    /// `copy` is `None` unless it carries the revision that its cluster is due.
    fn ailment(
        &self,
        member: &Member<'_>,
        copy: Option<&Copy>,
        awaited: Option<String>,
    ) -> Option<String> {
        if awaited.is_none() && copy.is_some_and(Copy::is_healthy) {
            return None;
        }
        let all = match (copy, &self.binding.status) {
            (Some(copy), _) if copy.applied_reason().is_some() => copy.work.conditions(),
            (None, Some(status)) => status.conditions.as_slice(),
            _ => &[],
        };
        let telling = match copy {
            Some(_) => [conditions::APPLIED, conditions::HEALTHY].as_slice(),
            None => [conditions::RENDERED].as_slice(),
        };
        let mut told = telling
            .iter()
            .filter_map(|type_| conditions::find(all, type_));
        let failure = told.find(|it| it.status != "True");
        Some(if !member.is_ready {
            "the cluster is not Ready".to_owned()
        } else if member.is_suspended {
            "writes to the cluster are suspended".to_owned()
        } else {
            let cause = awaited.or(failure.map(|it| it.message.clone()));
            report::shortened(cause.as_deref().unwrap_or(NOT_HEALTHY_YET))
        })
    }

    /// No record names a revision before the hub has it.
    fn keep<'b>(
        &self,
        all: impl Iterator<Item = &'b Inputs>,
        draft: &mut Draft,
    ) -> Result<Keeping, Unknown> {
        let (mut seen, mut writes) = (BTreeSet::new(), Vec::new());
        for inputs in all {
            if seen.insert(&inputs.revision) {
                writes.extend(self.store.keep(inputs, &self.binding.spec.resource)?);
            }
        }
        Ok(self.submit(writes, "the new revision", draft))
    }

    /// Copies the binding's record to the store.
    fn save(&self, draft: &mut Draft) -> Keeping {
        let record = Record::of(self.binding, self.first_seen.clone());
        let write = record.and_then(|record| self.store.save(&record));
        self.submit(Vec::from_iter(write), "the rollout's progress", draft)
    }

    fn submit(&self, writes: Vec<Write>, what: &str, draft: &mut Draft) -> Keeping {
        if let Some(failure) = self.store.refusal(&writes) {
            let cause = format!("the hub refuses to keep {what} in karmada-system: {failure}");
            (draft.notes).failed("every cluster", "RevisionNotKept", cause);
            return Keeping::Refused;
        }
        if writes.is_empty() {
            return Keeping::Done;
        }
        draft.plan.writes.extend(writes);
        Keeping::UnderWay
    }

    /// Writes the record to the binding, then to the store, and then deletes the revisions that it has no use for.
    fn record(
        &self,
        mut status: RolloutStatus,
        may_delete: bool,
        draft: &mut Draft,
    ) -> Result<(), Unknown> {
        let entries = status.clusters.iter();
        let in_play: BTreeSet<&String> = entries
            .flat_map(|entry| [&entry.revision, &entry.baseline])
            .chain([&status.stable_revision, &status.revision])
            .collect();
        let mut wanted = vec![];
        for revision in in_play {
            wanted.extend(self.inputs(revision)?);
        }
        let mut needs = Vec::new();
        for need in wanted.iter().flat_map(|inputs| &inputs.needs) {
            if !needs.contains(need) {
                needs.push(need.clone());
            }
        }
        status.needs = needs;

        let scene = self.subject.scene;
        if let Some(write) = report::write(self.binding, self.recorded, &status, scene.view.now()) {
            draft.plan.writes.push(write);
        } else if matches!(self.save(draft), Keeping::Done) && may_delete {
            wanted.push(Rc::clone(&self.latest));
            let good = (status.history.iter())
                .filter(|record| record.outcome == RolloutOutcome::Complete)
                .map(|record| record.revision.as_str());
            let running = scene.copies.iter().filter_map(Copy::own_revision);
            for revision in good.chain(running).collect::<BTreeSet<_>>() {
                wanted.extend(self.inputs(revision)?);
            }
            draft.plan.writes.extend(self.store.delete_all_but(&wanted));
        }
        Ok(())
    }
}

/// Whether its manifest is still that of a template which has been deleted and created again.
fn is_from_a_predecessor(copy: &Copy) -> bool {
    let manifest = copy.work.spec.workload.manifests.first();
    let uid = manifest.and_then(|it| it["metadata"]["annotations"][keys::TEMPLATE_UID].as_str());
    copy.origin.adopted && uid.is_some_and(|uid| uid != copy.origin.template.uid.as_str())
}
