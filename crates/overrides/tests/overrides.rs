//! Override policies, from their YAML to the changed manifest.

use std::sync::Arc;

use flotilla_api::{Cluster, OverridePolicy, keys};
use flotilla_overrides::{Applied, apply, validate};
use serde_json::{Value, json};

const DIGEST: &str = "sha256:0123456789abcdef0123456789abcdef";

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).expect("valid YAML")
}

fn policy(namespace: &str, name: &str, spec: &str) -> Arc<OverridePolicy> {
    let metadata = json!({"name": name, "namespace": (!namespace.is_empty()).then_some(namespace)});
    serde_json::from_value(json!({"metadata": metadata, "spec": yaml(spec)}))
        .expect("a valid policy")
}

fn one_rule(namespace: &str, overriders: &str) -> Arc<OverridePolicy> {
    policy(
        namespace,
        "p",
        &format!("overrideRules: [{{overriders: {{{overriders}}}}}]"),
    )
}

fn object(api_version: &str, kind: &str, body: &str) -> Value {
    let mut object = yaml(body);
    let header = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web", "namespace": "shop"}});
    json_patch::merge(&mut object, &header);
    object
}

fn deployment() -> Value {
    let body = "{metadata: {labels: {app: web}}, spec: {template: {spec: {
        initContainers: [{name: init, image: 'busybox'}],
        containers: [{name: main, image: 'nginx:1', args: [a, b, a]}]}}}}";
    object("apps/v1", "Deployment", &body.replace('\n', ""))
}

fn run(mut manifest: Value, policies: &[Arc<OverridePolicy>]) -> Result<(Value, Applied), String> {
    let cluster = yaml("{metadata: {name: east, labels: {env: prod}}, spec: {syncMode: Push}}");
    let cluster: Cluster = serde_json::from_value(cluster).expect("a valid cluster");
    let applied = apply(&mut manifest, policies, &cluster).map_err(|error| error.to_string())?;
    Ok((manifest, applied))
}

#[track_caller]
fn check(manifest: Value, overriders: &str, pointer: &str, expected: Value) {
    let (manifest, _) = run(manifest, &[one_rule("shop", overriders)]).expect(overriders);
    assert_eq!(
        manifest.pointer(pointer).unwrap_or(&Value::Null),
        &expected,
        "{overriders}"
    );
}

#[track_caller]
fn check_error(manifest: Value, namespace: &str, overriders: &str, expected: &str) -> String {
    let error = run(manifest, &[one_rule(namespace, overriders)]).expect_err(overriders);
    assert!(error.contains(expected), "{overriders}: {error}");
    error
}

#[test]
fn image_parts_change_one_at_a_time() {
    for (image, component, operator, value, expected) in [
        (
            "nginx:1.25",
            "Registry",
            "replace",
            "r.example.com",
            "r.example.com/nginx:1.25",
        ),
        (
            "nginx",
            "Registry",
            "replace",
            "r.example.com/mirror",
            "r.example.com/mirror/nginx",
        ),
        ("team/app:1", "Registry", "remove", "", "team/app:1"),
        ("localhost/app", "Registry", "remove", "", "app"),
        (
            "r.example.com/app:1",
            "Registry",
            "add",
            ":5000",
            "r.example.com:5000/app:1",
        ),
        (
            "r.example.com:5000/a/b",
            "Repository",
            "replace",
            "c",
            "r.example.com:5000/c",
        ),
        ("app:1", "Repository", "add", "-debug", "app-debug:1"),
        ("app:1.0", "Tag", "add", "-arm", "app:1.0-arm"),
        ("app", "Tag", "add", "2", "app:2"),
        ("app:1", "Tag", "remove", "", "app"),
        ("app:1", "Tag", "replace", "not a tag", "app:1"),
        ("app:1", "Tag", "replace", "#", "app@#"),
        ("app@#", "Tag", "replace", "2", "app:2"),
        ("app@#", "Tag", "remove", "", "app"),
        (
            "app:1@#",
            "Registry",
            "replace",
            "r.example.com",
            "r.example.com/app:1@#",
        ),
        ("app:1@#", "Tag", "replace", "2", "app:2@#"),
        ("app:1@#", "Tag", "replace", "#ff", "app:1@#ff"),
        ("app:1@#", "Tag", "remove", "", "app@#"),
    ] {
        let [image, value, expected] =
            [image, value, expected].map(|text| text.replace('#', DIGEST));
        let pod = object(
            "v1",
            "Pod",
            &format!("spec: {{containers: [{{image: '{image}'}}]}}"),
        );
        let rule = format!(
            "imageOverrider: [{{component: {component}, operator: {operator}, value: '{value}'}}]"
        );
        check(pod, &rule, "/spec/containers/0/image", expected.into());
    }
}

