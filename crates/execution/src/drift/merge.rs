//! What a server-side apply would make of a copy, for the objects and repairs that one cannot
//! express: repeated list keys, a map that is emptied or set to null, and a field that excludes
//! the one that another writer has put in its place.

use serde_json::{Map, Value};

use super::managed_fields;
use super::member_fields::MemberFields;
use super::owners::{Items, Owners};
use super::refused::{RefusedFields, joined};

pub(crate) struct Merge<'a> {
    /// Only a custom resource tells an empty map or a null from a field that is left out.
    pub(crate) is_custom: bool,
    pub(crate) refused: &'a RefusedFields,
}

impl Merge<'_> {
    /// `live` with the fields of `wanted`, and without those that only Flotilla had set before.
    pub(crate) fn object(&self, wanted: &Value, live: &Value, left: &MemberFields) -> Value {
        let mut merged = self.value(wanted, live, &Owners::of(live), left, "");
        if let Some(Value::Object(metadata)) = merged.get_mut("metadata") {
            let managers = managed_fields::managers(wanted, live);
            metadata.insert("managedFields".to_owned(), managers);
        }
        merged
    }

    fn value<'a>(
        &self,
        wanted: &Value,
        live: &'a Value,
        owners: &Owners<'a>,
        left: &MemberFields,
        path: &str,
    ) -> Value {
        match (wanted, live) {
            (Value::Object(fields), Value::Object(theirs)) if !owners.is_atomic(live) => {
                let mut merged = Map::new();
                for (name, value) in theirs.iter().filter(|it| !fields.contains_key(it.0)) {
                    let kept = remainder(value, &owners.of_field(live, name));
                    let is_in_the_way =
                        left.at(name).is_empty() && self.is_in_the_way(name, fields, theirs, path);
                    merged.extend(kept.filter(|_| !is_in_the_way).map(|it| (name.clone(), it)));
                }
                for (name, value) in fields {
                    let (owners, path) = (owners.of_field(live, name), joined(path, name));
                    let value = self.value(value, &live[name], &owners, left.at(name), &path);
                    merged.insert(name.clone(), value);
                }
                merged.into()
            }
            // Whatever is in it came from the server or from admission.
            (Value::Object(fields), Value::Object(_)) if fields.is_empty() && !self.is_custom => {
                live.clone()
            }
            (Value::Array(items), Value::Array(_)) if !owners.is_atomic(live) => {
                self.list(items, &owners.of_items(live), left, path)
            }
            _ => wanted.clone(),
        }
    }

    /// Whether the member has refused a field that is not in the manifest beside those that are.
    fn is_in_the_way(
        &self,
        name: &str,
        wanted: &Map<String, Value>,
        live: &Map<String, Value>,
        path: &str,
    ) -> bool {
        let is_named = |name: &str| self.refused.names(&joined(path, name));
        let mut changed = wanted.iter().filter(|(key, it)| live.get(*key) != Some(it));
        // Of two fields that exclude each other, a server may name either, or what holds them.
        // At the top of an object, that would take too much.
        let is_rival = |key: &String| {
            path.contains('.')
                && !live.contains_key(key)
                && (is_named(key) || self.refused.names(path))
        };
        !path.is_empty() && changed.any(|(key, _)| is_named(name) || is_rival(key))
    }

    /// In the order of the manifest, with each item of the member's own after the one it followed.
    fn list(&self, wanted: &[Value], live: &Items<'_>, left: &MemberFields, path: &str) -> Value {
        let pairs = live.pair(wanted);
        let is_name_refused = self.refused.names(&joined(path, "name"));
        let takes_a_name = |item: &Value| {
            let mut restored = wanted.iter().zip(&pairs).filter(|it| it.1.is_none());
            is_name_refused && restored.any(|(ours, _)| ours["name"] == item["name"])
        };
        let mut runs = vec![Vec::new(); wanted.len() + 1];
        for (index, (item, position)) in wanted.iter().zip(&pairs).enumerate() {
            let theirs = live.at(*position);
            runs[index + 1].push(if live.repeats(item, wanted) || live.is_repeated(theirs) {
                item.clone()
            } else {
                let left = left.at(&index.to_string());
                self.value(item, theirs, &live.owners(theirs), left, path)
            });
        }
        let mut run = 0;
        for (position, item) in live.all().iter().enumerate() {
            if let Some(index) = pairs.iter().position(|it| *it == Some(position)) {
                run = index + 1;
            } else if !live.is_surplus(position, &pairs) && !takes_a_name(item) {
                runs[run].extend(item_remainder(item, live));
            }
        }
        runs.concat().into()
    }
}

