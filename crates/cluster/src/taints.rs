//! The taints that a Cluster gets from its readiness and from ClusterTaintPolicies.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flotilla_api::conditions::{self, READY};
use flotilla_api::{
    Cluster, ClusterTaintPolicy, MatchCondition, Taint, TaintEffect, json_annotation, keys,
};
use jiff::Timestamp;
use kube::ResourceExt;

/// On a Cluster: its [`Holders`], as JSON.
const POLICY_TAINTS: &str = "flotilla.dev/policy-taints";

/// By `key:effect`, the policies that keep a taint in place. A taint with none was set by hand.
type Holders = BTreeMap<String, BTreeSet<String>>;

/// The Cluster with the taints that it should have.
pub(crate) fn with_due_taints(
    cluster: &Cluster,
    mut policies: Vec<Arc<ClusterTaintPolicy>>,
    now: Timestamp,
) -> Cluster {
    policies.retain(|policy| applies(policy, cluster));
    policies.sort_by_key(|policy| policy.metadata.creation_timestamp.clone());
    let mut after = cluster.clone();
    follow_policies(&mut after, &policies);
    follow_readiness(&mut after, now);
    // A toleration's seconds count from this time.
    for taint in &mut after.spec.taints {
        if taint.effect == TaintEffect::NoExecute && taint.time_added.is_none() {
            taint.time_added = Some(conditions::whole_seconds(now));
        }
    }
    after
}

pub(crate) fn applies(policy: &ClusterTaintPolicy, cluster: &Cluster) -> bool {
    let target = policy.spec.target_clusters.as_ref();
    policy.metadata.deletion_timestamp.is_none() && target.is_none_or(|it| it.matches(cluster))
}

pub(crate) fn names_a_deleted_policy(
    cluster: &Cluster,
    policies: &[Arc<ClusterTaintPolicy>],
) -> bool {
    let exists = |name: &String| policies.iter().any(|it| it.name_any() == *name);
    !recorded(cluster).values().flatten().all(exists)
}

/// For the log. Empty if no taint comes or goes.
pub(crate) fn describe_change(before: &[Taint], after: &[Taint]) -> String {
    let [before, after] =
        [before, after].map(|taints| taints.iter().map(identity).collect::<BTreeSet<_>>());
    let added = after.difference(&before).map(|it| ("gains", it));
    let removed = before.difference(&after).map(|it| ("loses", it));
    let words = |(verb, taint)| format!("{verb} taint {taint}");
    Vec::from_iter(added.chain(removed).map(words)).join(", ")
}

fn follow_policies(cluster: &mut Cluster, policies: &[Arc<ClusterTaintPolicy>]) {
    let present: BTreeSet<String> = cluster.spec.taints.iter().map(identity).collect();
    let mut before = recorded(cluster);
    before.retain(|taint, _| present.contains(taint));

    let mut holders = Holders::new();
    let mut missing = BTreeMap::new();
    // What an older policy has removed, a younger one may add again but not merely keep.
    let mut removed = BTreeSet::new();
    for policy in policies {
        let name = policy.name_any();
        let adds = are_met(&policy.spec.add_on_conditions, cluster);
        let removes = are_met(&policy.spec.remove_on_conditions, cluster);
        for taint in taints_of(policy) {
            let id = identity(&taint);
            let was_holder = before.get(&id).is_some_and(|names| names.contains(&name))
                && !removed.contains(&id);
            let is_hand_set = present.contains(&id) && !before.contains_key(&id);
            if removes {
                holders.remove(&id);
                missing.remove(&id);
                removed.insert(id);
            } else if (adds || was_holder) && !is_hand_set {
                holders.entry(id.clone()).or_default().insert(name.clone());
                if !present.contains(&id) {
                    missing.entry(id).or_insert(taint);
                }
            }
        }
    }
    let is_dropped = |id: String| before.contains_key(&id) && !holders.contains_key(&id);
    let taints = &mut cluster.spec.taints;
    taints.retain(|taint| !is_dropped(identity(taint)));
    taints.extend(missing.into_values());
    let holders = Some(&holders).filter(|it| !it.is_empty());
    json_annotation::write(&mut cluster.metadata, POLICY_TAINTS, holders);
}

/// The automatic taints are not a policy's to add or remove.
fn taints_of(policy: &ClusterTaintPolicy) -> impl Iterator<Item = Taint> {
    let taints = policy.spec.taints.iter().map(|taint| Taint {
        key: taint.key.clone(),
        value: taint.value.clone(),
        effect: taint.effect,
        time_added: None,
    });
    taints.filter(|taint| {
        taint.effect != TaintEffect::Unknown && !is_automatic_taint(&taint.key, taint.effect)
    })
}

/// Whether a taint follows the `Ready` condition, so that nobody else may set it.
pub fn is_automatic_taint(key: &str, effect: TaintEffect) -> bool {
    effect == TaintEffect::NoSchedule
        && [keys::TAINT_NOT_READY, keys::TAINT_UNREACHABLE].contains(&key)
}

/// An empty list never holds, and neither does a requirement on a condition that is absent.
fn are_met(requirements: &[MatchCondition], cluster: &Cluster) -> bool {
    let holds = |required: &MatchCondition| {
        let found = conditions::find(cluster.conditions(), &required.condition_type);
        let is_listed = found.map(|it| required.status_values.contains(&it.status));
        is_listed.is_some_and(|it| required.operator.accepts(it))
    };
    !requirements.is_empty() && requirements.iter().all(holds)
}

