//! The objects of one feed, kept in order whichever of a watch and a write's response comes first.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use flotilla_client::fingerprint;

use crate::{Failure, Feed, Object};

/// An object in a cache.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) object: Arc<Object>,
    /// Its keys in all indexes, sorted.
    pub(super) keys: Box<[u64]>,
    /// Changes when readers of its spec are to be woken.
    pub(super) spec: u64,
}

/// An object before and after a change.
pub(super) type Delta = (Option<Entry>, Option<Entry>);

#[derive(Clone, Default, PartialEq)]
pub(super) enum State {
    #[default]
    Loading,
    Synced,
    Failed(Failure),
}

#[derive(Default)]
pub(super) struct Table {
    /// The fingerprint of its feed.
    pub(super) source: u64,
    pub(super) state: State,
    /// Sweeps since a planner last read this table.
    pub(super) idle_sweeps: u8,
    /// See [`View::may_be_outdated`](crate::View::may_be_outdated).
    pub(super) may_be_outdated: bool,
    objects: BTreeMap<Arc<str>, Entry>,
    /// By index key. `None` only as the start of a range.
    indexed: BTreeSet<(u64, Option<ByKey>)>,
    /// How far the watch has come.
    progress: u64,
    /// During a list: the keys that it has shown.
    listed: BTreeSet<Arc<str>>,
    /// During a list: what this process has written, which the list may be too early to show.
    written: Option<HashMap<Arc<str>, u64>>,
    /// How many objects have gone from each namespace, if that is counted.
    pub(super) deletions: Option<HashMap<String, u64>>,
}

struct ByKey(Arc<Object>);

impl Ord for ByKey {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.key().cmp(other.0.key())
    }
}

impl PartialOrd for ByKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByKey {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ByKey {}

impl Table {
    pub(super) fn of(feed: &Feed, counts_deletions: bool) -> Self {
        Self {
            source: fingerprint(feed),
            deletions: counts_deletions.then(HashMap::new),
            ..Self::default()
        }
    }

    pub(super) fn is_synced(&self) -> bool {
        matches!(self.state, State::Synced)
    }

    pub(super) fn get(&self, key: &str) -> Option<&Arc<Object>> {
        self.objects.get(key).map(|entry| &entry.object)
    }

    /// The objects whose key starts with `prefix`.
    pub(super) fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a Arc<Object>> {
        let from = self
            .objects
            .range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.take_while(move |(key, _)| key.starts_with(prefix))
            .map(|(_, entry)| &entry.object)
    }

    pub(super) fn indexed(&self, key: u64) -> impl Iterator<Item = &Arc<Object>> {
        let from = self.indexed.range((key, None)..);
        from.take_while(move |(found, _)| *found == key)
            .filter_map(|(_, object)| Some(&object.as_ref()?.0))
    }

    /// Whether this version is here already, as a write's response and its event both bring it.
    /// A terminating object never is: the removal of its last finalizer keeps its version.
    pub(super) fn holds(&self, key: &str, version: &str) -> bool {
        let is_it = |it: &Arc<Object>| it.resource_version() == version && !it.is_terminating();
        self.written.is_none() && self.get(key).is_some_and(is_it)
    }

    pub(super) fn watch_reached(&mut self, sequence: u64) {
        (self.progress, self.may_be_outdated) = (self.progress.max(sequence), false);
    }

    pub(super) fn begin_list(&mut self) {
        self.listed.clear();
        self.written = Some(HashMap::new());
    }

    /// A list overrules the cache even with an older version: the server may have been restored.
    pub(super) fn list(&mut self, entry: Entry) -> Option<Delta> {
        let object = &entry.object;
        self.listed.insert(object.key().clone());
        let written = self
            .written
            .as_ref()
            .and_then(|written| written.get(object.key()));
        if written.is_some_and(|written| Some(*written) >= object.sequence()) {
            return None;
        }
        self.put(entry)
    }

    /// Removes what the list did not show, since no watch will tell of those deletions.
    pub(super) fn end_list(&mut self, version: u64) -> Vec<Delta> {
        let deltas = self.remove_unlisted(version);
        for entry in deltas.iter().filter_map(|(before, _)| before.as_ref()) {
            self.count_deletion(&entry.object);
        }
        deltas
    }

    fn remove_unlisted(&mut self, version: u64) -> Vec<Delta> {
        let (listed, written) = (
            std::mem::take(&mut self.listed),
            self.written.take().unwrap_or_default(),
        );
        let is_newer = |key: &Arc<str>| written.get(key).is_some_and(|written| *written > version);
        let gone: Vec<_> = self
            .objects
            .keys()
            .filter(|key| !listed.contains(*key) && !is_newer(key))
            .cloned()
            .collect();
        (self.progress, self.may_be_outdated) = (version, false);
        gone.iter().filter_map(|key| self.remove(key)).collect()
    }

