//! Chooses the one policy that a template belongs to.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{ObjectId, PolicyRef, Preemption, PropagationPolicy, Rank, ResourceSelector};

type Policy = Arc<PropagationPolicy>;

/// The policy that has the template from now on. `holds` picks out the one that has it so far,
/// which keeps it for as long as it matches and is not preempted.
pub fn choose_policy<'a>(
    candidates: &'a [Policy],
    template: &ObjectId,
    labels: &BTreeMap<String, String>,
    holds: impl Fn(&PropagationPolicy) -> bool,
) -> Option<&'a Policy> {
    let mut matches: Vec<_> = candidates
        .iter()
        .filter_map(|policy| PolicyMatch::of(policy, template, labels))
        .collect();
    matches.sort_by(|a, b| b.precedence().cmp(&a.precedence()));
    let winner = match matches.iter().find(|found| holds(found.policy)) {
        Some(holder) => matches
            .iter()
            .find(|found| found.preempts(holder))
            .or(Some(holder)),
        None => matches.first(),
    };
    winner.map(|found| found.policy)
}

/// A policy that selects a template.
pub struct PolicyMatch<'a> {
    pub policy: &'a Policy,
    pub name: PolicyRef,
    /// That of its most specific selector for the template.
    pub rank: Rank,
    /// A selector spells out both the template's name and, unless it is implied, its namespace.
    is_exact: bool,
}

impl<'a> PolicyMatch<'a> {
    pub fn of(
        policy: &'a Policy,
        template: &ObjectId,
        labels: &BTreeMap<String, String>,
    ) -> Option<Self> {
        let name = policy.policy_ref();
        let selectors = &policy.spec.resource_selectors;
        let rank_of =
            |selector: &ResourceSelector| selector.rank(&name.namespace, template, labels);
        let rank = selectors.iter().filter_map(rank_of).max()?;
        let is_exact = selectors.iter().any(|selector| {
            rank_of(selector) == Some(Rank::Name)
                && [&name.namespace, &selector.namespace].contains(&&template.namespace)
        });
        Some(Self {
            policy,
            name,
            rank,
            is_exact,
        })
    }

    /// The greater one gets a template that no policy has yet.
    pub fn precedence(&self) -> impl Ord {
        (
            self.policy.scope_and_priority(),
            self.rank,
            Reverse(self.name.name.as_str()),
        )
    }

    fn preempts(&self, holder: &Self) -> bool {
        self.policy.spec.preemption == Preemption::Always
            && self.is_exact
            && self.policy.scope_and_priority() > holder.policy.scope_and_priority()
    }
}
