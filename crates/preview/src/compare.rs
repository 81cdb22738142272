//! Finds what the edits would do, by comparing the outcomes without and with them.

mod diff;
mod waits;

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{Disposal, ObjectId, ResourceBinding, Share, text};
use flotilla_runtime::{Site, Target};
use serde::Deserialize;
use serde_json::Value;

use crate::copies::{Copy, Place};
use crate::edits::Edits;
use crate::journal::Removed;
use crate::run::Outcome;
use crate::{Action, Change, HubChange, Preview, Replicas, Stage, stages};

/// A change that comes sooner is not worth telling from one that comes at once.
const NOTABLE_DELAY_SECONDS: i64 = 60;

pub(crate) fn outcomes(edits: &Edits, without: &Outcome, with: &Outcome) -> Preview {
    let hub = edits.all.iter().map(|edit| HubChange {
        action: match edit.after {
            None => Action::Remove,
            Some(_) if edit.is_new => Action::Create,
            Some(_) => Action::Change,
        },
        object: edit.target.id(),
    });
    let mut hub: Vec<_> = hub.collect();
    hub.sort_by_key(|change| change.action);
    let places: BTreeSet<_> = with.before.keys().chain(with.copies.keys()).collect();
    let comparison = Comparison {
        edits,
        without,
        with,
        bindings: waits::bindings(with).collect(),
    };
    let found = places.into_iter().filter_map(|at| comparison.change(at));
    let mut changes: Vec<_> = found.collect();
    changes.sort_by(|a, b| (&a.cluster, a.action).cmp(&(&b.cluster, b.action)));
    Preview {
        hub,
        changes,
        waiting: waits::caused_by(edits, without, with),
        notes: [edits.notes.clone(), autoscaled(without, with)].concat(),
    }
}

/// A note for each workload whose new share an autoscaler overrules.
fn autoscaled(without: &Outcome, with: &Outcome) -> Vec<String> {
    let mut clusters: BTreeMap<&ObjectId, Vec<&str>> = BTreeMap::new();
    let share = |copy: &Copy| copy.share.map(|share| share.replicas);
    for (place, copy) in with.copies.iter().filter(|(_, it)| it.autoscaled.is_some()) {
        let is_overruled =
            |other: &Copy| share(other) != share(copy) && other.replicas() == copy.replicas();
        if without.copies.get(place).is_some_and(is_overruled) {
            let clusters = clusters.entry(&place.object).or_default();
            clusters.push(&place.cluster);
        }
    }
    let note = |(object, clusters): (&ObjectId, Vec<&str>)| {
        let clusters = text::list(clusters, 5);
        format!(
            "The replica count of {object} does not change in {clusters}, where an autoscaler owns it."
        )
    };
    clusters.into_iter().map(note).collect()
}

struct Comparison<'a> {
    edits: &'a Edits,
    without: &'a Outcome,
    with: &'a Outcome,
    /// Those of `with`, by template.
    bindings: BTreeMap<ObjectId, &'a Value>,
}

