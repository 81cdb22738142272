//! `flotilla doctor`: checks the hub, the controllers and every member. It changes nothing.

mod credentials;
mod installation;
mod leadership;
mod member;

use anyhow::Result;
use serde::Serialize;

use crate::exit;
use crate::hub::Access;
use crate::members::{self, Patience};
use crate::output::{self, Format};

/// With more clusters than this, those that pass every check are only counted.
const CLUSTERS_LISTED: usize = 5;
const INDENT: &str = "           ";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla doctor
  flotilla doctor -C cluster1 --timeout 20s -o json")]
pub(crate) struct Args {
    #[command(flatten)]
    clusters: members::Clusters,
    /// Print every check for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
enum Verdict {
    Ok,
    Warning,
    Unknown,
    Failed,
}

#[derive(Debug, Serialize)]
struct Check {
    /// Absent for a check of the hub.
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<String>,
    check: &'static str,
    result: Verdict,
    message: String,
}

/// A verdict and its reason, which includes the fix if one is needed.
type Finding = (Verdict, String);

impl Check {
    /// What could not be found out is unknown.
    fn new(cluster: Option<&str>, check: &'static str, found: Result<Finding>) -> Self {
        let (result, message) =
            found.unwrap_or_else(|error| (Verdict::Unknown, format!("{error:#}")));
        Self {
            cluster: cluster.map(String::from),
            check,
            result,
            message,
        }
    }
}

pub(super) async fn run(access: &Access, args: Args) -> Result<()> {
    let hub = access.connect().await?;
    let (mut checks, leader, clusters) = tokio::join!(
        installation::check(&hub),
        leadership::check(&hub),
        members::chosen(&hub, &args.clusters.names)
    );
    checks.push(Check::new(None, "leader", leader));
    match clusters {
        Ok(clusters) => checks.extend(member::check_all(&hub, &clusters, args.patience).await),
        Err(error) => checks.push(Check::new(None, "clusters", Err(error))),
    }
    match args.output {
        Some(format) => format.print(&checks)?,
        None => output::result(render(&checks))?,
    }
    let is_bad = |check: &Check| matches!(check.result, Verdict::Unknown | Verdict::Failed);
    exit::with(u8::from(checks.iter().any(is_bad)))
}

fn render(checks: &[Check]) -> String {
    let groups: Vec<&[Check]> = checks.chunk_by(|a, b| a.cluster == b.cluster).collect();
    let is_crowded = groups.len() > 1 + CLUSTERS_LISTED;
    let (mut lines, mut unlisted) = (Vec::new(), 0);
    for group in groups {
        let cluster = group.first().and_then(|check| check.cluster.as_deref());
        if is_crowded && cluster.is_some() && group.iter().all(|it| it.result == Verdict::Ok) {
            unlisted += 1;
            continue;
        }
        lines.push(cluster.map_or("Hub".to_owned(), |name| format!("Cluster {name}")));
        for check in group {
            let word = match check.result {
                Verdict::Ok => "ok",
                Verdict::Warning => "warning",
                Verdict::Unknown => "unknown",
                Verdict::Failed => "FAILED",
            };
            let text = format!("{}: {}", check.check, check.message);
            lines.push(output::wrap(&format!("  {word:<9}"), INDENT, &text));
        }
    }
    if unlisted > 0 {
        lines.push(format!("Clusters that pass every check: {unlisted}"));
    }
    let count = |verdict| checks.iter().filter(|it| it.result == verdict).count();
    lines.push(format!(
        "\n{} ok, {} with a warning, {} unknown, {} failed",
        count(Verdict::Ok),
        count(Verdict::Warning),
        count(Verdict::Unknown),
        count(Verdict::Failed)
    ));
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn in_a_large_fleet_only_the_clusters_that_need_attention_are_listed() {
        let well = || Ok((Verdict::Ok, "answers".to_owned()));
        let long = "This takes more than one line to say. ".repeat(4);
        let mut checks = vec![
            Check::new(None, "server", well()),
            Check::new(None, "crds", Ok((Verdict::Failed, long))),
            Check::new(
                Some("slow"),
                "connection",
                Err(anyhow!("no answer within 5s")),
            ),
        ];
        for number in 1..1000 {
            checks.push(Check::new(
                Some(&format!("c{number}")),
                "connection",
                well(),
            ));
        }
        insta::assert_snapshot!(render(&checks));
        assert!(render(&checks[..5]).contains("Cluster c2\n"));
    }
}