#[test]
fn images_are_found_in_init_containers_cron_jobs_and_by_predicate() {
    let retag = "imageOverrider: [{component: Tag, operator: replace, value: '2'}]";
    check(
        deployment(),
        retag,
        "/spec/template/spec/initContainers/0/image",
        json!("busybox:2"),
    );
    let cron = object(
        "batch/v1",
        "CronJob",
        "spec: {jobTemplate: {spec: {template: {spec: {containers: [{image: a}]}}}}}",
    );
    check(
        cron,
        retag,
        "/spec/jobTemplate/spec/template/spec/containers/0/image",
        json!("a:2"),
    );

    let custom = object("example.com/v1", "Pod", "spec: {containers: [{image: a}]}");
    check(
        custom.clone(),
        retag,
        "/spec/containers/0/image",
        json!("a"),
    );
    let pointed = retag.replace(
        "{component",
        "{predicate: {path: /spec/containers/0/image}, component",
    );
    check(custom, &pointed, "/spec/containers/0/image", json!("a:2"));
}

#[test]
fn each_overrider_changes_its_field() {
    let (args, labels) = ("/spec/template/spec/containers/0/args", "/metadata/labels");
    let plain = |operator: &str, path: &str| {
        format!("plaintext: [{{operator: {operator}, path: '{path}', value: x}}]")
    };
    for (overriders, pointer, expected) in [
        (
            "argsOverrider: [{containerName: main, operator: add, value: [b]}]",
            args,
            "[a, b, a, b]",
        ),
        (
            "argsOverrider: [{containerName: main, operator: remove, value: [a]}]",
            args,
            "[b]",
        ),
        (
            "argsOverrider: [{containerName: other, operator: add, value: [c]}]",
            args,
            "[a, b, a]",
        ),
        (
            "commandOverrider: [{containerName: init, operator: add, value: [sh]}]",
            "/spec/template/spec/initContainers/0/command",
            "[sh]",
        ),
        (
            "labelsOverrider: [{operator: add, value: {app: a, b/c: d}}]",
            labels,
            "{app: a, b/c: d}",
        ),
        (
            "labelsOverrider: [{operator: replace, value: {app: a, b: c}}]",
            labels,
            "{app: a}",
        ),
        (
            "labelsOverrider: [{operator: remove, value: {app: other, b: c}}]",
            labels,
            "null",
        ),
        (
            "annotationsOverrider: [{operator: add, value: {a: b}}]",
            "/metadata/annotations",
            "{a: b}",
        ),
        (
            &plain("add", "/metadata/labels/a~1b"),
            labels,
            "{app: web, a/b: x}",
        ),
        (
            &plain("add", "/metadata/labels/-1"),
            labels,
            "{app: web, '-1': x}",
        ),
        (&plain("add", &format!("{args}/0")), args, "[x, a, b, a]"),
        (&plain("add", &format!("{args}/-")), args, "[a, b, a, x]"),
        (&plain("add", &format!("{args}/-1")), args, "[a, b, a, x]"),
        (&plain("remove", &format!("{args}/-2")), args, "[a, a]"),
        (
            &plain("replace", "/spec/template/spec/containers/-1/args/-1"),
            args,
            "[a, b, x]",
        ),
        // Plaintext runs last, wherever it is written.
        (
            &format!(
                "{}, labelsOverrider: [{{operator: add, value: {{b: c}}}}]",
                plain("replace", "/metadata/labels/b")
            ),
            labels,
            "{app: web, b: x}",
        ),
    ] {
        check(deployment(), overriders, pointer, yaml(expected));
    }
}

