//! What a drain does with each copy in a cluster, as the scheduler itself decides it.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use flotilla_api::{
    Brake, Cluster, DataReport, Dependency, ObjectId, Origin, ResourceBinding, Role, TargetCluster,
    Work, conditions, confirm_command, keys, names,
};
use flotilla_cluster::upkeep;
use flotilla_interpreter::{Interpreter, expected_data, holds_data, may_hold_data};
use flotilla_runtime::{Cause, Failure, Target, Unknown, View};
use flotilla_scheduler::{is_ours, schedule_supposing};
use serde_json::json;

/// So many clusters are named as a copy's destination.
const NAMED: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::commands) struct Survey {
    pub(in crate::commands) is_ready: bool,
    pub(in crate::commands) is_draining: bool,
    pub(in crate::commands) is_paused: bool,
    /// Without the namespaces, which always stay.
    pub(super) copies: BTreeMap<ObjectId, Fate>,
    /// The Works whose fate depends on data that their member has not been asked about.
    pub(super) unasked: Vec<Arc<Work>>,
}

/// What the member has said of the data that depends on its copies, by template.
pub(super) type Findings = BTreeMap<ObjectId, DataReport>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Fate {
    Leaves {
        how: String,
        awaited: String,
    },
    /// It is meant to stay.
    Stays(String),
    /// It ought to leave, and cannot.
    Stuck(String),
    /// It leaves only once a person confirms that.
    Held(String),
}

impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Leaves { how, .. } => f.write_str(how),
            Self::Stays(why) => write!(f, "stays: {why}"),
            Self::Stuck(why) | Self::Held(why) => write!(f, "cannot leave: {why}"),
        }
    }
}

impl Survey {
    pub(super) fn of(name: &str, findings: &Findings, view: View<'_>) -> Result<Self, Unknown> {
        let gone = || Failure::new(Cause::NotFound, format!("Cluster {name} has been deleted"));
        let cluster = view.get::<Cluster>("", name)?.ok_or_else(gone)?;
        let scene = Scene {
            view,
            findings,
            drained: Arc::new(drained(&cluster, view)),
            is_paused: view.hub()?.paused,
        };
        let mut fates = Vec::new();
        for work in view.list::<Work>(&names::execution_namespace(name))? {
            let id = work
                .origin()
                .map_or_else(|| Target::of(&*work).id(), |it| it.template.id());
            if !id.is("", "Namespace") {
                fates.push((id, scene.fate(&work)?, work));
            }
        }
        let mut needs: Vec<(&ObjectId, &Dependency)> = Vec::new();
        for (id, _, work) in fates
            .iter()
            .filter(|(_, fate, _)| !matches!(fate, Fate::Leaves { .. }))
        {
            needs.extend(
                work.origin()
                    .into_iter()
                    .flat_map(Origin::references)
                    .map(|need| (id, need)),
            );
        }
        let held: Vec<_> = (fates.iter())
            .filter(|(_, fate, _)| matches!(fate, Fate::Held(_)))
            .collect();
        let unasked = fates.iter().filter(|(id, fate, work)| {
            matches!(fate, Fate::Leaves { .. } | Fate::Held(_))
                && may_hold_data(work)
                && work.mark().is_none()
                && !findings.contains_key(id)
        });
        let unasked = unasked.map(|(.., work)| work.clone()).collect();
        let mut copies = BTreeMap::new();
        for (id, fate, work) in &fates {
            let parent = needs
                .iter()
                .find(|(_, need)| need.selects(id, &labels(work)));
            let workload = (held.iter()).find(|(_, _, it)| is_a_companion(work, it));
            let fate = match (fate, parent.map(|it| it.0).or(workload.map(|it| &it.0))) {
                (Fate::Leaves { .. }, Some(parent)) => Fate::Stays(format!("{parent} needs it")),
                _ => fate.clone(),
            };
            copies.insert(id.clone(), fate);
        }
        Ok(Self {
            is_ready: cluster.is_ready(),
            is_draining: cluster.is_draining(),
            is_paused: scene.is_paused,
            copies,
            unasked,
        })
    }

