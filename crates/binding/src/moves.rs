//! The order of a move: which shares must wait, and when an old copy may go.

use flotilla_api::{Brake, EvictionTask, Hold, Move, PurgeMode, Removal, Role, Share, conditions};
use flotilla_interpreter::{holds_data, may_hold_data, must_not_run_twice};
use jiff::{SignedDuration, Timestamp};

use crate::scene::{Copy, Scene};
use crate::wanted::{Target, Wanted};

const DEFAULT_GRACE_SECONDS: i32 = 600;

/// How far the targets of a template have come.
pub(crate) struct Progress<'a> {
    wanted: &'a Wanted<'a>,
    now: Timestamp,
    /// Targets that have not yet been healthy at their share.
    unproven: Vec<&'a str>,
    /// Targets that do not yet have their share applied.
    unapplied: Vec<&'a str>,
    /// Targets that have not yet accepted the manifest, if only in a dry run.
    untried: Vec<&'a str>,
    has_a_healthy_target: bool,
    /// Clusters whose copies must be gone before any share grows.
    in_the_way: Vec<&'a str>,
    /// Clusters whose copies may hold data that the move would lose or leave behind. No share grows
    /// meanwhile, as that would start the workload without its data.
    with_data: Vec<&'a str>,
    /// Whether some target is to get more replicas than it has.
    has_a_growing_target: bool,
}

/// How one copy leaves its cluster.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Exit {
    By(Move),
    /// At once, and before anything new starts.
    Purged,
    /// Only when a person says so.
    Never,
}

