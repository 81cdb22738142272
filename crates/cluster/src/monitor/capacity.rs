//! Small records of a member's nodes and pods, and the capacity that follows from them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use flotilla_api::{Amounts, NodeRoom, NodeSummary, PodResources, ResourceList, ResourceSummary};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::NodeSpec;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::room::{self, FreeNode, NodeTaint};

const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Default)]
pub(super) struct Capacity {
    pub(super) at: Timestamp,
    pub(super) nodes: NodeSummary,
    pub(super) resources: ResourceSummary,
    pub(super) free_room: Vec<NodeRoom>,
}

/// What is kept of the objects of one kind. An object that does not decode is left out.
pub(super) trait Records: Default + Send {
    type Spec: Default + DeserializeOwned;

    fn insert(&mut self, object: Wire<Self::Spec>);
    fn forget(&mut self, object: &Metadata);

    fn put(&mut self, json: &str) {
        if let Ok(object) = serde_json::from_str(json) {
            self.insert(object);
        }
    }

    fn remove(&mut self, json: &str) {
        if let Ok(object) = serde_json::from_str::<Wire<Self::Spec>>(json) {
            self.forget(&object.metadata);
        }
    }
}

/// The few fields that are decoded of a node or a pod.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Wire<Spec> {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Metadata {
    name: String,
    uid: Box<str>,
    labels: BTreeMap<String, String>,
}

/// The fields of a node's status and of a pod's.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    allocatable: ResourceList,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

#[derive(Default)]
pub(super) struct Nodes(BTreeMap<String, Node>);

struct Node {
    is_ready: bool,
    is_cordoned: bool,
    allocatable: Amounts,
    labels: BTreeMap<String, String>,
    taints: Vec<NodeTaint>,
}

impl Records for Nodes {
    type Spec = NodeSpec;

    fn insert(&mut self, mut node: Wire<NodeSpec>) {
        node.metadata.labels.remove(HOSTNAME);
        let taints = node.spec.taints.into_iter().flatten();
        let taints: BTreeSet<_> = taints
            .filter(|taint| taint.effect != "PreferNoSchedule")
            .map(|taint| (taint.key, taint.value, taint.effect))
            .collect();
        let is_ready = |it: &Condition| it.r#type == "Ready" && it.status == "True";
        let record = Node {
            is_ready: node.status.conditions.iter().any(is_ready),
            is_cordoned: node.spec.unschedulable == Some(true),
            allocatable: Amounts::of(&node.status.allocatable),
            labels: node.metadata.labels,
            taints: taints.into_iter().collect(),
        };
        self.0.insert(node.metadata.name, record);
    }

    fn forget(&mut self, node: &Metadata) {
        self.0.remove(&node.name);
    }
}

/// Pods that have not finished. Those of one workload share one record of what they request.
#[derive(Default)]
pub(super) struct Pods {
    by_uid: HashMap<Box<str>, Pod>,
    requests: BTreeSet<Arc<Amounts>>,
    /// By the name of the node.
    used: BTreeMap<Box<str>, Amounts>,
    /// How many pods wait for a node, by what each requests.
    waiting: BTreeMap<Arc<Amounts>, i128>,
}

struct Pod {
    /// Empty while it waits for one.
    node: Box<str>,
    request: Arc<Amounts>,
}

impl Records for Pods {
    type Spec = PodResources;

    fn insert(&mut self, pod: Wire<PodResources>) {
        self.forget(&pod.metadata);
        if matches!(pod.status.phase.as_str(), "Succeeded" | "Failed") {
            return;
        }
        let request = pod.spec.requests().unwrap_or_default().with_pod_slot();
        let shared = self.requests.get(&request).cloned();
        let request = shared.unwrap_or_else(|| Arc::new(request));
        self.requests.insert(request.clone());
        let node = pod.spec.node_name.unwrap_or_default().into();
        let record = Pod { node, request };
        self.count(&record, 1);
        self.by_uid.insert(pod.metadata.uid, record);
    }

    fn forget(&mut self, pod: &Metadata) {
        let Some(pod) = self.by_uid.remove(&pod.uid) else {
            return;
        };
        self.count(&pod, -1);
        // The set and this pod are the last two holders.
        if Arc::strong_count(&pod.request) == 2 {
            self.requests.remove(&pod.request);
        }
    }
}

impl Pods {
    fn count(&mut self, pod: &Pod, change: i128) {
        if pod.node.is_empty() {
            let waiting = self.waiting.entry(pod.request.clone()).or_default();
            *waiting += change;
            if *waiting == 0 {
                self.waiting.remove(&pod.request);
            }
        } else {
            let used = self.used.entry(pod.node.clone()).or_default();
            used.add(&pod.request, change);
            if used.is_empty() {
                self.used.remove(&pod.node);
            }
        }
    }
}