impl Comparison<'_> {
    fn change(&self, place: &Place) -> Option<Change> {
        let Self { without, with, .. } = self;
        let before = with.before.get(place);
        let ends = [with, without].map(|run| Some(run.copies.get(place)?.written_over(before)));
        let [after, otherwise] = ends.each_ref().map(Option::as_ref);
        let content = |copy: &Copy| diff::unmarked(&copy.manifest);
        let state = |copy: &Copy| (content(copy), copy.is_outdated);
        if otherwise.map(state) == after.map(state) {
            return None;
        }
        let at = with.journal.changed_at.get(place);
        let delay = at.map(|at| at.duration_since(with.started).as_secs());
        let counts = [before, after].map(|copy| copy.and_then(Copy::replicas).map(i64::from));
        let mut change = Change {
            cluster: place.cluster.clone(),
            action: Action::Change,
            object: place.object.clone(),
            replicas: counts[0].or(counts[1]).map(|_| Replicas {
                before: counts[0].unwrap_or_default(),
                after: counts[1].unwrap_or_default(),
            }),
            message: None,
            stage: None,
            after_seconds: delay.filter(|delay| *delay >= NOTABLE_DELAY_SECONDS),
            diff: String::new(),
            manifest: after.map(|copy| diff::masked(content(copy))),
        };
        match (before, after) {
            (_, None) => {
                let (action, message) = departure(place, *with.journal.removed.get(place)?);
                (change.action, change.message) = (action, Some(message));
            }
            (None, Some(new)) => {
                change.action = Action::Create;
                if let Some(template) = self.overridden_template(new) {
                    let scaled =
                        |it: Share| [it.of, new.autoscaled.unwrap_or(it.replicas)].map(i64::from);
                    let scale = new.share.map(scaled);
                    change.diff = diff::between(template, content(new), scale);
                }
                change.message = (!change.diff.is_empty()).then(|| "with overrides:".to_owned());
            }
            (Some(old), Some(new)) => {
                let scale = change.replicas.map(|it| [it.before, it.after]);
                change.diff = diff::between(content(old), content(new), scale);
                if otherwise.is_some_and(|it| it.is_outdated) && !new.is_outdated {
                    let message = "the member also catches up with edits that it has missed";
                    change.message = Some(message.to_owned());
                } else if change.diff.is_empty() && counts[0] != counts[1] {
                    change.action = Action::Rescale;
                } else if change.diff.is_empty() {
                    let message = "a change or removal that is under way is called off";
                    (change.action, change.message) = (Action::Keep, Some(message.to_owned()));
                }
            }
        }
        if let Some(refusal) = after.and(with.journal.refusals.get(place)) {
            change.message = Some(format!(
                "if the member accepts it, which it now does not: {refusal}"
            ));
        }
        let gives_up = matches!(change.action, Action::Remove | Action::Rescale);
        if gives_up && with.journal.unasked.contains(place) {
            let message = change.message.get_or_insert_default();
            message.push_str(if message.is_empty() { "" } else { "; " });
            message
                .push_str("its cluster could not be asked, and holds this back if it finds data");
        }
        if change.action == Action::Change {
            change.stage = after.and_then(|copy| self.stage(copy, &place.cluster));
        }
        Some(change)
    }

    fn stage(&self, copy: &Copy, cluster: &str) -> Option<Stage> {
        let binding = self.bindings.get(copy.template.as_ref()?)?;
        let binding = ResourceBinding::deserialize(*binding).ok()?;
        let stage = stages::stage_of(&binding, cluster, &self.with.hub)?;
        Some(Stage {
            needs_approval: self.with.approvals.contains(&stage),
            name: stage.1,
        })
    }

    fn overridden_template(&self, copy: &Copy) -> Option<Value> {
        let id = copy.template.as_ref().filter(|_| copy.is_overridden)?;
        let kind = self.edits.catalog.versions(&id.group, &id.kind).first()?;
        let at = Target::new(Site::Hub, kind, &id.namespace, &id.name);
        let mut template = self.with.hub.get(&at)?.clone();
        flotilla_interpreter::prune(&mut template);
        Some(diff::unmarked(&template))
    }
}

fn departure(place: &Place, Removed { disposal, reason }: Removed) -> (Action, String) {
    let why = reason.map(|reason| reason.to_string());
    let why = why.unwrap_or("its Cluster or its Work was deleted".to_owned());
    let exception = match &place.object {
        _ if disposal == Disposal::Release => {
            return (Action::Release, format!("{why}; it keeps running"));
        }
        it if it.is_namespace() => "; it stays if the member made it, or has anything else in it",
        it if it.is_definition() => "; it stays if the member has objects of its kind",
        _ => "",
    };
    (Action::Remove, why + exception)
}
