//! What override policies read of a cluster, and how to apply them as if it had not changed since.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flotilla_api::{Cluster, ClusterAffinity, OverridePolicy, digest};
use serde_json::json;

use crate::variables::{self, Variable};

/// Each variable's value by its name, and whether each selector matches by its digest.
pub type ClusterFacts = BTreeMap<String, Option<String>>;

/// The facts that some policies use of whichever cluster they are applied for.
pub struct FactsUsed<'a>(Vec<Rule<'a>>);

struct Rule<'a> {
    target: Option<&'a ClusterAffinity>,
    selector: Option<String>,
    variables: BTreeSet<String>,
}

/// The policies and the cluster to [`apply`](crate::apply) in place of the real ones.
pub struct AsRecorded {
    pub policies: Vec<Arc<OverridePolicy>>,
    pub cluster: Cluster,
}

impl<'a> FactsUsed<'a> {
    pub fn of(policies: impl IntoIterator<Item = &'a Arc<OverridePolicy>>) -> Self {
        let mut rules = Vec::new();
        for policy in policies {
            for (target, overriders) in policy.spec.rules() {
                let mut variables = BTreeSet::new();
                if variables::are_used_by(policy) {
                    variables::names_within(&json!(overriders), &mut variables);
                }
                let selector = target.and_then(selector_key);
                if selector.is_some() || !variables.is_empty() {
                    rules.push(Rule {
                        target,
                        selector,
                        variables,
                    });
                }
            }
        }
        Self(rules)
    }

    /// Has nothing that makes no difference, such as a variable of a rule for other clusters.
    pub fn read(&self, cluster: &Cluster) -> ClusterFacts {
        let mut facts = ClusterFacts::new();
        for rule in &self.0 {
            let matches = rule.target.is_none_or(|it| it.matches(cluster));
            let answer = Some(matches.to_string());
            facts.extend(rule.selector.clone().map(|key| (key, answer)));
            for name in rule.variables.iter().filter(|_| matches) {
                match Variable::parse(name) {
                    Ok(Variable::Name) | Err(_) => {}
                    Ok(variable) => {
                        let value = variable.read(cluster).ok().map(str::to_owned);
                        facts.insert(name.clone(), value);
                    }
                }
            }
        }
        facts
    }
}

/// `None` for one that goes by names alone, and so always gives a cluster the same answer.
fn selector_key(target: &ClusterAffinity) -> Option<String> {
    (target.label_selector.is_some() || target.field_selector.is_some()).then(|| digest(target))
}

/// `None` if the cluster still has these facts. What they leave out is read as it is now.
pub fn as_recorded(
    policies: &[Arc<OverridePolicy>],
    cluster: &Cluster,
    facts: &ClusterFacts,
) -> Option<AsRecorded> {
    if facts.is_empty() {
        return None;
    }
    let matched = |target: &ClusterAffinity| {
        let read = selector_key(target).and_then(|key| facts.get(&key)?.as_ref()?.parse().ok());
        read.unwrap_or_else(|| target.matches(cluster))
    };
    let changed: Vec<_> = (facts.iter())
        .filter_map(|(name, value)| Some((Variable::parse(name).ok()?, value)))
        .filter(|(variable, value)| variable.read(cluster).ok() != value.as_deref())
        .collect();
    let rules = policies.iter().flat_map(|policy| policy.spec.rules());
    let mut targets = rules.filter_map(|(target, _)| target);
    if changed.is_empty() && targets.all(|it| matched(it) == it.matches(cluster)) {
        return None;
    }

    // A selector must not see the labels that are put back for the variables.
    let elsewhere = ClusterAffinity {
        exclude: vec![cluster.name().to_owned()],
        ..ClusterAffinity::default()
    };
    let decided = |policy: &Arc<OverridePolicy>| {
        let mut policy = OverridePolicy::clone(policy);
        let listed = policy.spec.override_rules.iter_mut();
        let listed = listed.map(|rule| &mut rule.target_cluster);
        for target in listed.chain([&mut policy.spec.target_cluster]) {
            *target = (!target.as_ref().is_none_or(matched)).then(|| elsewhere.clone());
        }
        Arc::new(policy)
    };
    let mut earlier = Cluster {
        metadata: cluster.metadata.clone(),
        spec: cluster.spec.clone(),
        status: None,
    };
    for (variable, value) in changed {
        variable.write(&mut earlier, value.clone());
    }
    Some(AsRecorded {
        policies: policies.iter().map(decided).collect(),
        cluster: earlier,
    })
}
