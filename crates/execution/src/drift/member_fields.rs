//! Takes the fields that are left to the member out of an apply, without resetting them.

use std::collections::BTreeMap;

use flotilla_api::may_be_ignored;
use serde_json::{Map, Value};

use super::owners::Owners;

/// No object that can be decoded is deeper.
const DEEPEST: usize = 128;

/// The fields that some JSON pointers name, as a tree. A list position counts in the manifest.
#[derive(Default)]
pub(crate) struct MemberFields {
    is_all: bool,
    below: BTreeMap<String, MemberFields>,
}

static NONE: MemberFields = MemberFields {
    is_all: false,
    below: BTreeMap::new(),
};

impl MemberFields {
    /// Passes over a pointer to a copy's identity or markers.
    pub(crate) fn add(&mut self, pointer: &str) {
        if !may_be_ignored(pointer) || pointer.matches('/').count() > DEEPEST {
            return;
        }
        let mut fields = self;
        for token in pointer.split('/').skip(1) {
            let token = token.replace("~1", "/").replace("~0", "~");
            fields = fields.below.entry(token).or_default();
        }
        fields.is_all = true;
    }

    pub(super) fn is_all(&self) -> bool {
        self.is_all
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.is_all && self.below.is_empty()
    }

    pub(super) fn at(&self, token: &str) -> &Self {
        self.below.get(token).unwrap_or(&NONE)
    }

    /// Makes `body` leave these fields as `live` has them. Returns whether it now holds anything
    /// of `live`, and so is right for that version of it alone.
    pub(crate) fn leave(&self, body: &mut Value, live: &Value) -> bool {
        let mut is_bound = false;
        let left = self.within(Some(body.take()), live, &Owners::of(live), &mut is_bound);
        *body = left.unwrap_or_default();
        is_bound
    }

    fn within<'a>(
        &self,
        wanted: Option<Value>,
        live: &'a Value,
        owners: &Owners<'a>,
        is_bound: &mut bool,
    ) -> Option<Value> {
        match wanted {
            _ if self.is_all => {
                let kept = lost_if_omitted(live, owners);
                *is_bound |= kept.is_some() || owners.depth_in_atom > 0;
                kept
            }
            wanted if self.is_empty() => wanted,
            Some(Value::Object(mut fields)) => {
                for (name, left) in &self.below {
                    let owners = owners.of_field(live, name);
                    let kept = left.within(fields.remove(name), &live[name], &owners, is_bound);
                    fields.extend(kept.map(|kept| (name.clone(), kept)));
                }
                Some(fields.into())
            }
            Some(Value::Array(items)) => {
                let theirs = owners.of_items(live);
                let pairs = theirs.pair(&items);
                let keep = |(index, item): (usize, Value)| {
                    let left = self.at(&index.to_string());
                    let live = theirs.at(pairs[index]);
                    // An item that the member lacks is being created, with all its fields.
                    if left.is_empty() || (live.is_null() && !left.is_all) {
                        return Some(item);
                    }
                    let kept = left.within(Some(item), live, &theirs.owners(live), is_bound)?;
                    Some(theirs.with_keys(kept, live))
                };
                Some(items.into_iter().enumerate().filter_map(keep).collect())
            }
            // The hub dropped the parent. A rest of it might be invalid, so it stays whole or goes.
            None if live.is_object() => {
                let kept = self.within(Some(Map::new().into()), live, owners, is_bound);
                kept.filter(|kept| lost_if_omitted(live, owners).as_ref() == Some(kept))
            }
            other => other,
        }
    }
}

/// The part of a value that Flotilla alone owns, and that an apply without it would remove.
fn lost_if_omitted<'a>(live: &'a Value, owners: &Owners<'a>) -> Option<Value> {
    match live {
        Value::Null => None,
        _ if owners.depth_in_atom > 0 => Some(live.clone()),
        _ if !owners.include_us() => None,
        Value::Object(fields) if !owners.is_atomic(live) => {
            let part = |(name, value): (&String, &'a Value)| {
                let part = lost_if_omitted(value, &owners.of_field(live, name))?;
                Some((name.clone(), part))
            };
            Some(Value::Object(fields.iter().filter_map(part).collect()))
        }
        Value::Array(items) if !owners.is_atomic(live) => {
            let list = owners.of_items(live);
            let part = |item: &'a Value| {
                let part = lost_if_omitted(item, &list.owners(item))?;
                Some(list.with_keys(part, item))
            };
            Some(items.iter().filter_map(part).collect())
        }
        _ => owners.other().is_none().then(|| live.clone()),
    }
}
