//! Reaching the hub, and the ConfigMap that holds its ID and its pause.

use std::sync::Arc;

use anyhow::{Context, Result};
use flotilla_api::install::CRD_NAMES;
use flotilla_api::{Work, names};
use flotilla_runtime::{
    Action, Connection, Failure, Hub, Kind, Object, Read, Site, Target, Typed, Write,
};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::json;

pub(crate) use crate::flags::HubFlags as Access;

impl Access {
    pub(crate) async fn connect_installed(&self) -> Result<(Connection, String)> {
        let fleet = self.fleet().await?;
        Ok((fleet.hub, fleet.hub_id))
    }
}

/// The metadata of every object of a cluster-scoped kind, or of a namespaced one in all namespaces.
pub(crate) async fn list(hub: &Connection, kind: &Kind) -> Result<Vec<Arc<Object>>, Failure> {
    hub.read(&Read::List {
        site: Site::Hub,
        kind: kind.clone(),
        namespace: String::new(),
    })
    .await
}

/// The metadata of one cluster's Works.
pub(crate) async fn works(hub: &Connection, cluster: &str) -> Result<Vec<Arc<Object>>, Failure> {
    let namespace = names::execution_namespace(cluster);
    hub.read(&Read::List {
        site: Site::Hub,
        kind: Work::kind_in(&namespace).clone(),
        namespace,
    })
    .await
}

/// Those of Flotilla's CRDs that exist.
pub(crate) async fn definitions(hub: &Connection) -> Result<Vec<Arc<Object>>> {
    let mut all = list(hub, CustomResourceDefinition::kind_in(""))
        .await
        .context("cannot list the hub's CRDs")?;
    all.retain(|crd| CRD_NAMES.contains(&crd.name()));
    Ok(all)
}

/// The kinds of an admission policy and of its binding.
pub(crate) fn admission_kinds() -> [Kind; 2] {
    [
        ("ValidatingAdmissionPolicy", "validatingadmissionpolicies"),
        (
            "ValidatingAdmissionPolicyBinding",
            "validatingadmissionpolicybindings",
        ),
    ]
    .map(|(kind, plural)| Kind::new("admissionregistration.k8s.io/v1", kind, plural, false))
}

/// The kinds of a ClusterRole, a ClusterRoleBinding, a Role and a RoleBinding.
pub(crate) fn rbac_kinds() -> [Kind; 4] {
    ["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"].map(|kind| {
        let plural = format!("{}s", kind.to_lowercase());
        Kind::new(
            "rbac.authorization.k8s.io/v1",
            kind,
            &plural,
            !kind.starts_with("Cluster"),
        )
    })
}

pub(crate) fn settings() -> Target {
    Target::hub::<ConfigMap>(Hub::NAMESPACE, Hub::NAME)
}

pub(crate) async fn id(hub: &Connection) -> Result<Option<String>> {
    setting(hub, Hub::ID_KEY).await
}

async fn setting(hub: &Connection, key: &str) -> Result<Option<String>> {
    let found = hub
        .find(&settings())
        .await
        .with_context(|| format!("cannot read {}", settings()))?;
    let found = found
        .map(|object| object.decode::<ConfigMap>())
        .transpose()?;
    Ok(found
        .and_then(|settings| settings.data?.remove(key))
        .filter(|value| !value.is_empty()))
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dispatch {
    Paused,
    Running,
}

pub(crate) async fn dispatch(hub: &Connection) -> Result<Dispatch> {
    Ok(match setting(hub, Hub::PAUSED_KEY).await?.as_deref() {
        Some("true") => Dispatch::Paused,
        _ => Dispatch::Running,
    })
}

pub(crate) async fn set_dispatch(hub: &Connection, dispatch: Dispatch) -> Result<()> {
    let patch =
        json!({"data": {Hub::PAUSED_KEY: (dispatch == Dispatch::Paused).then_some("true")}});
    perform(hub, &Write::new(settings(), Action::Patch(patch))).await
}

pub(crate) async fn perform(hub: &Connection, write: &Write) -> Result<()> {
    hub.perform(write)
        .await
        .map(drop)
        .with_context(|| format!("cannot write {}", write.target))
}
