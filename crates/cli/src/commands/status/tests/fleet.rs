//! A hub and three members in memory, with two Deployments that share a ConfigMap, and the four
//! ways to ask how they are doing.

use std::collections::BTreeSet;

use flotilla_admin::status::{Report, Workload};
use flotilla_api::{Cluster, ResourceBinding, names};
use flotilla_explain::{Error, Explanation, Observed};
use flotilla_model::{Cascade, Host, Model, Process, Response, Restless};
use flotilla_runtime::{Cause, Failure, Metrics, Site, Target, Typed, Write};
use flotilla_server::{Role, take_census};
use jiff::SignedDuration;
use prometheus_client::registry::Registry;
use serde_json::{Value, json};

pub(super) const CLUSTERS: [&str; 3] = ["east", "north", "west"];
/// An image whose pods show that it cannot be pulled.
pub(super) const UNPULLABLE: &str = "unpullable";
/// An image whose pods never turn ready, and show no fault.
pub(super) const SLOW: &str = "slow";
const POLICY: &str = "policy.karmada.io/v1alpha1";

/// Who asks for an explanation, and so what may be read for it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Asker {
    Administrator,
    WithoutMembers,
    Tenant,
}

pub(super) struct Fleet {
    pub(super) servers: Servers,
    process: Process,
}

pub(super) struct Servers {
    pub(super) model: Model,
    /// The members in which a quota refuses every write of a Deployment.
    pub(super) full: BTreeSet<&'static str>,
}

impl Host for Servers {
    type Error = Restless;

    fn model(&mut self) -> &mut Model {
        &mut self.model
    }

    fn write(&mut self, write: &Write) -> Result<Response, Restless> {
        let target = &write.target;
        let is_full = self.full.iter().any(|it| Site::member(it) == target.site);
        Ok(match is_full && target.kind.name() == "Deployment" {
            true => Err(Failure::new(Cause::Forbidden, "exceeded quota: small")),
            false => self.model.perform(target, &write.action),
        })
    }
}

pub(super) fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": "shop", "name": name}, "spec": spec})
}

pub(super) fn deployment(name: &str) -> Value {
    let labels = json!({"app": name});
    let container = json!({"name": "app", "image": "app:0", "envFrom": [{"configMapRef": {"name": "settings"}}]});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec = json!({"replicas": 3, "selector": {"matchLabels": labels}, "template": pod});
    object("apps/v1", "Deployment", name, spec)
}

pub(super) fn settings() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": "settings"}, "data": {"mode": "0"}})
}

/// Sends one Deployment, and what it needs, to every cluster.
pub(super) fn policy(name: &str, rollout: Option<Value>) -> Value {
    let selector = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    let mut spec = json!({"resourceSelectors": [selector], "propagateDeps": true, "placement": {}});
    if let Some(rollout) = rollout {
        spec["flotilla"] = json!({"rollout": rollout});
    }
    object(POLICY, "PropagationPolicy", name, spec)
}

/// A canary in east, and then the rest.
pub(super) fn stages(approval: &str, on_failure: &str) -> Value {
    let canary = json!({"name": "canary", "targetCluster": {"clusterNames": ["east"]}});
    let rest = json!({"name": "rest", "approval": approval});
    json!({"stages": [canary, rest], "onFailure": on_failure, "progressDeadlineSeconds": 120})
}

pub(super) fn broken_override() -> Value {
    let step = json!({"path": "/spec/nothing", "operator": "replace", "value": 1});
    let rule =
        json!({"targetCluster": {"clusterNames": ["west"]}, "overriders": {"plaintext": [step]}});
    let selector = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"resourceSelectors": [selector], "overrideRules": [rule]});
    object(POLICY, "OverridePolicy", "broken", spec)
}

