//! What was changed in a template's copies, as their Works report it.
//!
//! No member is asked, so a Pull member is shown like any other.

mod report;

use std::sync::Arc;

use anyhow::{Context, Result};
use flotilla_api::{ObjectId, ResourceBinding, Work, keys};
use flotilla_client::{Cause, Connection, Failure, Query};
use kube::ResourceExt;

pub use self::report::{CopyDrift, Report, State};
use crate::{bindings, members};

pub async fn diff(hub: &Connection, template: &ObjectId) -> Result<Report> {
    let binding = bindings::of(hub, template).await?;
    let binding = binding.ok_or_else(|| bindings::missing(template))?;
    match works_of(hub, &binding).await {
        Ok(works) => {
            let clusters = members::chosen(hub, &[]).await?;
            Ok(Report::of(&binding, &works, &clusters))
        }
        Err(failure) if failure.cause == Cause::Forbidden => Ok(Report::without_works(&binding)),
        Err(failure) => Err(failure).context("cannot list the Works"),
    }
}

async fn works_of(hub: &Connection, binding: &ResourceBinding) -> Result<Vec<Arc<Work>>, Failure> {
    let key = match binding.metadata.namespace {
        Some(_) => keys::BINDING_ID,
        None => keys::CLUSTER_BINDING_ID,
    };
    let id = binding.labels().get(key);
    let selector = id.map_or(key.to_owned(), |id| format!("{key}={id}"));
    let query = Query::of::<Work>("").labelled(&selector);
    let found = hub.list(&query).await?;
    found.iter().map(|work| work.typed()).collect()
}
