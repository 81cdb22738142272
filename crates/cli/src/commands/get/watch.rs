//! `flotilla get --watch`: follows each member on its own, through its outages.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use flotilla_api::Cluster;
use futures::future::join_all;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc::{Sender, channel};

use super::Answer;
use super::item::Item;
use super::source::{Request, Source};
use super::table::Table;
use crate::members::{self, Patience};
use crate::output::{self, Format, Reader};

const BETWEEN_LISTS: Duration = Duration::from_secs(2);
const BACKLOG: usize = 256;

pub(super) struct Printer {
    format: Option<Format>,
    table: Table,
}

impl Printer {
    pub(super) fn start(format: Option<Format>, table: Table, first: &[Item]) -> Result<Self> {
        let mut printer = Self { format, table };
        printer.print(first)?;
        Ok(printer)
    }

    fn print(&mut self, items: &[Item]) -> Result<Reader> {
        let mut parts = Vec::new();
        match self.format {
            None => parts.extend((!items.is_empty()).then(|| self.table.render(items))),
            Some(format) => {
                for object in items.iter().filter_map(Item::object) {
                    parts.extend((format == Format::Yaml).then(|| "---".to_owned()));
                    parts.push(format.render(object)?);
                }
            }
        }
        match parts.is_empty() {
            true => Ok(Reader::Listening),
            false => output::stream(parts.join("\n")),
        }
    }
}

/// Ends only when no one reads stdout any more.
pub(super) async fn run(
    request: &Request,
    clusters: &[Cluster],
    answers: Vec<Answer>,
    patience: Patience,
    mut printer: Printer,
) -> Result<()> {
    let (news, mut inbox) = channel(BACKLOG);
    let mut followers = Vec::new();
    for (cluster, answer) in clusters.iter().zip(answers) {
        let follower = Follower {
            request,
            cluster: cluster.name(),
            patience,
            news: news.clone(),
            shown: Shown::default(),
            is_unknown: answer.is_err(),
        };
        followers.push(follower.run(answer));
    }
    // On a thread of its own, so that a slow reader makes no member seem slow.
    let printing = tokio::task::spawn_blocking(move || {
        while let Some(item) = inbox.blocking_recv() {
            if printer.print(&[item])? == Reader::Gone {
                break;
            }
        }
        anyhow::Ok(())
    });
    tokio::select! {
        _ = join_all(followers) => Ok(()),
        printed = printing => printed?,
    }
}

struct Follower<'a> {
    request: &'a Request,
    cluster: &'a str,
    patience: Patience,
    news: Sender<Item>,
    shown: Shown,
    is_unknown: bool,
}

#[derive(Deserialize)]
struct Event {
    r#type: String,
    object: Value,
}

impl Follower<'_> {
    async fn run(mut self, first: Answer) {
        let mut source = first.ok().flatten().map(|snapshot| {
            self.shown.replace(snapshot.items);
            snapshot.source
        });
        loop {
            if let Some(source) = source {
                // Whether the end of a watch means an outage, the next list tells.
                let _ = self.watch(source).await;
            }
            tokio::time::sleep(BETWEEN_LISTS).await;
            source = self.list().await;
        }
    }

    async fn list(&mut self) -> Option<Source> {
        let (request, name) = (self.request, self.cluster);
        let listed = async {
            request
                .list(&members::named(&request.hub, name).await?)
                .await
        };
        let answer = self.patience.within(listed).await;
        let was_unknown = std::mem::replace(&mut self.is_unknown, answer.is_err());
        let (changes, source) = match answer {
            Err(_) if was_unknown => return None,
            Err(error) => {
                members::report_unknown(name, &error);
                (vec![Item::unknown(name)], None)
            }
            Ok(None) => (self.shown.replace(Vec::new()), None),
            Ok(Some(snapshot)) => (self.shown.replace(snapshot.items), Some(snapshot.source)),
        };
        if was_unknown {
            output::progress(format_args!("{name} is back"));
        }
        for item in changes {
            self.news.send(item).await.ok()?;
        }
        source
    }

    async fn watch(&mut self, mut source: Source) -> Result<()> {
        let mut lines = self.patience.within(source.changes()).await?;
        while let Some(line) = lines.next_line().await? {
            let event: Event = serde_json::from_slice(&line)?;
            let is_deleted = match event.r#type.as_str() {
                "ADDED" | "MODIFIED" => false,
                "DELETED" => true,
                _ => break,
            };
            for item in source.read(self.request, event.object)? {
                let item = if is_deleted { item.deleted() } else { item };
                self.shown.note(&item);
                self.news.send(item).await.ok().context("no one reads")?;
            }
        }
        Ok(())
    }
}

/// What has been printed of one member, by namespace and name.
#[derive(Default)]
struct Shown(BTreeMap<(String, String), Item>);

impl Shown {
    fn note(&mut self, item: &Item) {
        let key = (item.namespace.clone(), item.name.clone());
        match item.is_deleted {
            true => self.0.remove(&key),
            false => self.0.insert(key, item.clone()),
        };
    }

    /// Takes in a whole list, and returns what a watch would have told of it.
    fn replace(&mut self, items: Vec<Item>) -> Vec<Item> {
        let mut before = std::mem::take(&mut self.0);
        let mut changes = Vec::new();
        for item in items {
            self.note(&item);
            let earlier = before.remove(&(item.namespace.clone(), item.name.clone()));
            if earlier.is_none_or(|earlier| earlier.version != item.version) {
                changes.push(item);
            }
        }
        changes.extend(before.into_values().map(Item::deleted));
        changes
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_after_an_outage_tells_only_what_changed_in_it() {
        let at = |name: &str, version: &str| {
            Item::of_object(
                "a",
                json!({"metadata": {"name": name, "resourceVersion": version}}),
            )
        };
        let mut shown = Shown::default();
        shown.replace(vec![at("same", "1"), at("edited", "1"), at("gone", "1")]);
        assert_eq!(
            shown.replace(vec![at("same", "1"), at("edited", "2"), at("new", "3")]),
            [at("edited", "2"), at("new", "3"), at("gone", "1").deleted()]
        );
    }
}
