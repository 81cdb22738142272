//! What the edits would do, found by comparing the outcomes without and with them.

mod diff;
mod text;
mod waits;

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{Disposal, ObjectId, ResourceBinding};
use flotilla_runtime::{Site, Target};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::edit::Edits;
use crate::members::{Copy, Exit, Place};
use crate::run::Outcome;
use crate::stages;

/// A change that comes sooner is not worth telling from one that comes at once.
const NOTABLE_DELAY_SECONDS: i64 = 60;

/// It prints as text for people, and serializes as the output of `-o json`.
#[derive(Debug, Default, Serialize)]
pub struct Preview {
    pub hub: Vec<HubChange>,
    /// By cluster, and in each the removals first.
    pub changes: Vec<Change>,
    pub waiting: Vec<Wait>,
    /// What had to be assumed.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Remove,
    /// Flotilla lets go of the copy, which keeps running.
    Release,
    Create,
    Change,
    Rescale,
    /// A change or removal that is under way is called off.
    Keep,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Subject {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Debug, Serialize)]
pub struct HubChange {
    pub action: Action,
    #[serde(flatten)]
    pub object: Subject,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub cluster: String,
    pub action: Action,
    #[serde(flatten)]
    pub object: Subject,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<Replicas>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The stage of a rollout in which it goes out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<Stage>,
    /// How long timers, such as a toleration or a soak, put it off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_seconds: Option<i64>,
    /// From the copy as it is or, for a new copy that overrides change, from its template.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diff: String,
    /// The copy afterwards, without Flotilla's markers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    pub name: String,
    pub needs_approval: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Replicas {
    pub before: i64,
    pub after: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Wait {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub reason: String,
    pub message: String,
    #[serde(flatten)]
    pub object: Subject,
}

impl From<ObjectId> for Subject {
    fn from(id: ObjectId) -> Self {
        Self {
            group: id.group,
            kind: id.kind,
            namespace: id.namespace,
            name: id.name,
        }
    }
}

impl Preview {
    pub(crate) fn of(edits: &Edits, without: &Outcome, with: &Outcome) -> Self {
        let hub = edits.all.iter().map(|edit| HubChange {
            action: match edit.after {
                None => Action::Remove,
                Some(_) if edit.is_new => Action::Create,
                Some(_) => Action::Change,
            },
            object: edit.target.id().into(),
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
        Self {
            hub,
            changes,
            waiting: waits::caused_by(edits, without, with),
            notes: edits.notes.clone(),
        }
    }

    /// Every change in a member follows from one on the hub.
    pub fn has_differences(&self) -> bool {
        !self.hub.is_empty()
    }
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
        let counts = [before, after].map(|copy| copy.and_then(replicas));
        let mut change = Change {
            cluster: place.cluster.clone(),
            action: Action::Change,
            object: place.object.clone().into(),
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
                let (action, message) = departure(place, *with.journal.exits.get(place)?);
                (change.action, change.message) = (action, Some(message));
            }
            (None, Some(new)) => {
                change.action = Action::Create;
                if let Some(template) = self.overridden_template(new) {
                    let scale = new.share.map(|it| [it.of.into(), it.replicas.into()]);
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

/// An override may set other replicas than the share.
fn replicas(copy: &Copy) -> Option<i64> {
    let share = copy.share?.replicas.into();
    Some(copy.manifest["spec"]["replicas"].as_i64().unwrap_or(share))
}

fn departure(place: &Place, Exit { disposal, reason }: Exit) -> (Action, String) {
    let why = reason.map_or_else(
        || "its Cluster or its Work was deleted".to_owned(),
        |reason| reason.to_string(),
    );
    match disposal {
        Disposal::Release => (Action::Release, format!("{why}; it keeps running")),
        _ if place.object.is("", "Namespace") => (
            Action::Remove,
            format!("{why}; it stays if the member made it, or has anything else in it"),
        ),
        _ if place
            .object
            .is("apiextensions.k8s.io", "CustomResourceDefinition") =>
        {
            (
                Action::Remove,
                format!("{why}; it stays if the member has objects of its kind"),
            )
        }
        _ => (Action::Remove, why),
    }
}