/// What is left of a value that the manifest no longer has.
fn remainder<'a>(live: &'a Value, owners: &Owners<'a>) -> Option<Value> {
    if !owners.include_us() {
        return Some(live.clone());
    }
    owners.other()?;
    Some(match live {
        Value::Object(fields) if !owners.is_atomic(live) => {
            let part = |(name, value): (&String, &'a Value)| {
                let part = remainder(value, &owners.of_field(live, name))?;
                Some((name.clone(), part))
            };
            Value::Object(fields.iter().filter_map(part).collect())
        }
        Value::Array(items) if !owners.is_atomic(live) => {
            let list = owners.of_items(live);
            (items.iter().filter_map(|item| item_remainder(item, &list))).collect()
        }
        _ => live.clone(),
    })
}

/// An item goes with whoever added it, though others have set fields in it.
fn item_remainder<'a>(item: &'a Value, list: &Items<'a>) -> Option<Value> {
    let owners = list.owners(item);
    if owners.is_held_by_us() && !owners.is_held_by_another() {
        return None;
    }
    Some(list.with_keys(remainder(item, &owners)?, item))
}

/// Whether `wanted` empties a map or a list, or sets it to null. An apply leaves null for the
/// first, and for the second what others have put there.
pub(crate) fn empties_a_field(wanted: &Value, live: &Value) -> bool {
    fn empties<'a>(wanted: &Value, live: &'a Value, owners: &Owners<'a>) -> bool {
        match (wanted, live) {
            (Value::Null, Value::Object(_) | Value::Array(_)) => owners.depth_in_atom == 0,
            _ if owners.is_atomic(live) => false,
            (Value::Object(fields), Value::Object(theirs)) if fields.is_empty() => {
                (theirs.keys()).any(|name| owners.of_field(live, name).include_us())
            }
            (Value::Object(fields), Value::Object(_)) => (fields.iter())
                .any(|(name, value)| empties(value, &live[name], &owners.of_field(live, name))),
            (Value::Array(items), Value::Array(theirs)) => {
                let list = owners.of_items(live);
                let mut pairs = items.iter().zip(list.pair(items));
                (items.is_empty() && theirs.iter().any(|it| list.owners(it).include_us()))
                    || pairs.any(|(item, at)| empties(item, list.at(at), &list.owners(list.at(at))))
            }
            _ => false,
        }
    }
    empties(wanted, live, &Owners::of(live))
}

/// Leaves as they are the parts of `live` that a new copy would have too, once `admitted`. There
/// the manifest differs only by what admission changes in it.
pub(crate) fn keep_as_admitted(merged: &mut Value, admitted: &Value, live: &Value) {
    match (merged, admitted, live) {
        (merged, ..) if admitted == live => merged.clone_from(live),
        (Value::Object(fields), Value::Object(new), Value::Object(old)) => {
            fields.retain(|name, _| new.contains_key(name) || old.contains_key(name));
            for (name, value) in old.iter().filter(|it| new.get(it.0) == Some(it.1)) {
                fields.insert(name.clone(), value.clone());
            }
            for (name, value) in fields {
                keep_as_admitted(value, &admitted[name], &live[name]);
            }
        }
        (Value::Array(items), Value::Array(new), Value::Array(old))
            if items.len() == new.len() && new.len() == old.len() =>
        {
            for ((item, new), old) in items.iter_mut().zip(new).zip(old) {
                keep_as_admitted(item, new, old);
            }
        }
        _ => {}
    }
}
