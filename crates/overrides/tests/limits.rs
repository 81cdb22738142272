//! What namespaced policies may not do, and what the overrides of one object may cost.

use std::sync::Arc;

use flotilla_api::{Cluster, OverridePolicy};
use flotilla_overrides::{Bounds, Overrides, PodSecurity, Reach};
use serde_json::{Value, json};

const CONTAINER: &str = "/spec/template/spec/containers/0";

fn policy(namespace: Option<&str>, rules: impl IntoIterator<Item = Value>) -> Arc<OverridePolicy> {
    let rules: Vec<_> = rules
        .into_iter()
        .map(|it| json!({"overriders": it}))
        .collect();
    let policy = json!({"metadata": {"name": "p", "namespace": namespace}, "spec": {"overrideRules": rules}});
    serde_json::from_value(policy).expect("a valid policy")
}

fn tenants(rules: impl IntoIterator<Item = Value>) -> Arc<OverridePolicy> {
    policy(Some("shop"), rules)
}

fn add(path: &str, value: Value) -> Value {
    json!({"plaintext": [{"operator": "add", "path": path, "value": value}]})
}

fn inside(path: &str, sub_path: &str, value: Value) -> Value {
    json!({"fieldOverrider": [{"fieldPath": path, "yaml": [{"operator": "add", "subPath": sub_path, "value": value}]}]})
}

fn image(component: &str, value: &str) -> Value {
    json!({"imageOverrider": [{"component": component, "operator": "replace", "value": value}]})
}

fn args(operator: &str, word: &str) -> Value {
    json!({"argsOverrider": [{"containerName": "app", "operator": operator, "value": [word]}]})
}

fn config_map(name: &str, text: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": name}, "data": {"a": text}})
}

/// It meets the level `restricted`.
fn deployment() -> Value {
    let container = json!({
        "name": "app", "image": "app:1", "resources": {"limits": {"cpu": "1"}},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let context = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"namespace": "shop", "name": "web", "annotations": {"doc": "a: 1"}},
        "spec": {"template": {"spec": {"securityContext": context, "containers": [container]}}},
    })
}

fn run(
    mut manifest: Value,
    bounds: Bounds,
    policies: &[Arc<OverridePolicy>],
) -> Result<Value, String> {
    let overrides = Overrides::new(bounds, String::new());
    let applied = overrides.apply(&mut manifest, policies, &Cluster::default());
    applied.map(|_| manifest).map_err(|error| error.to_string())
}

#[track_caller]
fn refused(outcome: Result<Value, String>, words: &str) {
    let error = outcome.map(drop).expect_err(words);
    assert!(error.contains(words), "{error}");
}

#[test]
fn policies_out_of_reach_are_passed_over_and_cluster_wide_ones_still_apply() {
    let policies = [
        policy(None, [add("/admin", 1.into())]),
        tenants([add("/tenant", 1.into())]),
    ];
    for reach in [Reach::Selecting, Reach::Nothing] {
        let copy = run(
            deployment(),
            Bounds {
                reach,
                ..Bounds::default()
            },
            &policies,
        )
        .unwrap();
        assert_eq!([&copy["admin"], &copy["tenant"]], [&json!(1), &Value::Null]);
    }
}

#[test]
fn a_tenant_cannot_undo_what_a_cluster_wide_policy_set_and_may_change_the_rest() {
    let bounds = Bounds {
        keeps_cluster_wide_changes: true,
        ..Bounds::default()
    };
    let resources = format!("{CONTAINER}/resources");
    let (cpu, memory) = (
        format!("{resources}/limits/cpu"),
        format!("{resources}/limits/memory"),
    );
    let label =
        |key: &str, value| json!({"labelsOverrider": [{"operator": "add", "value": {key: value}}]});
    let doc = |path, value: i32| inside("/metadata/annotations/doc", path, value.into());
    for (set, undoing, beside) in [
        // The template says the same already.
        (
            add(&cpu, "1".into()),
            add(&resources, json!({})),
            add(&memory, "1Gi".into()),
        ),
        (
            image("Registry", "a.example"),
            image("Registry", "b.example"),
            image("Tag", "2"),
        ),
        (
            args("add", "--safe"),
            args("remove", "--safe"),
            args("add", "--fast"),
        ),
        (
            label("a.example/net", "closed"),
            label("a.example/net", "open"),
            label("b", "c"),
        ),
        (doc("/a", 2), doc("/a", 3), doc("/b", 3)),
    ] {
        let with = |own: &Value| [policy(None, [set.clone()]), tenants([own.clone()])];
        refused(
            run(deployment(), bounds, &with(&undoing)),
            "which ClusterOverridePolicy p has set",
        );
        run(deployment(), bounds, &with(&beside)).unwrap();
        run(deployment(), Bounds::default(), &with(&undoing)).unwrap();
    }
}

