//! A hub with three members, on which the hub's planners run until they have nothing to write.

use flotilla_api::{Work, names};
use flotilla_explain::{Error, Explanation, Observed, explain};
use flotilla_model::{Model, Process};
use flotilla_runtime::{Cause, Failure, Read, Site, Target, Typed};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

pub(crate) const POLICY: &str = "policy.karmada.io/v1alpha1";

/// Longer than any status waits to be written.
const SETTLING: SignedDuration = SignedDuration::from_mins(1);

pub(crate) struct Fleet {
    pub(crate) model: Model,
}

pub(crate) fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

pub(crate) fn ago(seconds: i64) -> Timestamp {
    Model::default().now - SignedDuration::from_secs(seconds)
}

pub(crate) fn condition(type_: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({"type": type_, "status": status, "reason": reason, "message": message, "lastTransitionTime": ago(600)})
}

pub(crate) fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let metadata =
        json!({"namespace": "shop", "name": name, "generation": 1, "creationTimestamp": ago(60)});
    merged(
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}),
        rest,
    )
}

pub(crate) fn cluster(name: &str) -> Value {
    let kinds = |version, kind| json!({"groupVersion": version, "resources": [{"name": "any", "kind": kind}]});
    let status = json!({
        "kubernetesVersion": "v1.34.3",
        "conditions": [condition("Ready", "True", "ClusterReady", "The API server is ready.")],
        "apiEnablements": [kinds("apps/v1", "Deployment"), kinds("v1", "Secret")],
        "nodeSummary": {"totalNum": 3, "readyNum": 3},
        "resourceSummary": {"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "20"}, "allocated": {"cpu": "2"}},
    });
    json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": name}, "spec": {"syncMode": "Push"}, "status": status})
}

pub(crate) fn deployment() -> Value {
    let labels = json!({"app": "storefront"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "shop:1"}]}});
    let spec = json!({"replicas": 4, "selector": {"matchLabels": labels}, "template": pod});
    object(
        "apps/v1",
        "Deployment",
        "storefront",
        json!({"metadata": {"labels": labels}, "spec": spec}),
    )
}

/// Divides the Deployment 2:1 over east and west, unless `spec` says otherwise.
pub(crate) fn policy(name: &str, spec: Value) -> Value {
    let rule = |name, weight| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight});
    let weights = json!({"staticWeightList": [rule("east", 2), rule("west", 1)]});
    let usual = json!({
        "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "storefront"}],
        "placement": {"replicaScheduling": {"replicaSchedulingType": "Divided", "weightPreference": weights}},
    });
    object(
        POLICY,
        "PropagationPolicy",
        name,
        json!({"spec": merged(usual, spec)}),
    )
}

impl Fleet {
    /// With these objects, as the hub's controllers leave them.
    pub(crate) fn with(objects: impl IntoIterator<Item = Value>) -> Self {
        let mut fleet = Self {
            model: Model::default(),
        };
        let namespace = |name: &str| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        for name in ["east", "north", "west"] {
            fleet.put(cluster(name));
            fleet
                .model
                .put_in(&Site::member(name), namespace("kube-system"));
            fleet
                .model
                .put(namespace(&names::execution_namespace(name)));
        }
        fleet.model.serve("v1", "Secret", true);
        for object in objects {
            fleet.put(object);
        }
        fleet.settle();
        fleet
    }

    pub(crate) fn target(&mut self, like: &Value) -> Target {
        let text = |pointer| like.pointer(pointer).and_then(Value::as_str).unwrap_or("");
        let namespace = text("/metadata/namespace");
        let kind = self
            .model
            .serve(text("/apiVersion"), text("/kind"), !namespace.is_empty());
        Target::new(Site::Hub, &kind, namespace, text("/metadata/name"))
    }

    pub(crate) fn put(&mut self, object: Value) {
        self.model.put(object);
    }

