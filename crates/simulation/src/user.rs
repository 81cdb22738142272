//! What the user, and bad luck, do to the world.

use flotilla_api::conditions::whole_seconds;
use flotilla_api::{install, names};
use flotilla_lookup::Hub;
use flotilla_runtime::{Site, Target};
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::history::{Action, CLUSTERS, Weights};
use crate::kinds::{self, CONFIG_MAP, DEFINITION, NAME, NAMESPACE, NAMESPACES};
use crate::server::{Cascade, FOREGROUND, add_finalizer, is_terminating};
use crate::surroundings::readiness;
use crate::world::World;

pub(crate) const HOLD: &str = "example.com/hold";

impl World {
    /// A hub after `init` and `join`.
    pub(crate) fn install(&mut self) {
        for name in install::CRD_NAMES {
            let spec = json!({"group": "flotilla", "names": {"kind": name, "plural": name}, "scope": "Cluster", "versions": []});
            self.put(
                &Target::new(Site::Hub, &DEFINITION, "", name),
                json!({"spec": spec}),
            );
        }
        let homes = CLUSTERS.map(names::execution_namespace);
        for name in homes
            .iter()
            .map(String::as_str)
            .chain(["kube-system", NAMESPACE])
        {
            self.put(&Target::new(Site::Hub, &NAMESPACES, "", name), json!({}));
        }
        self.put(
            &Target::new(Site::Hub, &CONFIG_MAP, Hub::NAMESPACE, Hub::NAME),
            json!({"data": {Hub::ID_KEY: "hub"}}),
        );
        let api = |version, name, kind| json!({"groupVersion": version, "resources": [{"name": name, "kind": kind}]});
        let apis = [
            api("apps/v1", "deployments", "Deployment"),
            api("v1", "configmaps", "ConfigMap"),
        ];
        let status = json!({"conditions": [readiness(true, self.servers.now - SignedDuration::from_hours(1))], "apiEnablements": apis});
        for cluster in 0..CLUSTERS.len() {
            self.put(
                &kinds::cluster(cluster),
                json!({"spec": {"syncMode": "Push"}, "status": status}),
            );
            self.put(
                &Target::new(kinds::member(cluster), &NAMESPACES, "", NAMESPACE),
                json!({}),
            );
        }
        if self.setup.hazards.has_a_broad_policy {
            let mut spec = self.policy([1; 3]);
            spec["resourceSelectors"] = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
            spec["propagateDeps"] = false.into();
            self.put(&kinds::broad_policy(), json!({"spec": spec}));
        }
        if self.setup.has_dependency {
            self.put(
                &kinds::config_map(Site::Hub),
                json!({"data": {"key": "value"}}),
            );
        }
    }

    fn put(&mut self, target: &Target, object: Value) {
        self.servers
            .create(target, object)
            .expect("its name is free");
    }

    pub(crate) fn act(&mut self, action: Action) {
        self.note(|| format!("USER: {action:?}"));
        self.permits.grant(action, &self.servers);
        self.note_in_ledger(action);
        self.forfeit(action);
        let template = kinds::deployment(Site::Hub);
        let copy = |cluster| kinds::deployment(kinds::member(cluster));
        match action {
            Action::Wait { seconds } => {
                self.servers.now += SignedDuration::from_secs(seconds.into())
            }
            Action::Scale(replicas) => self
                .servers
                .edit(&template, |it| it["spec"]["replicas"] = replicas.into()),
            Action::NewImage => self.new_image(),
            Action::Rollout(deed) => self.do_deed(deed),
            Action::Place(weights) => self.place(weights),
            Action::Delete(cascade) => drop(self.servers.delete(&template, cascade)),
            Action::Recreate(cascade) => self.recreate(cascade),
            Action::DeletePolicy => {
                drop(self.servers.delete(&kinds::policy(), Cascade::Background))
            }
            Action::Suspend(on) => self.servers.edit(&kinds::policy(), |it| {
                it["spec"]["suspension"] = json!({"dispatching": on})
            }),
            Action::DeleteBinding => {
                drop(self.servers.delete(&kinds::binding(), Cascade::Background))
            }
            Action::DeleteWork(cluster) => drop(
                self.servers
                    .delete(&kinds::work(&copy(cluster)), Cascade::Background),
            ),
            Action::HoldBinding => self.servers.edit(&kinds::binding(), |binding| {
                if !is_terminating(binding) {
                    add_finalizer(binding, HOLD);
                }
            }),
            Action::EditCopy(cluster) => self.servers.edit(&copy(cluster), |copy| {
                copy["spec"]["template"]["spec"]["containers"][0]["image"] = "edited".into();
                copy["metadata"]["managedFields"][0]["fieldsV1"] = json!({"f:metadata": {}});
            }),
            Action::DeleteCopy(cluster) => {
                self.servers.delete(&copy(cluster), Cascade::Background);
                self.tend_claims(cluster).expect("its data is forfeit");
            }
            Action::ToggleFull(cluster) => self.is_full[cluster] ^= true,
            Action::ToggleDown(cluster) => self.is_down[cluster] ^= true,
            Action::ToggleGateway(cluster) => self.is_garbled[cluster] ^= true,
            Action::ToggleTaint(cluster) => {
                let taint = json!({"key": "evict", "effect": "NoExecute", "timeAdded": whole_seconds(self.servers.now)});
                self.servers.edit(&kinds::cluster(cluster), |it| {
                    let taints = &mut it["spec"]["taints"];
                    *taints = json!(Vec::from_iter(taints[0].is_null().then_some(taint)));
                });
            }
            Action::Confirm(cluster) => drop(self.confirm(cluster)),
            Action::Crash => self.restart_one(),
            Action::Relist => self
                .processes
                .iter_mut()
                .for_each(crate::process::Process::relist),
        }
        self.stop_pods();
    }

