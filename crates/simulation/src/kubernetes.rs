//! What Kubernetes itself does, one step at a time: it collects garbage, runs pods and makes claims.

use flotilla_model::{Cascade, FOREGROUND, ORPHAN, finalizers, is_terminating, remove_finalizer};
use flotilla_runtime::Target;
use serde_json::{Value, json};

use crate::fleet::{Fleet, readiness};
use crate::manifests::{has_a_bad_image, is_complete, replicas};
use crate::objects::{JOB_CLUSTER, NAME, Placed};
use crate::sabotage::Sabotage;
use crate::setup::Claims;

const CONTROLLERS: &str = "kube-controller-manager";
/// No history has more replicas.
pub(crate) const MOST_CLAIMS: usize = 6;

#[derive(Clone, Debug)]
pub(crate) enum Chore {
    /// Deletes a binding whose owner has gone.
    Collect(Target),
    /// Takes the owner reference off a binding.
    Orphan(Target),
    RemoveFinalizer(Target, &'static str),
    /// Starts what pods of `web` it can in a cluster, and reports on them.
    RunWeb(usize),
    RunNeighbour(Target),
    FinishJob(Target),
    PublishReadiness(usize),
}

/// All that Kubernetes could do next.
pub(crate) fn chores(fleet: &Fleet) -> Vec<Chore> {
    let (objects, mut chores) = (&*fleet.objects, Vec::new());
    for placed in objects.workloads() {
        garbage(fleet, placed, &mut chores);
    }
    for (cluster, member) in fleet.members.iter().enumerate() {
        let published = fleet.get(&objects.clusters[cluster]);
        let is_ready = |it: &Value| it["status"]["conditions"][0]["status"] == "True";
        if published.is_some_and(|it| is_ready(it) == member.is_down) {
            chores.push(Chore::PublishReadiness(cluster));
        }
        if let Some(copy) = fleet.living(&objects.web.copies[cluster]) {
            let (real, told) = pods_of_web(fleet, cluster, copy);
            if member.pods != real || !reports(copy, told) {
                chores.push(Chore::RunWeb(cluster));
            }
        }
        let copies = objects.neighbours.iter().map(|it| &it.copies[cluster]);
        let is_behind = |at: &&Target| {
            fleet
                .living(at)
                .is_some_and(|it| !reports(it, replicas(it)))
        };
        chores.extend(copies.filter(is_behind).cloned().map(Chore::RunNeighbour));
    }
    let job = objects.job.iter().map(|job| &job.copies[JOB_CLUSTER]);
    let is_running = |at: &&Target| {
        fleet
            .living(at)
            .is_some_and(|it| !is_complete(&it["status"]))
    };
    chores.extend(job.filter(is_running).cloned().map(Chore::FinishJob));
    chores
}

fn garbage(fleet: &Fleet, placed: &Placed, chores: &mut Vec<Chore>) {
    let template = fleet.get(&placed.template);
    let held_by = template.map(finalizers).unwrap_or_default();
    let mut has_a_dependent = false;
    if let Some(binding) = fleet.get(&placed.binding) {
        let owner = &binding["metadata"]["ownerReferences"][0];
        let is_owned = template.is_some_and(|it| it["metadata"]["uid"] == owner["uid"]);
        let is_awaited = is_owned && held_by.contains(&FOREGROUND);
        has_a_dependent = is_awaited && owner["blockOwnerDeletion"] == true;
        if is_owned && held_by.contains(&ORPHAN) {
            has_a_dependent = true;
            chores.push(Chore::Orphan(placed.binding.clone()));
        } else if owner.is_object() && (!is_owned || is_awaited) && !is_terminating(binding) {
            chores.push(Chore::Collect(placed.binding.clone()));
        }
    }
    for finalizer in [FOREGROUND, ORPHAN] {
        if held_by.contains(&finalizer) && !has_a_dependent {
            chores.push(Chore::RemoveFinalizer(placed.template.clone(), finalizer));
        }
    }
    for copy in &placed.copies {
        if fleet.get(copy).is_some_and(is_terminating) {
            chores.push(Chore::RemoveFinalizer(copy.clone(), FOREGROUND));
        }
    }
}

pub(crate) fn do_chore(fleet: &mut Fleet, chore: Chore) {
    fleet.note(|| match &chore {
        Chore::Collect(at) => format!("kubernetes: collects {at}"),
        Chore::Orphan(at) => format!("kubernetes: orphans {at}"),
        Chore::RemoveFinalizer(at, name) => format!("kubernetes: removes {name} from {at}"),
        Chore::RunNeighbour(at) | Chore::FinishJob(at) => format!("kubernetes: runs {at}"),
        other => format!("kubernetes: {other:?}"),
    });
    let (objects, now) = (fleet.objects.clone(), fleet.model.now);
    match chore {
        Chore::Collect(binding) => fleet.model.delete(&binding, Cascade::Background),
        Chore::Orphan(binding) => {
            edit(fleet, &binding, |it| {
                it["metadata"]["ownerReferences"] = json!([])
            });
        }
        Chore::RemoveFinalizer(at, name) => edit(fleet, &at, |it| remove_finalizer(it, name)),
        Chore::RunWeb(cluster) => {
            let Some(copy) = fleet.copy(cluster) else {
                return;
            };
            let (real, told) = pods_of_web(fleet, cluster, copy);
            fleet.members[cluster].pods = real;
            edit(fleet, &objects.web.copies[cluster], |it| {
                it["status"] = status(it, told)
            });
        }
        Chore::RunNeighbour(at) => edit(fleet, &at, |it| it["status"] = status(it, replicas(it))),
        Chore::FinishJob(at) => {
            let complete = json!([{"type": "Complete", "status": "True"}]);
            edit(fleet, &at, |it| {
                it["status"] = json!({"succeeded": 1, "conditions": complete})
            });
        }
        Chore::PublishReadiness(cluster) => {
            let ready = readiness(!fleet.members[cluster].is_down, now);
            edit(fleet, &objects.clusters[cluster], |it| {
                it["status"]["conditions"][0] = ready
            });
        }
    }
}

fn edit(fleet: &mut Fleet, target: &Target, change: impl FnOnce(&mut Value)) {
    fleet.model.edit_as(CONTROLLERS, target, change);
}

/// How many pods of a copy can be ready, and how many its member then says are.
fn pods_of_web(fleet: &Fleet, cluster: usize, copy: &Value) -> (i64, i64) {
    let (member, wanted) = (fleet.members[cluster], replicas(copy));
    let real = if member.is_full {
        wanted.min(member.pods)
    } else {
        wanted
    };
    match fleet.sabotage {
        Sabotage::FalseHealth => (real, wanted),
        _ => (real, real),
    }
}

fn reports(copy: &Value, ready: i64) -> bool {
    let status = &copy["status"];
    status["observedGeneration"] == copy["metadata"]["generation"]
        && status["readyReplicas"] == ready
}

fn status(copy: &Value, ready: i64) -> Value {
    let (wanted, generation) = (replicas(copy), &copy["metadata"]["generation"]);
    // The pods from before a bad image go on serving, beside one that never starts.
    let surge = i64::from(has_a_bad_image(copy) && wanted > 0);
    json!({"observedGeneration": generation, "replicas": wanted + surge, "updatedReplicas": wanted, "readyReplicas": ready, "availableReplicas": ready})
}

/// What has become of a claim that its pod no longer uses.
pub(crate) enum Unused {
    Deleted,
    LeftBehind,
}

/// Stops the pods that a copy of `web` no longer has, and makes or deletes their claims. Returns
/// the ordinal of each claim that has fallen out of use.
pub(crate) fn follow_copy(fleet: &mut Fleet, cluster: usize) -> Vec<(usize, Unused)> {
    let (objects, claims) = (fleet.objects.clone(), fleet.setup.claims);
    let copy = fleet.living(&objects.web.copies[cluster]);
    let count = copy.map_or(0, replicas);
    let used = match claims {
        Claims::None => 0,
        Claims::Owned => usize::from(copy.is_some()),
        _ => count as usize,
    };
    let is_owned = matches!(claims, Claims::DeletedWithThePod | Claims::Owned);
    let is_deleted = if copy.is_some() {
        claims != Claims::Retained
    } else {
        is_owned
    };
    let owner = copy.filter(|_| is_owned).map(|it| json!({"apiVersion": it["apiVersion"], "kind": it["kind"], "name": NAME, "uid": it["metadata"]["uid"], "controller": true}));
    let member = &mut fleet.members[cluster];
    member.pods = member.pods.min(count);
    let used_before = std::mem::replace(&mut member.claims_used, used);

    let mut unused = Vec::new();
    for ordinal in 0..used.max(used_before) {
        let at = objects.claim(cluster, ordinal);
        let stored = fleet.get(&at);
        let owners = stored.and_then(|it| it["metadata"]["ownerReferences"].as_array());
        let mut owners = owners.cloned().unwrap_or_default();
        // Flotilla adds this owner to make a claim outlive its copy.
        owners.retain(|owner| owner["kind"] == "Namespace");
        if ordinal < used {
            if stored.is_none() {
                fleet.create(&at, json!({}));
            }
            owners.splice(..0, owner.clone());
            edit(fleet, &at, |it| {
                it["metadata"]["ownerReferences"] = owners.into()
            });
        } else if is_deleted && owners.is_empty() {
            fleet.model.delete(&at, Cascade::Background);
            unused.push((ordinal, Unused::Deleted));
        } else {
            unused.push((ordinal, Unused::LeftBehind));
        }
    }
    unused
}