impl Capacity {
    /// Only Ready, schedulable nodes offer anything, so only the pods on those count against it.
    pub(super) fn of(Nodes(nodes): &Nodes, pods: &Pods, at: Timestamp) -> Self {
        let [mut allocatable, mut allocated, mut allocating] = <[Amounts; 3]>::default();
        let mut free_nodes = Vec::new();
        let is_open = |(_, node): &(_, &Node)| node.is_ready && !node.is_cordoned;
        for (name, node) in nodes.iter().filter(is_open) {
            let mut free = node.allocatable.clone();
            allocatable.add(&free, 1);
            if let Some(used) = pods.used.get(name.as_str()) {
                allocated.add(used, 1);
                free.add(used, -1);
            }
            let labels = node.labels.iter().map(|(key, it)| (&**key, &**it));
            free_nodes.push(FreeNode {
                free,
                labels: labels.collect(),
                taints: &node.taints,
            });
        }
        // Most pods tolerate no taint.
        free_nodes.sort_by_key(|node| node.taints.len());
        for (request, count) in &pods.waiting {
            allocating.add(request, *count);
            place_pending(&mut free_nodes, request, *count);
        }
        let ready = nodes.values().filter(|node| node.is_ready).count();
        let [total_num, ready_num] =
            [nodes.len(), ready].map(|it| it.try_into().unwrap_or(i32::MAX));
        Self {
            at,
            nodes: NodeSummary {
                total_num,
                ready_num,
            },
            resources: ResourceSummary {
                allocatable: allocatable.to_list(),
                allocated: allocated.to_list(),
                allocating: allocating.to_list(),
                ..ResourceSummary::default()
            },
            free_room: room::summarise(free_nodes),
        }
    }
}

/// Takes waiting pods off the first nodes that they fit on. One that fits on none takes nothing.
fn place_pending(nodes: &mut [FreeNode<'_>], request: &Amounts, mut count: i128) {
    for node in nodes {
        if count == 0 {
            return;
        }
        let placed = node.free.fits(request).min(count);
        node.free.add(request, -placed);
        count -= placed;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node(name: &str, ready: &str, spec: Value) -> String {
        json!({
            "metadata": {"name": name, "labels": {HOSTNAME: format!("host-{name}"), "zone": "a"}}, "spec": spec,
            "status": {"allocatable": {"cpu": "4", "pods": "10"}, "conditions": [{"type": "Ready", "status": ready}]},
        })
        .to_string()
    }

    fn pod(uid: &str, node: &str, cpu: &str, phase: &str) -> String {
        let containers = json!([{"resources": {"requests": {"cpu": cpu}}}]);
        json!({"metadata": {"uid": uid}, "spec": {"nodeName": node, "containers": containers}, "status": {"phase": phase}}).to_string()
    }

    fn capacity(nodes: &[String], pods: &[String]) -> Capacity {
        let (mut node_records, mut pod_records) = (Nodes::default(), Pods::default());
        nodes.iter().for_each(|json| node_records.put(json));
        pods.iter().for_each(|json| pod_records.put(json));
        Capacity::of(&node_records, &pod_records, Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn only_ready_schedulable_nodes_and_their_running_pods_count() {
        let nodes = [
            node("up", "True", json!({})),
            node("down", "False", json!({})),
            node("cordoned", "True", json!({"unschedulable": true})),
        ];
        let pods = [
            pod("1", "up", "1", "Running"),
            pod("2", "up", "1", "Succeeded"),
            pod("3", "down", "1", "Running"),
        ];
        let capacity = capacity(&nodes, &pods);
        assert_eq!(json!(capacity.nodes), json!({"totalNum": 3, "readyNum": 2}));
        assert_eq!(
            json!(capacity.resources),
            json!({"allocatable": {"cpu": "4", "pods": "10"}, "allocated": {"cpu": "1", "pods": "1"}})
        );
        assert_eq!(
            json!(capacity.free_room),
            json!([{"count": 1, "free": {"cpu": "3", "pods": "9"}, "labels": {"zone": "a"}}])
        );
    }

    #[test]
    fn waiting_pods_take_the_room_that_they_fit_in() {
        let nodes = [node("a", "True", json!({})), node("b", "True", json!({}))];
        let pods = [
            pod("1", "", "3", "Pending"),
            pod("2", "", "3", "Pending"),
            pod("3", "", "100", "Pending"),
        ];
        let capacity = capacity(&nodes, &pods);
        assert_eq!(
            json!(capacity.resources.allocating),
            json!({"cpu": "106", "pods": "3"})
        );
        assert_eq!(
            json!(capacity.free_room),
            json!([{"count": 2, "free": {"cpu": "1", "pods": "9"}, "labels": {"zone": "a"}}])
        );
    }

    #[test]
    fn pods_that_come_change_and_go_leave_nothing_behind() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut pods = Pods::default();
        for _ in 0..500 {
            let (uid, cpu) = (random.u8(..20).to_string(), random.u8(..4).to_string());
            pods.put(&pod(
                &uid,
                ["", "a", "b"][random.usize(..3)],
                &cpu,
                ["Running", "Failed"][random.usize(..2)],
            ));
        }
        assert!(!pods.used.is_empty());
        (0..20).for_each(|uid| pods.remove(&pod(&uid.to_string(), "", "0", "")));
        assert_eq!(
            (
                pods.by_uid.len(),
                pods.requests.len(),
                pods.used.len(),
                pods.waiting.len()
            ),
            (0, 0, 0, 0)
        );
    }
}
