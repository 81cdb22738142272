//! Sums of resources, and what a pod requests of its node.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{self as core, PodSpec, ResourceRequirements};
use serde::Deserialize;

use crate::quantity::{self, NANO, ResourceList};

/// Nano-units by resource name.
type Nanos = BTreeMap<String, i128>;

/// An amount of each resource. Every amount is above zero: a resource at zero is absent.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amounts(Nanos);

/// Names the resource whose amount cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the amount of {0} must be a quantity of at least 0, such as 500m or 2Gi")]
pub struct InvalidAmount(pub String);

impl Amounts {
    /// Leaves out what is not a positive quantity.
    pub fn of(list: &ResourceList) -> Self {
        let parsed = list.iter().filter_map(|(name, amount)| {
            Some((name.clone(), quantity::parse_nano(&amount.0).ok()?))
        });
        Self(parsed.filter(|(_, amount)| *amount > 0).collect())
    }

    pub fn to_list(&self) -> ResourceList {
        self.0
            .iter()
            .map(|(name, amount)| (name.clone(), quantity::format_nano(*amount)))
            .collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A pod's requests, and the one of its node's `pods` that it takes.
    pub fn with_pod_slot(mut self) -> Self {
        self.0.insert("pods".into(), NANO);
        self
    }

    /// Adds `other` so many times. A negative count subtracts, down to zero.
    pub fn add(&mut self, other: &Self, times: i128) {
        for (name, amount) in &other.0 {
            match self.get(name).saturating_add(amount.saturating_mul(times)) {
                ..=0 => self.0.remove(name),
                sum => self.0.insert(name.clone(), sum),
            };
        }
    }

    /// Keeps only as much of each resource as `other` has too.
    pub fn lower_to(&mut self, other: &Self) {
        self.0.retain(|name, amount| {
            *amount = other.get(name).min(*amount);
            *amount > 0
        });
    }

    /// How many times `request` fits.
    pub fn fits(&self, request: &Self) -> i128 {
        let fits = request.0.iter().map(|(name, each)| self.get(name) / each);
        fits.min().unwrap_or(i128::MAX)
    }

    /// Each amount rounded down to its leading `bits`, and to no fewer than one.
    pub fn rounded(&self, bits: u32) -> Self {
        let round = |(name, amount): (&String, &i128)| {
            let dropped = (i128::BITS - amount.leading_zeros()).saturating_sub(bits.max(1));
            (name.clone(), amount >> dropped << dropped)
        };
        Self(self.0.iter().map(round).collect())
    }

    fn get(&self, name: &str) -> i128 {
        self.0.get(name).copied().unwrap_or(0)
    }
}

/// Reads how much of a resource is requested, in nano-units.
pub fn parse_amount(resource: &str, text: &str) -> Result<i128, InvalidAmount> {
    let nano = quantity::parse_nano(text).ok().filter(|nano| *nano >= 0);
    nano.ok_or_else(|| InvalidAmount(resource.to_owned()))
}

/// The parts of a pod's spec that say where it runs and what it takes there. It decodes much
/// faster than a whole [`PodSpec`], which matters to whoever watches every pod of a cluster.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodResources {
    pub node_name: Option<String>,
    containers: Option<Vec<Container>>,
    init_containers: Option<Vec<Container>>,
    resources: Option<ResourceRequirements>,
    overhead: Option<ResourceList>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    resources: Option<ResourceRequirements>,
    restart_policy: Option<String>,
}

impl From<&PodSpec> for PodResources {
    fn from(pod: &PodSpec) -> Self {
        let slim = |all: &Vec<core::Container>| {
            let slim = all.iter().map(|container| Container {
                resources: container.resources.clone(),
                restart_policy: container.restart_policy.clone(),
            });
            slim.collect()
        };
        Self {
            node_name: pod.node_name.clone(),
            containers: Some(slim(&pod.containers)),
            init_containers: pod.init_containers.as_ref().map(slim),
            resources: pod.resources.clone(),
            overhead: pod.overhead.clone(),
        }
    }
}

impl PodResources {
    /// The most that the pod needs at once, as `PodRequests` in Kubernetes' `component-helpers`
    /// counts it. An API server fills in missing requests from limits only in a Pod, not in a
    /// pod template, so that is done here too.
    pub fn requests(&self) -> Result<Amounts, InvalidAmount> {
        let mut total = self.requests_of_containers()?;
        if let Some(pod_level) = &self.resources {
            for (name, limit) in parse(&pod_level.limits)? {
                // Huge pages cannot be overcommitted, so their request is always the limit.
                if name.starts_with("hugepages-") || !total.contains_key(&name) {
                    total.insert(name, limit);
                }
            }
            total.extend(parse(&pod_level.requests)?);
        }
        merge(&mut total, &parse(&self.overhead)?, i128::saturating_add);
        total.retain(|_, amount| *amount > 0);
        Ok(Amounts(total))
    }

    /// Init containers run one at a time, but a sidecar stays beside all that start after it.
    fn requests_of_containers(&self) -> Result<Nanos, InvalidAmount> {
        let (mut running, mut peak) = (Nanos::new(), Nanos::new());
        for init in self.init_containers.iter().flatten() {
            let mut during = init.requests()?;
            merge(&mut during, &running, i128::saturating_add);
            merge(&mut peak, &during, i128::max);
            if init.restart_policy.as_deref() == Some("Always") {
                running = during;
            }
        }
        for container in self.containers.iter().flatten() {
            merge(&mut running, &container.requests()?, i128::saturating_add);
        }
        merge(&mut peak, &running, i128::max);
        Ok(peak)
    }
}

impl Container {
    /// A limit stands in for a missing request, but not for a request of zero.
    fn requests(&self) -> Result<Nanos, InvalidAmount> {
        let Some(resources) = &self.resources else {
            return Ok(Nanos::new());
        };
        let mut requests = parse(&resources.limits)?;
        requests.extend(parse(&resources.requests)?);
        Ok(requests)
    }
}

fn parse(list: &Option<ResourceList>) -> Result<Nanos, InvalidAmount> {
    let entries = list.iter().flatten();
    entries
        .map(|(name, amount)| Ok((name.clone(), parse_amount(name, &amount.0)?)))
        .collect()
}

fn merge(total: &mut Nanos, other: &Nanos, rule: fn(i128, i128) -> i128) {
    for (name, amount) in other {
        let own = total.entry(name.clone()).or_default();
        *own = rule(*own, *amount);
    }
}
