//! Says why a choice is as it is: for each cluster, and in the message of a failure.
//!
//! No message has a figure of free room, or it would change with every heartbeat.

use flotilla_api::ScheduleFailure::{NoClusterFit, SchedulerError, Unschedulable};
use flotilla_api::{DecisionFailure, Strategy};

use super::choice::Choice;
use crate::assignment::{Assignment, Unmet};
use crate::context::Context;
use crate::failover::failback::Avoided;
use crate::filter::{Eligibility, Filtered};
use crate::job;
use crate::notes::{Notes, some_of};
use crate::rejection::Rejection;
use crate::spec::Shape;

pub(super) struct Explanation<'e, 'a> {
    /// The inputs, with the targets that were chosen.
    pub(super) cx: &'e Context<'a>,
    pub(super) filtered: &'e Filtered,
    pub(super) avoided: &'e Avoided,
    pub(super) choice: &'e Choice,
}

impl<'a> Explanation<'_, 'a> {
    /// Notes the clusters that do not have the share that the policy would give them.
    pub(super) fn note(&self, notes: &mut Notes<'a>) {
        let Self { cx, filtered, .. } = *self;
        // A failure lists every rejection itself.
        if self.choice.placed().is_some_and(|it| it.missing == 0) {
            for (cluster, eligibility) in filtered.eligibility.iter().enumerate() {
                if let Eligibility::Out(why @ Rejection::ApiMissing) = eligibility {
                    notes.add(cx.name(cluster), format!("gets no copy, as {why}"));
                }
            }
        }
        let has_no_count = cx.shape == Shape::Object && cx.inputs.template.is_custom;
        let for_every_target = match self.choice {
            Choice::Pin if !job::is_finished(cx) => {
                "keeps its share, since a Job that has begun is not divided anew or run again"
            }
            Choice::Place(_) if has_no_count && cx.placement.strategy() != Strategy::Duplicated => {
                "gets the whole object, since no replica count is known for it; to divide it, add replicaResource and replicaRevision scripts"
            }
            Choice::Place(_) if cx.shape == Shape::Replicas(Strategy::Duplicated) => {
                for (it, _) in cx.current().filter(|(_, share)| *share < cx.replicas) {
                    if let Some(why) = filtered.eligibility[it].rejection() {
                        notes.add(cx.name(it), format!("{why}, so its replicas do not grow"));
                    }
                }
                return;
            }
            _ => return,
        };
        (cx.targets.iter()).for_each(|(name, _)| notes.add(name, for_every_target));
    }

    /// Each cluster that gets nothing, or may not grow.
    pub(super) fn rejected(&self) -> Vec<(String, Rejection)> {
        let named = |it| (self.rejection(it)).map(|why| (self.cx.name(it).to_owned(), why));
        (0..self.cx.clusters.len()).filter_map(named).collect()
    }

    fn rejection(&self, cluster: usize) -> Option<Rejection> {
        let Self { cx, filtered, .. } = *self;
        if let Some(why) = filtered.eligibility[cluster].rejection() {
            return Some(why.clone());
        }
        let (share, max) = (cx.shares[cluster], filtered.limits[cluster].max);
        let reached = max.filter(|max| cx.shape.is_static() || share.unwrap_or(0) >= *max);
        let reached = reached.map(Rejection::Limited);
        match self.choice {
            Choice::Place(placed) if placed.missing > 0 => reached.or(Some(Rejection::NoRoom)),
            // Telling a limit from a lack of room here would change with every heartbeat.
            Choice::Hold(Unmet::NoRoom, _) => reached.or(Some(
                max.map_or(Rejection::NoRoom, Rejection::LimitedOrNoRoom),
            )),
            Choice::Place(_) if max == Some(0) => Some(Rejection::Limited(0)),
            Choice::Place(placed) => {
                let left_out = match filtered.terms[placed.term][cluster] {
                    Some(_) => Rejection::NotChosen,
                    None => Rejection::OtherTerm,
                };
                let avoided = self.avoided.rejection(cx.name(cluster));
                avoided.or(share.is_none().then_some(left_out))
            }
            Choice::Pin | Choice::Hold(..) | Choice::Remove => None,
        }
    }

    /// `None` if the placement is met.
    pub(super) fn failure(
        &self,
        rejected: &[(String, Rejection)],
        note: &str,
    ) -> Option<DecisionFailure> {
        let (cx, replicas) = (self.cx, self.cx.replicas);
        let failure = |reason, message| Some(DecisionFailure { reason, message });
        let (reason, headline) = match self.choice {
            Choice::Pin => return None,
            Choice::Place(placed) if placed.missing == 0 => {
                return failure(Unschedulable, self.unmet_minimums(placed)?);
            }
            Choice::Place(placed) => {
                let count = replicas - placed.missing;
                let headline = format!("only {count} of {replicas} replicas are placed");
                (Unschedulable, headline)
            }
            Choice::Hold(Unmet::NoRoom, _) => {
                let headline = match cx.shape {
                    Shape::Components => "no cluster has room for all components".into(),
                    _ => format!("there is no place for {replicas} replicas"),
                };
                (Unschedulable, headline)
            }
            Choice::Hold(Unmet::Spread(why), _) => (SchedulerError, why.clone()),
            Choice::Hold(Unmet::Malformed(why), _) => {
                return failure(SchedulerError, format!("the placement is malformed: {why}"));
            }
            _ if cx.clusters.is_empty() => {
                let message = "no cluster fits: the hub has none; add one with `flotilla join`";
                return failure(NoClusterFit, message.to_owned());
            }
            Choice::Hold(Unmet::NoFit, _) | Choice::Remove => {
                (NoClusterFit, "no cluster fits".into())
            }
        };
        let (mut unknown, mut causes) = (Notes::default(), Notes::default());
        for name in cx.unknown_names() {
            unknown.add(name, "named in the policy, but no such cluster has joined");
        }
        (rejected.iter()).for_each(|(name, why)| causes.add(name, why));
        let mut details = vec![unknown.to_string(), causes.to_string(), note.to_owned()];
        details.retain(|part| !part.is_empty());
        match details.is_empty() {
            true => failure(reason, headline),
            false => failure(reason, format!("{headline} ({})", details.join("; "))),
        }
    }

    /// Names the usable clusters that a placement leaves below their minimum, if there are any.
    fn unmet_minimums(&self, placed: &Assignment) -> Option<String> {
        let (cx, filtered, replicas) = (self.cx, self.filtered, self.cx.replicas);
        if cx.limits().is_empty() || replicas == 0 {
            return None;
        }
        let is_spread = !cx.placement.spread_constraints.is_empty();
        let (mut short, mut needed, mut is_contradictory) = (Vec::new(), 0_i64, false);
        for (cluster, limit) in filtered.limits.iter().enumerate() {
            let (name, share) = (cx.name(cluster), placed.share(cluster).unwrap_or(0));
            // Spread constraints may leave a cluster out, and then no minimum applies to it.
            if filtered.terms[placed.term][cluster].is_none() || (is_spread && share == 0) {
                continue;
            }
            let is_open = filtered.eligibility[cluster] == Eligibility::Open;
            let min = match is_open && self.avoided.rejection(name).is_none() {
                true => limit.min,
                false => limit.min.min(share),
            };
            needed += i64::from(min);
            if share < min {
                short.push(name);
                is_contradictory |= limit.max.is_some_and(|max| max < min);
            }
        }
        let names = Some(some_of(&short)).filter(|_| !short.is_empty())?;
        let cause = if is_contradictory {
            "one rule's min is above another's max".to_owned()
        } else if needed > replicas.into() {
            format!("the minimums add up to {needed}, and there are {replicas} replicas")
        } else if is_spread {
            "too little free room, or minGroups needs the replicas elsewhere".to_owned()
        } else {
            Rejection::NoRoom.to_string()
        };
        Some(format!(
            "replicaLimits cannot be met: below the minimum in {names} ({cause})"
        ))
    }
}
