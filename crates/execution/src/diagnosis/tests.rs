//! The cause that is found in a member, and how seldom it is looked for and rewritten.

use std::cell::RefCell;

use flotilla_api::Work;
use flotilla_model::Model;
use flotilla_runtime::{Load, Object, Read, Site};
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{Depth, DiagnosisSchedule, diagnose};

fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    let metadata = json!({"namespace": "shop", "name": name, "uid": format!("uid-{name}")});
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    json_patch::merge(&mut object, &rest);
    object
}

fn workload(kind: &str, mut rest: Value) -> Value {
    rest["spec"] = json!({"selector": {"matchLabels": {"app": "web"}}});
    rest["status"]["replicas"] = 1.into();
    rest["status"]["updatedReplicas"] = 1.into();
    object("apps/v1", kind, "web", rest)
}

fn pod(status: Value) -> Value {
    let rest = json!({"metadata": {"labels": {"app": "web"}}, "status": status});
    object("v1", "Pod", "web-1", rest)
}

fn pod_with(mut container: Value) -> Value {
    let constant =
        json!({"name": "app", "image": "app:1", "imageID": "", "ready": false, "restartCount": 3});
    json_patch::merge(&mut container, &constant);
    pod(json!({"phase": "Pending", "containerStatuses": [container]}))
}

fn waiting(reason: &str, message: &str) -> Value {
    pod_with(json!({"state": {"waiting": {"reason": reason, "message": message}}}))
}

fn warning(about: &str, reason: &str, message: &str, age: i64) -> Value {
    let at = Model::default().now - SignedDuration::from_secs(age);
    let rest = json!({"type": "Warning", "involvedObject": {"uid": format!("uid-{about}")}, "reason": reason, "message": message, "lastTimestamp": at});
    object("v1", "Event", reason, rest)
}

fn member(copy: &Value, others: &[Value]) -> (Model, Object) {
    let mut model = Model::default();
    for other in others {
        model.put_in(&Site::member("a"), other.clone());
    }
    let [api_version, kind] = ["apiVersion", "kind"].map(|key| copy[key].as_str().unwrap());
    let kind = model.serve(api_version, kind, true);
    (model, Object::whole(&kind, &copy.to_string()).unwrap())
}

#[track_caller]
fn check(copy: &Value, others: &[Value], expected: &str) {
    let (model, copy) = member(copy, others);
    let ask = |read| Ok(model.read(&read)?);
    let found = diagnose(&copy, &Site::member("a"), Depth::Thorough, model.now, &ask).unwrap();
    let said = found.map(|it| format!("{}: {}", it.reason, it.message()));
    assert_eq!(said.unwrap_or_default(), expected);
}

#[test]
fn a_workloads_cause_is_found_in_its_pods() {
    let web = workload("Deployment", json!({}));
    let ended =
        json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "hunter2"}});
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes are available: 3 Insufficient cpu. preemption: 0/3"});
    let mut stranger = waiting("ErrImagePull", "");
    stranger["metadata"]["labels"]["app"] = "other".into();
    let cases = [
        (waiting("ContainerCreating", ""), ""),
        (stranger, ""),
        (
            waiting("ErrImagePull", "not\nfound"),
            r#"ImagePullFailed: container "app" cannot pull image "app:1": not found"#,
        ),
        (
            waiting("CreateContainerConfigError", r#"secret "db" not found"#),
            r#"ContainerNotCreated: container "app" cannot be created: secret "db" not found"#,
        ),
        (
            pod_with(json!({"state": {"running": {}}, "lastState": ended})),
            r#"CrashLoop: container "app" keeps crashing: OOMKilled, with exit code 137"#,
        ),
        (
            pod_with(json!({"state": {"running": {}}})),
            r#"NotReady: container "app" runs, and does not turn ready"#,
        ),
        (
            pod(json!({"phase": "Pending", "conditions": [refusal]})),
            "PodUnschedulable: a pod is unschedulable: 0/3 nodes are available: 3 Insufficient cpu",
        ),
    ];
    for (pod, expected) in cases {
        check(&web, &[pod], expected);
    }
}

#[test]
fn refusals_and_recent_warnings_are_causes() {
    let message = r#"pods "web-x7k2p" is forbidden: exceeded quota: small, requested: pods=1"#;
    let expected =
        "QuotaExceeded: a quota refuses its pods: exceeded quota: small, requested: pods=1";
    let failure = json!({"type": "ReplicaFailure", "status": "True", "message": message});
    let refused = workload("Deployment", json!({"status": {"conditions": [failure]}}));
    check(&refused, &[], expected);
    let set = workload("StatefulSet", json!({}));
    check(
        &set,
        &[warning("web", "FailedCreate", message, 5)],
        expected,
    );
    check(&set, &[warning("web", "FailedCreate", message, 3000)], "");
    let mount = warning("web-1", "FailedMount", "no such volume", 5);
    check(
        &set,
        &[waiting("ContainerCreating", ""), mount],
        "WarningEvent: a Pod has the warning FailedMount: no such volume",
    );
}

