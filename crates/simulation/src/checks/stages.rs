//! What must hold of a staged rollout: no cluster gets a change before its stage, and a revision
//! that has failed goes no further.

use flotilla_api::{ResourceBinding, Revision, RolloutStatus};
use flotilla_model::Cascade;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use crate::fleet::Fleet;
use crate::history::{Action, RolloutAction};
use crate::manifests::{IMAGE, has_a_bad_image, replicas};
use crate::objects::Placed;
use crate::setup::{CLUSTERS, Stages};

const CANARY: usize = 0;
const OVERRIDDEN: &str = "/metadata/labels/overridden";
const SETTING: &str = "/data/key";

/// The changes so far, and how far each has really come.
#[derive(Default)]
pub(crate) struct Progress {
    changes: Vec<Change>,
    /// The copies were let go or the stages were lifted, so a change may go out at once.
    is_void: bool,
    /// Flotilla cannot know at once of a copy that was changed behind its back.
    is_tampered: [bool; 3],
    failure: Option<Failure>,
}

struct Change {
    pointer: &'static str,
    value: Value,
    /// The cluster has been in the rollout ever since the change was made.
    is_steady: [bool; 3],
    has_arrived: [bool; 3],
    healthy_since: [Option<Timestamp>; 3],
    is_approved: bool,
    /// A person has let it go on although the canary ran no pod of it.
    is_waived: bool,
}

/// A bad image whose rollout has failed, and that no one has asked to try again.
struct Failure {
    image: Value,
    at: Timestamp,
    /// The cluster had never been due it, so no write that was on its way can excuse it.
    is_spared: [bool; 3],
}

impl Change {
    fn object<'f>(&self, fleet: &'f Fleet) -> &'f Placed {
        match self.pointer {
            SETTING => &fleet.objects.dependency,
            _ => &fleet.objects.web,
        }
    }
}

impl Progress {
    /// After the action is carried out.
    pub(crate) fn note(&mut self, action: Action, fleet: &Fleet) {
        let objects = &*fleet.objects;
        let binding = fleet.binding().unwrap_or_default();
        let mut add = |pointer, holder, at| {
            let is_recorded = |name| {
                binding
                    .rollout()
                    .is_some_and(|it| it.cluster(name).is_some())
            };
            let value = fleet.get(holder).and_then(|it| it.pointer(at));
            self.changes.extend(value.map(|value| Change {
                pointer,
                value: value.clone(),
                is_steady: CLUSTERS.map(is_recorded),
                has_arrived: [false; 3],
                healthy_since: [None; 3],
                is_approved: false,
                is_waived: false,
            }));
        };
        match action {
            Action::NewImage | Action::Rollout(RolloutAction::BadImage) => {
                add(IMAGE, &objects.web.template, IMAGE);
            }
            Action::Rollout(RolloutAction::NewSetting) => {
                add(SETTING, &objects.dependency.template, SETTING);
            }
            Action::Rollout(RolloutAction::NewOverride) => {
                let label = "/spec/overrideRules/0/overriders/labelsOverrider/0/value/overridden";
                add(OVERRIDDEN, &objects.override_policy, label);
            }
            Action::Rollout(RolloutAction::Approve) if binding.rollout().is_some() => {
                for change in &mut self.changes {
                    change.is_approved = true;
                    change.is_waived |= binding.rollout_requests().untried;
                }
            }
            Action::Rollout(RolloutAction::Resume) if binding.rollout().is_some() => {
                self.failure = None
            }
            // The template is then at another revision, which has not failed.
            Action::ToggleField => self.failure = None,
            // A failure that is erased in the moment of its writing has yet to count.
            Action::Rollout(RolloutAction::EraseProgress) => {
                self.failure.take_if(|it| it.at == fleet.model.now);
            }
            Action::Rollout(RolloutAction::ToggleStages)
            | Action::Delete(Cascade::Orphan)
            | Action::Recreate(Cascade::Orphan) => self.is_void = true,
            Action::EditCopy(cluster) | Action::DeleteCopy(cluster) => {
                self.is_tampered[cluster] = true
            }
            _ => {}
        }
    }

    /// After anything has happened.
    pub(crate) fn check(&mut self, fleet: &Fleet) -> Result<(), String> {
        let Some(stages) = fleet.setup.stages else {
            return Ok(());
        };
        self.check_failure(fleet)?;
        if self.is_void || self.changes.is_empty() {
            return Ok(());
        }
        let binding = fleet.binding();
        let takes_part = [0, 1, 2].map(|cluster| takes_part(cluster, binding.as_deref(), fleet));
        for change in &mut self.changes {
            for (cluster, name) in CLUSTERS.into_iter().enumerate() {
                change.is_steady[cluster] &= takes_part[cluster];
                let copy = fleet.get(&change.object(fleet).copies[cluster]);
                if copy.and_then(|it| it.pointer(change.pointer)) != Some(&change.value) {
                    continue;
                }
                let is_new = !std::mem::replace(&mut change.has_arrived[cluster], true);
                if is_new && change.is_steady[cluster] && cluster != CANARY {
                    check_arrival(change, cluster, stages, self.is_tampered, fleet)
                        .map_err(|fault| format!("{name} got {} {fault}", change.value))?;
                }
                let is_tried = cluster != CANARY || fleet.members[cluster].pods > 0;
                if is_tried && (change.pointer == SETTING || is_healthy(cluster, fleet)) {
                    change.healthy_since[cluster].get_or_insert(fleet.model.now);
                }
            }
        }
        Ok(())
    }

