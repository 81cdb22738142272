//! What must hold at every write, judged by what the user did and not by what Flotilla believes.

use std::collections::BTreeSet;

use flotilla_api::{Disposal, Removal, RemovalReason, keys, names};
use flotilla_runtime::{Action as Verb, Site, Write};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::history::{Action, CLUSTERS, Setup};
use crate::kinds;
use crate::server::{Cascade, FOREGROUND, Servers, finalizers, is_terminating};
use crate::surroundings::replicas;
use crate::world::World;

/// What the user's actions so far allow.
#[derive(Default)]
pub(crate) struct Permits {
    /// No write may take the healthy replicas below this, the least that was ever asked for.
    floor: i64,
    dismissed: [bool; 3],
    /// A new template, or a rebuilt binding, is divided afresh, and a share of 0 is then no share.
    is_redivided: bool,
    deleted_policy: bool,
    deleted_binding: bool,
    /// UIDs of templates that were deleted with `--cascade=orphan` while their binding stood.
    orphaned: BTreeSet<String>,
    /// A Work that goes with no mark leaves its copy running, and no one may want it again.
    pub(crate) may_stray: [bool; 3],
    has_tainted: bool,
    /// Failover goes on without a cluster that is down, which may be back before Flotilla knows.
    was_down: [bool; 3],
    /// Its copies were left running, and are no longer Flotilla's.
    has_orphaned: bool,
    /// From when on another policy may have the template.
    is_free_at: Option<Timestamp>,
}

impl Permits {
    pub(crate) fn new(replicas: i64, setup: &Setup) -> Self {
        Self {
            floor: replicas,
            dismissed: (setup.weights).map(|it| it == 0 && setup.hazards.has_a_broad_policy),
            ..Self::default()
        }
    }

    pub(crate) fn grant(&mut self, action: Action, servers: &Servers) {
        match action {
            Action::Scale(replicas) => self.floor = self.floor.min(replicas.into()),
            Action::Place(weights) if weights != [0; 3] => {
                self.dismissed =
                    [0, 1, 2].map(|cluster| self.dismissed[cluster] || weights[cluster] == 0);
            }
            Action::Delete(cascade) | Action::Recreate(cascade) => {
                (self.floor, self.is_redivided) = (0, true);
                self.has_orphaned |= cascade == Cascade::Orphan;
                // The template that comes next is no policy's yet.
                self.is_free_at = Some(Timestamp::MIN);
                let living = |target| {
                    servers
                        .get(&target)
                        .filter(|object| !is_terminating(object))
                };
                if let (Some(template), Some(binding)) = (
                    living(kinds::deployment(Site::Hub)),
                    living(kinds::binding()),
                ) && cascade == Cascade::Orphan
                    && binding["spec"]["resource"]["uid"] == template["metadata"]["uid"]
                {
                    self.orphaned
                        .extend(template["metadata"]["uid"].as_str().map(str::to_owned));
                }
            }
            // Flotilla cannot know at once of pods that were taken from under it.
            Action::DeleteCopy(_) => self.floor = 0,
            // The share that a copy is to keep during a move is known only to its Work.
            Action::DeleteWork(cluster) => (self.floor, self.may_stray[cluster]) = (0, true),
            Action::DeletePolicy => {
                self.deleted_policy = true;
                self.is_free_at
                    .get_or_insert(servers.now + SignedDuration::from_secs(30));
            }
            Action::ToggleDown(cluster) => self.was_down[cluster] = true,
            Action::ToggleTaint(_) => (self.has_tainted, self.is_redivided) = (true, true),
            Action::DeleteBinding => (self.deleted_binding, self.is_redivided) = (true, true),
            _ => {}
        }
        if self.deleted_policy && self.deleted_binding {
            (self.floor, self.is_free_at) = (0, Some(Timestamp::MIN));
        }
    }

    /// Whether the scheduler may have passed a cluster over, to which data does not return by itself.
    pub(crate) fn may_avoid_a_cluster(&self) -> bool {
        self.has_tainted || self.was_down.contains(&true)
    }
}

fn mark(work: &Value) -> Option<Removal> {
    serde_json::from_str(work["metadata"]["annotations"][keys::REMOVAL].as_str()?).ok()
}

