//! The order of a move: when an old copy may go, and when a new one may start.

use flotilla_api::{Brake, Delivery, EvictionTask, Move, PurgeMode, Removal, Role, Share};
use flotilla_copies::{Copy, Desired, Target};
use flotilla_interpreter::{holds_data, may_hold_data, must_not_run_twice};
use jiff::{SignedDuration, Timestamp};

use super::wait::Wait;

/// For an eviction task that names none. It is Karmada's default.
const DEFAULT_GRACE_SECONDS: i32 = 600;

/// How far a template's copies have come towards their placement. The lists name clusters.
pub(crate) struct Moves<'a> {
    pub(crate) desired: &'a Desired<'a>,
    /// The copies in clusters that the placement has left out.
    pub(crate) leaving: &'a [&'a Copy],
    pub(super) order: Move,
    now: Timestamp,
    /// Targets that have not yet been healthy at their share.
    pub(super) unproven: Vec<&'a str>,
    /// Targets that do not yet have their share applied.
    unapplied: Vec<&'a str>,
    /// Targets that have not yet accepted the manifest, if only in a dry run.
    pub(super) untried: Vec<&'a str>,
    has_a_healthy_target: bool,
    /// Whether some target is to get more replicas than it has.
    has_a_growing_target: bool,
    /// Copies that must be gone before any share grows.
    in_the_way: Vec<&'a str>,
    /// Copies that may hold data which the move would lose or leave behind. No share grows
    /// meanwhile, as that would start the workload without its data.
    pub(super) with_data: Vec<&'a str>,
}

/// How one copy leaves its cluster.
#[derive(Clone, Copy, PartialEq)]
enum Exit {
    By(Move),
    /// At once, and before anything new starts.
    Purged,
    /// Only when a person says so.
    Never,
}

impl<'a> Moves<'a> {
    /// The copies that are `kept` are outside the targets too, but nothing has decided that they go.
    pub(crate) fn of(
        desired: &'a Desired<'a>,
        leaving: &'a [&'a Copy],
        kept: &[&'a Copy],
        now: Timestamp,
    ) -> Self {
        let chosen = (desired.binding).and_then(|it| it.spec.extensions().move_kind);
        let default = match must_not_run_twice(&desired.content) {
            true => Move::BreakBeforeMake,
            false => Move::MakeBeforeBreak,
        };
        let staying_in = |name: &str| desired.copy_in(name).filter(|it| it.mark.is_none());
        let serving = (desired.targets.iter()).filter(|(_, target)| target.replicas != Some(0));
        // The targets that are to run something, and have no copy of which this holds at their share.
        let failing = |holds: fn(&Copy, i32) -> bool| {
            let failing = serving.clone().filter(move |(name, target)| {
                !staying_in(name).is_some_and(|it| holds(it, target.replicas.unwrap_or_default()))
            });
            failing.map(|(name, _)| name.as_str())
        };
        // A share in a cluster that has left the fleet is served by nothing.
        let placed = desired.binding.iter().flat_map(|it| &it.spec.clusters);
        let lost =
            (placed.map(|it| it.name.as_str())).filter(|it| !desired.targets.contains_key(*it));
        let lacking = |holds| Vec::from_iter(failing(holds).chain(lost.clone()));
        let is_healthy = |(name, _): (&String, _)| staying_in(name).is_some_and(Copy::is_healthy);
        let mut moves = Self {
            desired,
            leaving,
            order: chosen.unwrap_or(default),
            now,
            unproven: lacking(has_been_healthy_at),
            unapplied: lacking(|copy, share| copy.replicas() >= share && copy.is_applied()),
            untried: lacking(|copy, _| {
                !copy.origin.standby || matches!(copy.state().delivery, Delivery::Standby(_))
            }),
            has_a_healthy_target: serving.clone().count() == 0 || serving.clone().any(is_healthy),
            has_a_growing_target: failing(has_had).next().is_some(),
            in_the_way: Vec::new(),
            with_data: Vec::new(),
        };

        // A move that has lost its policy or its fit stands still, and its old copies go on running.
        let has_placed_targets = desired.targets.values().any(|it| it.role == Role::Placed);
        let replaced = kept.iter().filter(|_| has_placed_targets);
        let old = leaving.iter().chain(replaced).copied();
        let stopping = old.clone().filter(|it| moves.stops_first(it));
        let emptying = (desired.seen.copies.iter()).filter(|it| moves.empties_first(it));
        let in_the_way = stopping.chain(emptying);
        moves.in_the_way = in_the_way.map(|it| it.cluster_name.as_str()).collect();
        let shrinking = desired.targets.iter().filter_map(|(name, target)| {
            let (copy, share) = (staying_in(name)?, target.replicas?);
            (share < moves.scaled_share(copy)).then_some((copy, Some(share)))
        });
        moves.with_data = (old.map(|copy| (copy, None)).chain(shrinking))
            .filter(|(copy, share)| moves.may_cost_data(copy, *share))
            .map(|(copy, _)| copy.cluster_name.as_str())
            .collect();
        moves
    }

