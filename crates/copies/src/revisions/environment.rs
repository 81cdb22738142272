//! What shapes a copy beside its template and overrides: the facts of its cluster that overrides
//! read, and the scripts of its kind.
//!
//! The record has each of them as the rollout first saw it, and a revision has only those that
//! have changed since. So a change to one is a new revision, and a cluster that joins is not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flotilla_api::{Cluster, CopyScripts, OverridePolicy, digest};
use flotilla_overrides::{AsRecorded, ClusterFacts, as_recorded};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Environment {
    /// What the overrides read of each cluster, by its name.
    pub(super) clusters: BTreeMap<String, ClusterFacts>,
    /// By API version and kind, with a space between them.
    pub(super) scripts: BTreeMap<String, CopyScripts>,
}

impl Environment {
    pub(super) fn is_empty(&self) -> bool {
        self.clusters.is_empty() && self.scripts.is_empty()
    }

    /// Overrides and a cluster as they were for a revision in which `changed` had changed.
    pub fn as_read(
        &self,
        changed: &Self,
        overrides: &[Arc<OverridePolicy>],
        cluster: &Cluster,
    ) -> Option<AsRecorded> {
        let both = [self, changed].map(|it| it.clusters.get(cluster.name()).cloned());
        let readings = both.into_iter().flatten().flatten().collect();
        as_recorded(overrides, cluster, &readings)
    }

    /// The scripts of a manifest's kind as they were for such a revision.
    pub fn scripts(&self, changed: &Self, manifest: &Value) -> Option<CopyScripts> {
        let kind = kind_of(manifest).join(" ");
        let scripts = changed.scripts.get(&kind).or(self.scripts.get(&kind));
        scripts.cloned()
    }

    /// A digest of each fact, and of each kind's scripts.
    pub(super) fn parts(&self) -> impl Iterator<Item = String> {
        let facts = (self.clusters.iter())
            .flat_map(|(name, readings)| readings.iter().map(move |it| digest(&(name, it))));
        facts.chain(self.scripts.iter().map(|it| digest(&it)))
    }

    /// What a person would call each difference.
    pub(super) fn differences(&self, other: &Self) -> Vec<String> {
        let names: BTreeSet<_> = self.clusters.keys().chain(other.clusters.keys()).collect();
        let clusters = (names.into_iter())
            .filter(|name| self.clusters.get(*name) != other.clusters.get(*name))
            .map(|name| format!("Cluster {name}"));
        let scripts = (self.scripts != other.scripts).then(|| "interpreter scripts".to_owned());
        scripts.into_iter().chain(clusters).collect()
    }
}

pub(super) fn kind_of(manifest: &Value) -> [&str; 2] {
    ["apiVersion", "kind"].map(|field| manifest[field].as_str().unwrap_or_default())
}
