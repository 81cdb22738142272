//! What shapes a copy beside its template and overrides: its cluster's facts, and its kind's scripts.
//!
//! The record has each of them as the rollout first saw it, and a revision has only those that
//! differ from that. So a change to one is a new revision, and a cluster that joins is none.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{Cluster, CopyScripts, digest};
use flotilla_lookup as lookup;
use flotilla_overrides::{AsRead, Questions, Readings, as_read};
use flotilla_runtime::Unknown;
use serde::{Deserialize, Serialize};

use super::Subject;
use super::inputs::Inputs;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Circumstances {
    /// What the overrides read of each cluster, by its name.
    clusters: BTreeMap<String, Readings>,
    /// By API version and kind.
    scripts: BTreeMap<String, CopyScripts>,
}

impl Circumstances {
    pub(super) fn is_empty(&self) -> bool {
        self.clusters.is_empty() && self.scripts.is_empty()
    }

    /// Notes what `inputs` read for the first time, and returns what is no longer as it was then.
    /// `before` is what the last revision found so.
    pub(super) fn compare(
        &mut self,
        subject: Subject<'_>,
        inputs: &[&Inputs],
        before: Option<&Self>,
    ) -> Result<Self, Unknown> {
        let (scene, targets) = (subject.scene, &subject.wanted.targets);
        let mut changed = Self::default();
        // A cluster that leaves is no new revision either.
        let known = before.iter().flat_map(|it| &it.clusters);
        let left = known.filter(|(name, _)| !targets.contains_key(*name));
        (changed.clusters).extend(left.map(|(name, it)| (name.clone(), it.clone())));
        self.clusters.retain(|name, _| {
            targets.contains_key(name)
                || changed.clusters.contains_key(name)
                || scene.copy_in(name).is_some()
        });

        let questions = Questions::of(inputs.iter().flat_map(|it| &it.overrides));
        for (name, target) in targets {
            for (key, value) in questions.ask(&target.cluster) {
                let differing = match self.clusters.get(name).and_then(|it| it.get(&key)) {
                    Some(first) if *first == value => continue,
                    Some(_) => &mut changed,
                    // Nothing is rendered while a variable is missing, so its arrival harms nothing.
                    None if value.is_none() => continue,
                    None => &mut *self,
                };
                let readings = differing.clusters.entry(name.clone()).or_default();
                readings.insert(key, value);
            }
        }
        for kind in inputs.iter().map(|it| kind_of(it)).collect::<BTreeSet<_>>() {
            let scripts = lookup::rules(scene.view.spec(), kind[0], kind[1])?.copy_scripts();
            let first = self.scripts.entry(kind.join(" "));
            if *first.or_insert_with(|| scripts.clone()) != scripts {
                changed.scripts.insert(kind.join(" "), scripts);
            }
        }
        Ok(changed)
    }

    /// The overrides of `inputs` and the cluster, as a revision in which these had `changed` saw them.
    pub(super) fn as_read(
        &self,
        changed: &Self,
        inputs: &Inputs,
        cluster: &Cluster,
    ) -> Option<AsRead> {
        let both = [self, changed].map(|it| it.clusters.get(cluster.name()).cloned());
        let readings = both.into_iter().flatten().flatten().collect();
        as_read(&inputs.overrides, cluster, &readings)
    }

    /// The scripts of the kind of `inputs`, in a revision in which these had `changed`.
    pub(super) fn scripts(&self, changed: &Self, inputs: &Inputs) -> Option<CopyScripts> {
        let kind = kind_of(inputs).join(" ");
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

fn kind_of(inputs: &Inputs) -> [&str; 2] {
    ["apiVersion", "kind"].map(|field| inputs.manifest[field].as_str().unwrap_or_default())
}
