//! What one pod asks of a node, by the rule that the Kubernetes scheduler uses.

use std::collections::BTreeMap;

use flotilla_api::{NodeClaim, ReplicaRequirements, quantity};
use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::json::{Json, is_empty};

/// Nano-units by resource name.
type Amounts = BTreeMap<String, i128>;

/// `None` if the pod asks for nothing.
pub(crate) fn of_pod(pod: &Value) -> Result<Option<ReplicaRequirements>, Error> {
    let claim = NodeClaim {
        hard_node_affinity: typed(
            pod,
            "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution",
            "a node selector",
        )?,
        node_selector: typed(pod, "/nodeSelector", "a map of strings")?,
        tolerations: typed(pod, "/tolerations", "a list of tolerations")?,
    };
    let requirements = ReplicaRequirements {
        node_claim: (claim != NodeClaim::default()).then_some(claim),
        resource_request: request(pod)?
            .into_iter()
            .map(|(name, nano)| (name, quantity::format_nano(nano)))
            .collect(),
        priority_class_name: pod.text("/priorityClassName").to_owned(),
        ..Default::default()
    };
    Ok((requirements != ReplicaRequirements::default()).then_some(requirements))
}

fn typed<'a, T: Deserialize<'a> + Default>(
    pod: &'a Value,
    pointer: &str,
    expected: &'static str,
) -> Result<T, Error> {
    match pod.at(pointer) {
        value if is_empty(value) => Ok(T::default()),
        value => T::deserialize(value)
            .map_err(|_| Error::field(format!("the pod spec's {pointer}"), expected)),
    }
}

fn request(pod: &Value) -> Result<Amounts, Error> {
    // A restartable init container runs beside every container that starts after it.
    let mut running = Amounts::new();
    let mut peak = Amounts::new();
    for container in pod.list("/initContainers") {
        let mut during = running.clone();
        add(&mut during, of_container(container)?);
        if container["restartPolicy"] == "Always" {
            running.clone_from(&during);
        }
        raise(&mut peak, during);
    }
    for container in pod.list("/containers") {
        add(&mut running, of_container(container)?);
    }
    raise(&mut peak, running);

    // A pod-level limit stands in only for what no container requests.
    for (name, limit) in amounts(pod.at("/resources/limits"))? {
        peak.entry(name).or_insert(limit);
    }
    peak.extend(amounts(pod.at("/resources/requests"))?);
    add(&mut peak, amounts(&pod["overhead"])?);
    peak.retain(|_, amount| *amount > 0);
    Ok(peak)
}

/// A limit stands in for a missing request.
fn of_container(container: &Value) -> Result<Amounts, Error> {
    let mut request = amounts(container.at("/resources/limits"))?;
    request.extend(amounts(container.at("/resources/requests"))?);
    Ok(request)
}

fn amounts(list: &Value) -> Result<Amounts, Error> {
    let entries = list.as_object().into_iter().flatten();
    entries
        .map(|(name, amount)| Ok((name.clone(), parse(name, amount)?)))
        .collect()
}

/// Reads a quantity, which YAML and Lua both let users write as a number.
pub(crate) fn parse(name: &str, amount: &Value) -> Result<i128, Error> {
    let text = amount
        .as_str()
        .map_or_else(|| amount.to_string(), str::to_owned);
    let nano = quantity::parse_nano(&text).ok().filter(|nano| *nano >= 0);
    nano.ok_or_else(|| {
        Error::field(
            format!("the amount of {name}"),
            "a quantity of at least 0, such as 500m or 2Gi",
        )
    })
}

fn add(total: &mut Amounts, more: Amounts) {
    for (name, amount) in more {
        let total = total.entry(name).or_default();
        *total = total.saturating_add(amount);
    }
}

fn raise(peak: &mut Amounts, other: Amounts) {
    for (name, amount) in other {
        let peak = peak.entry(name).or_default();
        *peak = amount.max(*peak);
    }
}
