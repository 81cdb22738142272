//! Whether the result of a search is safe to take, what is kept if not, and how that is told.

use flotilla_api::{DecisionFailure, OnNoFit, ScheduleFailure, Strategy, TargetCluster, apportion};

use crate::case::{Case, Shape, Waits};
use crate::filter::{self, Standing, Survey};
use crate::place::{Placed, Unplaced, share_of};
use crate::{Rejection, job, rejection};

pub(super) enum Verdict {
    /// Replicas may be missing, but none that runs is given up.
    Place(Placed),
    /// A Job's targets stay exactly as they are.
    Pin,
    /// These of the current targets stay.
    Hold(Unplaced, Vec<(usize, i32)>),
    Remove,
}

impl Verdict {
    pub(super) fn of(case: &Case, found: Result<Placed, Unplaced>) -> Self {
        let why = match found {
            Ok(placed) if job::is_disturbed_by(case, &placed) => return Self::Pin,
            Ok(placed) if placed.missing == 0 || only_adds(case, &placed) => {
                return Self::Place(placed);
            }
            Ok(_) => Unplaced::NoRoom,
            Err(why) => why,
        };
        let asks_for_removal = case.spec.extensions().on_no_fit == OnNoFit::Remove;
        if why == Unplaced::NoFit && asks_for_removal && !case.clusters.is_empty() {
            return Self::Remove;
        }
        let mut kept: Vec<_> = case
            .current()
            .filter(|(it, _)| !case.is_terminating(*it))
            .collect();
        if !job::has_fixed_division(case) {
            scale_down(case, &mut kept);
        }
        Self::Hold(why, kept)
    }

    pub(super) fn placed(&self) -> Option<&Placed> {
        match self {
            Self::Place(placed) => Some(placed),
            Self::Pin | Self::Hold(..) | Self::Remove => None,
        }
    }

    pub(super) fn follows_placement(&self) -> bool {
        matches!(self, Self::Place(_) | Self::Remove)
    }

    pub(super) fn targets(&self, case: &Case) -> Vec<TargetCluster> {
        match self {
            Self::Place(placed) => case.named(&placed.shares),
            // A hub without any Cluster is more likely being rebuilt than rid of its members.
            Self::Hold(_, kept) if !case.clusters.is_empty() => case.named(kept),
            Self::Pin | Self::Hold(..) => (case.targets.iter())
                .map(|(name, replicas)| TargetCluster {
                    name: (*name).to_owned(),
                    replicas: *replicas,
                })
                .collect(),
            Self::Remove => Vec::new(),
        }
    }

