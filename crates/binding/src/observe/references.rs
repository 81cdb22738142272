//! Which objects on the hub a manifest needs in its cluster.

use std::collections::BTreeSet;
use std::sync::Arc;

use flotilla_api::{Dependency, ObjectId, group_of};
use flotilla_lookup as lookup;
use flotilla_runtime::{Cause, Feed, Kind, Object, Unknown, View};
use serde_json::Value;

use crate::settings::Settings;

/// The kinds whose pods stay up to serve.
const SERVERS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

/// Follows references from one template to others.
#[derive(Clone, Copy)]
pub(crate) struct References<'a> {
    pub(crate) view: View<'a>,
    pub(crate) settings: &'a Settings,
}

/// What an API server calls for a webhook or an aggregated API.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Endpoint {
    pub(crate) service: ObjectId,
    path: String,
}

pub(crate) fn endpoints(manifest: &Value) -> BTreeSet<Endpoint> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let services: Vec<&Value> = match group_of(&text(&manifest["apiVersion"])) {
        "admissionregistration.k8s.io" => {
            let webhooks = manifest["webhooks"].as_array().into_iter().flatten();
            webhooks.map(|it| &it["clientConfig"]["service"]).collect()
        }
        "apiregistration.k8s.io" => vec![&manifest["spec"]["service"]],
        _ => Vec::new(),
    };
    let endpoint = |it: &Value| Endpoint {
        service: ObjectId::new("", "Service", &text(&it["namespace"]), &text(&it["name"])),
        path: text(&it["path"]),
    };
    let services = services.into_iter().filter(|it| it.is_object());
    services.map(endpoint).collect()
}

pub(crate) fn definition_of(kind: &Kind) -> ObjectId {
    let name = format!("{}.{}", kind.plural(), kind.group());
    let group = "apiextensions.k8s.io";
    ObjectId::new(group, "CustomResourceDefinition", "", &name)
}

impl References<'_> {
    /// The kind of an object that could be sent to a member.
    pub(crate) fn kind_of(self, id: &ObjectId) -> Result<Option<Kind>, Unknown> {
        let kind = lookup::hub_kind(self.view, &id.group, &id.kind)?;
        Ok(kind.filter(|kind| {
            kind.is_namespaced() != id.namespace.is_empty()
                && !(self.settings.skipped_kinds)(kind)
                && !self.settings.skipped_namespaces.covers(&id.namespace)
        }))
    }

    /// The templates that the dependencies in a manifest of `owner` stand for.
    pub(crate) fn resolve(
        self,
        named: Vec<Dependency>,
        manifest: &Value,
        owner: &ObjectId,
    ) -> Result<Vec<ObjectId>, Unknown> {
        let mut found = Vec::new();
        for mut needed in named {
            // An override may have put the copy, and what it needs, in another namespace.
            if manifest["metadata"]["namespace"] == *needed.namespace {
                needed.namespace.clone_from(&owner.namespace);
            }
            let id = needed.id();
            match id.name.as_str() {
                // The binding's conditions must not give away what other namespaces hold.
                _ if id.namespace != owner.namespace => {}
                "" => {
                    let all = self.all_like(&id)?.into_iter();
                    let selected = all.filter(|it| needed.selects(&it.id(), &it.labels()));
                    found.extend(selected.map(|it| it.id()));
                }
                _ => found.push(id),
            }
        }
        found.retain(|id| id != owner);
        Ok(found)
    }

    /// Whether one object needs another, however indirectly. Those on a cycle cannot all go first.
    pub(crate) fn lead_from(self, start: &ObjectId, goal: &ObjectId) -> Result<bool, Unknown> {
        let (mut seen, mut next) = (BTreeSet::new(), vec![start.clone()]);
        while let Some(id) = next.pop() {
            if id == *goal {
                return Ok(true);
            }
            if !seen.insert(id.clone()) || lookup::bindings(self.view, &id)?.is_empty() {
                continue;
            }
            let Some(template) = lookup::template(self.view, &id)?.present() else {
                continue;
            };
            let (kind, value) = (template.kind(), template.value().unwrap_or_default());
            let interpreter = lookup::interpreter(self.view, kind)?;
            let named = interpreter.dependencies(&value).unwrap_or_default();
            next.extend(self.resolve(named, &value, &id)?);
        }
        Ok(false)
    }

    /// The workloads whose pods a Service selects.
    pub(crate) fn behind(self, service: &ObjectId) -> Result<Vec<ObjectId>, Unknown> {
        let template = lookup::template(self.view, service)?.present();
        let value = template.and_then(|it| it.value().ok()).unwrap_or_default();
        let selector = value["spec"]["selector"].as_object();
        let Some(selector) = selector.filter(|it| !it.is_empty()) else {
            return Ok(Vec::new());
        };
        let is_selected = |workload: &Arc<Object>| {
            let workload = workload.value().unwrap_or_default();
            let labels = &workload["spec"]["template"]["metadata"]["labels"];
            selector.iter().all(|(key, value)| labels[key] == *value)
        };
        let all =
            SERVERS.map(|kind| self.all_like(&ObjectId::new("apps", kind, &service.namespace, "")));
        let mut found = Vec::new();
        for workloads in all {
            found.extend(workloads?.into_iter().filter(is_selected).map(|it| it.id()));
        }
        Ok(found)
    }

    /// The hub's objects of the same kind and namespace.
    fn all_like(self, id: &ObjectId) -> Result<Vec<Arc<Object>>, Unknown> {
        let Some(kind) = self.kind_of(id)? else {
            return Ok(Vec::new());
        };
        unless_forbidden(self.view.objects_in(&Feed::hub(&kind), &id.namespace))
    }
}

/// What the controller may not read, it does not send either.
pub(crate) fn unless_forbidden<T: Default>(read: Result<T, Unknown>) -> Result<T, Unknown> {
    match read {
        Err(Unknown::Failed(failure)) if failure.cause == Cause::Forbidden => Ok(T::default()),
        read => read,
    }
}
