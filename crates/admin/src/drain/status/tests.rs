//! The outcome of each kind of copy.

use flotilla_api::keys;
use flotilla_model::Model;
use serde_json::{Value, json};

use super::*;

/// Puts a template, and its Work in cluster `a`. With a placement it also gets a binding.
fn place(
    hub: &mut Model,
    (api_version, kind, name): (&str, &str, &str),
    placement: Value,
    work: Value,
) {
    let uid = format!("uid-{name}");
    hub.put(json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": "shop", "name": name}}));
    let resource = json!({"apiVersion": api_version, "kind": kind, "namespace": "shop", "name": name, "uid": uid});
    let mut template = resource.clone();
    template["revision"] = json!({"content": ""});
    let role = if placement.is_null() {
        "Required"
    } else {
        "Placed"
    };
    let needs = work["needs"].as_array().cloned().unwrap_or_default();
    let statuses = json!([{"identifier": {"ordinal": 0, "version": "v1", "kind": kind, "resource": "", "name": name}, "status": work["status"]}]);
    hub.put(json!({
        "apiVersion": "work.karmada.io/v1alpha1", "kind": "Work", "metadata": {"namespace": "karmada-es-a", "name": name},
        "spec": {
            "flotilla": {"template": template, "apiServerUid": "", "role": role, "needs": needs, "standby": work["standby"] == true},
            "workload": {"manifests": Vec::from_iter(work.get("manifest"))},
        },
        "status": {"manifestStatuses": statuses, "flotilla": {"templateUid": uid}},
    }));
    hub.put(json!({
        "apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding",
        "metadata": {"namespace": "shop", "name": name, "labels": {keys::BINDING_MANAGED_BY: "test"}},
        "spec": {"resource": resource, "placement": placement, "clusters": [{"name": "a"}]},
    }));
}

#[test]
fn a_copy_moves_stays_or_is_stuck_before_any_taint_is_set() {
    let hub = &mut Model::default();
    for name in ["a", "b"] {
        let ready = json!({"type": "Ready", "status": "True", "reason": "", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let apis = json!([
            {"groupVersion": "v1", "resources": [{"name": "services", "kind": "Service"}]},
            {"groupVersion": "apps/v1", "resources": [{"name": "statefulsets", "kind": "StatefulSet"}]},
        ]);
        hub.put(json!({
            "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": name},
            "spec": {"syncMode": "Push"}, "status": {"conditions": [ready], "apiEnablements": apis},
        }));
    }
    let only_here = json!({"clusterAffinity": {"clusterNames": ["a"]}});
    let tolerant = |seconds: Option<i64>| json!({"clusterTolerations": [{"operator": "Exists", "tolerationSeconds": seconds}]});
    let finished = json!({
        "status": {"conditions": [{"type": "Complete", "status": "True"}]},
        "needs": [{"apiVersion": "v1", "kind": "ConfigMap", "namespace": "shop", "name": "input"}],
    });
    let [retained, deleted] = ["Retain", "Delete"].map(|outcome| {
        let spec = json!({"volumeClaimTemplates": [{}], "persistentVolumeClaimRetentionPolicy": {"whenDeleted": outcome}});
        json!({"manifest": {"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": spec}})
    });
    let mut waiting = retained.clone();
    waiting["standby"] = true.into();
    let none = Value::Null;
    let cases = [
        (
            ("apps/v1", "StatefulSet", "retained"),
            json!({}),
            &retained,
            "cannot leave: it holds data (the claims of its pods would be left behind)",
        ),
        (
            ("apps/v1", "StatefulSet", "deleted"),
            json!({}),
            &deleted,
            "`flotilla deletions confirm a statefulset.apps/deleted -n shop`",
        ),
        (
            ("apps/v1", "StatefulSet", "arriving"),
            json!({}),
            &waiting,
            "moves to b; it has no copy here",
        ),
        (
            ("apps/v1", "StatefulSet", "awaited"),
            only_here.clone(),
            &waiting,
            "has no copy here, but stays placed here",
        ),
        (("v1", "Service", "free"), json!({}), &none, "moves to b"),
        (
            ("v1", "Service", "pinned"),
            only_here.clone(),
            &none,
            "no other cluster can take its place",
        ),
        (
            ("v1", "Service", "tolerant"),
            tolerant(None),
            &none,
            "cannot leave: its policy tolerates",
        ),
        (
            ("v1", "Service", "slow"),
            tolerant(Some(60)),
            &none,
            "tolerated the drain for 60 s",
        ),
        (
            ("v1", "PersistentVolumeClaim", "data"),
            only_here.clone(),
            &none,
            "stays: it holds data",
        ),
        (
            ("batch/v1", "Job", "done"),
            only_here,
            &finished,
            "stays: it has finished",
        ),
        (
            ("v1", "ConfigMap", "input"),
            Value::Null,
            &none,
            "stays: Job shop/done needs it",
        ),
        (
            ("v1", "ConfigMap", "other"),
            Value::Null,
            &none,
            "follows the workloads",
        ),
    ];
    for (template, placement, work, _) in &cases {
        place(hub, *template, placement.clone(), (*work).clone());
    }
    let status = hub
        .look(|view| Status::of("a", &DataAnswers::new(), view))
        .unwrap();
    for ((_, _, name), _, _, words) in cases {
        let (_, outcome) = status
            .copies
            .iter()
            .find(|(id, _)| id.name == name)
            .unwrap();
        assert!(outcome.to_string().contains(words), "{name}: {outcome}");
    }
    assert_eq!((status.leaving().len(), status.is_draining), (4, false));
    let stuck = status.list(Outcome::why_stuck);
    assert!(
        stuck.contains("/pinned") && !stuck.contains("/awaited"),
        "{stuck}"
    );
    // What has no known cause says what it is doing, and where to ask.
    let left = status.list(Outcome::why_still_here);
    let expected = "ConfigMap shop/other: follows the workloads that need it; `flotilla explain configmap/other -n shop`";
    assert!(left.contains(expected), "{left}");
}
