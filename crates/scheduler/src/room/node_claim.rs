//! Whether a pod may run on a group of nodes, by Kubernetes' rules for selectors and taints.

use std::collections::BTreeMap;

use flotilla_api::{NodeClaim, NodeRoom};
use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm, Taint, Toleration};

/// Groups carry neither this label nor their nodes' names, so a demand for one is taken as met.
const HOSTNAME: &str = "kubernetes.io/hostname";

pub(super) fn admits(claim: Option<&NodeClaim>, nodes: &NodeRoom) -> bool {
    let tolerations = claim.map_or(&[][..], |claim| &claim.tolerations);
    let is_harmless = |taint: &Taint| {
        taint.effect == "PreferNoSchedule" || tolerations.iter().any(|it| tolerates(it, taint))
    };
    nodes.taints.iter().all(is_harmless) && claim.is_none_or(|claim| selects(claim, &nodes.labels))
}

fn selects(claim: &NodeClaim, labels: &BTreeMap<String, String>) -> bool {
    let mut wanted = claim.node_selector.iter();
    wanted.all(|(key, value)| key == HOSTNAME || labels.get(key) == Some(value))
        && (claim.hard_node_affinity.as_ref()).is_none_or(|affinity| {
            let mut terms = affinity.node_selector_terms.iter();
            terms.any(|term| holds(term, labels))
        })
}

/// A term that asks for nothing matches no node.
fn holds(term: &NodeSelectorTerm, labels: &BTreeMap<String, String>) -> bool {
    let expressions = term.match_expressions.as_deref().unwrap_or_default();
    let asks_something =
        !expressions.is_empty() || term.match_fields.iter().flatten().next().is_some();
    asks_something
        && (expressions.iter()).all(|it| it.key == HOSTNAME || meets(it, labels.get(&it.key)))
}

fn meets(requirement: &NodeSelectorRequirement, label: Option<&String>) -> bool {
    let values = requirement.values.as_deref().unwrap_or_default();
    let number = |text: Option<&String>| text?.parse::<i64>().ok();
    let numbers = || number(label).zip(number(values.first()));
    match requirement.operator.as_str() {
        "In" => label.is_some_and(|label| values.contains(label)),
        "NotIn" => label.is_none_or(|label| !values.contains(label)),
        "Exists" => label.is_some(),
        "DoesNotExist" => label.is_none(),
        "Gt" => numbers().is_some_and(|(label, bound)| label > bound),
        "Lt" => numbers().is_some_and(|(label, bound)| label < bound),
        _ => false,
    }
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    fn text(field: &Option<String>) -> &str {
        field.as_deref().unwrap_or_default()
    }
    let (key, effect) = (text(&toleration.key), text(&toleration.effect));
    (effect.is_empty() || effect == taint.effect)
        && (key.is_empty() || key == taint.key)
        && match text(&toleration.operator) {
            "Exists" => true,
            "" | "Equal" => text(&toleration.value) == text(&taint.value),
            _ => false,
        }
}
