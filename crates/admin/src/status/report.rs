//! The state of the fleet, with whatever needs a person first. It is also what `-o json` prints.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{
    Cluster, Health, ObjectId, Problem, Reason, ResourceBinding, Severity, State, SyncMode,
};
use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;

use crate::replicas;

#[derive(Serialize)]
pub struct Report {
    pub warnings: Vec<&'static str>,
    pub clusters: Vec<Member>,
    pub workloads: Vec<Workload>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub name: String,
    pub mode: SyncMode,
    pub ready: bool,
    pub version: String,
    pub ready_nodes: i32,
    pub nodes: i32,
    /// Why it is not Ready, the conditions that need a person, and its taints.
    pub notes: Vec<String>,
    /// Such as `east is unreachable`, unless it is Ready.
    #[serde(skip)]
    pub outage: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    #[serde(flatten)]
    pub summary: Summary,
    pub clusters: BTreeMap<String, Part>,
    #[serde(skip)]
    pub id: ObjectId,
    #[serde(skip)]
    pub worst: Option<Problem>,
}

/// A workload's state as programs read it, which is the one that the metrics count.
#[derive(Serialize)]
pub struct Summary {
    pub state: Severity,
    /// Present if `flotilla explain` judges it more finely.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    #[serde(flatten)]
    pub cause: Option<Cause>,
}

#[derive(Serialize)]
pub struct Cause {
    pub reason: Reason,
    pub message: String,
    pub since: Timestamp,
}

/// One cluster's part of a workload.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    pub state: PartState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum PartState {
    Healthy,
    Unhealthy,
    /// It is serving, but not at the template's latest version.
    Outdated,
    Pending,
    Leaving,
    Unknown,
}

impl Report {
    /// Given `only`, it leaves out other clusters' parts, and workloads that are only elsewhere.
    pub fn new(
        clusters: &[Cluster],
        bindings: &[ResourceBinding],
        only: &[String],
        now: Timestamp,
    ) -> Self {
        let down: BTreeSet<&str> = (clusters.iter())
            .filter(|cluster| !cluster.is_ready())
            .map(Cluster::name)
            .collect();
        let key = |it: &ResourceBinding| (it.namespace().unwrap_or_default(), it.name_any());
        let by_name: BTreeMap<_, _> = bindings.iter().map(|it| (key(it), it)).collect();
        let other = |space: &str, name: &str| by_name.get(&(space.into(), name.into())).copied();
        let mut workloads: Vec<Workload> = (bindings.iter())
            .map(|it| Workload::new(it, &State::of_binding(it, now, other), &down))
            .collect();
        if !only.is_empty() {
            workloads.retain_mut(|workload| {
                workload.clusters.retain(|name, _| only.contains(name));
                !workload.clusters.is_empty()
            });
        }
        workloads.sort_by_cached_key(|it| {
            let has_replicas = it.clusters.values().any(|part| part.replicas.is_some());
            let name = (it.namespace.clone(), it.name.clone());
            (Reverse(it.severity()), !has_replicas, name)
        });
        let mut clusters: Vec<Member> = clusters.iter().map(|it| Member::new(it, now)).collect();
        clusters.sort_by_key(|member| (member.ready, member.notes.is_empty()));
        Self {
            warnings: Vec::new(),
            clusters,
            workloads,
        }
    }
}

impl Member {
    fn new(cluster: &Cluster, now: Timestamp) -> Self {
        let status = cluster.status.clone().unwrap_or_default();
        let nodes = status.node_summary.unwrap_or_default();
        let problems = State::of_cluster(cluster, now).problems;
        let mut notes: Vec<String> = problems.iter().map(|it| it.reason.to_string()).collect();
        for taint in &cluster.spec.taints {
            let key = taint.key.trim_start_matches("cluster.karmada.io/");
            notes.push(format!("taint {key}"));
        }
        Self {
            name: cluster.name().to_owned(),
            mode: cluster.spec.sync_mode,
            ready: cluster.is_ready(),
            version: status.kubernetes_version,
            ready_nodes: nodes.ready_num,
            nodes: nodes.total_num,
            notes,
            outage: (!cluster.is_ready()).then(|| cluster.outage()),
        }
    }
}

impl Workload {
    fn new(binding: &ResourceBinding, state: &State, down: &BTreeSet<&str>) -> Self {
        let template = &binding.spec.resource;
        Self {
            api_version: template.api_version.clone(),
            kind: template.kind.clone(),
            namespace: template.namespace.clone(),
            name: template.name.clone(),
            summary: Summary::of(state),
            clusters: parts(binding, down),
            id: template.id(),
            worst: state.worst().cloned(),
        }
    }

    pub fn severity(&self) -> Severity {
        self.summary.severity.unwrap_or(self.summary.state)
    }

    /// Whether any of its copies is known to do its job, at whichever version.
    pub fn is_serving(&self) -> bool {
        self.clusters.values().any(Part::is_serving)
    }
}

impl Summary {
    fn of(state: &State) -> Self {
        let counted = state.counted();
        let coarse = match state.stall() {
            Some(_) => Severity::Stalled,
            None => counted.map_or(Severity::Healthy, |it| it.severity),
        };
        Self {
            state: coarse,
            severity: Some(state.severity()).filter(|it| *it != coarse),
            cause: counted.and_then(|problem| {
                Some(Cause {
                    reason: problem.category.clone()?,
                    message: problem.located(),
                    since: problem.since,
                })
            }),
        }
    }
}

impl Part {
    pub fn is_serving(&self) -> bool {
        matches!(self.state, PartState::Healthy | PartState::Outdated)
            || self.ready_replicas > Some(0)
    }
}

fn parts(binding: &ResourceBinding, down: &BTreeSet<&str>) -> BTreeMap<String, Part> {
    let (spec, kind) = (&binding.spec, &binding.spec.resource.kind);
    let part = |state, replicas| Part {
        state,
        replicas,
        ready_replicas: None,
    };
    let mut parts = BTreeMap::new();
    for target in spec.required_by.iter().flat_map(|parent| &parent.clusters) {
        parts.insert(target.name.clone(), part(PartState::Pending, None));
    }
    let is_counted = spec.replicas > 0 || replicas::ready(kind, None).is_some();
    for target in &spec.clusters {
        let share = is_counted.then_some(i64::from(target.replicas));
        parts.insert(target.name.clone(), part(PartState::Pending, share));
    }
    for report in binding.reports() {
        let found = parts.entry(report.cluster_name.clone());
        let found = found.or_insert(part(PartState::Leaving, None));
        found.state = match report.health {
            _ if found.state == PartState::Leaving => continue,
            _ if binding.serves_previous_version(report) => PartState::Outdated,
            _ if !report.applied => continue,
            Health::Healthy => PartState::Healthy,
            Health::Unhealthy => PartState::Unhealthy,
            Health::Unknown => PartState::Unknown,
        };
        found.ready_replicas = replicas::ready(kind, report.status.as_ref());
    }
    for (name, found) in &mut parts {
        if down.contains(name.as_str()) {
            *found = part(PartState::Unknown, found.replicas);
        }
    }
    parts
}
