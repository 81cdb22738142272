//! What Kubernetes itself does, one step at a time: garbage collection, and running pods.

use flotilla_api::ResourceBinding;
use flotilla_runtime::{Site, Target, Typed};
use serde_json::{Value, json};

use crate::history::CLUSTERS;
use crate::server::{Cascade, FOREGROUND, ORPHAN, finalizers, is_terminating, remove_finalizer};
use crate::world::World;
use crate::{Sabotage, kinds};

#[derive(Clone, Debug)]
pub(crate) enum Chore {
    Collect(Target),
    Orphan(Target),
    Finish(Target, &'static str),
    RunPods(usize),
    /// The member's deployment controller reports before any pod is ready.
    Boast(usize),
    PublishReadiness(usize),
}

impl World {
    pub(crate) fn chores(&self) -> Vec<Chore> {
        let mut chores = self.garbage();
        for cluster in 0..CLUSTERS.len() {
            let published = self
                .servers
                .get(&kinds::cluster(cluster))
                .map(|it| &it["status"]["conditions"][0]["status"]);
            if published.is_some_and(|ready| (ready == "True") == self.is_down[cluster]) {
                chores.push(Chore::PublishReadiness(cluster));
            }
            let at = kinds::deployment(kinds::member(cluster));
            match self.servers.get(&at) {
                Some(copy) if is_terminating(copy) => chores.push(Chore::Finish(at, FOREGROUND)),
                Some(copy)
                    if self.sabotage == Sabotage::FalseHealth
                        && copy["status"] != status(copy, replicas(copy)) =>
                {
                    chores.push(Chore::Boast(cluster));
                }
                Some(copy) if self.pods[cluster] != self.possible(cluster, copy) => {
                    chores.push(Chore::RunPods(cluster))
                }
                Some(copy)
                    if self.sabotage != Sabotage::FalseHealth
                        && copy["status"] != status(copy, self.pods[cluster]) =>
                {
                    chores.push(Chore::RunPods(cluster));
                }
                _ => {}
            }
        }
        chores
    }

    fn garbage(&self) -> Vec<Chore> {
        let (mut chores, at) = (Vec::new(), kinds::deployment(Site::Hub));
        let template = self.servers.get(&at);
        let held_by = template.map(finalizers).unwrap_or_default();
        let mut has_dependents = false;
        for (target, binding) in self
            .servers
            .list(&Site::Hub, ResourceBinding::kind_in(kinds::NAMESPACE))
        {
            let owner = &binding.value["metadata"]["ownerReferences"][0];
            let is_owned =
                template.is_some_and(|template| template["metadata"]["uid"] == owner["uid"]);
            has_dependents |=
                is_owned && held_by.contains(&FOREGROUND) && owner["blockOwnerDeletion"] == true;
            if is_owned && held_by.contains(&ORPHAN) {
                has_dependents = true;
                chores.push(Chore::Orphan(target.clone()));
            } else if owner["kind"] == "Deployment"
                && (!is_owned || held_by.contains(&FOREGROUND))
                && !is_terminating(&binding.value)
            {
                chores.push(Chore::Collect(target.clone()));
            }
        }
        let finishing = [FOREGROUND, ORPHAN]
            .into_iter()
            .filter(|name| held_by.contains(name) && !has_dependents);
        chores.extend(finishing.map(|name| Chore::Finish(at.clone(), name)));
        chores
    }

    /// How many of a copy's pods can be ready.
    fn possible(&self, cluster: usize, copy: &Value) -> i64 {
        if self.is_full[cluster] {
            replicas(copy).min(self.pods[cluster])
        } else {
            replicas(copy)
        }
    }

    pub(crate) fn do_chore(&mut self, chore: Chore) {
        self.note(|| match &chore {
            Chore::Collect(target) => format!("kubernetes: collect {target}"),
            Chore::Orphan(target) => format!("kubernetes: orphan {target}"),
            Chore::Finish(target, finalizer) => {
                format!("kubernetes: remove {finalizer} from {target}")
            }
            other => format!("kubernetes: {other:?}"),
        });
        match chore {
            Chore::Collect(binding) => drop(self.servers.delete(&binding, Cascade::Background)),
            Chore::Orphan(binding) => self.servers.edit(&binding, |binding| {
                binding["metadata"]["ownerReferences"] = json!([])
            }),
            Chore::Finish(target, finalizer) => self
                .servers
                .edit(&target, |object| remove_finalizer(object, finalizer)),
            Chore::RunPods(cluster) | Chore::Boast(cluster) => {
                let at = kinds::deployment(kinds::member(cluster));
                let Some(copy) = self.servers.get(&at) else {
                    return;
                };
                if matches!(chore, Chore::RunPods(_)) {
                    self.pods[cluster] = self.possible(cluster, copy);
                }
                let told = if self.sabotage == Sabotage::FalseHealth {
                    replicas(copy)
                } else {
                    self.pods[cluster]
                };
                self.servers
                    .edit(&at, |copy| copy["status"] = status(copy, told));
            }
            Chore::PublishReadiness(cluster) => {
                let ready = readiness(!self.is_down[cluster], self.servers.now);
                self.servers.edit(&kinds::cluster(cluster), |cluster| {
                    cluster["status"]["conditions"][0] = ready
                });
            }
        }
    }

    /// Pods stop as soon as their Deployment shrinks or goes.
    pub(crate) fn stop_pods(&mut self) {
        for cluster in 0..CLUSTERS.len() {
            let copy = self
                .servers
                .get(&kinds::deployment(kinds::member(cluster)))
                .filter(|copy| !is_terminating(copy));
            self.pods[cluster] = self.pods[cluster].min(copy.map_or(0, replicas));
        }
    }
}

pub(crate) fn replicas(deployment: &Value) -> i64 {
    deployment["spec"]["replicas"].as_i64().unwrap_or_default()
}

fn status(copy: &Value, ready: i64) -> Value {
    let (wanted, generation) = (replicas(copy), &copy["metadata"]["generation"]);
    // The pods from before a bad image go on serving, beside one that never starts.
    let surge = i64::from(crate::rollouts::is_stuck(copy));
    json!({"observedGeneration": generation, "replicas": wanted + surge, "updatedReplicas": wanted, "readyReplicas": ready, "availableReplicas": ready})
}

pub(crate) fn readiness(is_ready: bool, now: jiff::Timestamp) -> Value {
    let (status, since) = (
        if is_ready { "True" } else { "False" },
        flotilla_api::conditions::whole_seconds(now),
    );
    json!({"type": "Ready", "status": status, "reason": "Probed", "message": "", "lastTransitionTime": since})
}
