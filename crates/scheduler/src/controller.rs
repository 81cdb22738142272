//! The thin loop around the decision: which bindings it takes, and the one write that it makes.

use std::collections::BTreeSet;

use flotilla_api::{Cluster, ObjectId, ResourceBinding, TargetCluster};
use flotilla_lookup as lookup;
use flotilla_runtime::{
    Controller, Event, Feed, Indexer, Lane, Memo, Object, Plan, Unknown, View, Write,
};

use crate::case::Shape;
use crate::index;
use crate::observe::{Promises, is_ours, schedule_with};
use crate::{Outcome, rejection};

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
    promises: Promises,
}

impl Scheduler {
    pub fn new(queue: Queue) -> Self {
        Self {
            queue,
            promises: Promises::default(),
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
        let binding = object
            .typed::<ResourceBinding>()
            .ok()
            .filter(|it| Queue::of(it) == self.queue)?;
        let priority = binding
            .spec
            .schedule_priority
            .as_ref()
            .map_or(0, |it| it.priority);
        // Priority counts only within a tenant, so those that have one queue together.
        let tenant = if priority > 0 { "" } else { object.namespace() };
        Some((
            object.id(),
            Lane {
                priority,
                ..Lane::tenant(tenant)
            },
        ))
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
        let binding = view
            .spec()
            .get::<ResourceBinding>(&key.namespace, &key.name)?;
        let Some(binding) = binding.filter(|binding| Queue::of(binding) == self.queue) else {
            return Ok(Plan::gone());
        };
        if !is_ours(&binding) {
            return Ok(Plan::idle());
        }
        let outcome = schedule_with(view, binding.clone(), &self.promises)?;
        let after = outcome.applied_to(&binding);
        let mut plan = Plan {
            recheck: outcome.recheck,
            ..Plan::idle()
        };
        if after == *binding {
            return Ok(plan);
        }
        if drops_a_deleted_cluster(view, &binding, &outcome)? && !lookup::is_installed_live(view)? {
            return Ok(Plan::idle());
        }
        plan.writes
            .extend(Write::update(&*binding, &after).map(|write| told(write, &binding, &outcome)));
        Ok(plan)
    }
}

/// Deleting the Cluster CRD deletes every Cluster, and the cache may learn of the Clusters first.
fn drops_a_deleted_cluster(
    view: View<'_>,
    binding: &ResourceBinding,
    outcome: &Outcome,
) -> Result<bool, Unknown> {
    let kept: BTreeSet<&str> = outcome
        .clusters
        .iter()
        .map(|target| target.name.as_str())
        .collect();
    for dropped in binding
        .spec
        .clusters
        .iter()
        .filter(|target| !kept.contains(target.name.as_str()))
    {
        let cluster = view.spec().get::<Cluster>("", &dropped.name)?;
        if cluster.is_none_or(|cluster| cluster.metadata.deletion_timestamp.is_some()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Gives the write its log line and its events. Bookkeeping gets neither.
fn told(write: Write, binding: &ResourceBinding, outcome: &Outcome) -> Write {
    let (before, decision) = (&binding.spec.clusters, &outcome.decision);
    let last = binding.decision().unwrap_or_default();
    if let Some(failure) = decision
        .failure
        .as_ref()
        .filter(|it| last.failure.as_ref() != Some(it))
    {
        let [event, twin] = Event::on_both(binding, "ScheduleBindingFailed", &failure.message)
            .map(Event::as_warning);
        return write
            .because(format!("cannot be scheduled: {}", failure.message))
            .with_event(event)
            .with_notices([twin]);
    }
    if *before == outcome.clusters {
        let is_news = decision.note != last.note;
        return write.because(if is_news { decision.note.as_str() } else { "" });
    }
    let now = listed(binding, &outcome.clusters);
    if before.is_empty() {
        let message = format!("placed in {now}");
        let notices = Event::on_both(binding, "ScheduleBindingSucceed", &message);
        let write = write.with_notices(notices).because(message);
        if outcome.abandoned.is_empty() {
            return write;
        }
        let warning = format!(
            "it starts without the data that was left in {}, as its policy now places it elsewhere",
            rejection::some_of(&outcome.abandoned)
        );
        return write
            .with_event(Event::on_template_of(binding, "DataLeftBehind", warning).as_warning());
    }
    let change = format!(
        "placement changed from {} to {now}",
        listed(binding, before)
    );
    let (reason, message) = match outcome.evicted.as_str() {
        "" => ("ScheduleBindingSucceed", change),
        causes => (
            "EvictWorkloadFromClusterSucceed",
            format!("{change} ({causes})"),
        ),
    };
    let [event, twin] = Event::on_both(binding, reason, &message);
    write
        .with_event(event)
        .with_notices([twin])
        .because(message)
}

fn listed(binding: &ResourceBinding, targets: &[TargetCluster]) -> String {
    let shape = Shape::of(&binding.spec);
    let entry = |target: &TargetCluster| match shape {
        Shape::Replicas(_) => format!("{}={}", target.name, target.replicas),
        Shape::Object | Shape::Components => target.name.clone(),
    };
    match targets {
        [] => "no cluster".to_owned(),
        targets => rejection::some_of(&targets.iter().map(entry).collect::<Vec<_>>()),
    }
}