fn follow_readiness(cluster: &mut Cluster, now: Timestamp) {
    let ready = conditions::find(cluster.conditions(), READY);
    let wanted = match ready.map(|ready| ready.status.as_str()) {
        Some("True") => None,
        Some("Unknown") => Some(keys::TAINT_UNREACHABLE),
        _ => Some(keys::TAINT_NOT_READY),
    };
    let is_automatic = |taint: &Taint| is_automatic_taint(&taint.key, taint.effect);
    let taints = &mut cluster.spec.taints;
    taints.retain(|taint| !is_automatic(taint) || wanted == Some(&taint.key));
    if let Some(key) = wanted.filter(|_| !taints.iter().any(is_automatic)) {
        taints.push(Taint {
            key: key.into(),
            time_added: Some(conditions::whole_seconds(now)),
            ..Taint::default()
        });
    }
}

fn identity(taint: &Taint) -> String {
    format!("{}:{:?}", taint.key, taint.effect)
}

/// A record that does not decode counts as none, which removes no taint.
fn recorded(cluster: &Cluster) -> Holders {
    json_annotation::read(&cluster.metadata, POLICY_TAINTS).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
    const DOWN: &str = "down:NoExecute";
    const NOT_READY: &str = "cluster.karmada.io/not-ready:NoSchedule";

    /// Adds `down` while Ready is False, and removes it while Ready is True.
    fn policy(name: &str) -> ClusterTaintPolicy {
        let when = |status| json!([{"conditionType": "Ready", "operator": "In", "statusValues": [status]}]);
        let taints = json!([{"key": "down", "effect": "NoExecute"}]);
        let spec = json!({"addOnConditions": when("False"), "removeOnConditions": when("True"), "taints": taints});
        ClusterTaintPolicy::new(name, serde_json::from_value(spec).unwrap())
    }

    /// Sets Ready, settles the taints, and checks them and that they then stay as they are.
    fn check(
        cluster: &mut Cluster,
        ready: &str,
        policies: &[ClusterTaintPolicy],
        expected: &[&str],
    ) {
        let all = &mut cluster.status.get_or_insert_default().conditions;
        conditions::Writer::new(all, None, NOW).set(
            READY,
            true,
            flotilla_api::Reason::ClusterReady,
            "",
        );
        all[0].status = ready.into();
        let policies: Vec<_> = policies.iter().cloned().map(Arc::new).collect();
        *cluster = with_due_taints(cluster, policies.clone(), NOW);
        assert_eq!(
            cluster.spec.taints.iter().map(identity).collect::<Vec<_>>(),
            expected
        );
        assert_eq!(with_due_taints(cluster, policies, Timestamp::MAX), *cluster);
    }

    #[test]
    fn readiness_decides_the_automatic_taint() {
        let cluster = &mut Cluster::default();
        check(cluster, "False", &[], &[NOT_READY]);
        check(
            cluster,
            "Unknown",
            &[],
            &["cluster.karmada.io/unreachable:NoSchedule"],
        );
        check(cluster, "True", &[], &[]);
    }

    #[test]
    fn a_taint_stays_from_the_conditions_that_add_it_until_those_that_remove_it() {
        let cluster = &mut Cluster::default();
        check(cluster, "False", &[policy("p")], &[DOWN, NOT_READY]);
        assert_eq!(
            cluster.spec.taints[0].time_added,
            Some(conditions::whole_seconds(NOW))
        );
        check(
            cluster,
            "Unknown",
            &[policy("p")],
            &[DOWN, "cluster.karmada.io/unreachable:NoSchedule"],
        );
        check(cluster, "True", &[policy("p")], &[]);
        assert!(cluster.annotations().is_empty());
    }

    #[test]
    fn a_taint_goes_with_the_last_policy_that_has_it() {
        let (mut dropped, mut elsewhere) = (policy("q"), policy("q"));
        dropped.spec.taints.clear();
        elsewhere
            .spec
            .target_clusters
            .get_or_insert_default()
            .cluster_names = vec!["other".into()];
        for left in [vec![], vec![dropped], vec![elsewhere]] {
            let cluster = &mut Cluster::default();
            check(
                cluster,
                "False",
                &[policy("p"), policy("q")],
                &[DOWN, NOT_READY],
            );
            check(cluster, "False", &[policy("q")], &[DOWN, NOT_READY]);
            check(cluster, "False", &left, &[NOT_READY]);
        }
    }

    #[test]
    fn a_taint_that_a_person_set_is_never_removed() {
        let cluster = &mut Cluster::default();
        cluster.spec.taints.push(Taint {
            key: "down".into(),
            effect: TaintEffect::NoExecute,
            ..Taint::default()
        });
        check(cluster, "False", &[policy("p")], &[DOWN, NOT_READY]);
        check(cluster, "True", &[policy("p")], &[DOWN]);
        check(cluster, "True", &[], &[DOWN]);
    }

    #[test]
    fn one_policy_may_remove_what_another_adds() {
        let mut pair = [policy("adds"), policy("removes")];
        pair[0].spec.remove_on_conditions.clear();
        pair[1].spec.add_on_conditions.clear();
        let cluster = &mut Cluster::default();
        check(cluster, "False", &pair, &[DOWN, NOT_READY]);
        check(cluster, "True", &pair, &[]);
        pair.reverse();
        check(cluster, "False", &pair, &[DOWN, NOT_READY]);
        check(cluster, "True", &pair, &[]);
    }
}
