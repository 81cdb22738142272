//! A digest of a value that is the same in every process and every release.

use ring::digest::SHA256;
use serde::Serialize;

/// The first 128 bits of the SHA-256 of the value's JSON, keys sorted, as 32 hex digits.
///
/// # Panics
/// If the type has no JSON form, such as a map with keys that are not text.
pub fn digest(value: &(impl Serialize + ?Sized)) -> String {
    let mut json = serde_json::to_value(value).expect("only types with a JSON form are digested");
    json.sort_all_objects();
    digest_of_json(&json)
}

/// The same as [`digest`] without its copy, for a value with no struct in it: loose JSON has its
/// keys sorted already.
///
/// # Panics
/// As [`digest`] does.
pub fn digest_of_json(value: &(impl Serialize + ?Sized)) -> String {
    let mut text = Vec::with_capacity(4096);
    serde_json::to_writer(&mut text, value).expect("only types with a JSON form are digested");
    let hash = ring::digest::digest(&SHA256, &text);
    let leading = hash.as_ref().iter().take(16);
    format!(
        "{:032x}",
        leading.fold(0u128, |sum, byte| sum << 8 | u128::from(*byte))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It would fail if any crate turned on `preserve_order` in `serde_json`.
    #[test]
    fn loose_json_has_the_same_digest_either_way() {
        let json: serde_json::Value =
            serde_json::from_str(r#"{"b": [{"d": 1, "c": 2.5}], "a": "é"}"#).unwrap();
        assert_eq!(digest_of_json(&json), digest(&json));
    }
}
