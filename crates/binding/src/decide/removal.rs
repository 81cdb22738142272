//! The reasons for which a copy is to go. Each makes a [`RemovalRequest`], which only the gate can
//! approve.
//!
//! Three more reasons show only in a rendered Work. `placement.rs` finds a copy that an override
//! renames and one that refuses an immutable field, and `gate/shrink.rs` a share that is lowered.

use flotilla_api::{
    Brake, Disposal, Flaps, Hold, PropagationPolicy, Removal, RemovalReason, ResourceBinding, Role,
    Suspension,
};
use flotilla_copies::{Copy, Desired, Observed, dependents_in};
use flotilla_lookup as lookup;
use flotilla_runtime::{Unknown, View};
use serde_json::Value;

use super::moves::Moves;
use super::wait::Wait;
use crate::observe::template::{self, live_binding};
use crate::observe::users;

/// A copy, a positive reason to let it go, and what else is known.
pub(crate) struct RemovalRequest<'a> {
    pub(crate) copy: &'a Copy,
    pub(crate) reason: RemovalReason,
    /// What casts doubt on the reason.
    pub(crate) hold: Option<Hold>,
    /// What must happen first.
    pub(crate) wait: Option<Wait>,
    /// Failover, failback or a drain set it off, and not an edit that may be a mistake.
    pub(crate) is_failover: bool,
    /// How the copy goes, unless the gate finds that it is to be released.
    pub(crate) disposal: Disposal,
    pub(crate) settings: DeleteSettings,
    pub(crate) flaps: Option<Flaps>,
    /// The policy asks for this move, so data does not hold it. The data stays all the same.
    pub(crate) may_leave_data: bool,
    pub(crate) shrinks_to: Option<Remainder>,
    /// The manifest that is to take the copy's place, for its member to try.
    pub(crate) successor: Option<Value>,
}

/// What is left of a copy that only shrinks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Remainder {
    pub(crate) replicas: i32,
    pub(crate) share: Option<i32>,
    /// Set if its pods get other numbers.
    pub(crate) first_ordinal: Option<i64>,
}

/// The policy's `suspension` and `preserveResourcesOnDeletion`, for one copy.
#[derive(Clone, Copy, Default)]
pub(crate) struct DeleteSettings {
    pub(crate) suspended: bool,
    pub(crate) preserved: bool,
}

impl<'a> RemovalRequest<'a> {
    pub(crate) fn new(
        copy: &'a Copy,
        reason: RemovalReason,
        seen: &Observed,
        view: View<'_>,
    ) -> Result<Self, Unknown> {
        Ok(Self {
            copy,
            reason,
            hold: None,
            wait: None,
            is_failover: false,
            disposal: Disposal::Delete,
            settings: DeleteSettings::of(copy, seen, view)?,
            flaps: copy.origin.flaps.clone(),
            may_leave_data: false,
            shrinks_to: None,
            successor: None,
        })
    }

    /// The copy's template was deleted, replaced or orphaned.
    pub(crate) fn for_deleted_template(
        copy: &'a Copy,
        reason: RemovalReason,
        seen: &Observed,
        view: View<'_>,
    ) -> Result<Self, Unknown> {
        let mut request = Self::new(copy, reason, seen, view)?;
        if reason != RemovalReason::TemplateOrphaned {
            request.wait = users::after_deletion(copy, seen, view)?.map(Wait::NeededBy);
        }
        // In one cluster their names keep a StatefulSet's pods from running beside a successor's.
        if seen.id.is("apps", "StatefulSet") || template::is_awaited(copy, seen) {
            request.disposal = Disposal::DeleteAndWait;
        }
        Ok(request)
    }

    /// The placement [leaves the copy's cluster out](is_left_out).
    pub(crate) fn for_move(
        copy: &'a Copy,
        moves: &Moves<'_>,
        view: View<'_>,
    ) -> Result<Self, Unknown> {
        let (&Desired { seen, binding, .. }, cluster) = (moves.desired, &copy.cluster_name);
        let mut users = dependents_in(cluster, seen, view)?;
        users.extend(users::of_companion(copy, moves.desired, view)?);
        let follows_a_failover = (users.iter().filter_map(|user| user.removal()))
            .any(|mark| mark.reason.is_indirect() && mark.brake == Brake::Exempt);
        let decision = binding.and_then(ResourceBinding::decision);
        let is_failover = follows_a_failover
            || decision.is_some_and(|it| it.unbraked.contains(cluster))
            || copy.cluster.as_ref().is_some_and(|it| it.is_draining())
            || moves.eviction(cluster).is_some();
        // An eviction takes no right from a workload that stays behind.
        let grantee = is_failover.then(|| users::of_grant(copy, view));
        let user =
            (users.first().map(|it| users::template_of(it))).or(grantee.transpose()?.flatten());

        let (reason, wait) = match copy.origin.role {
            Role::Required => (RemovalReason::NoLongerNeeded, None),
            _ => (RemovalReason::NoLongerPlaced, moves.wait_to_go(copy)),
        };
        let mut request = Self {
            wait: user.map(Wait::NeededBy).or(wait),
            is_failover,
            may_leave_data: moves.may_leave_data(copy),
            ..Self::new(copy, reason, seen, view)?
        };
        if moves.goes_first(copy) {
            request.disposal = Disposal::DeleteAndWait;
        }
        let preserve_on_move = binding.and_then(|it| it.spec.extensions().preserve_on_move);
        request.settings.preserved &= preserve_on_move != Some(false);
        Ok(request)
    }

