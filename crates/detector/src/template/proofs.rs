//! Proofs by a live read. Each that fails has found a cache to be behind, and that cache wakes
//! the key when it catches up.

use flotilla_api::{Claim, PropagationPolicy};
use flotilla_lookup as lookup;
use flotilla_runtime::{Live, Site, Unknown};

use super::bind::Observed;
use crate::claim::{Policy, claim_by};

impl Observed<'_> {
    /// A holder that is missing from the cache may yet exist, or be going with its whole kind.
    pub(super) fn confirm_loss(&self, holder: &Claim) -> Result<(), Unknown> {
        let (namespace, name) = (&holder.policy.namespace, &holder.policy.name);
        let is_holder = |policy: Policy| {
            claim_by(&policy) == *holder && policy.metadata.deletion_timestamp.is_none()
        };
        if self.view.get(namespace, name)?.is_some_and(is_holder) {
            return Ok(());
        }
        require(!self.view.live_get(namespace, name)?.is_some_and(is_holder))?;
        self.confirm_installed()
    }

    /// The edit that activates a Lazy policy comes once, and must not be spent on an old version.
    pub(super) fn confirm_latest(&self, policy: &PropagationPolicy) -> Result<(), Unknown> {
        if !policy.spec.is_lazy() {
            return Ok(());
        }
        let name = policy.policy_ref();
        let live = self
            .view
            .live_get::<PropagationPolicy>(&name.namespace, &name.name)?;
        require(live.is_some_and(|live| {
            live.metadata.uid == policy.metadata.uid && live.spec == policy.spec
        }))
    }

    /// A binding that has lost its owner, or is gone, may be the first sign of a deletion.
    pub(super) fn confirm_alive(&self) -> Result<(), Unknown> {
        let live = self.view.live(&self.template.target(&Site::Hub))?;
        require(
            matches!(live, Live::Found(live) if live.uid() == self.template.uid() && !live.is_terminating()),
        )
    }

    pub(super) fn confirm_installed(&self) -> Result<(), Unknown> {
        require(lookup::is_installed_live(self.view)?)
    }
}

fn require(proof: bool) -> Result<(), Unknown> {
    if proof { Ok(()) } else { Err(Unknown::Pending) }
}
