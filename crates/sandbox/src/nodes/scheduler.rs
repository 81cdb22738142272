//! Picks a node for a pod, by room, selectors, required node affinity and taints.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{Amounts, PodResources};
use k8s_openapi::api::core::v1::{
    Node, NodeSelectorRequirement, NodeSelectorTerm, Pod, PodSpec, Taint, Toleration,
};
use kube::ResourceExt;

pub(super) struct Scheduler<'a>(BTreeMap<&'a str, Room<'a>>);

struct Room<'a> {
    node: &'a Node,
    free: Amounts,
    pods: usize,
}

impl<'a> Scheduler<'a> {
    pub(super) fn new(nodes: &'a [Arc<Node>]) -> Self {
        let rooms = nodes.iter().filter_map(|node| {
            let free = Amounts::of(node.status.as_ref()?.allocatable.as_ref()?);
            let (name, pods) = (node.metadata.name.as_deref()?, 0);
            Some((name, Room { node, free, pods }))
        });
        Self(rooms.collect())
    }

    pub(super) fn occupy(&mut self, node: &str, pod: &Pod) {
        if let (Some(room), Some(spec)) = (self.0.get_mut(node), &pod.spec) {
            room.free.add(&requests(spec), -1);
            room.pods += 1;
        }
    }

    /// Takes room on the emptiest node that suits the pod.
    pub(super) fn place(&mut self, pod: &Pod) -> Option<String> {
        let spec = pod.spec.as_ref()?;
        let needed = requests(spec);
        let suits = |room: &Room| {
            room.free.fits(&needed) > 0 && admits(room.node, spec) && is_selected(room.node, spec)
        };
        let suitable = self.0.iter().filter(|(_, room)| suits(room));
        let (&name, _) = suitable.min_by_key(|(_, room)| room.pods)?;
        self.occupy(name, pod);
        Some(name.into())
    }
}

fn requests(pod: &PodSpec) -> Amounts {
    let requests = PodResources::from(pod).requests();
    requests.unwrap_or_default().with_pod_slot()
}

fn admits(node: &Node, pod: &PodSpec) -> bool {
    let mut conditions = node.status.iter().flat_map(|it| &it.conditions).flatten();
    let is_cordoned = node.spec.iter().any(|it| it.unschedulable == Some(true));
    let cordon = is_cordoned.then(|| Taint {
        key: "node.kubernetes.io/unschedulable".into(),
        effect: "NoSchedule".into(),
        ..Default::default()
    });
    let taints = node.spec.iter().flat_map(|spec| &spec.taints).flatten();
    let is_harmless = |taint: &Taint| {
        let mut tolerations = pod.tolerations.iter().flatten();
        taint.effect == "PreferNoSchedule" || tolerations.any(|it| tolerates(it, taint))
    };
    conditions.any(|it| it.type_ == "Ready" && it.status == "True")
        && taints.chain(&cordon).all(is_harmless)
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    toleration.effect.iter().all(|it| *it == taint.effect)
        && toleration.key.iter().all(|it| *it == taint.key)
        && (toleration.operator.as_deref() == Some("Exists") || toleration.value == taint.value)
}

fn is_selected(node: &Node, pod: &PodSpec) -> bool {
    let (labels, name) = (node.labels(), node.metadata.name.as_ref());
    let affinity = pod.affinity.iter().flat_map(|it| &it.node_affinity);
    let mut required =
        affinity.flat_map(|it| &it.required_during_scheduling_ignored_during_execution);
    let matches = |term: &NodeSelectorTerm| {
        let mut on_labels = term.match_expressions.iter().flatten();
        // The name is the only field that the API server accepts here.
        let mut on_name = term.match_fields.iter().flatten();
        on_labels.all(|rule| holds(rule, labels.get(&rule.key)))
            && on_name.all(|rule| holds(rule, name))
    };
    let mut selector = pod.node_selector.iter().flatten();
    selector.all(|(key, value)| labels.get(key) == Some(value))
        && required.all(|it| it.node_selector_terms.iter().any(matches))
}

fn holds(rule: &NodeSelectorRequirement, actual: Option<&String>) -> bool {
    let values = rule.values.as_deref().unwrap_or_default();
    let listed = actual.is_some_and(|actual| values.contains(actual));
    let number = |text: Option<&String>| text?.parse::<i64>().ok();
    let numbers = number(actual).zip(number(values.first()));
    match rule.operator.as_str() {
        "In" => listed,
        "NotIn" => !listed,
        "Exists" => actual.is_some(),
        "DoesNotExist" => actual.is_none(),
        "Gt" => numbers.is_some_and(|(actual, bound)| actual > bound),
        "Lt" => numbers.is_some_and(|(actual, bound)| actual < bound),
        _ => false,
    }
}