impl<'a> Progress<'a> {
    pub(crate) fn of(wanted: &'a Wanted<'a>, scene: &'a Scene<'_>, leaving: &[&'a Copy]) -> Self {
        let (unproven, unapplied, untried, in_the_way) = Default::default();
        let now = scene.view.now();
        let mut progress = Self {
            wanted,
            now,
            unproven,
            unapplied,
            untried,
            in_the_way,
            has_a_healthy_target: true,
            with_data: Vec::new(),
            has_a_growing_target: false,
        };
        let serving: Vec<_> = wanted
            .targets
            .iter()
            .filter(|(_, target)| target.replicas != Some(0))
            .collect();
        let copy_in = |name| {
            scene.copy_in(name).filter(|copy| {
                copy.mark.is_none() && copy.origin.template.uid == *wanted.template.uid()
            })
        };
        for (name, target) in &serving {
            let (copy, share) = (copy_in(name), target.replicas.unwrap_or_default());
            let carrying =
                copy.filter(|copy| copy.replicas() >= share && !copy.work.is_terminating());
            let had_it =
                |copy: &&Copy| copy.origin.last_replicas() >= share && !copy.work.is_terminating();
            progress.has_a_growing_target |=
                copy.filter(had_it).is_none_or(|copy| copy.origin.standby);
            let proven = carrying.and_then(|copy| copy.work.current_report()?.proven_replicas);
            let is_tried = |copy: &Copy| {
                !copy.origin.standby || copy.applied_reason() == Some(conditions::DRY_RUN_ACCEPTED)
            };
            progress
                .unproven
                .extend((proven < Some(share)).then_some(name.as_str()));
            progress
                .unapplied
                .extend((!carrying.is_some_and(Copy::is_applied)).then_some(name.as_str()));
            progress
                .untried
                .extend((!copy.is_some_and(is_tried)).then_some(name.as_str()));
        }
        // A share in a cluster that has left the fleet is served by nothing.
        let placed = wanted
            .binding
            .iter()
            .flat_map(|binding| &binding.spec.clusters);
        for lost in placed.filter(|it| !wanted.targets.contains_key(&it.name)) {
            for list in [
                &mut progress.unproven,
                &mut progress.unapplied,
                &mut progress.untried,
            ] {
                list.push(&lost.name);
            }
        }
        progress.has_a_healthy_target = serving.is_empty()
            || serving
                .iter()
                .any(|(name, _)| copy_in(name).is_some_and(Copy::is_healthy));
        let blocks = |copy: &&&Copy| match progress.exit(copy) {
            _ if holds_data(scene.id) => false,
            Exit::By(Move::BreakBeforeMake) => true,
            // Nothing can stop a copy in a cluster that is out of reach, and failover must go on.
            Exit::Purged => copy.is_ready(),
            Exit::By(_) | Exit::Never => false,
        };
        progress.in_the_way = leaving
            .iter()
            .filter(blocks)
            .map(|copy| copy.cluster_name.as_str())
            .collect();
        let is_emptied = |copy: &&Copy| {
            let target = wanted.targets.get(&copy.cluster_name);
            if copy.origin.template.uid == *wanted.template.uid() {
                return progress.empties(target) && copy.has_pods();
            }
            // The copy of a deleted template, in a cluster where the new one is not to run.
            progress.order() == Move::BreakBeforeMake
                && target.is_none_or(|it| it.replicas == Some(0))
                && copy.is_ready()
                && !holds_data(scene.id)
        };
        let emptied: Vec<_> = scene.copies.iter().filter(is_emptied).collect();
        progress
            .in_the_way
            .extend(emptied.iter().map(|copy| copy.cluster_name.as_str()));
        let shrinking = wanted.targets.iter().filter_map(|(name, target)| {
            let (copy, share) = (copy_in(name)?, target.replicas?);
            (share < progress.scaled_share(copy)).then_some((copy, Some(share)))
        });
        progress.with_data = (leaving.iter().map(|copy| (*copy, None)))
            .chain(shrinking)
            .filter(|(copy, share)| progress.may_cost_data(copy, *share))
            .map(|(copy, _)| copy.cluster_name.as_str())
            .collect();
        progress
    }

    /// For a copy that is to shrink to a share or, given none, to go.
    fn may_cost_data(&self, copy: &Copy, share: Option<i32>) -> bool {
        let is_cleared = |mark: Removal| {
            let is_about_this = mark.reason.is_indirect() && mark.share == share;
            is_about_this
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
        let known = self.wanted.binding.zip(copy.cluster.as_deref());
        known.is_some_and(|(binding, cluster)| binding.may_leave_data_in(cluster))
    }

    /// The least share that a fall in the template's replicas accounts for.
    pub(crate) fn scaled_share(&self, copy: &Copy) -> i32 {
        let total = self.wanted.total();
        let scaled = |old: Share| match self.has_a_growing_target {
            true => in_proportion(old, total).replicas,
            false => {
                let fall = old.of.saturating_sub(total).max(0);
                old.replicas.saturating_sub(fall).max(0)
            }
        };
        let least = copy.origin.share.map_or(0, scaled);
        let least = least.min(copy.origin.scaled_to.unwrap_or(least));
        least.max(copy.origin.data_share.map_or(0, scaled))
    }

    /// Whether a target keeps its object and hands all its replicas on, which must stop first.
    fn empties(&self, target: Option<&Target>) -> bool {
        target.is_some_and(|target| target.replicas == Some(0))
            && self.wanted.total() > 0
            && self.order() == Move::BreakBeforeMake
    }

    pub(crate) fn eviction(&self, cluster: &str) -> Option<&'a EvictionTask> {
        self.wanted
            .binding?
            .spec
            .graceful_eviction_tasks
            .iter()
            .find(|task| task.from_cluster == cluster)
    }

    pub(crate) fn exit(&self, copy: &Copy) -> Exit {
        let Some(task) = self.eviction(&copy.cluster_name) else {
            return Exit::By(self.order());
        };
        match (
            task.suppress_deletion,
            task.purge_mode.unwrap_or_default().canonical(),
        ) {
            (Some(true), _) | (None, PurgeMode::Never) => Exit::Never,
            (_, PurgeMode::Directly) => Exit::Purged,
            _ if copy.is_ready() => Exit::By(self.order()),
            // Nothing can stop it first, and failover must go on.
            _ => Exit::By(Move::MakeBeforeBreak),
        }
    }

    fn order(&self) -> Move {
        let chosen = self
            .wanted
            .binding
            .and_then(|binding| binding.spec.extensions().move_kind);
        let default = if must_not_run_twice(&self.wanted.content) {
            Move::BreakBeforeMake
        } else {
            Move::MakeBeforeBreak
        };
        chosen.unwrap_or(default)
    }

    /// What an old copy waits for before it goes.
    pub(crate) fn awaited_by(&self, copy: &Copy) -> Option<String> {
        match self.exit(copy) {
            Exit::By(Move::Immediate) | Exit::Purged => None,
            Exit::Never => Some(
                "purgeMode Never keeps it until its eviction task has suppressDeletion: false"
                    .to_owned(),
            ),
            Exit::By(Move::BreakBeforeMake) => waiting_for(&self.untried, "to accept a dry run"),
            Exit::By(Move::MakeBeforeBreak) if self.may_give_way(copy) => None,
            Exit::By(Move::MakeBeforeBreak) => waiting_for(&self.unproven, "to be healthy")
                .or_else(|| {
                    (!self.has_a_healthy_target)
                        .then(|| "it stays until another copy is healthy".to_owned())
                }),
        }
    }

    /// When an evicted copy that is itself broken stops waiting for a healthy replacement.
    pub(crate) fn end_of_grace(&self, copy: &Copy) -> Option<Timestamp> {
        let task = self.eviction(&copy.cluster_name)?;
        let grace = SignedDuration::from_secs(
            task.grace_period_seconds
                .unwrap_or(DEFAULT_GRACE_SECONDS)
                .into(),
        );
        task.creation_timestamp
            .as_ref()?
            .0
            .checked_add(grace)
            .ok()
            .filter(|end| self.now < *end)
    }

    /// A copy that serves nothing protects nothing, so it need only wait for the new ones to exist.
    fn may_give_way(&self, copy: &Copy) -> bool {
        !copy.may_be_serving() && self.unapplied.is_empty() && self.end_of_grace(copy).is_none()
    }

    /// The share that a target's Work is to carry now, and what keeps it from its final one.
    pub(crate) fn share(
        &self,
        target: &Target,
        copy: Option<&Copy>,
    ) -> (Option<Share>, Option<String>) {
        let Some(replicas) = target.replicas else {
            return (None, None);
        };
        let share = |replicas| {
            Some(Share {
                replicas,
                of: self.wanted.total(),
            })
        };
        let Some(copy) = copy.filter(|copy| !copy.origin.standby) else {
            return (share(replicas), None);
        };
        let kept = self.kept_share(copy).map_or(0, |kept| kept.replicas);
        let is_giving =
            kept > replicas && self.order() == Move::MakeBeforeBreak && !self.may_give_way(copy);
        let others: Vec<&str> = self
            .unproven
            .iter()
            .copied()
            .filter(|name| *name != copy.cluster_name)
            .collect();
        if is_giving && !others.is_empty() {
            (share(kept), waiting_for(&others, "to be healthy"))
        } else if kept > 0 && self.empties(Some(target)) && !self.untried.is_empty() {
            (
                share(kept),
                waiting_for(&self.untried, "to accept a dry run"),
            )
        } else if replicas > copy.replicas() && self.holds_back(target) {
            let resumed = self.scaled_share(copy).min(replicas);
            (
                share(copy.replicas().max(resumed)),
                self.awaited_by_newcomers(),
            )
        } else {
            (share(replicas), None)
        }
    }

    /// Whether a new copy must wait for an old one to stop. One at 0 runs nothing, and may be that one.
    pub(crate) fn holds_back(&self, target: &Target) -> bool {
        !(self.in_the_way.is_empty() && self.with_data.is_empty()) && target.replicas != Some(0)
    }

    pub(crate) fn awaited_by_newcomers(&self) -> Option<String> {
        waiting_for(&self.with_data, "to be free of data, or for a confirmation")
            .or_else(|| waiting_for(&self.in_the_way, "to stop first"))
    }

    /// The share of a copy that is leaving. While its data holds the move no other copy may grow,
    /// so it runs the replicas that the template has gained, and is the first to give them back.
    pub(crate) fn leaving_share(&self, copy: &Copy, scene: &Scene<'_>) -> Option<Share> {
        let (kept, of) = (self.kept_share(copy)?, self.wanted.total());
        let is_held = copy
            .mark
            .as_ref()
            .is_some_and(|it| it.hold == Some(Hold::Data))
            && self.with_data.first() == Some(&copy.cluster_name.as_str());
        let old = copy.origin.share?;
        if !is_held || of == old.of {
            return Some(kept);
        }
        let others = (scene.copies.iter())
            .filter(|it| !it.origin.standby && it.cluster_name != copy.cluster_name);
        let running = |other: &Copy| match self.wanted.targets.get(&other.cluster_name) {
            Some(target) => other.replicas().min(target.replicas.unwrap_or_default()),
            None => self.kept_share(other).map_or(0, |it| it.replicas),
        };
        let rest = others.fold(of, |rest, it| rest.saturating_sub(running(it)));
        let fall = old.of.saturating_sub(of).max(0);
        let least = old.replicas.saturating_sub(fall).max(0);
        Some(match rest.max(least) {
            replicas if of < old.of => Share {
                replicas: replicas.min(kept.replicas),
                of,
            },
            replicas if replicas > old.replicas => Share { replicas, of },
            _ => kept,
        })
    }

    /// What a waiting copy keeps: its old share, less its part of any fall in the total.
    pub(crate) fn kept_share(&self, copy: &Copy) -> Option<Share> {
        Some(in_proportion(copy.origin.share?, self.wanted.total()))
    }
}

/// A share less its part of any fall in the total, rounded up.
fn in_proportion(old: Share, total: i32) -> Share {
    let [replicas, before, now] =
        [old.replicas, old.of, total].map(|count| u64::try_from(count).unwrap_or_default());
    if now >= before {
        return old;
    }
    Share {
        replicas: i32::try_from((replicas * now).div_ceil(before)).unwrap_or(old.replicas),
        of: total,
    }
}

fn waiting_for(clusters: &[&str], what: &str) -> Option<String> {
    const NAMED: usize = 5;
    let more = match clusters.len().saturating_sub(NAMED) {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    (!clusters.is_empty()).then(|| {
        format!(
            "waiting for {}{more} {what}",
            clusters[..clusters.len().min(NAMED)].join(", ")
        )
    })
}
