//! Which policy has a template, and why no other does.

use std::sync::Arc;

use flotilla_api::conditions::{self, READY};
use flotilla_api::{
    Condition, PolicyRef, Preemption, Problem, PropagationPolicy, Rank, Reason, ResourceBinding,
    names,
};
use flotilla_detector::{ClaimResult, Exclusion, LossReason, Settings, claim_results};
use flotilla_runtime::{Object, Query};
use k8s_openapi::api::core::v1::Event;

use super::inputs::Inputs;
use crate::builder::Builder;
use crate::explanation::{Outcome, PolicyMatch};
use crate::observed::typed;

/// The policies that match a template or come close, each with how it fares.
type Candidates = Vec<(Arc<PropagationPolicy>, ClaimResult)>;

pub(super) fn explain(inputs: &Inputs<'_>, template: &Object, builder: &mut Builder) {
    let (own, labels) = (inputs.own_binding(), template.labels());
    // The controller's flags may differ from their defaults, which a binding then proves.
    let exclusion = Settings::default().exclusion(template.kind(), &inputs.id, &labels);
    match exclusion.filter(|_| own.is_none()) {
        Some(Exclusion::SentAutomatically) => {
            builder.fact("Policy", "needs none, as a namespace goes to every cluster");
            let mut clusters = inputs.clusters.iter().flatten();
            let is_wanted = clusters.any(|it| it.admits_namespace(&labels).unwrap_or(false));
            let has_no_work = inputs.works.as_ref().is_some_and(Vec::is_empty);
            if is_wanted && has_no_work && !template.is_terminating() {
                let problem = Problem::new(Reason::NotSent, "it has been sent to no cluster");
                builder.add_since_the_change(problem);
            }
            return;
        }
        Some(Exclusion::Skipped) => {
            return builder.add(Problem::new(Reason::NotClaimable, why_skipped(template)));
        }
        Some(why) => {
            let message = format!("no policy may claim it: {why}");
            return builder.add(Problem::new(Reason::NotClaimable, message));
        }
        None => {}
    }
    let held = own.and_then(ResourceBinding::claim);
    let mut candidates = claim_results(&inputs.policies, &inputs.id, &labels, held.as_ref());
    let wait = own.and_then(|own| conditions::find(own.conditions(), conditions::WAITING));
    if let Some(Reason::PolicyDeleted | Reason::ReservedForAdministrators) = wait.map(Reason::of) {
        candidates
            .retain(|(_, result)| matches!(result, ClaimResult::Claims(_) | ClaimResult::Lost(..)));
        let why = "the template is kept for a successor of its deleted policy";
        for (policy, _) in candidates {
            let waits = listed(&policy.policy_ref(), Outcome::Lost, why);
            builder.explanation.policies.push(waits);
        }
        return;
    }
    let is_seen = |holder: &PolicyRef| candidates.iter().any(|(it, _)| it.policy_ref() == *holder);
    let unseen = (held.as_ref().map(|claim| claim.policy.clone()))
        .filter(|holder| !inputs.are_all_policies_seen && !is_seen(holder));
    if let Some(holder) = unseen {
        let claims = listed(&holder, Outcome::Claims, "as its binding records");
        return builder.explanation.policies.push(claims);
    }
    let is_claim = |(_, result): &&(_, ClaimResult)| matches!(result, ClaimResult::Claims(_));
    let winner = candidates.iter().find(is_claim).map(|it| it.0.clone());
    let is_needed = own.is_some_and(|own| !own.spec.required_by.is_empty());
    // A selector that finds what it names has no typo, however like it this name is.
    candidates.retain(|(policy, result)| match result {
        ClaimResult::NearMiss { .. } => ready(policy).is_none_or(|it| it.reason != Reason::Matched),
        ClaimResult::OtherLabels => winner.is_none() && !is_needed,
        ClaimResult::Claims(_) | ClaimResult::Lost(..) => true,
    });
    builder.explanation.policies = candidates.iter().map(described).collect();
    builder.explanation.policies.sort_by_key(|it| it.outcome);
    // A binding that a person or another tool wrote needs no policy.
    let is_foreign = own.is_some_and(|own| own.revision().is_none());
    match winner {
        Some(winner) => {
            builder.record_times(&winner.metadata);
            lost(&candidates, &winner, builder);
            match own {
                None if inputs.binding.is_none() => unbound(inputs, template, &winner, builder),
                Some(own) if !is_foreign && !follows(own, &winner) => {
                    builder.queued(format!("{} has yet to take effect", winner.policy_ref()));
                }
                _ => {}
            }
        }
        None if is_needed || is_foreign => {}
        None => unclaimed(&candidates, builder),
    }
}

fn why_skipped(template: &Object) -> String {
    // A Namespace is skipped by its own name.
    let namespace = Some(template.namespace()).filter(|it| !it.is_empty());
    let namespace = namespace.unwrap_or(template.name());
    if Settings::default().skipped_apis.covers(template.kind()) {
        let kind = template.kind().name();
        format!("the kind {kind} belongs to the control plane, and is never propagated")
    } else if names::is_reserved_namespace(namespace) {
        format!("{namespace} holds Flotilla's own objects, which are never propagated")
    } else {
        format!("{namespace} is skipped by the controller's `--skipped-propagating-namespaces`")
    }
}

/// The policy's own condition, if it is about the policy as it is now.
fn ready(policy: &PropagationPolicy) -> Option<&Condition> {
    conditions::find(&policy.status.as_ref()?.conditions, READY)
        .filter(|ready| ready.observed_generation == policy.metadata.generation)
}