    /// Whether a copy that is leaving must be gone before a new one starts.
    fn stops_first(&self, copy: &Copy) -> bool {
        // Nothing can stop an evicted copy in a cluster that is out of reach, and failover must go on.
        let is_out_of_reach = self.exit(copy) == Exit::Purged && !copy.cluster_is_ready();
        self.goes_first(copy) && !is_out_of_reach && !holds_data(&self.desired.seen.id)
    }

    /// The same for the pods of a copy whose share falls to 0, and for the copy of a deleted
    /// template in a cluster where the new one is not to run.
    fn empties_first(&self, copy: &Copy) -> bool {
        let target = self.desired.targets.get(&copy.cluster_name);
        if copy.is_of(self.desired.template) {
            return target.is_some_and(|it| self.hands_all_on(it)) && copy.may_have_pods();
        }
        self.order == Move::BreakBeforeMake
            && target.is_none_or(|it| it.replicas == Some(0))
            && copy.cluster_is_ready()
            && !holds_data(&copy.origin.template.id())
    }

    /// Whether a target keeps its object and gives up all its replicas, which must stop first.
    pub(super) fn hands_all_on(&self, target: &Target) -> bool {
        target.replicas == Some(0)
            && self.desired.total() > 0
            && self.order == Move::BreakBeforeMake
    }

    /// For a copy that is to shrink to a share or, given none, to go.
    fn may_cost_data(&self, copy: &Copy, share: Option<i32>) -> bool {
        let is_cleared = |mark: Removal| {
            (mark.reason.is_indirect() && mark.share == share)
                && (mark.approved.is_some()
                    || mark.brake == Brake::Confirmed
                    || copy.work.answer_to(&mark).is_some_and(|it| it.is_clear()))
        };
        may_hold_data(&copy.work)
            // A dependency goes wherever its workload does.
            && copy.origin.role == Role::Placed
            && !copy.origin.standby
            && !self.may_leave_data(copy)
            && !copy.work.mark().is_some_and(is_cleared)
    }

    pub(crate) fn may_leave_data(&self, copy: &Copy) -> bool {
        let known = self.desired.binding.zip(copy.cluster.as_deref());
        known.is_some_and(|(binding, cluster)| binding.may_leave_data_in(cluster))
    }

    /// The least share that a fall in the template's replicas accounts for.
    pub(crate) fn scaled_share(&self, copy: &Copy) -> i32 {
        let total = self.desired.total();
        let scaled = |old: Share| match self.has_a_growing_target {
            true => old.less_its_part_of_a_fall(total).replicas,
            false => old.less_the_whole_fall(total),
        };
        let least = copy.origin.share.map_or(0, scaled);
        let least = least.min(copy.origin.scaled_to.unwrap_or(least));
        least.max(copy.origin.data_share.map_or(0, scaled))
    }

