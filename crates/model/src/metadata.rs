//! Reads and changes the parts of an object's metadata that a deletion depends on.

use serde_json::{Value, json};

/// The finalizers by which a server leaves a deletion to the garbage collector.
pub const FOREGROUND: &str = "foregroundDeletion";
pub const ORPHAN: &str = "orphan";

/// What a deletion does to the objects that the deleted one owns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cascade {
    Background,
    Foreground,
    Orphan,
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn finalizers(object: &Value) -> Vec<&str> {
    let listed = object["metadata"]["finalizers"].as_array();
    let names = listed.into_iter().flatten().filter_map(Value::as_str);
    names.collect()
}

pub fn add_finalizer(object: &mut Value, name: &str) {
    let held = finalizers(object);
    if !held.contains(&name) {
        object["metadata"]["finalizers"] = json!([held, vec![name]].concat());
    }
}

pub fn remove_finalizer(object: &mut Value, name: &str) {
    if let Some(Value::Array(held)) = object.pointer_mut("/metadata/finalizers") {
        held.retain(|it| it != name);
    }
}
