//! What must hold at every write: no copy goes without a true reason, no move loses healthy
//! replicas, nothing runs twice that must not, and other writers keep their fields.

use std::collections::BTreeSet;

use flotilla_api::{Disposal, Removal, RemovalReason, keys};
use flotilla_model::{Cascade, FOREGROUND, finalizers, is_terminating};
use flotilla_runtime::{Action as Verb, Target, Write};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::fleet::Fleet;
use crate::history::Action;
use crate::manifests::{THEIR_ANNOTATION, replicas};
use crate::objects::Placed;
use crate::setup::CLUSTERS;

/// What the user's actions so far allow.
#[derive(Default)]
pub(crate) struct Permits {
    /// No write may take the healthy replicas below this, the least that was ever asked for.
    least_replicas: i64,
    is_dismissed: [bool; 3],
    /// A new template, or a rebuilt binding, is divided afresh, and a share of 0 is then no share.
    is_redivided: bool,
    deleted_policy: bool,
    deleted_binding: bool,
    /// UIDs of templates that were deleted with `--cascade=orphan` while their binding stood.
    orphaned: BTreeSet<String>,
    /// Its copies were left running, and are no longer Flotilla's.
    has_orphaned: bool,
    /// A Work that goes with no mark leaves its copy running, and no one may want it again.
    pub(crate) may_stray: [bool; 3],
    has_tainted: bool,
    /// Failover goes on without a cluster that is down, which may be back before Flotilla knows.
    was_down: [bool; 3],
    /// From when on another policy may have the template.
    is_free_at: Option<Timestamp>,
}

impl Permits {
    pub(crate) fn new(fleet: &Fleet) -> Self {
        let setup = fleet.setup;
        Self {
            least_replicas: fleet.ready_pods(),
            is_dismissed: setup.weights.map(|it| it == 0 && setup.has_a_broad_policy),
            ..Self::default()
        }
    }

    /// After a restore, which undoes actions that these permits knew of.
    pub(crate) fn of_a_restored_hub() -> Self {
        Self {
            is_redivided: true,
            deleted_policy: true,
            deleted_binding: true,
            may_stray: [true; 3],
            ..Self::default()
        }
    }

    /// Before the action is carried out.
    pub(crate) fn grant(&mut self, action: Action, fleet: &Fleet) {
        match action {
            Action::Scale { replicas } => {
                self.least_replicas = self.least_replicas.min(replicas.into());
            }
            Action::Place(weights) if weights != [0; 3] => {
                for (is_dismissed, weight) in self.is_dismissed.iter_mut().zip(weights) {
                    *is_dismissed |= weight == 0;
                }
            }
            Action::Delete(cascade) | Action::Recreate(cascade) => {
                (self.least_replicas, self.is_redivided) = (0, true);
                self.has_orphaned |= cascade == Cascade::Orphan;
                // The template that comes next is no policy's yet.
                self.is_free_at = Some(Timestamp::MIN);
                let web = &fleet.objects.web;
                if let Some(template) = fleet.living(&web.template)
                    && let Some(binding) = fleet.living(&web.binding)
                    && let Some(uid) = template["metadata"]["uid"].as_str()
                    && cascade == Cascade::Orphan
                    && binding["spec"]["resource"]["uid"] == uid
                {
                    self.orphaned.insert(uid.to_owned());
                }
                // A second deletion overrules the first, unless the garbage collector has acted.
                if let Some(binding) = fleet.get(&web.binding)
                    && let Some(owner) = binding["metadata"]["ownerReferences"][0]["uid"].as_str()
                    && cascade != Cascade::Orphan
                {
                    self.orphaned.remove(owner);
                }
            }
            // Flotilla cannot know at once of pods that were taken from under it.
            Action::DeleteCopy(_) => self.least_replicas = 0,
            // The share that a copy is to keep during a move is known only to its Work.
            Action::DeleteWork(cluster) => {
                (self.least_replicas, self.may_stray[cluster]) = (0, true)
            }
            Action::DeletePolicy => {
                self.deleted_policy = true;
                let end_of_wait = fleet.model.now + SignedDuration::from_secs(30);
                self.is_free_at.get_or_insert(end_of_wait);
            }
            Action::ToggleDown(cluster) => {
                self.was_down[cluster] = true;
                self.is_redivided |= fleet.setup.fails_over;
            }
            Action::ToggleTaint(_) => (self.has_tainted, self.is_redivided) = (true, true),
            Action::DeleteBinding => (self.deleted_binding, self.is_redivided) = (true, true),
            _ => {}
        }
        if self.deleted_policy && self.deleted_binding {
            (self.least_replicas, self.is_free_at) = (0, Some(Timestamp::MIN));
        }
    }

