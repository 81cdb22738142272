//! Tells each ClusterTaintPolicy whether it can act as written.

use flotilla_api::conditions::{self, READY};
use flotilla_api::{
    Cluster, ClusterTaintPolicy, ClusterTaintPolicySpec, Reason, SetOperator, TaintEffect,
};
use flotilla_runtime::{Memo, Plan, Unknown, View, Write};

use crate::taints;

pub(crate) fn plan(
    policy: &ClusterTaintPolicy,
    view: View<'_>,
    _: &mut Memo,
) -> Result<Plan, Unknown> {
    let clusters = view.spec().list::<Cluster>("")?;
    let has_clusters = clusters.iter().any(|it| taints::applies(policy, it));
    let invalidity = invalidity(&policy.spec);
    let (reason, message) = match invalidity.as_deref() {
        Some(message) => (Reason::Invalid, message),
        None if has_clusters => (Reason::Watching, "Follows the conditions of its clusters."),
        None => (
            Reason::NothingMatches,
            "No cluster matches spec.targetClusters.",
        ),
    };
    let (is_ready, generation) = (reason == Reason::Watching, policy.metadata.generation);
    let mut reported = policy.clone();
    let status = reported.status.get_or_insert_default();
    status.observed_generation = generation.unwrap_or_default();
    let mut writer = conditions::Writer::new(&mut status.conditions, generation, view.now());
    writer.set(READY, is_ready, reason, message);
    Ok(Plan::of(Write::status(policy, &reported)))
}

/// Why it cannot act as written, as a message.
fn invalidity(spec: &ClusterTaintPolicySpec) -> Option<String> {
    let (adds, removes) = (&spec.add_on_conditions, &spec.remove_on_conditions);
    let requirements = || adds.iter().chain(removes);
    if let Some(Err(error)) = spec.target_clusters.as_ref().map(|it| it.validate()) {
        return Some(format!("spec.targetClusters: {error}."));
    }
    if requirements().next().is_none() {
        return Some("It never acts: give it addOnConditions or removeOnConditions.".into());
    }
    if let Some(required) = requirements().find(|it| it.operator == SetOperator::Unknown) {
        let type_ = &required.condition_type;
        return Some(format!(
            "The requirement on {type_:?} never holds: its operator must be In or NotIn."
        ));
    }
    spec.taints.iter().find_map(|taint| match taint.effect {
        TaintEffect::Unknown => Some(format!("Taint {:?} is left out: its effect must be NoSchedule or NoExecute.", taint.key)),
        effect if taints::is_automatic_taint(&taint.key, effect) => {
            Some(format!("Taint {}:NoSchedule is left out, since it follows the Ready condition: use another key.", taint.key))
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use flotilla_api::ObjectId;
    use flotilla_model::Model;
    use flotilla_runtime::Action;
    use serde_json::{Value, json};

    use super::*;

    fn check(expected: &str, change: fn(&mut Value)) {
        let when = json!([{"conditionType": "Ready", "operator": "In", "statusValues": ["False"]}]);
        let mut spec =
            json!({"addOnConditions": when, "taints": [{"key": "down", "effect": "NoExecute"}]});
        change(&mut spec);
        let mut model = Model::default();
        model.put(json!({"apiVersion": "policy.karmada.io/v1alpha1", "kind": "ClusterTaintPolicy", "metadata": {"name": "p"}, "spec": spec}));
        model.put(json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": "a"}, "spec": {"syncMode": "Push"}}));
        let mut plan = model
            .plan(
                flotilla_runtime::PerObject::new("taint-policy", plan),
                &ObjectId::new("policy.karmada.io", "ClusterTaintPolicy", "", "p"),
            )
            .unwrap();
        let Action::PatchStatus(patch) = plan.writes.remove(0).action else {
            panic!("no status")
        };
        assert_eq!(patch["status"]["conditions"][0]["reason"], expected);
    }

    #[test]
    fn a_policy_that_cannot_act_says_so() {
        check("Watching", |_| {});
        check("NothingMatches", |spec| {
            spec["targetClusters"] = json!({"clusterNames": ["b"]})
        });
        check("Invalid", |spec| {
            spec["targetClusters"] = json!({"labelSelector": {"matchLabels": {"a b": "c"}}})
        });
        check("Invalid", |spec| spec["addOnConditions"] = json!([]));
        check("Invalid", |spec| {
            spec["addOnConditions"][0]["operator"] = "Is".into()
        });
        check("Invalid", |spec| {
            spec["taints"][0]["effect"] = "PreferNoSchedule".into()
        });
    }
}
