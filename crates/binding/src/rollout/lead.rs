//! Runs a template's own rollout: gathers the facts, keeps the revisions, and moves the record on.

use std::collections::BTreeSet;
use std::rc::Rc;

use flotilla_api::{
    ResourceBinding, ResourceRef, Rollout, RolloutOutcome, RolloutPhase, RolloutStatus, Staged,
    conditions,
};
use flotilla_runtime::Unknown;

use super::follow::Followers;
use super::inputs::{Bundle, Inputs};
use super::stages::{self, Facts, Member, NOT_HEALTHY_YET, last_good};
use super::store::Store;
use super::{Source, Sources, Subject, baseline, report};
use crate::scene::Copy;
use crate::wanted::Target;
use crate::works::Draft;

struct Lead<'a> {
    subject: Subject<'a>,
    binding: &'a ResourceBinding,
    store: Store<'a>,
    latest: Rc<Inputs>,
}

pub(super) fn plan<'a>(
    subject: Subject<'a>,
    binding: &'a ResourceBinding,
    policy: &Rollout,
    sources: &mut Sources,
    draft: &mut Draft,
) -> Result<(), Unknown> {
    let Subject { scene, wanted, .. } = subject;
    // A write of the record that loses to another of the status is made again at once.
    scene.view.bindings(scene.id)?;
    let latest = Bundle::latest(subject)?;
    let lead = Lead {
        subject,
        binding,
        store: Store::open(scene.id, scene.view)?,
        latest: Rc::new(latest.own.clone()),
    };
    let targets: Vec<_> = (wanted.targets.iter())
        .filter(|(name, _)| !sources.governed.contains_key(*name))
        .map(|(_, target)| (stages::stage_of(policy, &target.cluster), target))
        .collect();
    let now = scene.view.now();
    let has_run = subject.living.iter().any(|copy| copy.has_run(now));
    if !has_run {
        let ends = subject
            .living
            .iter()
            .filter_map(|copy| copy.end_of_first_placement());
        ends.for_each(|end| draft.plan.recheck_at(end));
    }
    let mut status = binding.rollout().cloned().unwrap_or_default();
    let captures = if has_run || !status.stable_revision.is_empty() {
        baseline::enrol(subject, &targets, (&lead.store, &latest.own), &mut status)?
    } else {
        Vec::new()
    };

    let (mut followers, mut members) = (Followers::of(scene), Vec::new());
    for (stage, target) in targets {
        let (member, source) = lead.observe(stage, target, &status, &mut followers, draft)?;
        if source.is_some() || !wanted.is_released || binding.rollout().is_some() {
            sources.governed.insert(member.name.to_owned(), source);
        }
        members.push(member);
    }
    // With no cluster to try it on, a revision would pass every stage.
    if wanted.is_released || (wanted.targets.is_empty() && !subject.living.is_empty()) {
        return Ok(());
    }

    let is_kept = match lead.keep(captures.iter().chain([&latest]), draft)? {
        Keeping::Done => true,
        Keeping::Refused if binding.rollout().is_some() => false,
        Keeping::Refused | Keeping::UnderWay => return Ok(()),
    };
    let mut change = String::new();
    if !is_kept {
        status = binding.rollout().cloned().unwrap_or_default();
    } else if status.revision != lead.latest.revision
        && let Some(before) = lead.store.get(&status.revision)?
    {
        change = lead.latest.change_from(&before);
    }
    let facts = Facts {
        policy,
        latest: is_kept.then_some(lead.latest.revision.as_str()),
        change,
        members: &members,
        has_run,
        requests: binding.rollout_requests(),
        now,
        started: scene.view.started(),
    };
    if let Some(later) = stages::advance(&mut status, &facts) {
        draft.plan.recheck_at(later);
    }
    if is_kept {
        status.template = wanted.revision.clone();
    }
    lead.record(status, is_kept, draft)
}

enum Keeping {
    Done,
    UnderWay,
    Refused,
}

impl<'a> Lead<'a> {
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
            changes: copy.map_or(0, Copy::changes),
        };
        let Some(entry) = status.cluster(name) else {
            return Ok((member, None));
        };
        let is_recorded = (self.binding.rollout()).is_some_and(|it| it.cluster(name).is_some());
        let Some(due) = self.inputs(&entry.revision)? else {
            if is_recorded {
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
        member.ailment = self.ailment(&member, arrived, awaited.clone());
        if let Some(awaited) = awaited.filter(|_| arrived.is_none()) {
            draft.notes.staged(name, awaited);
            return Ok((member, None));
        }
        let source = Source {
            staged: Some(Staged {
                revision: entry.revision.clone(),
                follows: false,
            }),
            earlier: (entry.revision != self.latest.revision).then_some(due),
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
        bundles: impl Iterator<Item = &'b Bundle>,
        draft: &mut Draft,
    ) -> Result<Keeping, Unknown> {
        let owner = ResourceRef {
            uid: Default::default(),
            resource_version: String::new(),
            ..self.binding.spec.resource.clone()
        };
        let (mut seen, mut writes) = (BTreeSet::new(), Vec::new());
        for inputs in bundles.flat_map(Bundle::all) {
            if seen.insert(&inputs.revision) {
                writes.extend(self.store.keep(inputs, &owner)?);
            }
        }
        if let Some(failure) = self.store.refusal(&writes) {
            let cause =
                format!("the hub refuses to keep the new revision in karmada-system: {failure}");
            draft
                .notes
                .failed("every cluster", "RevisionNotKept", cause);
            return Ok(Keeping::Refused);
        }
        if writes.is_empty() {
            return Ok(Keeping::Done);
        }
        draft.plan.writes.extend(writes);
        Ok(Keeping::UnderWay)
    }

    /// Writes the record or, once that stands, deletes the revisions that it has no use for.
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
        if let Some(write) = report::write(self.binding, &status, scene.view.now()) {
            draft.plan.writes.push(write);
        } else if may_delete {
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
