//! Which version of a kind the hub's objects are read in.

use std::sync::Arc;

use flotilla_api::ObjectId;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::Deserialize;
use serde_json::Value;

use crate::{Feed, Kind, Object, Site, Tag, Unknown, View};

/// It has most of an autoscaler only as annotations, and every supported server has `v2`.
const LOSSY: &str = "autoscaling/v1";

impl View<'_> {
    /// The versions of a kind in which the hub's objects can be watched, the preferred one first.
    pub fn hub_versions(self, group: &str, kind: &str) -> Result<Vec<Kind>, Unknown> {
        let catalog = self.catalog_part(&Site::Hub, Some((group, kind)))?;
        let all = catalog.versions(group, kind);
        let is_usable = |kind: &&Kind| {
            catalog.is_stored(kind) && (kind.api_version() != LOSSY || all.len() == 1)
        };
        Ok(all.iter().filter(is_usable).cloned().collect())
    }

    /// The version to read where none is named: the preferred one or, if that may take a webhook,
    /// the stored one. An operator's pods, and so its webhooks, do not run on the hub.
    pub fn hub_kind(self, group: &str, kind: &str) -> Result<Option<Kind>, Unknown> {
        let versions = self.hub_versions(group, kind)?;
        let mut stored = None;
        if versions.len() > 1
            && let Some(outline) = self.outline(group, kind)?
        {
            let spec = &outline.typed::<CustomResourceDefinition>()?.spec;
            let has_webhook = (spec.conversion.as_ref()).is_some_and(|it| it.strategy == "Webhook");
            let version = spec.versions.iter().find(|it| has_webhook && it.storage);
            stored = version.map(|version| format!("{group}/{}", version.name));
        }
        let is_stored = |kind: &&Kind| Some(kind.api_version()) == stored.as_deref();
        Ok(versions
            .iter()
            .find(is_stored)
            .or(versions.first())
            .cloned())
    }

    /// The version that is named if the hub serves it, and otherwise [`View::hub_kind`].
    pub fn hub_kind_as(
        self,
        group: &str,
        kind: &str,
        api_version: &str,
    ) -> Result<Option<Kind>, Unknown> {
        let mut versions = self.hub_versions(group, kind)?.into_iter();
        match versions.find(|kind| kind.api_version() == api_version) {
            Some(named) => Ok(Some(named)),
            None => self.hub_kind(group, kind),
        }
    }

    /// The version that a template's binding names.
    pub(super) fn bound_kind(self, id: &ObjectId) -> Result<Option<Kind>, Unknown> {
        let mut versions = self.hub_versions(&id.group, &id.kind)?;
        if versions.len() < 2 {
            return Ok(versions.pop());
        }
        let bindings = self.spec().bindings(id)?;
        let named = bindings.first().map(|it| &*it.spec.resource.api_version);
        self.hub_kind_as(&id.group, &id.kind, named.unwrap_or_default())
    }

    /// Whether the versions of a kind differ in nothing but their `apiVersion`.
    pub fn converts_by_renaming(self, kind: &Kind) -> Result<bool, Unknown> {
        let Some(outline) = self.outline(kind.group(), kind.name())? else {
            return Ok(false);
        };
        let conversion = &outline.typed::<CustomResourceDefinition>()?.spec.conversion;
        Ok(conversion.as_ref().is_none_or(|it| it.strategy == "None"))
    }

    /// The parts of a custom kind's schema on the hub that lead to a `default`. Null if none do.
    pub fn schema_defaults(self, kind: &Kind) -> Result<Value, Unknown> {
        #[derive(Deserialize)]
        struct Outline {
            spec: Spec,
        }
        #[derive(Deserialize)]
        struct Spec {
            versions: Vec<Version>,
        }
        #[derive(Deserialize)]
        struct Version {
            name: String,
            #[serde(default)]
            defaults: Value,
        }
        let Some(outline) = self.outline(kind.group(), kind.name())? else {
            return Ok(Value::Null);
        };
        let name = kind.api_version().rsplit('/').next();
        let mut versions = outline.decode::<Outline>()?.spec.versions.into_iter();
        let version = versions.find(|it| Some(it.name.as_str()) == name);
        Ok(version.map(|it| it.defaults).unwrap_or_default())
    }

    fn outline(self, group: &str, kind: &str) -> Result<Option<Arc<Object>>, Unknown> {
        let tag = Tag::Defines { group, kind };
        Ok(self.spec().objects_tagged(&Feed::definitions(), tag)?.pop())
    }
}
