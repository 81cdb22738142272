//! The benchmark's client: it creates objects, and watches for their copies.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::PostParams;
use kube::core::{PartialObjectMeta, Request};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;

const THREADS: usize = 8;
/// With no arrival for this long, the run has failed.
pub(super) const STALL: Duration = Duration::from_secs(180);

pub(super) fn deployments(namespace: &str) -> String {
    format!("/apis/apps/v1/namespaces/{namespace}/deployments")
}

pub(super) fn policies(namespace: &str) -> String {
    format!("/apis/policy.karmada.io/v1alpha1/namespaces/{namespace}/propagationpolicies")
}

pub(super) fn bindings(namespace: &str) -> String {
    format!("/apis/work.karmada.io/v1alpha2/namespaces/{namespace}/resourcebindings")
}

pub(super) fn deployment(name: &str) -> Value {
    let labels = json!({"app": name});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "app:1"}]}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "labels": labels},
        "spec": {"replicas": 4, "selector": {"matchLabels": labels}, "template": pod},
    })
}

/// Divides 1:1:2 the Deployment of this name or, given none, every one.
pub(super) fn policy(name: &str, selects: &str) -> Value {
    let weights = [("cluster1", 1), ("cluster2", 1), ("cluster3", 2)].map(
        |(cluster, weight)| json!({"targetCluster": {"clusterNames": [cluster]}, "weight": weight}),
    );
    json!({
        "apiVersion": "policy.karmada.io/v1alpha1", "kind": "PropagationPolicy", "metadata": {"name": name},
        "spec": {
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": selects}],
            "placement": {"replicaScheduling": {"weightPreference": {"staticWeightList": weights}}},
        },
    })
}

pub(super) async fn create(client: &Client, collection: &str, object: Value) -> Result<()> {
    let request =
        Request::new(collection).create(&PostParams::default(), object.to_string().into_bytes())?;
    let created = client.request_text(request).await;
    created
        .map(drop)
        .with_context(|| format!("cannot create in {collection}"))
}

/// Does `act` for each number, eight at a time.
pub(super) async fn for_each<F: Future<Output = Result<()>>>(
    numbers: impl Iterator<Item = u32>,
    act: impl Fn(u32) -> F,
) -> Result<()> {
    let acts = stream::iter(numbers).map(act);
    acts.buffer_unordered(THREADS).try_collect().await
}

/// The Deployments of one namespace that a watch has seen in every member.
pub(super) struct Arrivals {
    seen: watch::Receiver<Seen>,
    _watches: JoinSet<()>,
}

#[derive(Default)]
struct Seen {
    members: usize,
    watching: usize,
    /// One bit for each member.
    places: HashMap<String, u32>,
    complete: u32,
}

impl Seen {
    fn has(&self, name: &str) -> bool {
        let places = self.places.get(name);
        places.is_some_and(|bits| bits.count_ones() as usize == self.members)
    }

    fn note(&mut self, member: usize, event: watcher::Event<PartialObjectMeta<Deployment>>) {
        match event {
            watcher::Event::InitDone => self.watching += 1,
            watcher::Event::Apply(copy) | watcher::Event::InitApply(copy) => {
                let name = copy.name_any();
                let had = self.has(&name);
                *self.places.entry(name.clone()).or_default() |= 1 << member;
                self.complete += u32::from(!had && self.has(&name));
            }
            watcher::Event::Init | watcher::Event::Delete(_) => {}
        }
    }
}

impl Arrivals {
    pub(super) async fn watch(members: &[Client], namespace: &str) -> Result<Self> {
        let (sender, seen) = watch::channel(Seen {
            members: members.len(),
            ..Seen::default()
        });
        let mut watches = JoinSet::new();
        for (index, member) in members.iter().enumerate() {
            let (api, sender) = (Api::namespaced(member.clone(), namespace), sender.clone());
            let events = watcher(api, watcher::Config::default()).default_backoff();
            watches.spawn(events.for_each(move |event| {
                if let Ok(event) = event {
                    sender.send_modify(|seen| seen.note(index, event));
                }
                std::future::ready(())
            }));
        }
        let arrivals = Self {
            seen,
            _watches: watches,
        };
        arrivals.until(|seen| seen.watching >= seen.members).await?;
        Ok(arrivals)
    }

    pub(super) async fn of(&self, name: &str) -> Result<()> {
        self.until(|seen| seen.has(name)).await
    }

    pub(super) async fn count(&self, count: u32) -> Result<()> {
        self.until(|seen| seen.complete >= count).await
    }

    async fn until(&self, holds: impl Fn(&Seen) -> bool) -> Result<()> {
        let mut seen = self.seen.clone();
        while !holds(&seen.borrow_and_update()) {
            let changed = tokio::time::timeout(STALL, seen.changed()).await;
            changed.context("copies have stopped arriving")??;
        }
        Ok(())
    }
}