#[test]
fn a_tenant_cannot_take_a_pod_past_the_namespaces_security_level() {
    use PodSecurity::{Baseline, Privileged, Restricted};
    let pod = |path: &str, value| add(&format!("/spec/template/spec/{path}"), value);
    let own = |path: &str, value| pod(&format!("containers/0/securityContext/{path}"), value);
    for (change, laxer, level) in [
        (own("privileged", true.into()), Privileged, Baseline),
        (
            own("capabilities/add", json!(["SYS_ADMIN"])),
            Privileged,
            Baseline,
        ),
        (pod("hostPID", true.into()), Privileged, Baseline),
        (
            pod("volumes", json!([{"name": "v", "hostPath": {"path": "/"}}])),
            Privileged,
            Baseline,
        ),
        (
            pod("containers/0/ports", json!([{"hostPort": 80}])),
            Privileged,
            Baseline,
        ),
        (own("runAsUser", 0.into()), Baseline, Restricted),
        (pod("securityContext", json!({})), Baseline, Restricted),
        (
            pod("containers/-", json!({"name": "bare"})),
            Baseline,
            Restricted,
        ),
    ] {
        let under = |pod_security, policy| {
            run(
                deployment(),
                Bounds {
                    pod_security,
                    ..Bounds::default()
                },
                &[policy],
            )
        };
        refused(
            under(level, tenants([change.clone()])),
            &format!("Pod Security level {level}"),
        );
        under(laxer, tenants([change.clone()])).unwrap();
        under(level, policy(None, [change])).unwrap();
    }
}

#[test]
fn a_thousand_rules_on_a_document_of_ten_thousand_keys_are_within_the_budget() {
    let text: String = (0..10_000).map(|n| format!("key{n}: {n}\n")).collect();
    let rules = (0..1000).map(|n| inside("/data/a", &format!("/key{n}"), "changed".into()));
    let copy = run(
        config_map("large", &text),
        Bounds::default(),
        &[tenants(rules)],
    )
    .unwrap();
    let text = copy["data"]["a"].as_str().unwrap();
    assert_eq!(
        (text.lines().count(), text.matches("changed").count()),
        (10_000, 1000)
    );
}

#[test]
fn a_document_that_is_moved_or_replaced_between_rules_is_read_anew() {
    let rules = [
        inside("/data/a", "/lost", 1.into()),
        add("/data/a", "b: 1".into()),
        inside("/data/a", "/c", 2.into()),
        add("/list", json!(["d: 1"])),
        inside("/list/-1", "/e", 2.into()),
        add("/list/0", "f: 1".into()),
        inside("/list/0", "/g", 2.into()),
    ];
    let copy = run(
        config_map("moved", "a: 1"),
        Bounds::default(),
        &[tenants(rules)],
    )
    .unwrap();
    assert_eq!(copy["data"]["a"], "b: 1\nc: 2\n");
    assert_eq!(copy["list"], json!(["f: 1\ng: 2\n", "d: 1\ne: 2\n"]));
}

#[test]
fn alias_bombs_fail_with_the_limit_named() {
    let level = |n: usize| {
        format!(
            "l{n}: &l{n} [{}]\n",
            vec![format!("*l{}", n - 1); 9].join(",")
        )
    };
    let deep = format!("l0: &l0 x\n{}", (1..12).map(level).collect::<String>());
    let wide = format!(
        "a: &a {}\nb: [{}]",
        "x".repeat(100_000),
        ["*a"; 10_000].join(",")
    );
    for (name, bomb) in [("deep", deep), ("wide", wide)] {
        let rule = tenants([inside("/data/a", "/c", 1.into())]);
        refused(
            run(config_map(name, &bomb), Bounds::default(), &[rule]),
            "500000 values, 8 MiB",
        );
    }
}

#[test]
fn growth_fails_with_the_limit_named() {
    let large = |n| add(&format!("/data/k{n}"), "x".repeat(1 << 20).into());
    let grown = |count| {
        run(
            config_map("grown", ""),
            Bounds::default(),
            &[tenants((0..count).map(large))],
        )
    };
    refused(grown(4), "limit of 3 MiB");
    refused(grown(17), "limit of 16 MiB");
}

#[test]
fn an_overrun_fails_that_object_alone_and_is_not_worked_out_again() {
    let text: String = (0..10_000).map(|n| format!("key{n}: {n}\n")).collect();
    // Each change of the annotations has the document in one of them written and read again.
    let reopen = [
        inside("/metadata/annotations/a", "/b", 1.into()),
        json!({"annotationsOverrider": [{"operator": "add", "value": {"c": "d"}}]}),
    ];
    let policies = [tenants(reopen.into_iter().cycle().take(4096))];
    let annotated = |name: &str, text: &str| {
        let mut object = config_map(name, "");
        object["metadata"]["annotations"] = json!({"a": text});
        object
    };
    refused(
        run(annotated("slow", &text), Bounds::default(), &policies),
        "limit of 5 s of CPU time",
    );
    run(annotated("quick", "a: 1"), Bounds::default(), &policies).unwrap();

    // Under the same revision only the memory of the overrun can fail this small document.
    let mut small = annotated("slow", "a: 1");
    refused(
        run(small.clone(), Bounds::default(), &policies),
        "limit of 5 s of CPU time",
    );
    let edited = Overrides::new(Bounds::default(), "edited".to_owned());
    edited
        .apply(&mut small, &policies, &Cluster::default())
        .unwrap();
}
