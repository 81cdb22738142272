//! Stops all writes to members, and lets them go on.

use anyhow::{Context, Result};
use flotilla_api::conditions::{self, HUB_BEHIND};
use flotilla_api::{Cluster, Work, keys};
use flotilla_client::{Action, Cause, Connection, Target, Typed, Write};
use flotilla_lookup::Hub;
use serde_json::json;

use crate::hub::{self, Fleet};
use crate::objects;

/// A cluster, or one copy in it, that has seen a later state than the hub was restored to.
pub struct Ahead {
    pub cluster: String,
    /// `None` for the whole cluster.
    pub copy: Option<String>,
    /// The patch of the Work or the Cluster that accepts the hub's version.
    acceptance: Write,
}

#[derive(Clone, Copy, PartialEq)]
pub enum IfAhead {
    Leave,
    AcceptHubVersion,
}

pub async fn pause(fleet: &Fleet) -> Result<()> {
    set_paused(&fleet.hub, Some("true")).await
}

/// Returns what was ahead of the hub.
pub async fn resume(Fleet { hub, .. }: &Fleet, if_ahead: IfAhead) -> Result<Vec<Ahead>> {
    let ahead = find_ahead(hub).await;
    let ahead = ahead.context("cannot list what is ahead of the hub")?;
    if if_ahead == IfAhead::AcceptHubVersion {
        for Ahead { acceptance, .. } in &ahead {
            match hub.perform(acceptance).await {
                // It is gone, or has been replaced, so there is nothing to accept.
                Err(failure) if matches!(failure.cause, Cause::NotFound | Cause::Conflict) => None,
                written => {
                    written.with_context(|| format!("cannot write {}", acceptance.target))?
                }
            };
        }
    }
    set_paused(hub, None).await?;
    Ok(ahead)
}

async fn set_paused(hub: &Connection, value: Option<&str>) -> Result<()> {
    let patch = json!({"data": {Hub::PAUSED_KEY: value}});
    objects::patch(hub, &hub::settings(), patch).await.map(drop)
}

/// Works come first, so that none is still unaccepted when its cluster starts to move.
async fn find_ahead(hub: &Connection) -> Result<Vec<Ahead>> {
    let stamp = |work: &Work| work.report()?.ahead.clone();
    let works = objects::all(hub, |work: &Work| stamp(work).is_some()).await?;
    let is_ahead = |cluster: &Cluster| conditions::is_true(cluster.conditions(), HUB_BEHIND);
    let clusters = objects::all(hub, is_ahead).await?;
    let copies = works.iter().filter_map(|work| {
        let template = work.origin().map(|it| it.template.id().to_string());
        Some(Ahead {
            cluster: work.cluster()?.into(),
            copy: template.or_else(|| Some(Target::of(work).to_string())),
            acceptance: acceptance(work, &stamp(work)?),
        })
    });
    let whole = clusters.iter().filter_map(|cluster| {
        Some(Ahead {
            cluster: cluster.name().into(),
            copy: None,
            acceptance: acceptance(cluster, &cluster.record()?.member_epoch?.to_string()),
        })
    });
    Ok(copies.chain(whole).collect())
}

/// The value names what was seen, so a later restore is not accepted with it.
fn acceptance<T: Typed>(object: &T, seen: &str) -> Write {
    let metadata = json!({"uid": object.meta().uid, "annotations": {keys::ACCEPTED: seen}});
    let patch = Action::Patch(json!({"metadata": metadata}));
    Write::new(Target::of(object), patch)
}