#[test]
fn a_corrected_image_is_not_blamed_while_a_quota_blocks_its_replacement() {
    let owned_by = |name: &str| json!([{"apiVersion": "", "kind": "", "name": name, "uid": format!("uid-{name}")}]);
    let set = |name: &str, revision: &str| {
        let annotations = json!({"deployment.kubernetes.io/revision": revision});
        let metadata = json!({"labels": {"app": "web"}, "annotations": annotations, "ownerReferences": owned_by("web")});
        object("apps/v1", "ReplicaSet", name, json!({"metadata": metadata}))
    };
    let broken_pod_of = |set: &str| {
        let mut pod = waiting("ErrImagePull", "denied");
        pod["metadata"]["ownerReferences"] = owned_by(set);
        pod
    };
    let failure =
        json!({"type": "ReplicaFailure", "status": "True", "message": "exceeded quota: small"});
    let mut web = workload("Deployment", json!({"status": {"conditions": [failure]}}));
    web["status"]["updatedReplicas"].take();
    check(
        &web,
        &[set("old", "9"), set("new", "10"), broken_pod_of("old")],
        "QuotaExceeded: a quota refuses its pods: exceeded quota: small",
    );
    check(
        &web,
        &[set("old", "9"), set("new", "10"), broken_pod_of("new")],
        r#"ImagePullFailed: container "app" cannot pull image "app:1": denied"#,
    );
}

#[test]
fn a_stateful_set_that_waits_for_a_broken_old_pod_says_how_to_delete_it() {
    let mut pod = waiting("ErrImagePull", "denied");
    pod["metadata"]["labels"]["controller-revision-hash"] = "a".into();
    let set = |revision| {
        workload(
            "StatefulSet",
            json!({"status": {"updateRevision": revision}}),
        )
    };
    check(
        &set("a"),
        &[pod.clone()],
        r#"ImagePullFailed: container "app" cannot pull image "app:1": denied"#,
    );
    check(
        &set("b"),
        &[pod],
        "ImagePullFailed: pod web-1 fails with the previous version, and its StatefulSet will not \
         replace it by itself. In the member, run `kubectl delete pod web-1 -n shop`",
    );
}

#[test]
fn a_job_is_looked_into_only_while_it_should_run_and_no_pod_does() {
    let with = |type_, status| json!({"conditions": [{"type": type_, "status": status}]});
    for (status, is_idle) in [
        (json!({"active": 1, "ready": 0}), true),
        (with("Suspended", "False"), true),
        (json!({"active": 2, "ready": 1}), false),
        (with("Suspended", "True"), false),
        (with("Complete", "True"), false),
    ] {
        let job = object("batch/v1", "Job", "report", json!({"status": status}));
        assert_eq!(
            super::is_an_idle_job(&member(&job, &[]).1),
            is_idle,
            "{job}"
        );
    }
}

#[test]
fn a_custom_resource_is_followed_to_the_pods_of_what_it_owns() {
    let store = |rest| object("example.com/v1", "Store", "db", rest);
    let silent = store(json!({}));
    let no_status = "NoStatus: no operator has written a status for it";
    let broken = waiting("ImagePullBackOff", "");
    let unowned = workload("StatefulSet", json!({}));
    check(&silent, &[unowned, broken.clone()], no_status);
    let owner =
        json!({"apiVersion": "example.com/v1", "kind": "Store", "name": "db", "uid": "uid-db"});
    let owned = workload(
        "StatefulSet",
        json!({"metadata": {"ownerReferences": [owner]}}),
    );
    check(
        &silent,
        &[owned, broken],
        r#"ImagePullFailed: container "app" cannot pull image "app:1": ImagePullBackOff"#,
    );
    let ready = json!({"type": "Ready", "status": "False", "message": "no quorum"});
    check(
        &store(json!({"status": {"conditions": [ready]}})),
        &[],
        "NotReady: its operator says that it is not Ready: no quorum",
    );
}

#[test]
fn a_quick_look_at_a_starting_deployment_reads_only_from_the_members_cache() {
    let reads_for = |copy: &Value| {
        let (model, copy) = member(copy, &[waiting("ContainerCreating", "")]);
        let reads = RefCell::new(Vec::new());
        let ask = |read: Read| {
            reads.borrow_mut().push(read.clone());
            Ok(model.read(&read)?)
        };
        let found = diagnose(&copy, &Site::member("a"), Depth::Quick, model.now, &ask);
        assert_eq!(found, Ok(None));
        reads.take()
    };
    let mut web = workload("Deployment", json!({}));
    let is_cached = |read: &Read| matches!(read, Read::Select(_, _, None));
    assert_eq!(
        reads_for(&web).iter().map(is_cached).collect::<Vec<_>>(),
        [true; 2]
    );
    web["status"].take();
    assert!(reads_for(&web).is_empty());
}

