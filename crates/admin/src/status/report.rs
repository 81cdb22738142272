//! The state of the fleet, with whatever needs a person first. It is also what `-o json` prints.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::conditions::{
    self, DELETIONS_HELD, HUB_BEHIND, NO_RESTORE_PROTECTION, READY, STRAYS,
};
use flotilla_api::{Cluster, Health, Obstacle, Progress, ResourceBinding, SyncMode};
use jiff::Timestamp;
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
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub state: State,
    #[serde(flatten)]
    pub obstacle: Option<Obstacle>,
    pub clusters: BTreeMap<String, Part>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Stalled,
    Underway,
    Healthy,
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
        let mut workloads: Vec<Workload> = (bindings.iter())
            .map(|binding| Workload::new(binding, &down, now))
            .collect();
        if !only.is_empty() {
            workloads.retain_mut(|workload| {
                workload.clusters.retain(|name, _| only.contains(name));
                !workload.clusters.is_empty()
            });
        }
        workloads.sort_by_cached_key(|it| {
            let has_replicas = it.clusters.values().any(|part| part.replicas.is_some());
            (
                it.state,
                !has_replicas,
                it.namespace.clone(),
                it.name.clone(),
            )
        });
        let mut clusters: Vec<Member> = clusters.iter().map(Member::new).collect();
        clusters.sort_by_key(|member| (member.ready, member.notes.is_empty()));
        Self {
            warnings: Vec::new(),
            clusters,
            workloads,
        }
    }
}

impl Member {
    fn new(cluster: &Cluster) -> Self {
        let (all, status) = (cluster.conditions(), cluster.status.as_ref());
        let nodes = status
            .and_then(|it| it.node_summary.clone())
            .unwrap_or_default();
        let mut notes = Vec::new();
        if !cluster.is_ready() {
            let ready = conditions::find(all, READY);
            notes.push(
                ready
                    .map_or("NeverProbed", |it| it.reason.as_str())
                    .to_owned(),
            );
        }
        for type_ in [DELETIONS_HELD, HUB_BEHIND, STRAYS, NO_RESTORE_PROTECTION] {
            notes.extend(conditions::is_true(all, type_).then(|| type_.to_owned()));
        }
        for taint in &cluster.spec.taints {
            let key = taint.key.trim_start_matches("cluster.karmada.io/");
            notes.push(format!("taint {key}"));
        }
        Self {
            name: cluster.name().to_owned(),
            mode: cluster.spec.sync_mode,
            ready: cluster.is_ready(),
            version: status
                .map(|it| it.kubernetes_version.clone())
                .unwrap_or_default(),
            ready_nodes: nodes.ready_num,
            nodes: nodes.total_num,
            notes,
        }
    }
}

impl Workload {
    fn new(binding: &ResourceBinding, down: &BTreeSet<&str>, now: Timestamp) -> Self {
        let (spec, template) = (&binding.spec, &binding.spec.resource);
        let required = spec.required_by.iter().flat_map(|parent| &parent.clusters);
        let mut clusters = BTreeMap::new();
        let part = |state, replicas| Part {
            state,
            replicas,
            ready_replicas: None,
        };
        for target in required {
            clusters.insert(target.name.clone(), part(PartState::Pending, None));
        }
        for target in &spec.clusters {
            let is_counted = spec.replicas > 0 || replicas::ready(&template.kind, None).is_some();
            let share = is_counted.then_some(i64::from(target.replicas));
            clusters.insert(target.name.clone(), part(PartState::Pending, share));
        }
        for reported in binding.status.iter().flat_map(|it| &it.aggregated_status) {
            let found = clusters.entry(reported.cluster_name.clone());
            let found = found.or_insert(part(PartState::Leaving, None));
            if found.state == PartState::Pending && reported.applied {
                found.ready_replicas = replicas::ready(&template.kind, reported.status.as_ref());
                found.state = match reported.health {
                    Health::Healthy => PartState::Healthy,
                    Health::Unhealthy => PartState::Unhealthy,
                    Health::Unknown => PartState::Unknown,
                };
            }
        }
        for (name, found) in &mut clusters {
            if down.contains(name.as_str()) {
                *found = part(PartState::Unknown, found.replicas);
            }
        }
        let (state, obstacle) = match binding.progress(now) {
            Progress::Well => (State::Healthy, None),
            Progress::Underway(obstacle) => (State::Underway, Some(obstacle)),
            Progress::Stalled(obstacle) => (State::Stalled, Some(obstacle)),
        };
        Self {
            api_version: template.api_version.clone(),
            kind: template.kind.clone(),
            namespace: template.namespace.clone(),
            name: template.name.clone(),
            state,
            obstacle,
            clusters,
        }
    }
}
