//! `flotilla init`: installs or upgrades Flotilla's API on a hub.

use anyhow::{Context, Result, bail};
use flotilla_api::names::{CLUSTER_NAMESPACE, SYSTEM_NAMESPACE};
use flotilla_api::{PropagationPolicy, install, keys, selector};
use flotilla_runtime::{Action, Cause, Connection, Hub, Kind, Site, Target, Typed, Write};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde_json::json;

use crate::hub::{self, Access};
use crate::{garbage_collector, output, wait, workload_controllers};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla init --kubeconfig hub.yaml
  flotilla init --hub-id production")]
pub(crate) struct Args {
    /// Take this ID, to manage the copies that an earlier hub left [default: keep the present one, or make one]
    #[arg(long, value_name = "ID", value_parser = hub_id)]
    hub_id: Option<String>,
}

fn hub_id(text: &str) -> Result<String, &'static str> {
    let is_valid = !text.is_empty() && selector::is_label_value(text);
    is_valid.then(|| text.to_owned()).ok_or(
        "use 1 to 63 letters, digits, '-', '_' or '.', starting and ending with a letter or digit",
    )
}

pub(super) async fn run(access: &Access, args: Args) -> Result<()> {
    let hub = access.connect().await?;
    let is_first = hub::definitions(&hub).await?.is_empty();
    let id = install(&hub, args.hub_id).await?;
    if is_first {
        output::progress(
            "Waiting up to 30 s for the hub's garbage collector to learn of the CRDs.",
        );
        garbage_collector::await_bindings(&hub).await?;
    }
    let evidence = match workload_controllers::traces(&hub).await {
        None => workload_controllers::probe(&hub).await,
        found => found,
    };
    if let Some(evidence) = evidence {
        output::progress(format_args!(
            "warning: {}",
            workload_controllers::warning(&evidence)
        ));
    }
    output::result(format_args!("Flotilla is installed. The hub's ID is {id}"))
}

/// Returns the hub's ID, once the API is served and its rules are in force.
pub(crate) async fn install(hub: &Connection, id: Option<String>) -> Result<String> {
    let (policies, mut bindings) = install::admission();
    let [policy_kind, binding_kind] = hub::admission_kinds();
    let crds = applies(CustomResourceDefinition::kind_in(""), &install::crds());
    // The server reads bindings in order, so when the one that is probed is in force, all are.
    bindings.reverse();
    let roles = install::roles();
    let [cluster_role, cluster_binding, role, role_binding] = hub::rbac_kinds();
    let in_system = [
        applies(&role, &roles.roles),
        applies(&role_binding, &roles.bindings),
    ]
    .concat();
    let rules = [
        applies(&policy_kind, &policies),
        applies(&binding_kind, &bindings),
        applies(&cluster_role, &roles.cluster_roles),
        applies(&cluster_binding, &[roles.cluster_binding]),
    ]
    .concat();
    rehearse(hub, &[&crds[..1], &rules].concat()).await?;

    try_join_all([SYSTEM_NAMESPACE, CLUSTER_NAMESPACE].map(|name| ensure_namespace(hub, name)))
        .await?;
    // The ID comes first: a running controller starts to act as soon as the CRDs are there.
    let id = settle_id(hub, id).await?;
    note_api_server(hub).await?;
    for write in rules.iter().chain(&in_system) {
        hub::perform(hub, write).await?;
    }
    try_join_all(crds.iter().map(|crd| establish(hub, crd))).await?;
    wait::until("the hub to enforce ValidatingAdmissionPolicies", || {
        are_rules_in_force(hub)
    })
    .await?;
    Ok(id)
}

fn applies<T: Resource + Serialize>(kind: &Kind, objects: &[T]) -> Vec<Write> {
    let apply = |object: &T| {
        let namespace = object.namespace().unwrap_or_default();
        Write::new(
            Target::new(Site::Hub, kind, &namespace, &object.name_any()),
            Action::Apply(json!(object)),
        )
    };
    objects.iter().map(apply).collect()
}

