//! Whether the result of a search is safe to take, and what is kept if it is not.

use flotilla_api::{OnNoFit, Strategy, TargetCluster, apportion};

use crate::assignment::{Assignment, Unmet};
use crate::context::{Context, Shares};
use crate::job;
use crate::spec::Shape;

pub(super) enum Choice {
    /// Replicas may be missing, but none that runs is given up.
    Place(Assignment),
    /// A Job's targets stay exactly as they are.
    Pin,
    /// The placement cannot be met, and these of the current targets stay.
    Hold(Unmet, Shares),
    /// No cluster fits, and the policy has `onNoFit: Remove`.
    Remove,
}

impl Choice {
    pub(super) fn of(cx: &Context, found: Result<Assignment, Unmet>) -> Self {
        let why = match found {
            Ok(it) if job::is_disturbed_by(cx, &it) => return Self::Pin,
            Ok(it) if it.missing == 0 || only_adds(cx, &it) => return Self::Place(it),
            Ok(_) => Unmet::NoRoom,
            Err(why) => why,
        };
        let asks_for_removal = cx.spec.extensions().on_no_fit == OnNoFit::Remove;
        if why == Unmet::NoFit && asks_for_removal && !cx.clusters.is_empty() {
            return Self::Remove;
        }
        let mut kept: Shares = cx.current().collect();
        kept.retain(|(cluster, _)| !cx.is_terminating(*cluster));
        if !job::has_fixed_division(cx) {
            scale_down(cx, &mut kept);
        }
        Self::Hold(why, kept)
    }

    pub(super) fn placed(&self) -> Option<&Assignment> {
        match self {
            Self::Place(placed) => Some(placed),
            Self::Pin | Self::Hold(..) | Self::Remove => None,
        }
    }

    pub(super) fn targets(&self, cx: &Context) -> Vec<TargetCluster> {
        let target = |&(name, replicas): &(&str, i32)| TargetCluster {
            name: name.to_owned(),
            replicas,
        };
        let named = |&(cluster, share): &(usize, i32)| target(&(cx.name(cluster), share));
        match self {
            Self::Place(placed) => placed.shares.iter().map(named).collect(),
            // A hub without any Cluster is more likely being rebuilt than rid of its members.
            Self::Hold(_, kept) if !cx.clusters.is_empty() => kept.iter().map(named).collect(),
            Self::Pin | Self::Hold(..) => cx.targets.iter().map(target).collect(),
            Self::Remove => Vec::new(),
        }
    }
}

/// A workload that runs takes what room there is. A new one waits until all of it fits.
fn only_adds(cx: &Context, placed: &Assignment) -> bool {
    let is_kept = |(it, share)| cx.is_terminating(it) || placed.share(it) >= Some(share);
    !cx.targets.is_empty() && !placed.shares.is_empty() && cx.current().all(is_kept)
}

/// Fewer replicas need no cluster to fit, so a held workload still scales down. It does so by the
/// strategy that placed it.
fn scale_down(cx: &Context, kept: &mut Shares) {
    let strategy = cx.applied.as_ref().unwrap_or(cx.placement).strategy();
    let weights: Vec<i64> = kept.iter().map(|(_, share)| i64::from(*share)).collect();
    if strategy == Strategy::Duplicated || !matches!(cx.shape, Shape::Replicas(_)) {
        kept.iter_mut().for_each(|it| it.1 = cx.replicas.min(it.1));
    } else if weights.iter().sum::<i64>() > cx.replicas.into() {
        let shares = apportion(cx.replicas, &weights, &cx.spec.resource.uid);
        *kept = kept.iter().map(|it| it.0).zip(shares).collect();
    }
}
