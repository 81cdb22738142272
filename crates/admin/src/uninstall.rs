//! Removes Flotilla from a hub, and touches no member.

use std::sync::Arc;

use anyhow::Result;
use flotilla_api::{install, keys, names};
use flotilla_client::{Cause, Connection, Kind, Object};
use flotilla_lookup::Unwind;
use k8s_openapi::Resource;
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};

use crate::notice::{Notice, Notify};
use crate::{hub, objects, wait};

/// Nothing depends on this kind. Once it is going, a running controller stands still.
const FIRST_TO_GO: &str = "workloadrebalancers.apps.karmada.io";

pub async fn uninstall(hub: &Connection, notify: Notify<'_>) -> Result<()> {
    // Told before anything goes, so that it is not lost if this is interrupted.
    if let Some(id) = hub::id(hub).await? {
        notify(Notice::Done(format!(
            "Copies in members keep running. To manage them again, use: flotilla init --hub-id {id}"
        )));
    }
    remove_crds(hub).await?;
    // The agents' too. They go before the admission policies that narrow them.
    let is_a_role = |name: &str| name.starts_with("flotilla-");
    remove::<RoleBinding>(hub, is_a_role).await?;
    remove::<Role>(hub, is_a_role).await?;
    remove::<ClusterRoleBinding>(hub, is_a_role).await?;
    remove::<ClusterRole>(hub, is_a_role).await?;
    let is_a_rule = |name: &str| name.ends_with(".flotilla.dev");
    remove::<ValidatingAdmissionPolicyBinding>(hub, is_a_rule).await?;
    remove::<ValidatingAdmissionPolicy>(hub, is_a_rule).await?;
    objects::delete_if_present(hub, &hub::settings()).await?;
    remove_namespaces(hub).await
}

async fn remove<T: Resource<Scope: 'static>>(
    hub: &Connection,
    is_our_name: fn(&str) -> bool,
) -> Result<()> {
    let mut ours = existing(hub, &Kind::of::<T>()).await?;
    ours.retain(|it| is_installed(it) && is_our_name(it.name()));
    objects::delete(hub, &ours).await
}

async fn remove_crds(hub: &Connection) -> Result<()> {
    let mut crds = hub::crds(hub).await?;
    crds.sort_by_key(|crd| crd.name() != FIRST_TO_GO);
    objects::delete(hub, &crds).await?;
    // A large hub may take long over the first pass, which the deadline is not for.
    remove_finalizers(hub).await?;
    let what = "the CRDs to go: `kubectl get karmada-io,clusters -A` shows the objects that another finalizer holds";
    wait::until(what, || async {
        remove_finalizers(hub).await?;
        Ok(hub::crds(hub).await?.is_empty().then_some(()))
    })
    .await
}

async fn remove_finalizers(hub: &Connection) -> Result<()> {
    for kind in Vec::from_iter(Unwind::kinds()) {
        objects::remove_finalizers(hub, &existing(hub, kind).await?).await?;
    }
    Ok(())
}

async fn remove_namespaces(hub: &Connection) -> Result<()> {
    objects::delete(hub, &own_namespaces(hub).await?).await?;
    let what = "Flotilla's namespaces to go: `kubectl describe namespaces -l karmada.io/system` says what holds them";
    wait::until(what, || async {
        Ok(own_namespaces(hub).await?.is_empty().then_some(()))
    })
    .await
}

async fn own_namespaces(hub: &Connection) -> Result<Vec<Arc<Object>>> {
    let mut all = existing(hub, &Kind::of::<Namespace>()).await?;
    all.retain(|it| {
        names::cluster_of(it.name()).is_some()
            || (names::is_reserved_namespace(it.name()) && is_installed(it))
    });
    Ok(all)
}

fn is_installed(object: &Object) -> bool {
    let labels = object.labels();
    labels.get(keys::APP_MANAGED_BY).map(String::as_str) == Some(install::MANAGED_BY)
}

async fn existing(hub: &Connection, kind: &Kind) -> Result<Vec<Arc<Object>>> {
    match objects::metadata(hub, kind, "").await {
        Err(error) if objects::cause_of(&error) == Some(Cause::KindMissing) => Ok(Vec::new()),
        listed => listed,
    }
}