#[test]
fn embedded_documents_are_patched_and_written_back() {
    for (format, before, after) in [
        (
            "json",
            r#"{"db": {"port": 1}, "a": [1.5]}"#,
            r#"{"a":[1.5],"db":{"port":2}}"#,
        ),
        (
            "yaml",
            "# note\nmode: 0644\ndb:\n  port: 1\n",
            "db:\n  port: 2\nmode: 420\n",
        ),
    ] {
        let mut config = object("v1", "ConfigMap", "{}");
        config["data"] = json!({"app.conf": before});
        let rule = format!(
            "fieldOverrider: [{{fieldPath: /data/app.conf, {format}: [{{subPath: /db/port, operator: replace, value: 2}}]}}]"
        );
        check(config, &rule, "/data/app.conf", after.into());
    }
}

#[test]
fn strings_in_embedded_yaml_stay_strings() {
    let document = json!({"a": "true", "b": "1.0", "c": "yes", "d": "0644", "e": "", "f": "x: y\nz\n", "g": "null"});
    let mut config = object("v1", "ConfigMap", "{}");
    config["data"] = json!({"c": document.to_string()});
    let rule = "fieldOverrider: [{fieldPath: /data/c, yaml: [{subPath: /a, operator: replace, value: 'true'}]}]";
    let (config, _) = run(config, &[one_rule("shop", rule)]).unwrap();
    assert_eq!(yaml(config["data"]["c"].as_str().unwrap()), document);
}

#[test]
fn errors_name_the_policy_rule_overrider_and_path() {
    let error = check_error(
        deployment(),
        "shop",
        "plaintext: [{operator: replace, path: /spec/x, value: 1}]",
        "",
    );
    assert_eq!(
        error,
        r#"OverridePolicy shop/p: spec.overrideRules[0].overriders.plaintext[0]: there is nothing at "/spec/x"; use add to create a field"#
    );
    let deep = format!(
        "plaintext: [{{operator: add, path: '{}', value: 1}}]",
        "/a".repeat(101)
    );
    for (overriders, expected) in [
        (
            "plaintext: [{operator: add, path: /spec/x/y, value: 1}]",
            "has no parent",
        ),
        (
            "plaintext: [{operator: remove, path: /spec/template/spec/containers/-2}]",
            "there is nothing",
        ),
        (
            "plaintext: [{operator: remove, path: ''}]",
            "there is nothing",
        ),
        (
            "plaintext: [{operator: remove, path: spec}]",
            "not a JSON pointer",
        ),
        (
            "plaintext: [{operator: add, path: /metadata/labels/a, value: 1}]",
            "a map of strings",
        ),
        (&deep, "more than 100 deep"),
        (
            "imageOverrider: [{component: Repository, operator: remove}]",
            "no longer be a valid image",
        ),
        (
            "imageOverrider: [{predicate: {path: /spec}, component: Tag, operator: remove}]",
            "must hold a string",
        ),
        (
            "fieldOverrider: [{fieldPath: /x, json: [{subPath: /a, operator: remove}]}]",
            "must hold a string",
        ),
    ] {
        check_error(deployment(), "shop", overriders, expected);
    }
}