impl World {
    /// Before a write is made.
    pub(crate) fn check_write(&self, write: &Write) -> Result<(), String> {
        let Site::Member(name) = &write.target.site else {
            return Ok(());
        };
        self.check_exclusion(write)?;
        let (Verb::Delete { uid, .. }, Some(copy)) =
            (&write.action, self.servers.get(&write.target))
        else {
            return Ok(());
        };
        if copy["metadata"]["uid"] != uid.as_str() {
            return Ok(());
        }
        // The gate may take its mark back between execution's last read and its deletion.
        let at = kinds::work(&write.target);
        let states = self
            .servers
            .log(&Site::Hub, &at.kind)
            .iter()
            .rev()
            .map(|event| &event.after.value);
        let mut states = states.filter(|work| {
            work["metadata"]["namespace"] == *at.namespace && work["metadata"]["name"] == *at.name
        });
        let work = states
            .next()
            .filter(|work| is_terminating(work))
            .ok_or(format!("{} was deleted under a living Work", write.target))?;
        let earlier = states.take_while(|earlier| {
            earlier["metadata"]["uid"] == work["metadata"]["uid"] && is_terminating(earlier)
        });
        let approved = std::iter::once(work)
            .chain(earlier)
            .filter_map(mark)
            .find(|mark| mark.approved.is_some_and(|it| it != Disposal::Release));
        let mark = approved.ok_or(format!("{} was deleted with no gate reason", write.target))?;

        let cluster = CLUSTERS
            .iter()
            .position(|known| *known == &**name)
            .unwrap_or_default();
        let template = self.servers.get(&flotilla_runtime::Target {
            site: Site::Hub,
            ..write.target.clone()
        });
        let is_alive = template
            .filter(|template| !finalizers(template).contains(&FOREGROUND))
            .is_some_and(|template| template["metadata"]["uid"] == mark.template_uid.as_str());
        let permits = &self.permits;
        let is_true = match mark.reason {
            RemovalReason::TemplateDeleted | RemovalReason::TemplateReplaced => {
                !is_alive && !permits.orphaned.contains(mark.template_uid.as_str())
            }
            RemovalReason::NoLongerPlaced => permits.dismissed[cluster] || permits.is_redivided,
            RemovalReason::NoLongerNeeded => write.target.kind == *kinds::CONFIG_MAP,
            RemovalReason::BindingDeleted => permits.deleted_policy && permits.deleted_binding,
            RemovalReason::TemplateOrphaned
            | RemovalReason::ImmutableAfterAdoption
            | RemovalReason::ShareLowered => false,
        };
        if is_true {
            Ok(())
        } else {
            Err(format!(
                "{} was deleted for a false reason: {:?}",
                write.target, mark.reason
            ))
        }
    }

    /// What must not run twice starts only once it has stopped in every cluster within reach.
    fn check_exclusion(&self, write: &Write) -> Result<(), String> {
        let starts = matches!(&write.action, Verb::Apply(body) if replicas(body) > 0)
            && self
                .servers
                .get(&write.target)
                .is_none_or(|it| replicas(it) == 0);
        if !starts || !self.setup.hazards.is_single || self.permits.has_orphaned {
            return Ok(());
        }
        let runs = |cluster: &usize| {
            let copy = self
                .servers
                .get(&kinds::deployment(kinds::member(*cluster)));
            copy.is_some_and(|it| replicas(it) > 0)
                && !(self.permits.was_down[*cluster] || self.permits.may_stray[*cluster])
        };
        match (0..CLUSTERS.len()).find(runs) {
            Some(other) => Err(format!(
                "it runs twice: {} starts beside {}",
                write.target, CLUSTERS[other]
            )),
            None => Ok(()),
        }
    }

    /// The templates of a deleted policy wait for its successor.
    fn check_claim(&self) -> Result<(), String> {
        let binding = self.servers.get(&kinds::binding());
        let holder = binding.map(|it| &it["metadata"]["annotations"][keys::POLICY_NAME]);
        let is_free = self
            .permits
            .is_free_at
            .is_some_and(|at| at <= self.servers.now);
        match holder.is_some_and(|it| *it == *kinds::broad_policy().name) && !is_free {
            true => Err("the broad policy took the template before its time".to_owned()),
            false => Ok(()),
        }
    }

    /// A terminating Work whose removal is called off must go before it can be built again.
    pub(crate) fn note_reprieve(&mut self, write: &Write) {
        let clears = matches!(&write.action, Verb::Patch(patch) if patch["metadata"]["annotations"].get(keys::REMOVAL) == Some(&Value::Null));
        let is_unmarked = self
            .servers
            .get(&write.target)
            .is_some_and(|work| is_terminating(work) && mark(work).is_none());
        let cluster = CLUSTERS
            .iter()
            .position(|name| names::cluster_of(&write.target.namespace) == Some(name));
        if let Some(cluster) = cluster.filter(|_| clears && is_unmarked) {
            self.permits.may_stray[cluster] = true;
        }
    }

    /// After a write is made. `before` are the pods that were ready until then.
    pub(crate) fn check_effect(&self, write: &Write, before: [i64; 3]) -> Result<(), String> {
        if write.target == kinds::binding() {
            self.check_claim()?;
        }
        let (before, after) = (before.iter().sum::<i64>(), self.pods.iter().sum::<i64>());
        if !self.setup.breaks_first && after < before.min(self.permits.floor) {
            return Err(format!(
                "a write to {} took the healthy replicas from {before} to {after}",
                write.target
            ));
        }
        let Some(cluster) = (0..CLUSTERS.len()).find(|cluster| {
            write.target == kinds::work(&kinds::config_map(kinds::member(*cluster)))
        }) else {
            return Ok(());
        };
        let approves = matches!(&write.action, Verb::Patch(patch) if mark(patch).is_some_and(|mark| mark.approved.is_some()));
        let parent = kinds::deployment(kinds::member(cluster));
        let is_needed = self.servers.get(&kinds::work(&parent)).is_some()
            && self.pods[cluster] > 0
            && !self.permits.may_stray[cluster];
        let was_written = self
            .servers
            .get(&write.target)
            .and_then(mark)
            .is_some_and(|mark| mark.approved.is_some());
        if approves && was_written && is_needed && self.permits.floor > 0 {
            return Err(format!(
                "the gate approved removing a dependency of the running {parent}"
            ));
        }
        Ok(())
    }
}
