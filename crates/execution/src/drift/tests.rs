//! Comparing with a copy, and leaving fields to it, by `managedFields` as a server writes them.

use serde_json::{Value, json};

use super::*;

const WEB: &str = r#"k:{"name":"web"}"#;

fn pod(container: Value) -> Value {
    json!({"spec": {"containers": [container]}})
}

/// A Pod with a sidecar ahead of `web`, whose fields beyond its name are owned as given.
fn live(container: Value, ours: &[&str], theirs: &[&str]) -> Value {
    let set = |names: &[&str]| {
        let mut set = json!({});
        for name in names {
            let path = name.split('.');
            *path.fold(&mut set, |set, step| &mut set[format!("f:{step}")]) = json!({});
        }
        json!({"f:spec": {"f:containers": {WEB: set}}})
    };
    let managers = json!([
        {"manager": "flotilla", "fieldsV1": set(&[ours, &["name"][..]].concat())},
        {"manager": "tuner", "fieldsV1": set(theirs)},
    ]);
    let sidecar = json!({"name": "mesh", "image": "proxy"});
    json!({"metadata": {"managedFields": managers}, "spec": {"containers": [sidecar, container]}})
}

fn left(field: &str) -> MemberFields {
    let mut left = MemberFields::default();
    left.add(&format!("/spec/containers/0/{field}"));
    left
}

#[test]
fn a_change_is_found_by_key_and_named_by_its_field_and_manager() {
    let wanted = pod(
        json!({"name": "web", "image": "a", "args": ["x", "y"], "resources": {}, "probe": {"port": 1}}),
    );
    let changed =
        json!({"name": "web", "image": "b", "args": ["x", "z"], "resources": {}, "added": true});
    let live = live(changed, &[], &["image", "args"]);
    let changes = compare(&wanted, &live, &left("other")).changes;
    let said: Vec<String> = changes.iter().map(ToString::to_string).collect();
    for expected in [
        r#"field manager "tuner" changed .spec.containers[0].args[1]"#,
        r#"field manager "tuner" changed .spec.containers[0].image"#,
        "someone changed .spec.containers[0].probe",
    ] {
        assert!(said.iter().any(|it| it == expected), "{said:?}");
    }
    assert_eq!(said.len(), 3);
    assert!(
        changes
            .iter()
            .any(|it| it.atom() == "/spec/containers/0/args")
    );
    assert_eq!(compare(&wanted, &live, &left("args/1")).changes.len(), 2);
}

#[test]
fn a_field_that_was_changed_and_changed_back_is_no_longer_watched_by_ownership() {
    let container = json!({"name": "web", "image": "a"});
    let (wanted, none) = (pod(container.clone()), MemberFields::default());
    let ours = live(container.clone(), &["image"], &[]);
    assert!(!compare(&wanted, &ours, &none).is_shared);
    let theirs = live(container, &[], &["image"]);
    assert!(compare(&wanted, &theirs, &none).is_shared);
    assert!(!compare(&wanted, &theirs, &left("image")).is_shared);
}

#[test]
fn a_field_is_sent_at_its_live_value_until_another_manager_owns_it() {
    let check = |field: &str, wanted: Value, live: Value, expected: Value, is_bound: bool| {
        let mut body = pod(wanted);
        assert_eq!(left(field).leave(&mut body, &live), is_bound, "{field}");
        assert_eq!(body, pod(expected), "{field}");
    };
    let web = |key: &str, value: Value| json!({"name": "web", key: value});
    let bare = || json!({"name": "web"});
    let (new, old) = (|| web("image", "new".into()), || web("image", "old".into()));
    check("image", new(), live(old(), &["image"], &[]), old(), true);
    check("image", bare(), live(old(), &["image"], &[]), old(), true);
    check("image", new(), live(old(), &[], &["image"]), bare(), false);
    check("image", new(), live(bare(), &[], &[]), bare(), false);

    let added = || json!({"name": "added", "image": "new"});
    check(
        "image",
        added(),
        live(old(), &["image"], &[]),
        added(),
        false,
    );

    let args = |args: [&str; 2]| web("args", json!(args));
    let tuned = live(args(["a", "tuned"]), &[], &["args"]);
    check(
        "args/1",
        args(["b", "c"]),
        tuned,
        args(["b", "tuned"]),
        true,
    );

    let both = || web("limits", json!({"cpu": 1, "memory": 2}));
    let cpu = || web("limits", json!({"cpu": 1}));
    let split = || live(both(), &["limits.cpu"], &["limits.memory"]);
    check(
        "limits",
        web("limits", json!({"gpu": 3})),
        split(),
        cpu(),
        true,
    );
    check("limits/cpu", bare(), split(), cpu(), true);
    let all_ours = live(both(), &["limits.cpu", "limits.memory"], &[]);
    check("limits/cpu", bare(), all_ours, bare(), true);
}

#[test]
fn a_listing_is_bounded_and_shows_where_long_values_differ() {
    let data = |end: &str| {
        let entry = |key: i32| {
            (
                format!("a/{key}"),
                json!("é".repeat(500) + &end.repeat(500)),
            )
        };
        json!({"data": Value::Object((0..40).map(entry).collect())})
    };
    let (wanted, live) = (data("x"), data("y"));
    let changes = compare(&wanted, &live, &MemberFields::default()).changes;
    let report = list(&changes, false).unwrap();
    assert_eq!((report.fields.len(), report.omitted), (32, 8));
    let first = &report.fields[0];
    assert_eq!(first.path, "/data/a~10");
    assert!(first.hub.starts_with("…é") && first.hub.ends_with("x…") && first.hub.len() < 270);
    assert!(first.member.as_ref().unwrap().contains("éy"));
    assert!(summary(&report).ends_with("changed and 36 more"));

    let masked = json!(list(&changes, true)).to_string();
    assert!(masked.contains("***") && !masked.contains('é'));
}
