//! `flotilla uninstall`: removes Flotilla from a hub, and touches no member.

use std::sync::Arc;

use anyhow::{Context, Result};
use flotilla_api::{install, keys, names};
use flotilla_runtime::{Cause, Connection, Kind, Object, Typed, Unwind};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Namespace;

use crate::hub::{self, Access};
use crate::{output, wait};

/// Nothing depends on this kind. Once it is going, a running controller stands still.
const FIRST_TO_GO: &str = "workloadrebalancers.apps.karmada.io";
const WRITES_AT_ONCE: usize = 16;

pub(super) async fn run(access: &Access) -> Result<()> {
    let hub = access.connect().await?;
    // Printed before anything goes, so that it is not lost if this is interrupted.
    if let Some(id) = hub::id(&hub).await? {
        output::result(format_args!(
            "Copies in members keep running. To manage them again, use: flotilla init --hub-id {id}"
        ))?;
    }
    remove_definitions(&hub).await?;
    // The agents' too. They go before the admission policies that narrow them.
    for kind in hub::rbac_kinds().iter().rev() {
        let mut roles = existing(&hub, kind).await?;
        roles.retain(|role| is_installed(role) && role.name().starts_with("flotilla-"));
        delete(&hub, &roles).await?;
    }
    for kind in hub::admission_kinds().iter().rev() {
        let mut rules = existing(&hub, kind).await?;
        rules.retain(|rule| is_installed(rule) && rule.name().ends_with(".flotilla.dev"));
        delete(&hub, &rules).await?;
    }
    delete(&hub, hub.find(&hub::settings()).await?.as_slice()).await?;
    remove_namespaces(&hub).await?;
    output::result("Flotilla is uninstalled.")
}

async fn remove_definitions(hub: &Connection) -> Result<()> {
    let mut definitions = hub::definitions(hub).await?;
    definitions.sort_by_key(|crd| crd.name() != FIRST_TO_GO);
    delete(hub, &definitions).await?;
    // A large hub may take long over the first pass, which the deadline is not for.
    strip_finalizers(hub).await?;
    let what = "the CRDs to go: `kubectl get karmada-io,clusters -A` shows the objects that another finalizer holds";
    wait::until(what, || async {
        strip_finalizers(hub).await?;
        Ok(hub::definitions(hub).await?.is_empty().then_some(()))
    })
    .await
}

/// A write that loses a race is made again on the next pass.
async fn strip_finalizers(hub: &Connection) -> Result<()> {
    let mut writes = Vec::new();
    for kind in Vec::from_iter(Unwind::kinds()) {
        writes.extend(
            existing(hub, kind)
                .await?
                .iter()
                .filter_map(|object| Unwind::let_go(object)),
        );
    }
    let stripped =
        stream::iter(writes)
            .map(Ok)
            .try_for_each_concurrent(WRITES_AT_ONCE, |write| async move {
                match hub.perform(&write).await {
                    Err(failure)
                        if !failure.is_routine() && failure.cause != Cause::KindMissing =>
                    {
                        Err(failure).with_context(|| {
                            format!("cannot remove the finalizer of {}", write.target)
                        })
                    }
                    _ => Ok(()),
                }
            });
    stripped.await
}

async fn remove_namespaces(hub: &Connection) -> Result<()> {
    let ours = || async {
        let mut all = existing(hub, Namespace::kind_in("")).await?;
        all.retain(|space| {
            names::cluster_of(space.name()).is_some()
                || (names::is_reserved_namespace(space.name()) && is_installed(space))
        });
        anyhow::Ok(all)
    };
    delete(hub, &ours().await?).await?;
    let what = "Flotilla's namespaces to go: `kubectl describe namespace` says what holds one";
    wait::until(what, || async {
        Ok(ours().await?.is_empty().then_some(()))
    })
    .await
}

fn is_installed(object: &Object) -> bool {
    object
        .labels()
        .get(keys::APP_MANAGED_BY)
        .is_some_and(|by| by == install::MANAGED_BY)
}

async fn existing(hub: &Connection, kind: &Kind) -> Result<Vec<Arc<Object>>> {
    match hub::list(hub, kind).await {
        Err(failure) if failure.cause == Cause::KindMissing => Ok(Vec::new()),
        listed => listed.with_context(|| format!("cannot list {}", kind.plural())),
    }
}

async fn delete(hub: &Connection, objects: &[Arc<Object>]) -> Result<()> {
    for object in objects {
        hub.delete(object)
            .await
            .with_context(|| format!("cannot delete {}", object.id()))?;
    }
    Ok(())
}
