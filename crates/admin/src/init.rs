//! Installs or upgrades Flotilla's API on a hub. It is safe to repeat.

mod garbage_collector;

use anyhow::{Context, Result, bail};
use flotilla_api::names::{CLUSTER_NAMESPACE, SYSTEM_NAMESPACE};
use flotilla_api::{CustomResourceDefinition, PropagationPolicy, install, keys};
use flotilla_client::{Action, Cause, Connection, Site, Target, Write};
use flotilla_lookup::Hub;
use futures::future::try_join_all;
use serde_json::json;

use crate::builtin::{self, Manifest, PROBE, manifests};
use crate::notice::{Notice, Notify};
use crate::{hub, objects, wait, workload_controllers};

/// Does [`install`], and warns of what makes the server a bad hub. Returns the hub's ID.
pub async fn init(hub: &Connection, id: Option<String>, notify: Notify<'_>) -> Result<String> {
    let is_first = hub::crds(hub).await?.is_empty();
    let id = install(hub, id, notify).await?;
    if is_first {
        let waiting = "Waiting up to 30 s for the hub's garbage collector to learn of the CRDs.";
        notify(Notice::Info(waiting.to_owned()));
        if !garbage_collector::follows_bindings(hub).await? {
            let warning = "no garbage collector acts on the hub's bindings, so `kubectl delete --cascade=orphan` \
                will not work there: run a kube-controller-manager with the garbagecollector controller";
            notify(Notice::Warning(warning.to_owned()));
        }
    }
    if let Some(warning) = workload_controllers::look_and_probe(hub).await {
        notify(Notice::Warning(warning));
    }
    Ok(id)
}

/// Returns the hub's ID, once the API is served and its rules are in force. Given no `id`, it
/// keeps the present one, or makes one.
pub async fn install(hub: &Connection, id: Option<String>, notify: Notify<'_>) -> Result<String> {
    let (crds, roles) = (manifests(&install::crds()), install::roles());
    let (policies, mut bindings) = install::admission();
    // The server reads bindings in order, so when the one that is probed is in force, all are.
    bindings.reverse();
    let cluster_wide = [
        manifests(&policies),
        manifests(&bindings),
        manifests(&roles.cluster_roles),
        manifests(&[roles.cluster_binding]),
    ]
    .concat();
    dry_run(hub, [&crds[..1], &cluster_wide].concat()).await?;

    try_join_all([SYSTEM_NAMESPACE, CLUSTER_NAMESPACE].map(|it| ensure_namespace(hub, it))).await?;
    // The ID comes first: a running controller starts to act as soon as the CRDs are there.
    let id = ensure_id(hub, id, notify).await?;
    record_api_server(hub).await?;
    let namespaced = [manifests(&roles.roles), manifests(&roles.bindings)].concat();
    for (target, body) in [cluster_wide, namespaced].concat() {
        objects::write(hub, &target, Action::Apply(body)).await?;
    }
    try_join_all(crds.iter().map(|crd| establish(hub, crd))).await?;
    let what = "the hub to enforce ValidatingAdmissionPolicies";
    wait::until(what, || are_rules_in_force(hub)).await?;
    Ok(id)
}

/// A hub that is too old, or a user who may not install, is found out before the first write.
async fn dry_run(hub: &Connection, manifests: Vec<Manifest>) -> Result<()> {
    if let Some(crd) = hub::crds(hub).await?.iter().find(|it| it.is_terminating()) {
        let name = crd.name();
        bail!("the CRD {name} is being deleted: let `flotilla uninstall` finish that first");
    }
    for (target, body) in manifests {
        let plural = target.kind.plural();
        match objects::write(hub, &target, Action::DryRun(body)).await {
            Err(error) if objects::cause_of(&error) == Some(Cause::KindMissing) => {
                bail!("the hub does not serve {plural}: it needs Kubernetes 1.30 or later")
            }
            tried => tried?,
        };
    }
    Ok(())
}

/// Only a namespace that is created here gets the label, and only such a one is uninstalled.
async fn ensure_namespace(hub: &Connection, name: &str) -> Result<()> {
    let (target, mut body) = builtin::system_namespace(&Site::Hub, name);
    if hub::settled_namespace(hub, &target).await?.is_none() {
        body["metadata"]["labels"][keys::APP_MANAGED_BY] = install::MANAGED_BY.into();
        objects::apply(hub, &target, body).await?;
    }
    Ok(())
}

async fn ensure_id(hub: &Connection, wanted: Option<String>, notify: Notify<'_>) -> Result<String> {
    let target = hub::settings();
    let found = objects::find(hub, &target).await?;
    let id = match (hub::id(hub).await?, wanted) {
        (Some(present), Some(wanted)) if present != wanted => {
            notify(Notice::Warning(format!(
                "the hub's ID was {present}; copies that carry it now belong to another hub"
            )));
            wanted
        }
        (Some(present), _) => return Ok(present),
        (None, wanted) => wanted.unwrap_or_else(|| format!("{:032x}", fastrand::u128(..))),
    };
    // Either write fails if another `init` has chosen an ID meanwhile.
    let data = json!({Hub::ID_KEY: id});
    let action = match found {
        Some(found) => Action::Patch(
            json!({"metadata": {"resourceVersion": found.resource_version()}, "data": data}),
        ),
        None => Action::Create(
            json!({"metadata": {"name": Hub::NAME, "labels": {keys::APP_MANAGED_BY: install::MANAGED_BY}}, "data": data}),
        ),
    };
    objects::write(hub, &target, action).await?;
    Ok(id)
}

/// One that is recorded already stays, since the controller tells a restore by the difference.
async fn record_api_server(hub: &Connection) -> Result<()> {
    if hub::setting(hub, Hub::API_SERVER_KEY).await?.is_none() {
        let uid = hub.identify().await.context("cannot read kube-system")?;
        let patch = json!({"data": {Hub::API_SERVER_KEY: uid}});
        objects::patch(hub, &hub::settings(), patch).await?;
    }
    Ok(())
}

async fn establish(hub: &Connection, (target, body): &Manifest) -> Result<()> {
    objects::write(hub, target, Action::Apply(body.clone())).await?;
    wait::until(&format!("{target} to be established"), || async {
        let crd = objects::get::<CustomResourceDefinition>(hub, "", &target.name).await?;
        let crd = crd.with_context(|| format!("{target} was deleted meanwhile"))?;
        let all = crd.status.and_then(|it| it.conditions).unwrap_or_default();
        let find = |type_, holds| {
            all.iter()
                .find(|it| it.type_ == type_ && it.status == holds)
        };
        if let Some(clash) = find("NamesAccepted", "False") {
            let message = clash.message.as_deref().unwrap_or_default();
            bail!("{target} clashes with another CRD: {message}");
        }
        Ok(find("Established", "True").map(drop))
    })
    .await
}

/// Tries, in a dry run, a policy that only an admission policy refuses.
async fn are_rules_in_force(hub: &Connection) -> Result<Option<()>> {
    let target = Target::hub::<PropagationPolicy>(SYSTEM_NAMESPACE, PROBE);
    let selector = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "another"});
    let policy = builtin::whole(&target, json!({"spec": {"resourceSelectors": [selector]}}));
    let write = Write::new(target, Action::DryRun(policy));
    match hub.perform(&write).await {
        // A policy's refusal names no field, as a schema's would, and is no matter of permissions.
        Err(failure) if failure.cause == Cause::Invalid => Ok(Some(())),
        Err(failure) if !failure.is_routine() && failure.cause != Cause::KindMissing => {
            Err(failure).context("cannot try out the admission policies")
        }
        _ => Ok(None),
    }
}