    pub(super) fn watched(&mut self, entry: Entry) -> Option<Delta> {
        if self.is_superseded(&entry.object) {
            None
        } else {
            self.put(entry)
        }
    }

    fn count_deletion(&mut self, object: &Object) {
        if let Some(deletions) = &mut self.deletions {
            *deletions.entry(object.namespace().to_owned()).or_default() += 1;
        }
    }

    pub(super) fn deleted(&mut self, object: &Object) -> Option<Delta> {
        self.count_deletion(object);
        if self.is_superseded(object) {
            None
        } else {
            self.remove(object.key())
        }
    }

    /// Notes the watch's progress, and says whether a write's response has overtaken this event.
    fn is_superseded(&mut self, event: &Object) -> bool {
        let Some(sequence) = event.sequence() else {
            return false;
        };
        self.watch_reached(sequence);
        self.get(event.key())
            .is_some_and(|cached| cached.sequence() > Some(sequence))
    }

    /// Takes in the response to a write, unless the watch has already come that far.
    pub(super) fn written(&mut self, entry: Entry) -> Option<Delta> {
        let object = &entry.object;
        let sequence = object.sequence()?;
        let cached = self.get(object.key()).and_then(|cached| cached.sequence());
        // The write that removes a last finalizer answers with the version that it started from.
        let is_news =
            cached == Some(sequence) || (sequence > self.progress && cached < Some(sequence));
        if !is_news {
            return None;
        }
        if let Some(written) = &mut self.written {
            written.insert(object.key().clone(), sequence);
        }
        self.put(entry)
    }

    /// Forgets every object, which is no sign that any has gone.
    pub(super) fn clear(&mut self) -> Vec<Delta> {
        self.begin_list();
        self.remove_unlisted(0)
    }

    fn put(&mut self, entry: Entry) -> Option<Delta> {
        let object = &entry.object;
        let is_same = |cached: &Entry| {
            cached.object.resource_version() == object.resource_version()
                && cached.spec == entry.spec
        };
        if self.objects.get(object.key()).is_some_and(is_same) {
            return None;
        }
        let before = self.remove(object.key()).and_then(|(before, _)| before);
        let filed = |key: &u64| (*key, Some(ByKey(object.clone())));
        self.indexed.extend(entry.keys.iter().map(filed));
        self.objects.insert(object.key().clone(), entry.clone());
        Some((before, Some(entry)))
    }

    fn remove(&mut self, key: &str) -> Option<Delta> {
        let before = self.objects.remove(key)?;
        for key in &before.keys {
            (self.indexed).remove(&(*key, Some(ByKey(before.object.clone()))));
        }
        Some((Some(before), None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;

    fn at(name: &str, version: u64) -> Entry {
        let json = format!(r#"{{"metadata":{{"name":"{name}","resourceVersion":"{version}"}}}}"#);
        let object = Object::whole(&Kind::new("v1", "Thing", "things", false), &json);
        Entry {
            object: object.expect("it is valid").into(),
            keys: Box::default(),
            spec: 0,
        }
    }

    fn held(table: &Table) -> Vec<String> {
        table
            .under("")
            .map(|object| format!("{}{}", object.name(), object.resource_version()))
            .collect()
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_write() {
        let mut table = Table::default();
        table.written(at("a", 9));
        assert!(table.watched(at("a", 7)).is_none());
        assert!(table.deleted(&at("a", 8).object).is_none());
        assert!(table.watched(at("a", 9)).is_none(), "the echo wakes no one");
        assert_eq!(held(&table), ["a9"]);
    }

    #[test]
    fn a_late_response_does_not_bring_back_a_deleted_object() {
        let mut table = Table::default();
        table.watched(at("a", 7));
        table.deleted(&at("a", 8).object);
        table.written(at("a", 7));
        assert!(held(&table).is_empty());
    }

    #[test]
    fn a_relist_reports_what_was_deleted_meanwhile_and_keeps_later_writes() {
        let mut table = Table::default();
        table.watched(at("gone", 1));
        table.begin_list();
        table.written(at("new", 12));
        table.written(at("old", 11));
        table.list(at("old", 2));
        assert_eq!(table.end_list(10).len(), 1);
        assert_eq!(held(&table), ["new12", "old11"]);
    }

    #[test]
    fn a_relist_follows_a_server_back_in_time() {
        let mut table = Table::default();
        table.watched(at("a", 90));
        table.begin_list();
        table.list(at("a", 5));
        table.end_list(6);
        table.written(at("b", 7));
        assert_eq!(held(&table), ["a5", "b7"]);
    }
}
