//! Tells what applying or deleting manifests would do to a fleet, and does no I/O.
//!
//! The real planners run on a copy of the hub until they rest, once without the edits and once
//! with them. Where the two outcomes differ, the edits are the cause.

mod edit;
mod error;
mod hub;
mod input;
mod kinds;
mod members;
mod offline;
mod report;
mod run;
mod schema;
pub mod server;
mod snapshot;
mod stages;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use flotilla_api::ObjectId;
use jiff::Timestamp;

pub use error::{Error, Problem};
pub use input::{MAX_BYTES, Manifest, Reader};
pub use offline::preview_offline;
pub use report::{Action, Change, HubChange, Preview, Replicas, Stage, Subject, Wait};
pub use snapshot::Source;

use edit::{Edits, Tie};
use members::Place;
use run::Outcome;
use snapshot::Snapshot;

/// What `kubectl` would be asked to do.
#[derive(Clone)]
pub struct Request {
    pub manifests: Vec<Manifest>,
    pub verb: Verb,
    pub namespace: Namespace,
    pub now: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Apply,
    Delete,
}

/// The namespace of the manifests that name none.
#[derive(Clone, Debug)]
pub enum Namespace {
    Default(String),
    /// A manifest that names another is an error.
    Required(String),
}

pub fn preview(source: &dyn Source, request: &Request) -> Result<Preview, Error> {
    let snapshot = Snapshot::of(source)?;
    let mut edits = Edits::of(&snapshot, request)?;
    if edits.all.is_empty() {
        return Ok(Preview {
            notes: edits.notes,
            ..Preview::default()
        });
    }
    let without = run::settle(&snapshot, &Edits::none(&snapshot), request.now)?;
    let with = run::settle(&snapshot, &edits, request.now)?;
    let mut preview = Preview::of(&edits, &without, &with);
    preview.notes.extend(ties(&snapshot, &mut edits, &with)?);
    Ok(preview)
}

/// A tie between clusters is broken by the template's UID, which a new one does not have yet.
fn ties(snapshot: &Snapshot<'_>, edits: &mut Edits, first: &Outcome) -> Result<Vec<String>, Error> {
    let mut workloads = first.copies.iter().filter(|(_, copy)| copy.share.is_some());
    if !workloads.any(|(place, _)| edits.creates(&place.object)) {
        return Ok(Vec::new());
    }
    edits.break_ties(Tie::Last);
    let second = run::settle(snapshot, edits, first.started)?;
    let share = |outcome: &Outcome, place: &Place| outcome.copies.get(place).map(|copy| copy.share);
    let places = first.copies.keys().chain(second.copies.keys());
    let tied: BTreeSet<_> = places
        .filter(|place| share(first, place) != share(&second, place))
        .map(|place| &place.object)
        .collect();
    let note = |object: &ObjectId| {
        format!(
            "{object} does not divide evenly. The UID that the hub gives it decides which cluster gets a spare replica."
        )
    };
    Ok(tied.into_iter().map(note).collect())
}
