//! Simulated nodes: stands in for a member's scheduler, kubelets and storage. No container runs.

mod action;
mod kubelet;
mod plan;
mod register;
mod scheduler;

use std::collections::HashSet;
use std::fmt::Debug;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

pub use kubelet::{OUTCOME_ANNOTATION, UNPULLABLE};
pub(crate) use register::register;

use plan::{Done, Observed};

/// Keeps a server that is down, or a write that keeps failing, from being asked in a tight loop.
const RETRY: Duration = Duration::from_millis(250);
/// Lets the events of a burst share one pass over the pods.
const BATCH: Duration = Duration::from_millis(20);
/// The client has no deadline of its own, and one hung write would stop all nodes.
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