    /// The copies that have yet to leave, each with what it is known to wait for.
    pub(in crate::commands) fn leaving(&self) -> BTreeMap<ObjectId, String> {
        let leaving = self.copies.iter().filter_map(|(id, fate)| match fate {
            Fate::Leaves { awaited, .. } => Some((id.clone(), awaited.clone())),
            Fate::Stays(_) | Fate::Stuck(_) | Fate::Held(_) => None,
        });
        leaving.collect()
    }
}

fn drained(cluster: &Cluster, view: View<'_>) -> Cluster {
    let mut drained = cluster.clone();
    upkeep::drain(&mut drained);
    for taint in &mut drained.spec.taints {
        taint
            .time_added
            .get_or_insert_with(|| conditions::whole_seconds(view.now()));
    }
    drained
}

/// A policy's objects without replicas stay for as long as its workloads do.
fn is_a_companion(work: &Work, of: &Work) -> bool {
    work.origin().zip(of.origin()).is_some_and(|(own, other)| {
        own.share.is_none()
            && other.share.is_some()
            && own.policy.is_some()
            && (&own.policy, &own.template.namespace) == (&other.policy, &other.template.namespace)
    })
}

fn labels(work: &Work) -> BTreeMap<String, String> {
    let manifest = work.spec.workload.manifests.first();
    let labels = manifest.map(|manifest| manifest["metadata"]["labels"].clone());
    labels
        .and_then(|labels| serde_json::from_value(labels).ok())
        .unwrap_or_default()
}

struct Scene<'a> {
    view: View<'a>,
    findings: &'a Findings,
    drained: Arc<Cluster>,
    is_paused: bool,
}

