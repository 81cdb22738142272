//! The servers of a history, and what is true of its members whatever the servers say.

use std::sync::Arc;

use flotilla_api::conditions::whole_seconds;
use flotilla_api::{
    PropagationPolicy, ResourceBinding, ResourceInterpreterCustomization, Work, names,
};
use flotilla_model::{Model, is_terminating};
use flotilla_runtime::{Feed, Kind, Site, Target};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::manifests::{self, CLUSTER_LABEL};
use crate::objects::{JOB_CLUSTER, NAMESPACE, NEIGHBOURS_CLUSTERS, Objects};
use crate::sabotage::Sabotage;
use crate::setup::{CLUSTERS, Setup, Weights, Workload};

#[derive(Clone)]
pub(crate) struct Fleet {
    pub(crate) setup: Setup,
    pub(crate) sabotage: Sabotage,
    pub(crate) objects: Arc<Objects>,
    pub(crate) model: Model,
    pub(crate) members: [Member; 3],
    /// What the user last gave the policy of `web`.
    pub(crate) weights: Weights,
    pub(crate) has_stages: bool,
    pub(crate) trace: Option<Vec<String>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Member {
    /// The pods of `web` that are really ready.
    pub(crate) pods: i64,
    /// How many claims the copy of `web` uses.
    pub(crate) claims_used: usize,
    pub(crate) is_full: bool,
    /// The hub and the member cannot reach each other.
    pub(crate) is_down: bool,
    pub(crate) is_behind_a_gateway: bool,
}

impl Fleet {
    /// A hub after `init` and `join`, with everything but `web` and its policy.
    pub(crate) fn new(setup: Setup, sabotage: Sabotage) -> Self {
        let mut fleet = Self {
            setup,
            sabotage,
            objects: Arc::new(Objects::of(&setup)),
            model: Model::default(),
            members: Default::default(),
            weights: setup.weights,
            has_stages: setup.stages.is_some(),
            trace: None,
        };
        fleet.join_clusters();
        fleet.add_other_objects();
        fleet
    }

    fn join_clusters(&mut self) {
        let objects = self.objects.clone();
        let kinds = objects.all().map(|it| &it.template.kind);
        let mut kinds: Vec<Kind> = kinds.chain([&objects.claim_kind]).cloned().collect();
        kinds.push(namespaces());
        kinds.dedup();
        let api = |kind: &Kind| json!({"groupVersion": kind.api_version(), "resources": [{"name": kind.plural(), "kind": kind.name()}]});
        let apis: Value = kinds.iter().map(api).collect();
        self.model.set_catalog(kinds.into_iter().collect());
        let ready = readiness(true, self.model.now - SignedDuration::from_hours(1));
        for (cluster, name) in CLUSTERS.into_iter().enumerate() {
            let mode = if self.setup.pull == Some(cluster) {
                "Pull"
            } else {
                "Push"
            };
            let at = &objects.clusters[cluster];
            self.create(at, json!({"spec": {"syncMode": mode}}));
            self.model.edit(at, |it| {
                it["status"] = json!({"conditions": [ready], "apiEnablements": apis});
                if NEIGHBOURS_CLUSTERS.contains(&cluster) {
                    it["metadata"]["labels"] = json!({CLUSTER_LABEL: "true"});
                }
            });
            self.create_namespace(&names::execution_namespace(name));
            let default = Target::new(Site::member(name), &namespaces(), "", NAMESPACE);
            self.create(&default, json!({}));
        }
        self.create_namespace(names::CLUSTER_NAMESPACE);
        self.create_namespace(NAMESPACE);
    }

