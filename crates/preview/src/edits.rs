//! The objects that the hub would store, or lose.

use flotilla_api::{ObjectId, Uid, apportion, digest};
use flotilla_runtime::{Catalog, Target};
use serde_json::Value;

use crate::snapshot::Snapshot;

pub(crate) struct Edit {
    pub(crate) target: Target,
    pub(crate) is_new: bool,
    /// `None` for a deletion.
    pub(crate) after: Option<Value>,
}

pub(crate) struct Edits {
    /// Only those that change something.
    pub(crate) all: Vec<Edit>,
    /// What the hub serves afterwards.
    pub(crate) catalog: Catalog,
    pub(crate) notes: Vec<String>,
}

/// Which of two clusters, by name, wins a tie for a replica.
#[derive(Clone, Copy)]
pub(crate) enum Tie {
    First,
    Last,
}

impl Edits {
    pub(crate) fn none(snapshot: &Snapshot<'_>) -> Self {
        Self {
            all: Vec::new(),
            catalog: snapshot.catalog.clone(),
            notes: Vec::new(),
        }
    }

    pub(crate) fn creates(&self, id: &ObjectId) -> bool {
        (self.all.iter())
            .any(|edit| edit.is_new && edit.target.name == id.name && edit.target.id() == *id)
    }

    /// Gives each new object a UID that is the same on every run, and breaks ties that way.
    pub(crate) fn break_ties(&mut self, tie: Tie) {
        for edit in self.all.iter_mut().filter(|edit| edit.is_new) {
            let id = edit.target.id();
            let seed = digest(&(&id.group, &id.kind, &id.namespace, &id.name));
            let mut uids = (0..10).map(|digit| Uid(format!("{seed}{digit}")));
            let uid = uids.find(|uid| apportion(1, &[1, 1], uid)[tie as usize] == 1);
            if let Some(object) = &mut edit.after {
                object["metadata"]["uid"] = uid.map_or(seed, |uid| uid.0).into();
            }
        }
    }
}