/// A policy's status is written late, so a binding that has its placement is not behind for that.
fn follows(binding: &ResourceBinding, policy: &PropagationPolicy) -> bool {
    let has_its_terms = binding.spec.placement.as_ref() == Some(&policy.spec.placement)
        && binding.spec.suspension == policy.spec.suspension
        && binding.spec.propagate_deps == policy.spec.propagates_dependencies()
        && binding.spec.conflict_resolution == policy.spec.conflict_resolution;
    let holder = binding.claim().map(|claim| claim.policy);
    holder == Some(policy.policy_ref()) && (has_its_terms || ready(policy).is_some())
}

fn unclaimed(candidates: &Candidates, builder: &mut Builder) {
    let typo = candidates.iter().find_map(|(policy, result)| match result {
        ClaimResult::NearMiss { written, meant } => Some((policy.policy_ref(), written, meant)),
        _ => None,
    });
    let Some((policy, written, meant)) = typo else {
        return builder.add(Problem::new(Reason::NoPolicy, "no policy matches it"));
    };
    let message = format!(
        "no policy matches it, but {policy} nearly does: its selector has the {written}, not {meant}"
    );
    let remedy = format!("Correct that selector in {policy}.");
    builder.add(Problem::new(Reason::SelectorTypo, message).with_remedy(remedy));
}

/// A broad policy is meant to lose to a narrow one, and any to one that preempts it.
fn lost(candidates: &Candidates, winner: &PropagationPolicy, builder: &mut Builder) {
    for (policy, result) in candidates {
        let ClaimResult::Lost(rank, loss_reason) = result else {
            continue;
        };
        let is_overruled = *rank == Rank::Name && winner.spec.preemption != Preemption::Always;
        if is_overruled || *loss_reason == LossReason::AlreadyClaimed {
            let message = format!(
                "{} has lost it to {}, which claims it: {}",
                policy.policy_ref(),
                winner.policy_ref(),
                because(*loss_reason)
            );
            let mut problem = Problem::new(Reason::ClaimLost, message);
            problem.remedy = (*loss_reason == LossReason::Reserved)
                .then(|| format!("Remove that selector from {}.", policy.policy_ref()));
            builder.add(problem);
        }
    }
}

/// A policy matches, and there is no binding.
fn unbound(
    inputs: &Inputs<'_>,
    template: &Object,
    winner: &PropagationPolicy,
    builder: &mut Builder,
) {
    let bars = [
        Reason::SkippedKind,
        Reason::SkippedNamespace,
        Reason::NotClaimable,
        Reason::ListFailed,
    ];
    if let Some(bar) = ready(winner).filter(|it| bars.contains(&Reason::of(it))) {
        let message = format!("{}: {}", winner.policy_ref(), bar.message);
        return builder.add(Problem::new(Reason::of(bar), message));
    }
    let namespace = Some(template.namespace()).filter(|it| !it.is_empty());
    let namespace = namespace.unwrap_or("default");
    let query = Query::of::<Event>(namespace)
        .with_field("reason", &Reason::ApplyPolicyFailed.to_string())
        .with_field("involvedObject.uid", template.uid().as_str());
    let refusals = inputs.reader.select(query);
    let refusals = typed::<Event>(&refusals.unwrap_or_default());
    match refusals.last().and_then(|event| event.message.as_deref()) {
        Some(refusal) => builder.add(Problem::new(Reason::ApplyPolicyFailed, refusal)),
        None => builder.queued(format!("{} has yet to claim it", winner.policy_ref())),
    }
}

fn described((policy, result): &(Arc<PropagationPolicy>, ClaimResult)) -> PolicyMatch {
    let told = |outcome, why: &str| listed(&policy.policy_ref(), outcome, why);
    match result {
        ClaimResult::Claims(Rank::Name) => told(Outcome::Claims, "by name"),
        ClaimResult::Claims(Rank::Labels) => told(Outcome::Claims, "by its labels"),
        ClaimResult::Claims(Rank::Kind) => told(Outcome::Claims, "by its kind"),
        ClaimResult::Lost(_, loss_reason) => told(Outcome::Lost, &because(*loss_reason)),
        ClaimResult::NearMiss { written, meant } => told(
            Outcome::NearMiss,
            &format!("it has the {written}, not {meant}"),
        ),
        ClaimResult::OtherLabels => told(Outcome::NoMatch, "it selects other labels"),
    }
}

fn listed(policy: &PolicyRef, outcome: Outcome, why: &str) -> PolicyMatch {
    PolicyMatch {
        outcome,
        namespace: policy.namespace.clone(),
        name: policy.name.clone(),
        why: why.to_owned(),
    }
}

fn because(loss_reason: LossReason) -> String {
    match loss_reason {
        LossReason::AlreadyClaimed => "the holder had it first, and only preemption ends a claim".to_owned(),
        LossReason::Reserved => {
            "a PropagationPolicy cannot take what a ClusterPropagationPolicy placed to limit its namespace".to_owned()
        }
        LossReason::Scope => "a PropagationPolicy outranks a ClusterPropagationPolicy".to_owned(),
        LossReason::Priority { own, other } => format!("priority {other} beats {own}"),
        LossReason::Specificity => "the holder's selector is more specific".to_owned(),
        LossReason::Alphabet => "they are equal, and the holder's name sorts first".to_owned(),
    }
}
