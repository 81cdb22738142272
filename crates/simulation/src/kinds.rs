//! The objects that every history is about.

use std::sync::LazyLock;

use flotilla_api::{Cluster, PropagationPolicy, ResourceBinding, Work, names};
use flotilla_runtime::{Catalog, Kind, Site, Target, Typed};

use crate::history::CLUSTERS;

pub(crate) const NAMESPACE: &str = "default";
pub(crate) const NAME: &str = "web";

pub(crate) static DEPLOYMENT: LazyLock<Kind> =
    LazyLock::new(|| Kind::new("apps/v1", "Deployment", "deployments", true));
pub(crate) static CONFIG_MAP: LazyLock<Kind> =
    LazyLock::new(|| Kind::new("v1", "ConfigMap", "configmaps", true));
pub(crate) static CLAIM: LazyLock<Kind> = LazyLock::new(|| {
    Kind::new(
        "v1",
        "PersistentVolumeClaim",
        "persistentvolumeclaims",
        true,
    )
});
pub(crate) static NAMESPACES: LazyLock<Kind> =
    LazyLock::new(|| Kind::new("v1", "Namespace", "namespaces", false));
pub(crate) static DEFINITION: LazyLock<Kind> =
    LazyLock::new(|| flotilla_runtime::Feed::definitions().kind);

pub(crate) fn catalog() -> Catalog {
    [&DEPLOYMENT, &CONFIG_MAP, &CLAIM, &NAMESPACES]
        .into_iter()
        .map(|kind| Kind::clone(kind))
        .collect()
}

pub(crate) fn member(cluster: usize) -> Site {
    Site::member(CLUSTERS[cluster])
}

pub(crate) fn deployment(site: Site) -> Target {
    Target::new(site, &DEPLOYMENT, NAMESPACE, NAME)
}

pub(crate) fn config_map(site: Site) -> Target {
    Target::new(site, &CONFIG_MAP, NAMESPACE, NAME)
}

pub(crate) fn policy() -> Target {
    Target::hub::<PropagationPolicy>(NAMESPACE, NAME)
}

/// A policy for every Deployment, which sends no dependencies.
pub(crate) fn broad_policy() -> Target {
    Target::hub::<PropagationPolicy>(NAMESPACE, "broad")
}

pub(crate) fn binding() -> Target {
    Target::hub::<ResourceBinding>(NAMESPACE, &names::binding(&deployment(Site::Hub).id()))
}

pub(crate) fn cluster(cluster: usize) -> Target {
    Target::hub::<Cluster>("", CLUSTERS[cluster])
}

/// The Work of a copy.
pub(crate) fn work(copy: &Target) -> Target {
    let Site::Member(cluster) = &copy.site else {
        unreachable!("a copy is in a member")
    };
    Target::new(
        Site::Hub,
        Work::kind_in(NAMESPACE),
        &names::execution_namespace(cluster),
        &names::work(&copy.id()),
    )
}