#[test]
fn nothing_quotes_the_values_of_a_secret() {
    let secret = object("v1", "Secret", "stringData: {key: '{hunter2: ['}");
    for (overriders, expected) in [
        (
            "fieldOverrider: [{fieldPath: /stringData/key, yaml: [{subPath: /a, operator: remove}]}]",
            "valid YAML",
        ),
        (
            "fieldOverrider: [{fieldPath: /stringData/key, json: [{subPath: /a, operator: remove}]}]",
            "valid JSON",
        ),
        (
            "imageOverrider: [{predicate: {path: /stringData/key}, component: Tag, operator: remove}]",
            "not a valid image",
        ),
        (
            "plaintext: [{operator: replace, path: /data/key, value: hunter2}]",
            "there is nothing",
        ),
    ] {
        assert!(!check_error(secret.clone(), "shop", overriders, expected).contains("hunter2"));
    }
    let (_, applied) = run(
        secret,
        &[one_rule(
            "shop",
            "plaintext: [{operator: add, path: /stringData/b, value: hunter2}]",
        )],
    )
    .unwrap();
    assert_eq!(
        applied.annotations(),
        [(
            keys::APPLIED_OVERRIDES,
            r#"[{"overriders":{},"policyName":"p"}]"#.into()
        )]
    );
}

#[test]
fn a_tenant_cannot_change_identity_or_grants() {
    let binding = object(
        "rbac.authorization.k8s.io/v1",
        "RoleBinding",
        "{roleRef: {name: view}, subjects: [{name: a}]}",
    );
    let mut elsewhere = binding.clone();
    elsewhere["metadata"]["namespace"] = json!("other");
    let replace = |path: &str, value: &str| {
        format!("plaintext: [{{operator: add, path: '{path}', value: {value}}}]")
    };
    for (overriders, field) in [
        (replace("/metadata/name", "other"), "/metadata/name"),
        (replace("/metadata", "{name: web}"), "/metadata/namespace"),
        (replace("", &elsewhere.to_string()), "/metadata/namespace"),
        (replace("/subjects/-", "{name: b}"), "/subjects"),
        (replace("/rules", "[]"), "/rules"),
        ("imageOverrider: [{predicate: {path: /roleRef/name}, component: Repository, operator: replace, value: admin}]".into(), "/roleRef"),
        ("fieldOverrider: [{fieldPath: /roleRef/name, yaml: [{subPath: '', operator: replace, value: admin}]}]".into(), "/roleRef"),
    ] {
        check_error(binding.clone(), "shop", &overriders, &format!("only a ClusterOverridePolicy may change {field}"));
        run(binding.clone(), &[one_rule("", &overriders)]).expect(&overriders);
    }
    for scope in ["", "shop"] {
        for field in ["/kind", "/apiVersion"] {
            check_error(
                binding.clone(),
                scope,
                &replace(field, "Other"),
                &format!("no override may change {field}"),
            );
        }
    }
    check_error(
        binding,
        "",
        "plaintext: [{operator: remove, path: /metadata}]",
        "must hold a name",
    );
}

#[test]
fn policies_apply_by_scope_then_rank_then_name() {
    let appends = |namespace: &str, name: &str, selector: &str| {
        let selectors = if selector == "none" {
            String::new()
        } else {
            format!("{{apiVersion: apps/v1, kind: Deployment, {selector}}}")
        };
        let overriders = format!(
            "argsOverrider: [{{containerName: main, operator: add, value: [{name}]}}], labelsOverrider: [{{operator: add, value: {{seen: x}}}}]"
        );
        policy(
            namespace,
            name,
            &format!(
                "{{resourceSelectors: [{selectors}], overrideRules: [{{overriders: {{{overriders}}}}}]}}"
            ),
        )
    };
    let mut policies = vec![
        appends("shop", "by-name", "name: web"),
        appends(
            "shop",
            "labelled-by-cop",
            "labelSelector: {matchLabels: {seen: x}}",
        ),
        appends("shop", "z-all", "none"),
        appends("shop", "kind", ""),
        appends("shop", "other-name", "name: db"),
        appends("other", "other-tenant", "none"),
        appends("", "cop", "name: web"),
        appends(
            "",
            "cop-too-late",
            "labelSelector: {matchLabels: {seen: x}}",
        ),
    ];
    for _ in 0..2 {
        let (manifest, applied) = run(deployment(), &policies).unwrap();
        let order = ["cop", "kind", "z-all", "labelled-by-cop", "by-name"];
        assert_eq!(
            manifest
                .pointer("/spec/template/spec/containers/0/args")
                .unwrap()
                .as_array()
                .unwrap()[3..],
            order
        );
        assert!(
            applied
                .policies()
                .iter()
                .map(|policy| &policy.name)
                .eq(order)
        );
        let listed: Vec<Vec<Value>> = applied
            .annotations()
            .iter()
            .map(|(_, list)| {
                yaml(list)
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|rule| rule["policyName"].clone())
                    .collect()
            })
            .collect();
        assert_eq!(
            listed,
            [
                vec!["cop"],
                vec!["by-name", "kind", "labelled-by-cop", "z-all"]
            ]
        );
        policies.reverse();
    }
}

