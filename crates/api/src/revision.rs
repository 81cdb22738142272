//! Telling an edit of a template from the writes that controllers make to it.

use serde_json::{Map, Value};

use crate::{ResourceBinding, Revision, digest_of_json, json_annotation, keys};

impl Revision {
    pub fn of(template: &Value) -> Self {
        let meta = &template["metadata"];
        let fields = template.as_object().into_iter().flatten();
        let body: Vec<_> =
            sorted(fields.filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status")));
        let labels =
            entries(&meta["labels"]).filter(|(key, _)| !keys::CLAIM_LABELS.contains(&key.as_str()));
        let annotations = entries(&meta["annotations"]).filter(|(key, _)| {
            *key != keys::LAST_APPLIED && !keys::CLAIM_ANNOTATIONS.contains(&key.as_str())
        });
        let identity = [&meta["namespace"], &meta["name"], &meta["generateName"]];
        Self {
            content: digest_of_json(&(identity, sorted(labels), sorted(annotations), body)),
            generation: meta["generation"].as_i64().unwrap_or(0),
        }
    }
}

type Entry<'a> = (&'a String, &'a Value);

fn entries(map: &Value) -> impl Iterator<Item = Entry<'_>> {
    map.as_object().into_iter().flat_map(Map::iter)
}

fn sorted<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Vec<Entry<'a>> {
    let mut entries: Vec<_> = entries.collect();
    entries.sort_unstable_by_key(|(key, _)| *key);
    entries
}

impl ResourceBinding {
    /// The revision of the template that the spec was filled in from.
    pub fn revision(&self) -> Option<Revision> {
        json_annotation::read(&self.metadata, keys::REVISION)
    }

    pub fn set_revision(&mut self, revision: Option<&Revision>) {
        json_annotation::write(&mut self.metadata, keys::REVISION, revision);
    }
}
