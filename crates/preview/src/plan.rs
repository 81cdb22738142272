//! Makes a plan: works out the edits, runs the planners without and with them, and compares.

use std::collections::BTreeSet;

use flotilla_api::ObjectId;

use crate::copies::Place;
use crate::edits::{Edits, Tie};
use crate::run::{self, Outcome};
use crate::snapshot::Snapshot;
use crate::{Error, Preview, Request, Source, compare, edit};

pub fn preview(source: &dyn Source, request: &Request) -> Result<Preview, Error> {
    let snapshot = Snapshot::of(source)?;
    let mut edits = edit::edits(&snapshot, request)?;
    if edits.all.is_empty() {
        return Ok(Preview {
            notes: edits.notes,
            ..Preview::default()
        });
    }
    let without = run::settle(&snapshot, &Edits::none(&snapshot), request.now)?;
    let with = run::settle(&snapshot, &edits, request.now)?;
    let mut preview = compare::outcomes(&edits, &without, &with);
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
    let share = |outcome: &Outcome, place: &Place| outcome.copies.get(place)?.share;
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
