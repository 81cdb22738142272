//! What one pod asks of a node, in a form that is quick to compare with thousands of nodes.

use flotilla_api::{NodeClaim, Quantity, ReplicaRequirements, quantity};

const PODS: &str = "pods";

#[derive(Clone)]
pub(super) struct Pod<'a> {
    /// In thousandths, and all above 0. One of them is its slot among the node's `pods`.
    pub(super) requests: Vec<(&'a str, i64)>,
    pub(super) claim: Option<&'a NodeClaim>,
}

impl<'a> Pod<'a> {
    pub(super) fn new(requirements: Option<&'a ReplicaRequirements>) -> Self {
        let requests = (requirements.into_iter().flat_map(|it| &it.resource_request))
            .map(|(name, amount)| (name.as_str(), thousandths(amount)))
            .filter(|(name, amount)| *amount > 0 && *name != PODS)
            .chain([(PODS, 1000)]);
        Self {
            requests: requests.collect(),
            claim: requirements.and_then(|all| all.node_claim.as_ref()),
        }
    }

    /// How many of it fit on a node that has these amounts free.
    pub(super) fn fit(&self, free: impl Fn(&str) -> i64) -> i64 {
        let fits = (self.requests.iter()).map(|(name, each)| free(name).max(0) / each);
        fits.min().unwrap_or(0)
    }
}

/// An amount that is not a quantity counts as none.
pub(super) fn thousandths(Quantity(text): &Quantity) -> i64 {
    let milli = quantity::parse_milli(text).unwrap_or(0).max(0);
    i64::try_from(milli).unwrap_or(i64::MAX)
}
