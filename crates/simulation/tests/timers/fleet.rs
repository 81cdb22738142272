//! A hub and three members on the model, with Flotilla's controllers and a stand-in for Kubernetes'.

use std::sync::Arc;

use flotilla_api::{Site, Target, names};
use flotilla_model::{
    Cascade, FOREGROUND, Host, Model, Process, Response, Restless, is_terminating, remove_finalizer,
};
use flotilla_runtime::{Cause, Controller, Failure, Write};
use jiff::SignedDuration;
use serde_json::{Value, json};

pub(crate) const NAMESPACE: &str = "shop";
pub(crate) const CLUSTERS: [&str; 3] = ["cluster1", "cluster2", "cluster3"];
/// Longer than every hold, and than the brake remembers a removal.
const LONG: SignedDuration = SignedDuration::from_mins(15);

/// The kinds that the members serve.
const KINDS: [(&str, &str); 6] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("v1", "ConfigMap"),
    ("v1", "PersistentVolumeClaim"),
    ("v1", "Secret"),
    ("v1", "Service"),
];

pub(crate) struct Fleet {
    pub(crate) servers: Servers,
    controllers: Process,
}

pub(crate) struct Servers {
    pub(crate) model: Model,
    /// This member's quota refuses every object of the kind `full_of`.
    pub(crate) full: Option<&'static str>,
    pub(crate) full_of: &'static str,
    /// The pods of a copy that is being deleted do not stop.
    pub(crate) are_pods_stuck: bool,
}

impl Host for Servers {
    type Error = Restless;

    fn model(&mut self) -> &mut Model {
        &mut self.model
    }

    fn write(&mut self, write: &Write) -> Result<Response, Restless> {
        let target = &write.target;
        let is_full = self.full.is_some_and(|it| target.site == Site::member(it));
        Ok(match is_full && target.kind.name() == self.full_of {
            true => Err(Failure::new(Cause::Forbidden, "exceeded quota")),
            false => self.model.perform(target, &write.action),
        })
    }
}

impl Fleet {
    /// Returns once these objects have been on the hub for a minute.
    pub(crate) fn running(objects: impl IntoIterator<Item = Value>) -> Self {
        let mut model = Model::default();
        model.put(namespace(NAMESPACE));
        let mut fleet = Self {
            controllers: start(&model),
            servers: Servers {
                model,
                full: None,
                full_of: "Deployment",
                are_pods_stuck: false,
            },
        };
        CLUSTERS.into_iter().for_each(|name| fleet.join(name));
        objects.into_iter().for_each(|it| fleet.create(it));
        fleet.pass(SignedDuration::from_mins(1));
        fleet
    }

