//! One binding and its clusters, which a test changes between decisions.

use std::sync::Arc;

use flotilla_api::{Cluster, ResourceBinding, ScheduleFailure, Time, conditions};
use flotilla_scheduler::{CopyPhase, CopyReport, Inputs, Outcome, Reservations, decide};
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Template UIDs whose ties go to the first name, and to the last.
pub(crate) const ASCENDING: &str = "00000000-0000-0000-0000-000000000001";
pub(crate) const DESCENDING: &str = "00000000-0000-0000-0000-000000000000";
pub(crate) const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

pub(crate) fn typed<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).expect("the JSON fits the type")
}

pub(crate) fn even() -> Value {
    json!({"replicaScheduling": {}})
}

pub(crate) fn weighted(weights: &[(&str, i64)]) -> Value {
    let rule = |(name, weight): &(&str, i64)| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight});
    let rules: Vec<_> = weights.iter().map(rule).collect();
    json!({"replicaScheduling": {"weightPreference": {"staticWeightList": rules}}})
}

pub(crate) fn dynamic() -> Value {
    json!({"replicaScheduling": {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}})
}

pub(crate) fn aggregated() -> Value {
    json!({"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}})
}

pub(crate) fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

pub(crate) fn spread(placement: Value, constraints: &[(&str, i64, i64)]) -> Value {
    let constraint = |(by, min, max): &(&str, i64, i64)| {
        let key = if by.contains('/') {
            "spreadByLabel"
        } else {
            "spreadByField"
        };
        json!({key: by, "minGroups": min, "maxGroups": max})
    };
    with(
        placement,
        "spreadConstraints",
        constraints.iter().map(constraint).collect(),
    )
}

/// Terms named after their clusters, one letter for each.
pub(crate) fn terms(placement: Value, terms: &[&str]) -> Value {
    let term = |names: &&str| json!({"affinityName": names, "clusterNames": names.chars().collect::<Vec<_>>()});
    with(
        placement,
        "clusterAffinities",
        terms.iter().map(term).collect(),
    )
}

/// Reads `A1 B2`.
pub(crate) fn pairs(text: &str) -> impl Iterator<Item = (&str, i32)> {
    text.split_whitespace().map(|word| {
        (
            &word[..1],
            word[1..].parse().expect("a number after the letter"),
        )
    })
}

pub(crate) fn cluster_json(name: &str, cpus: i32) -> Value {
    let since = START - SignedDuration::from_hours(1);
    json!({
        "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster",
        "metadata": {"name": name},
        "spec": {"syncMode": "Push"},
        "status": {
            "conditions": [{"type": "Ready", "status": "True", "reason": "", "message": "", "lastTransitionTime": since}],
            "apiEnablements": [{"groupVersion": "apps/v1", "resources": [{"name": "deployments", "kind": "Deployment"}]}],
            "flotilla": {"freeRoomAt": since, "freeRoom": [{"count": 1, "free": {"cpu": cpus.to_string(), "pods": "1G"}}]},
        },
    })
}

/// A claimed binding of a Deployment whose replicas request one CPU.
pub(crate) fn binding_json(name: &str, replicas: i32, placement: Value) -> Value {
    json!({
        "apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding",
        "metadata": {"namespace": "shop", "name": name, "labels": {"binding.karmada.io/managed-by": "test"}},
        "spec": {
            "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": name, "uid": ASCENDING},
            "replicas": replicas,
            "replicaRequirements": {"resourceRequest": {"cpu": "1"}},
            "placement": placement,
        },
    })
}

#[derive(Clone, Debug)]
pub(crate) struct World {
    pub(crate) inputs: Inputs,
}

impl World {
    /// `clusters` gives the free CPUs of each, as in `A4 B8`.
    pub(crate) fn new(replicas: i32, placement: Value, clusters: &str) -> Self {
        let binding = Arc::new(typed(binding_json("web", replicas, placement)));
        let mut world = Self {
            inputs: Inputs {
                binding,
                now: START,
                ..Inputs::default()
            },
        };
        world.join(clusters);
        world
    }

    pub(crate) fn join(&mut self, clusters: &str) -> &mut Self {
        self.inputs
            .clusters
            .extend(pairs(clusters).map(|(name, cpus)| Arc::new(typed(cluster_json(name, cpus)))));
        self
    }

    pub(crate) fn binding(&mut self) -> &mut ResourceBinding {
        Arc::make_mut(&mut self.inputs.binding)
    }

    /// Sets one field of the binding's spec.
    pub(crate) fn set(&mut self, field: &str, value: Value) -> &mut Self {
        self.binding().spec = typed(with(json!(self.inputs.binding.spec), field, value));
        self
    }

    pub(crate) fn scale(&mut self, replicas: i32) -> &mut Self {
        self.set("replicas", replicas.into())
    }

    pub(crate) fn running(&mut self, shares: &str) -> &mut Self {
        self.set(
            "clusters",
            pairs(shares)
                .map(|(name, replicas)| json!({"name": name, "replicas": replicas}))
                .collect(),
        )
    }

    pub(crate) fn rebalance(&mut self) -> &mut Self {
        self.binding().spec.reschedule_triggered_at = Some(Time(self.inputs.now));
        self
    }

    pub(crate) fn cluster(&mut self, name: &str) -> &mut Cluster {
        let found = self
            .inputs
            .clusters
            .iter_mut()
            .find(|cluster| cluster.name() == name);
        Arc::make_mut(found.expect("the cluster has joined"))
    }

    pub(crate) fn nodes(&mut self, name: &str, groups: Value) -> &mut Self {
        let record = self
            .cluster(name)
            .status
            .get_or_insert_default()
            .flotilla
            .get_or_insert_default();
        record.free_room = typed(groups);
        self
    }

    pub(crate) fn free(&mut self, clusters: &str) -> &mut Self {
        for (name, cpus) in pairs(clusters) {
            self.nodes(
                name,
                json!([{"count": 1, "free": {"cpu": cpus.to_string(), "pods": "1G"}}]),
            );
        }
        self
    }

    /// `regions` names the clusters of each region, as in `["AB", "C"]`.
    pub(crate) fn regions(&mut self, regions: &[&str]) -> &mut Self {
        for (number, names) in regions.iter().enumerate() {
            for name in names.chars() {
                self.cluster(&name.to_string()).spec.region = format!("r{number}");
            }
        }
        self
    }

    pub(crate) fn ready(&mut self, name: &str, ready: bool) -> &mut Self {
        let now = self.inputs.now;
        let status = self.cluster(name).status.get_or_insert_default();
        conditions::Writer::new(&mut status.conditions, None, now).set(
            "Ready",
            ready,
            "".into(),
            "",
        );
        self
    }

    pub(crate) fn taint(&mut self, name: &str, effect: &str) -> &mut Self {
        let taint = typed(json!({"key": "upkeep", "effect": effect, "timeAdded": self.inputs.now}));
        self.cluster(name).spec.taints = vec![taint];
        self
    }

    pub(crate) fn untaint(&mut self, name: &str) -> &mut Self {
        self.cluster(name).spec.taints.clear();
        self
    }

    pub(crate) fn copy(&mut self, name: &str) -> &mut CopyReport {
        self.inputs.copies.entry(name.to_owned()).or_default()
    }

    pub(crate) fn report(&mut self, name: &str, state: CopyPhase) -> &mut Self {
        self.copy(name).phase = state;
        self
    }

    pub(crate) fn wait(&mut self, seconds: i64) -> &mut Self {
        self.inputs.now += SignedDuration::from_secs(seconds);
        self
    }

    /// Decides, stores the outcome and gives each target a Work. Deciding again must change nothing.
    #[track_caller]
    pub(crate) fn decide(&mut self) -> Outcome {
        let outcome = decide(&self.inputs);
        *self.binding() = outcome.applied_to(&self.inputs.binding);
        assert!(self.inputs.binding.is_decided());
        let Inputs {
            binding,
            clusters,
            now,
            ..
        } = &self.inputs;
        let reservations = Reservations::of([&**binding], clusters, *now);
        let again = decide(&Inputs {
            reservations,
            ..self.inputs.clone()
        });
        assert_eq!(
            (shares(&again), &again.tasks, &again.decision),
            (shares(&outcome), &outcome.tasks, &outcome.decision),
            "deciding again changed something"
        );
        for target in &outcome.clusters {
            self.copy(&target.name);
        }
        outcome
    }

    /// Decides, and expects these shares and no failure.
    #[track_caller]
    pub(crate) fn check(&mut self, expected: &str) -> Outcome {
        let outcome = self.decide();
        assert_eq!(
            (shares(&outcome).as_str(), &outcome.decision.failure),
            (expected, &None)
        );
        outcome
    }

    /// Decides, expects these shares and this failure, and returns its message.
    #[track_caller]
    pub(crate) fn check_fails(&mut self, expected: &str, reason: ScheduleFailure) -> String {
        let outcome = self.decide();
        assert_eq!(shares(&outcome), expected);
        let failure = outcome.decision.failure.expect("scheduling fails");
        assert_eq!(failure.reason, reason, "{}", failure.message);
        failure.message
    }
}

pub(crate) fn shares(outcome: &Outcome) -> String {
    let words: Vec<_> = outcome
        .clusters
        .iter()
        .map(|it| format!("{}{}", it.name, it.replicas))
        .collect();
    words.join(" ")
}
