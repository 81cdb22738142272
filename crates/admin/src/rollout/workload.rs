//! A template and its binding, as the hub has them now.

use anyhow::{Result, bail};
use flotilla_api::{ResourceBinding, Revision, RolloutPhase, RolloutStatus};
use flotilla_client::{Connection, Target};
use serde_json::Value;

use crate::{bindings, objects};

pub(super) struct Workload {
    pub(super) template: Value,
    pub(super) binding: ResourceBinding,
}

impl Workload {
    /// `None` if the template has no binding.
    pub(super) async fn read(hub: &Connection, at: &Target) -> Result<Option<Self>> {
        let (id, mut at) = (at.id(), at.clone());
        let binding = bindings::of(hub, &id).await?;
        // A revision is that of the template in the version that its binding names.
        if let Some(binding) = &binding {
            at.kind = at.kind.in_version(&binding.spec.resource.api_version);
        }
        let Some(template) = objects::find(hub, &at).await? else {
            bail!("the hub has no {id}: check the name, and the namespace (-n)");
        };
        let is_for_it = |binding: &ResourceBinding| {
            let named = &binding.spec.resource.uid;
            named.is_empty() || named == template.uid()
        };
        let (binding, template) = (binding.filter(is_for_it), template.value()?);
        Ok(binding.map(|binding| Self { template, binding }))
    }

    /// Fails unless the template has a binding.
    pub(super) async fn bound(hub: &Connection, at: &Target) -> Result<Self> {
        let workload = Self::read(hub, at).await?;
        workload.ok_or_else(|| bindings::missing(&at.id()))
    }

    /// Fails unless the template is placed by a policy that has a `rollout`.
    pub(super) async fn staged(hub: &Connection, at: &Target) -> Result<Self> {
        let workload = Self::bound(hub, at).await?;
        let spec = &workload.binding.spec;
        let parent = spec.required_by.first();
        match parent.filter(|_| spec.placement.is_none()) {
            _ if workload.binding.is_staged() => Ok(workload),
            Some(parent) => bail!(
                "{at} has no rollout of its own: name the workload that needs it, whose binding is {}",
                parent.name
            ),
            None => bail!("{at} has no stages: add spec.flotilla.rollout to its policy"),
        }
    }

    /// The rollout, once the controller has answered the latest edit and the latest request.
    pub(super) fn rollout(&self) -> Option<&RolloutStatus> {
        let rollout = self.binding.rollout()?;
        let requests = self.binding.rollout_requests().about(rollout);
        let is_undoing = requests.undo.is_some_and(|to| {
            let is_there =
                rollout.phase == RolloutPhase::RolledBack && rollout.stable_revision == to;
            !is_there && rollout.good_revisions().any(|good| good == to)
        });
        let is_retrying = requests.retry && rollout.phase.has_failed();
        let is_current = rollout.template == Revision::of(&self.template);
        (is_current && !is_undoing && !is_retrying).then_some(rollout)
    }
}
