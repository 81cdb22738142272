//! What policies and scripts say about themselves.

use serde_json::{Value, json};

use super::*;
use crate::testing::*;

fn reported(hub: &mut Hub, policy: &Value) -> Value {
    let settings = hub.settings.clone();
    hub.run(PropagationStatus(settings.clone()), policy);
    hub.get(policy)
}

#[test]
fn a_policy_that_cannot_do_its_job_says_why() {
    let by = |selector| json!({"resourceSelectors": [deployments(selector)]});
    let namespaces = || by(json!({"apiVersion": "v1", "kind": "Namespace", "name": "team"}));
    let malformed =
        json!({"labelSelector": {"matchExpressions": [{"key": "app", "operator": "Like"}]}});
    let partly = json!({"resourceSelectors": [deployments(json!({})), deployments(json!({"name": "other"}))]});
    let priority =
        json!({"priorityClassSource": "KubePriorityClass", "priorityClassName": "urgent"});
    let pp = |spec| policy("main", spec);
    for (policy, expected) in [
        (
            pp(by(json!({"apiVersion": "apps/v1beta2"}))),
            ["True Matched", "every selector"],
        ),
        (pp(partly), ["True PartlyMatched", "resourceSelectors[1]"]),
        (
            pp(by(json!({"name": "ngnix"}))),
            ["False NoMatch", r#"did you mean "nginx"?"#],
        ),
        (
            pp(by(
                json!({"labelSelector": {"matchLabels": {"app": "ngin"}}}),
            )),
            ["False NoMatch", r#""app=nginx"?"#],
        ),
        (
            pp(by(json!({"apiVersion": "v1"}))),
            ["False UnknownKind", "Deployment in apps/v1?"],
        ),
        (
            pp(by(json!({"kind": "Widget"}))),
            ["False UnknownKind", "CustomResourceDefinition"],
        ),
        (
            pp(by(json!({"apiVersion": "v1", "kind": "Event"}))),
            ["False SkippedKind", "Event"],
        ),
        (pp(by(malformed.clone())), ["False InvalidSelector", "Like"]),
        (
            pp(json!({"placement": {"clusterAffinity": malformed}})),
            ["False InvalidPlacement", "Like"],
        ),
        (
            pp(json!({"dependentOverrides": ["registry"]})),
            ["False DependentOverrideMissing", "registry"],
        ),
        (
            pp(json!({"schedulePriority": priority})),
            ["False PriorityClassMissing", "urgent"],
        ),
        (
            pp(namespaces()),
            ["False WrongScope", "ClusterPropagationPolicy"],
        ),
        (
            cluster_policy("main", namespaces()),
            ["False NotClaimable", "automatically"],
        ),
        (
            cluster_policy("main", by(json!({"namespace": "kube-public"}))),
            ["False SkippedNamespace", "kube-public"],
        ),
    ] {
        let team = cluster_scoped("v1", "Namespace", "team");
        let mut hub = Hub::with([
            deployment("nginx"),
            object("v1", "Event", "noise"),
            team,
            policy.clone(),
        ]);
        assert_has(&said(&reported(&mut hub, &policy), "Ready"), &expected);
    }
}

#[test]
fn counts_tell_matched_claimed_lost_and_healthy_apart() {
    let all = policy("all", json!({}));
    let one = policy(
        "one",
        json!({"resourceSelectors": [deployments(json!({"name": "taken"}))]}),
    );
    let mut hub = Hub::with([all.clone(), one]);
    for (name, health) in [
        ("well", "Healthy"),
        ("ill", "Unhealthy"),
        ("taken", "Healthy"),
    ] {
        let template = deployment(name);
        hub.put(template.clone());
        hub.settle(&template);
        let applied = json!({"type": "FullyApplied", "status": "True", "reason": "R", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let status = json!({"conditions": [applied], "aggregatedStatus": [{"clusterName": "one", "health": health}]});
        hub.edit_binding(
            &template,
            json!({"spec": {"clusters": [{"name": "one"}]}, "status": status}),
        );
    }
    let all = reported(&mut hub, &all);
    assert_eq!(
        ["matched", "claimed", "lost", "healthy"].map(|count| &all["status"][count]),
        [3, 2, 1, 1]
    );
    assert_has(
        &said(&all, "Ready"),
        &[
            "True",
            "shop/taken is claimed by PropagationPolicy shop/one",
        ],
    );
}

#[test]
fn settings_with_no_effect_are_named_while_they_are_set() {
    let main = policy("main", json!({"association": true}));
    let mut hub = Hub::with([main.clone()]);
    assert_has(
        &said(&reported(&mut hub, &main), "FieldsIgnored"),
        &["True", "association"],
    );
    hub.edit(&main, json!({"spec": {"association": null}}));
    assert_eq!(said(&reported(&mut hub, &main), "FieldsIgnored"), "");
}

#[test]
fn placement_settings_that_are_overruled_or_unknown_are_named_and_defaults_are_not() {
    let list = json!({"staticWeightList": [{"targetCluster": {}, "weight": 1}]});
    let dynamic = json!({"dynamicWeight": "AvailableReplicas"});
    let both = merged(list.clone(), dynamic.clone());
    let scheduling = |kind: &str, preference: &str, weights: &Value| json!({"replicaScheduling": {"replicaSchedulingType": kind, "replicaDivisionPreference": preference, "weightPreference": weights}});
    let tolerating = |toleration: Value| json!({"clusterTolerations": [toleration]});
    for (placement, named) in [
        (scheduling("Divided", "Weighted", &list), ""),
        (scheduling("Divided", "Weighted", &dynamic), ""),
        (scheduling("Duplicated", "Weighted", &json!({})), ""),
        (
            scheduling("Divided", "Weighted", &both),
            "staticWeightList (overruled by dynamicWeight)",
        ),
        (
            scheduling("Divided", "Aggregated", &list),
            "staticWeightList (overruled by Aggregated)",
        ),
        (
            scheduling("Duplicated", "Weighted", &dynamic),
            "dynamicWeight (overruled by Duplicated)",
        ),
        (
            scheduling("Duplicated", "Aggregated", &json!({})),
            "Preference (overruled by Duplicated)",
        ),
        (tolerating(json!({"operator": "Exists", "effect": ""})), ""),
        (
            tolerating(json!({"operator": "exists"})),
            "clusterTolerations[0] (operator",
        ),
        (
            tolerating(json!({"effect": "NoExec"})),
            "clusterTolerations[0] (effect",
        ),
    ] {
        let main = policy("main", json!({"placement": placement}));
        let message = said(
            &reported(&mut Hub::with([main.clone()]), &main),
            "FieldsIgnored",
        );
        assert_eq!(message.is_empty(), named.is_empty(), "{placement}");
        assert!(message.contains(named), "{message}");
    }
}

#[test]
fn replica_limits_are_said_to_need_divided_replicas_and_a_sound_selector() {
    let status = |placement: Value, limit: Value, type_: &str| {
        let spec = json!({"placement": placement, "flotilla": {"replicaLimits": [limit]}});
        let main = policy("main", spec);
        said(&reported(&mut Hub::with([main.clone()]), &main), type_)
    };
    let scheduling = |kind: &str| json!({"replicaScheduling": {"replicaSchedulingType": kind}});
    assert_has(
        &status(scheduling("Duplicated"), json!({"max": 1}), "FieldsIgnored"),
        &["True", "replicaLimits"],
    );
    assert_eq!(
        status(scheduling("Divided"), json!({"max": 1}), "FieldsIgnored"),
        ""
    );
    let odd = json!({"targetCluster": {"labelSelector": {"matchLabels": {"not a key": "x"}}}});
    assert_has(
        &status(scheduling("Divided"), odd, "Ready"),
        &["False", "replicaLimits[0].targetCluster"],
    );
}

#[test]
fn overriders_that_rules_put_out_of_use_are_named() {
    let overriders = json!({"fieldOverrider": [{"fieldPath": "/data/a", "json": [{"subPath": "/b", "operator": "remove"}]}]});
    let policy = merged(
        object("policy.karmada.io/v1alpha1", "OverridePolicy", "both"),
        json!({"spec": {"overriders": overriders, "overrideRules": [{"overriders": overriders}]}}),
    );
    let mut hub = Hub::with([policy.clone()]);
    hub.run(override_status(), &policy);
    assert_has(
        &said(&hub.get(&policy), "FieldsIgnored"),
        &["True", "overriders"],
    );
}

#[test]
fn a_malformed_override_is_not_ready() {
    let selector = deployments(json!({"labelSelector": {"matchLabels": {"not a key": "x"}}}));
    let policy = merged(
        object("policy.karmada.io/v1alpha1", "OverridePolicy", "odd"),
        json!({"spec": {"resourceSelectors": [selector]}}),
    );
    let mut hub = Hub::with([policy.clone()]);
    hub.run(override_status(), &policy);
    assert_has(
        &said(&hub.get(&policy), "Ready"),
        &["False Invalid", "not a key"],
    );
}

#[test]
fn a_script_that_cannot_do_its_job_says_why() {
    let counting = |source| scripts("mine", "replicaResource", source);
    let sound = || counting("function GetReplicas(t) return 1 end");
    let aimed = |target| merged(sound(), json!({"spec": {"target": target}}));
    for (mine, expected) in [
        (sound(), ["True Valid", "compile"]),
        (
            counting("function GetReplicas("),
            ["False CompileFailed", "GetReplicas"],
        ),
        (
            counting("function GetReplicas(t) error('oops') end"),
            ["False ScriptFailed: on Deployment shop/web", "oops"],
        ),
        (
            aimed(json!({"apiVersion": "apps/v1beta2"})),
            ["False VersionNotPreferred", "as apps/v1,"],
        ),
        (
            aimed(json!({"kind": "Widget"})),
            ["False UnknownKind", "Widget"],
        ),
        (
            scripts("mine", "retention", "function Retain(d) return d end"),
            ["False DuplicateOperation", "theirs also defines Retain"],
        ),
    ] {
        let theirs = scripts("theirs", "retention", "function Retain(d) return d end");
        let mut hub = Hub::with([
            deployment("web"),
            policy("main", json!({})),
            theirs,
            mine.clone(),
        ]);
        hub.settle(&deployment("web"));
        hub.run(customization_status(), &mine);
        assert_has(&said(&hub.get(&mine), "Ready"), &expected);
    }
}

#[test]
fn a_label_finds_a_users_kind_whatever_its_group() {
    for api_version in ["example.com/v1", "search.karmada.io/v1alpha1"] {
        let selector = json!({"apiVersion": api_version, "kind": "Registry", "labelSelector": {"matchLabels": {"app": "web"}}});
        let main = policy("main", json!({"resourceSelectors": [selector]}));
        let template = json!({"apiVersion": api_version, "kind": "Registry", "metadata": {"namespace": "shop", "name": "web", "labels": {"app": "web"}}});
        let mut hub = Hub::with([main.clone(), template]);
        let main = reported(&mut hub, &main);
        assert_eq!(main["status"]["matched"], 1, "{api_version}");
    }
}
