//! Finds what the author of a selector probably meant.

use flotilla_api::{ObjectId, ResourceSelector};

use crate::policy::Labels;

/// The most edits between a name and the one that was probably meant.
const MOST_EDITS: usize = 2;

/// The known name that is closest to what was written, if it is close.
pub(crate) fn nearest(written: &str, known: impl IntoIterator<Item = String>) -> Option<String> {
    let close = (known.into_iter()).filter(|it| it.len().abs_diff(written.len()) <= MOST_EDITS);
    let scored = close.map(|name| (strsim::osa_distance(written, &name), name));
    let (edits, name) = scored.min()?;
    // Any two very short names are within two edits of each other.
    (edits <= MOST_EDITS && edits * 2 < written.len()).then_some(name)
}

/// Each change of one field that brings a selector closer to a template: what was written, what was
/// probably meant, and the selector with that.
pub(crate) fn corrections(
    selector: &ResourceSelector,
    template: &ObjectId,
    labels: &Labels,
) -> Vec<(String, String, ResourceSelector)> {
    let mut found = Vec::new();
    let mut field = |what, meant: &String, field: fn(&mut ResourceSelector) -> &mut String| {
        let mut corrected = selector.clone();
        let written = std::mem::replace(field(&mut corrected), meant.clone());
        let is_close =
            written.eq_ignore_ascii_case(meant) || nearest(&written, [meant.clone()]).is_some();
        if written != *meant && is_close {
            let written = format!("{what} {written:?}");
            found.push((written, format!("{meant:?}"), corrected));
        }
    };
    field("name", &template.name, |it| &mut it.name);
    field("kind", &template.kind, |it| &mut it.kind);
    field("namespace", &template.namespace, |it| &mut it.namespace);
    if selector.kind == template.kind && selector.group() != template.group {
        let (version, meant) = match template.group.as_str() {
            "" => ("v1".to_owned(), "\"v1\"".to_owned()),
            group => (format!("{group}/v1"), format!("one of group {group:?}")),
        };
        let mut corrected = selector.clone();
        let written = std::mem::replace(&mut corrected.api_version, version);
        found.push((format!("apiVersion {written:?}"), meant, corrected));
    }
    let wanted = (selector.label_selector.iter()).flat_map(|it| &it.match_labels);
    for (key, value) in wanted.flatten() {
        let written = format!("{key}={value}");
        if let Some(meant) = nearest(&written, pairs(labels)).filter(|meant| *meant != written) {
            let mut corrected = selector.clone();
            let labels = corrected.label_selector.get_or_insert_default();
            labels.match_labels.get_or_insert_default().remove(key);
            let written = format!("label {written:?}");
            found.push((written, format!("{meant:?}"), corrected));
        }
    }
    found
}

/// Each label as `key=value`.
pub(crate) fn pairs(labels: &Labels) -> Vec<String> {
    let pairs = labels.iter().map(|(key, value)| format!("{key}={value}"));
    pairs.collect()
}
