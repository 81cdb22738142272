//! Typed values kept as JSON in an annotation.

use kube::core::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Anyone can edit an annotation, so one that does not decode counts as absent.
pub fn read<T: DeserializeOwned>(meta: &ObjectMeta, key: &str) -> Option<T> {
    serde_json::from_str(meta.annotations.as_ref()?.get(key)?).ok()
}

pub fn write<T: Serialize>(meta: &mut ObjectMeta, key: &str, value: Option<&T>) {
    match value {
        Some(value) => {
            let json = serde_json::to_string(value).expect("annotation types have a JSON form");
            meta.annotations
                .get_or_insert_default()
                .insert(key.to_owned(), json);
        }
        None => remove(&mut meta.annotations, key),
    }
}

/// Leaves no empty map behind, so that the object equals what the API server returns for it.
pub(crate) fn remove(map: &mut Option<std::collections::BTreeMap<String, String>>, key: &str) {
    if let Some(entries) = map {
        entries.remove(key);
    }
    map.take_if(|entries| entries.is_empty());
}