    /// `kubectl delete` waits for the object to be gone, and so for the garbage collector.
    fn recreate(&mut self, cascade: Cascade) {
        let template = kinds::deployment(Site::Hub);
        self.servers.delete(&template, cascade);
        while self.servers.get(&template).is_some() {
            use crate::surroundings::Chore::{Finish, Orphan};
            let is_in_the_way = |chore: &_| {
                matches!(
                    chore,
                    Orphan(_)
                        | Finish(
                            Target {
                                site: Site::Hub,
                                ..
                            },
                            _
                        )
                )
            };
            let chore = self.chores().into_iter().find(is_in_the_way);
            // This user does not wait for the copies, and deletes it again in the background.
            self.do_chore(chore.unwrap_or_else(|| Finish(template.clone(), FOREGROUND)));
        }
        let mut container =
            json!({"name": "app", "image": format!("app:{}", self.servers.version)});
        if self.setup.has_dependency {
            container["envFrom"] = json!([{"configMapRef": {"name": NAME}}]);
        }
        let hazards = self.setup.hazards;
        let replicas = if hazards.is_single { 1 } else { 4 };
        let mut spec =
            json!({"replicas": replicas, "template": {"spec": {"containers": [container]}}});
        if self.setup.breaks_first {
            spec["strategy"] = json!({"type": "Recreate"});
        }
        hazards.claims.add_to(&mut spec);
        self.put(&template, json!({"spec": spec}));
    }

    fn place(&mut self, weights: Weights) {
        let mut spec = self.policy(weights);
        self.weights = weights;
        if self.servers.get(&kinds::policy()).is_none() {
            return self.put(&kinds::policy(), json!({"spec": spec}));
        }
        self.servers.edit(&kinds::policy(), |policy| {
            policy["spec"]["placement"] = spec["placement"].take()
        });
    }

    /// The spec of a new policy.
    fn policy(&self, weights: Weights) -> Value {
        let chosen = || {
            CLUSTERS
                .iter()
                .zip(weights)
                .filter(|(_, weight)| *weight > 0)
        };
        let names: Vec<&str> = chosen().map(|(name, _)| *name).chain(["typo"]).collect();
        let rules: Vec<_> = chosen().map(|(name, weight)| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight})).collect();
        let division = json!({"replicaSchedulingType": "Divided", "weightPreference": {"staticWeightList": rules}});
        let placement =
            json!({"clusterAffinity": {"clusterNames": names}, "replicaScheduling": division});
        let order = if self.setup.breaks_first {
            "BreakBeforeMake"
        } else {
            "MakeBeforeBreak"
        };
        let extensions = json!({
            "onRecreate": if self.setup.adopts { "Adopt" } else { "Replace" },
            "move": self.setup.hazards.asks_for_moves.then_some(order),
            "rollout": self.stages(),
        });
        json!({
            "resourceSelectors": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": NAME}],
            "placement": placement, "propagateDeps": true, "conflictResolution": "Overwrite", "flotilla": extensions,
        })
    }
}
