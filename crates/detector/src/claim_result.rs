//! Which policy gets a template, and why each of the others does not, for showing to a person.

use flotilla_api::{
    Claim, ObjectId, PolicyMatch, PropagationPolicy, Rank, ResourceSelector, choose_policy,
};

use crate::policy::{Labels, Policy, selects};
use crate::typos;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClaimResult {
    Claims(Rank),
    Lost(Rank, LossReason),
    /// It would match, but for what looks like a typo.
    NearMiss {
        written: String,
        meant: String,
    },
    /// It selects this kind by labels that the template lacks.
    OtherLabels,
}

/// Why a policy that matches does not get the template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossReason {
    /// It would win a new template, but the other had this one first.
    AlreadyClaimed,
    /// A cluster-wide policy placed the template to limit the namespace.
    Reserved,
    Scope,
    Priority {
        own: i32,
        other: i32,
    },
    Specificity,
    Alphabet,
}

/// The policies that match a template or come close. `held` is the claim on its binding.
pub fn claim_results(
    policies: &[Policy],
    template: &ObjectId,
    labels: &Labels,
    held: Option<&Claim>,
) -> Vec<(Policy, ClaimResult)> {
    let mut alive = policies.to_vec();
    alive.retain(|policy| policy.metadata.deletion_timestamp.is_none());
    let holds =
        |policy: &PropagationPolicy| held.is_some_and(|it| it.policy == policy.policy_ref());
    let mut winner = choose_policy(&alive, template, labels, holds);
    // Which other kinds are reserved depends on the hub's RBAC, which the binding's claim reflects.
    let holder = (alive.iter()).find(|it| holds(it) && selects(it, template, labels));
    let is_overruled = winner.is_some_and(|it| it.metadata.namespace.is_some());
    let is_reserved = holder.is_some_and(|it| it.metadata.namespace.is_none())
        && (template.is_a_limit() || (template.may_limit_a_tenant() && is_overruled));
    if is_reserved && is_overruled {
        winner = holder;
    }
    let winner = winner.and_then(|policy| PolicyMatch::of(policy, template, labels));
    let result = |policy: &Policy| {
        let result = match PolicyMatch::of(policy, template, labels).zip(winner.as_ref()) {
            Some((own, winner)) if own.name == winner.name => ClaimResult::Claims(own.rank),
            Some((own, _)) if is_reserved && !own.name.namespace.is_empty() => {
                ClaimResult::Lost(own.rank, LossReason::Reserved)
            }
            Some((own, winner)) => ClaimResult::Lost(own.rank, loss_reason(&own, winner)),
            None => miss(policy, template, labels)?,
        };
        Some((policy.clone(), result))
    };
    alive.iter().filter_map(result).collect()
}

fn loss_reason<'a>(loser: &'a PolicyMatch<'a>, winner: &'a PolicyMatch<'a>) -> LossReason {
    let ((own_scope, own), (other_scope, other)) = (
        loser.policy.scope_and_priority(),
        winner.policy.scope_and_priority(),
    );
    if loser.precedence() > winner.precedence() {
        LossReason::AlreadyClaimed
    } else if own_scope != other_scope {
        LossReason::Scope
    } else if own != other {
        LossReason::Priority { own, other }
    } else if loser.rank != winner.rank {
        LossReason::Specificity
    } else {
        LossReason::Alphabet
    }
}

fn miss(policy: &PropagationPolicy, template: &ObjectId, labels: &Labels) -> Option<ClaimResult> {
    let scope = policy.metadata.namespace.as_deref().unwrap_or_default();
    let matches = |selector: &ResourceSelector| selector.rank(scope, template, labels).is_some();
    let mut has_other_labels = false;
    for selector in &policy.spec.resource_selectors {
        let mut corrections = typos::corrections(selector, template, labels).into_iter();
        if let Some((written, meant, _)) = corrections.find(|(.., it)| matches(it)) {
            return Some(ClaimResult::NearMiss { written, meant });
        }
        has_other_labels |= matches(&ResourceSelector {
            label_selector: None,
            ..selector.clone()
        });
    }
    has_other_labels.then_some(ClaimResult::OtherLabels)
}