/// A Work whose Deployment stays unhealthy.
struct UnhealthyCopy {
    copy: Value,
    work: Work,
    load: Load,
    ongoing: RefCell<Option<DiagnosisSchedule>>,
}

impl UnhealthyCopy {
    fn new() -> Self {
        let metadata = json!({"namespace": "karmada-es-a", "name": "web", "generation": 1});
        let work = json!({"metadata": metadata, "spec": {}, "status": {"flotilla": {"copyUid": "uid-web"}}});
        Self {
            copy: workload("Deployment", json!({})),
            work: serde_json::from_value(work).unwrap(),
            load: Load::Calm,
            ongoing: RefCell::default(),
        }
    }

    /// What the Work says after a plan at this second, and the second of the next look.
    fn at(&mut self, second: i64, pod: &Value) -> (String, i64) {
        let (mut model, copy) = member(&self.copy, std::slice::from_ref(pod));
        let start = model.now;
        model.load = self.load;
        model.now += SignedDuration::from_secs(second);
        let looked = model.look(|view| {
            let (mut list, work) = (self.work.conditions().to_vec(), &self.work);
            let mut ongoing = self.ongoing.borrow_mut();
            let due = DiagnosisSchedule::report(&mut ongoing, work, Some(&copy), view, &mut list)?;
            Ok((list, due.unwrap()))
        });
        let (list, due) = looked.unwrap();
        let said = list.first().map(|it| it.message.clone());
        self.work.status.as_mut().unwrap().conditions = list;
        (
            said.unwrap_or_default(),
            due.duration_since(start).as_secs(),
        )
    }
}

#[test]
fn a_cause_is_sought_late_and_ever_less_often_and_is_not_rewritten() {
    let (failed, backing_off) = (
        waiting("ErrImagePull", "denied"),
        waiting("ImagePullBackOff", "later"),
    );
    let starting = waiting("ContainerCreating", "");
    let told = r#"container "app" cannot pull image "app:1": denied"#;
    let mut unhealthy = UnhealthyCopy::new();
    let course = [
        (0, &failed, "", 10),
        (9, &failed, "", 10),
        (10, &failed, told, 30),
        (30, &backing_off, told, 70),
        (70, &starting, told, 80),
        (80, &backing_off, told, 240),
        (240, &failed, told, 540),
    ];
    for (second, pod, said, next) in course {
        assert_eq!(
            unhealthy.at(second, pod),
            (said.to_owned(), next),
            "at {second}"
        );
    }
    unhealthy.ongoing = RefCell::default();
    assert_eq!(unhealthy.at(600, &backing_off).0, told, "after a restart");
    assert_eq!(unhealthy.at(610, &backing_off).0, told);
    assert_eq!(unhealthy.at(630, &starting).0, told);
    assert_eq!(unhealthy.at(640, &starting).0, "");
}

#[test]
fn a_slow_start_is_no_cause_in_its_first_minute() {
    let (mut unhealthy, slow) = (
        UnhealthyCopy::new(),
        pod_with(json!({"state": {"running": {}}})),
    );
    for second in [0, 10, 30] {
        assert_eq!(unhealthy.at(second, &slow).0, "");
    }
    assert!(unhealthy.at(70, &slow).0.contains("does not turn ready"));
}

#[test]
fn a_workload_that_its_member_has_not_touched_is_seldom_looked_into() {
    let (mut unhealthy, starting) = (UnhealthyCopy::new(), waiting("ContainerCreating", ""));
    unhealthy.copy["status"] = json!({});
    assert_eq!(unhealthy.at(0, &starting).1, 60);
    assert_eq!(unhealthy.at(60, &starting).1, 360);
    unhealthy.copy["status"]["replicas"] = 1.into();
    unhealthy.copy["metadata"]["resourceVersion"] = "2".into();
    assert_eq!(unhealthy.at(61, &starting).1, 70);
}

#[test]
fn a_burst_puts_off_the_look_at_a_workload_only_until_its_member_has_touched_it() {
    let (mut unhealthy, failed) = (UnhealthyCopy::new(), waiting("ErrImagePull", "denied"));
    (unhealthy.load, unhealthy.copy["status"]) = (Load::Burst, json!({}));
    assert_eq!(unhealthy.at(0, &failed).1, 300);
    unhealthy.copy["status"]["replicas"] = 1.into();
    unhealthy.copy["metadata"]["resourceVersion"] = "2".into();
    assert!(unhealthy.at(10, &failed).0.contains("cannot pull"));
}
