//! Reading and editing users' objects, in which any field may be missing or of another type.

use serde_json::{Map, Value};

pub trait Json {
    /// The value at a JSON pointer, or null.
    fn at(&self, pointer: &str) -> &Value;
    fn at_mut(&mut self, pointer: &str) -> Option<&mut Value>;
    /// Sets a field, creating its parents. False if something other than an object is in the way.
    fn put(&mut self, path: &[&str], value: Value) -> bool;

    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    fn list(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    /// A number that is never negative, and 0 when absent.
    fn count(&self, pointer: &str) -> i64 {
        self.at(pointer).as_i64().unwrap_or(0).max(0)
    }

    /// The condition of this type in a status.
    fn condition(&self, kind: &str) -> Option<&Value> {
        let mut conditions = self.list("/conditions").iter();
        conditions.find(|condition| condition["type"] == kind)
    }

    /// Whether a status has this condition, and it is `True`.
    fn holds(&self, kind: &str) -> bool {
        (self.condition(kind)).is_some_and(|condition| condition["status"] == "True")
    }

    /// The fields that are named in `keys`.
    fn pick(&self, keys: &[&str]) -> Map<String, Value> {
        let object = self.at("");
        keys.iter()
            .filter(|key| !object[**key].is_null())
            .map(|key| ((*key).to_owned(), object[*key].clone()))
            .collect()
    }

    /// Removes keys from the object at `pointer`.
    fn drop_keys(&mut self, pointer: &str, keys: &[&str]) {
        if let Some(Value::Object(fields)) = self.at_mut(pointer) {
            for key in keys {
                fields.remove(*key);
            }
        }
    }

    /// Removes `key` from the object at `pointer` if it holds null, `{}` or `[]`.
    fn drop_if_empty(&mut self, pointer: &str, key: &str) {
        if is_empty(&self.at(pointer)[key]) {
            self.drop_keys(pointer, &[key]);
        }
    }

    fn items_mut(&mut self, pointer: &str) -> &mut [Value] {
        match self.at_mut(pointer) {
            Some(Value::Array(items)) => items,
            _ => &mut [],
        }
    }

    fn keep_items(&mut self, pointer: &str, keep: impl FnMut(&Value) -> bool) {
        if let Some(Value::Array(items)) = self.at_mut(pointer) {
            items.retain(keep);
        }
    }
}

impl Json for Value {
    fn at(&self, pointer: &str) -> &Value {
        self.pointer(pointer).unwrap_or(&Value::Null)
    }

    fn at_mut(&mut self, pointer: &str) -> Option<&mut Value> {
        self.pointer_mut(pointer)
    }

    fn put(&mut self, path: &[&str], value: Value) -> bool {
        let mut place = self;
        for key in path {
            if !place.is_null() && !place.is_object() {
                return false;
            }
            place = &mut place[*key];
        }
        *place = value;
        true
    }
}

/// Whether a value is null, `{}` or `[]`.
pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

/// A string without its quotes, and any other value as JSON.
pub(crate) fn plain_text(value: &Value) -> String {
    (value.as_str()).map_or_else(|| value.to_string(), str::to_owned)
}

/// The keys of a CRD's scale path, such as `.spec.replicas`.
pub(crate) fn keys_of(path: &str) -> Vec<&str> {
    path.split('.').filter(|key| !key.is_empty()).collect()
}

pub(crate) fn follow<'a>(value: &'a Value, keys: &[&str]) -> &'a Value {
    keys.iter().fold(value, |value, key| &value[*key])
}

/// What [`as_count`] accepts, for messages.
pub(crate) const COUNT: &str = "a whole number from 0 to 2147483647";

pub(crate) fn as_count(value: &Value) -> Option<i32> {
    i32::try_from(value.as_u64()?).ok()
}