    /// For a living template with no known placement. A missing binding proves nothing, but one
    /// that is seen terminating, and that nothing wants, does.
    pub(crate) fn for_deleted_binding(
        copy: &'a Copy,
        seen: &Observed,
        view: View<'_>,
    ) -> Result<Option<Self>, Unknown> {
        let reason = match &copy.mark {
            _ if seen.binding().is_some() || seen.living_template().is_none() => return Ok(None),
            Some(it) if it.approved.is_some() || it.reason == RemovalReason::BindingDeleted => {
                it.reason
            }
            _ if binding_is_unwanted(copy, seen, view)? => RemovalReason::BindingDeleted,
            _ => return Ok(None),
        };
        let users = dependents_in(&copy.cluster_name, seen, view)?;
        Ok(Some(Self {
            wait: (users.first()).map(|it| Wait::NeededBy(users::template_of(it))),
            ..Self::new(copy, reason, seen, view)?
        }))
    }

    /// The mark that the Work has from an earlier request for the same thing.
    pub(crate) fn earlier_mark(&self) -> Option<Removal> {
        self.copy.work.mark().filter(|mark| {
            let remainder = mark.replicas.map(|replicas| Remainder {
                replicas,
                share: mark.share,
                first_ordinal: mark.first_ordinal,
            });
            mark.reason.is_indirect() == self.reason.is_indirect() && remainder == self.shrinks_to
        })
    }
}

/// Whether a copy's absence from the targets is a decision, and not the mere lack of one.
pub(crate) fn is_left_out(copy: &Copy, desired: &Desired<'_>) -> bool {
    let Some(binding) = desired.binding else {
        return true;
    };
    let is_going = copy.removal_is_approved() && copy.work.is_terminating();
    if copy.origin.role == Role::Required || is_going {
        return true;
    }
    let spec = &binding.spec;
    let is_undecided = match spec.placement {
        // The detector made this binding, and has taken its policy away.
        None => binding.revision().is_some(),
        Some(_) => spec.clusters.is_empty() && !binding.is_decided(),
    };
    !(is_undecided || binding.is_released() || binding.holds_without_a_fit())
}

fn binding_is_unwanted(copy: &Copy, seen: &Observed, view: View<'_>) -> Result<bool, Unknown> {
    let is_unwanted = |binding: &ResourceBinding| {
        binding.is_terminating()
            && binding.is_for(&copy.origin.template.uid)
            && binding.claim().is_none()
            && binding.spec.required_by.is_empty()
    };
    let Some(cached) = seen.bindings.first().filter(|it| is_unwanted(it)) else {
        return Ok(false);
    };
    let live = live_binding(cached, view)?;
    Ok(live.is_some_and(|it| is_unwanted(&it)) && lookup::is_installed_live(view)?)
}

impl DeleteSettings {
    /// From the binding; without one, from the policy that the Work names; else from the Work.
    fn of(copy: &Copy, seen: &Observed, view: View<'_>) -> Result<Self, Unknown> {
        let covers = |it: &Option<Suspension>| it.iter().any(|it| it.covers(&copy.cluster_name));
        if let Some(binding) = seen.binding().filter(|_| seen.successor_of(copy).is_none()) {
            return Ok(Self {
                suspended: covers(&binding.spec.suspension),
                preserved: binding.spec.preserve_resources_on_deletion,
            });
        }
        let mut settings = Self {
            suspended: copy.work.spec.suspend_dispatching,
            preserved: copy.work.spec.preserve_resources_on_deletion,
        };
        if let Some(named) = &copy.origin.policy
            && let Some(policy) =
                (view.spec()).get::<PropagationPolicy>(&named.namespace, &named.name)?
        {
            settings.suspended = covers(&policy.spec.suspension);
            settings.preserved |= policy.spec.preserve_resources_on_deletion;
        }
        Ok(settings)
    }
}
