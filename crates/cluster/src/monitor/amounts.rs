//! Sums of resources, and what a pod asks of its node.

use std::collections::BTreeMap;

use flotilla_api::{ResourceList, quantity};
use serde::Deserialize;

/// Milli-units by resource name. A resource that is absent is at zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Amounts(BTreeMap<String, i128>);

impl Amounts {
    /// Leaves out what is not a positive quantity.
    pub(super) fn of(list: &ResourceList) -> Self {
        let parsed = list
            .iter()
            .filter_map(|(name, amount)| Some((name, quantity::parse_milli(&amount.0).ok()?)));
        Self(
            parsed
                .filter(|(_, amount)| *amount > 0)
                .map(|(name, amount)| (name.clone(), amount))
                .collect(),
        )
    }

    pub(super) fn to_list(&self) -> ResourceList {
        self.0
            .iter()
            .map(|(name, amount)| (name.clone(), quantity::format_milli(*amount)))
            .collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds `other` so many times. A negative count subtracts, down to zero.
    pub(super) fn add(&mut self, other: &Self, times: i128) {
        self.combine(other, |own, other| {
            own.saturating_add(other.saturating_mul(times))
        });
    }

    /// Keeps only as much of each resource as `other` has too.
    pub(super) fn lower_to(&mut self, other: &Self) {
        self.0.retain(|name, amount| {
            *amount = other.get(name).min(*amount);
            *amount > 0
        });
    }

    /// How many times `request` fits.
    pub(super) fn fits(&self, request: &Self) -> i128 {
        request
            .0
            .iter()
            .filter_map(|(name, amount)| self.get(name).checked_div(*amount))
            .min()
            .unwrap_or(i128::MAX)
    }

    /// Each amount rounded down to its leading `bits`.
    pub(super) fn rounded(&self, bits: u32) -> Self {
        let round = |amount: i128| {
            let dropped = (i128::BITS - amount.leading_zeros()).saturating_sub(bits);
            amount >> dropped << dropped
        };
        Self(
            self.0
                .iter()
                .map(|(name, amount)| (name.clone(), round(*amount)))
                .collect(),
        )
    }

    fn get(&self, name: &str) -> i128 {
        self.0.get(name).copied().unwrap_or(0)
    }

    fn combine(&mut self, other: &Self, rule: impl Fn(i128, i128) -> i128) {
        for (name, amount) in &other.0 {
            match rule(self.get(name), *amount) {
                ..=0 => self.0.remove(name),
                combined => self.0.insert(name.clone(), combined),
            };
        }
    }
}

/// The parts of a pod's spec that say where it runs and what it takes there.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub(super) node_name: String,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Resources,
    overhead: ResourceList,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Resources,
    restart_policy: String,
}

/// The API server has already filled in a missing request from its limit.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: ResourceList,
}

impl PodSpec {
    /// The most that the pod needs at once, as the Kubernetes scheduler counts it, and one pod slot.
    pub(super) fn request(&self) -> Amounts {
        let (mut running, mut peak) = (Amounts::default(), Amounts::default());
        for init in &self.init_containers {
            let mut step = Amounts::of(&init.resources.requests);
            step.add(&running, 1);
            peak.combine(&step, i128::max);
            if init.restart_policy == "Always" {
                running = step;
            }
        }
        for container in &self.containers {
            running.add(&Amounts::of(&container.resources.requests), 1);
        }
        peak.combine(&running, i128::max);
        peak.combine(&Amounts::of(&self.resources.requests), |_, whole_pod| {
            whole_pod
        });
        peak.add(&Amounts::of(&self.overhead), 1);
        peak.0.insert("pods".into(), 1000);
        peak
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn cpu(amount: &str) -> Value {
        json!({"resources": {"requests": {"cpu": amount}}})
    }

    fn check(spec: Value, expected: &str) {
        let request = serde_json::from_value::<PodSpec>(spec).unwrap().request();
        assert_eq!(
            json!(request.to_list()),
            json!({"cpu": expected, "pods": "1"})
        );
    }

    #[test]
    fn a_pod_asks_for_the_most_that_it_needs_at_once() {
        let mut sidecar = cpu("1");
        sidecar["restartPolicy"] = "Always".into();
        check(json!({"containers": [cpu("1"), cpu("500m"), {}]}), "1500m");
        check(
            json!({"containers": [cpu("1")], "initContainers": [cpu("3"), cpu("2")]}),
            "3",
        );
        check(
            json!({"containers": [cpu("1")], "initContainers": [sidecar, cpu("3")]}),
            "4",
        );
        check(
            json!({"containers": [cpu("1")], "initContainers": [sidecar], "overhead": {"cpu": "1"}}),
            "3",
        );
        check(
            json!({"containers": [cpu("1")], "resources": {"requests": {"cpu": "5"}}}),
            "5",
        );
    }
}
