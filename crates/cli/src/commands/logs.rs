//! `flotilla logs`: the logs of a workload's pods in every member.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::Result;
use flotilla_admin::logs::{self, Block, Containers, Options, Pods};

use crate::flags::{Clusters, HubFlags, MemberTimeout, Namespace, duration};
use crate::output;

/// kubectl's default for `--tail` with a selector.
const SELECTOR_TAIL: i64 = 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla logs deploy/web -n shop --tail 20
  flotilla logs -l app=web -c proxy --since 10m --follow")]
pub(crate) struct Args {
    /// A workload, such as deploy/web, or the name of a pod
    #[arg(value_name = "TYPE/NAME", required_unless_present = "selector")]
    object: Option<String>,
    /// The pods with these labels, such as app=web
    #[arg(short = 'l', long, conflicts_with = "object")]
    selector: Option<String>,
    #[command(flatten)]
    clusters: Clusters,
    #[command(flatten)]
    namespace: Namespace,
    /// The container [default: each pod's default one]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Every container, init containers too
    #[arg(long, conflicts_with = "container")]
    all_containers: bool,
    /// Go on printing until the containers end
    #[arg(short, long)]
    follow: bool,
    /// Only this many of each log's last lines, or all with -1 [default: all, but 10 with -l]
    #[arg(long, value_name = "LINES", allow_negative_numbers = true, value_parser = clap::value_parser!(i64).range(-1..))]
    tail: Option<i64>,
    /// Only the lines that are newer than this, such as 10m
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    since: Option<Duration>,
    /// The log of each container's run before this one
    #[arg(short, long)]
    previous: bool,
    /// Start each line with its time
    #[arg(long)]
    timestamps: bool,
    /// How many logs are read at once
    #[arg(long, value_name = "COUNT", default_value = "50")]
    max_log_requests: NonZeroUsize,
    #[command(flatten)]
    members: MemberTimeout,
}

pub(super) async fn run(hub: &HubFlags, args: Args) -> Result<u8> {
    let tail = args.tail.or(args.selector.as_ref().map(|_| SELECTOR_TAIL));
    let pods = match args.object {
        Some(object) if object.contains('/') => Pods::Of(object.parse()?),
        Some(pod) => Pods::Of(format!("pod/{pod}").parse()?),
        None => Pods::Labelled(args.selector.unwrap_or_default()),
    };
    let hub = hub.connect().await?;
    let options = Options {
        pods,
        containers: match args.container {
            Some(name) => Containers::Named(name),
            None if args.all_containers => Containers::All,
            None => Containers::Default,
        },
        namespace: args.namespace.or_default(&hub),
        clusters: args.clusters.names,
        follow: args.follow,
        previous: args.previous,
        timestamps: args.timestamps,
        tail: tail.and_then(|lines| lines.try_into().ok()),
        since: args.since,
        max_requests: args.max_log_requests,
        timeout: args.members.timeout,
    };
    let render = |Block { origin, lines }| {
        let lines = lines.iter().map(|line| format!("{origin} {}", plain(line)));
        Ok(lines.collect::<Vec<_>>().join("\n"))
    };
    let read = |blocks| logs::read(&hub, &options, blocks, &output::notice);
    let is_complete = output::stream(read, render).await?.unwrap_or(Ok(true))?;
    Ok(u8::from(!is_complete))
}

/// A line without the sequences that colour it or move the cursor.
fn plain(text: &str) -> String {
    let mut pieces = text.trim_end_matches('\r').split("\x1b[");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|c| matches!(c, ' '..='?'));
        let after = rest.strip_prefix(|c| matches!(c, '@'..='~'));
        plain.push_str(after.unwrap_or(rest));
    }
    plain.replace('\t', "    ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_loses_its_colours_and_keeps_its_words() {
        assert_eq!(
            plain("\x1b[1;31mERROR\x1b[0m 42\t\u{fffd}\x1b[\r"),
            "ERROR 42    \u{fffd}"
        );
    }
}
