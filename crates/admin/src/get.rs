//! Lists the objects of one type in every member, and follows their changes.

mod item;
mod source;
mod watch;

use anyhow::{Context, Result, ensure};
use flotilla_api::{Cluster, SyncMode, selector};
use flotilla_client::{Catalog, Connection};
use futures::future::join_all;
use tokio::sync::mpsc::Sender;

pub use self::item::{Column, Item};
pub use self::source::Options;
use self::source::{Answer, Request};
use crate::notice::{Notice, Notify};
use crate::{kinds, members, wait};

pub struct Listing {
    /// Every object, and an [`Item::unknown`] for each member that could not be read.
    pub items: Vec<Item>,
    request: Request,
    answers: Vec<(Cluster, Answer)>,
}

pub async fn list(hub: &Connection, options: Options, notify: Notify<'_>) -> Result<Listing> {
    let selector = selector::parse(&options.labels).context("cannot read --selector")?;
    let clusters = members::at_least_one(hub, &options.clusters).await?;
    let is_pull = |cluster: &&Cluster| cluster.spec.sync_mode == SyncMode::Pull;
    let pull: Vec<&str> = clusters.iter().filter(is_pull).map(Cluster::name).collect();
    let mut catalog = Catalog::default();
    if !pull.is_empty() {
        let names = members::some_of(pull);
        notify(Notice::Info(format!(
            "Only what Works report is shown for the Pull members: {names}"
        )));
        catalog = kinds::served(hub).await?;
    }
    let request = Request {
        hub: hub.clone(),
        catalog,
        selector,
        options,
    };
    let ask = |cluster| wait::within(request.options.timeout, request.list(cluster));
    let asked: Vec<_> = clusters.iter().map(ask).collect();
    let answers = wait::for_members(asked).await;

    let (mut items, mut lacking) = (Vec::new(), Vec::new());
    for (cluster, answer) in clusters.iter().zip(&answers) {
        match answer {
            Ok(Some(snapshot)) => items.extend(snapshot.items.iter().cloned()),
            Ok(None) => lacking.push(cluster.name()),
            Err(error) => {
                notify(members::unknown(cluster.name(), error));
                items.push(Item::unknown(cluster.name()));
            }
        }
    }
    let type_ = &request.options.type_;
    ensure!(
        lacking.len() < clusters.len(),
        "no member has the type \"{type_}\": `kubectl api-resources` lists a cluster's types"
    );
    if !lacking.is_empty() {
        let names = members::some_of(lacking);
        notify(Notice::Info(format!(
            "These have no type \"{type_}\": {names}"
        )));
    }
    let answers = clusters.into_iter().zip(answers).collect();
    Ok(Listing {
        items,
        request,
        answers,
    })
}

impl Listing {
    /// Whether every member could be read.
    pub fn is_complete(&self) -> bool {
        self.answers.iter().all(|(_, answer)| answer.is_ok())
    }

    /// Sends each change from now on, through members' outages. It runs until it is dropped.
    pub async fn watch(self, changes: Sender<Item>, notify: Notify<'_>) {
        let request = &self.request;
        let follow = |(cluster, first)| watch::follow(request, cluster, first, &changes, notify);
        let followers: Vec<_> = self.answers.into_iter().map(follow).collect();
        join_all(followers).await;
    }
}
