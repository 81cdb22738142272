//! Simulated nodes: stands in for a member's scheduler, kubelets and storage. No container runs.

mod action;
mod kubelet;
mod plan;
mod scheduler;

use std::collections::HashSet;
use std::fmt::Debug;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, NodeCondition, NodeStatus};
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

pub use kubelet::{OUTCOME_ANNOTATION, UNPULLABLE};

use crate::NodeOptions;
use plan::{Done, Observed};

const PROVISIONER: &str = "sandbox.flotilla.dev";
const RETRY: Duration = Duration::from_millis(250);
/// Lets the events of a burst share one pass over the pods.
const BATCH: Duration = Duration::from_millis(20);
const WRITE_DEADLINE: Duration = Duration::from_secs(30);
const CONCURRENT_WRITES: usize = 8;

/// Runs until it is dropped.
pub(crate) struct Simulation(JoinHandle<()>);

impl Simulation {
    pub(crate) fn start(client: Client) -> Self {
        Self(tokio::spawn(simulate(client)))
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Creates the nodes and a default storage class.
pub(crate) async fn register(client: &Client, nodes: &[NodeOptions]) -> kube::Result<()> {
    let params = PostParams::default();
    for (number, options) in (1..).zip(nodes) {
        Api::all(client.clone())
            .create(&params, &node(&format!("node{number}"), options))
            .await?;
    }
    let is_default = (
        "storageclass.kubernetes.io/is-default-class".into(),
        "true".into(),
    );
    let class = StorageClass {
        metadata: ObjectMeta {
            name: Some("standard".into()),
            annotations: Some([is_default].into()),
            ..Default::default()
        },
        provisioner: PROVISIONER.into(),
        ..Default::default()
    };
    Api::all(client.clone())
        .create(&params, &class)
        .await
        .map(drop)
}

fn node(name: &str, options: &NodeOptions) -> Node {
    let standard = [("hostname", name), ("os", "linux"), ("arch", "amd64")];
    let standard = standard.map(|(key, value)| (format!("kubernetes.io/{key}"), value.into()));
    let capacity = options.capacity.iter();
    let capacity = capacity.map(|(resource, amount)| (resource.clone(), Quantity(amount.clone())));
    Node {
        metadata: ObjectMeta {
            name: Some(name.into()),
            labels: Some(standard.into_iter().chain(options.labels.clone()).collect()),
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

async fn simulate(client: Client) {
    let changed = Notify::new();
    let (pods, follow_pods) = mirror(&client, &changed);
    let (nodes, follow_nodes) = mirror(&client, &changed);
    let (claims, follow_claims) = mirror(&client, &changed);
    let (volumes, follow_volumes) = mirror(&client, &changed);
    let act = async {
        let mut done = Done::new();
        loop {
            changed.notified().await;
            tokio::time::sleep(BATCH).await;
            let observed = Observed {
                pods: pods.state(),
                nodes: nodes.state(),
                claims: claims.state(),
                volumes: volumes.state(),
            };
            if !pass(&client, &observed, &mut done).await {
                tokio::time::sleep(RETRY).await;
                changed.notify_one();
            }
        }
    };
    tokio::join!(
        follow_pods,
        follow_nodes,
        follow_claims,
        follow_volumes,
        act
    );
}

/// Makes the writes that `observed` calls for, and tells whether all of them went through.
async fn pass(client: &Client, observed: &Observed, done: &mut Done) -> bool {
    let current: HashSet<_> = observed.revisions().collect();
    done.retain(|revision, _| current.contains(revision));
    let mut writes = futures::stream::iter(plan::plan(observed, done))
        .map(|(revision, action)| async move {
            let outcome = tokio::time::timeout(WRITE_DEADLINE, action.perform(client)).await;
            (revision, action, outcome)
        })
        .buffer_unordered(CONCURRENT_WRITES);
    let mut complete = true;
    while let Some((revision, action, outcome)) = writes.next().await {
        if let Ok(Ok(())) = outcome {
            done.insert(revision, action);
        } else {
            tracing::debug!(?outcome, "a simulated node will repeat a write");
            complete = false;
        }
    }
    complete
}

/// A cache of one kind, and the future that keeps it fresh through any outage.
fn mirror<K>(client: &Client, changed: &Notify) -> (Store<K>, impl Future<Output = ()>)
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let (store, writer) = reflector::store();
    let events = watcher(Api::<K>::all(client.clone()), watcher::Config::default())
        .modify(|object| object.meta_mut().managed_fields = None)
        .reflect(writer);
    let follow = events.for_each(move |event| async move {
        match event {
            Ok(_) => changed.notify_one(),
            Err(_) => tokio::time::sleep(RETRY).await,
        }
    });
    (store, follow)
}
