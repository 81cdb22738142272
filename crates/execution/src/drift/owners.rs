//! Reads `managedFields` alongside an object: who owns each field, and how each list is merged.

use std::collections::BTreeSet;

use flotilla_runtime::FIELD_MANAGER;
use serde_json::{Map, Value};

/// What one manager owns at and below a field.
#[derive(Clone, Copy)]
struct Claim<'a> {
    manager: &'a str,
    fields: &'a Map<String, Value>,
}

impl<'a> Claim<'a> {
    fn new(manager: &'a str, fields: &'a Value) -> Option<Self> {
        let fields = fields.as_object()?;
        Some(Self { manager, fields })
    }

    /// Whether it owns the field itself, and not only parts of it.
    fn holds(self) -> bool {
        self.fields.is_empty() || self.fields.contains_key(".")
    }

    /// Its claims to the items of a list, each with the item's key or, in a set, its value.
    fn items(self) -> impl Iterator<Item = (bool, &'a str, &'a Value)> {
        self.fields
            .iter()
            .filter_map(|(entry, below)| match entry.split_once(':')? {
                ("k", key) => Some((true, key, below)),
                ("v", value) => Some((false, value, below)),
                _ => None,
            })
    }
}

/// The managers that own a field, or anything below it.
#[derive(Clone, Default)]
pub(super) struct Owners<'a> {
    claims: Vec<Claim<'a>>,
    /// How far the field is inside an atomic value, which is owned and written only as a whole.
    pub(super) depth_in_atom: usize,
}

impl<'a> Owners<'a> {
    pub(super) fn of(object: &'a Value) -> Self {
        let entries = object["metadata"]["managedFields"].as_array();
        let claim = |entry: &'a Value| Claim::new(entry["manager"].as_str()?, &entry["fieldsV1"]);
        let claims = entries.into_iter().flatten().filter_map(claim);
        Self {
            claims: claims.filter(|claim| !claim.fields.is_empty()).collect(),
            depth_in_atom: 0,
        }
    }

    pub(super) fn include_us(&self) -> bool {
        self.claims.iter().any(|it| it.manager == FIELD_MANAGER)
    }

    pub(super) fn is_held_by_us(&self) -> bool {
        (self.claims.iter()).any(|it| it.manager == FIELD_MANAGER && it.holds())
    }

    pub(super) fn is_held_by_another(&self) -> bool {
        (self.claims.iter()).any(|it| it.manager != FIELD_MANAGER && it.holds())
    }

    pub(super) fn other(&self) -> Option<&'a str> {
        let mut managers = self.claims.iter().map(|claim| claim.manager);
        managers.find(|manager| *manager != FIELD_MANAGER)
    }

    /// No schema is at hand, but a value that is merged part by part has its parts listed.
    pub(super) fn is_atomic(&self, value: &Value) -> bool {
        let mut claims = self.claims.iter();
        match value {
            _ if self.depth_in_atom > 0 => true,
            Value::Object(fields) => {
                !fields.is_empty()
                    && !self.claims.is_empty()
                    && claims.all(|claim| claim.fields.is_empty())
            }
            Value::Array(_) => claims.all(|claim| claim.items().next().is_none()),
            _ => true,
        }
    }

    /// The owners of one field of `object`, which these own.
    pub(super) fn of_field(&self, object: &Value, name: &str) -> Self {
        if self.is_atomic(object) {
            return self.of_part();
        }
        let entry = format!("f:{name}");
        let below = |claim: &Claim<'a>| Claim::new(claim.manager, claim.fields.get(&entry)?);
        Self {
            claims: self.claims.iter().filter_map(below).collect(),
            depth_in_atom: 0,
        }
    }

    /// The items of `list`, which these own.
    pub(super) fn of_items(&self, list: &'a Value) -> Items<'a> {
        let mut items = Items {
            items: list.as_array().map_or(&[][..], Vec::as_slice),
            atom: self.is_atomic(list).then(|| self.of_part()),
            keys: BTreeSet::new(),
            claims: Vec::new(),
        };
        for claim in &self.claims {
            for (is_key, json, below) in claim.items() {
                let key: Value = serde_json::from_str(json).unwrap_or_default();
                let names = key.as_object().filter(|_| is_key).into_iter();
                items.keys.extend(names.flat_map(Map::keys).cloned());
                let below = Claim::new(claim.manager, below);
                items.claims.extend(below.map(|below| (key, below)));
            }
        }
        items
    }

    fn of_part(&self) -> Self {
        Self {
            claims: self.claims.clone(),
            depth_in_atom: self.depth_in_atom + 1,
        }
    }
}

