//! Carries out an action on the servers.

use flotilla_api::conditions::whole_seconds;
use flotilla_api::{Brake, Cluster, Removal, keys};
use flotilla_model::{Cascade, FOREGROUND, add_finalizer, is_terminating};
use flotilla_runtime::{Site, Target};
use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::history::{Action, RolloutAction};
use crate::kubernetes::{Chore, chores, do_chore};
use crate::manifests::{
    self, BAD, CLUSTER_LABEL, HOLD, IMAGE, OPTIONAL_LABEL, TAINT, THEIR_ANNOTATION, is_complete,
};
use crate::objects::{JOB_CLUSTER, NEIGHBOURS_CLUSTERS};
use crate::sabotage::Sabotage;
use crate::setup::Weights;

pub(crate) fn act(fleet: &mut Fleet, action: Action) {
    let objects = fleet.objects.clone();
    let (web, model) = (&objects.web, &mut fleet.model);
    let fresh = model.version();
    match action {
        Action::Wait { seconds } => model.now += SignedDuration::from_secs(seconds.into()),
        Action::Scale { replicas } => {
            model.edit(&web.template, |it| it["spec"]["replicas"] = replicas.into());
        }
        Action::NewImage => model.edit(&web.template, |it| set_image(it, "app:", fresh)),
        Action::ToggleField => model.edit(&web.template, |it| toggle_label(it, OPTIONAL_LABEL)),
        Action::Place(weights) => place(fleet, weights),
        Action::Delete(cascade) => model.delete(&web.template, cascade),
        Action::Recreate(cascade) => recreate(fleet, cascade),
        Action::DeletePolicy => model.delete(&objects.policy, Cascade::Background),
        Action::Suspend(is_on) => model.edit(&objects.policy, |it| {
            it["spec"]["suspension"] = json!({"dispatching": is_on});
        }),
        Action::DeleteBinding => model.delete(&web.binding, Cascade::Background),
        Action::DeleteWork(cluster) => model.delete(&web.works[cluster], Cascade::Background),
        Action::HoldBinding => model.edit(&web.binding, |binding| {
            if !is_terminating(binding) {
                add_finalizer(binding, HOLD);
            }
        }),
        Action::EditCopy(cluster) => {
            model.edit_as("intruder", &web.copies[cluster], |it| {
                set_image(it, "own:", fresh)
            });
        }
        Action::AnnotateCopy(cluster) => model.edit_as("mesh", &web.copies[cluster], |it| {
            it["metadata"]["annotations"][THEIR_ANNOTATION] = "true".into();
        }),
        Action::DeleteCopy(cluster) => model.delete(&web.copies[cluster], Cascade::Background),
        Action::ToggleFull(cluster) => fleet.members[cluster].is_full ^= true,
        Action::ToggleDown(cluster) => fleet.members[cluster].is_down ^= true,
        Action::ToggleGateway(cluster) => fleet.members[cluster].is_behind_a_gateway ^= true,
        Action::ToggleTaint(cluster) => {
            let taint =
                json!({"key": TAINT, "effect": "NoExecute", "timeAdded": whole_seconds(model.now)});
            model.edit(&objects.clusters[cluster], |it| {
                let taints = &mut it["spec"]["taints"];
                *taints = Value::from_iter(taints[0].is_null().then_some(taint));
            });
        }
        Action::Confirm(cluster) => confirm(fleet, cluster),
        Action::Rollout(action) => act_on_rollout(fleet, action),
        Action::ToggleClusterLabel => {
            let cluster = &objects.clusters[NEIGHBOURS_CLUSTERS[0]];
            model.edit(cluster, |it| toggle_label(it, CLUSTER_LABEL));
        }
        Action::EditNeighbour { index } => {
            let template = &objects.neighbours[index].template;
            model.edit(template, |it| set_image(it, "app:", fresh));
        }
        Action::ToggleNeighbour { index } => {
            let template = &objects.neighbours[index].template;
            if model
                .create(template, manifests::small_workload(fresh))
                .is_err()
            {
                model.delete(template, Cascade::Background);
            }
        }
        Action::CleanUpJob => {
            if let Some(job) = &objects.job
                && let copy = &job.copies[JOB_CLUSTER]
                && model.get(copy).is_some_and(|it| is_complete(&it["status"]))
            {
                model.delete(copy, Cascade::Background);
                if fleet.sabotage == Sabotage::ForgottenJob {
                    model.edit(&job.works[JOB_CLUSTER], |it| it["status"] = json!({}));
                }
            }
        }
        Action::RecreateJob => {
            if let Some(job) = &objects.job {
                model.delete(&job.template, Cascade::Background);
                fleet.create(&job.template, manifests::job(fresh));
            }
        }
        // These change no server.
        Action::Crash | Action::ExpireWatches | Action::BackUp => {}
    }
}

fn set_image(workload: &mut Value, prefix: &str, version: u64) {
    if let Some(image) = workload.pointer_mut(IMAGE) {
        *image = format!("{prefix}{version}").into();
    }
}

fn toggle_label(object: &mut Value, key: &str) {
    let labels = &mut object["metadata"]["labels"];
    if labels
        .as_object_mut()
        .and_then(|it| it.remove(key))
        .is_none()
    {
        labels[key] = "true".into();
    }
}

