//! `flotilla doctor`: checks the hub, the controllers and every member. It changes nothing.

use anyhow::Result;
use flotilla_admin::doctor::{Check, Outcome, doctor};
use flotilla_api::text;

use crate::flags::{Clusters, HubFlags, MemberTimeout};
use crate::output::{self, Format};

/// With more clusters than this, those that pass every check are only counted.
const CLUSTERS_LISTED: usize = 5;
const INDENT: &str = "           ";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla doctor
  flotilla doctor -C cluster1 --timeout 20s -o json

Exits with 1 if a check has failed or is unknown.")]
pub(crate) struct Args {
    #[command(flatten)]
    clusters: Clusters,
    /// Print every check for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    members: MemberTimeout,
}

pub(super) async fn run(hub: &HubFlags, args: Args) -> Result<u8> {
    let hub = hub.connect().await?;
    let checks = doctor(&hub, &args.clusters.names, args.members.timeout).await;
    match args.output {
        Some(format) => format.print(&checks)?,
        None => output::result(render(&checks))?,
    }
    let is_bad = |check: &Check| matches!(check.result, Outcome::Unknown | Outcome::Failed);
    Ok(u8::from(checks.iter().any(is_bad)))
}

fn render(checks: &[Check]) -> String {
    let groups: Vec<&[Check]> = checks.chunk_by(|a, b| a.cluster == b.cluster).collect();
    let is_crowded = groups.len() > 1 + CLUSTERS_LISTED;
    let (mut lines, mut unlisted) = (Vec::new(), 0);
    for group in groups {
        let cluster = group.first().and_then(|check| check.cluster.as_deref());
        if is_crowded && cluster.is_some() && group.iter().all(|it| it.result == Outcome::Ok) {
            unlisted += 1;
            continue;
        }
        lines.push(cluster.map_or("Hub".to_owned(), |name| format!("Cluster {name}")));
        for check in group {
            let word = match check.result {
                Outcome::Ok => "ok",
                Outcome::Warning => "warning",
                Outcome::Unknown => "unknown",
                Outcome::Failed => "FAILED",
            };
            let text = format!("{}: {}", check.check, check.message);
            lines.push(text::wrap(&format!("  {word:<9}"), INDENT, &text));
        }
    }
    if unlisted > 0 {
        lines.push(format!("Clusters that pass every check: {unlisted}"));
    }
    let count = |outcome| checks.iter().filter(|it| it.result == outcome).count();
    lines.push(format!(
        "\n{} ok, {} with a warning, {} unknown, {} failed",
        count(Outcome::Ok),
        count(Outcome::Warning),
        count(Outcome::Unknown),
        count(Outcome::Failed)
    ));
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_a_large_fleet_only_the_clusters_that_need_attention_are_listed() {
        let check = |cluster: Option<&str>, check, result, message: &str| Check {
            cluster: cluster.map(String::from),
            check,
            result,
            message: message.to_owned(),
        };
        let long = "This takes more than one line to say. ".repeat(4);
        let mut checks = vec![
            check(None, "server", Outcome::Ok, "answers"),
            check(None, "crds", Outcome::Failed, &long),
            check(
                Some("slow"),
                "connection",
                Outcome::Unknown,
                "no answer within 5s",
            ),
        ];
        for number in 1..1000 {
            let name = format!("c{number}");
            checks.push(check(Some(&name), "connection", Outcome::Ok, "answers"));
        }
        insta::assert_snapshot!(render(&checks));
        assert!(render(&checks[..5]).contains("Cluster c2\n"));
    }
}
