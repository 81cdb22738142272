//! What the controllers read and write around the decision.

use flotilla_api::{ObjectId, ResourceBinding, WorkloadRebalancer, names};
use flotilla_model::Model;
use flotilla_runtime::{Plan, Target};
use flotilla_scheduler::{Queue, Scheduler};
use jiff::SignedDuration;
use json_patch::merge;
use serde_json::{Value, json};

use crate::world::*;

fn fleet(clusters: &str) -> Model {
    let mut hub = Model::default();
    hub.serve("apps/v1", "Deployment", true);
    for (name, cpus) in pairs(clusters) {
        hub.put(cluster_json(name, cpus));
    }
    hub
}

fn perform(hub: &mut Model, plan: Plan) -> Plan {
    for write in &plan.writes {
        (hub.perform(&write.target, &write.action)).expect("the server takes it");
    }
    plan
}

fn schedule(hub: &mut Model, queue: Queue, name: &str) -> Plan {
    let key = ObjectId::new("work.karmada.io", "ResourceBinding", "shop", name);
    let plan = hub
        .plan(Scheduler::new(queue), &key)
        .expect("everything is known");
    perform(hub, plan)
}

fn stored(hub: &Model, name: &str) -> Value {
    hub.get(&Target::hub::<ResourceBinding>("shop", name))
        .expect("the binding exists")
        .clone()
}

fn edit(hub: &mut Model, name: &str, patch: &Value) {
    let mut binding = stored(hub, name);
    merge(&mut binding, patch);
    hub.put(binding);
}

#[test]
fn a_change_is_one_write_with_one_event_and_the_first_placement_has_none() {
    let mut hub = fleet("A0 B0");
    hub.put(binding_json("web", 2, even()));
    let mut events = |patch: Value| {
        edit(&mut hub, "web", &patch);
        hub.now += SignedDuration::from_secs(1);
        let writes = schedule(&mut hub, Queue::Parallel, "web")
            .writes
            .into_iter();
        writes
            .map(|write| write.event.map(|event| (event.is_warning, event.message)))
            .collect::<Vec<_>>()
    };
    assert_eq!(events(json!({})), [None]);
    assert_eq!(events(json!({})), []);
    assert_eq!(
        events(json!({"spec": {"replicas": 3}})),
        [Some((
            false,
            "placement changed from A=1, B=1 to A=2, B=1".into()
        ))]
    );
    let nowhere = json!({"spec": {"placement": {"clusterAffinity": {"exclude": ["A", "B"]}}}});
    assert_eq!(
        events(nowhere),
        [Some((
            true,
            "no cluster fits (A, B: not matched by the cluster affinity)".into()
        ))]
    );
    assert_eq!(events(json!({})), []);
}

#[test]
fn bindings_that_are_not_ours_are_left_alone() {
    for patch in [
        json!({"metadata": {"deletionTimestamp": START}}),
        json!({"metadata": {"labels": null}}),
        json!({"spec": {"placement": null}}),
        json!({"spec": {"schedulerName": "other"}}),
        json!({"spec": {"suspension": {"scheduling": true}}}),
        json!({"spec": {"resource": {"namespace": "other"}}}),
    ] {
        let mut hub = fleet("A0");
        hub.put(binding_json("web", 2, even()));
        edit(&mut hub, "web", &patch);
        assert_eq!(
            schedule(&mut hub, Queue::Parallel, "web").writes,
            [],
            "{patch}"
        );
    }
}

#[test]
fn decisions_in_a_row_do_not_see_the_same_room() {
    let mut hub = fleet("A5");
    for name in ["one", "two", "three"] {
        hub.put(binding_json(name, 2, dynamic()));
        assert!(schedule(&mut hub, Queue::Parallel, name).gone);
        assert_eq!(schedule(&mut hub, Queue::Serial, name).writes.len(), 1);
    }
    let placed = ["one", "two", "three"]
        .map(|name| stored(&hub, name)["spec"]["clusters"][0]["replicas"].as_i64());
    assert_eq!(placed, [Some(2), Some(2), None]);
    assert!(schedule(&mut hub, Queue::Serial, "three").recheck.is_some());
    assert!(schedule(&mut hub, Queue::Serial, "one").recheck.is_none());
}