/// `kubectl delete` waits for the object to be gone, and so for the garbage collector.
fn recreate(fleet: &mut Fleet, cascade: Cascade) {
    let template = fleet.objects.web.template.clone();
    fleet.model.delete(&template, cascade);
    while fleet.template().is_some() {
        let is_in_the_way = |chore: &Chore| match chore {
            Chore::RemoveFinalizer(at, _) => at.site == Site::Hub,
            other => matches!(other, Chore::Orphan(_)),
        };
        let chore = chores(fleet).into_iter().find(is_in_the_way);
        // This user does not wait for the copies, and deletes it again in the background.
        let give_up = || Chore::RemoveFinalizer(template.clone(), FOREGROUND);
        do_chore(fleet, chore.unwrap_or_else(give_up));
    }
    fleet.create(
        &template,
        manifests::web(&fleet.setup, fleet.model.version()),
    );
}

fn place(fleet: &mut Fleet, weights: Weights) {
    let objects = fleet.objects.clone();
    let kind = &objects.web.template.kind;
    let mut spec = manifests::policy(&fleet.setup, kind, weights, fleet.sabotage);
    fleet.weights = weights;
    if fleet.get(&objects.policy).is_some() {
        let placement = spec["placement"].take();
        (fleet.model).edit(&objects.policy, |it| it["spec"]["placement"] = placement);
    } else {
        spec["flotilla"]["rollout"] = rollout(fleet);
        fleet.create(&objects.policy, json!({"spec": spec}));
    }
}

fn rollout(fleet: &Fleet) -> Value {
    let stages = fleet.setup.stages.filter(|_| fleet.has_stages);
    stages.map_or(Value::Null, |it| manifests::rollout(it, fleet.sabotage))
}

fn confirm(fleet: &mut Fleet, cluster: usize) {
    for mut work in Vec::from_iter(fleet.works(cluster)) {
        if let Some(mark) = work.mark().filter(Removal::awaits_confirmation) {
            let brake = Brake::Confirmed;
            work.set_removal(Some(&Removal { brake, ..mark }));
            let annotations = json!(work.metadata.annotations);
            (fleet.model).edit(&Target::of(&work), |it| {
                it["metadata"]["annotations"] = annotations
            });
        }
    }
}

/// `flotilla resume --accept-hub-version`. False if nothing is ahead of the hub.
pub(crate) fn accept_the_hubs_version(fleet: &mut Fleet) -> bool {
    let mut ahead = Vec::new();
    for (index, at) in fleet.objects.clusters.iter().enumerate() {
        let stamp =
            |work: flotilla_api::Work| Some((Target::of(&work), work.report()?.ahead.clone()?));
        ahead.extend(fleet.works(index).filter_map(stamp));
        let cluster = fleet.get(at).and_then(|it| Cluster::deserialize(it).ok());
        let epoch = cluster.and_then(|it| it.record()?.member_epoch);
        ahead.extend(epoch.map(|epoch| (at.clone(), epoch.to_string())));
    }
    for (at, seen) in &ahead {
        (fleet.model).edit(at, |it| {
            it["metadata"]["annotations"][keys::ACCEPTED] = json!(seen)
        });
    }
    !ahead.is_empty()
}

fn act_on_rollout(fleet: &mut Fleet, action: RolloutAction) {
    let (objects, fresh) = (fleet.objects.clone(), fleet.model.version());
    let (web, model) = (&objects.web, &mut fleet.model);
    match action {
        RolloutAction::BadImage => model.edit(&web.template, |it| set_image(it, BAD, fresh)),
        RolloutAction::BadSuccessor => unreachable!("it is carried out as two actions"),
        RolloutAction::NewSetting => model.edit(&objects.dependency.template, |it| {
            it["data"]["key"] = format!("v{fresh}").into();
        }),
        RolloutAction::NewOverride => {
            let spec = manifests::label_override(&web.template.kind, &format!("v{fresh}"));
            if model
                .create(&objects.override_policy, json!({"spec": spec}))
                .is_err()
            {
                model.edit(&objects.override_policy, |it| it["spec"] = spec);
            }
        }
        RolloutAction::EraseProgress => model.edit(&web.binding, |it| {
            if let Some(status) = it.get_mut("status").and_then(Value::as_object_mut) {
                status.remove("rollout");
            }
        }),
        RolloutAction::ToggleStages => {
            fleet.has_stages ^= true;
            let rollout = rollout(fleet);
            (fleet.model).edit(&objects.policy, |it| {
                it["spec"]["flotilla"]["rollout"] = rollout
            });
        }
        RolloutAction::Approve
        | RolloutAction::Pause
        | RolloutAction::Resume
        | RolloutAction::Undo => {
            request(fleet, action);
        }
    }
}

/// What `flotilla rollout` writes.
fn request(fleet: &mut Fleet, action: RolloutAction) {
    let binding = fleet.binding().unwrap_or_default();
    let Some(rollout) = binding.rollout() else {
        return;
    };
    let mut requests = binding.rollout_requests().about(rollout);
    match action {
        RolloutAction::Approve => {
            requests.approved = vec!["main".to_owned()];
            requests.untried |= rollout.is_held_untried();
        }
        RolloutAction::Pause => requests.paused = true,
        RolloutAction::Undo => requests.undo = rollout.good_revisions().next().map(str::to_owned),
        _ => {
            (requests.paused, requests.undo) = (false, None);
            requests.retry = rollout.phase.has_failed();
        }
    }
    fleet.model.edit(&fleet.objects.web.binding, |it| {
        it["metadata"]["annotations"][keys::ROLLOUT] = json!(requests).to_string().into();
    });
}
