//! How a cluster's drain stands, or would stand: the outcome of each copy there.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{Cluster, Dependency, ObjectId, Origin, Work, conditions, names};
use flotilla_client::{Cause, Failure, Target};
use flotilla_interpreter::may_hold_data;
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, View};
use serde::Deserialize;

use super::outcome::Outcome;
use super::predict::{DataAnswers, Predictor};
use crate::taints::Edit;

#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    pub is_ready: bool,
    pub is_draining: bool,
    pub is_paused: bool,
    /// Without the namespaces, which always stay.
    pub copies: BTreeMap<ObjectId, Outcome>,
    /// The Works whose outcome depends on data, where the member can be asked and has not been.
    pub(super) unasked: Vec<(ObjectId, Arc<Work>)>,
}

impl Status {
    pub(super) fn of(name: &str, answers: &DataAnswers, view: View<'_>) -> Result<Self, Unknown> {
        let gone = || Failure::new(Cause::NotFound, format!("Cluster {name} has been deleted"));
        let cluster = view.get::<Cluster>("", name)?.ok_or_else(gone)?;
        let (drained, is_paused) = (Arc::new(drained(&cluster, view)), lookup::hub(view)?.paused);
        let predictor = Predictor {
            view,
            answers,
            drained,
            is_paused,
        };
        let mut all = Vec::new();
        for work in view.list::<Work>(&names::execution_namespace(name))? {
            let template = work.origin().map(|it| it.template.id());
            let id = template.unwrap_or_else(|| Target::of(&*work).id());
            if !id.is_namespace() {
                all.push((id, predictor.outcome(&work)?, work));
            }
        }
        let (mut needs, mut held, mut unasked) = (Vec::new(), Vec::new(), Vec::new());
        for (id, outcome, work) in &all {
            let leaves = matches!(outcome, Outcome::Leaves { .. });
            let is_held = matches!(outcome, Outcome::Held(_));
            let references = work.origin().into_iter().flat_map(Origin::references);
            needs.extend(references.filter(|_| !leaves).map(|need| (id, need)));
            held.extend(work.origin().filter(|_| is_held).map(|origin| (id, origin)));
            let is_open = may_hold_data(work) && work.mark().is_none() && !answers.contains_key(id);
            if (leaves || is_held) && is_open && cluster.is_ready() {
                unasked.push((id.clone(), work.clone()));
            }
        }
        let copies = all.iter().map(|(id, outcome, work)| {
            match (outcome, needed_by(id, work, &needs, &held)) {
                (Outcome::Leaves { .. }, Some(by)) => {
                    (id.clone(), Outcome::Stays(format!("{by} needs it")))
                }
                _ => (id.clone(), outcome.clone()),
            }
        });
        Ok(Self {
            is_ready: cluster.is_ready(),
            is_draining: cluster.is_draining(),
            is_paused,
            copies: copies.collect(),
            unasked,
        })
    }

    /// The copies that have yet to leave, each with what it is known to wait for.
    pub fn leaving(&self) -> BTreeMap<ObjectId, Option<String>> {
        let awaited = |(id, outcome): (&ObjectId, &Outcome)| match outcome {
            Outcome::Leaves { awaited, .. } => Some((id.clone(), awaited.clone())),
            _ => None,
        };
        self.copies.iter().filter_map(awaited).collect()
    }

    /// An indented line for each copy of which `why` has something to say.
    pub(super) fn list(&self, why: fn(&Outcome, &ObjectId) -> Option<String>) -> String {
        let line = |(id, outcome)| Some(format!("\n  {id}: {}", why(outcome, id)?));
        self.copies.iter().filter_map(line).collect()
    }
}

fn drained(cluster: &Cluster, view: View<'_>) -> Cluster {
    let drained = Edit::Drain.applied_to(cluster);
    let mut drained = drained.unwrap_or_else(|_| cluster.clone());
    let now = conditions::whole_seconds(view.now());
    for taint in &mut drained.spec.taints {
        taint.time_added.get_or_insert_with(|| now.clone());
    }
    drained
}

/// What keeps a copy here: one that stays and refers to it or, if it has no replicas, a held
/// workload of its policy.
fn needed_by<'a>(
    id: &ObjectId,
    work: &Work,
    needs: &[(&'a ObjectId, &Dependency)],
    held: &[(&'a ObjectId, &Origin)],
) -> Option<&'a ObjectId> {
    let manifest = work.manifest();
    let labels = manifest.and_then(|it| BTreeMap::deserialize(&it["metadata"]["labels"]).ok());
    let labels = labels.unwrap_or_default();
    if let Some((parent, _)) = needs.iter().find(|(_, need)| need.selects(id, &labels)) {
        return Some(parent);
    }
    let own = work
        .origin()
        .filter(|it| it.share.is_none() && it.policy.is_some())?;
    let is_its_workload = |it: &Origin| {
        it.share.is_some()
            && it.policy == own.policy
            && it.template.namespace == own.template.namespace
    };
    Some(held.iter().find(|(_, it)| is_its_workload(it))?.0)
}