    pub(crate) fn join(&mut self, name: &str) {
        let model = &mut self.servers.model;
        let apis = ["apps/v1", "v1"].map(|version| {
            let kinds = KINDS.iter().filter(|it| it.0 == version);
            let resources = kinds.map(|(_, kind)| json!({"name": model.serve(version, kind, true).plural(), "kind": kind}));
            json!({"groupVersion": version, "resources": Value::from_iter(resources)})
        });
        let ready = json!({"type": "Ready", "status": "True", "reason": "ClusterReady", "message": "", "lastTransitionTime": model.now - LONG});
        model.put(json!({
            "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": name},
            "spec": {"syncMode": "Push"}, "status": {"conditions": [ready], "apiEnablements": apis},
        }));
        model.put(namespace(&names::execution_namespace(name)));
        for held in [NAMESPACE, "kube-system"] {
            model.put_in(&Site::member(name), namespace(held));
        }
    }

    pub(crate) fn create(&mut self, mut object: Value) {
        object["metadata"]["namespace"] = NAMESPACE.into();
        let text = |pointer| {
            object
                .pointer(pointer)
                .and_then(Value::as_str)
                .expect(pointer)
        };
        let kind = self
            .servers
            .model
            .serve(text("/apiVersion"), text("/kind"), true);
        let target = Target::new(Site::Hub, &kind, NAMESPACE, text("/metadata/name"));
        self.servers
            .model
            .create(&target, object)
            .expect("its name is free");
    }

    pub(crate) fn edit(&mut self, kind: &str, name: &str, change: impl FnOnce(&mut Value)) {
        let target = self.on_the_hub(kind, name);
        self.servers.model.edit(&target, change);
    }

    /// An edit under the field manager of `kubectl apply`.
    pub(crate) fn apply(&mut self, kind: &str, name: &str, change: impl FnOnce(&mut Value)) {
        let target = self.on_the_hub(kind, name);
        (self.servers.model).edit_as("kubectl-client-side-apply", &target, change);
    }

    pub(crate) fn delete(&mut self, kind: &str, name: &str) {
        let target = self.on_the_hub(kind, name);
        self.servers.model.delete(&target, Cascade::Background);
    }

    /// Deletes the Works of one cluster, if it has any.
    pub(crate) fn delete_work_in(&mut self, cluster: &str) {
        let (model, home) = (&mut self.servers.model, names::execution_namespace(cluster));
        let works = model.all().map(|(at, _)| at.clone());
        let works = works.filter(|at| at.kind.name() == "Work" && at.namespace == home);
        for work in works.collect::<Vec<_>>() {
            model.delete(&work, Cascade::Background);
        }
    }

    /// Changes the clusters and weights of the policy `web`.
    pub(crate) fn place(&mut self, weights: &[(&str, i64)]) {
        self.edit("PropagationPolicy", "web", |it| {
            it["spec"]["placement"] = placement(weights)
        });
    }

    /// Lets every timer run out, under these controllers and then under ones that remember nothing.
    pub(crate) fn pass_a_long_time(&mut self) {
        self.pass(LONG);
        self.restart();
        self.pass(LONG);
    }

    pub(crate) fn restart(&mut self) {
        self.controllers = start(&self.servers.model);
    }

    /// No edit of a policy or a template reaches a binding until the next restart.
    pub(crate) fn restart_without_the_detector(&mut self) {
        let rest = controllers().into_iter().skip(1).flatten();
        self.controllers = Process::start(rest.collect(), &self.servers.model);
    }

    pub(crate) fn pass(&mut self, time: SignedDuration) {
        let end = self.servers.model.now + time;
        loop {
            self.controllers
                .run(&mut self.servers)
                .expect("the controllers come to rest");
            let version = self.servers.model.version();
            self.servers.play_kubernetes();
            match self.controllers.next_timer().filter(|due| *due <= end) {
                _ if self.servers.model.version() != version => {}
                Some(due) => self.servers.model.now = due,
                None => return self.servers.model.now = end,
            }
        }
    }

    /// The objects of a kind in one member.
    pub(crate) fn copies(&self, cluster: &str, kind: &str) -> Vec<&Value> {
        let all = self.servers.model.all();
        let found =
            all.filter(|(at, _)| at.site == Site::member(cluster) && at.kind.name() == kind);
        found.map(|(_, stored)| &stored.value).collect()
    }

    /// The replicas of the one workload of a kind in each member, if it is there.
    pub(crate) fn replicas(&self, kind: &str) -> [Option<i64>; 3] {
        CLUSTERS.map(|it| self.copies(it, kind).first()?["spec"]["replicas"].as_i64())
    }

    /// How many objects of a kind each member has.
    pub(crate) fn counts(&self, kind: &str) -> [usize; 3] {
        CLUSTERS.map(|it| self.copies(it, kind).len())
    }

    pub(crate) fn object(&self, kind: &str, name: &str) -> &Value {
        let found = self.servers.model.get(&self.on_the_hub(kind, name));
        found.expect("it was just found")
    }

    /// The first whose name starts so, since that of a Work ends in a hash.
    #[track_caller]
    fn on_the_hub(&self, kind: &str, name: &str) -> Target {
        let mut all = self.servers.model.all().map(|(at, _)| at);
        let found = all
            .find(|at| at.site == Site::Hub && at.kind.name() == kind && at.name.starts_with(name));
        found.expect("the hub has it").clone()
    }
}

