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
    let hash = ring::digest::digest(&SHA256, json.to_string().as_bytes());
    let leading = hash.as_ref().iter().take(16);
    format!(
        "{:032x}",
        leading.fold(0u128, |sum, byte| sum << 8 | u128::from(*byte))
    )
}