    /// An image that has failed reaches no more clusters, whatever becomes of the policy or the binding.
    fn check_failure(&mut self, fleet: &Fleet) -> Result<(), String> {
        if self.failure.is_none() {
            self.failure = self.present_failure(fleet);
        }
        let Some(Failure {
            image, is_spared, ..
        }) = &self.failure
        else {
            return Ok(());
        };
        let mut spared = (0..CLUSTERS.len()).filter(|it| is_spared[*it]);
        if let Some(cluster) =
            spared.find(|it| sent(&fleet.objects.web, *it, IMAGE, fleet) == Some(image))
        {
            return Err(format!(
                "{} got {image} after it had failed",
                CLUSTERS[cluster]
            ));
        }
        if fleet.template().and_then(|it| it.pointer(IMAGE)) != Some(image) {
            self.failure = None;
        }
        Ok(())
    }

    fn present_failure(&self, fleet: &Fleet) -> Option<Failure> {
        let template = fleet.template().filter(|it| has_a_bad_image(it))?;
        let (image, binding) = (template.pointer(IMAGE)?, fleet.binding()?);
        let rollout = binding.rollout().filter(|it| it.phase.has_failed())?;
        let versions = fleet.model.history(&fleet.objects.web.binding);
        let records: Vec<_> = versions
            .filter_map(|it| RolloutStatus::deserialize(&it.after.value["status"]["rollout"]).ok())
            .collect();
        let is_spared = |cluster: usize| {
            let is_due = |record: &RolloutStatus, revision: &str| {
                (record.cluster(CLUSTERS[cluster])).is_some_and(|it| it.revision == revision)
            };
            is_due(rollout, &rollout.stable_revision)
                && !records.iter().any(|it| is_due(it, &rollout.revision))
                && sent(&fleet.objects.web, cluster, IMAGE, fleet).is_some_and(|it| it != image)
        };
        // One that went on untried may be the last good revision itself.
        let is_waived = self
            .changes
            .iter()
            .any(|it| it.value == *image && it.is_waived);
        let is_retried = binding.rollout_requests().about(rollout).retry;
        (rollout.template == Revision::of(template) && !is_retried && !is_waived).then(|| Failure {
            image: image.clone(),
            at: fleet.model.now,
            is_spared: [0, 1, 2].map(is_spared),
        })
    }
}

fn check_arrival(
    change: &Change,
    cluster: usize,
    stages: Stages,
    is_tampered: [bool; 3],
    fleet: &Fleet,
) -> Result<(), &'static str> {
    let is_witness = |other: usize| change.is_steady[other] && !is_tampered[other];
    let soak = SignedDuration::from_secs(stages.soak_seconds.into());
    let has_soaked = change.healthy_since[CANARY].is_some_and(|at| at + soak <= fleet.model.now);
    let has_run = change.healthy_since[CANARY].is_some() || is_tampered[CANARY];
    if !has_run && !change.is_waived {
        return Err("before its stage: the canary has run no pod of it");
    }
    if is_witness(CANARY) && !has_soaked && !change.is_waived {
        return Err("before its stage: the canary has not soaked with it");
    }
    if stages.is_manual && !change.is_approved {
        return Err("before its stage: no one has approved it");
    }
    let is_updating = |other: usize| {
        sent(change.object(fleet), other, change.pointer, fleet) == Some(&change.value)
            && change.healthy_since[other].is_none()
    };
    let mut others = (0..CLUSTERS.len()).filter(|other| ![CANARY, cluster].contains(other));
    match others.any(|other| is_witness(other) && is_updating(other)) {
        true => Err("while maxConcurrent clusters were updating"),
        false => Ok(()),
    }
}

/// A field of the manifest in a cluster's Work.
fn sent<'f>(placed: &Placed, cluster: usize, pointer: &str, fleet: &'f Fleet) -> Option<&'f Value> {
    fleet.get(&placed.works[cluster])?["spec"]["workload"]["manifests"][0].pointer(pointer)
}

/// Its place in a rollout is known to the binding and to its Work, and either is enough.
fn takes_part(cluster: usize, binding: Option<&ResourceBinding>, fleet: &Fleet) -> bool {
    let name = CLUSTERS[cluster];
    let has_work = fleet.living(&fleet.objects.web.works[cluster]).is_some();
    let is_recorded = binding.and_then(|it| it.rollout()?.cluster(name)).is_some();
    binding.is_none_or(|it| it.spec.clusters.iter().any(|target| target.name == name))
        && (has_work || is_recorded)
}

fn is_healthy(cluster: usize, fleet: &Fleet) -> bool {
    fleet.copy(cluster).is_some_and(|copy| {
        copy["status"]["observedGeneration"] == copy["metadata"]["generation"]
            && fleet.members[cluster].pods >= replicas(copy)
            && !(has_a_bad_image(copy) && replicas(copy) > 0)
    })
}
