//! The flags and arguments that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use flotilla_admin::{Fleet, Kubeconfig, ObjectName, TypeName, hub};
use flotilla_client::{Connection, Target};
use jiff::SignedDuration;

/// `--kubeconfig` and `--context`.
#[derive(clap::Args)]
#[command(next_help_heading = "Hub")]
pub(crate) struct HubFlags {
    /// The hub's kubeconfig [default: KUBECONFIG, then ~/.kube/config, then the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// The context to use in that kubeconfig
    #[arg(long, global = true, alias = "karmada-context", value_name = "NAME")]
    pub(crate) context: Option<String>,
}

impl HubFlags {
    pub(crate) async fn config(&self) -> Result<kube::Config> {
        let (file, context) = (self.kubeconfig.clone(), self.context.clone());
        Kubeconfig { file, context }.load().await
    }

    /// A connection to a hub that has answered.
    pub(crate) async fn connect(&self) -> Result<Connection> {
        hub::connect(self.config().await?).await
    }

    /// Fails unless `init` has set the hub up.
    pub(crate) async fn fleet(&self) -> Result<Fleet> {
        Fleet::open(self.connect().await?).await
    }

    /// A connection, and where the object that the arguments name would be on the hub.
    pub(crate) async fn locate(&self, subject: &Subject) -> Result<(Connection, Target)> {
        let (named, hub) = (subject.named()?, self.connect().await?);
        let namespace = subject.namespace.or_default(&hub);
        let target = named.target(&hub, &namespace).await?;
        Ok((hub, target))
    }
}

/// The arguments of a command that acts on one object.
#[derive(clap::Args)]
pub(crate) struct Subject {
    /// The object, such as deploy/web
    #[arg(id = "subject_type", value_name = "TYPE[/NAME]")]
    type_: String,
    /// Its name, if that does not follow the type after a slash
    #[arg(id = "subject_name", value_name = "NAME")]
    name: Option<String>,
    #[command(flatten)]
    pub(crate) namespace: Namespace,
}

impl Subject {
    pub(crate) fn named(&self) -> Result<ObjectName> {
        let (type_, name) = TypeName::with_name(&self.type_, self.name.as_deref())?;
        let name = name.with_context(|| format!("name the object, as in {type_}/NAME"))?;
        Ok(ObjectName { type_, name })
    }
}

/// `-n`, for a command that acts in one namespace.
#[derive(clap::Args)]
pub(crate) struct Namespace {
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(short, long)]
    namespace: Option<String>,
}

impl Namespace {
    /// What `-n` says, if anything.
    pub(crate) fn given(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|name| !name.is_empty())
    }

    pub(crate) fn or_default(&self, hub: &Connection) -> String {
        self.given()
            .map_or_else(|| hub.default_namespace(), String::from)
    }
}

/// `--cluster-kubeconfig` and `--cluster-context`, for a command that can do without them.
#[derive(clap::Args)]
pub(crate) struct MemberFlags {
    /// An administrator's kubeconfig for the member, which a Pull cluster needs [default: the hub's own credentials for it]
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: Option<PathBuf>,
    /// The context to use in that kubeconfig or, without one, in KUBECONFIG
    #[arg(long, value_name = "NAME")]
    cluster_context: Option<String>,
}

impl MemberFlags {
    pub(crate) fn kubeconfig(self) -> Option<Kubeconfig> {
        let (file, context) = (self.cluster_kubeconfig, self.cluster_context);
        (file.is_some() || context.is_some()).then_some(Kubeconfig { file, context })
    }
}

/// The words that kubectl takes for the type of a Cluster.
pub(crate) const CLUSTER_TYPES: [&str; 2] = ["cluster", "clusters"];

/// Without the type that `kubectl get clusters -o name` puts before it.
pub(crate) fn cluster_name(text: &str) -> String {
    let is_type =
        |word: &str| CLUSTER_TYPES.contains(&word.trim_end_matches(".cluster.karmada.io"));
    let parts = text.split_once('/').filter(|(first, _)| is_type(first));
    parts.map_or(text, |(_, name)| name).to_owned()
}

/// `-C`.
#[derive(clap::Args)]
pub(crate) struct Clusters {
    /// Only these clusters, separated by commas
    #[arg(short = 'C', long = "cluster", value_delimiter = ',')]
    pub(crate) names: Vec<String>,
}

/// `--timeout`, for a command that asks members.
#[derive(Clone, Copy, clap::Args)]
pub(crate) struct MemberTimeout {
    /// How long to wait for each member, which is then shown as unknown
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration)]
    pub(crate) timeout: Duration,
}

/// Reads a flag such as `500ms`, `5s` or `1h30m`.
pub(crate) fn duration(text: &str) -> Result<Duration> {
    let duration = duration_or_zero(text).filter(|it| !it.is_zero());
    duration.context("write a duration above zero with its unit, such as 5s or 2m")
}

pub(crate) fn duration_or_zero(text: &str) -> Option<Duration> {
    text.parse::<SignedDuration>().ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_has_a_unit_and_is_above_zero() {
        assert_eq!(duration("1m30s").unwrap(), Duration::from_secs(90));
        assert_eq!(duration("500ms").unwrap(), Duration::from_millis(500));
        for text in ["5", "0s", "-1s", ""] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