    /// Runs controllers that have long been up through the minute that has just passed.
    pub(crate) fn settle(&mut self) {
        let controllers = [
            flotilla_detector::controllers(Default::default()),
            flotilla_scheduler::controllers(),
            flotilla_binding::controllers(Default::default()),
            flotilla_rollout::controllers(),
            flotilla_status::controllers(),
        ]
        .concat();
        let now = std::mem::replace(&mut self.model.now, Timestamp::UNIX_EPOCH);
        let mut process = Process::start(controllers, &self.model);
        self.model.now = now - SETTLING;
        (process.run_for(&mut self.model, SETTLING)).expect("it comes to rest");
    }

    pub(crate) fn deliver(&mut self, cluster: &str, is_ready: bool, change: &Value) {
        self.execute(cluster, is_ready, change);
        self.settle();
    }

    /// Plays execution and a member: applies its Works, and reports them with `change` merged in.
    pub(crate) fn execute(&mut self, cluster: &str, is_ready: bool, change: &Value) {
        let works = self.model.list(&Site::Hub, &Work::kinds()[0]);
        let works = works.filter(|(at, _)| names::cluster_of(&at.namespace) == Some(cluster));
        for work in works.map(|(_, it)| it.value.clone()).collect::<Vec<_>>() {
            let (copy, origin) = (
                &work["spec"]["workload"]["manifests"][0],
                &work["spec"]["flotilla"],
            );
            let (replicas, kind) = (&copy["spec"]["replicas"], self.target(copy).kind);
            let ready = if is_ready { replicas.clone() } else { 0.into() };
            let counts = json!({"observedGeneration": 9, "replicas": replicas, "updatedReplicas": replicas, "readyReplicas": ready, "availableReplicas": ready});
            let identifier = json!({"ordinal": 0, "group": kind.group(), "version": "v1", "kind": kind.name(), "resource": kind.plural(), "namespace": "shop", "name": copy["metadata"]["name"]});
            let health = if is_ready { "Healthy" } else { "Unhealthy" };
            let status = json!({
                "conditions": [condition("Applied", "True", "AppliedSuccessful", "applied")],
                "manifestStatuses": [{"identifier": identifier, "health": health, "status": counts}],
                "flotilla": {"observedGeneration": work["metadata"]["generation"], "templateUid": origin["template"]["uid"], "revision": origin["template"]["revision"]},
            });
            let writer = json!({"manager": "flotilla", "subresource": "status", "time": ago(45)});
            let running = merged(copy.clone(), json!({"status": counts}));
            self.model.put_in(&Site::member(cluster), running);
            let reported = json!({"metadata": {"managedFields": [writer]}, "status": merged(status, change.clone())});
            self.put(merged(work, reported));
        }
    }

    pub(crate) fn deliver_all(&mut self) {
        for cluster in ["east", "north", "west"] {
            self.deliver(cluster, true, &json!({}));
        }
    }

    pub(crate) fn explain(&mut self, like: &Value) -> Explanation {
        self.explain_as(like, |_| None)
            .expect("it can be explained")
            .0
    }

    /// Also returns the reads that it took, round by round.
    pub(crate) fn explain_as(
        &mut self,
        like: &Value,
        refusal: impl Fn(&Read) -> Option<Cause>,
    ) -> Result<(Explanation, Vec<Vec<Read>>), Error> {
        let (subject, mut rounds) = (self.target(like), Vec::new());
        let mut observed = Observed {
            now: self.model.now,
            answers: Default::default(),
        };
        loop {
            let reads = match explain(&subject, &observed) {
                Err(Error::Needs(reads)) => reads,
                told => return told.map(|told| (told, rounds)),
            };
            for read in &reads {
                let answer = match refusal(read) {
                    Some(cause) => Err(Failure::new(cause, "no answer")),
                    None => self.model.read(read),
                };
                observed.answers.insert(read.clone(), answer);
            }
            rounds.push(reads);
        }
    }
}

/// The text, which must fit a terminal.
#[track_caller]
pub(crate) fn text(explanation: &Explanation) -> String {
    let text = explanation.to_string();
    let fits = |line: &str| line.chars().count() <= 80 && !line.contains(char::is_control);
    assert!(text.split('\n').all(fits), "{text}");
    text
}