/// By role, the detector first.
pub(crate) fn controllers() -> Vec<Vec<Arc<dyn Controller>>> {
    vec![
        flotilla_detector::controllers(Default::default()),
        flotilla_scheduler::controllers(),
        flotilla_binding::controllers(Default::default()),
        flotilla_rollout::controllers(),
        flotilla_execution::controllers(),
        flotilla_status::controllers(),
    ]
}

fn start(model: &Model) -> Process {
    Process::start(controllers().concat(), model)
}

impl Servers {
    /// Collects garbage, turns pods ready, and gives a StatefulSet its claims.
    pub(crate) fn play_kubernetes(&mut self) {
        let all = Vec::from_iter(self.model.all().map(|(at, it)| (at.clone(), it.clone())));
        let exists = |uid: &Value| {
            all.iter()
                .any(|(_, it)| it.value["metadata"]["uid"] == *uid)
        };
        for (at, stored) in &all {
            let (object, owner) = (
                &stored.value,
                &stored.value["metadata"]["ownerReferences"][0],
            );
            if is_terminating(object) {
                if !self.are_pods_stuck {
                    self.model.edit(at, |it| remove_finalizer(it, FOREGROUND));
                }
            } else if owner.is_object() && !exists(&owner["uid"]) {
                self.model.delete(at, Cascade::Background);
            } else if at.site != Site::Hub && object["spec"]["replicas"].is_number() {
                self.run_pods(at, object);
            }
        }
    }

    fn run_pods(&mut self, at: &Target, workload: &Value) {
        let count = &workload["spec"]["replicas"];
        let status = json!({
            "observedGeneration": workload["metadata"]["generation"], "replicas": count,
            "updatedReplicas": count, "readyReplicas": count, "availableReplicas": count,
        });
        self.model.edit(at, |it| it["status"] = status);
        if workload["spec"]["volumeClaimTemplates"].is_array() {
            let claims = self.model.serve("v1", "PersistentVolumeClaim", true);
            for ordinal in 0..count.as_i64().unwrap_or_default() {
                let name = format!("data-{}-{ordinal}", at.name);
                let target = Target::new(at.site.clone(), &claims, NAMESPACE, &name);
                if self.model.get(&target).is_none() {
                    let claim = object("PersistentVolumeClaim", &name);
                    self.model.create(&target, claim).expect("its name is free");
                }
            }
        }
    }
}

fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub(crate) fn object(kind: &str, name: &str) -> Value {
    let (version, _) = KINDS
        .iter()
        .find(|it| it.1 == kind)
        .expect("a kind that is served");
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}})
}

/// A Deployment, or a StatefulSet with a claim for each pod, named `web`.
pub(crate) fn workload(kind: &str, replicas: i64) -> Value {
    let labels = json!({"app": "web"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "app:1"}]}});
    let mut workload = object(kind, "web");
    workload["spec"] =
        json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": pod});
    if kind == "StatefulSet" {
        workload["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}}]);
    }
    workload
}

/// The policy `web`, for every object of these kinds, with `more` added to its spec.
pub(crate) fn policy(kinds: &[&str], weights: &[(&str, i64)], mut more: Value) -> Value {
    let selector =
        |kind: &&str| json!({"apiVersion": object(kind, "")["apiVersion"], "kind": kind});
    more["resourceSelectors"] = kinds.iter().map(selector).collect();
    more["placement"] = placement(weights);
    json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"name": "web"}, "spec": more})
}

pub(crate) fn placement(weights: &[(&str, i64)]) -> Value {
    let rule = |(name, weight): &(&str, i64)| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight});
    json!({
        "clusterAffinity": {"clusterNames": Value::from_iter(weights.iter().map(|it| it.0))},
        "replicaScheduling": {
            "replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted",
            "weightPreference": {"staticWeightList": Value::from_iter(weights.iter().map(rule))},
        },
    })
}
