//! Leaves a copy's replica count to the autoscaler in its member, as execution does.

use std::collections::BTreeSet;
use std::rc::Rc;

use flotilla_api::{ObjectId, Work, keys};
use flotilla_interpreter::{Interpreter, Json};
use flotilla_lookup as lookup;
use flotilla_model::Model;

use crate::copies::{Copies, Copy, Place};

const KINDS: [(&str, &str); 2] = [
    ("autoscaling", "HorizontalPodAutoscaler"),
    ("keda.sh", "ScaledObject"),
];

#[derive(Default)]
pub(super) struct Autoscalers {
    /// The copies whose count is set by something that the hub did not send. It shows only in
    /// that their Works report another count than they ask for.
    of_the_members: BTreeSet<Place>,
    /// The copies whose count was owned at the start by an autoscaler that the hub sent.
    of_the_hub: BTreeSet<Place>,
}

impl Autoscalers {
    pub(super) fn observe(copies: &Copies) -> Self {
        let autoscaled = copies.iter().filter(|(_, copy)| copy.autoscaled.is_some());
        let (of_the_hub, of_the_members) = (autoscaled.map(|(place, _)| place.clone()))
            .partition(|place| is_left_by_the_hub(place, &copies[place], copies));
        Self {
            of_the_members,
            of_the_hub,
        }
    }

    /// The count that a Work's copy has once it is written, unless that is the one it asks for.
    pub(super) fn count(
        &self,
        work: &Work,
        place: &Place,
        new: &Copy,
        copies: &Copies,
    ) -> Option<i32> {
        let (wanted, old) = (new.replicas()?, copies.get(place));
        if let Some(same) = old.filter(|old| old.manifest == new.manifest) {
            return same.autoscaled;
        }
        // A count of 0 switches an autoscaler off, so the hub can stop a copy and start it again.
        let kept = old.and_then(Copy::replicas).filter(|running| {
            wanted.min(*running) > 0
                && (self.of_the_members.contains(place) || is_left_by_the_hub(place, new, copies))
        });
        let carried = work.origin()?.carried_replicas.unwrap_or_default();
        Some(kept.unwrap_or(wanted).max(carried)).filter(|count| *count != wanted)
    }

    /// Gives the hub back the counts whose autoscalers it has taken away.
    pub(super) fn release(&self, copies: &mut Copies) {
        for place in &self.of_the_hub {
            let is_left = |copy: &Copy| is_left_by_the_hub(place, copy, copies);
            if !copies.get(place).is_some_and(is_left)
                && let Some(copy) = copies.get_mut(place)
            {
                copy.autoscaled = None;
            }
        }
    }
}

/// Writes into each manifest the count that really runs.
pub(super) fn show_counts(copies: &mut Copies, hub: &Model) {
    for copy in copies.values_mut() {
        let Some(count) = copy.autoscaled else {
            continue;
        };
        let mut manifest = Rc::unwrap_or_clone(copy.manifest.clone());
        let [api_version, kind] = ["/apiVersion", "/kind"].map(|it| copy.manifest.text(it));
        if let Ok(rules) = hub.look(|view| lookup::rules(view, api_version, kind))
            && Interpreter::new(rules)
                .revise_replicas(&mut manifest, count)
                .is_ok()
        {
            copy.manifest = Rc::new(manifest);
        }
    }
}

/// Whether the copy has the label that retains its count, or the hub sends an autoscaler for it.
fn is_left_by_the_hub(place: &Place, copy: &Copy, copies: &Copies) -> bool {
    let Place { cluster, object } = place;
    let has_one = |(group, kind)| {
        let first = Place {
            cluster: cluster.clone(),
            object: ObjectId::new(group, kind, &object.namespace, ""),
        };
        let beside_it = copies.range(first..).take_while(|(at, _)| {
            at.cluster == *cluster
                && at.object.is(group, kind)
                && at.object.namespace == object.namespace
        });
        let mut targets = beside_it.map(|(_, it)| &it.manifest["spec"]["scaleTargetRef"]);
        targets.any(|it| {
            it["name"] == *object.name && it["kind"].as_str().unwrap_or("Deployment") == object.kind
        })
    };
    copy.manifest["metadata"]["labels"][keys::RETAIN_REPLICAS] == "true"
        || KINDS.into_iter().any(has_one)
}