impl Fleet {
    /// `web` and `cart` are created, and no controller has seen them yet.
    pub(super) fn new(rollout_of_web: Option<Value>) -> Self {
        let mut model = Model::default();
        let namespace = |name: &str| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        model.put(namespace("shop"));
        for name in CLUSTERS {
            model.put(json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": name}, "spec": {"syncMode": "Push"}}));
            model.put(namespace(&names::execution_namespace(name)));
            model.put_in(&Site::member(name), namespace("kube-system"));
        }
        for (api_version, kind) in [("apps/v1", "Deployment"), ("v1", "Pod"), ("v1", "Event")] {
            model.serve(api_version, kind, true);
        }
        let controllers = [
            flotilla_detector::controllers(Default::default()),
            flotilla_scheduler::controllers(),
            flotilla_binding::controllers(Default::default()),
            flotilla_rollout::controllers(),
            flotilla_execution::controllers(),
            flotilla_status::controllers(),
        ];
        let mut fleet = Self {
            process: Process::start(controllers.concat(), &model),
            servers: Servers {
                model,
                full: BTreeSet::new(),
            },
        };
        for name in CLUSTERS {
            fleet.set_ready(name, true);
            fleet.set_serves_deployments(name, true);
        }
        let policies = [policy("web", rollout_of_web), policy("cart", None)];
        let templates = [settings(), deployment("web"), deployment("cart")];
        for object in policies.iter().chain(&templates) {
            fleet.create(object);
        }
        fleet
    }

    /// With everything placed and healthy.
    pub(super) fn running(rollout_of_web: Option<Value>) -> Self {
        let mut fleet = Self::new(rollout_of_web);
        fleet.pass(60);
        fleet
    }

    pub(super) fn target(&mut self, like: &Value) -> Target {
        let text = |pointer| like.pointer(pointer).and_then(Value::as_str).unwrap_or("");
        let namespace = text("/metadata/namespace");
        let model = &mut self.servers.model;
        let kind = model.serve(text("/apiVersion"), text("/kind"), !namespace.is_empty());
        Target::new(Site::Hub, &kind, namespace, text("/metadata/name"))
    }

    pub(super) fn create(&mut self, object: &Value) {
        let target = self.target(object);
        self.servers.model.create(&target, object.clone()).unwrap();
    }

    pub(super) fn edit(&mut self, like: &Value, change: impl FnOnce(&mut Value)) {
        let target = self.target(like);
        self.servers.model.edit(&target, change);
    }

    pub(super) fn create_or_delete(&mut self, object: &Value) {
        let target = self.target(object);
        match self.servers.model.get(&target) {
            Some(_) => self.servers.model.delete(&target, Cascade::Background),
            None => self.create(object),
        }
    }

    pub(super) fn set_image(&mut self, name: &str, image: &str) {
        self.edit(&deployment(name), |it| {
            it["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
        });
    }

    pub(super) fn set_ready(&mut self, name: &str, is_ready: bool) {
        let (status, reason) = match is_ready {
            true => ("True", "ClusterReady"),
            false => ("False", "ClusterNotReachable"),
        };
        let since = flotilla_api::conditions::whole_seconds(self.servers.model.now);
        let ready = json!({"type": "Ready", "status": status, "reason": reason, "message": "probed", "lastTransitionTime": since});
        let cluster = Target::hub::<Cluster>("", name);
        (self.servers.model).edit(&cluster, |it| it["status"]["conditions"] = json!([ready]));
    }

    pub(super) fn set_serves_deployments(&mut self, name: &str, serves: bool) {
        let api = |version, kind| json!({"groupVersion": version, "resources": [{"name": "any", "kind": kind}]});
        let mut apis = vec![api("v1", "ConfigMap"), api("v1", "Namespace")];
        apis.extend(serves.then(|| api("apps/v1", "Deployment")));
        let cluster = Target::hub::<Cluster>("", name);
        (self.servers.model).edit(&cluster, |it| it["status"]["apiEnablements"] = apis.into());
    }

    /// Lets time pass, in which the controllers and the members do their work.
    pub(super) fn pass(&mut self, seconds: i64) {
        let end = self.servers.model.now + SignedDuration::from_secs(seconds);
        loop {
            self.process.run(&mut self.servers).unwrap();
            let version = self.servers.model.version();
            self.run_pods();
            let model = &mut self.servers.model;
            if model.version() == version {
                if model.now == end {
                    break;
                }
                model.now = self.process.next_timer().map_or(end, |due| due.min(end));
            }
        }
        let renewed = format!("{:.6}", self.servers.model.now);
        let metadata =
            json!({"namespace": names::SYSTEM_NAMESPACE, "name": names::lease(&names::ROLES)});
        self.servers.model.put(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": {"renewTime": renewed}}));
    }

    /// Plays the members' Deployment controllers and kubelets.
    fn run_pods(&mut self) {
        let model = &mut self.servers.model;
        let is_a_copy = |it: &Target| it.site != Site::Hub && it.kind.name() == "Deployment";
        let copies = model.all().map(|(target, _)| target.clone());
        for target in copies.filter(is_a_copy).collect::<Vec<_>>() {
            let copy = model.get(&target).unwrap().clone();
            let image = &copy["spec"]["template"]["spec"]["containers"][0]["image"];
            let wanted = &copy["spec"]["replicas"];
            let ready = match image == UNPULLABLE || image == SLOW {
                true => &json!(0),
                false => wanted,
            };
            let status = json!({"observedGeneration": copy["metadata"]["generation"], "replicas": wanted, "updatedReplicas": wanted, "readyReplicas": ready, "availableReplicas": ready});
            model.edit(&target, |it| it["status"] = status);

            let kind = model.serve("v1", "Pod", true);
            let pod = Target::new(target.site.clone(), &kind, "shop", &target.name);
            if image != UNPULLABLE {
                model.delete(&pod, Cascade::Background);
            } else if model.get(&pod).is_none() {
                let state = json!({"waiting": {"reason": "ErrImagePull"}});
                let container = json!({"name": "app", "image": image, "imageID": "", "ready": false, "restartCount": 0, "state": state});
                let metadata = json!({"namespace": "shop", "name": target.name, "labels": {"app": target.name}});
                let status = json!({"phase": "Pending", "containerStatuses": [container]});
                model.put_in(&target.site, json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": status}));
            }
        }
    }

    pub(super) fn all<T: Typed>(&self) -> Vec<T> {
        let all = self.servers.model.all().filter(|(it, _)| it.kind.is::<T>());
        let decode = |target| serde_json::from_value(self.servers.model.get(target)?.clone()).ok();
        all.filter_map(|(target, _)| decode(target)).collect()
    }

    /// `flotilla status`.
    pub(super) fn status(&self) -> Report {
        let (clusters, bindings) = (self.all::<Cluster>(), self.all::<ResourceBinding>());
        Report::new(&clusters, &bindings, &[], self.servers.model.now)
    }

    pub(super) fn workload(&self, name: &str) -> Workload {
        let mut all = self.status().workloads.into_iter();
        all.find(|it| it.name == name).unwrap()
    }

    /// `flotilla explain`.
    pub(super) fn explain(&mut self, like: &Value, asker: Asker) -> Explanation {
        let subject = self.target(like);
        let mut observed = Observed {
            now: self.servers.model.now,
            answers: Default::default(),
        };
        loop {
            let reads = match flotilla_explain::explain(&subject, &observed) {
                Err(Error::Needs(reads)) => reads,
                explanation => return explanation.unwrap(),
            };
            for read in reads {
                let (_, namespace) = read.place();
                let may_read = match asker {
                    Asker::Administrator => true,
                    Asker::WithoutMembers => *read.site() == Site::Hub,
                    Asker::Tenant => *read.site() == Site::Hub && namespace == "shop",
                };
                let answer = match may_read {
                    true => self.servers.model.read(&read),
                    false => Err(Failure::new(Cause::Forbidden, "forbidden")),
                };
                observed.answers.insert(read, answer);
            }
        }
    }

    /// The value of one series at `/metrics`, counted from the controller's own caches.
    pub(super) fn metric(&self, series: &str) -> usize {
        let mut registry = Registry::default();
        take_census(
            &Role::ALL,
            self.process.store(),
            self.servers.model.now,
            &mut registry,
        );
        let text = Metrics::default().render(&registry);
        let value = text.lines().find_map(|line| line.strip_prefix(series));
        value.expect(series).trim().parse().unwrap()
    }
}
