//! Reaching the hub, and the ConfigMap that holds its ID and its pause.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use flotilla_api::install::CRD_NAMES;
use flotilla_api::{Work, names};
use flotilla_runtime::{
    Action, Cause, Connection, Failure, Hub, Kind, Object, Read, Site, Target, Typed, Write,
    load_kubeconfig,
};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::json;

const FIRST_ANSWER: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(next_help_heading = "Hub")]
pub(crate) struct Access {
    /// The hub's kubeconfig [default: KUBECONFIG, then ~/.kube/config, then the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// The context to use in that kubeconfig
    #[arg(long, global = true, alias = "karmada-context", value_name = "NAME")]
    context: Option<String>,
}

impl Access {
    pub(crate) async fn config(&self) -> Result<kube::Config> {
        Ok(load_kubeconfig(self.kubeconfig.as_deref(), self.context.as_deref()).await?)
    }

    /// A connection to a hub that has answered.
    pub(crate) async fn connect(&self) -> Result<Connection> {
        let config = self.config().await?;
        let url = &config.cluster_url;
        // Without any user and password that the URL may hold.
        let address = url
            .authority()
            .and_then(|authority| authority.as_str().rsplit('@').next())
            .unwrap_or_default()
            .to_owned();
        let hub = Connection::new(Site::Hub, config)?;
        let mut answer =
            tokio::time::timeout(FIRST_ANSWER, hub.without_waiting().get("/api")).await;
        // A hub that asks for time has answered.
        if let Ok(Err(Failure {
            cause: Cause::Busy(asked),
            ..
        })) = answer
        {
            tokio::time::sleep(asked.min(Connection::LONGEST_WAIT)).await;
            answer = Ok(hub.get("/api").await);
        }
        match answer.unwrap_or_else(|_| {
            Err(Failure::new(
                Cause::Unreachable,
                "cannot reach the hub: no answer in time",
            ))
        }) {
            Ok(_) => Ok(hub),
            Err(failure) if failure.cause == Cause::Unreachable => bail!(
                "{failure}; check that it runs at {address}, or name another with --kubeconfig"
            ),
            Err(failure) => match failure.cause {
                Cause::Busy(_) => {
                    bail!("the hub at {address} is too busy: {failure}; try again later")
                }
                Cause::Unauthorized | Cause::Forbidden => bail!(
                    "the hub at {address} refuses the request: {failure}; check the kubeconfig's server and credentials"
                ),
                _ => bail!("the hub at {address} refuses the request: {failure}"),
            },
        }
    }

    /// A connection to a hub that `init` has set up, and its ID.
    pub(crate) async fn connect_installed(&self) -> Result<(Connection, String)> {
        let hub = self.connect().await?;
        let present = definitions(&hub).await?;
        let is_there = |name: &&str| {
            present
                .iter()
                .any(|crd| crd.name() == *name && !crd.is_terminating())
        };
        if let Some(missing) = CRD_NAMES.into_iter().find(|name| !is_there(name)) {
            bail!("the hub lacks Flotilla's CRDs, such as {missing}: run `flotilla init`");
        }
        let id = id(&hub).await?.ok_or_else(|| {
            anyhow!(
                "the hub has no ID in {}: run `flotilla init`, with --hub-id if it had one",
                settings()
            )
        })?;
        Ok((hub, id))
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
