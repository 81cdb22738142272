//! Reaching members with the credentials that the hub holds, each under a timeout.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use flotilla_api::Cluster;
use flotilla_runtime::{Connection, MemberAccess, Site, Target};
use futures::future::join_all;
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Secret;
use tokio::sync::Semaphore;

/// Members that are asked at once.
pub(crate) const AT_ONCE: usize = 128;
const NAMES_SHOWN: usize = 5;

/// `-C`.
#[derive(clap::Args)]
pub(crate) struct Clusters {
    /// Only these clusters, separated by commas
    #[arg(
        id = "cluster",
        short = 'C',
        long,
        value_name = "NAMES",
        value_delimiter = ','
    )]
    pub(crate) names: Vec<String>,
}

impl Clusters {
    /// At least one.
    pub(crate) async fn find(&self, hub: &Connection) -> Result<Vec<Cluster>> {
        let found = chosen(hub, &self.names).await?;
        ensure!(
            !found.is_empty(),
            "the hub has no clusters: `flotilla join` adds one"
        );
        Ok(found)
    }
}

pub(crate) fn report_unknown(cluster: &str, error: &anyhow::Error) {
    crate::output::progress(format_args!("warning: {cluster} is unknown: {error:#}"));
}

/// The first few names, and a count of the rest.
pub(crate) fn some_of(names: &[&str]) -> String {
    match names.split_at_checked(NAMES_SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// `--timeout`.
#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Patience {
    /// How long to wait for each member, which is then shown as unknown
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration)]
    pub(crate) timeout: Duration,
}

impl Patience {
    pub(crate) async fn within<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let answer = tokio::time::timeout(self.timeout, work).await;
        answer.unwrap_or_else(|_| Err(anyhow!("no answer within {:?}", self.timeout)))
    }

    /// Waits for many members side by side, with a timeout for each. The answers keep their order.
    pub(crate) async fn each<T>(
        self,
        questions: Vec<impl Future<Output = Result<T>>>,
    ) -> Vec<Result<T>> {
        let turns = Semaphore::new(AT_ONCE);
        let mut asked = Vec::new();
        for question in questions {
            let turns = &turns;
            asked.push(async move {
                let _turn = turns.acquire().await?;
                self.within(question).await
            });
        }
        join_all(asked).await
    }
}

/// Reads a flag such as `500ms`, `5s` or `1h30m`.
pub(crate) fn duration(text: &str) -> Result<Duration> {
    let parsed = text.parse::<SignedDuration>().ok();
    parsed
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| !duration.is_zero())
        .context("write a duration above zero with its unit, such as 5s or 2m")
}

pub(crate) async fn named(hub: &Connection, name: &str) -> Result<Cluster> {
    let found = hub
        .find(&Target::hub::<Cluster>("", name))
        .await
        .context("cannot read the Cluster")?;
    Ok(found.with_context(|| no_such(name))?.decode()?)
}

/// The clusters of these names, or all if none is named, in the order of their names.
pub(crate) async fn chosen(hub: &Connection, names: &[String]) -> Result<Vec<Cluster>> {
    let is_named = |cluster: &Cluster| names.iter().any(|name| name == cluster.name());
    let found = hub
        .all(|cluster: &Cluster| names.is_empty() || is_named(cluster))
        .await
        .context("cannot list the clusters")?;
    for name in names {
        ensure!(
            found.iter().any(|cluster| cluster.name() == name),
            no_such(name)
        );
    }
    Ok(found)
}

fn no_such(name: &str) -> String {
    format!("the hub has no cluster {name:?}: `kubectl get clusters` lists them")
}

/// The Secret with a Push member's credentials, if it exists.
pub(crate) async fn secret(hub: &Connection, cluster: &Cluster) -> Result<Option<Secret>> {
    let at = MemberAccess::secret(&cluster.spec)?;
    let found = hub
        .find(&Target::hub::<Secret>(&at.namespace, &at.name))
        .await
        .context("cannot read the cluster's Secret")?;
    Ok(found.map(|secret| secret.decode()).transpose()?)
}

/// Sends nothing to the member yet. Fails for a Pull member.
pub(crate) async fn connect(hub: &Connection, cluster: &Cluster) -> Result<Connection> {
    let secret = secret(hub, cluster).await?;
    let access = MemberAccess::new(&cluster.spec, secret.as_ref())?;
    Ok(access.connect(&Site::member(cluster.name()))?)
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

    #[tokio::test]
    async fn a_member_that_never_answers_holds_up_no_other() {
        let ask = |answers: bool| async move {
            if !answers {
                std::future::pending::<()>().await;
            }
            anyhow::Ok(())
        };
        let timeout = Duration::from_millis(1);
        let answers = Patience { timeout }.each(vec![ask(false), ask(true)]).await;
        let first = answers[0].as_ref().unwrap_err().to_string();
        assert_eq!(first, "no answer within 1ms");
        assert!(answers[1].is_ok());
    }
}
