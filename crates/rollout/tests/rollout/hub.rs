//! The Deployment `shop/web` in clusters `a`, `b` and `c`, with a binding that a test writes.

use flotilla_api::{
    DataReport, DryRunResult, ObjectId, ResourceBinding, RolloutPhase, RolloutRequests,
    RolloutStatus, Work, names,
};
use flotilla_model::{Model, Process};
use flotilla_runtime::{Kind, Site, Target, Typed};
use jiff::SignedDuration;
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

const CLUSTERS: [&str; 3] = ["a", "b", "c"];
const BOTH: &[&str] = &["binding", "rollout"];

pub(super) struct Hub {
    pub(super) model: Model,
    pub(super) process: Process,
}

/// The clone's controllers start anew.
impl Clone for Hub {
    fn clone(&self) -> Self {
        Self::start(self.model.clone(), BOTH)
    }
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
        let mut model = Model::default();
        let ready = json!({"type": "Ready", "status": "True", "reason": "", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        for name in ["a", "b", "c", "d"] {
            model.put(json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": name}, "spec": {"syncMode": "Push"}, "status": {"conditions": [ready]}}));
            model.put(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": names::execution_namespace(name)}}));
        }
        let metadata = json!({"namespace": "shop", "name": "web"});
        let pod = json!({"spec": {"containers": [{"name": "app", "image": "v1"}]}});
        model.put(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": pod}}));
        let resource = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web"});
        model.put(json!({
            "apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding", "metadata": metadata,
            "spec": {"resource": resource, "propagateDeps": true, "flotilla": {"rollout": rollout}},
        }));
        Self::start(model, BOTH)
    }

    fn start(model: Model, names: &[&str]) -> Self {
        let mut controllers = flotilla_binding::controllers(Default::default());
        controllers.extend(flotilla_rollout::controllers());
        controllers.retain(|it| names.contains(&it.name()));
        let process = Process::start(controllers, &model);
        Self { model, process }
    }

    pub(super) fn restart(&mut self) {
        self.restart_with(BOTH);
    }

    pub(super) fn restart_with(&mut self, controllers: &[&str]) {
        *self = Self::start(self.model.clone(), controllers);
        self.settle();
    }

    pub(super) fn running(rollout: Value) -> Self {
        let mut hub = Self::new(rollout);
        hub.report_all();
        hub
    }

    /// Runs the controllers until they only wait for time, or for a test to report a copy's health.
    pub(super) fn settle(&mut self) {
        loop {
            self.process.run(&mut self.model).unwrap();
            let version = self.model.version();
            self.works().iter().for_each(|it| self.let_go(it));
            if self.model.version() == version {
                return;
            }
        }
    }

    /// Does a member's part in a removal: it has no data, takes any successor, and deletes at once.
    fn let_go(&mut self, work: &Work) {
        let at = Target::of(work);
        if work.is_terminating() {
            self.model.remove(&at);
            return;
        }
        let question = work.mark().and_then(|it| it.question);
        let successor = work.origin().unwrap().successor.as_ref();
        let mut report = work.report().cloned().unwrap_or_default();
        report.data = question.map(|it| DataReport {
            question: it.id,
            ..DataReport::default()
        });
        report.trial = successor.map(|it| DryRunResult {
            manifest: flotilla_api::digest_of_json(it),
            refusal: None,
        });
        if work.mark().is_some() && work.report() != Some(&report) {
            self.model
                .edit(&at, |it| it["status"]["flotilla"] = json!(report));
        }
    }

    pub(super) fn works(&self) -> Vec<Work> {
        let all = self.model.list(&Site::Hub, &Work::kinds()[0]);
        all.map(|(_, it)| serde_json::from_value(it.value.clone()).unwrap())
            .collect()
    }

    pub(super) fn edit(&mut self, target: &Target, change: Value) {
        let mut object = self.model.get(target).cloned().unwrap();
        json_patch::merge(&mut object, &change);
        if change.get("spec").is_some() {
            let generation = object["metadata"]["generation"].as_i64().unwrap_or(1);
            object["metadata"]["generation"] = (generation + 1).into();
        }
        self.model.put(object);
    }

    pub(super) fn edit_binding(&mut self, change: Value) {
        self.edit(&binding(), change);
    }

    pub(super) fn set_rollout(&mut self, rollout: Value) {
        self.edit_binding(json!({"spec": {"flotilla": {"rollout": rollout}}}));
        self.settle();
    }

    pub(super) fn set_image(&mut self, image: &str) {
        self.edit_image(image);
        self.settle();
    }

    pub(super) fn edit_image(&mut self, image: &str) {
        let pod = json!({"spec": {"containers": [{"name": "app", "image": image}]}});
        self.edit(&template(), json!({"spec": {"template": pod}}));
    }

    pub(super) fn place(&mut self, shares: &[(&str, i32)]) {
        self.edit_shares(shares);
        self.settle();
    }

    pub(super) fn edit_shares(&mut self, shares: &[(&str, i32)]) {
        let total: i32 = shares.iter().map(|(_, share)| share).sum();
        let clusters = shares
            .iter()
            .map(|(name, share)| json!({"name": name, "replicas": share}));
        self.edit(&template(), json!({"spec": {"replicas": total}}));
        self.edit_binding(
            json!({"spec": {"replicas": total, "clusters": clusters.collect::<Value>()}}),
        );
    }

    pub(super) fn request(&mut self, change: impl FnOnce(&mut RolloutRequests)) {
        self.edit_requests(change);
        self.settle();
    }

    pub(super) fn edit_requests(&mut self, change: impl FnOnce(&mut RolloutRequests)) {
        let mut binding = self.binding();
        let mut requests = binding.rollout_requests().about(&self.status());
        change(&mut requests);
        binding.set_rollout_requests(&requests);
        self.edit_binding(json!({"metadata": {"annotations": binding.metadata.annotations}}));
    }

    pub(super) fn wait(&mut self, seconds: i64) {
        let end = self.model.now + SignedDuration::from_secs(seconds);
        self.settle();
        while self.model.now < end {
            self.model.now = self.process.next_timer().map_or(end, |due| due.min(end));
            self.settle();
        }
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
        self.reply(work, is_healthy, Value::Null);
        self.settle();
    }

    pub(super) fn reply(&mut self, work: &Target, is_healthy: bool, reflected: Value) {
        let generation = self.model.get(work).unwrap()["metadata"]["generation"].clone();
        let identifier =
            json!({"ordinal": 0, "version": "v1", "kind": "", "resource": "", "name": ""});
        let status = json!({
            "conditions": [{"type": "Applied", "status": "True", "reason": "", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}],
            "manifestStatuses": [{"identifier": identifier, "status": reflected, "health": if is_healthy { "Healthy" } else { "Unhealthy" }}],
            "flotilla": {"observedGeneration": generation, "provenReplicas": 1},
        });
        self.edit(work, json!({"status": status}));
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
        serde_json::from_value(self.model.get(&binding()).cloned().unwrap()).unwrap()
    }

    pub(super) fn status(&self) -> RolloutStatus {
        self.binding().rollout().cloned().unwrap()
    }

    pub(super) fn work_at(&self, cluster: &str) -> Target {
        work_of(&template().id(), cluster)
    }

    pub(super) fn work(&self, cluster: &str) -> Work {
        serde_json::from_value(self.model.get(&self.work_at(cluster)).cloned().unwrap()).unwrap()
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
        let kind = kinds.into_iter().find(|it| it.name() == kind).unwrap();
        let all = self.model.list(&Site::Hub, kind);
        let kept = all.filter(|(at, _)| at.namespace == names::SYSTEM_NAMESPACE);
        kept.map(|(_, it)| it.value.clone()).collect()
    }

    /// The ControllerRevisions, the record aside.
    pub(super) fn revisions(&self) -> Vec<Value> {
        let mut all = self.kept("ControllerRevision");
        all.retain(|it| it["data"]["status"].is_null());
        all
    }

    pub(super) fn images(&self) -> [Option<String>; 3] {
        CLUSTERS.map(|it| self.model.get(&self.work_at(it)).map(|_| self.image(it)))
    }

    /// Reports a copy healthy, with this status.
    pub(super) fn reflect(&mut self, work: &Target, status: Value) {
        self.settle();
        self.reply(work, true, status);
        self.settle();
    }

    /// Does what the detector does for a binding that was deleted.
    pub(super) fn rebuild_binding(&mut self, before: &ResourceBinding) {
        let mut fresh = json!(before);
        fresh["metadata"] = json!({"namespace": "shop", "name": "web", "uid": "rebuilt"});
        fresh["status"] = Value::Null;
        self.model.remove(&binding());
        self.settle();
        self.model.put(fresh);
        self.settle();
    }

    pub(super) fn lose(&mut self, is_lost: impl Fn(&Value) -> bool) {
        for kept in self.kept("ControllerRevision").into_iter().filter(is_lost) {
            let name = kept["metadata"]["name"].as_str().unwrap();
            self.model.remove(&Target::hub::<ControllerRevision>(
                names::SYSTEM_NAMESPACE,
                name,
            ));
        }
    }
}
