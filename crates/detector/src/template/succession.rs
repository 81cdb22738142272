//! Who has a template next. That of a deleted policy is kept for a successor of its name.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{PolicyRef, PropagationPolicy, ResourceBinding, Vacancy, Work};
use flotilla_runtime::Unknown;

use super::bind::Observed;
use super::waiting::Wait;
use crate::claim::{Policy, claim_by};

#[derive(Default)]
pub(super) struct Succession {
    pub(super) policy: Option<Policy>,
    /// Only while no policy has the template.
    pub(super) vacancy: Option<Vacancy>,
    /// The policy that the vacancy keeps waiting.
    pub(super) rival: Option<PolicyRef>,
    /// A namespaced policy that it keeps waiting for good.
    barred: Option<PolicyRef>,
    /// A namespaced policy has what may be a limit, and no cluster-wide one selects it.
    pub(super) is_uncontested: bool,
}

impl Succession {
    pub(super) fn wait(&self, binding: &ResourceBinding) -> Option<Wait> {
        let (vacancy, release) = (self.vacancy.clone()?, binding.command_to_end_vacancy());
        Some(match self.rival.clone() {
            Some(rival) => Wait::Successor {
                vacancy,
                rival,
                release,
            },
            None => Wait::Administrator {
                vacancy,
                barred: self.barred.clone()?,
                release,
            },
        })
    }
}

impl Observed<'_> {
    pub(super) fn succession(
        &self,
        policies: &[Policy],
        labels: &BTreeMap<String, String>,
        works: &[Arc<Work>],
    ) -> Result<Succession, Unknown> {
        let (last, vacancy) = self.last_holder(works)?;
        let field = self.field(policies, labels, last.as_ref(), vacancy.is_some())?;
        let holds = |policy: &PropagationPolicy| Some(policy.policy_ref()) == last;
        let is_succeeded = field.eligible.iter().any(|policy| holds(policy));
        let is_kept = !is_succeeded
            && vacancy
                .as_ref()
                .is_some_and(|it| self.view.now() < it.end());
        Ok(
            match flotilla_api::choose_policy(&field.eligible, self.id, labels, holds) {
                Some(policy) if !is_kept => Succession {
                    policy: Some(policy.clone()),
                    is_uncontested: self.id.may_limit_a_tenant() && !field.has_a_cluster_wide,
                    ..Succession::default()
                },
                rival => Succession {
                    vacancy,
                    rival: rival.map(|rival| rival.policy_ref()),
                    barred: field.barred,
                    ..Succession::default()
                },
            },
        )
    }

    /// The policy that has the template or had it last, and the vacancy if it has been deleted.
    fn last_holder(
        &self,
        works: &[Arc<Work>],
    ) -> Result<(Option<PolicyRef>, Option<Vacancy>), Unknown> {
        let claim = self.binding.and_then(ResourceBinding::claim);
        let name = match (&claim, self.binding) {
            (Some(claim), _) => Some(claim.policy.clone()),
            (None, Some(released)) => {
                let vacancy = released.vacancy();
                return Ok((vacancy.as_ref().map(|it| it.policy.clone()), vacancy));
            }
            // When the binding has been deleted, its Works remember whose it was.
            (None, None) => self.own_origins(works).find_map(|it| it.policy.clone()),
        };
        let Some(name) = name else {
            return Ok((None, None));
        };
        let found = (self.view).get::<PropagationPolicy>(&name.namespace, &name.name)?;
        let is_there = found.is_some_and(|policy| {
            policy.metadata.deletion_timestamp.is_none()
                && claim.is_none_or(|claim| claim == claim_by(&policy))
        });
        let vacancy = (!is_there).then(|| Vacancy {
            policy: name.clone(),
            since: self.view.now(),
        });
        Ok((Some(name), vacancy))
    }
}
