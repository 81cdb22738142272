//! Chooses the one policy that a template belongs to.

mod standing;

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{Claim, ObjectId, PolicyMatch, PropagationPolicy, Uid};

pub use standing::{Defeat, Standing, standings};

pub(crate) type Policy = Arc<PropagationPolicy>;

pub(crate) fn claim_by(policy: &PropagationPolicy) -> Claim {
    Claim {
        policy: policy.policy_ref(),
        uid: Uid(policy.metadata.uid.clone().unwrap_or_default()),
    }
}

pub(crate) fn selects(
    policy: &Policy,
    template: &ObjectId,
    labels: &BTreeMap<String, String>,
) -> bool {
    PolicyMatch::of(policy, template, labels).is_some()
}

#[cfg(test)]
mod tests;
