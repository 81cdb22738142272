//! `flotilla deletions strays`.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use flotilla_api::keys;
use flotilla_runtime::{Catalog, Connection, Feed, discover};

use crate::{hub, members, output};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla deletions strays cluster1")]
pub(crate) struct Args {
    cluster: String,
}

pub(super) async fn run(hub: &Connection, hub_id: &str, args: Args) -> Result<()> {
    let member = members::connect(hub, &members::named(hub, &args.cluster).await?).await?;
    let catalog = discover(&member, &Catalog::default()).await?;
    let mut copies = Vec::new();
    for kind in catalog.stored() {
        let feed = Feed::copies(member.site(), kind);
        copies.extend(
            member
                .glance(&feed)
                .await
                .with_context(|| format!("cannot list {feed}"))?,
        );
    }
    // Read after the copies, so that one made meanwhile is not taken for a stray.
    let works = hub::works(hub, &args.cluster)
        .await
        .context("cannot list Works")?;
    let works: BTreeSet<&str> = works.iter().map(|work| work.name()).collect();

    copies.retain(|copy| {
        let meta = copy.meta();
        let marker = |key| meta.annotations.as_ref()?.get(key).map(String::as_str);
        // Controllers pass a copy's markers on to what they make from it.
        let is_derived = meta
            .owner_references
            .as_ref()
            .is_some_and(|owners| !owners.is_empty());
        let has_no_work = marker(keys::WORK_NAME).is_some_and(|name| !works.contains(name));
        marker(keys::HUB) == Some(hub_id) && has_no_work && !is_derived && !copy.is_terminating()
    });
    if copies.is_empty() {
        output::progress("Every copy has its Work.");
        return Ok(());
    }
    let rows = copies
        .iter()
        .map(|copy| [copy.kind().name(), copy.namespace(), copy.name()].map(String::from));
    output::table(["KIND", "NAMESPACE", "NAME"], rows)
}
