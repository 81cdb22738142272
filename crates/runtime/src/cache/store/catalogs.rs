//! What each server serves, and who is woken when that changes.

use std::sync::Arc;

use super::{Demand, Inner, Store};
use crate::cache::fingerprint;
use crate::cache::tasks::{News, Topic};
use crate::{Catalog, Failure, Site, TaskId, Unknown};

impl Store {
    /// Records what discovery found. A failure replaces nothing that was known.
    pub fn set_catalog(&self, site: &Site, found: Result<Catalog, Failure>) {
        let mut inner = self.inner.lock();
        let Inner {
            catalogs, tasks, ..
        } = &mut *inner;
        let slot = catalogs.entry(site.clone()).or_default();
        let found = found.map(Arc::new);
        let news = slot.as_ref().map_or(News::Loaded, |_| News::Change);
        match (&*slot, &found) {
            (Some(Ok(_)), Err(_)) => return,
            (Some(known), _) if *known == found => return,
            (Some(Ok(before)), Ok(after)) => {
                before.differences(after).for_each(|(group, kind)| {
                    tasks.publish(
                        fingerprint((site, Some((group.as_str(), kind.as_str())))),
                        news,
                    );
                });
            }
            _ => {}
        }
        tasks.publish(fingerprint((site, None::<(&str, &str)>)), news);
        *slot = Some(found);
        self.signal(&inner);
    }

    /// Reads a catalog for a task that cares about one group and kind of it, or about all.
    pub(crate) fn catalog(
        &self,
        task: TaskId,
        site: &Site,
        part: Option<(&str, &str)>,
        read: &mut Vec<Topic>,
    ) -> Result<Arc<Catalog>, Unknown> {
        let slot = self.discovered(site);
        let topic = fingerprint((site, part.filter(|_| matches!(slot, Some(Ok(_))))));
        read.push(topic);
        let mut inner = self.inner.lock();
        inner.tasks.subscribe(task, topic);
        if inner.catalogs.get(site) != Some(&slot) {
            inner.tasks.publish(topic, News::Change);
        }
        Ok(slot.ok_or(Unknown::Pending)??)
    }

    /// What discovery last found on a server. The first call starts discovery there.
    pub fn discovered(&self, site: &Site) -> Option<Result<Arc<Catalog>, Failure>> {
        let mut inner = self.inner.lock();
        inner.idle_catalogs.remove(site);
        let Inner {
            catalogs, demands, ..
        } = &mut *inner;
        let slot = catalogs.entry(site.clone()).or_insert_with(|| {
            demands.push(Demand::Catalog(site.clone()));
            self.news.notify_one();
            None
        });
        slot.clone()
    }

    /// Drops and returns the catalogs that nothing has read in two whole sweeps, which are those
    /// of members that have left.
    pub(crate) fn sweep_catalogs(&self) -> Vec<Site> {
        let mut inner = self.inner.lock();
        let Inner {
            catalogs,
            idle_catalogs,
            ..
        } = &mut *inner;
        for site in catalogs.keys() {
            *idle_catalogs.entry(site.clone()).or_default() += 1;
        }
        let unread = idle_catalogs.extract_if(.., |_, sweeps| *sweeps > 2);
        let unread: Vec<Site> = unread.map(|(site, _)| site).collect();
        catalogs.retain(|site, _| !unread.contains(site));
        unread
    }
}
