//! The difference between two manifests, cut down to what differs and with no Secret's values.

use flotilla_api::keys;
use flotilla_interpreter::{Json, unmark};
use serde_json::{Value, json};
use similar::TextDiff;

const MASK: &str = "***";
/// Stands for a map or a list of which nothing is left to show.
const EMPTIED: &str = "flotilla-nothing-to-show";
/// Lines around a change. Little but the path to it is left to show, except in a long string.
const CONTEXT: usize = 10;

/// Without the labels and annotations that Flotilla adds, some of which change with every edit.
pub(super) fn unmarked(manifest: &Value) -> Value {
    let mut manifest = manifest.clone();
    unmark(&mut manifest);
    manifest.drop_keys("/metadata/annotations", &[keys::LAST_APPLIED]);
    manifest.drop_if_empty("/metadata", "labels");
    manifest.drop_if_empty("/metadata", "annotations");
    manifest
}

pub(super) fn masked(mut manifest: Value) -> Value {
    let same = manifest.clone();
    mask(&mut manifest, &same, MASK);
    manifest
}

/// A value that `other` has too becomes `***`, and one that it has otherwise `changed`.
fn mask(manifest: &mut Value, other: &Value, changed: &str) {
    if manifest["apiVersion"] != "v1" || manifest["kind"] != "Secret" {
        return;
    }
    // Tools record whole objects in annotations.
    for pointer in ["/data", "/stringData", "/metadata/annotations"] {
        match manifest.pointer_mut(pointer) {
            Some(Value::Object(entries)) => {
                for (key, value) in entries {
                    let theirs = other.pointer(pointer).and_then(|map| map.get(key));
                    let differs = theirs.is_some_and(|theirs| *theirs != *value);
                    *value = if differs { changed } else { MASK }.into();
                }
            }
            Some(malformed) => *malformed = MASK.into(),
            None => {}
        }
    }
}

/// Empty if nothing differs but the one number that goes from `scale[0]` to `scale[1]`.
pub(super) fn between(mut before: Value, mut after: Value, scale: Option<[i64; 2]>) -> String {
    if let Some([from, to]) = scale.filter(|[from, to]| from != to) {
        let mut counts = Vec::new();
        find_counts(&mut before, &after, [from, to], &mut counts);
        if let [only] = counts.as_mut_slice() {
            **only = to.into();
        }
    }
    if before == after {
        return String::new();
    }
    let original = before.clone();
    mask(&mut before, &after, "*** (before)");
    mask(&mut after, &original, "*** (after)");
    focus(&mut before, &mut after);
    let [before, after] = [before, after].map(|side| yaml(&side));
    let diff = TextDiff::from_lines(&before, &after);
    let hunks = diff.grouped_ops(CONTEXT).into_iter().map(|hunk| {
        let changes = hunk.iter().flat_map(|op| diff.iter_changes(op));
        let lines =
            changes.map(|it| format!("{} {}\n", it.tag(), it.value().trim_end_matches('\n')));
        lines.collect::<Vec<_>>().concat()
    });
    hunks.collect::<Vec<_>>().join("  ...\n")
}

fn yaml(value: &Value) -> String {
    let text = serde_saphyr::to_string(value).unwrap_or_else(|_| format!("{value:#}"));
    // A map or a list that `focus` has emptied opens just as the other side's does.
    let opened = text.replace(&format!(": {EMPTIED}\n"), ":\n");
    opened.replace(&format!("{EMPTIED}\n"), "")
}

fn find_counts<'v>(
    before: &'v mut Value,
    after: &Value,
    scale: [i64; 2],
    found: &mut Vec<&'v mut Value>,
) {
    if [before.as_i64(), after.as_i64()] == scale.map(Some) {
        found.push(before);
    } else if let Value::Object(fields) = before {
        for (name, field) in fields {
            find_counts(field, &after[name], scale, found);
        }
    }
}

/// Drops what both sides have alike, but for the name that tells which item of a list this is.
fn focus(before: &mut Value, after: &mut Value) {
    drop_alike(before, after, false);
    for side in [before, after] {
        if *side == json!({}) || *side == json!([]) {
            *side = EMPTIED.into();
        }
    }
}

fn drop_alike(before: &mut Value, after: &mut Value, is_item: bool) {
    match (before, after) {
        (Value::Object(before), Value::Object(after)) => {
            before.retain(|name, old| match after.get_mut(name) {
                Some(_) if is_item && name == "name" => true,
                Some(new) if new == old => after.remove(name).is_none(),
                Some(new) => {
                    focus(old, new);
                    true
                }
                None => true,
            });
        }
        (Value::Array(before), Value::Array(after)) if before.iter().all(Value::is_object) => {
            let only_in = |one: &[Value], other: &[Value]| -> Vec<Value> {
                let only = one.iter().filter(|it| !other.contains(it));
                only.cloned().collect()
            };
            let (mut old, mut new) = (only_in(before, after), only_in(after, before));
            // Otherwise it is the order that has changed, which only the whole list shows.
            if old != new {
                for old in old.iter_mut().filter(|it| it["name"].is_string()) {
                    if let Some(new) = new.iter_mut().find(|it| it["name"] == old["name"]) {
                        drop_alike(old, new, true);
                    }
                }
                (*before, *after) = (old, new);
            }
        }
        _ => {}
    }
}
