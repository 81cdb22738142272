//! Says whether a rollout governs a template, and reads its revisions if so.

use std::rc::Rc;

use flotilla_api::{
    ClusterRollout, PropagationPolicy, ResourceBinding, RolloutRequests, RolloutStatus,
};
use flotilla_interpreter::runs_again_when_recreated;
use flotilla_runtime::{Unknown, View};

use super::environment::Environment;
use super::inputs::Inputs;
use super::store::Store;
use super::{latest, record};
use crate::copy::Copy;

use crate::manifest::Manifests;

pub enum Staging<'a> {
    /// Every cluster gets the template as it is now.
    Off,
    /// The binding has lost its policy's `rollout` to a client that does not know the field. No
    /// manifest changes until the detector has put it back.
    Interrupted,
    /// The policy has no `rollout` any more. No manifest changes until the progress is erased, or
    /// a `rollout` that came back would send the clusters back to it.
    Ending,
    /// The policy has a `rollout`, or had one whose failure still stands.
    On(Box<Revisions<'a>>),
}

/// A template's revisions, and how far its rollout has come.
pub struct Revisions<'a> {
    pub binding: &'a ResourceBinding,
    pub store: Store<'a>,
    pub requests: RolloutRequests,
    pub first_seen: Environment,
    /// The inputs as they are now, which the store may not have yet.
    pub latest: Rc<Inputs>,
    /// Those of the dependencies that `latest` pins.
    pub dependencies: Vec<Inputs>,
}

impl<'a> Staging<'a> {
    pub fn read(manifests: &Manifests<'a>, view: View<'a>) -> Result<Self, Unknown> {
        let (desired, seen) = (manifests.desired, manifests.desired.seen);
        let Some(binding) = desired.binding else {
            return Ok(Self::Off);
        };
        let is_staged = |copy: &Copy| copy.is_of(desired.template) && copy.own_revision().is_some();
        let was_staged = seen.copies.iter().any(is_staged);
        let store = match Store::open(&seen.id, view) {
            // Only what has had stages depends on the right to read revisions.
            Err(Unknown::Failed(_)) if !binding.is_staged() && !was_staged => return Ok(Self::Off),
            store => store?,
        };
        let saved = store.record.as_ref();
        let recorded = record::status(binding, saved);
        let has_stages = binding.spec.extensions().rollout.is_some();
        if !has_stages {
            if (recorded.is_some() || was_staged) && policy_has_a_rollout(binding, view)? {
                return Ok(Self::Interrupted);
            }
            if !recorded.is_some_and(|it| it.phase.has_failed()) {
                let has_progress = binding.has_a_rollout() || store.has_record();
                return Ok(if has_progress {
                    Self::Ending
                } else {
                    Self::Off
                });
            }
        }
        let mut first_seen = saved.map(|it| it.first_seen.clone()).unwrap_or_default();
        let before = recorded.map(|it| store.get(&it.revision)).transpose()?;

        let (latest, dependencies) = latest::gather(
            manifests,
            &mut first_seen,
            before.flatten().as_deref(),
            view,
        )?;
        let revisions = Revisions {
            binding,
            requests: record::requests(binding, saved),
            store,
            first_seen,
            latest: Rc::new(latest),
            dependencies,
        };
        let is_retried = |status| revisions.requests.clone().about(status).retry;
        let is_on = has_stages
            || (!revisions.status().is_some_and(is_retried) && revisions.repeats_a_failure()?);
        Ok(match is_on {
            true => Self::On(Box::new(revisions)),
            false => Self::Ending,
        })
    }
}

impl Revisions<'_> {
    /// As the binding has it or, if that has lost it, as the store has.
    pub fn status(&self) -> Option<&RolloutStatus> {
        record::status(self.binding, self.store.record.as_ref())
    }

    pub fn get(&self, revision: &str) -> Result<Option<Rc<Inputs>>, Unknown> {
        if revision == self.latest.revision {
            return Ok(Some(Rc::clone(&self.latest)));
        }
        self.store.get(revision)
    }

    /// The inputs that a cluster is due. `None` if there are none that it could be given.
    pub fn due(
        &self,
        entry: &ClusterRollout,
        copy: Option<&Copy>,
    ) -> Result<Option<Rc<Inputs>>, Unknown> {
        // A Job that is made at an earlier revision would do that one's work again.
        let would_run_again = copy.is_none()
            && entry.revision != self.latest.revision
            && runs_again_when_recreated(&self.binding.spec.resource.id());
        Ok(self.get(&entry.revision)?.filter(|_| !would_run_again))
    }

    /// Whether the latest revision still has what the recorded one failed with.
    pub fn repeats_a_failure(&self) -> Result<bool, Unknown> {
        let Some(status) = self.status().filter(|it| it.phase.has_failed()) else {
            return Ok(false);
        };
        let (failed, good) = (&status.revision, &status.stable_revision);
        let (failed, good) = (self.get(failed)?, self.get(good)?);
        Ok(self.latest.revision != status.stable_revision
            && failed.is_some_and(|failed| self.latest.repeats(&failed, good.as_deref())))
    }
}

/// Whether the policy that claims a binding has a `rollout`, whatever the binding says.
pub fn policy_has_a_rollout(binding: &ResourceBinding, view: View<'_>) -> Result<bool, Unknown> {
    let Some(named) = binding.claim().map(|claim| claim.policy) else {
        return Ok(false);
    };
    let policy = (view.spec()).get::<PropagationPolicy>(&named.namespace, &named.name)?;
    let extensions = policy.as_ref().and_then(|it| it.spec.flotilla.as_ref());
    Ok(extensions.is_some_and(|it| it.rollout.is_some()))
}
