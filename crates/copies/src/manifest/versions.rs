//! Gives each cluster a version of the template that it serves.

use std::collections::BTreeMap;

use flotilla_api::Cluster;
use flotilla_interpreter::{Interpreter, prune};
use flotilla_lookup as lookup;
use flotilla_runtime::{Feed, Kind, Object, Unknown, View};
use serde_json::Value;

use crate::desired::Desired;

/// The template for the clusters that do not serve the version in which it is read.
#[derive(Default)]
pub(super) struct Versions {
    /// The hub's other versions, the preferred one first.
    others: Vec<Kind>,
    /// The template in those that are needed, unless the versions differ only in name.
    converted: BTreeMap<Kind, Result<Converted, String>>,
}

pub(super) struct Converted {
    pub(super) pruned: Value,
    pub(super) interpreter: Interpreter,
}

impl Converted {
    fn of(template: &Object, view: View<'_>) -> Result<Self, Unknown> {
        let (kind, mut pruned) = (template.kind(), template.value()?);
        prune(&mut pruned);
        let interpreter = lookup::interpreter(view, kind)?;
        Ok(Self {
            pruned,
            interpreter,
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "it serves {kind} only as {version}, and {why}: name {version} in the policy's selector, or upgrade the kind there"
)]
pub struct VersionNotServed {
    kind: String,
    version: String,
    why: String,
}

impl Versions {
    pub(super) fn of(desired: &Desired<'_>, view: View<'_>) -> Result<Self, Unknown> {
        let (template, own) = (desired.template, desired.template.kind());
        let is_the_same =
            |it: &Object| it.uid() == template.uid() && it.generation() == template.generation();
        let mut versions = Self::default();
        let served = lookup::hub_versions(view, own.group(), own.name())?;
        (versions.others).extend(served.into_iter().filter(|kind| kind != own));
        for target in desired.targets.values() {
            let Some(kind) = versions.for_cluster(own, &target.cluster).cloned() else {
                continue;
            };
            if versions.converted.contains_key(&kind) || lookup::converts_by_renaming(view, own)? {
                continue;
            }
            let feed = Feed::hub(&kind);
            let converted = match view.object(&feed, template.namespace(), template.name()) {
                Ok(Some(it)) if is_the_same(&it) => Ok(Converted::of(&it, view)?),
                // The other clusters do not wait for it, as a webhook may never answer.
                Ok(_) | Err(Unknown::Pending) => Err("the hub has not converted it".to_owned()),
                Err(Unknown::Failed(failure)) => Err(failure.message),
            };
            versions.converted.insert(kind, converted);
        }
        Ok(versions)
    }

    /// `None` if the cluster serves the template's own version, or none of the hub's.
    pub(super) fn for_cluster(&self, own: &Kind, cluster: &Cluster) -> Option<&Kind> {
        let serves = |kind: &Kind| cluster.serves(kind.api_version(), kind.name());
        self.others.iter().find(|kind| !serves(own) && serves(kind))
    }

    /// The template as the hub converts it, if that is more than a change of `apiVersion`.
    pub(super) fn converted(
        &self,
        kind: &Kind,
        is_the_latest: bool,
    ) -> Result<Option<&Converted>, VersionNotServed> {
        let why = match self.converted.get(kind) {
            None => return Ok(None),
            Some(Ok(converted)) if is_the_latest => return Ok(Some(converted)),
            Some(Ok(_)) => "the hub cannot convert the earlier revision that it is due",
            Some(Err(why)) => why,
        };
        Err(VersionNotServed {
            kind: kind.name().to_owned(),
            version: kind.api_version().to_owned(),
            why: why.to_owned(),
        })
    }
}