    fn add_other_objects(&mut self) {
        let (objects, setup) = (self.objects.clone(), self.setup);
        let kind = &objects.web.template.kind;
        if setup.workload == Workload::Scripted {
            let name = format!("{}.{}", kind.plural(), kind.group());
            for site in CLUSTERS.map(Site::member).into_iter().chain([Site::Hub]) {
                let at = Target::new(site, &Feed::definitions().kind, "", &name);
                self.create(&at, manifests::definition(kind));
            }
            let at = Target::hub::<ResourceInterpreterCustomization>("", &name);
            self.create(&at, manifests::scripts(kind));
        }
        if setup.has_a_broad_policy {
            let mut spec = manifests::policy(&setup, kind, [1; 3], self.sabotage);
            spec["resourceSelectors"] = manifests::selector(kind);
            spec["propagateDeps"] = false.into();
            self.create(&objects.broad_policy, json!({"spec": spec}));
        }
        if setup.has_dependency {
            self.create(
                &objects.dependency.template,
                json!({"data": {"key": "value"}}),
            );
        }
        if let Some(first) = objects.neighbours.first() {
            self.create_namespace(&first.template.namespace);
            let labelled = json!({"labelSelector": {"matchLabels": {CLUSTER_LABEL: "true"}}});
            self.create_policy_for(&first.template, labelled);
        }
        for neighbour in &objects.neighbours {
            self.create(&neighbour.template, manifests::small_workload(0));
        }
        if let Some(job) = &objects.job {
            self.create_policy_for(
                &job.template,
                json!({"clusterNames": [CLUSTERS[JOB_CLUSTER]]}),
            );
            self.create(&job.template, manifests::job(0));
        }
    }

    fn create_policy_for(&mut self, template: &Target, affinity: Value) {
        let at = Target::hub::<PropagationPolicy>(&template.namespace, template.kind.plural());
        self.create(&at, manifests::duplicating_policy(&template.kind, affinity));
    }

    fn create_namespace(&mut self, name: &str) {
        self.create(&Target::new(Site::Hub, &namespaces(), "", name), json!({}));
    }

    pub(crate) fn create(&mut self, target: &Target, object: Value) {
        self.model.create(target, object).expect("its name is free");
    }

    pub(crate) fn get(&self, target: &Target) -> Option<&Value> {
        self.model.get(target)
    }

    /// An object that is not being deleted.
    pub(crate) fn living(&self, target: &Target) -> Option<&Value> {
        self.get(target).filter(|object| !is_terminating(object))
    }

    pub(crate) fn template(&self) -> Option<&Value> {
        self.get(&self.objects.web.template)
    }

    pub(crate) fn copy(&self, cluster: usize) -> Option<&Value> {
        self.get(&self.objects.web.copies[cluster])
    }

    pub(crate) fn binding(&self) -> Option<Arc<ResourceBinding>> {
        let at = &self.objects.web.binding;
        self.living(at)?;
        self.model
            .stored(at)
            .ok()?
            .whole(&at.kind)
            .ok()?
            .typed()
            .ok()
    }

    pub(crate) fn work(&self, target: &Target) -> Option<Work> {
        Work::deserialize(self.get(target)?).ok()
    }

    /// The Works of one cluster.
    pub(crate) fn works(&self, cluster: usize) -> impl Iterator<Item = Work> {
        let all = self.objects.all();
        all.filter_map(move |placed| self.work(&placed.works[cluster]))
    }

    pub(crate) fn ready_pods(&self) -> i64 {
        self.members.iter().map(|member| member.pods).sum()
    }

    pub(crate) fn note(&mut self, line: impl FnOnce() -> String) {
        let second = self.model.now.as_second() % 100_000;
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{second:>4}s {}", line()));
        }
    }
}

fn namespaces() -> Kind {
    Kind::new("v1", "Namespace", "namespaces", false)
}

/// A Cluster's condition.
pub(crate) fn readiness(is_ready: bool, now: Timestamp) -> Value {
    let status = if is_ready { "True" } else { "False" };
    json!({"type": "Ready", "status": status, "reason": "Probed", "message": "", "lastTransitionTime": whole_seconds(now)})
}
