//! Stores a large manifest compressed.
//!
//! A server keeps a Work as JSON in which `<`, `>` and `&` take six bytes each, and a quote or a
//! line break two. So an object that fits the hub may not fit it inside a Work.

use std::borrow::Cow;
use std::io::{self, Read, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

/// Leaves half a MiB of etcd's 1.5 to the rest of the object that holds the manifest.
const LARGE: usize = 1 << 20;
/// Over five times the largest request that a server takes.
const MOST_UNPACKED: u64 = 16 << 20;
const PACKED: &str = "flotilla.dev/gzip";

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    GzEncoder::new(bytes, Compression::default())
        .read_to_end(&mut packed)
        .expect("memory can be read and written");
    packed
}

/// `None` for anything but what [`gzip`] made.
pub fn gunzip(packed: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut reader = GzDecoder::new(packed).take(MOST_UNPACKED);
    reader.read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// What stands for a manifest. It has no `metadata`, so no reader can take it for an object, and
/// no template can pass for one.
pub fn pack(manifest: &Value) -> Value {
    let packed = BASE64_STANDARD.encode(gzip(manifest.to_string().as_bytes()));
    json!({"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], PACKED: packed})
}

/// `None` for anything but what [`pack`] made.
pub fn unpack(stored: &Value) -> Option<Value> {
    let text = stored
        .get(PACKED)
        .filter(|_| stored.get("metadata").is_none());
    let packed = BASE64_STANDARD.decode(text?.as_str()?).ok()?;
    serde_json::from_slice(&gunzip(&packed)?).ok()
}

/// The bytes that a server stores for this JSON.
pub fn stored_size(value: &Value) -> usize {
    struct Counter(usize);

    impl Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let escaped = bytes.iter().filter(|it| matches!(it, b'<' | b'>' | b'&'));
            self.0 += bytes.len() + 5 * escaped.count();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).expect("loose JSON can be written");
    counter.0
}

fn as_stored(manifest: &Value) -> Cow<'_, Value> {
    let size = stored_size(manifest);
    let packed = (size > LARGE).then(|| pack(manifest));
    let smaller = packed.filter(|packed| stored_size(packed) < size);
    smaller.map_or(Cow::Borrowed(manifest), Cow::Owned)
}

fn as_written(stored: Value) -> Value {
    unpack(&stored).unwrap_or(stored)
}

pub fn serialize<S: Serializer>(manifest: &Value, to: S) -> Result<S::Ok, S::Error> {
    as_stored(manifest).serialize(to)
}

pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Value, D::Error> {
    Value::deserialize(from).map(as_written)
}

pub(super) fn serialize_all<S: Serializer>(all: &[Value], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(all.iter().map(as_stored))
}

pub(super) fn deserialize_all<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Value>, D::Error> {
    Ok(Vec::deserialize(from)?
        .into_iter()
        .map(as_written)
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Workload;

    fn holding(text: &str) -> Workload {
        let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": text}});
        Workload {
            manifests: vec![manifest],
        }
    }

    #[test]
    fn only_a_manifest_that_escaping_makes_large_is_packed_and_it_reads_back_whole() {
        for (text, is_packed) in [("ab", false), ("<>", true)] {
            let workload = holding(&text.repeat(100_000));
            let stored = json!(workload);
            assert_eq!(stored["manifests"][0]["metadata"].is_null(), is_packed);
            assert!(stored_size(&stored) < LARGE);
            assert_eq!(
                serde_json::from_value::<Workload>(stored).unwrap(),
                workload
            );
        }
    }

    #[test]
    fn an_object_cannot_pass_for_another_that_it_holds_packed() {
        let mut object = pack(&holding("inner").manifests[0]);
        assert!(unpack(&object).is_some());
        object["metadata"] = json!({"name": "outer"});
        assert_eq!(unpack(&object), None);
        assert_eq!(unpack(&json!({PACKED: "bm90IGd6aXA="})), None);
    }
}
