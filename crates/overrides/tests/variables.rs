//! Cluster variables in the values of overriders.

use std::sync::Arc;

use flotilla_api::{Cluster, OverridePolicy, keys};
use flotilla_overrides::{apply, validate};
use serde_json::{Value, json};

fn policy(overriders: Value, annotation: &str) -> Arc<OverridePolicy> {
    let metadata = json!({"name": "p", "annotations": {keys::VARIABLES: annotation}});
    let spec = json!({"overrideRules": [{"overriders": overriders}]});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).expect("a valid policy")
}

/// Overrides a Pod for a cluster whose annotation `note` is given.
fn run(policy: Arc<OverridePolicy>, note: &str) -> Result<Value, String> {
    let cluster: Cluster = serde_json::from_value(json!({
        "metadata": {"name": "east", "labels": {"example.com/tier": "gold", "blank": ""}, "annotations": {"note": note}},
        "spec": {"syncMode": "Push", "region": "eu"},
    }))
    .expect("a valid cluster");
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "web", "annotations": {"json": "{}", "yaml": "kept: 1"}},
        "spec": {"containers": [{"name": "main", "image": "app:1", "args": ["east", "b"]}]},
    });
    apply(&mut pod, &[policy], &cluster).map_err(|error| error.to_string())?;
    Ok(pod)
}

fn setting(value: Value) -> Value {
    json!({"plaintext": [{"path": "/spec/x", "operator": "add", "value": value}]})
}

#[test]
fn every_overrider_expands_its_values() {
    let overriders = json!({
        "imageOverrider": [
            {"component": "Registry", "operator": "replace", "value": "${{ cluster.region }}.example.com"},
            {"component": "Tag", "operator": "replace", "value": "${{cluster.name}}"},
        ],
        "commandOverrider": [{"containerName": "main", "operator": "add", "value": ["run-${{ cluster.name }}"]}],
        "argsOverrider": [{"containerName": "main", "operator": "remove", "value": ["${{ cluster.name }}"]}],
        "labelsOverrider": [{"operator": "add", "value": {"tier": "${{ cluster.labels.example.com/tier }}"}}],
        "annotationsOverrider": [{"operator": "add", "value": {"note": "${{ cluster.annotations.note }}${{ cluster.labels.blank }}!"}}],
        "fieldOverrider": [{"fieldPath": "/metadata/annotations/json", "json": [{"subPath": "/at", "operator": "add", "value": "${{ cluster.name }}"}]}],
        "plaintext": [{"path": "/spec/x", "operator": "add", "value": {"${{ cluster.name }}": [1, "${{ cluster.name }}/${{ cluster.region }}"]}}],
    });
    let policy = policy(overriders, "true");
    assert_eq!(validate(&policy), Ok(()));
    let pod = run(policy, "hello").unwrap();
    let container = json!({"name": "main", "image": "eu.example.com/app:east", "command": ["run-east"], "args": ["b"]});
    assert_eq!(
        pod["spec"],
        json!({"containers": [container], "x": {"${{ cluster.name }}": [1, "east/eu"]}})
    );
    assert_eq!(pod["metadata"]["labels"], json!({"tier": "gold"}));
    assert_eq!(pod["metadata"]["annotations"]["note"], "hello!");
    assert_eq!(pod["metadata"]["annotations"]["json"], r#"{"at":"east"}"#);
}

#[test]
fn text_stays_literal_without_the_annotation_or_when_escaped() {
    let text = "${{ cluster.name }} ${{ secrets.TOKEN";
    let plain = policy(setting(text.into()), "false");
    assert_eq!(validate(&plain), Ok(()));
    assert_eq!(run(plain, "").unwrap()["spec"]["x"], text);

    let escaped = setting("${{ '${{' }} cluster.name }} $${{ cluster.name }}".into());
    assert_eq!(
        run(policy(escaped, "true"), "").unwrap()["spec"]["x"],
        "${{ cluster.name }} $east"
    );
}

#[test]
fn a_value_is_text_wherever_it_goes_and_is_not_expanded_again() {
    let note = "${{ cluster.annotations.note }}";
    let patches = json!([{"subPath": "/x", "operator": "add", "value": note}]);
    let mut overriders = setting(note.into());
    overriders["fieldOverrider"] = json!([
        {"fieldPath": "/metadata/annotations/json", "json": patches},
        {"fieldPath": "/metadata/annotations/yaml", "yaml": patches},
    ]);
    for text in [
        r#"", "admin": "true"#,
        "a\nadmin: true\n",
        "a: b # c",
        "[1, 2]",
        "*alias",
        "yes",
        "null",
        "0644",
        "12",
        "",
        "${{ cluster.name }}",
    ] {
        let pod = run(policy(overriders.clone(), "true"), text).unwrap();
        let embedded = |key: &str| pod["metadata"]["annotations"][key].as_str().unwrap();
        assert_eq!(pod["spec"]["x"], text);
        assert_eq!(
            serde_json::from_str::<Value>(embedded("json")).unwrap(),
            json!({"x": text})
        );
        assert_eq!(
            serde_saphyr::from_str::<Value>(embedded("yaml")).unwrap(),
            json!({"kept": 1, "x": text})
        );
    }
}

#[test]
fn what_is_wrong_for_one_cluster_fails_only_there() {
    let note = "${{ cluster.annotations.note }}";
    let tag = |operator: &str| json!({"imageOverrider": [{"component": "Tag", "operator": operator, "value": note}]});
    for (overriders, expected) in [
        (
            setting("${{ cluster.provider }}".into()),
            "plaintext[0]: the cluster has no spec.provider",
        ),
        (setting("${{ cluster.labels.a }}".into()), "no label a"),
        (
            setting("${{ cluster.annotations.a }}".into()),
            "no annotation a",
        ),
        (setting(note.repeat(2000).into()), "more than 1 MiB"),
        (tag("replace"), "neither a tag nor a digest"),
        (tag("add"), "neither a tag nor a digest"),
        (
            json!({"labelsOverrider": [{"operator": "add", "value": {"a": note}}]}),
            "label \"a\" is not valid",
        ),
    ] {
        let policy = policy(overriders, "true");
        assert_eq!(validate(&policy), Ok(()), "{expected}");
        let error = run(policy, &"s3cret ".repeat(100)).unwrap_err();
        assert!(error.contains(expected), "{error}");
        assert!(!error.contains("s3cret"), "{error}");
    }
}

#[test]
fn a_malformed_variable_is_a_fault_of_the_policy() {
    let last_applied = format!("${{{{ cluster.annotations.{} }}}}", keys::LAST_APPLIED);
    for text in [
        "${{ cluster.name",
        "${{}}",
        "${{ s3cret }}",
        "${{ cluster.zone }}",
        "${{ cluster.labels. }}",
        "${{ cluster.labels.a b }}",
        last_applied.as_str(),
    ] {
        let policy = policy(setting(text.into()), "true");
        let error = validate(&policy).unwrap_err().to_string();
        assert!(error.contains("overriders.plaintext[0]"), "{error}");
        assert!(!error.contains("s3cret"), "{error}");
        assert_eq!(run(policy, ""), Err(error));
    }
}
