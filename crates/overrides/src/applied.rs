//! The record of which rules changed a manifest.

use std::fmt;

use flotilla_api::{OverridePolicy, Overriders, keys};
use serde_json::{Value, json};

/// Names an OverridePolicy, or with no namespace a ClusterOverridePolicy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PolicyName {
    pub namespace: String,
    pub name: String,
}

impl PolicyName {
    pub fn of(policy: &OverridePolicy) -> Self {
        Self {
            namespace: policy.metadata.namespace.clone().unwrap_or_default(),
            name: policy.metadata.name.clone().unwrap_or_default(),
        }
    }

    pub fn is_cluster_scoped(&self) -> bool {
        self.namespace.is_empty()
    }
}

impl fmt::Display for PolicyName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "ClusterOverridePolicy {}", self.name),
            namespace => write!(f, "OverridePolicy {namespace}/{}", self.name),
        }
    }
}

/// Annotations share 256 KiB, and are printed by `kubectl describe`.
const LONGEST_ANNOTATION: usize = 64 << 10;
/// This many entries fit in the annotations of a Work, however long their names.
const MOST_LISTED: usize = 400;

/// The rules that were applied to one manifest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Applied {
    policies: Vec<PolicyName>,
    rules: Vec<(PolicyName, Option<Overriders>)>,
}

impl Applied {
    /// `overriders` is `None` where they may hold a Secret's values.
    pub(crate) fn record(&mut self, policy: &PolicyName, overriders: Option<&Overriders>) {
        if self.policies.last() != Some(policy) {
            self.policies.push(policy.clone());
        }
        self.rules.push((policy.clone(), overriders.cloned()));
    }

    /// The policies of which at least one rule was applied, in that order.
    pub fn policies(&self) -> &[PolicyName] {
        &self.policies
    }

    /// The applied-overrides annotations for the Work. One with nothing to list is left out.
    pub fn annotations(&self) -> Vec<(&'static str, String)> {
        let rules = self.rules.iter();
        let (wide, namespaced) = rules.partition(|(policy, _)| policy.is_cluster_scoped());
        let wide = annotation(wide).map(|text| (keys::APPLIED_CLUSTER_OVERRIDES, text));
        let namespaced = annotation(namespaced).map(|text| (keys::APPLIED_OVERRIDES, text));
        wide.into_iter().chain(namespaced).collect()
    }
}

fn annotation(mut rules: Vec<&(PolicyName, Option<Overriders>)>) -> Option<String> {
    rules.sort_by_key(|(policy, _)| &policy.name);
    let none = Overriders::default();
    let entry = |policy: &PolicyName, overriders: &Overriders| json!({"policyName": policy.name, "overriders": overriders});
    let full: Value = rules
        .iter()
        .map(|(policy, overriders)| entry(policy, overriders.as_ref().unwrap_or(&none)))
        .collect();
    let mut text = full.to_string();
    if text.len() > LONGEST_ANNOTATION {
        // Thousands of rules would pass the limit by their policies' names alone.
        if rules.len() > MOST_LISTED {
            rules.dedup_by_key(|(policy, _)| &policy.name);
            rules.truncate(MOST_LISTED);
        }
        let names = rules.iter().map(|(policy, _)| entry(policy, &none));
        text = Value::from_iter(names).to_string();
    }
    (!rules.is_empty()).then_some(text)
}
