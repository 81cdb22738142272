//! Turns manifests into the objects that the hub would store, or lose.

mod cluster;
mod editor;
mod local;
mod merge;

use std::collections::BTreeMap;

use flotilla_api::{ObjectId, Uid, apportion, digest};
use flotilla_runtime::{Catalog, Feed, Target};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;

pub(crate) use cluster::ASSUMED_STATUS;
use editor::Editor;

use crate::snapshot::Snapshot;
use crate::{Error, Request, Verb, kinds};

/// The field manager of `kubectl apply`.
const KUBECTL: &str = "kubectl-client-side-apply";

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

    pub(crate) fn of(snapshot: &Snapshot<'_>, request: &Request) -> Result<Self, Error> {
        let mut edits = Self::none(snapshot);
        let defined = kinds::definitions(&request.manifests).flat_map(kinds::defined_by);
        kinds::extend(&mut edits.catalog, defined);
        let mut editor = Editor::new(snapshot, request, edits);
        let (mut problems, mut latest) = (Vec::new(), BTreeMap::new());
        let mut gather = |result: Result<(), Error>| match result {
            Err(Error::Manifests(found)) => {
                problems.extend(found);
                Ok(())
            }
            other => other,
        };
        for manifest in &request.manifests {
            gather(editor.target(manifest).map(|target| {
                let id = target.id();
                let entry = (target, manifest);
                if let Some((_, earlier)) = latest.insert(id.clone(), entry)
                    && earlier.value != manifest.value
                {
                    let note = format!("{id} is in the files more than once, and the last counts.");
                    editor.edits.notes.push(note);
                }
            }))?;
        }
        // What the others need comes first.
        let mut ordered: Vec<_> = latest.into_values().collect();
        ordered.sort_by_key(|(target, _)| {
            !target.kind.is::<Namespace>() && target.kind != Feed::definitions().kind
        });
        for (target, manifest) in ordered {
            gather(match request.verb {
                Verb::Apply => editor.apply(&target, manifest),
                Verb::Delete => editor.delete(&target, manifest),
            })?;
        }
        if !problems.is_empty() {
            problems.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
            return Err(Error::Manifests(problems));
        }
        let mut edits = editor.edits;
        edits.notes.dedup();
        edits.break_ties(Tie::First);
        Ok(edits)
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
