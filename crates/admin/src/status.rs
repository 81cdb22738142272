//! The state of the whole fleet. It reads only the hub, so no member can slow it.

mod report;

use anyhow::{Context, Result};
use flotilla_api::ResourceBinding;
use flotilla_client::{Cause, Connection, Failure, Query};
use jiff::Timestamp;

pub use self::report::{Member, Part, PartState, Report, Workload};
use crate::{hub, leases, members, objects};

/// Given no namespace or no names of clusters, it covers all.
pub async fn status(hub: &Connection, namespace: &str, names: &[String]) -> Result<Report> {
    let (bindings, clusters, is_paused, has_no_leader) = tokio::join!(
        bindings(hub, namespace),
        members::chosen(hub, names),
        hub::is_paused(hub),
        leases::have_all_lapsed(hub),
    );
    let bindings = match bindings {
        Err(failure) if failure.cause == Cause::KindMissing => {
            Err(failure).context("the hub lacks Flotilla's CRDs: run `flotilla init`")
        }
        listed => listed.context("cannot list the bindings; -n narrows it to one namespace"),
    }?;
    // A tenant may read nothing but the bindings of a namespace.
    let clusters = match clusters {
        Err(error) if objects::cause_of(&error) == Some(Cause::Forbidden) => Vec::new(),
        listed => listed?,
    };
    let mut report = Report::new(&clusters, &bindings, names, Timestamp::now());
    if is_paused.unwrap_or(false) {
        let warning = "The fleet is paused: no member is written to until `flotilla resume`.";
        report.warnings.push(warning);
    }
    if has_no_leader {
        let warning = "No controller holds its Lease, so this may be stale: see `flotilla doctor`.";
        report.warnings.push(warning);
    }
    Ok(report)
}

async fn bindings(hub: &Connection, namespace: &str) -> Result<Vec<ResourceBinding>, Failure> {
    if namespace.is_empty() {
        return hub.all(|_: &ResourceBinding| true).await;
    }
    let found = hub.list(&Query::of::<ResourceBinding>(namespace)).await?;
    Ok(found.iter().filter_map(|it| it.decode().ok()).collect())
}