#[test]
fn only_rules_for_the_cluster_apply() {
    let label = "overriders: {labelsOverrider: [{operator: add, value: {a: b}}]}";
    for (target, applies) in [
        ("{clusterNames: [east]}", true),
        ("{labelSelector: {matchLabels: {env: prod}}}", true),
        ("{exclude: [east]}", false),
    ] {
        let rule = format!("{{targetCluster: {target}, {label}}}");
        for spec in [format!("overrideRules: [{rule}]"), rule] {
            let (manifest, applied) = run(deployment(), &[policy("shop", "p", &spec)]).unwrap();
            assert_eq!(manifest != deployment(), applies, "{spec}");
            assert_eq!(applied.annotations().len(), usize::from(applies), "{spec}");
        }
    }
}

#[test]
fn a_cluster_scoped_object_gets_only_cluster_policies_and_gets_them_once() {
    let namespace = yaml("{apiVersion: v1, kind: Namespace, metadata: {name: shop}, list: []}");
    let append = "plaintext: [{operator: add, path: /list/-, value: 1}]";
    let (manifest, _) = run(namespace, &[one_rule("", append), one_rule("shop", append)]).unwrap();
    assert_eq!(manifest["list"], json!([1]));
}

#[test]
fn a_large_override_is_recorded_by_name_alone() {
    let rule = format!(
        "plaintext: [{{operator: add, path: /big, value: {}}}]",
        "x".repeat(100_000)
    );
    let (_, applied) = run(deployment(), &[one_rule("shop", &rule)]).unwrap();
    assert_eq!(
        applied.annotations()[0].1,
        r#"[{"overriders":{},"policyName":"p"}]"#
    );
}

#[test]
fn validation_names_the_malformed_field() {
    let bad = "labelSelector: {matchExpressions: [{key: a, operator: In}]}";
    for (spec, place) in [
        (
            format!("resourceSelectors: [{{apiVersion: v1, kind: Pod, {bad}}}]"),
            "spec.resourceSelectors[0]",
        ),
        (
            format!("overrideRules: [{{targetCluster: {{{bad}}}, overriders: {{}}}}]"),
            "spec.overrideRules[0].targetCluster",
        ),
        (
            "overriders: {plaintext: [{operator: remove, path: spec}]}".into(),
            "spec.overriders.plaintext[0]",
        ),
        (
            "overriders: {imageOverrider: [{component: Tag, operator: replace, value: 'a b'}]}"
                .into(),
            "imageOverrider[0]",
        ),
    ] {
        let error = validate(&policy("", "p", &spec)).unwrap_err().to_string();
        assert!(error.contains(place), "{error}");
    }
    assert_eq!(
        validate(&one_rule(
            "",
            "plaintext: [{operator: remove, path: /spec}]"
        )),
        Ok(())
    );
}

#[test]
fn plaintext_adds_the_first_label_or_annotation() {
    for field in ["labels", "annotations"] {
        check(
            object("v1", "ConfigMap", "{}"),
            &format!("plaintext: [{{operator: add, path: /metadata/{field}/a, value: b}}]"),
            &format!("/metadata/{field}"),
            json!({"a": "b"}),
        );
    }
}
