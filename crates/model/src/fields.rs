//! A set of an object's fields, as an entry of `managedFields` lists them, and the merging and
//! pruning that server-side apply does by them.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::schema::Position;

/// A field, and those below it by their names in `fieldsV1`.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Fields {
    includes_itself: bool,
    below: BTreeMap<String, Fields>,
}

impl Fields {
    pub(crate) fn parse(set: &Value) -> Self {
        let mut fields = Self::default();
        for (name, below) in set.as_object().into_iter().flatten() {
            if name == "." {
                fields.includes_itself = true;
            } else {
                let mut below = Self::parse(below);
                below.includes_itself |= below.below.is_empty();
                fields.below.insert(name.clone(), below);
            }
        }
        fields
    }

    pub(crate) fn to_json(&self) -> Value {
        let below = self
            .below
            .iter()
            .map(|(name, it)| (name.clone(), it.to_json()));
        let mut set: Map<_, _> = below.collect();
        if self.includes_itself && !set.is_empty() {
            set.insert(".".to_owned(), json!({}));
        }
        set.into()
    }

    /// The fields of `value` that `other` lacks, or has another value for.
    pub(crate) fn differing(value: &Value, other: &Value, at: Position<'_>) -> Self {
        let mut fields = Self::default();
        if value == other || value.is_null() {
            return fields;
        }
        let (Some(own), theirs) = (parts(value, at), parts(other, at)) else {
            fields.includes_itself = true;
            return fields;
        };
        let is_a_new_map = value.is_object() && theirs.is_none();
        fields.includes_itself = is_a_new_map && (is_empty(value) || at.is_free_form());
        for (name, part, at) in own {
            let mut theirs = theirs.iter().flatten();
            let counterpart = theirs.find(|it| it.0 == name).map(|it| it.1);
            let mut below = Self::differing(part, counterpart.unwrap_or(&Value::Null), at);
            below.includes_itself |= value.is_array() && counterpart.is_none();
            if !below.is_empty() {
                fields.below.insert(name, below);
            }
        }
        fields
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.includes_itself && self.below.is_empty()
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.includes_itself |= other.includes_itself;
        for (name, below) in &other.below {
            self.below.entry(name.clone()).or_default().add(below);
        }
    }

    /// Says whether it had any of them.
    pub(crate) fn remove(&mut self, other: &Self) -> bool {
        let mut had_any = self.includes_itself && other.includes_itself;
        self.includes_itself &= !other.includes_itself;
        self.below.retain(|name, below| {
            had_any |= other.below.get(name).is_some_and(|it| below.remove(it));
            !below.is_empty()
        });
        had_any
    }

    /// Takes the object's status out of the set.
    pub(crate) fn take_status(&mut self) -> Self {
        Self {
            includes_itself: false,
            below: self.below.remove_entry("f:status").into_iter().collect(),
        }
    }

    /// Removes these fields from `value`, but for those that are `kept`.
    pub(crate) fn prune(&self, value: &mut Value, kept: &Self, at: Position<'_>) {
        let nothing = Self::default();
        match value {
            Value::Object(fields) => fields.retain(|field, part| {
                let name = format!("f:{field}");
                let (Some(dropped), kept) = (self.below.get(&name), kept.below.get(&name)) else {
                    return true;
                };
                dropped.prune(part, kept.unwrap_or(&nothing), at.field(field));
                kept.is_some() || !(dropped.includes_itself || is_empty(part))
            }),
            Value::Array(items) => items.retain_mut(|item| {
                let name = item_name(item, at).unwrap_or_default();
                let Some(dropped) = self.below.get(&name) else {
                    return true;
                };
                let kept = kept.below.get(&name).unwrap_or(&nothing);
                dropped.prune(item, kept, at);
                kept.includes_itself || !dropped.includes_itself
            }),
            _ => {}
        }
    }
}

/// Puts all that `applied` has into `live`.
pub(crate) fn merge(live: Value, applied: &Value, at: Position<'_>) -> Value {
    match applied {
        Value::Object(applied) if !at.is_atomic() => {
            let mut fields = match live {
                Value::Object(fields) => fields,
                _ => Map::new(),
            };
            for (name, value) in applied {
                let earlier = fields.remove(name).unwrap_or_default();
                if !value.is_null() {
                    fields.insert(name.clone(), merge(earlier, value, at.field(name)));
                }
            }
            fields.into()
        }
        Value::Array(applied) if is_merged_by_item(at) => {
            let items = live.as_array().into_iter().flatten().enumerate();
            let mut others: Vec<_> = items
                .map(|(index, it)| (item_name(it, at), index, it))
                .collect();
            let mut merged = Vec::new();
            for item in applied {
                let name = item_name(item, at);
                let found = others.iter().position(|it| it.0 == name);
                let earlier = found.map(|found| others.remove(found).2.clone());
                merged.push(merge(earlier.unwrap_or_default(), item, at));
            }
            for (_, index, item) in others {
                merged.insert(index.min(merged.len()), item.clone());
            }
            merged.into()
        }
        _ => applied.clone(),
    }
}

/// An empty map or list.
pub(crate) fn is_empty(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}

fn is_merged_by_item(at: Position<'_>) -> bool {
    at.is_set() || at.item_key().is_some()
}

/// The parts of a value that can be owned one by one, each with its name in `fieldsV1`. `None` for a
/// value that is owned whole.
fn parts<'a>(value: &'a Value, at: Position<'a>) -> Option<Vec<(String, &'a Value, Position<'a>)>> {
    match value {
        Value::Object(fields) if !at.is_atomic() => {
            let all = fields.iter().map(|(name, it)| (name, it, at.field(name)));
            let ownable = all.filter(|(.., at)| at.can_be_owned());
            let named = ownable.map(|(name, it, at)| (format!("f:{name}"), it, at));
            Some(named.collect())
        }
        Value::Array(items) if is_merged_by_item(at) => {
            let named = items.iter().map(|it| Some((item_name(it, at)?, it, at)));
            named.collect()
        }
        _ => None,
    }
}

fn item_name(item: &Value, at: Position<'_>) -> Option<String> {
    if at.is_set() {
        return Some(format!("v:{item}"));
    }
    let key = at.item_key()?.iter().map(|field| match &item[field] {
        Value::Null if *field == "protocol" => (*field, "TCP".into()),
        value => (*field, value.clone()),
    });
    Some(format!("k:{}", key.collect::<Value>()))
}