impl Scene<'_> {
    fn fate(&self, work: &Work) -> Result<Fate, Unknown> {
        let stuck = |why: &str| -> Result<Fate, Unknown> { Ok(Fate::Stuck(why.to_owned())) };
        let (removal, name) = (work.removal(), self.drained.name());
        if work.is_terminating() && removal.as_ref().is_none_or(|it| it.approved.is_some()) {
            return Ok(self.leaves(work, None, "is being removed".to_owned()));
        }
        let Some(origin) = work.origin() else {
            return stuck("a person wrote this Work for this cluster");
        };
        let id = origin.template.id();
        if holds_data(&id) {
            return Ok(Fate::Stays(
                "it holds data, which is neither moved nor deleted".to_owned(),
            ));
        }
        if work.spec.suspend_dispatching {
            return stuck("its policy suspends dispatching");
        }
        if let Some(held) = (removal.as_ref().filter(|it| it.awaits_confirmation()))
            .and_then(|it| it.why_held(work))
        {
            return Ok(Fate::Held(held));
        }
        let binding = self.view.bindings(&id)?.into_iter().next();
        let template = self.view.spec().template(&id)?.present();
        let is_alive =
            template.is_some_and(|it| *it.uid() == origin.template.uid && !it.is_terminating());
        let leaves = |how: String| -> Result<Fate, Unknown> {
            Ok(self.leaves(work, binding.as_deref(), how))
        };
        if !is_alive || removal.as_ref().is_some_and(|it| !it.reason.is_indirect()) {
            return leaves("is being removed".to_owned());
        }
        if origin.role == Role::Required {
            return leaves("follows the workloads that need it".to_owned());
        }
        let Some(bound) = &binding else {
            return match removal {
                Some(_) => leaves("is being removed".to_owned()),
                None => stuck("it has no binding"),
            };
        };
        let moves_to = |targets: &[TargetCluster]| -> Result<Fate, Unknown> {
            let mut how = destination(targets, bound);
            let is_confirmed = removal
                .as_ref()
                .is_some_and(|it| it.brake == Brake::Confirmed);
            match self.data(work, &id) {
                Some(data) if data.is_clear() => {}
                _ if is_confirmed => {}
                Some(_) if bound.may_leave_data_in(&self.drained) => {
                    how.push_str("; its data stays behind");
                }
                Some(data) => {
                    return Ok(Fate::Held(format!(
                        "it holds data ({data}). To move it without that, set `flotilla.move` in \
                         its policy, or drain with --force and run `{}`",
                        confirm_command(name, &id)
                    )));
                }
                None if bound.may_leave_data_in(&self.drained) => {}
                None => how.push_str(", unless the cluster finds that it holds data"),
            }
            leaves(how)
        };
        let has_us = |targets: &[TargetCluster]| targets.iter().any(|it| it.name == name);
        if !has_us(&bound.spec.clusters)
            && (removal.is_some() || bound.is_decided())
            && !bound.spec.clusters.is_empty()
        {
            return moves_to(&bound.spec.clusters);
        }
        if !is_ours(bound) {
            return stuck("no policy claims it, or Flotilla does not schedule it");
        }
        let outcome = schedule_supposing(self.view, bound.clone(), &self.drained)?;
        if !has_us(&outcome.clusters) {
            return moves_to(&outcome.clusters);
        }
        if self.has_finished(work, origin)? {
            return Ok(Fate::Stays(
                "it has finished, and is not run again".to_owned(),
            ));
        }
        let taint = self
            .drained
            .spec
            .taints
            .iter()
            .find(|it| it.key == keys::TAINT_DRAINING);
        let mut tolerations = bound
            .spec
            .placement
            .iter()
            .flat_map(|it| &it.cluster_tolerations);
        let toleration = tolerations.find(|it| taint.is_some_and(|taint| it.tolerates(taint)));
        match toleration.map(|it| it.toleration_seconds) {
            Some(None) => stuck("its policy tolerates the drain"),
            Some(Some(seconds)) if outcome.recheck.is_some() => leaves(format!(
                "moves once it has tolerated the drain for {seconds} s"
            )),
            _ if outcome.decision.note.is_empty() => stuck("no other cluster can take its place"),
            _ => stuck(&outcome.decision.note),
        }
    }

    /// `None` if only the member could tell, and it has not.
    fn data(&self, work: &Work, id: &ObjectId) -> Option<DataReport> {
        let answered = work
            .removal()
            .and_then(|mark| work.answer_to(&mark).cloned());
        answered
            .or_else(|| self.findings.get(id).cloned())
            .or_else(|| {
                let manifest = work.spec.workload.manifests.first();
                let expected = manifest
                    .map(|it| expected_data(it, None))
                    .unwrap_or_default();
                (!expected.is_clear() || !may_hold_data(work)).then_some(expected)
            })
    }

    fn leaves(&self, work: &Work, binding: Option<&ResourceBinding>, how: String) -> Fate {
        let said = binding
            .and_then(|it| it.status.as_ref())
            .map(|it| it.conditions.as_slice());
        let moving = conditions::find(said.unwrap_or_default(), conditions::MOVING);
        let applied = conditions::find(work.conditions(), conditions::APPLIED)
            .filter(|applied| work.is_terminating() && applied.status != "True");
        let awaited = match moving.or(applied) {
            _ if self.is_paused => "writes to members are paused: run `flotilla resume`".to_owned(),
            Some(condition) => condition.message.clone(),
            None => String::new(),
        };
        Fate::Leaves { how, awaited }
    }

    fn has_finished(&self, work: &Work, origin: &Origin) -> Result<bool, Unknown> {
        let rules = self
            .view
            .rules(&origin.template.api_version, &origin.template.kind)?;
        let reported = work
            .status
            .as_ref()
            .and_then(|it| it.manifest_statuses.first());
        let copy = json!({"status": reported.and_then(|it| it.status.as_ref())});
        Ok(Interpreter::new(rules).is_finished(&copy))
    }
}

fn destination(targets: &[TargetCluster], binding: &ResourceBinding) -> String {
    let named: Vec<&str> = targets
        .iter()
        .take(NAMED)
        .map(|it| it.name.as_str())
        .collect();
    let place = match targets.len().saturating_sub(NAMED) {
        _ if targets.is_empty() => return "is being removed".to_owned(),
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    };
    if binding.spec.preserve_resources_on_deletion {
        format!("moves to {place}; its policy leaves this copy running too")
    } else {
        format!("moves to {place}")
    }
}
