//! What execution does with a Work, given what is in the member.

use flotilla_api::{Cluster, ObjectId, digest, keys};
use flotilla_model::Model;
use flotilla_runtime::{Action, Load, Plan, Site, Target, Unknown};
use serde_json::{Value, json};

use crate::works::Works;

/// A Work and its copy that are in sync, with the changes merged into them.
fn in_sync(manifest: &Value, work_change: &Value, copy_change: &Value) -> Model {
    let template = json!({"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], "name": "web", "uid": "t1", "revision": {"content": "c"}});
    let mut work = json!({
        "apiVersion": "work.karmada.io/v1alpha1", "kind": "Work",
        "metadata": {"namespace": "karmada-es-a", "name": "web", "uid": "w1", "generation": 2, "finalizers": [keys::WORK_FINALIZER]},
        "spec": {"workload": {"manifests": [manifest]}, "flotilla": {"template": template, "apiServerUid": "s", "role": "Placed"}},
    });
    let mut copy = manifest.clone();
    copy["metadata"]["labels"] = json!({keys::MANAGED: "true", keys::WORK_ID: "w1"});
    copy["metadata"]["annotations"] = json!({
        keys::HUB: "hub", keys::WORK_STAMP: "w1/2/0", keys::MANIFEST_HASH: digest(manifest), keys::TEMPLATE_UID: "t1",
        keys::WORK_NAME: "web", keys::WORK_NAMESPACE: "karmada-es-a",
    });
    copy["metadata"]["managedFields"] =
        json!([{"manager": "flotilla", "operation": "Apply", "fieldsV1": {}}]);
    json_patch::merge(&mut work, work_change);
    json_patch::merge(&mut copy, copy_change);

    let mut model = Model::default();
    let ready = json!({"type": "Ready", "status": "True", "reason": "", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    model.put(json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": "a"}, "spec": {"syncMode": "Push"}, "status": {"conditions": [ready]}}));
    model.put(work).put_in(&Site::member("a"), copy);
    model
}

fn plan(model: &Model) -> Result<Plan, Unknown> {
    let key = ObjectId::new("work.karmada.io", "Work", "karmada-es-a", "web");
    model.plan(Works, &key)
}

/// Names the next write for a ConfigMap that was in sync before the changes.
fn check(work_change: Value, copy_change: Value, hub_change: impl FnOnce(&mut Model)) -> String {
    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": "web"}, "data": {"k": "v"}});
    let mut model = in_sync(&manifest, &work_change, &copy_change);
    hub_change(&mut model);
    let plan = plan(&model).expect("everything is known");
    let [write] = &plan.writes[..] else {
        panic!("one write was expected: {plan:?}")
    };
    match (&write.action, &write.target.site) {
        (Action::PatchStatus(patch), _) => patch["status"]["conditions"][0]["reason"]
            .as_str()
            .unwrap_or_default()
            .to_owned(),
        (Action::Patch(_), Site::Hub) => "let go".to_owned(),
        (action, _) => action.verb().to_owned(),
    }
}

fn annotated(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

fn terminating(approved: Option<&str>) -> Value {
    let mark = json!({"reason": "TemplateDeleted", "templateUid": "t1", "since": "2020-01-01T00:00:00Z", "brake": "Exempt", "approved": approved});
    json!({"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z", "annotations": {keys::REMOVAL: mark.to_string()}}})
}

#[test]
fn a_living_work_writes_only_what_is_its_own_and_out_of_sync() {
    let (same, ahead) = (json!({}), annotated(json!({keys::WORK_STAMP: "w1/3/0"})));
    let cases = [
        (
            json!({"status": {"flotilla": {"copyUid": "uid-web"}}}),
            annotated(json!(null)),
            "apply",
        ),
        (same.clone(), same.clone(), "AppliedSuccessful"),
        (
            same.clone(),
            json!({"data": {"theirs": "stays"}}),
            "AppliedSuccessful",
        ),
        (same.clone(), json!({"data": {"k": "drifted"}}), "apply"),
        (
            json!({"spec": {"suspendDispatching": true}}),
            json!({"data": {"k": "drifted"}}),
            "SuspendDispatching",
        ),
        (
            same.clone(),
            annotated(json!({keys::WORK_STAMP: "earlier/9/-1"})),
            "apply",
        ),
        (
            same.clone(),
            annotated(json!({keys::HUB: "other"})),
            "AppliedFailed",
        ),
        (same.clone(), annotated(json!({keys::HUB: null})), "apply"),
        (
            same.clone(),
            annotated(json!({keys::HUB: null, keys::WORK_NAME: null})),
            "AppliedFailed",
        ),
        (same.clone(), ahead.clone(), "HubBehind"),
        (
            same.clone(),
            annotated(json!({keys::WORK_STAMP: "later/1/5"})),
            "HubBehind",
        ),
        (
            json!({"metadata": {"generation": 4}, "status": {"flotilla": {"ahead": "w1/3/0"}}}),
            ahead.clone(),
            "HubBehind",
        ),
        (
            json!({
                "metadata": {"generation": 3, "annotations": {keys::ACCEPTED: "w1/3/0"}},
                "status": {"flotilla": {"ahead": "w1/3/0"}},
            }),
            ahead.clone(),
            "AppliedSuccessful",
        ),
        (annotated(json!({keys::ACCEPTED: "w1/3/0"})), ahead, "apply"),
        (
            json!({"spec": {"workload": {"manifests": [{"metadata": 7}]}}}),
            same,
            "AppliedFailed",
        ),
    ];
    for (work, copy, expected) in cases {
        assert_eq!(
            check(work.clone(), copy.clone(), |_| {}),
            expected,
            "{work} with {copy}"
        );
    }
}

#[test]
fn drift_that_is_reported_or_ignored_causes_no_write_but_a_lost_marker_does() {
    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": "web"}, "data": {"k": "v"}});
    let drifted = |name: &str| {
        let content = format!("{}/", digest(&manifest));
        let annotations = json!({keys::CONTENT: content, keys::WORK_NAMESPACE: name});
        json!({"metadata": {"annotations": annotations}, "data": {"k": "drifted"}})
    };
    let reporting = |is_suspended: bool| json!({"spec": {"suspendDispatching": is_suspended, "flotilla": {"drift": "Report"}}});
    let ignoring = |pointer: &str| json!({"spec": {"flotilla": {"ignoreFields": [pointer]}}});
    for (work, copy, expected) in [
        (
            reporting(false),
            drifted("karmada-es-a"),
            "AppliedSuccessful",
        ),
        (
            reporting(true),
            drifted("karmada-es-a"),
            "AppliedSuccessful",
        ),
        (reporting(false), drifted("other"), "apply"),
        (reporting(true), drifted("other"), "SuspendDispatching"),
        (
            ignoring("/data/k"),
            drifted("karmada-es-a"),
            "AppliedSuccessful",
        ),
        (ignoring("/data/other"), drifted("karmada-es-a"), "apply"),
        (ignoring(""), drifted("karmada-es-a"), "apply"),
    ] {
        assert_eq!(
            check(work.clone(), copy.clone(), |_| {}),
            expected,
            "{work} with {copy}"
        );
    }
}

#[test]
fn a_terminating_work_deletes_only_what_the_gate_approved_and_the_markers_name() {
    let same = json!({});
    let cases = [
        (Some("Delete"), same.clone(), "delete"),
        (Some("Release"), same, "patch"),
        (
            Some("Delete"),
            annotated(json!({keys::HUB: "other"})),
            "let go",
        ),
        (
            Some("Delete"),
            annotated(json!({keys::TEMPLATE_UID: "t2", keys::WORK_STAMP: "w2/1/0"})),
            "let go",
        ),
        (
            Some("Delete"),
            annotated(json!({keys::WORK_STAMP: "w1/3/0"})),
            "HubBehind",
        ),
    ];
    for (approved, copy, expected) in cases {
        assert_eq!(
            check(terminating(approved), copy.clone(), |_| {}),
            expected,
            "{approved:?} with {copy}"
        );
    }
}

#[test]
fn a_work_that_is_deleted_by_hand_goes_without_its_copy_unless_the_gate_holds_it() {
    let unmarked = json!({"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"}});
    assert_eq!(check(unmarked, json!({}), |_| {}), "let go");
    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": "web"}});
    let held = in_sync(&manifest, &terminating(None), &json!({}));
    assert_eq!(plan(&held).unwrap().writes, []);
}

#[test]
fn a_deletion_waits_for_a_member_that_is_down_and_not_for_one_that_has_left() {
    let at = Target::hub::<Cluster>("", "a");
    let down = |hub: &mut Model| {
        let mut cluster = hub.remove(&at).expect("it was put there");
        cluster["status"].take();
        hub.put(cluster);
    };
    assert_eq!(
        check(terminating(Some("Delete")), json!({}), down),
        "ClusterNotReady"
    );
    assert_eq!(
        check(terminating(Some("Delete")), json!({}), |hub| drop(
            hub.remove(&at)
        )),
        "let go"
    );
}

#[test]
fn in_a_burst_a_report_waits_unless_health_has_changed_or_a_job_has_finished() {
    let (deployment, job) = (("apps/v1", "Deployment"), ("batch/v1", "Job"));
    let ready = json!({"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1});
    let crashed = json!({"replicas": 1, "updatedReplicas": 1});
    let complete = json!({"conditions": [{"type": "Complete", "status": "True"}]});
    for ((api_version, kind), reported, status, waits) in [
        (deployment, None, &crashed, true),
        (deployment, None, &ready, true),
        (deployment, Some("Healthy"), &ready, true),
        (deployment, Some("Healthy"), &crashed, false),
        (deployment, Some("Unhealthy"), &ready, false),
        (job, Some("Healthy"), &json!({"active": 1}), true),
        (job, Some("Healthy"), &complete, false),
        (job, None, &complete, false),
    ] {
        let manifest = json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": "shop", "name": "web"}, "spec": {"replicas": 1}});
        let identifier =
            json!({"ordinal": 0, "version": "v1", "kind": kind, "resource": "", "name": "web"});
        let earlier = reported.map(|health| json!({"identifier": identifier, "health": health}));
        let work = json!({"status": {"manifestStatuses": Vec::from_iter(earlier)}});
        let mut model = in_sync(&manifest, &work, &json!({"status": status}));
        assert_eq!(plan(&model).map(|plan| plan.writes.len()), Ok(1));
        model.load = Load::Crowded;
        assert_eq!(
            plan(&model).map(|plan| plan.writes.len()),
            Ok(usize::from(!waits)),
            "a {kind} that was {reported:?} and has {status}"
        );
    }
}

#[test]
fn in_a_burst_a_staged_rollout_hears_of_a_new_revision_at_once() {
    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": "web"}});
    let identifier =
        json!({"ordinal": 0, "version": "v1", "kind": "ConfigMap", "resource": "", "name": "web"});
    let earlier = json!({"manifestStatuses": [{"identifier": identifier, "health": "Healthy"}]});
    for (staged, expected) in [(json!({"revision": "r2"}), Ok(1)), (Value::Null, Ok(0))] {
        let work = json!({"spec": {"flotilla": {"staged": staged}}, "status": earlier});
        let mut model = in_sync(&manifest, &work, &json!({}));
        model.load = Load::Crowded;
        assert_eq!(plan(&model).map(|plan| plan.writes.len()), expected);
    }
}
