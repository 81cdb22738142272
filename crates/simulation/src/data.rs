//! Claims in the members: how Kubernetes makes and deletes them, and which may be lost.

use flotilla_api::{Brake, Removal, Work, keys};
use flotilla_runtime::{Site, Target};
use serde_json::{Value, json};

use crate::history::{Action, CLUSTERS};
use crate::kinds::{self, CLAIM, NAME, NAMESPACE};
use crate::server::{Cascade, is_terminating};
use crate::surroundings::replicas;
use crate::world::World;

/// The claims of the workload. All but the last are those of a StatefulSet: one for each replica.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Claims {
    #[default]
    None,
    Retained,
    DeletedWhenScaled,
    DeletedWithThePod,
    /// One claim that the copy owns, as an operator's object does, and no manifest tells of.
    Owned,
}

/// What the user would say of losing a claim.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Worth {
    /// It is empty, or the user has asked for it to go.
    #[default]
    Nothing,
    MayBeLeftBehind,
    Precious,
}

/// By cluster and ordinal. No history has more replicas.
pub(crate) type Worths = [[Worth; 8]; 3];

fn claim(cluster: usize, ordinal: usize) -> Target {
    let name = format!("data-{NAME}-{ordinal}");
    Target::new(kinds::member(cluster), &CLAIM, NAMESPACE, &name)
}

impl Claims {
    pub(crate) fn add_to(self, spec: &mut Value) {
        let (when_scaled, when_deleted) = match self {
            Self::None | Self::Owned => return,
            Self::Retained => ("Retain", "Retain"),
            Self::DeletedWhenScaled => ("Delete", "Retain"),
            Self::DeletedWithThePod => ("Delete", "Delete"),
        };
        spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}}]);
        spec["persistentVolumeClaimRetentionPolicy"] =
            json!({"whenScaled": when_scaled, "whenDeleted": when_deleted});
    }

    /// How many of them a copy with so many replicas uses.
    fn used_by(self, replicas: i64) -> usize {
        match self {
            Self::None => 0,
            Self::Owned => 1,
            _ => replicas as usize,
        }
    }
}

impl World {
    fn work(&self, cluster: usize) -> Option<Work> {
        let at = kinds::work(&kinds::deployment(kinds::member(cluster)));
        serde_json::from_str(&self.servers.stored(&at).ok()?.json).ok()
    }

    /// Does what a member's controllers and garbage collector would, now that its copy has changed.
    pub(crate) fn tend_claims(&mut self, cluster: usize) -> Result<(), String> {
        let claims = self.setup.hazards.claims;
        if claims == Claims::None {
            return Ok(());
        }
        let copy = self.servers.get(&kinds::deployment(kinds::member(cluster)));
        let copy = copy.filter(|copy| !is_terminating(copy));
        let used = copy.map_or(0, |copy| claims.used_by(replicas(copy)));
        let owner = copy.map(|it| json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": NAME, "uid": it["metadata"]["uid"], "controller": true}));
        let is_owned = matches!(claims, Claims::DeletedWithThePod | Claims::Owned);
        for (ordinal, worth) in self.worths[cluster].into_iter().enumerate() {
            let at = claim(cluster, ordinal);
            let stored = self.servers.get(&at);
            let owners = stored.and_then(|it| it["metadata"]["ownerReferences"].as_array());
            let mut owners = owners.cloned().unwrap_or_default();
            owners.retain(|owner| owner["kind"] == "Namespace");
            if ordinal < used {
                owners.splice(..0, owner.clone().filter(|_| is_owned));
                if stored.is_none() {
                    self.servers
                        .create(&at, json!({}))
                        .expect("its name is free");
                }
                (self.servers).edit(&at, |it| it["metadata"]["ownerReferences"] = owners.into());
                continue;
            }
            let is_deleted = match owner {
                Some(_) => claims != Claims::Retained,
                None => is_owned,
            };
            // A claim that was left behind earlier has no pod to go with.
            let was_used = ordinal < self.claims_used[cluster];
            if was_used && is_deleted && owners.is_empty() {
                self.servers.delete(&at, Cascade::Background);
                if worth != Worth::Nothing {
                    return Err(format!("data was lost: {at}"));
                }
            } else if worth == Worth::Precious {
                return Err(format!("data was left behind: {at}"));
            }
            self.worths[cluster][ordinal] = Worth::Nothing;
        }
        self.claims_used[cluster] = used;
        Ok(())
    }

    /// The running pods write to their claims, but for those that Flotilla may be stopping.
    pub(crate) fn write_data(&mut self) {
        let hazards = self.setup.hazards;
        let template = self.servers.get(&kinds::deployment(Site::Hub));
        let Some(template) =
            template.filter(|it| hazards.claims != Claims::None && !is_terminating(it))
        else {
            return;
        };
        let meta = &template["metadata"];
        let (uid, generation) = (meta["uid"].clone(), meta["generation"].clone());
        for cluster in 0..CLUSTERS.len() {
            let copy = self.servers.get(&kinds::deployment(kinds::member(cluster)));
            let Some((copy, work)) = copy.zip(self.work(cluster)) else {
                continue;
            };
            let is_at_rest = work.mark().is_none()
                && !work.is_terminating()
                && work.origin().is_some_and(|it| {
                    generation == it.template.revision.generation
                        && it.may_shrink_from.or(it.scaled_to).is_none()
                })
                && work.spec.workload.manifests[0]["spec"] == copy["spec"]
                && copy["metadata"]["annotations"][keys::TEMPLATE_UID] == uid;
            if is_at_rest && self.pods[cluster] > 0 {
                let used = hazards.claims.used_by(self.pods[cluster]);
                self.worths[cluster][..used].fill(match hazards.asks_for_moves {
                    true => Worth::MayBeLeftBehind,
                    false => Worth::Precious,
                });
            }
        }
    }

    /// Before an action: what it gives as a direct reason to lose data.
    pub(crate) fn forfeit(&mut self, action: Action) {
        let total = self
            .servers
            .get(&kinds::deployment(Site::Hub))
            .map_or(0, replicas);
        match action {
            Action::Delete(_) | Action::Recreate(_) => self.worths = Worths::default(),
            Action::Scale(replicas)
                if i64::from(replicas) < total && self.setup.hazards.claims != Claims::Owned =>
            {
                self.worths = Worths::default();
            }
            Action::DeleteCopy(cluster) => self.worths[cluster] = Default::default(),
            _ => {}
        }
    }

    /// `flotilla deletions confirm`. False if nothing awaits that.
    pub(crate) fn confirm(&mut self, cluster: usize) -> bool {
        let Some(mut work) = self.work(cluster) else {
            return false;
        };
        let Some(mark) = work.mark().filter(Removal::awaits_confirmation) else {
            return false;
        };
        self.note(|| format!("USER: confirms {:?} in {}", mark.hold, CLUSTERS[cluster]));
        for worth in &mut self.worths[cluster] {
            *worth = match *worth {
                Worth::Precious | Worth::MayBeLeftBehind if !mark.holds_data => {
                    Worth::MayBeLeftBehind
                }
                _ => Worth::Nothing,
            };
        }
        let brake = Brake::Confirmed;
        work.set_removal(Some(&Removal { brake, ..mark }));
        let annotations = json!(work.metadata.annotations);
        (self.servers).edit(&Target::of(&work), |it| {
            it["metadata"]["annotations"] = annotations
        });
        true
    }
}
