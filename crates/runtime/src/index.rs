//! Finds cached objects by a key, without a scan.

use std::any::type_name;
use std::hash::Hash;

use flotilla_client::fingerprint;

use crate::Object;

/// An index of the hub's caches. A value of the type is one key to look up.
///
/// A controller registers its indexes in [`Controller::indexes`](crate::Controller::indexes), and
/// they are then filled as objects arrive. Any other is read by a scan, which is slower but
/// never wrong.
pub trait Index: Hash + Copy {
    /// Adds the keys under which an object is found. It is shown the objects of every kind.
    fn keys(object: &Object, keys: &mut Keys);

    /// Whether an object is found under this key.
    fn finds(self, object: &Object) -> bool {
        let mut keys = Keys::default();
        Self::keys(object, &mut keys);
        keys.0.contains(&fingerprint_of(self))
    }
}

/// The keys of one object.
#[derive(Default)]
pub struct Keys(Vec<u64>);

impl Keys {
    pub fn add(&mut self, key: impl Index) {
        self.0.push(fingerprint_of(key));
    }

    /// Those that `indexers` give an object, sorted.
    pub(crate) fn of(object: &Object, indexers: &[Indexer]) -> Vec<u64> {
        let mut keys = Self::default();
        indexers.iter().for_each(|it| (it.keys)(object, &mut keys));
        keys.0.sort_unstable();
        keys.0.dedup();
        keys.0
    }
}

/// An [`Index`] as a value, to register it by.
#[derive(Clone, Copy)]
pub struct Indexer {
    pub(crate) name: &'static str,
    keys: fn(&Object, &mut Keys),
}

impl Indexer {
    pub fn of<I: Index>() -> Self {
        Self {
            name: type_name::<I>(),
            keys: I::keys,
        }
    }
}

pub(crate) fn fingerprint_of<I: Index>(key: I) -> u64 {
    fingerprint((type_name::<I>(), key))
}