    /// The task that evicts the workload from a cluster, and its index.
    pub(super) fn eviction(&self, cluster: &str) -> Option<(usize, &'a EvictionTask)> {
        let tasks = &self.desired.binding?.spec.graceful_eviction_tasks;
        (tasks.iter().enumerate()).find(|(_, task)| task.from_cluster == cluster)
    }

    fn exit(&self, copy: &Copy) -> Exit {
        let Some((_, task)) = self.eviction(&copy.cluster_name) else {
            return Exit::By(self.order);
        };
        let mode = task.purge_mode.unwrap_or_default().canonical();
        match (task.suppress_deletion, mode) {
            (Some(true), _) | (None, PurgeMode::Never) => Exit::Never,
            (_, PurgeMode::Directly) => Exit::Purged,
            _ if copy.cluster_is_ready() => Exit::By(self.order),
            // Nothing can stop it first, and failover must go on.
            _ => Exit::By(Move::MakeBeforeBreak),
        }
    }

    /// Whether it is to be gone, pods and all, before its replacement starts.
    pub(super) fn goes_first(&self, copy: &Copy) -> bool {
        [Exit::Purged, Exit::By(Move::BreakBeforeMake)].contains(&self.exit(copy))
    }

    /// Whether an old copy goes without waiting for the new ones.
    pub(crate) fn is_abrupt(&self) -> bool {
        let mut exits = self.leaving.iter().map(|copy| self.exit(copy));
        exits.any(|it| matches!(it, Exit::Purged | Exit::By(Move::Immediate)))
    }

    /// What an old copy waits for before it goes.
    pub(super) fn wait_to_go(&self, copy: &Copy) -> Option<Wait> {
        match self.exit(copy) {
            Exit::By(Move::Immediate) | Exit::Purged => None,
            Exit::Never => {
                let (task, _) = self.eviction(&copy.cluster_name)?;
                Some(Wait::Suppressed(self.desired.binding?.as_arguments(), task))
            }
            Exit::By(Move::BreakBeforeMake) => Wait::others(&self.untried, Wait::DryRunAccepted),
            Exit::By(Move::MakeBeforeBreak) if self.protects_nothing(copy) => None,
            Exit::By(Move::MakeBeforeBreak) => Wait::others(&self.unproven, Wait::Healthy)
                .or((!self.has_a_healthy_target).then_some(Wait::AnyHealthyCopy)),
        }
    }

    /// A copy that serves nothing need only wait for the new ones to exist.
    pub(super) fn protects_nothing(&self, copy: &Copy) -> bool {
        !copy.may_be_serving() && self.unapplied.is_empty() && self.end_of_grace(copy).is_none()
    }

    /// When an evicted copy that is itself broken stops waiting for a healthy replacement.
    pub(crate) fn end_of_grace(&self, copy: &Copy) -> Option<Timestamp> {
        let (_, task) = self.eviction(&copy.cluster_name)?;
        let seconds = task.grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
        let began = task.creation_timestamp.as_ref()?.0;
        let end = began.checked_add(SignedDuration::from_secs(seconds.into()));
        end.ok().filter(|end| self.now < *end)
    }

    /// Whether a target may not start or grow yet. One at 0 runs nothing, and may be what is waited for.
    pub(crate) fn holds_back(&self, target: &Target) -> bool {
        !(self.in_the_way.is_empty() && self.with_data.is_empty()) && target.replicas != Some(0)
    }

    /// What such a target waits for.
    pub(crate) fn wait_to_grow(&self) -> Option<Wait> {
        Wait::others(&self.with_data, Wait::FreeOfData)
            .or_else(|| Wait::others(&self.in_the_way, Wait::Stopped))
    }
}

fn has_been_healthy_at(copy: &Copy, share: i32) -> bool {
    let proven = copy.work.current_report().and_then(|it| it.proven_replicas);
    copy.replicas() >= share && !copy.work.is_terminating() && proven >= Some(share)
}

/// Whether it runs this many replicas, or did before it was scaled to 0.
fn has_had(copy: &Copy, share: i32) -> bool {
    copy.origin.last_replicas() >= share && !copy.work.is_terminating() && !copy.origin.standby
}
