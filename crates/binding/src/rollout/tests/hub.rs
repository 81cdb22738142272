//! The Deployment `shop/web` in clusters `a`, `b` and `c`, with a binding that a test writes.

use flotilla_api::{
    ObjectId, ResourceBinding, RolloutPhase, RolloutRequests, RolloutStatus, Work, names,
};
use flotilla_lookup as lookup;
use flotilla_runtime::{Action, Fixture, Kind, Read, Site, Target, Typed};
use jiff::SignedDuration;
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use crate::works::Works;

const CLUSTERS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone)]
pub(super) struct Hub {
    pub(super) fixture: Fixture,
    /// The templates that are planned.
    pub(super) keys: Vec<ObjectId>,
}

pub(super) fn canary_first(on_failure: &str) -> Value {
    let canary = json!({"name": "canary", "targetCluster": {"clusterNames": ["a"]}});
    json!({"stages": [canary], "onFailure": on_failure})
}

pub(super) fn template() -> Target {
    let kind = Kind::new("apps/v1", "Deployment", "deployments", true);
    Target::new(Site::Hub, &kind, "shop", "web")
}

pub(super) fn work_of(id: &ObjectId, cluster: &str) -> Target {
    Target::hub::<Work>(&names::execution_namespace(cluster), &names::work(id))
}

pub(super) fn binding() -> Target {
    Target::hub::<ResourceBinding>("shop", "web")
}

impl Hub {
    /// Placed at `v1`, before any member has answered.
    pub(super) fn new(rollout: Value) -> Self {
        let mut hub = Self::unplaced(rollout);
        hub.place(&CLUSTERS.map(|name| (name, 1)));
        hub
    }

