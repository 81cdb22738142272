//! A hub with three members, on which the hub's planners run until they have nothing to write.

use std::collections::BTreeSet;
use std::sync::Arc;

use flotilla_api::{ObjectId, Work, names};
use flotilla_explain::{Error, Explanation, Observed, explain};
use flotilla_runtime::{
    Action, Cause, Controller, Failure, Feed, Fixture, Lane, Memo, Object, Plan, Read, Site,
    Target, Unknown, View,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

pub(crate) const POLICY: &str = "policy.karmada.io/v1alpha1";

pub(crate) struct Fleet {
    pub(crate) fixture: Fixture,
    on_hub: BTreeSet<Target>,
}

struct Shared(Arc<dyn Controller>);

impl Controller for Shared {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn sources(&self) -> Vec<Feed> {
        self.0.sources()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        self.0.key_for(feed, object)
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
        self.0.plan(key, view, memo)
    }
}

pub(crate) fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

pub(crate) fn ago(seconds: i64) -> Timestamp {
    Fixture::default().now - SignedDuration::from_secs(seconds)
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
            fixture: Fixture::default(),
            on_hub: BTreeSet::new(),
        };
        let namespace = |name: &str| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        for name in ["east", "north", "west"] {
            fleet.put(cluster(name));
            fleet
                .fixture
                .put_in(&Site::member(name), namespace("kube-system"));
            fleet
                .fixture
                .put(namespace(&names::execution_namespace(name)));
        }
        fleet.fixture.serve("v1", "Secret", true);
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
            .fixture
            .serve(text("/apiVersion"), text("/kind"), !namespace.is_empty());
        Target::new(Site::Hub, &kind, namespace, text("/metadata/name"))
    }

    pub(crate) fn put(&mut self, object: Value) {
        let target = self.target(&object);
        self.on_hub.insert(target);
        self.fixture.put(object);
    }

    fn objects(&self) -> Vec<(Target, Value)> {
        let present = |target: &Target| Some((target.clone(), self.fixture.get(target)?.clone()));
        self.on_hub.iter().filter_map(present).collect()
    }

    pub(crate) fn settle(&mut self) {
        let controllers = [
            flotilla_detector::controllers(Default::default()),
            flotilla_scheduler::controllers(),
            flotilla_binding::controllers(Default::default()),
            flotilla_status::controllers(),
        ]
        .concat();
        for _ in 0..20 {
            let writes: usize = controllers.iter().map(|it| self.run(it)).sum();
            if writes == 0 {
                return;
            }
        }
        panic!("it does not settle");
    }

    fn run(&mut self, controller: &Arc<dyn Controller>) -> usize {
        let key = |(target, value): (Target, Value)| {
            let feed = Feed::hub(&target.kind);
            let object = feed.decode(&value.to_string()).ok()?;
            Some(controller.key_for(&feed, &object)?.0)
        };
        let keys: BTreeSet<_> = self.objects().into_iter().filter_map(key).collect();
        let mut count = 0;
        for key in keys {
            let plan = self.fixture.plan(Shared(controller.clone()), &key);
            for write in plan.expect("all is known").writes {
                count += 1;
                match (write.action, self.fixture.remove(&write.target)) {
                    (Action::Create(new), _) => {
                        self.put(merged(new, json!({"metadata": {"generation": 1}})));
                    }
                    (Action::Patch(patch) | Action::PatchStatus(patch), Some(old)) => {
                        self.put(merged(old, patch));
                    }
                    _ => {}
                }
            }
        }
        count
    }

    pub(crate) fn deliver(&mut self, cluster: &str, is_ready: bool, change: &Value) {
        self.execute(cluster, is_ready, change);
        self.settle();
    }

    /// Plays execution and a member: applies its Works, and reports them with `change` merged in.
    pub(crate) fn execute(&mut self, cluster: &str, is_ready: bool, change: &Value) {
        for (target, work) in self.objects() {
            if !target.kind.is::<Work>() || names::cluster_of(&target.namespace) != Some(cluster) {
                continue;
            }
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
                "flotilla": {"observedGeneration": 1, "templateUid": origin["template"]["uid"], "revision": origin["template"]["revision"]},
            });
            let writer = json!({"manager": "flotilla", "subresource": "status", "time": ago(45)});
            let running = merged(copy.clone(), json!({"status": counts}));
            self.fixture.put_in(&Site::member(cluster), running);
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
            now: self.fixture.now,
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
                    None => self.fixture.read(read),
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
