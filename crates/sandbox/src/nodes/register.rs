//! The objects that a new member starts with: its nodes, and a default storage class.

use flotilla_api::{Quantity, Time};
use k8s_openapi::api::core::v1::{Node, NodeCondition, NodeStatus};
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

use super::action::PROVISIONER;

const IS_DEFAULT: &str = "storageclass.kubernetes.io/is-default-class";
const NODES: [&str; 3] = ["node1", "node2", "node3"];
const CAPACITY: [(&str, &str); 4] = [
    ("cpu", "32"),
    ("memory", "128Gi"),
    ("ephemeral-storage", "1Ti"),
    ("pods", "500"),
];

pub(crate) async fn register(client: &Client) -> kube::Result<()> {
    let (nodes, classes) = (Api::all(client.clone()), Api::all(client.clone()));
    let params = PostParams::default();
    for name in NODES {
        nodes.create(&params, &node(name, &CAPACITY)).await?;
    }
    let class = StorageClass {
        metadata: ObjectMeta {
            name: Some("standard".into()),
            annotations: Some([(IS_DEFAULT.into(), "true".into())].into()),
            ..Default::default()
        },
        provisioner: PROVISIONER.into(),
        ..Default::default()
    };
    classes.create(&params, &class).await.map(drop)
}

pub(super) fn node(name: &str, capacity: &[(&str, &str)]) -> Node {
    let standard = [("hostname", name), ("os", "linux"), ("arch", "amd64")];
    let standard = standard.map(|(key, value)| (format!("kubernetes.io/{key}"), value.into()));
    let capacity = capacity
        .iter()
        .map(|&(resource, amount)| (resource.into(), Quantity(amount.into())));
    Node {
        metadata: ObjectMeta {
            name: Some(name.into()),
            labels: Some(standard.into()),
            ..Default::default()
        },
        spec: None,
        status: Some(NodeStatus {
            capacity: Some(capacity.clone().collect()),
            allocatable: Some(capacity.collect()),
            conditions: Some(vec![NodeCondition {
                type_: "Ready".into(),
                status: "True".into(),
                reason: Some("Simulated".into()),
                message: Some("This node is simulated: no container runs on it.".into()),
                last_transition_time: Some(Time(Timestamp::now())),
                last_heartbeat_time: None,
            }]),
            ..Default::default()
        }),
    }
}
