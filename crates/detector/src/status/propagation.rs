//! The status of PropagationPolicies and ClusterPropagationPolicies.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::{
    ObjectId, PolicyRef, PropagationPolicy, PropagationSpec, Reason, ResourceBinding, keys,
};
use flotilla_lookup as lookup;
use flotilla_runtime::{
    Action, Caches, Controller, Feed, Indexer, Memo, News, Object, Outcome, Plan, Typed, Unknown,
    View, Write,
};

use super::ready::{Finding, PACE};
use super::selection::{Selection, Selector};
use crate::Settings;
use crate::index::{self, Held};
use crate::policy::{claim_by, missing_overrides, priority};

/// So many selectors that match nothing get a suggestion. Each is compared with every object, and a
/// message has room for no more.
const MOST_SUGGESTIONS: usize = 32;
/// Each selector may be tried on each of thousands of objects. So many are enough for the kinds of
/// one application, and a policy may have thousands.
const FEW_SELECTORS: usize = 16;

pub(crate) struct PropagationStatus(pub(crate) Settings);

impl Controller for PropagationStatus {
    fn name(&self) -> &'static str {
        "policy-status"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<PropagationPolicy>().collect()
    }

    fn pace(&self) -> Duration {
        PACE
    }

    fn may_run_long(&self, key: &ObjectId, caches: &Caches) -> bool {
        let feed = Feed::hub(PropagationPolicy::kind_in(&key.namespace));
        let policy = caches.peek(&feed, &key.namespace, &key.name);
        let policy = policy.and_then(|it| it.of_type::<PropagationPolicy>());
        policy.is_some_and(|it| it.spec.resource_selectors.len() > FEW_SELECTORS)
    }

    fn indexes(&self) -> Vec<Indexer> {
        index::all()
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let Some(policy) = view.get::<PropagationPolicy>(&key.namespace, &key.name)? else {
            return Ok(Plan::gone());
        };
        if policy.metadata.deletion_timestamp.is_some() {
            return Ok(Plan::idle());
        }
        // During a burst the counts change with every look, so one write has to end the round.
        let is_a_status = |it: &Outcome| matches!(it.write.action, Action::PatchStatus(_));
        if (view.outcomes().iter()).any(|it| is_a_status(it) && it.result.is_ok()) {
            return Ok(Plan {
                recheck: Some(view.now()),
                ..Plan::idle()
            });
        }
        if !view.may_report(News::Routine) {
            return Ok(Plan::idle());
        }
        // The label comes first, so that a policy that says Ready has it. A failure holds up nothing.
        if let Some(write) = label(&policy).filter(|_| view.outcomes().is_empty()) {
            return Ok(Plan::of([write]));
        }
        let mut selected = Selected::of(&self.0, view.spec(), &policy)?;
        selected.problems.extend(problems(view.spec(), &policy)?);
        let claim = claim_by(&policy);
        let (mut claimed, mut healthy) = (Vec::new(), 0);
        for feed in Feed::of::<ResourceBinding>() {
            claimed.extend(view.spec().objects_by_index(&feed, Held::All(&claim))?);
            healthy += view.objects_by_index(&feed, Held::Healthy(&claim))?.len();
        }
        let lost = selected.lost(view.spec(), &claim.policy, &claimed)?;
        let loss = describe_loss(view.spec(), &claim.policy, &lost)?;

        let (mut after, generation) = ((*policy).clone(), policy.metadata.generation);
        let status = after.status.get_or_insert_default();
        let count = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
        status.observed_generation = generation.unwrap_or_default();
        status.matched = count(selected.matched.len());
        status.claimed = count(claimed.len());
        status.lost = count(lost.len());
        status.healthy = count(healthy);
        let (finding, ignored) = (selected.finding(loss), ignored_fields(&policy.spec));
        finding.write(&ignored, &mut status.conditions, generation, view.now());
        Ok(Plan::of(Write::status(&*policy, &after)))
    }
}

/// Scripts list a policy's bindings by the label that it shares with them.
fn label(policy: &PropagationPolicy) -> Option<Write> {
    let key = match policy.metadata.namespace {
        Some(_) => keys::POLICY_ID,
        None => keys::CLUSTER_POLICY_ID,
    };
    let uid = policy.metadata.uid.as_ref()?;
    if (policy.metadata.labels.as_ref()).is_some_and(|labels| labels.get(key) == Some(uid)) {
        return None;
    }
    let mut labelled = policy.clone();
    let labels = labelled.metadata.labels.get_or_insert_default();
    labels.insert(key.to_owned(), uid.clone());
    Write::update(policy, &labelled).map(Write::if_permitted)
}

/// What a policy's selectors come to.
#[derive(Default)]
struct Selected {
    matched: BTreeSet<ObjectId>,
    /// The selectors that match nothing as yet.
    unmatched: Vec<Finding>,
    problems: Vec<Finding>,
}

impl Selected {
    fn of(
        settings: &Settings,
        view: View<'_>,
        policy: &PropagationPolicy,
    ) -> Result<Self, Unknown> {
        let (mut selected, name) = (Self::default(), &policy.policy_ref());
        for (index, selector) in policy.spec.resource_selectors.iter().enumerate() {
            let located = |mut it: Finding| {
                it.message = format!("resourceSelectors[{index}]: {}", it.message);
                it
            };
            let selector = Selector {
                settings,
                view,
                policy: name,
                selector,
                may_suggest: selected.unmatched.len() < MOST_SUGGESTIONS,
            };
            match selector.select()? {
                Selection::Templates(found) => selected.matched.extend(found),
                Selection::Nothing(finding) => selected.unmatched.push(located(finding)),
                Selection::Broken(finding) => selected.problems.push(located(finding)),
            }
        }
        Ok(selected)
    }

