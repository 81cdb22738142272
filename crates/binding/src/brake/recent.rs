//! Counts the removals that the brake has cleared and that were carried out, so that a slow edit
//! cannot empty a cluster a few copies at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{Brake, Cluster, RecentRemovals, Removal, Time, Work, names};
use flotilla_runtime::{Unknown, View};
use jiff::Timestamp;

#[derive(Default, PartialEq)]
pub(super) struct Recent {
    /// The names of cleared Works, and whether their reasons are indirect, by UID.
    cleared: BTreeMap<String, (String, bool)>,
    /// Removals by the end of the minute in which they happened, as in the Cluster's status.
    removed: BTreeMap<Timestamp, RecentRemovals>,
}

impl Recent {
    /// `counted` are the Works that the brake has a say in now.
    pub(super) fn update(
        &mut self,
        cluster: &Cluster,
        counted: &[(Arc<Work>, Removal)],
        view: View<'_>,
    ) -> Result<(), Unknown> {
        let now = view.now();
        for stored in cluster.record().into_iter().flat_map(|it| &it.removals) {
            let known = self.entry(stored.at.0);
            known.count = known.count.max(stored.count);
            known.with_data = known.with_data.max(stored.with_data);
        }
        (self.removed).retain(|at, _| now.duration_since(*at) < RecentRemovals::MEMORY);

        let cleared = (counted.iter()).filter(|(_, mark)| mark.brake == Brake::Cleared);
        let cleared = BTreeMap::from_iter(cleared.filter_map(|(work, mark)| {
            let (uid, name) = work.metadata.uid.clone().zip(work.metadata.name.clone())?;
            Some((uid, (name, mark.reason.is_indirect())))
        }));
        let (home, mut gone) = (names::execution_namespace(cluster.name()), Vec::new());
        for (uid, (name, is_indirect)) in &self.cleared {
            let is_it = |work: Arc<Work>| work.metadata.uid.as_ref() == Some(uid);
            // A removal that was called off leaves its Work there.
            if !cleared.contains_key(uid) && !view.get(&home, name)?.is_some_and(is_it) {
                gone.push(*is_indirect);
            }
        }
        let minute = Timestamp::from_second(now.as_second() / 60 * 60 + 60).unwrap_or(now);
        for is_indirect in gone {
            let entry = self.entry(minute);
            let count = match is_indirect {
                true => &mut entry.count,
                false => &mut entry.with_data,
            };
            *count = count.saturating_add(1);
        }
        self.cleared = cleared;
        Ok(())
    }

    pub(super) fn sum(&self, count: fn(&RecentRemovals) -> i32) -> usize {
        let counts = self.removed.values().map(count);
        counts.map(|it| usize::try_from(it).unwrap_or(0)).sum()
    }

    pub(super) fn list(&self) -> Vec<RecentRemovals> {
        self.removed.values().cloned().collect()
    }

    fn entry(&mut self, at: Timestamp) -> &mut RecentRemovals {
        self.removed.entry(at).or_insert(RecentRemovals {
            at: Time(at),
            count: 0,
            with_data: 0,
        })
    }
}
