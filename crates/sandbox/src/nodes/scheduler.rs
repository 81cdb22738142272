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
            Some((
                node.metadata.name.as_deref()?,
                Room {
                    node,
                    free,
                    pods: 0,
                },
            ))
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
        let (&name, _) = self
            .0
            .iter()
            .filter(|(_, room)| suits(room))
            .min_by_key(|(_, room)| room.pods)?;
        self.occupy(name, pod);
        Some(name.into())
    }
}

fn requests(pod: &PodSpec) -> Amounts {
    let requests = PodResources::from(pod).requests();
    requests.unwrap_or_default().with_pod_slot()
}

fn admits(node: &Node, pod: &PodSpec) -> bool {
    let mut conditions = node
        .status
        .iter()
        .flat_map(|status| &status.conditions)
        .flatten();
    let ready =
        conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True");
    let cordon = node
        .spec
        .as_ref()
        .filter(|spec| spec.unschedulable == Some(true))
        .map(|_| Taint {
            key: "node.kubernetes.io/unschedulable".into(),
            effect: "NoSchedule".into(),
            ..Default::default()
        });
    let taints = node
        .spec
        .iter()
        .flat_map(|spec| &spec.taints)
        .flatten()
        .chain(&cordon);
    ready
        && taints
            .filter(|taint| taint.effect != "PreferNoSchedule")
            .all(|taint| {
                pod.tolerations
                    .iter()
                    .flatten()
                    .any(|toleration| tolerates(toleration, taint))
            })
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    toleration
        .effect
        .as_ref()
        .is_none_or(|effect| *effect == taint.effect)
        && toleration.key.as_ref().is_none_or(|key| *key == taint.key)
        && (toleration.operator.as_deref() == Some("Exists") || toleration.value == taint.value)
}

fn is_selected(node: &Node, pod: &PodSpec) -> bool {
    let (labels, name) = (node.labels(), node.metadata.name.as_ref());
    let required = pod.affinity.as_ref().and_then(|affinity| {
        affinity
            .node_affinity
            .as_ref()?
            .required_during_scheduling_ignored_during_execution
            .as_ref()
    });
    let matches = |term: &NodeSelectorTerm| {
        let mut on_labels = term.match_expressions.iter().flatten();
        // The name is the only field that the API server accepts here.
        let mut on_name = term.match_fields.iter().flatten();
        on_labels.all(|rule| holds(rule, labels.get(&rule.key)))
            && on_name.all(|rule| holds(rule, name))
    };
    let mut selector = pod.node_selector.iter().flatten();
    selector.all(|(key, value)| labels.get(key) == Some(value))
        && required.is_none_or(|it| it.node_selector_terms.iter().any(matches))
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