    /// Tells of the targets that do not have the share that the policy would give them.
    pub(super) fn explain<'a>(&self, case: &Case<'a>, survey: &Survey, waits: &mut Waits<'a>) {
        // A failure lists every rejection itself.
        if matches!(self, Self::Place(Placed { missing: 0, .. })) {
            for (cluster, standing) in survey.standings.iter().enumerate() {
                if let Standing::Out(why @ Rejection::ApiMissing) = standing {
                    waits.note(case.name(cluster), format!("gets no copy, as {why}"));
                }
            }
        }
        match self {
            Self::Pin if !job::is_finished(case) => {
                let note =
                    "keeps its share, since a Job that has begun is not divided anew or run again";
                case.targets
                    .iter()
                    .for_each(|(name, _)| waits.note(name, note));
            }
            Self::Place(_)
                if case.shape == Shape::Object
                    && case.inputs.template.is_custom
                    && case.placement.strategy() != Strategy::Duplicated =>
            {
                let note = "gets the whole object, since no replica count is known for it; to divide it, add replicaResource and replicaRevision scripts";
                case.targets
                    .iter()
                    .for_each(|(name, _)| waits.note(name, note));
            }
            Self::Place(placed) if case.shape == Shape::Replicas(Strategy::Duplicated) => {
                for (cluster, _) in placed
                    .shares
                    .iter()
                    .filter(|(_, share)| *share < case.replicas)
                {
                    if let Some(why) = survey.standings[*cluster].rejection() {
                        waits.note(
                            case.name(*cluster),
                            format!("{why}, so its replicas do not grow"),
                        );
                    }
                }
            }
            _ => {}
        }
    }

    pub(super) fn rejected(
        &self,
        case: &Case,
        survey: &Survey,
        barred: &[(usize, Rejection)],
    ) -> Vec<(String, Rejection)> {
        let reason = |cluster: usize| {
            let bar = barred
                .binary_search_by_key(&cluster, |(it, _)| *it)
                .ok()
                .map(|at| barred[at].1.clone());
            match (&survey.standings[cluster], self) {
                (Standing::Out(why) | Standing::Frozen(why), _) => Some(why.clone()),
                (
                    _,
                    Self::Place(Placed {
                        missing: 1..,
                        shares,
                        ..
                    })
                    | Self::Hold(Unplaced::NoRoom, shares),
                ) => {
                    let share = share_of(shares, cluster).unwrap_or(0);
                    Some(match survey.limits[cluster].max {
                        Some(max) if case.shape.is_static() || share >= max => {
                            Rejection::Limited(max)
                        }
                        // Telling which of the two it is would change with every heartbeat.
                        Some(max) if self.placed().is_none() => Rejection::LimitedOrNoRoom(max),
                        _ => Rejection::NoRoom,
                    })
                }
                (_, Self::Place(_)) if survey.limits[cluster].max == Some(0) => {
                    Some(Rejection::Limited(0))
                }
                (_, Self::Place(placed)) if share_of(&placed.shares, cluster).is_none() => {
                    let is_in_term = survey.terms[placed.term][cluster].is_some();
                    bar.or(Some(if is_in_term {
                        Rejection::NotChosen
                    } else {
                        Rejection::OtherTerm
                    }))
                }
                (_, Self::Place(_)) => bar,
                _ => None,
            }
        };
        let clusters = 0..case.clusters.len();
        clusters
            .filter_map(|it| reason(it).map(|why| (case.name(it).to_owned(), why)))
            .collect()
    }

    /// No figure of free room is in the message, or it would change with every heartbeat.
    pub(super) fn failure(
        &self,
        case: &Case,
        rejected: &[(String, Rejection)],
        note: &str,
    ) -> Option<DecisionFailure> {
        use ScheduleFailure::{NoClusterFit, SchedulerError, Unschedulable};
        let (reason, headline) = match self {
            Self::Pin | Self::Place(Placed { missing: 0, .. }) => return None,
            Self::Place(Placed { missing, .. }) => (
                Unschedulable,
                format!(
                    "only {} of {} replicas are placed",
                    case.replicas - missing,
                    case.replicas
                ),
            ),
            Self::Hold(Unplaced::NoRoom, _) if case.shape == Shape::Components => (
                Unschedulable,
                "no cluster has room for all components".to_owned(),
            ),
            Self::Hold(Unplaced::NoRoom, _) => (
                Unschedulable,
                format!("there is no place for {} replicas", case.replicas),
            ),
            Self::Hold(Unplaced::Spread(why), _) => (SchedulerError, why.clone()),
            Self::Hold(Unplaced::Malformed(flaw), _) => {
                let message = format!("the placement is malformed: {flaw}");
                return Some(DecisionFailure {
                    reason: SchedulerError,
                    message,
                });
            }
            _ if case.clusters.is_empty() => {
                let message =
                    "no cluster fits: the hub has none; add one with `flotilla join`".to_owned();
                return Some(DecisionFailure {
                    reason: NoClusterFit,
                    message,
                });
            }
            Self::Hold(Unplaced::NoFit, _) | Self::Remove => {
                (NoClusterFit, "no cluster fits".to_owned())
            }
        };
        let unknown = match filter::unknown_names(case).as_slice() {
            [] => String::new(),
            names => format!(
                "{}: named in the policy, but no such cluster has joined",
                rejection::some_of(names)
            ),
        };
        let details = [unknown, rejection::summarise(rejected), note.to_owned()];
        let details: Vec<_> = details
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect();
        let message = if details.is_empty() {
            headline
        } else {
            format!("{headline} ({})", details.join("; "))
        };
        Some(DecisionFailure { reason, message })
    }
}

/// A workload that runs takes what room there is. A new one waits until all of it fits.
fn only_adds(case: &Case, placed: &Placed) -> bool {
    let is_kept = |(cluster, share): (usize, i32)| {
        case.is_terminating(cluster) || placed.share(cluster) >= Some(share)
    };
    !case.targets.is_empty() && !placed.shares.is_empty() && case.current().all(is_kept)
}

/// Fewer replicas need no cluster to fit, so a held workload still scales down. It does so by the
/// strategy that placed it.
fn scale_down(case: &Case, kept: &mut [(usize, i32)]) {
    let strategy = case.applied.as_ref().unwrap_or(case.placement).strategy();
    let weights: Vec<i64> = kept.iter().map(|(_, share)| i64::from(*share)).collect();
    if strategy == Strategy::Duplicated || !matches!(case.shape, Shape::Replicas(_)) {
        kept.iter_mut()
            .for_each(|(_, share)| *share = case.replicas.min(*share));
    } else if weights.iter().sum::<i64>() > case.replicas.into() {
        let shares = apportion(case.replicas, &weights, &case.spec.resource.uid);
        kept.iter_mut()
            .zip(shares)
            .for_each(|((_, share), less)| *share = less);
    }
}
