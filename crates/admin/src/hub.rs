//! Reaching the hub, and the ConfigMap that holds its ID and its pause.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use flotilla_api::CustomResourceDefinition;
use flotilla_api::install::CRD_NAMES;
use flotilla_client::{Cause, Connection, Failure, Object, Site, Target, Typed, load_kubeconfig};
use flotilla_lookup::Hub;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Config;

use crate::{objects, wait};

/// A hub that is there answers at once, and a wrong address should not cost a request's full minute.
const FIRST_ANSWER: Duration = Duration::from_secs(15);

/// Where to find a server and a login for it. What is left out is found as kubectl finds it.
#[derive(Clone, Debug, Default)]
pub struct Kubeconfig {
    pub file: Option<PathBuf>,
    pub context: Option<String>,
}

impl Kubeconfig {
    pub async fn load(&self) -> Result<Config> {
        Ok(load_kubeconfig(self.file.as_deref(), self.context.as_deref()).await?)
    }
}

/// A connection to a hub that has answered.
pub async fn connect(config: Config) -> Result<Connection> {
    // Without any user and password that the URL may hold.
    let authority = config.cluster_url.authority().map_or("", |it| it.as_str());
    let address = authority.rsplit('@').next().unwrap_or_default().to_owned();
    let hub = Connection::new(Site::Hub, config)?;
    let Err(failure) = greet(&hub).await else {
        return Ok(hub);
    };
    match failure.cause {
        Cause::Unreachable => {
            bail!("{failure}; check that it runs at {address}, or name another with --kubeconfig")
        }
        Cause::Busy(_) => bail!("the hub at {address} is too busy: {failure}; try again later"),
        Cause::Unauthorized | Cause::Forbidden => bail!(
            "the hub at {address} refuses the request: {failure}; check the kubeconfig's server and credentials"
        ),
        _ => bail!("the hub at {address} refuses the request: {failure}"),
    }
}

async fn greet(hub: &Connection) -> Result<(), Failure> {
    let answer = tokio::time::timeout(FIRST_ANSWER, hub.without_waiting().get("/api")).await;
    let silence = "cannot reach the hub: no answer in time";
    let answer = answer.map_err(|_| Failure::new(Cause::Unreachable, silence))?;
    // A hub that asks for time is there, so it gets that time.
    if let Err(Cause::Busy(asked)) = answer.as_ref().map_err(|it| it.cause) {
        tokio::time::sleep(asked.min(Connection::LONGEST_WAIT)).await;
        return hub.get("/api").await.map(drop);
    }
    answer.map(drop)
}

/// A hub that `init` has set up.
#[derive(Clone)]
pub struct Fleet {
    pub hub: Connection,
    /// Every copy carries it, which tells it from another hub's.
    pub hub_id: String,
}

impl Fleet {
    pub async fn open(hub: Connection) -> Result<Self> {
        let mut present = crds(&hub).await?;
        present.retain(|crd| !crd.is_terminating());
        let is_missing = |name: &&str| present.iter().all(|crd| crd.name() != *name);
        if let Some(missing) = CRD_NAMES.into_iter().find(is_missing) {
            bail!("the hub lacks Flotilla's CRDs, such as {missing}: run `flotilla init`");
        }
        let hub_id = id(&hub).await?.with_context(|| {
            let at = settings();
            format!("the hub has no ID in {at}: run `flotilla init`, with --hub-id if it had one")
        })?;
        Ok(Self { hub, hub_id })
    }
}

/// The metadata of those of Flotilla's CRDs that exist.
pub(crate) async fn crds(hub: &Connection) -> Result<Vec<Arc<Object>>> {
    let mut all = objects::metadata(hub, CustomResourceDefinition::kind_in(""), "").await?;
    all.retain(|crd| CRD_NAMES.contains(&crd.name()));
    Ok(all)
}

pub(crate) fn settings() -> Target {
    Target::hub::<ConfigMap>(Hub::NAMESPACE, Hub::NAME)
}

pub(crate) async fn id(hub: &Connection) -> Result<Option<String>> {
    setting(hub, Hub::ID_KEY).await
}

/// Whether `flotilla pause` has stopped all writes to members.
pub(crate) async fn is_paused(hub: &Connection) -> Result<bool> {
    Ok(setting(hub, Hub::PAUSED_KEY).await?.as_deref() == Some("true"))
}

pub(crate) async fn setting(hub: &Connection, key: &str) -> Result<Option<String>> {
    let settings = objects::get::<ConfigMap>(hub, Hub::NAMESPACE, Hub::NAME).await?;
    let value = settings.and_then(|settings| settings.data?.remove(key));
    Ok(value.filter(|value| !value.is_empty()))
}

/// A namespace, or `None` if it does not exist. One that is terminating is waited for.
pub(crate) async fn settled_namespace(
    hub: &Connection,
    target: &Target,
) -> Result<Option<Arc<Object>>> {
    let name = &target.name;
    let what = format!(
        "{target} to finish terminating: `kubectl describe namespace {name}` says what holds it"
    );
    wait::until(&what, || async {
        let found = objects::find(hub, target).await?;
        let is_terminating = found.as_ref().is_some_and(|it| it.is_terminating());
        Ok((!is_terminating).then_some(found))
    })
    .await
}
