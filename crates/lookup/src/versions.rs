//! Which version of a kind the hub's objects are read in.

use flotilla_api::CustomResourceDefinition;
use flotilla_runtime::{Kind, Site, Unknown, View};

use crate::definitions::outline;

/// It has most of an autoscaler only as annotations, and every supported server has `v2`.
const LOSSY: &str = "autoscaling/v1";

/// The versions of a kind in which the hub's objects can be watched, the preferred one first.
pub fn hub_versions(view: View<'_>, group: &str, kind: &str) -> Result<Vec<Kind>, Unknown> {
    let mut versions = view.versions(&Site::Hub, group, kind)?;
    if versions.len() > 1 {
        versions.retain(|kind| kind.api_version() != LOSSY);
    }
    Ok(versions)
}

/// The version to read where none is named: the preferred one or, if that may take a webhook,
/// the stored one. An operator's pods, and so its webhooks, do not run on the hub.
pub fn hub_kind(view: View<'_>, group: &str, kind: &str) -> Result<Option<Kind>, Unknown> {
    let versions = hub_versions(view, group, kind)?;
    let mut stored = None;
    if versions.len() > 1
        && let Some(outline) = outline(view, group, kind)?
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

/// The version that is named if the hub serves it, and otherwise [`hub_kind`].
pub fn hub_kind_as(
    view: View<'_>,
    group: &str,
    kind: &str,
    api_version: &str,
) -> Result<Option<Kind>, Unknown> {
    let mut versions = hub_versions(view, group, kind)?.into_iter();
    match versions.find(|kind| kind.api_version() == api_version) {
        Some(named) => Ok(Some(named)),
        None => hub_kind(view, group, kind),
    }
}