/// A hub that is too old, or a user who may not install, is found out before the first write.
async fn rehearse(hub: &Connection, writes: &[Write]) -> Result<()> {
    if let Some(crd) = hub::definitions(hub)
        .await?
        .iter()
        .find(|crd| crd.is_terminating())
    {
        bail!(
            "the CRD {} is being deleted: let `flotilla uninstall` finish that first",
            crd.name()
        );
    }
    for Write { target, action, .. } in writes {
        let Action::Apply(body) = action else {
            continue;
        };
        match hub
            .perform(&Write::new(target.clone(), Action::DryRun(body.clone())))
            .await
        {
            Err(failure) if failure.cause == Cause::KindMissing => {
                bail!(
                    "the hub does not serve {}: it needs Kubernetes 1.30 or later",
                    target.kind.plural()
                )
            }
            tried => tried.with_context(|| format!("cannot write {target}"))?,
        };
    }
    Ok(())
}

/// Only a namespace that is created here gets the label, and only such a one is uninstalled.
async fn ensure_namespace(hub: &Connection, name: &str) -> Result<()> {
    let target = Target::hub::<Namespace>("", name);
    let what = format!("{target} to finish terminating");
    let found = wait::until(&what, || async {
        let found = hub
            .find(&target)
            .await
            .with_context(|| format!("cannot read {target}"))?;
        Ok(Some(found).filter(|found| {
            found
                .as_ref()
                .is_none_or(|namespace| !namespace.is_terminating())
        }))
    });
    if found.await?.is_some() {
        return Ok(());
    }
    let labels = json!({keys::SYSTEM: "true", keys::APP_MANAGED_BY: install::MANAGED_BY});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}});
    hub::perform(hub, &Write::new(target, Action::Apply(namespace))).await
}

async fn settle_id(hub: &Connection, wanted: Option<String>) -> Result<String> {
    let target = hub::settings();
    let found = hub
        .find(&target)
        .await
        .with_context(|| format!("cannot read {target}"))?;
    let id = match (hub::id(hub).await?, wanted) {
        (Some(present), None) => return Ok(present),
        (Some(present), Some(wanted)) if present == wanted => return Ok(present),
        (Some(present), Some(wanted)) => {
            output::progress(format_args!(
                "warning: the hub's ID was {present}; copies that carry it now belong to another hub"
            ));
            wanted
        }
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
    hub::perform(hub, &Write::new(target, action)).await?;
    Ok(id)
}

/// One that is noted already stays, since the controller tells a restore by the difference.
async fn note_api_server(hub: &Connection) -> Result<()> {
    let target = hub::settings();
    let settings = hub
        .find(&target)
        .await?
        .context("the hub's ID was deleted meanwhile")?;
    if !settings.value()?["data"][Hub::API_SERVER_KEY].is_null() {
        return Ok(());
    }
    let uid = flotilla_cluster::identify(hub)
        .await
        .context("cannot read kube-system")?;
    let patch = json!({"data": {Hub::API_SERVER_KEY: uid}});
    hub::perform(hub, &Write::new(target, Action::Patch(patch))).await
}

async fn establish(hub: &Connection, apply: &Write) -> Result<()> {
    hub::perform(hub, apply).await?;
    wait::until(&format!("{} to be established", apply.target), || async {
        let found = hub
            .find(&apply.target)
            .await?
            .context("it was deleted meanwhile")?;
        let conditions = found
            .decode::<CustomResourceDefinition>()?
            .status
            .and_then(|status| status.conditions)
            .unwrap_or_default();
        let find = |type_: &str, status: &str| {
            conditions
                .iter()
                .find(|found| found.type_ == type_ && found.status == status)
        };
        if let Some(clash) = find("NamesAccepted", "False") {
            bail!(
                "{} clashes with another CRD: {}",
                apply.target,
                clash.message.as_deref().unwrap_or_default()
            );
        }
        Ok(find("Established", "True").map(drop))
    })
    .await
}

/// Tries, in a dry run, a policy that only an admission policy refuses.
async fn are_rules_in_force(hub: &Connection) -> Result<Option<()>> {
    let target = Target::hub::<PropagationPolicy>(SYSTEM_NAMESPACE, "flotilla-probe");
    let policy = json!({
        "apiVersion": target.kind.api_version(), "kind": target.kind.name(), "metadata": {"name": target.name},
        "spec": {"resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap", "namespace": "another"}]},
    });
    match hub
        .perform(&Write::new(target, Action::DryRun(policy)))
        .await
    {
        Err(failure) if failure.message.contains("ValidatingAdmissionPolicy") => Ok(Some(())),
        Err(failure) if !failure.is_routine() && failure.cause != Cause::KindMissing => {
            Err(failure).context("cannot try out the admission policies")
        }
        _ => Ok(None),
    }
}
