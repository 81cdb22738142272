//! A hub for tests, which carries out what a planner asks for until it asks for nothing.

use flotilla_api::{ObjectId, ResourceBinding, conditions, names};
use flotilla_model::Model;
use flotilla_runtime::{Controller, Kind, Plan, Site, Target, Write};
use serde_json::{Value, json};

use crate::Settings;
use crate::template::Templates;

#[derive(Default)]
pub(crate) struct Hub {
    pub(crate) model: Model,
    pub(crate) settings: Settings,
}

impl Hub {
    pub(crate) fn with(objects: impl IntoIterator<Item = Value>) -> Self {
        let mut hub = Self::default();
        objects.into_iter().for_each(|object| hub.put(object));
        hub
    }

    pub(crate) fn put(&mut self, object: Value) {
        self.model.put(object);
    }

    /// Where an object like this one lives.
    pub(crate) fn target(&self, like: &Value) -> Target {
        let id = id(like);
        let api_version = like["apiVersion"].as_str().expect("an apiVersion");
        let kind: Kind = self
            .model
            .clone()
            .serve(api_version, &id.kind, !id.namespace.is_empty());
        Target::new(Site::Hub, &kind, &id.namespace, &id.name)
    }

    pub(crate) fn get(&self, like: &Value) -> Value {
        self.model
            .get(&self.target(like))
            .cloned()
            .unwrap_or_default()
    }

    pub(crate) fn edit(&mut self, like: &Value, patch: Value) {
        self.put(merged(self.get(like), patch));
    }

    pub(crate) fn remove(&mut self, like: &Value) {
        self.model.remove(&self.target(like));
    }

    /// The template's binding under its usual name, or null.
    pub(crate) fn binding(&self, template: &Value) -> Value {
        let id = id(template);
        let target = Target::hub::<ResourceBinding>(&id.namespace, &names::binding(&id));
        self.model.get(&target).cloned().unwrap_or_default()
    }

    pub(crate) fn edit_binding(&mut self, template: &Value, patch: Value) {
        self.edit(&self.binding(template), patch);
    }

    /// The reason and message of the binding's `Waiting` condition.
    pub(crate) fn waiting(&self, template: &Value) -> String {
        said(&self.binding(template), conditions::WAITING)
    }

    pub(crate) fn plan(&self, template: &Value) -> Plan {
        self.model
            .plan(Templates(self.settings.clone()), &id(template))
            .expect("all is known")
    }

    /// Returns the writes that it took, such as `create ResourceBinding`.
    pub(crate) fn settle(&mut self, template: &Value) -> Vec<String> {
        self.run(Templates(self.settings.clone()), template)
    }

    pub(crate) fn run(&mut self, controller: impl Controller, key: &Value) -> Vec<String> {
        let settled = self.model.settle(controller, &id(key));
        let writes = settled
            .expect("all is known, and no write is refused")
            .writes;
        let describe = |it: &Write| format!("{} {}", it.action.verb(), it.target.kind.name());
        writes.iter().map(describe).collect()
    }
}

pub(crate) fn id(object: &Value) -> ObjectId {
    ObjectId::of_manifest(object)
}

pub(crate) fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// A condition as `Status Reason: message`, or nothing.
pub(crate) fn said(object: &Value, type_: &str) -> String {
    let mut all = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    all.find(|condition| condition["type"] == type_)
        .map_or_else(String::new, |condition| {
            let [status, reason, message] = ["status", "reason", "message"]
                .map(|key| condition[key].as_str().unwrap_or_default());
            format!("{status} {reason}: {message}")
        })
}

#[track_caller]
pub(crate) fn assert_has(text: &str, parts: &[&str]) {
    assert!(
        parts.iter().all(|part| text.contains(part)),
        "{text:?} lacks one of {parts:?}"
    );
}

pub(crate) fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": "shop", "name": name}})
}

pub(crate) fn cluster_scoped(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

/// A Deployment that reads ConfigMap `settings`.
pub(crate) fn deployment(name: &str) -> Value {
    let pod = json!({"containers": [{"name": "app", "envFrom": [{"configMapRef": {"name": "settings"}}]}]});
    let body = json!({"metadata": {"labels": {"app": name}}, "spec": {"replicas": 2, "template": {"spec": pod}}});
    merged(object("apps/v1", "Deployment", name), body)
}

/// A PropagationPolicy for every Deployment, unless `spec` says otherwise.
pub(crate) fn policy(name: &str, spec: Value) -> Value {
    let spec = merged(json!({"resourceSelectors": [deployments(json!({}))]}), spec);
    merged(
        object("policy.karmada.io/v1alpha1", "PropagationPolicy", name),
        json!({"spec": spec}),
    )
}

pub(crate) fn cluster_policy(name: &str, spec: Value) -> Value {
    merged(
        policy(name, spec),
        json!({"kind": "ClusterPropagationPolicy", "metadata": {"namespace": null}}),
    )
}

pub(crate) fn deployments(selector: Value) -> Value {
    merged(
        json!({"apiVersion": "apps/v1", "kind": "Deployment"}),
        selector,
    )
}

/// A policy's `spec` that selects all of the object's kind.
pub(crate) fn selecting(object: &Value) -> Value {
    json!({"resourceSelectors": [{"apiVersion": object["apiVersion"], "kind": object["kind"]}]})
}

pub(crate) fn scripts(name: &str, field: &str, source: &str) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
    let spec =
        json!({"spec": {"target": target, "customizations": {field: {"luaScript": source}}}});
    merged(
        cluster_scoped(
            "config.karmada.io/v1alpha1",
            "ResourceInterpreterCustomization",
            name,
        ),
        spec,
    )
}

pub(crate) fn work(template: &Value, cluster: &str, replicas: i32) -> Value {
    let id = id(template);
    json!({
        "apiVersion": "work.karmada.io/v1alpha1", "kind": "Work",
        "metadata": {"namespace": names::execution_namespace(cluster), "name": names::work(&id)},
        "spec": {"flotilla": {
            "template": {
                "apiVersion": template["apiVersion"], "kind": id.kind, "namespace": id.namespace, "name": id.name,
                "uid": format!("uid-{}", id.name), "revision": {"content": "earlier"},
            },
            "apiServerUid": "uid-kube-system", "role": "Placed", "share": {"replicas": replicas, "of": 2},
        }},
    })
}

pub(crate) fn marked(work: Value, reason: &str) -> Value {
    let mark = json!({"reason": reason, "templateUid": "uid-web", "since": "2027-01-01T00:00:00Z", "brake": "Exempt"});
    merged(
        work,
        json!({"metadata": {"annotations": {flotilla_api::keys::REMOVAL: mark.to_string()}}}),
    )
}
