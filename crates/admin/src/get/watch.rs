//! Follows one member's objects, through its outages.

use std::collections::BTreeMap;
use std::time::Duration;

use flotilla_api::Cluster;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc::Sender;

use super::item::Item;
use super::source::{Answer, Request, Source};
use crate::notice::{Notice, Notify};
use crate::{members, wait};

/// Keeps a member that is down, or that ends every watch at once, from being asked without pause.
const BETWEEN_LISTS: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct Event {
    r#type: String,
    object: Value,
}

/// Watches from the `first` answer on, and lists again whenever a watch ends. It returns only if
/// nobody receives `changes`.
pub(super) async fn follow(
    request: &Request,
    cluster: Cluster,
    first: Answer,
    changes: &Sender<Item>,
    notify: Notify<'_>,
) -> Option<()> {
    let (name, mut shown, mut was_unknown) = (cluster.name(), Shown::default(), first.is_err());
    let mut source = first.ok().flatten().map(|snapshot| {
        shown.replace(snapshot.items);
        snapshot.source
    });
    loop {
        if let Some(source) = source.take() {
            // Whether the end of a watch means an outage, the next list tells.
            watch(request, source, &mut shown, changes).await;
        }
        tokio::time::sleep(BETWEEN_LISTS).await;
        let listed = async {
            let cluster = members::named(&request.hub, name).await?;
            request.list(&cluster).await
        };
        let answer = wait::within(request.options.timeout, listed).await;
        let is_news = std::mem::replace(&mut was_unknown, answer.is_err()) != answer.is_err();
        let changed = match answer {
            Err(_) if !is_news => continue,
            Err(error) => {
                notify(members::unknown(name, &error));
                vec![Item::unknown(name)]
            }
            Ok(snapshot) => {
                if is_news {
                    notify(Notice::Info(format!("{name} is back")));
                }
                let items;
                (items, source) = snapshot.map(|it| (it.items, it.source)).unzip();
                shown.replace(items.unwrap_or_default())
            }
        };
        for item in changed {
            changes.send(item).await.ok()?;
        }
    }
}

/// Until the watch ends, for whatever cause.
async fn watch(
    request: &Request,
    mut source: Source,
    shown: &mut Shown,
    changes: &Sender<Item>,
) -> Option<()> {
    let opened = wait::within(request.options.timeout, source.changes());
    let mut lines = opened.await.ok()?;
    loop {
        let event: Event = serde_json::from_slice(&lines.next_line().await.ok()??).ok()?;
        let is_deleted = match event.r#type.as_str() {
            "ADDED" | "MODIFIED" => false,
            "DELETED" => true,
            _ => return None,
        };
        for item in source.read(request, event.object).ok()? {
            let item = if is_deleted { item.deleted() } else { item };
            shown.note(&item);
            changes.send(item).await.ok()?;
        }
    }
}

/// What has been sent of one member, by namespace and name.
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