    /// The matched templates that other policies have, and who has each.
    fn lost(
        &self,
        view: View<'_>,
        policy: &PolicyRef,
        claimed: &[Arc<Object>],
    ) -> Result<Vec<(ObjectId, PolicyRef)>, Unknown> {
        let mut lost = Vec::new();
        let claimed: BTreeSet<_> = claimed.iter().map(|binding| binding.key()).collect();
        for id in &self.matched {
            // Most are the policy's own. Those are neither decoded nor subscribed to again.
            let feed = Feed::hub(ResourceBinding::kind_in(&id.namespace));
            let bound = (view.unwatched()).objects_by_index(&feed, lookup::OfTemplate(id))?;
            if bound.iter().any(|binding| claimed.contains(binding.key())) {
                continue;
            }
            let bindings = lookup::bindings(view, id)?;
            let holder = bindings.first().and_then(|it| Some(it.claim()?.policy));
            lost.extend(holder.filter(|it| it != policy).map(|it| (id.clone(), it)));
        }
        Ok(lost)
    }

    /// A policy is Ready if nothing is wrong with it, and any of its selectors matches.
    fn finding(&self, loss: Option<String>) -> Finding {
        let all = self.problems.iter().chain(&self.unmatched);
        let mut messages: Vec<_> = all.map(|it| it.message.clone()).collect();
        let no_match = self.unmatched.first().filter(|_| self.matched.is_empty());
        if let Some(first) = self.problems.first().or(no_match) {
            return Finding::new(first.reason.clone(), messages.join("; "));
        }
        messages.extend(loss);
        match (messages.is_empty(), self.unmatched.is_empty()) {
            (true, _) => Finding::new(Reason::Matched, "every selector matches"),
            (false, true) => Finding::new(Reason::Matched, messages.join("; ")),
            (false, false) => Finding::new(Reason::PartlyMatched, messages.join("; ")),
        }
    }
}

/// Names one of the templates that a policy has lost: if there is one, one that it can never win.
fn describe_loss(
    view: View<'_>,
    policy: &PolicyRef,
    lost: &[(ObjectId, PolicyRef)],
) -> Result<Option<String>, Unknown> {
    let to_an_administrator = lost.iter().find(|(template, holder)| {
        template.may_limit_a_tenant() && holder.namespace.is_empty() && !policy.namespace.is_empty()
    });
    Ok(match to_an_administrator {
        Some((template, holder)) if lookup::is_reserved(view, template)? => Some(format!(
            "{template} is claimed by {holder}, and a PropagationPolicy cannot take what an administrator placed to limit its namespace"
        )),
        _ => (lost.first()).map(|(template, holder)| format!("{template} is claimed by {holder}")),
    })
}

/// What is wrong with the policy beyond its selectors.
fn problems(view: View<'_>, policy: &PropagationPolicy) -> Result<Vec<Finding>, Unknown> {
    let mut problems = Vec::new();
    let mut add = |reason, message| problems.push(Finding { reason, message });
    if let Err(error) = policy.spec.placement.validate() {
        add(Reason::InvalidPlacement, format!("placement: {error}"));
    }
    let limits = policy.spec.flotilla.iter();
    for (index, limit) in limits.flat_map(|it| &it.replica_limits).enumerate() {
        if let Some(Err(error)) = limit.target_cluster.as_ref().map(|it| it.validate()) {
            let message = format!("flotilla.replicaLimits[{index}].targetCluster: {error}");
            add(Reason::InvalidPlacement, message);
        }
    }
    let missing = missing_overrides(view, policy)?.join(", ");
    if !missing.is_empty() {
        let message = format!(
            "dependentOverrides: no copy is created or changed until these exist: {missing}"
        );
        add(Reason::DependentOverrideMissing, message);
    }
    if let Err(name) = priority(view, policy)? {
        let message =
            format!("schedulePriority: the hub has no PriorityClass {name}, so priority 0 is used");
        add(Reason::PriorityClassMissing, message);
    }
    Ok(problems)
}

fn ignored_fields(spec: &PropagationSpec) -> Vec<String> {
    let mut fields = Vec::new();
    if let Some(extensions) = &spec.flotilla {
        let is_duplicated = spec.placement.strategy() == flotilla_api::Strategy::Duplicated;
        if is_duplicated && !extensions.replica_limits.is_empty() {
            fields.push("flotilla.replicaLimits (only for Divided replicas)".to_owned());
        }
        // Admission refuses these, but an older one may have let them in.
        for (index, pointer) in extensions.ignore_fields.iter().enumerate() {
            if !flotilla_api::may_be_ignored(pointer) {
                fields.push(format!(
                    "flotilla.ignoreFields[{index}] (identifies the copy)"
                ));
            }
        }
    }
    if spec.association {
        fields.push("association (use propagateDeps)".to_owned());
    }
    if spec.suspension.as_ref().is_some_and(|it| it.scheduling) {
        fields.push("suspension.scheduling (set it on a binding)".to_owned());
    }
    let placement = spec.placement.not_acted_on().into_iter();
    fields.extend(placement.map(|field| format!("placement.{field}")));
    fields
}
