//! Finds what was changed in a copy, and by whom.

mod content;
mod fight;
mod left;
mod listing;
mod owners;
#[cfg(test)]
mod tests;

use std::fmt;

use serde_json::Value;

pub(crate) use content::Content;
pub(crate) use fight::Repairs;
pub(crate) use left::LeftFields;
pub(crate) use listing::{list, summary};
use owners::Owners;

/// A field of the manifest that has another value in the member. Values may be secret.
pub(crate) struct Change<'a> {
    path: Vec<Segment<'a>>,
    depth_in_atom: usize,
    wanted: &'a Value,
    /// Null for a field that was removed.
    live: &'a Value,
    manager: Option<&'a str>,
    /// Flotilla still owns it, so no one has changed it: the hub wants a new value, or the server
    /// or a webhook has made this of the old one.
    pub(crate) is_ours: bool,
}

impl Change<'_> {
    fn pointer(&self) -> String {
        pointer(&self.path)
    }

    /// A pointer to the least that can be written or left out to settle it.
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

fn escape(key: &str) -> String {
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
    ignored: &LeftFields,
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
        ignored: &LeftFields,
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
                    self.visit(value, &live[name], &owners, ignored.at(name));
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
                for (index, item) in items.iter().enumerate() {
                    let live = theirs.counterpart(index, item);
                    let ignored = ignored.at(&index.to_string());
                    self.path.push(Segment::Item(index));
                    self.visit(item, live, &theirs.owners(live), ignored);
                    self.path.pop();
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
            self.changes.push(Change {
                path: self.path.clone(),
                depth_in_atom: owners.depth_in_atom,
                wanted,
                live,
                manager: owners.other(),
                is_ours: owners.include_us(),
            });
        }
    }
}