    pub(super) fn unplaced(rollout: Value) -> Self {
        let mut fixture = Fixture::default();
        let ready = json!({"type": "Ready", "status": "True", "reason": "", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        for name in ["a", "b", "c", "d"] {
            fixture.put(json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": name}, "spec": {"syncMode": "Push"}, "status": {"conditions": [ready]}}));
            fixture.put(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": names::execution_namespace(name)}}));
        }
        let metadata = json!({"namespace": "shop", "name": "web"});
        let pod = json!({"spec": {"containers": [{"name": "app", "image": "v1"}]}});
        fixture.put(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": pod}}));
        let resource = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web"});
        fixture.put(json!({
            "apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding", "metadata": metadata,
            "spec": {"resource": resource, "propagateDeps": true, "flotilla": {"rollout": rollout}},
        }));
        let keys = vec![template().id()];
        Self { fixture, keys }
    }

    pub(super) fn running(rollout: Value) -> Self {
        let mut hub = Self::new(rollout);
        hub.report_all();
        hub
    }

    /// Makes the writes that the planner asks for, until it asks for none.
    pub(super) fn settle(&mut self) {
        for _ in 0..30 {
            let mut is_quiet = true;
            for key in self.keys.clone() {
                is_quiet &= !crate::tests::answer_questions(&mut self.fixture, &key, &json!({}));
                self.accept_successors(&key);
                let works = Works {
                    skipped: Default::default(),
                };
                for write in self.fixture.plan(works, &key).unwrap().writes {
                    is_quiet = false;
                    match write.action {
                        Action::Create(mut object) => {
                            object["metadata"]["creationTimestamp"] = json!(self.fixture.now);
                            object["metadata"]["generation"] = 1.into();
                            self.fixture.put(object);
                        }
                        Action::Patch(patch) | Action::PatchStatus(patch) => {
                            self.edit(&write.target, patch)
                        }
                        _ => drop(self.fixture.remove(&write.target)),
                    }
                }
            }
            if is_quiet {
                return;
            }
        }
        panic!("the planner never comes to rest");
    }

    fn accept_successors(&mut self, key: &ObjectId) {
        for work in self.fixture.look(|view| lookup::works(view, key)).unwrap() {
            if let Some(manifest) = &work.origin().unwrap().successor {
                let trial = json!({"manifest": flotilla_api::digest_of_json(manifest)});
                self.edit(
                    &Target::of(&*work),
                    json!({"status": {"flotilla": {"trial": trial}}}),
                );
            }
        }
    }

    pub(super) fn edit(&mut self, target: &Target, change: Value) {
        let mut object = self.fixture.get(target).cloned().unwrap();
        json_patch::merge(&mut object, &change);
        if change.get("spec").is_some() {
            let generation = object["metadata"]["generation"].as_i64().unwrap_or(1);
            object["metadata"]["generation"] = (generation + 1).into();
        }
        self.fixture.put(object);
    }

    pub(super) fn edit_binding(&mut self, change: Value) {
        self.edit(&binding(), change);
    }

    pub(super) fn set_rollout(&mut self, rollout: Value) {
        self.edit_binding(json!({"spec": {"flotilla": {"rollout": rollout}}}));
        self.settle();
    }

    pub(super) fn set_image(&mut self, image: &str) {
        let pod = json!({"spec": {"containers": [{"name": "app", "image": image}]}});
        self.edit(&template(), json!({"spec": {"template": pod}}));
        self.settle();
    }

    pub(super) fn place(&mut self, shares: &[(&str, i32)]) {
        let total: i32 = shares.iter().map(|(_, share)| share).sum();
        let clusters = shares
            .iter()
            .map(|(name, share)| json!({"name": name, "replicas": share}));
        self.edit(&template(), json!({"spec": {"replicas": total}}));
        self.edit_binding(
            json!({"spec": {"replicas": total, "clusters": clusters.collect::<Value>()}}),
        );
        self.settle();
    }

    pub(super) fn request(&mut self, change: impl FnOnce(&mut RolloutRequests)) {
        let mut binding = self.binding();
        let mut requests = binding.rollout_requests().about(&self.status());
        change(&mut requests);
        binding.set_rollout_requests(&requests);
        self.edit_binding(json!({"metadata": {"annotations": binding.metadata.annotations}}));
        self.settle();
    }

    pub(super) fn wait(&mut self, seconds: i64) {
        self.fixture.now += SignedDuration::from_secs(seconds);
        self.settle();
    }

    pub(super) fn report(&mut self, cluster: &str, is_healthy: bool) {
        self.answer(&self.work_at(cluster), is_healthy);
    }

    pub(super) fn report_all(&mut self) {
        CLUSTERS
            .into_iter()
            .for_each(|cluster| self.report(cluster, true));
    }

    /// Reports a Work as it now stands applied.
    pub(super) fn answer(&mut self, work: &Target, is_healthy: bool) {
        self.settle();
        self.edit(
            work,
            json!({"status": self.reply(work, is_healthy, Value::Null)}),
        );
        self.settle();
    }

    fn reply(&self, work: &Target, is_healthy: bool, reflected: Value) -> Value {
        let generation = self.fixture.get(work).unwrap()["metadata"]["generation"].clone();
        let identifier =
            json!({"ordinal": 0, "version": "v1", "kind": "", "resource": "", "name": ""});
        json!({
            "conditions": [{"type": "Applied", "status": "True", "reason": "", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}],
            "manifestStatuses": [{"identifier": identifier, "status": reflected, "health": if is_healthy { "Healthy" } else { "Unhealthy" }}],
            "flotilla": {"observedGeneration": generation, "provenReplicas": 1},
        })
    }

    #[track_caller]
    pub(super) fn expect(&mut self, phase: RolloutPhase, images: [&str; 3]) {
        self.settle();
        let (status, found) = (self.status(), CLUSTERS.map(|cluster| self.image(cluster)));
        assert_eq!(
            (status.phase, found),
            (phase, images.map(String::from)),
            "{status:#?}"
        );
    }

    pub(super) fn binding(&self) -> ResourceBinding {
        serde_json::from_value(self.fixture.get(&binding()).cloned().unwrap()).unwrap()
    }

    pub(super) fn status(&self) -> RolloutStatus {
        self.binding().rollout().cloned().unwrap()
    }

    pub(super) fn work_at(&self, cluster: &str) -> Target {
        work_of(&template().id(), cluster)
    }

    pub(super) fn work(&self, cluster: &str) -> Work {
        serde_json::from_value(self.fixture.get(&self.work_at(cluster)).cloned().unwrap()).unwrap()
    }

    pub(super) fn manifest(&self, cluster: &str) -> Value {
        self.work(cluster).spec.workload.manifests.remove(0)
    }

    pub(super) fn image(&self, cluster: &str) -> String {
        let image = &self.manifest(cluster)["spec"]["template"]["spec"]["containers"][0]["image"];
        image.as_str().unwrap().to_owned()
    }

    /// The Secrets or the ControllerRevisions in `karmada-system`.
    pub(super) fn kept(&self, kind: &str) -> Vec<Value> {
        let kinds = [Secret::kind_in(""), ControllerRevision::kind_in("")];
        let list = Read::List {
            site: Site::Hub,
            kind: kinds
                .into_iter()
                .find(|it| it.name() == kind)
                .unwrap()
                .clone(),
            namespace: names::SYSTEM_NAMESPACE.to_owned(),
        };
        let found = self.fixture.read(&list).unwrap();
        found.iter().map(|object| object.value().unwrap()).collect()
    }

    /// The ControllerRevisions, the record aside.
    pub(super) fn revisions(&self) -> Vec<Value> {
        let mut all = self.kept("ControllerRevision");
        all.retain(|it| it["data"]["status"].is_null());
        all
    }

    pub(super) fn images(&self) -> [Option<String>; 3] {
        CLUSTERS.map(|it| self.fixture.get(&self.work_at(it)).map(|_| self.image(it)))
    }

    /// Reports a copy healthy, with this status.
    pub(super) fn reflect(&mut self, work: &Target, status: Value) {
        self.settle();
        self.edit(work, json!({"status": self.reply(work, true, status)}));
        self.settle();
    }

    /// Does what the detector does for a binding that was deleted.
    pub(super) fn rebuild_binding(&mut self) {
        let mut fresh = json!(self.binding());
        fresh["metadata"] = json!({"namespace": "shop", "name": "web", "uid": "rebuilt"});
        fresh["status"] = Value::Null;
        self.fixture.remove(&binding());
        self.settle();
        self.fixture.put(fresh);
        self.settle();
    }

    pub(super) fn lose(&mut self, is_lost: impl Fn(&Value) -> bool) {
        for kept in self.kept("ControllerRevision").into_iter().filter(is_lost) {
            let name = kept["metadata"]["name"].as_str().unwrap();
            self.fixture.remove(&Target::hub::<ControllerRevision>(
                names::SYSTEM_NAMESPACE,
                name,
            ));
        }
    }
}
