//! Keeps `metadata.managedFields`: which manager owns which field, as updates and applies change that.

use flotilla_api::conditions::whole_seconds;
use flotilla_runtime::{Cause, Failure, Kind};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::fields::{self, Fields};
use crate::schema::Position;

/// What an apply does about a field that another manager owns, and has another value for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conflicts {
    Refuse,
    Force,
}

/// Who writes to an object of which kind, and when.
#[derive(Clone, Copy)]
pub(crate) struct Manager<'a> {
    pub(crate) name: &'a str,
    pub(crate) kind: &'a Kind,
    pub(crate) now: Timestamp,
}

/// An item of `managedFields`, with its `fieldsV1` taken out and parsed.
struct Entry {
    header: Value,
    fields: Fields,
}

impl Manager<'_> {
    /// Gives the manager the fields in which `after` differs from `before`. If `status_is_apart`,
    /// those of the status are recorded as written through its subresource.
    pub(crate) fn record_update(self, before: &Value, after: &mut Value, status_is_apart: bool) {
        let root = Position::root(self.kind);
        let mut written = Fields::differing(after, before, root);
        let mut lost = Fields::differing(before, after, root);
        lost.add(&written);
        if lost.is_empty() {
            return;
        }
        let mut entries = take_entries(after);
        for entry in &mut entries {
            entry.fields.remove(&lost);
        }
        let status = status_is_apart.then(|| (written.take_status(), Some("status")));
        for (fields, subresource) in status.into_iter().chain([(written, None)]) {
            if !fields.is_empty() {
                let mut own = self.take_own(&mut entries, "Update", subresource);
                own.fields.add(&fields);
                own.header["time"] = json!(whole_seconds(self.now));
                entries.push(own);
            }
        }
        put_entries(after, entries);
    }

    /// `live` with all that `applied` has, and without what only this manager's last apply had.
    pub(crate) fn apply(
        self,
        live: &Value,
        applied: &Value,
        conflicts: Conflicts,
    ) -> Result<Value, Failure> {
        let (root, mut object) = (Position::root(self.kind), live.clone());
        let mut entries = take_entries(&mut object);
        if entries.is_empty() {
            let name = "before-first-apply";
            let mut unknown = Self { name, ..self }.take_own(&mut entries, "Update", None);
            unknown.fields = Fields::differing(live, &Value::Null, root);
            entries.push(unknown);
        }
        let mut own = self.take_own(&mut entries, "Apply", None);
        let applied_fields = Fields::differing(applied, &Value::Null, root);
        let mut kept = applied_fields.clone();
        entries.iter().for_each(|entry| kept.add(&entry.fields));
        let mut object = fields::merge(object, applied, root);
        std::mem::replace(&mut own.fields, applied_fields).prune(&mut object, &kept, root);

        let written = Fields::differing(&object, live, root);
        let lost = Fields::differing(live, &object, root);
        for entry in &mut entries {
            if entry.fields.remove(&written) && conflicts == Conflicts::Refuse {
                let message = format!("it conflicts with {}", entry.header["manager"]);
                return Err(Failure::new(Cause::Conflict, message));
            }
            entry.fields.remove(&lost);
        }
        if !(written.is_empty() && lost.is_empty()) {
            own.header["time"] = json!(whole_seconds(self.now));
        }
        entries.push(own);
        put_entries(&mut object, entries);
        Ok(object)
    }

    /// Takes this manager's entry out of the list, or makes one.
    fn take_own(self, all: &mut Vec<Entry>, operation: &str, subresource: Option<&str>) -> Entry {
        let is_own = |Entry { header, .. }: &Entry| {
            header["manager"] == self.name
                && header["operation"] == operation
                && header["subresource"].as_str() == subresource
        };
        if let Some(index) = all.iter().position(is_own) {
            return all.remove(index);
        }
        let mut header = json!({
            "manager": self.name, "operation": operation,
            "apiVersion": self.kind.api_version(), "fieldsType": "FieldsV1",
        });
        if let Some(subresource) = subresource {
            header["subresource"] = subresource.into();
        }
        let fields = Fields::default();
        Entry { header, fields }
    }
}

fn take_entries(object: &mut Value) -> Vec<Entry> {
    let Some(Value::Array(listed)) = object.pointer_mut("/metadata/managedFields") else {
        return Vec::new();
    };
    let entry = |mut header: Value| {
        let fields = Fields::parse(&header.as_object_mut()?.remove("fieldsV1")?);
        Some(Entry { header, fields })
    };
    listed.drain(..).filter_map(entry).collect()
}

/// In a server's order, and without the managers that own nothing any more.
fn put_entries(object: &mut Value, mut entries: Vec<Entry>) {
    fn order(entry: &Entry) -> [Option<&str>; 4] {
        ["operation", "time", "manager", "subresource"].map(|it| entry.header[it].as_str())
    }
    entries.retain(|entry| !entry.fields.is_empty());
    entries.sort_by(|a, b| order(a).cmp(&order(b)));
    let whole = |Entry { mut header, fields }| {
        header["fieldsV1"] = fields.to_json();
        header
    };
    object["metadata"]["managedFields"] = entries.into_iter().map(whole).collect();
}
