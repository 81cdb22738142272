//! The thin loop around the decision: which bindings it takes, and the one write that it makes.

use std::collections::BTreeSet;

use flotilla_api::{Cluster, ObjectId, ResourceBinding};
use flotilla_lookup as lookup;
use flotilla_runtime::{Controller, Feed, Indexer, Lane, Memo, Object, Plan, Unknown, View, Write};

use crate::observe::{ReservationCache, schedule_with};
use crate::{Outcome, events, index, is_ours};

/// Each binding belongs to one of two queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// Bindings whose decisions depend on no other's.
    Parallel,
    /// Bindings that compete for room or share a group. One is decided at a time, and the cache
    /// holds each write at once, so every decision sees all before it.
    Serial,
}

impl Queue {
    fn of(binding: &ResourceBinding) -> Self {
        if binding.spec.competes() {
            Self::Serial
        } else {
            Self::Parallel
        }
    }
}

/// Schedules the bindings of one queue.
pub struct Scheduler {
    queue: Queue,
    reservations: ReservationCache,
}

impl Scheduler {
    pub fn new(queue: Queue) -> Self {
        Self {
            queue,
            reservations: ReservationCache::default(),
        }
    }
}

impl Controller for Scheduler {
    fn name(&self) -> &'static str {
        match self.queue {
            Queue::Parallel => "scheduler",
            Queue::Serial => "scheduler-serial",
        }
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<ResourceBinding>()
            .chain(Feed::of::<Cluster>())
            .collect()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        if !feed.is_whole() || !feed.kind.is::<ResourceBinding>() {
            return None;
        }
        let binding = object.typed::<ResourceBinding>().ok()?;
        let priority = (binding.spec.schedule_priority.as_ref()).map_or(0, |it| it.priority);
        // Priority counts only within a tenant, so those that have one queue together.
        let mut lane = Lane::tenant(if priority > 0 { "" } else { object.namespace() });
        lane.priority = priority;
        (Queue::of(&binding) == self.queue).then(|| (object.id(), lane))
    }

    fn workers(&self) -> usize {
        match self.queue {
            Queue::Parallel => 8,
            Queue::Serial => 1,
        }
    }

    fn indexes(&self) -> Vec<Indexer> {
        index::all()
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let binding = (view.spec()).get::<ResourceBinding>(&key.namespace, &key.name)?;
        let Some(binding) = binding.filter(|binding| Queue::of(binding) == self.queue) else {
            return Ok(Plan::gone());
        };
        if !is_ours(&binding) {
            return Ok(Plan::idle());
        }
        let outcome = schedule_with(view, binding.clone(), &self.reservations)?;
        let mut plan = Plan::idle();
        let after = outcome.applied_to(&binding);
        if after != *binding {
            // Deleting the Cluster CRD deletes every Cluster, and the cache may learn of those first.
            if drops_a_deleted_cluster(view, &binding, &outcome)?
                && !lookup::is_installed_live(view)?
            {
                return Ok(plan);
            }
            let write = Write::update(&*binding, &after);
            plan = Plan::of(write.map(|it| events::attach(it, &binding, &outcome)));
        }
        plan.recheck = outcome.recheck;
        Ok(plan)
    }
}

fn drops_a_deleted_cluster(
    view: View<'_>,
    binding: &ResourceBinding,
    outcome: &Outcome,
) -> Result<bool, Unknown> {
    let kept: BTreeSet<&String> = outcome.clusters.iter().map(|it| &it.name).collect();
    for dropped in (binding.spec.clusters.iter()).filter(|it| !kept.contains(&it.name)) {
        let cluster = view.spec().get::<Cluster>("", &dropped.name)?;
        if cluster.is_none_or(|cluster| cluster.metadata.deletion_timestamp.is_some()) {
            return Ok(true);
        }
    }
    Ok(false)
}