#[test]
fn a_rebalancer_triggers_waits_for_the_scheduler_reports_and_expires() {
    let mut hub = fleet("A9 B9");
    hub.put(binding_json("web", 4, dynamic()));
    edit(
        &mut hub,
        "web",
        &json!({"spec": {"clusters": [{"name": "A", "replicas": 4}]}}),
    );
    assert_eq!(schedule(&mut hub, Queue::Serial, "web").writes.len(), 1);
    let workload = |name: &str| json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": name});
    hub.put(json!({
        "apiVersion": "apps.karmada.io/v1alpha1", "kind": "WorkloadRebalancer",
        "metadata": {"name": "even-out", "generation": 1, "creationTimestamp": START - SignedDuration::from_secs(1)},
        "spec": {"workloads": [workload("web"), workload("typo"), workload("web")], "ttlSecondsAfterFinished": 30},
    }));
    let step = |hub: &mut Model| {
        let plan = hub.plan(
            flotilla_scheduler::rebalancer(),
            &ObjectId::new("apps.karmada.io", "WorkloadRebalancer", "", "even-out"),
        );
        let recheck = perform(hub, plan.unwrap()).recheck;
        (
            hub.get(&Target::hub::<WorkloadRebalancer>("", "even-out"))
                .map(|it| it["status"].clone()),
            recheck,
        )
    };
    let missing = json!({"workload": workload("typo"), "result": "Failed", "reason": "ReferencedBindingNotFound"});
    step(&mut hub);
    let waiting = json!({"observedGeneration": 1, "observedWorkloads": [missing, {"workload": workload("web")}]});
    assert_eq!(step(&mut hub).0, Some(waiting));

    assert_eq!(schedule(&mut hub, Queue::Serial, "web").writes.len(), 1);
    assert_eq!(
        stored(&hub, "web")["spec"]["clusters"],
        json!([{"name": "A", "replicas": 2}, {"name": "B", "replicas": 2}])
    );
    assert_eq!(
        step(&mut hub).0.unwrap()["observedWorkloads"][1]["result"],
        "Successful"
    );
    hub.now = step(&mut hub).1.unwrap();
    assert_eq!(hub.now, START + SignedDuration::from_secs(30));
    assert_eq!(step(&mut hub).0, None);
}

#[test]
fn a_pod_moves_where_a_deployment_is_left_at_zero() {
    for (api_version, kind, targets) in [("v1", "Pod", 1), ("apps/v1", "Deployment", 2)] {
        let mut hub = fleet("A0 B0");
        hub.serve("v1", "Pod", true);
        let mut binding = binding_json("web", 1, weighted(&[("A", 1), ("B", 100)]));
        let placed = json!({"resource": {"apiVersion": api_version, "kind": kind}, "clusters": [{"name": "A", "replicas": 1}]});
        merge(&mut binding["spec"], &placed);
        for name in ["A", "B"] {
            let mut cluster = hub
                .remove(&Target::hub::<flotilla_api::Cluster>("", name))
                .unwrap();
            cluster["status"]["apiEnablements"] = json!([{"groupVersion": api_version, "resources": [{"name": "things", "kind": kind}]}]);
            hub.put(cluster);
        }
        hub.put(binding);
        assert_eq!(schedule(&mut hub, Queue::Parallel, "web").writes.len(), 1);
        let clusters = stored(&hub, "web")["spec"]["clusters"].take();
        assert_eq!(clusters.as_array().unwrap().len(), targets, "{kind}");
        assert_eq!(clusters[targets - 1], json!({"name": "B", "replicas": 1}));
    }
}

