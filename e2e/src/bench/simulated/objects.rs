//! What one simulated member stores. Nothing is validated, defaulted or deleted.

use std::collections::HashMap;

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

const PODS_PER_NODE: u32 = 100;

/// What a path names. A collection has no name, and spans all namespaces.
pub(super) struct Place<'a> {
    pub(super) plural: &'a str,
    namespace: &'a str,
    pub(super) name: &'a str,
}

impl<'a> Place<'a> {
    pub(super) fn of(path: &'a str) -> Option<Self> {
        let parts: Vec<_> = path.split('/').collect();
        let (["", "api", _, rest @ ..] | ["", "apis", _, _, rest @ ..]) = parts.as_slice() else {
            return None;
        };
        let (plural, namespace, name) = match *rest {
            ["namespaces", namespace, plural, name] => (plural, namespace, name),
            ["namespaces", _, plural] | [plural] => (plural, "", ""),
            [plural, name] => (plural, "", name),
            _ => return None,
        };
        Some(Self {
            plural,
            namespace,
            name,
        })
    }

    fn key(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

#[derive(Default)]
pub(super) struct Objects {
    version: usize,
    collections: HashMap<String, Collection>,
}

#[derive(Default)]
struct Collection {
    stored: Vec<Stored>,
    positions: HashMap<String, usize>,
    watchers: Vec<UnboundedSender<Bytes>>,
}

struct Stored {
    version: usize,
    json: String,
}

impl Objects {
    pub(super) fn with_pods(pods: u32) -> Self {
        let mut objects = Self::default();
        let mut add = |plural, namespace, name: String, object| {
            objects.apply(
                &Place {
                    plural,
                    namespace,
                    name: &name,
                },
                object,
            );
        };
        for node in 0..=pods / PODS_PER_NODE {
            let allocatable = json!({"cpu": "64", "memory": "256Gi", "pods": "110"});
            let status = json!({"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]});
            add(
                "nodes",
                "",
                format!("node{node}"),
                json!({"spec": {}, "status": status}),
            );
        }
        for pod in 0..pods {
            let container = json!({"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}}});
            let spec = json!({"nodeName": format!("node{}", pod / PODS_PER_NODE), "containers": [container]});
            add(
                "pods",
                "default",
                format!("pod{pod}"),
                json!({"spec": spec, "status": {"phase": "Running"}}),
            );
        }
        objects
    }

    /// Returns the stored object, and whether it is new. A workload is ready at once.
    pub(super) fn apply(&mut self, place: &Place<'_>, mut object: Value) -> (String, bool) {
        self.version += 1;
        let collection = self.collections.entry(place.plural.into()).or_default();
        let end = collection.stored.len();
        let position = *collection.positions.entry(place.key()).or_insert(end);
        let metadata = &mut object["metadata"];
        metadata["name"] = place.name.into();
        metadata["uid"] = format!("00000000-0000-0000-0000-{position:012}").into();
        metadata["resourceVersion"] = self.version.to_string().into();
        metadata["generation"] = 1.into();
        metadata["managedFields"] =
            json!([{"manager": "flotilla", "operation": "Apply", "fieldsV1": {}}]);
        if let Some(replicas) = object["spec"]["replicas"].as_i64() {
            object["status"] = json!({
                "observedGeneration": 1, "replicas": replicas, "updatedReplicas": replicas,
                "readyReplicas": replicas, "availableReplicas": replicas,
            });
        }
        let stored = Stored {
            version: self.version,
            json: object.to_string(),
        };
        let json = stored.json.clone();
        collection
            .watchers
            .retain(|watcher| watcher.send(stored.event()).is_ok());
        match collection.stored.get_mut(position) {
            Some(earlier) => *earlier = stored,
            None => collection.stored.push(stored),
        }
        (json, position == end)
    }

    pub(super) fn get(&self, place: &Place<'_>) -> Option<String> {
        let collection = self.collections.get(place.plural)?;
        let position = *collection.positions.get(&place.key())?;
        Some(collection.stored[position].json.clone())
    }

    pub(super) fn list(&mut self, place: &Place<'_>, from: usize, limit: usize) -> String {
        let stored = &self
            .collections
            .entry(place.plural.into())
            .or_default()
            .stored;
        let page = stored.iter().skip(from).take(limit);
        let items: Vec<_> = page.map(|stored| stored.json.as_str()).collect();
        let next = Some(from + items.len()).filter(|next| *next < stored.len());
        let next = next.map(|next| next.to_string()).unwrap_or_default();
        let metadata = json!({"resourceVersion": self.version.to_string(), "continue": next});
        format!(r#"{{"metadata":{metadata},"items":[{}]}}"#, items.join(","))
    }

    pub(super) fn watch(&mut self, place: &Place<'_>, since: usize) -> UnboundedReceiver<Bytes> {
        let collection = self.collections.entry(place.plural.into()).or_default();
        let (watcher, events) = unbounded_channel();
        for missed in collection
            .stored
            .iter()
            .filter(|stored| stored.version > since)
        {
            let _ = watcher.send(missed.event());
        }
        collection.watchers.push(watcher);
        events
    }
}

impl Stored {
    fn event(&self) -> Bytes {
        format!("{{\"type\":\"MODIFIED\",\"object\":{}}}\n", self.json).into()
    }
}
