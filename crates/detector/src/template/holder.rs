//! Which policy has a template from now on.
//!
//! The usual choice has two exceptions. A deleted policy's templates are kept for a while for a
//! successor of its name. And no namespaced policy may take an object with which an administrator
//! limits that namespace.

use flotilla_api::{PolicyRef, PropagationPolicy, ResourceBinding, Vacancy, choose_policy, keys};
use flotilla_lookup as lookup;
use flotilla_runtime::Unknown;

use super::observed::Observed;
use crate::policy::{Policy, claim_by, selects};

pub(super) enum Holder {
    Nobody,
    Policy {
        policy: Policy,
        /// It is namespaced, the template may be a limit, and no cluster-wide policy selects that.
        is_uncontested: bool,
    },
    /// The last policy was deleted, and none has taken its place.
    Vacant(Vacancy, Option<Contender>),
}

/// A policy that selects the template, and does not get it.
pub(super) enum Contender {
    /// It does once the vacancy has ended.
    Waiting(PolicyRef),
    /// It is namespaced, and does only if an administrator lets it.
    Barred(PolicyRef),
}

impl Holder {
    pub(super) fn of(seen: &Observed<'_>) -> Result<Self, Unknown> {
        let (id, labels) = (seen.id, &seen.labels);
        if (seen.settings.exclusion(seen.template.kind(), id, labels)).is_some() {
            return Ok(Self::Nobody);
        }
        let (last, vacancy) = last_policy(seen)?;
        let is_last = |policy: &PropagationPolicy| Some(policy.policy_ref()) == last;
        let is_cluster_wide = |policy: &Policy| policy.metadata.namespace.is_none();
        let mut eligible = seen.policies.to_vec();
        eligible.retain(|policy| selects(policy, id, labels));

        let has_a_cluster_wide = eligible.iter().any(is_cluster_wide);
        let had_one = (vacancy.as_ref()).is_some_and(|it| it.policy.namespace.is_empty());
        let mut barred = Vec::new();
        if (has_a_cluster_wide || had_one)
            && !eligible.iter().all(is_cluster_wide)
            && lookup::is_reserved(seen.view, id)?
        {
            // A claim that has stood beside the cluster-wide policy may be an administrator's, and
            // taking it away would move copies that nobody has touched.
            let has_stood = !seen.binding.is_some_and(is_uncontested);
            let may_have_it = |it: &Policy| is_cluster_wide(it) || (has_stood && is_last(it));
            (eligible, barred) = eligible.into_iter().partition(may_have_it);
        }

        let is_kept =
            |it: &Vacancy| seen.view.now() < it.end() && !eligible.iter().any(|it| is_last(it));
        Ok(
            match (choose_policy(&eligible, id, labels, is_last), vacancy) {
                (Some(next), Some(vacancy)) if is_kept(&vacancy) => {
                    Self::Vacant(vacancy, Some(Contender::Waiting(next.policy_ref())))
                }
                (Some(policy), _) => Self::Policy {
                    policy: policy.clone(),
                    is_uncontested: id.may_limit_a_tenant() && !has_a_cluster_wide,
                },
                (None, Some(vacancy)) => {
                    let barred = barred.first().map(|it| Contender::Barred(it.policy_ref()));
                    Self::Vacant(vacancy, barred)
                }
                (None, None) => Self::Nobody,
            },
        )
    }

    pub(super) fn policy(&self) -> Option<&Policy> {
        match self {
            Self::Policy { policy, .. } => Some(policy),
            Self::Nobody | Self::Vacant(..) => None,
        }
    }
}

/// The policy that has the template or had it last, and the vacancy if it has been deleted.
fn last_policy(seen: &Observed<'_>) -> Result<(Option<PolicyRef>, Option<Vacancy>), Unknown> {
    let claim = seen.claim();
    let name = match (&claim, seen.binding) {
        (Some(claim), _) => Some(claim.policy.clone()),
        (None, Some(released)) => return Ok((released.last_policy(), released.vacancy())),
        // When the binding has been deleted, its Works remember whose it was.
        (None, None) => seen.own_origins().find_map(|it| it.policy.clone()),
    };
    let Some(name) = name else {
        return Ok((None, None));
    };
    let found: Option<Policy> = seen.view.get(&name.namespace, &name.name)?;
    let is_there = found.is_some_and(|it| {
        it.metadata.deletion_timestamp.is_none() && claim.is_none_or(|claim| claim == claim_by(&it))
    });
    let vacancy = (!is_there).then(|| Vacancy {
        policy: name.clone(),
        since: seen.view.now(),
    });
    Ok((Some(name), vacancy))
}

fn is_uncontested(binding: &ResourceBinding) -> bool {
    (binding.metadata.annotations.as_ref()).is_some_and(|all| all.contains_key(keys::UNCONTESTED))
}
