//! A template that is to be bound, and the live reads that confirm what the caches say about it.
//!
//! A confirmation that fails has found a cache to be behind. It ends the plan, and that cache wakes
//! the key when it catches up.

use std::sync::Arc;

use flotilla_api::{Claim, ObjectId, Origin, PropagationPolicy, ResourceBinding, Work};
use flotilla_lookup as lookup;
use flotilla_runtime::{Live, Object, Site, Unknown, View};

use crate::Settings;
use crate::policy::{Labels, Policy, claim_by};

/// A template that is not being deleted, and its own binding if it has one.
pub(super) struct Observed<'a> {
    pub(super) settings: &'a Settings,
    pub(super) view: View<'a>,
    pub(super) id: &'a ObjectId,
    pub(super) template: &'a Object,
    pub(super) labels: Labels,
    pub(super) binding: Option<&'a ResourceBinding>,
    /// The policies that may select it.
    pub(super) policies: &'a [Policy],
    /// What runs under its name, if a new binding has to start from that. Otherwise empty.
    pub(super) works: Vec<Arc<Work>>,
}

impl Observed<'_> {
    /// The claim that the binding records.
    pub(super) fn claim(&self) -> Option<Claim> {
        self.binding?.claim()
    }

    /// The origins of those `works` that were built from this very template, and not from an
    /// earlier one of its name. There are some if its binding was deleted.
    pub(super) fn own_origins(&self) -> impl Iterator<Item = &Origin> {
        let origins = self.works.iter().filter_map(|work| work.origin());
        origins.filter(|origin| origin.template.uid == *self.template.uid())
    }

    /// A policy that is missing from the cache may yet exist, or be going with its whole kind.
    pub(super) fn confirm_loss(&self, claim: &Claim) -> Result<(), Unknown> {
        let (namespace, name) = (&claim.policy.namespace, &claim.policy.name);
        let is_it =
            |it: Policy| claim_by(&it) == *claim && it.metadata.deletion_timestamp.is_none();
        if self.view.get(namespace, name)?.is_some_and(is_it) {
            return Ok(());
        }
        require(!self.view.live_get(namespace, name)?.is_some_and(is_it))?;
        self.confirm_installed()
    }

    /// The edit that activates a Lazy policy comes once, and must not be spent on an old version.
    pub(super) fn confirm_latest(&self, policy: &PropagationPolicy) -> Result<(), Unknown> {
        if !policy.spec.is_lazy() {
            return Ok(());
        }
        let name = policy.policy_ref();
        let live: Option<Policy> = self.view.live_get(&name.namespace, &name.name)?;
        require(
            live.is_some_and(|it| it.metadata.uid == policy.metadata.uid && it.spec == policy.spec),
        )
    }

    /// A binding that has lost its owner, or is gone, may be the first sign of a deletion.
    pub(super) fn confirm_alive(&self) -> Result<(), Unknown> {
        let (live, uid) = (
            self.view.live(&self.template.target(&Site::Hub))?,
            self.template.uid(),
        );
        require(matches!(live, Live::Found(it) if it.uid() == uid && !it.is_terminating()))
    }

    /// Policies and scripts also vanish when Flotilla's CRDs are deleted, which must change nothing.
    pub(super) fn confirm_installed(&self) -> Result<(), Unknown> {
        require(lookup::is_installed_live(self.view)?)
    }
}

fn require(proof: bool) -> Result<(), Unknown> {
    if proof { Ok(()) } else { Err(Unknown::Pending) }
}
