//! Which policy has a template, and why no other does.

use std::sync::Arc;

use flotilla_api::conditions::{self, READY};
use flotilla_api::{Condition, PolicyRef, Preemption, PropagationPolicy, Rank, ResourceBinding};
use flotilla_detector::{Defeat, Exclusion, Settings, Standing, standings};
use flotilla_runtime::{Object, Selection, Site, Typed};
use k8s_openapi::api::core::v1::Event;

use super::scene::Scene;
use crate::Verdict::{Degraded, Stalled};
use crate::draft::Draft;
use crate::liveness::OVERDUE;
use crate::observed::typed;
use crate::remedy::CLAIM_LOST;
use crate::{Fact, Outcome, PolicyMatch};

pub(super) const NO_POLICY: &str = "NoPolicy";

type Field = Vec<(Arc<PropagationPolicy>, Standing)>;

pub(super) fn explain(scene: &Scene<'_>, template: &Object, draft: &mut Draft) {
    let (own, labels) = (scene.own_binding(), template.labels());
    // The controller's flags may differ from their defaults, which a binding then proves.
    let exclusion = Settings::default().exclusion(template.kind(), &scene.id, &labels);
    match exclusion.filter(|_| own.is_none()) {
        Some(Exclusion::SentAutomatically) => {
            let fact = Fact::new("Policy", "needs none, as a namespace goes to every cluster");
            draft.told.facts.push(fact);
            let mut clusters = scene.clusters.iter().flatten();
            let is_wanted = clusters.any(|it| it.admits_namespace(&labels).unwrap_or(false));
            let has_no_work = scene.works.as_ref().is_some_and(Vec::is_empty);
            if is_wanted && has_no_work && !template.is_terminating() {
                let verdict = draft.after(OVERDUE, None);
                draft.find(verdict, "NotSent", "it has been sent to no cluster");
            }
            return;
        }
        Some(Exclusion::Skipped) => {
            let why = match Settings::default().skipped_apis.covers(template.kind()) {
                true => "its kind belongs to the control plane, and is never propagated".to_owned(),
                false => format!(
                    "the namespace {} is reserved, or skipped by the controller's --skipped-propagating-namespaces",
                    match scene.id.namespace.as_str() {
                        "" => &scene.id.name,
                        namespace => namespace,
                    }
                ),
            };
            draft.find(Stalled, "NotClaimable", &why);
            return;
        }
        Some(why) => {
            draft.find(
                Stalled,
                "NotClaimable",
                &format!("no policy may claim it: {why}"),
            );
            return;
        }
        None => {}
    }
    let held = own.and_then(ResourceBinding::claim);
    let mut field = standings(&scene.policies, &scene.id, &labels, held.as_ref());
    let wait = own.and_then(|own| crate::binding::condition(own, conditions::WAITING));
    let vacant = [conditions::POLICY_DELETED, conditions::RESERVED];
    if wait.is_some_and(|wait| vacant.contains(&wait.reason.as_str())) {
        field.retain(|(_, standing)| matches!(standing, Standing::Claims(_) | Standing::Lost(..)));
        let why = "the template is kept for a successor of its deleted policy";
        let waits = |policy: PolicyRef| listed(&policy, Outcome::Lost, why.to_owned());
        draft.told.policies = field.iter().map(|(it, _)| waits(it.policy_ref())).collect();
        return;
    }
    let is_seen = |holder: &PolicyRef| field.iter().any(|(it, _)| it.policy_ref() == *holder);
    let unseen = (held.as_ref().map(|claim| claim.policy.clone()))
        .filter(|holder| !scene.are_all_policies_seen && !is_seen(holder));
    if let Some(holder) = unseen {
        let why = "as its binding records".to_owned();
        return draft
            .told
            .policies
            .push(listed(&holder, Outcome::Claims, why));
    }
    let is_claim = |(_, standing): &&(_, Standing)| matches!(standing, Standing::Claims(_));
    let winner = field.iter().find(is_claim).map(|(it, _)| Arc::clone(it));
    let is_needed = own.is_some_and(|own| !own.spec.required_by.is_empty());
    // A selector that finds what it names has no typo, however like it this name is.
    field.retain(|(policy, standing)| match standing {
        Standing::NearMiss { .. } => ready(policy).is_none_or(|it| it.reason != "Matched"),
        Standing::OtherLabels => winner.is_none() && !is_needed,
        Standing::Claims(_) | Standing::Lost(..) => true,
    });
    draft.told.policies = field.iter().map(described).collect();
    draft.told.policies.sort_by_key(|it| it.outcome);
    // A binding that a person or another tool wrote needs no policy.
    let is_foreign = own.is_some_and(|own| own.revision().is_none());
    match winner {
        Some(winner) => {
            draft.date(&winner.metadata);
            lost(&field, &winner, draft);
            match own {
                None if scene.binding.is_none() => unbound(scene, template, &winner, draft),
                Some(own) if !is_foreign && !follows(own, &winner) => {
                    draft.owe(format!("{} has yet to take effect", winner.policy_ref()));
                }
                _ => {}
            }
        }
        None if is_needed || is_foreign => {}
        None => unclaimed(&field, draft),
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
    binding
        .claim()
        .is_some_and(|it| it.policy == policy.policy_ref())
        && (has_its_terms || ready(policy).is_some())
}

fn unclaimed(field: &Field, draft: &mut Draft) {
    let typo = field.iter().find_map(|(policy, standing)| match standing {
        Standing::NearMiss { written, meant } => Some((policy.policy_ref(), written, meant)),
        _ => None,
    });
    let Some((policy, written, meant)) = typo else {
        draft.find(Stalled, NO_POLICY, "no policy matches it");
        return;
    };
    let message = format!(
        "no policy matches it, but {policy} nearly does: its selector has the {written}, not {meant}"
    );
    draft.find(Stalled, "SelectorTypo", &message).next_step =
        format!("Correct that selector in {policy}.");
}

/// A broad policy is meant to lose to a narrow one, and any to one that preempts it.
fn lost(field: &Field, winner: &PropagationPolicy, draft: &mut Draft) {
    for (policy, standing) in field {
        let Standing::Lost(rank, defeat) = standing else {
            continue;
        };
        let is_overruled = *rank == Rank::Name && winner.spec.preemption != Preemption::Always;
        if is_overruled || *defeat == Defeat::Incumbent {
            let message = format!(
                "{} has lost it to {}, which claims it: {}",
                policy.policy_ref(),
                winner.policy_ref(),
                because(*defeat)
            );
            let finding = draft.find(Degraded, CLAIM_LOST, &message);
            if *defeat == Defeat::Reserved {
                finding.next_step = format!("Remove that selector from {}.", policy.policy_ref());
            }
        }
    }
}

/// A policy matches, and there is no binding.
fn unbound(scene: &Scene<'_>, template: &Object, winner: &PropagationPolicy, draft: &mut Draft) {
    let bars = [
        "SkippedKind",
        "SkippedNamespace",
        "NotClaimable",
        "ListFailed",
    ];
    if let Some(bar) = ready(winner).filter(|it| bars.contains(&it.reason.as_str())) {
        draft.find(
            Stalled,
            &bar.reason,
            &format!("{}: {}", winner.policy_ref(), bar.message),
        );
        return;
    }
    let namespace = Some(template.namespace()).filter(|it| !it.is_empty());
    let namespace = namespace.unwrap_or("default");
    let refusals = scene.reader.select(Selection {
        fields: format!(
            "reason=ApplyPolicyFailed,involvedObject.uid={}",
            template.uid()
        ),
        ..Selection::all(&Site::Hub, Event::kind_in(namespace), namespace)
    });
    let refusals = typed::<Event>(&refusals.unwrap_or_default());
    match refusals.last().and_then(|event| event.message.as_deref()) {
        Some(refusal) => {
            draft.find(Stalled, "ApplyPolicyFailed", refusal);
        }
        None => draft.owe(format!("{} has yet to claim it", winner.policy_ref())),
    }
}

fn described((policy, standing): &(Arc<PropagationPolicy>, Standing)) -> PolicyMatch {
    let (outcome, why) = match standing {
        Standing::Claims(Rank::Name) => (Outcome::Claims, "by name".to_owned()),
        Standing::Claims(Rank::Labels) => (Outcome::Claims, "by its labels".to_owned()),
        Standing::Claims(Rank::Kind) => (Outcome::Claims, "by its kind".to_owned()),
        Standing::Lost(_, defeat) => (Outcome::Lost, because(*defeat)),
        Standing::NearMiss { written, meant } => (
            Outcome::NearMiss,
            format!("it has the {written}, not {meant}"),
        ),
        Standing::OtherLabels => (Outcome::NoMatch, "it selects other labels".to_owned()),
    };
    listed(&policy.policy_ref(), outcome, why)
}

fn listed(policy: &PolicyRef, outcome: Outcome, why: String) -> PolicyMatch {
    PolicyMatch {
        outcome,
        namespace: policy.namespace.clone(),
        name: policy.name.clone(),
        why,
    }
}

fn because(defeat: Defeat) -> String {
    match defeat {
        Defeat::Incumbent => "the holder had it first, and only preemption ends a claim".to_owned(),
        Defeat::Reserved => {
            "a PropagationPolicy cannot take what a ClusterPropagationPolicy placed to limit its namespace".to_owned()
        }
        Defeat::Scope => "a PropagationPolicy outranks a ClusterPropagationPolicy".to_owned(),
        Defeat::Priority { own, other } => format!("priority {other} beats {own}"),
        Defeat::Specificity => "the holder's selector is more specific".to_owned(),
        Defeat::Alphabet => "they are equal, and the holder's name sorts first".to_owned(),
    }
}
