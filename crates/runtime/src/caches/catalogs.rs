//! What each server serves, and who is woken when that changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_client::fingerprint;

use super::tasks::{Origin, Tasks, Topic};
use crate::{Catalog, Failure, Site};

/// `None` until discovery has answered.
pub(super) type Discovered = Option<Result<Arc<Catalog>, Failure>>;

#[derive(Default)]
pub(super) struct Catalogs(BTreeMap<Site, Entry>);

#[derive(Default)]
struct Entry {
    discovered: Discovered,
    /// Sweeps since it was last read.
    idle_sweeps: u8,
}

/// Stands for how a server serves one group and kind or, given none, for its whole catalog.
pub(super) fn topic(site: &Site, kind: Option<(&str, &str)>) -> Topic {
    fingerprint((site, kind))
}

impl Catalogs {
    /// A failure replaces nothing that was known.
    pub(super) fn set(&mut self, site: &Site, found: Result<Catalog, Failure>, tasks: &mut Tasks) {
        let known = &mut self.0.entry(site.clone()).or_default().discovered;
        let found = found.map(Arc::new);
        let origin = known.as_ref().map_or(Origin::Loaded, |_| Origin::Change);
        match (&*known, &found) {
            (Some(Ok(_)), Err(_)) => return,
            (Some(known), _) if *known == found => return,
            (Some(Ok(before)), Ok(after)) => {
                for (group, kind) in before.differences(after) {
                    tasks.publish(topic(site, Some((group, kind))), origin);
                }
            }
            _ => {}
        }
        tasks.publish(topic(site, None), origin);
        *known = Some(found);
    }

    /// Calls `demand` the first time that a server is asked about.
    pub(super) fn read(&mut self, site: &Site, demand: impl FnOnce()) -> Discovered {
        let entry = self.0.entry(site.clone()).or_insert_with(|| {
            demand();
            Entry::default()
        });
        entry.idle_sweeps = 0;
        entry.discovered.clone()
    }

    pub(super) fn are_loading(&self) -> bool {
        self.0.values().any(|entry| entry.discovered.is_none())
    }

    /// Drops and returns those that have not been read for more than `sweeps`.
    pub(super) fn sweep(&mut self, sweeps: u8) -> Vec<Site> {
        let unread = self.0.extract_if(.., |_, entry| {
            entry.idle_sweeps += 1;
            entry.idle_sweeps > sweeps
        });
        unread.map(|(site, _)| site).collect()
    }
}
