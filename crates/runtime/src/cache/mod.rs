//! Indexed caches of what the servers hold, and the record of who read what.

mod defaults;
mod feed;
mod object;
mod packing;
mod recent;
mod store;
mod table;
mod tags;
mod tasks;
mod wire;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

pub use feed::{Feed, Scope};
pub use object::Object;
pub(crate) use store::Query;
pub use store::{Change, Demand, Store};
pub(crate) use tags::Facet;
pub use tags::{Tag, Tags};
pub use tasks::TaskId;

/// A compact stand-in for a value, which is never stored outside the process.
pub(crate) fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
