//! Compares a manifest with its copy, field by field.

use std::fmt;

use flotilla_interpreter::is_empty;
use serde_json::Value;

use super::member_fields::MemberFields;
use super::owners::Owners;

/// A field of the manifest that has another value in the member. Values may be secret.
pub(crate) struct Change<'a> {
    path: Vec<Segment<'a>>,
    depth_in_atom: usize,
    pub(super) wanted: &'a Value,
    /// Null for a field that was removed.
    pub(super) live: &'a Value,
    pub(super) manager: Option<&'a str>,
    /// Flotilla still owns it, so no one has changed it: the hub wants a new value, or the server
    /// or a webhook has made this of the old one.
    pub(crate) is_ours: bool,
}

impl Change<'_> {
    pub(crate) fn pointer(&self) -> String {
        pointer(&self.path)
    }

    pub(crate) fn has_an_author(&self) -> bool {
        self.manager.is_some()
    }

    /// A pointer to the field or, if that is part of an atomic list or map, to the whole of that.
    pub(crate) fn atom(&self) -> String {
        pointer(&self.path[..self.path.len().saturating_sub(self.depth_in_atom)])
    }
}

impl fmt::Display for Change<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.manager {
            Some(manager) => write!(f, "field manager {manager:?} changed ")?,
            None => f.write_str("someone changed ")?,
        }
        self.path.iter().try_for_each(|segment| match segment {
            Segment::Field(name) => write!(f, ".{}", name.escape_debug()),
            Segment::Item(index) => write!(f, "[{index}]"),
        })
    }
}

#[derive(Clone, Copy)]
enum Segment<'a> {
    Field(&'a str),
    /// A position in the manifest's list.
    Item(usize),
}

fn pointer(path: &[Segment<'_>]) -> String {
    let token = |segment: &Segment<'_>| match segment {
        Segment::Field(name) => format!("/{}", escape(name)),
        Segment::Item(index) => format!("/{index}"),
    };
    path.iter().map(token).collect()
}

pub(super) fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

#[derive(Default)]
pub(crate) struct Comparison<'a> {
    pub(crate) changes: Vec<Change<'a>>,
    /// A field has the wanted value and only another owner, so its next change will not show in
    /// the fields that Flotilla owns.
    pub(crate) is_shared: bool,
    path: Vec<Segment<'a>>,
}

/// Looks for each field of `wanted` in `live`. What the member has added is no change.
pub(crate) fn compare<'a>(
    wanted: &'a Value,
    live: &'a Value,
    ignored: &MemberFields,
) -> Comparison<'a> {
    let mut comparison = Comparison::default();
    comparison.visit(wanted, live, &Owners::of(live), ignored);
    comparison
}

impl<'a> Comparison<'a> {
    fn visit(
        &mut self,
        wanted: &'a Value,
        live: &'a Value,
        owners: &Owners<'a>,
        ignored: &MemberFields,
    ) {
        if ignored.is_all() {
            return;
        }
        let known = self.changes.len();
        let differs = match (wanted, live) {
            (Value::Object(fields), Value::Object(_) | Value::Null) => {
                for (name, value) in fields {
                    let owners = owners.of_field(live, name);
                    self.path.push(Segment::Field(name));
                    let (found, ignored) = (self.changes.len(), ignored.at(name));
                    self.visit(value, &live[name], &owners, ignored);
                    // A null or an empty map has no part whose absence would show.
                    if self.changes.len() == found
                        && live.get(name).is_none()
                        && is_empty(value)
                        && ignored.is_empty()
                        && !owners.include_us()
                    {
                        self.note(value, &Value::Null, &owners);
                    }
                    self.path.pop();
                }
                false
            }
            // Positions mean nothing once an atomic list has another length, unless it has only
            // lost items that are ignored.
            (Value::Array(items), Value::Array(theirs))
                if owners.is_atomic(live)
                    && items.len() != theirs.len()
                    && (ignored.is_empty() || items.len() < theirs.len()) =>
            {
                true
            }
            (Value::Array(items), Value::Array(_) | Value::Null) => {
                let theirs = owners.of_items(live);
                let pairs = theirs.pair(items);
                for (index, item) in items.iter().enumerate() {
                    let live = theirs.at(pairs[index]);
                    let owners = theirs.owners(if live.is_null() { item } else { live });
                    let ignored = ignored.at(&index.to_string());
                    self.path.push(Segment::Item(index));
                    self.visit(item, live, &owners, ignored);
                    self.path.pop();
                }
                let mut positions = 0..theirs.all().len();
                if let Some(at) = positions.find(|at| theirs.is_surplus(*at, &pairs)) {
                    self.note(wanted, live, &theirs.owners(theirs.at(Some(at))));
                } else if !pairs.iter().flatten().is_sorted() {
                    self.note(wanted, live, owners);
                }
                false
            }
            _ => {
                self.is_shared |=
                    wanted == live && !owners.include_us() && owners.other().is_some();
                wanted != live
            }
        };
        // What was removed is one change, however much it held.
        if differs || (live.is_null() && self.changes.len() > known) {
            self.changes.truncate(known);
            self.note(wanted, live, owners);
        }
    }

    fn note(&mut self, wanted: &'a Value, live: &'a Value, owners: &Owners<'a>) {
        // Whoever fills a null with a map owns what is in it, and the field stays ours.
        let is_filled = wanted.is_null() && owners.other().is_some();
        self.changes.push(Change {
            path: self.path.clone(),
            depth_in_atom: owners.depth_in_atom,
            wanted,
            live,
            manager: owners.other(),
            is_ours: owners.include_us() && !is_filled,
        });
    }
}
