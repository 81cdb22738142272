//! `flotilla logs`: the logs of a workload's pods in every member.

mod pods;

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::{Cluster, SyncMode, selector};
use futures::{StreamExt, stream};
use tokio::sync::mpsc::{Sender, channel};

use self::pods::{Container, Containers, Pods};
use crate::hub::Access;
use crate::members::{self, Clusters, Patience};
use crate::namespaces::Namespace;
use crate::output::{self, Reader};
use crate::{exit, kinds};

/// A log that has ended is printed in blocks of this size, so that short ones do not mix.
const BLOCK_BYTES: usize = 64 << 10;
const BACKLOG: usize = 64;
/// kubectl's default for `--tail` with a selector.
const SELECTOR_TAIL: i64 = 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla logs deploy/web -n shop --tail 20
  flotilla logs -l app=web -c proxy --since 10m --follow")]
pub(crate) struct Args {
    /// A workload, such as deploy/web, or the name of a pod
    #[arg(
        value_name = "TYPE/NAME",
        required_unless_present = "selector",
        conflicts_with = "selector"
    )]
    object: Option<String>,
    /// The pods with these labels, such as app=web
    #[arg(short = 'l', long)]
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
    #[arg(long, value_name = "DURATION", value_parser = members::duration)]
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
    patience: Patience,
}

pub(super) async fn run(access: &Access, args: Args) -> Result<()> {
    let (wanted, containers) = (args.pods()?, args.containers());
    let hub = access.connect().await?;
    let namespace = args.namespace.or_default(&hub);
    let (pushed, pulling): (Vec<Cluster>, Vec<Cluster>) = (args.clusters.find(&hub).await?)
        .into_iter()
        .partition(|cluster| cluster.spec.sync_mode == SyncMode::Push);
    if !pulling.is_empty() {
        let names: Vec<&str> = pulling.iter().map(Cluster::name).collect();
        let names = members::some_of(&names);
        output::progress(format_args!(
            "The hub cannot read the logs of Pull members: {names}"
        ));
    }
    let mut asked = Vec::new();
    for cluster in &pushed {
        asked.push(wanted.find(&hub, cluster, &namespace, &containers));
    }
    let (mut found, mut is_complete) = (Vec::new(), true);
    for (cluster, answer) in pushed.iter().zip(args.patience.each(asked).await) {
        match answer {
            Ok(containers) => found.extend(containers),
            Err(error) => {
                members::report_unknown(cluster.name(), &error);
                is_complete = false;
            }
        }
    }
    if found.is_empty() && is_complete {
        bail!("found no pod of {wanted} in namespace {namespace}: `flotilla get pods` lists them");
    }
    let (count, limit) = (found.len(), args.max_log_requests.get());
    ensure!(
        !args.follow || count <= limit,
        "cannot follow {count} logs at once: narrow it with --cluster, or raise --max-log-requests from {limit}"
    );
    is_complete &= print(&args, found).await?;
    exit::with(u8::from(!is_complete))
}

/// Whether every log could be read, for as long as someone listened.
async fn print(args: &Args, containers: Vec<Container>) -> Result<bool> {
    let (blocks, mut inbox) = channel::<String>(BACKLOG);
    // On a thread of its own, so that a slow reader makes no member seem slow.
    let mut printing = tokio::task::spawn_blocking(move || {
        while let Some(block) = inbox.blocking_recv() {
            if output::stream(block)? == Reader::Gone {
                break;
            }
        }
        anyhow::Ok(())
    });
    let mut copies = Vec::new();
    for container in containers {
        let blocks = blocks.clone();
        copies.push(async move {
            let copied = args.copy(&container, &blocks).await;
            if let Err(error) = &copied {
                output::progress(format_args!("warning: {container} {error:#}"));
            }
            copied.is_ok()
        });
    }
    let copying = stream::iter(copies).buffer_unordered(args.max_log_requests.get());
    let copied: Vec<bool> = tokio::select! {
        copied = copying.collect::<Vec<bool>>() => copied,
        printed = &mut printing => return printed?.map(|()| true),
    };
    drop(blocks);
    printing.await??;
    Ok(!copied.contains(&false))
}

impl Args {
    fn pods(&self) -> Result<Pods> {
        let Some(object) = &self.object else {
            let labels = self.selector.clone().unwrap_or_default();
            selector::parse(&labels).context("cannot read --selector")?;
            return Ok(Pods::Labelled(labels));
        };
        let named: kinds::Named = match object.contains('/') {
            true => object.parse()?,
            false => format!("pod/{object}").parse()?,
        };
        Ok(Pods::Of(named))
    }

    fn containers(&self) -> Containers {
        match &self.container {
            Some(name) => Containers::Named(name.clone()),
            None if self.all_containers => Containers::All,
            None => Containers::Default,
        }
    }

    fn options(&self, container: &str) -> Vec<(&'static str, String)> {
        let tail = self.tail.or(self.selector.as_ref().map(|_| SELECTOR_TAIL));
        let is_set = |flag: bool| flag.then(|| "true".to_owned());
        let options = [
            ("container", Some(container.to_owned())),
            ("follow", is_set(self.follow)),
            ("previous", is_set(self.previous)),
            ("timestamps", is_set(self.timestamps)),
            (
                "tailLines",
                tail.filter(|lines| *lines >= 0)
                    .map(|lines| lines.to_string()),
            ),
            (
                "sinceSeconds",
                self.since.map(|since| since.as_secs().max(1).to_string()),
            ),
        ];
        let given = options
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)));
        given.collect()
    }

    async fn copy(&self, container: &Container, blocks: &Sender<String>) -> Result<()> {
        let options = self.options(&container.name);
        let opened = async { Ok(container.member.log(&container.pod, &options).await?) };
        let mut lines = self.patience.within(opened).await?;
        let mut block = String::new();
        loop {
            let next = async { anyhow::Ok(lines.next_line().await?) };
            let line = match self.follow {
                true => next.await,
                false => self.patience.within(next).await,
            };
            if let Ok(Some(line)) = &line {
                block.push_str(&format!("{container} {}\n", plain(line)));
            }
            let has_ended = !matches!(line, Ok(Some(_)));
            if (has_ended || self.follow || block.len() > BLOCK_BYTES) && block.pop().is_some() {
                // Whoever stopped reading ends the command.
                let _ = blocks.send(std::mem::take(&mut block)).await;
            }
            if has_ended {
                return line.map(drop);
            }
        }
    }
}

/// A line without the sequences that colour it or move the cursor.
fn plain(line: &[u8]) -> String {
    let text = String::from_utf8_lossy(line);
    let mut pieces = text.trim_end_matches('\r').split("\x1b[");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|c| matches!(c, ' '..='?'));
        plain.push_str(
            rest.strip_prefix(|c| matches!(c, '@'..='~'))
                .unwrap_or(rest),
        );
    }
    plain.replace('\t', "    ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_loses_its_colours_and_keeps_its_words() {
        assert_eq!(
            plain(b"\x1b[1;31mERROR\x1b[0m 42\t\xff\x1b[\r"),
            "ERROR 42    \u{fffd}"
        );
    }
}
