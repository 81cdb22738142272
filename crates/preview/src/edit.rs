//! Works out what each manifest would do to the hub.

mod cluster;
mod editor;
mod installers;
mod local;
mod merge;

use std::collections::BTreeMap;

use flotilla_api::text;
use flotilla_runtime::{Feed, Target};
use k8s_openapi::api::core::v1::Namespace;

pub(crate) use cluster::ASSUMED_STATUS;
use editor::Editor;

use crate::edits::{Edits, Tie};
use crate::snapshot::Snapshot;
use crate::{Error, Manifest, Request, Verb, kinds};

pub(crate) fn edits(snapshot: &Snapshot<'_>, request: &Request) -> Result<Edits, Error> {
    let mut edits = Edits::none(snapshot);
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
    // Namespaces and definitions come first, since the others may need them.
    let mut ordered: Vec<_> = latest.into_values().collect();
    ordered.sort_by_key(|(target, _)| {
        !target.kind.is::<Namespace>() && target.kind != Feed::definitions().kind
    });
    if request.verb == Verb::Apply && is_a_helm_upgrade(snapshot, &ordered)? {
        let skipped =
            ordered.extract_if(.., |it| installers::is_skipped_by_helm_upgrade(&it.1.value));
        let hooks = Vec::from_iter(skipped.map(|(target, _)| target.id().to_string()));
        if !hooks.is_empty() {
            let hooks = text::list(&hooks, usize::MAX);
            let note = format!("An upgrade by Helm does not run these hooks: {hooks}.");
            editor.edits.notes.push(note);
        }
    }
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

fn is_a_helm_upgrade(snapshot: &Snapshot<'_>, all: &[(Target, &Manifest)]) -> Result<bool, Error> {
    for (target, _) in all {
        let live = snapshot.get(target)?;
        if live.is_some_and(|it| installers::is_of_a_helm_release(&it.value)) {
            return Ok(true);
        }
    }
    Ok(false)
}