/// A list in the member.
pub(super) struct Items<'a> {
    items: &'a [Value],
    /// The owners of every item, if the list is atomic.
    atom: Option<Owners<'a>>,
    /// The fields that tell the items apart. None in a set.
    keys: BTreeSet<String>,
    claims: Vec<(Value, Claim<'a>)>,
}

impl<'a> Items<'a> {
    pub(super) fn all(&self) -> &'a [Value] {
        self.items
    }

    /// Null for no position.
    pub(super) fn at(&self, position: Option<usize>) -> &'a Value {
        (position.and_then(|at| self.items.get(at))).unwrap_or(&Value::Null)
    }

    /// Where the member has each item of the manifest. Items that share a key pair up in order.
    pub(super) fn pair(&self, wanted: &[Value]) -> Vec<Option<usize>> {
        if self.atom.is_some() {
            let present = |index| (index < self.items.len()).then_some(index);
            return (0..wanted.len()).map(present).collect();
        }
        // The server fills in a key that has a default, such as a port's protocol.
        let is_defaulted = |item: &Value, wanted: &Value| {
            let agrees = |key: &String| wanted[key].is_null() || wanted[key] == item[key];
            !self.keys.is_empty() && self.keys.iter().all(agrees)
        };
        let (mut pairs, mut is_free) = (vec![None; wanted.len()], vec![true; self.items.len()]);
        for is_exact in [true, false] {
            for (pair, wanted) in pairs.iter_mut().zip(wanted).filter(|it| it.0.is_none()) {
                *pair = self.items.iter().zip(&is_free).position(|(item, is_free)| {
                    *is_free
                        && (self.are_one(item, wanted) || !is_exact && is_defaulted(item, wanted))
                });
                pair.iter().for_each(|at| is_free[*at] = false);
            }
        }
        pairs
    }

    /// Whether another item of `list` has the key of this one.
    pub(super) fn repeats(&self, item: &Value, list: &[Value]) -> bool {
        let same = list.iter().filter(|other| self.are_one(other, item));
        self.atom.is_none() && same.count() > 1
    }

    pub(super) fn is_repeated(&self, item: &Value) -> bool {
        self.repeats(item, self.items)
    }

    /// Whether an item repeats the key of one of the manifest's more often than the manifest does.
    pub(super) fn is_surplus(&self, position: usize, pairs: &[Option<usize>]) -> bool {
        let item = self.at(Some(position));
        let mut paired = pairs.iter().filter(|it| it.is_some());
        self.atom.is_none()
            && !pairs.contains(&Some(position))
            && paired.any(|at| self.are_one(self.at(*at), item))
    }

    /// What `managedFields` calls an item.
    pub(super) fn entry(&self, item: &Value) -> String {
        match self.keys.is_empty() {
            true => format!("v:{item}"),
            false => format!("k:{}", self.with_keys(Map::new().into(), item)),
        }
    }

    pub(super) fn owners(&self, item: &Value) -> Owners<'a> {
        self.atom.clone().unwrap_or_else(|| {
            let claims = self.claims.iter().filter(|it| self.are_one(&it.0, item));
            Owners {
                claims: claims.map(|(_, claim)| *claim).collect(),
                depth_in_atom: 0,
            }
        })
    }

    /// Gives a part of `item` the keys that it needs to stand for it.
    pub(super) fn with_keys(&self, mut part: Value, item: &Value) -> Value {
        if let Some(fields) = part.as_object_mut().filter(|_| self.atom.is_none()) {
            for key in self.keys.iter().filter(|key| !item[*key].is_null()) {
                fields.entry(key).or_insert_with(|| item[key].clone());
            }
        }
        part
    }

    fn are_one(&self, a: &Value, b: &Value) -> bool {
        if self.keys.is_empty() {
            a == b
        } else {
            self.keys.iter().all(|key| a[key] == b[key])
        }
    }
}
