//! Hashes that stand in for values, to save memory.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// It may differ between builds, so it is never stored outside the process.
pub fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
