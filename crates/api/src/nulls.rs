//! Makes a user's object read back from the hub as it was written.

use serde_json::Value;

/// Removes the fields whose value is null, as a merge patch does on its way in. An object that
/// kept them would differ from its stored self for good.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
