//! What the status controller makes of each copy, for showing to a person.

use flotilla_api::{Health, ResourceBinding};
use flotilla_runtime::{Unknown, View};

use crate::copies::{Copies, Copy, Delivery};

/// One cluster's copy, as its Work reports it.
#[derive(Clone, Debug, PartialEq)]
pub struct CopyReport {
    pub cluster: String,
    /// False for a copy that is leaving.
    pub is_wanted: bool,
    pub progress: Progress,
    /// `Unknown` unless the report is about the present revision, from a Ready cluster.
    pub health: Health,
}

/// How far the binding's revision has come on its way to a cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// A controller has yet to come to it.
    Queued(String),
    /// It waits for its turn, by design.
    Waiting(String),
    /// Execution cannot or may not apply it.
    Stopped(String),
    Applied,
}

/// Every target of a binding and every cluster that still has a Work, by name.
pub fn survey(view: View<'_>, binding: &ResourceBinding) -> Result<Vec<CopyReport>, Unknown> {
    let report = |copy: &Copy| CopyReport {
        cluster: copy.cluster().to_owned(),
        is_wanted: copy.wanted.is_some(),
        progress: match copy.delivery.obstacle().map(str::to_owned) {
            None => Progress::Applied,
            Some(why) if matches!(copy.delivery, Delivery::Stopped(_)) => Progress::Stopped(why),
            Some(why) if copy.delivery.is_queued() => Progress::Queued(why),
            Some(why) => Progress::Waiting(why),
        },
        health: copy.item.health,
    };
    let copies = Copies::of(binding, None, view)?;
    Ok(copies.all.iter().map(report).collect())
}
