//! Reads the logs of a workload's pods in every member.

mod pods;

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_api::{Cluster, SyncMode, selector};
use flotilla_client::Connection;
use futures::{StreamExt, stream};
use tokio::sync::mpsc::Sender;

use self::pods::Log;
pub use self::pods::{Containers, Origin, Pods};
use crate::notice::{Notice, Notify};
use crate::{members, wait};

/// A log that has ended is sent in blocks of this size, so that short ones do not mix.
const BLOCK_BYTES: usize = 64 << 10;

pub struct Options {
    pub pods: Pods,
    pub containers: Containers,
    pub namespace: String,
    /// Empty for every cluster.
    pub clusters: Vec<String>,
    /// Go on until the containers end.
    pub follow: bool,
    /// The log of each container's run before this one.
    pub previous: bool,
    pub timestamps: bool,
    /// Only so many of each log's last lines.
    pub tail: Option<u64>,
    pub since: Option<Duration>,
    /// How many logs are read at once.
    pub max_requests: NonZeroUsize,
    /// For each answer of a member.
    pub timeout: Duration,
}

/// Lines that follow each other in one log.
pub struct Block {
    pub origin: Origin,
    pub lines: Vec<String>,
}

/// Sends every log to `blocks`. Returns whether all could be read.
pub async fn read(
    hub: &Connection,
    options: &Options,
    blocks: Sender<Block>,
    notify: Notify<'_>,
) -> Result<bool> {
    let (pods, namespace) = (&options.pods, &options.namespace);
    if let Pods::Labelled(labels) = pods {
        selector::parse(labels).context("cannot read --selector")?;
    }
    let clusters = members::at_least_one(hub, &options.clusters).await?;
    let is_push = |cluster: &Cluster| cluster.spec.sync_mode == SyncMode::Push;
    let (push, pull): (Vec<Cluster>, Vec<Cluster>) = clusters.into_iter().partition(is_push);
    if !pull.is_empty() {
        let names = members::some_of(pull.iter().map(Cluster::name));
        notify(Notice::Info(format!(
            "The hub cannot read the logs of Pull members: {names}"
        )));
    }
    let mut asked = Vec::new();
    for cluster in &push {
        let logs = pods.logs(hub, cluster, namespace, &options.containers);
        asked.push(wait::within(options.timeout, logs));
    }
    let (mut logs, mut is_complete) = (Vec::new(), true);
    for (cluster, answer) in push.iter().zip(wait::for_members(asked).await) {
        is_complete &= answer.is_ok();
        match answer {
            Ok(found) => logs.extend(found),
            Err(error) => notify(members::unknown(cluster.name(), &error)),
        }
    }
    let (count, limit) = (logs.len(), options.max_requests.get());
    ensure!(
        count > 0 || !is_complete,
        "found no pod of {pods} in namespace {namespace}: `flotilla get pods -n {namespace}` lists them"
    );
    ensure!(
        !options.follow || count <= limit,
        "cannot follow {count} logs at once: narrow it with --cluster, or pass --max-log-requests {count}"
    );
    let mut copies = Vec::new();
    for log in &logs {
        let blocks = &blocks;
        copies.push(async move {
            let copied = options.copy(log, blocks).await;
            let warn = |error| notify(Notice::Warning(format!("{} {error:#}", log.origin)));
            copied.map_err(warn).is_ok()
        });
    }
    let copied: Vec<bool> = stream::iter(copies).buffer_unordered(limit).collect().await;
    Ok(is_complete && !copied.contains(&false))
}

impl Options {
    /// Those of the API's PodLogOptions.
    fn parameters(&self, container: &str) -> Vec<(&'static str, String)> {
        let is_set = |flag: bool| flag.then(|| "true".to_owned());
        let seconds = self.since.map(|since| since.as_secs().max(1));
        let all = [
            ("container", Some(container.to_owned())),
            ("follow", is_set(self.follow)),
            ("previous", is_set(self.previous)),
            ("timestamps", is_set(self.timestamps)),
            ("tailLines", self.tail.map(|it| it.to_string())),
            ("sinceSeconds", seconds.map(|it| it.to_string())),
        ];
        let given = |(name, value): (_, Option<String>)| Some((name, value?));
        all.into_iter().filter_map(given).collect()
    }

    async fn copy(&self, log: &Log, blocks: &Sender<Block>) -> Result<()> {
        let parameters = self.parameters(&log.origin.container);
        let opened = async { Ok(log.member.log(&log.origin.pod, &parameters).await?) };
        let mut stream = wait::within(self.timeout, opened).await?;
        let (mut lines, mut bytes) = (Vec::new(), 0);
        loop {
            let next = async { Ok(stream.next_line().await?) };
            let line = match self.follow {
                true => next.await,
                false => wait::within(self.timeout, next).await,
            };
            if let Ok(Some(line)) = &line {
                lines.push(String::from_utf8_lossy(line).into_owned());
                bytes += line.len() + 1;
            }
            let has_ended = !matches!(line, Ok(Some(_)));
            if (has_ended || self.follow || bytes > BLOCK_BYTES) && std::mem::take(&mut bytes) > 0 {
                let (origin, lines) = (log.origin.clone(), std::mem::take(&mut lines));
                // A receiver that has gone drops this future too.
                let _ = blocks.send(Block { origin, lines }).await;
            }
            if has_ended {
                return line.map(drop);
            }
        }
    }
}
