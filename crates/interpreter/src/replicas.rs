//! A workload's replicas, and what each asks of a node.

use flotilla_api::{NodeClaim, PodResources, ReplicaRequirements};
use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::json::{Json, is_empty};

/// How many replicas a workload has, and what each needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Replicas {
    pub count: i32,
    pub requirements: Option<ReplicaRequirements>,
}

/// `None` if the pod asks for nothing.
pub(crate) fn requirements(pod: &Value) -> Result<Option<ReplicaRequirements>, Error> {
    let claim = NodeClaim {
        hard_node_affinity: typed(
            pod,
            "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution",
            "a node selector",
        )?,
        node_selector: typed(pod, "/nodeSelector", "a map of strings")?,
        tolerations: typed(pod, "/tolerations", "a list of tolerations")?,
    };
    // A custom resource may have something other than a pod in this place.
    let resources = PodResources::deserialize(pod).unwrap_or_default();
    let requirements = ReplicaRequirements {
        node_claim: (claim != NodeClaim::default()).then_some(claim),
        resource_request: resources.requests()?.to_list(),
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
            .map_err(|_| Error::field(format!("the pod's spec{pointer}"), expected)),
    }
}