/// Whether application failover begins to count for an unhealthy copy, with these patches to its
/// binding and its Work.
fn is_timed(of_binding: Value, of_work: Value) -> bool {
    let mut hub = fleet("A9");
    hub.put(binding_json("web", 2, even()));
    let placed = json!({"spec": {
        "clusters": [{"name": "A", "replicas": 2}],
        "failover": {"application": {"decisionConditions": {"tolerationSeconds": 60}}},
    }});
    edit(&mut hub, "web", &placed);
    edit(&mut hub, "web", &of_binding);
    let template = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web", "uid": ASCENDING, "revision": {"content": ""}});
    let mut work = json!({
        "apiVersion": "work.karmada.io/v1alpha1", "kind": "Work",
        "metadata": {"namespace": names::execution_namespace("A"), "name": "web", "generation": 1},
        "spec": {"flotilla": {"template": template, "apiServerUid": "hub", "role": "Placed"}},
        "status": {
            "conditions": [{"type": "Applied", "status": "True", "reason": "", "message": "", "lastTransitionTime": START}],
            "manifestStatuses": unhealthy(Value::Null),
            "flotilla": {"observedGeneration": 1, "templateUid": ASCENDING},
        },
    });
    merge(&mut work, &of_work);
    hub.put(work);
    assert_eq!(schedule(&mut hub, Queue::Parallel, "web").writes.len(), 1);
    let binding: ResourceBinding = typed(stored(&hub, "web"));
    let timers = binding.decision().expect("it is decided").failing_since;
    timers.contains_key("A")
}

fn unhealthy(status: Value) -> Value {
    let identifier = json!({"ordinal": 0, "version": "v1", "kind": "", "resource": "", "name": ""});
    json!([{"identifier": identifier, "health": "Unhealthy", "status": status}])
}

#[test]
fn application_failover_leaves_a_copy_alone_while_its_revision_rolls_out() {
    for (phase, runs, is_failing) in [
        ("Progressing", "new", false),
        ("Paused", "new", false),
        ("Progressing", "old", true),
        ("Halted", "new", true),
        ("Complete", "new", true),
    ] {
        let staged = json!({
            "spec": {"flotilla": {"rollout": {"onFailure": "Halt"}}},
            "status": {"rollout": {
                "phase": phase, "message": "", "summary": "", "revision": "new", "number": 2, "template": {"content": ""},
            }},
        });
        let work = json!({"spec": {"flotilla": {"staged": {"revision": runs}}}});
        assert_eq!(is_timed(staged, work), is_failing, "{phase} at {runs}");
    }
}

#[test]
fn only_a_deployment_that_has_served_is_given_its_progress_deadline() {
    for (available, proven, is_failing) in [(0, None, true), (1, None, false), (0, Some(2), false)]
    {
        let progressing =
            json!({"type": "Progressing", "status": "True", "reason": "ReplicaSetUpdated"});
        let status = json!({"generation": 1, "observedGeneration": 1, "availableReplicas": available, "conditions": [progressing]});
        let work = json!({"status": {"manifestStatuses": unhealthy(status), "flotilla": {"provenReplicas": proven}}});
        assert_eq!(
            is_timed(json!({}), work),
            is_failing,
            "{available}, {proven:?}"
        );
    }
}

#[test]
fn a_heartbeat_wakes_a_binding_only_for_a_fact_that_it_used() {
    let roomier = &cluster_json("A", 6);
    let mut down = cluster_json("A", 4);
    down["status"]["conditions"][0]["status"] = "False".into();
    for (replicas, placement, queue, cluster, is_woken) in [
        (2, even(), Queue::Parallel, roomier, false),
        (2, even(), Queue::Parallel, &down, true),
        (2, dynamic(), Queue::Serial, roomier, false),
        (9, dynamic(), Queue::Serial, roomier, true),
    ] {
        let mut hub = fleet("A4 B4");
        hub.put(binding_json("web", replicas, placement));
        assert_eq!(schedule(&mut hub, queue, "web").writes.len(), 1);
        let key = ObjectId::new("work.karmada.io", "ResourceBinding", "shop", "web");
        let woken = hub.wakes(Scheduler::new(queue), &key, cluster.clone());
        assert_eq!(woken, Ok(is_woken), "{replicas} replicas, {cluster}");
    }
}