    /// Whether the scheduler may have passed a cluster over, to which data does not return by itself.
    pub(crate) fn may_avoid_a_cluster(&self) -> bool {
        self.has_tainted || self.was_down.contains(&true)
    }

    pub(crate) fn before_write(&self, write: &Write, fleet: &Fleet) -> Result<(), String> {
        self.check_exclusion(write, fleet)?;
        let Verb::Delete { uid, .. } = &write.action else {
            return Ok(());
        };
        let target = &write.target;
        let is_there = fleet
            .get(target)
            .is_some_and(|it| it["metadata"]["uid"] == uid.as_str());
        let mut all = fleet.objects.all();
        let copy = all.find_map(|placed| Some((placed, placed.cluster_of_copy(target)?)));
        let Some((placed, cluster)) = copy.filter(|_| is_there) else {
            return Ok(());
        };
        let mark = approval(&placed.works[cluster], fleet)
            .ok_or_else(|| format!("{target} was deleted without the gate's approval"))?;
        match self.is_true(&mark, placed, cluster, fleet) {
            true => Ok(()),
            false => Err(format!(
                "{target} was deleted for a false reason: {:?}",
                mark.reason
            )),
        }
    }

    fn is_true(&self, mark: &Removal, placed: &Placed, cluster: usize, fleet: &Fleet) -> bool {
        let uid = mark.template_uid.as_str();
        let is_it = |template: &&Value| template["metadata"]["uid"] == uid;
        // A later deletion with another cascade comes too late for what is on its way.
        let versions = fleet.model.history(&placed.template);
        let mut versions = versions.map(|it| &it.after.value).filter(is_it);
        let is_alive = fleet.get(&placed.template).filter(is_it).is_some()
            && !versions.any(|it| finalizers(it).contains(&FOREGROUND));
        let is_web = placed.template == fleet.objects.web.template;
        match mark.reason {
            RemovalReason::TemplateDeleted | RemovalReason::TemplateReplaced => {
                !is_alive && !self.orphaned.contains(uid)
            }
            RemovalReason::NoLongerPlaced if is_web => {
                self.is_dismissed[cluster] || self.is_redivided
            }
            // `neighbours` judges theirs.
            RemovalReason::NoLongerPlaced => placed.template.kind.name() == "Deployment",
            RemovalReason::NoLongerNeeded => placed.template == fleet.objects.dependency.template,
            RemovalReason::BindingDeleted => self.deleted_policy && self.deleted_binding,
            RemovalReason::TemplateOrphaned
            | RemovalReason::ImmutableAfterAdoption
            | RemovalReason::ShareLowered => false,
        }
    }

    /// What must not run twice starts only once it has stopped in every cluster within reach.
    fn check_exclusion(&self, write: &Write, fleet: &Fleet) -> Result<(), String> {
        let runs = |cluster: usize| fleet.copy(cluster).is_some_and(|it| replicas(it) > 0);
        let starts = fleet.setup.is_single
            && !self.has_orphaned
            && matches!(&write.action, Verb::Apply(body) if replicas(body) > 0)
            && fleet
                .objects
                .web
                .cluster_of_copy(&write.target)
                .is_some_and(|it| !runs(it));
        let is_within_reach = |it: usize| !self.was_down[it] && !self.may_stray[it];
        match (0..CLUSTERS.len()).find(|it| starts && runs(*it) && is_within_reach(*it)) {
            Some(other) => Err(format!(
                "it runs twice: {} starts beside {}",
                write.target, CLUSTERS[other]
            )),
            None => Ok(()),
        }
    }

    /// `pods` were ready until this write.
    pub(crate) fn after_write(
        &mut self,
        write: &Write,
        pods: i64,
        fleet: &Fleet,
    ) -> Result<(), String> {
        let (target, objects) = (&write.target, &*fleet.objects);
        let left = fleet.ready_pods();
        if !fleet.setup.breaks_first && left < pods.min(self.least_replicas) {
            return Err(format!(
                "a write to {target} took the healthy replicas from {pods} to {left}"
            ));
        }
        if *target == objects.web.binding {
            self.check_claim(fleet)?;
        }
        if objects.web.cluster_of_copy(target).is_some() {
            check_their_field(target, fleet)?;
        }
        let (Verb::Patch(patch), Some(work)) = (&write.action, fleet.get(target)) else {
            return Ok(());
        };
        let cluster_of = |placed: &Placed| placed.works.iter().position(|it| it == target);
        // A terminating Work whose removal is called off must go before it can be built again.
        if patch["metadata"]["annotations"].get(keys::REMOVAL) == Some(&Value::Null)
            && is_terminating(work)
            && mark(work).is_none()
            && let Some(cluster) = objects.all().find_map(cluster_of)
        {
            self.may_stray[cluster] = true;
        }
        let is_approved = |object| mark(object).is_some_and(|it| it.approved.is_some());
        if let Some(cluster) = cluster_of(&objects.dependency)
            && is_approved(patch)
            && is_approved(work)
            && fleet.get(&objects.web.works[cluster]).is_some()
            && fleet.members[cluster].pods > 0
            && self.least_replicas > 0
            && !self.may_stray[cluster]
        {
            let parent = &objects.web.copies[cluster];
            return Err(format!(
                "the gate approved removing a dependency of the running {parent}"
            ));
        }
        Ok(())
    }

    /// The templates of a deleted policy wait for its successor.
    fn check_claim(&self, fleet: &Fleet) -> Result<(), String> {
        let binding = fleet.get(&fleet.objects.web.binding);
        let holder = binding.map(|it| &it["metadata"]["annotations"][keys::POLICY_NAME]);
        let is_free = self.is_free_at.is_some_and(|at| at <= fleet.model.now);
        match holder.is_some_and(|it| *it == *fleet.objects.broad_policy.name) && !is_free {
            true => Err("the broad policy took the template before its time".to_owned()),
            false => Ok(()),
        }
    }
}

fn mark(work: &Value) -> Option<Removal> {
    serde_json::from_str(work["metadata"]["annotations"][keys::REMOVAL].as_str()?).ok()
}

/// The mark under which a Work is terminating. The gate may have taken it back between execution's
/// last read and its deletion, so the Work's earlier versions count too.
fn approval(work: &Target, fleet: &Fleet) -> Option<Removal> {
    let versions = || fleet.model.history(work).map(|change| &change.after.value);
    let uid = &versions().next()?["metadata"]["uid"];
    versions()
        .take_while(|it| it["metadata"]["uid"] == *uid && is_terminating(it))
        .filter_map(mark)
        .find(|mark| mark.approved.is_some_and(|it| it != Disposal::Release))
}

fn check_their_field(copy: &Target, fleet: &Fleet) -> Result<(), String> {
    let has_it = |object: &Value| object["metadata"]["annotations"][THEIR_ANNOTATION].is_string();
    let last = fleet.model.history(copy).next();
    match last.is_some_and(|it| {
        it.before.iter().any(|old| has_it(&old.value)) && !has_it(&it.after.value)
    }) {
        true => Err(format!("{copy} has lost a field of another writer")),
        false => Ok(()),
    }
}
