//! The status that a binding and its template get from given Works and Clusters.

use flotilla_api::{
    Decision, DecisionFailure, ObjectId, ResourceBinding, Revision, ScheduleFailure,
};
use flotilla_model::Model;
use flotilla_runtime::{Action, Plan};
use serde_json::{Value, json};

use crate::controller::Status;

const CLUSTERS: [&str; 2] = ["a", "b"];

/// A Deployment with one healthy replica in each of two clusters, before any status on the hub.
struct Scene {
    template: Value,
    binding: Value,
    failure: Option<DecisionFailure>,
    works: Vec<Value>,
    ready: [bool; 2],
}

fn condition(type_: &str, status: &str, message: &str) -> Value {
    json!({"type": type_, "status": status, "reason": "Reason", "message": message, "lastTransitionTime": "2020-01-01T00:00:00Z"})
}

impl Scene {
    fn new() -> Self {
        let template = json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"namespace": "shop", "name": "web", "uid": "web", "generation": 1},
            "spec": {"replicas": 2},
        });
        let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web", "uid": "web"});
        let binding = json!({
            "apiVersion": "work.karmada.io/v1alpha2", "kind": "ResourceBinding",
            "metadata": {"namespace": "shop", "name": "web-deployment", "generation": 2, "creationTimestamp": "2020-01-01T00:00:00Z"},
            "spec": {
                "resource": reference, "replicas": 2, "placement": {"replicaScheduling": {"replicaSchedulingType": "Divided"}},
                "clusters": CLUSTERS.map(|name| json!({"name": name, "replicas": 1})),
            },
        });
        let works = CLUSTERS
            .map(|cluster| work(cluster, reference.clone(), &Revision::of(&template)))
            .into();
        Self {
            template,
            binding,
            failure: None,
            works,
            ready: [true; 2],
        }
    }

    fn model(&self) -> Model {
        let mut model = Model::default();
        let mut binding: ResourceBinding = serde_json::from_value(self.binding.clone()).unwrap();
        binding.set_revision(Some(&Revision::of(&Self::new().template)));
        let inputs = binding.spec.scheduling_inputs();
        binding.set_decision(Some(&Decision {
            inputs,
            failure: self.failure.clone(),
            ..Decision::default()
        }));
        model.put(self.template.clone()).put(json!(binding));
        for work in &self.works {
            model.put(work.clone());
        }
        for (name, ready) in CLUSTERS.into_iter().zip(self.ready) {
            model.put(json!({
                "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": name},
                "spec": {"syncMode": "Push"},
                "status": {"conditions": [condition("Ready", if ready { "True" } else { "False" }, "")]},
            }));
        }
        model
    }

    fn plan(&self) -> Plan {
        plan(&self.model())
    }
}

fn work(cluster: &str, mut template: Value, revision: &Revision) -> Value {
    template["revision"] = json!(revision);
    let status = json!({"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1, "generation": 1, "observedGeneration": 1});
    let identifier =
        json!({"ordinal": 0, "version": "v1", "kind": "Deployment", "resource": "", "name": "web"});
    json!({
        "apiVersion": "work.karmada.io/v1alpha1", "kind": "Work",
        "metadata": {"namespace": format!("karmada-es-{cluster}"), "name": "web", "generation": 1},
        "spec": {"flotilla": {"template": template, "apiServerUid": "x", "role": "Placed", "share": {"replicas": 1, "of": 2}}},
        "status": {
            "conditions": [condition("Applied", "True", "")],
            "manifestStatuses": [{"identifier": identifier, "status": status, "health": "Healthy"}],
            "flotilla": {"observedGeneration": 1, "templateUid": "web", "revision": revision},
        },
    })
}

fn plan(model: &Model) -> Plan {
    model
        .plan(Status, &ObjectId::new("apps", "Deployment", "shop", "web"))
        .unwrap()
}

/// The status written to the object of this name, or null.
fn written(plan: &Plan, name: &str) -> Value {
    match plan
        .writes
        .iter()
        .find(|write| write.target.name == name)
        .map(|write| &write.action)
    {
        Some(Action::PatchStatus(patch)) => patch["status"].clone(),
        _ => Value::Null,
    }
}

/// A condition of the binding, as `status: message`.
fn said(plan: &Plan, type_: &str) -> String {
    let status = written(plan, "web-deployment");
    let found = status["conditions"]
        .as_array()
        .unwrap()
        .iter()
        .find(|found| found["type"] == type_)
        .unwrap();
    format!(
        "{}: {}",
        found["status"].as_str().unwrap(),
        found["message"].as_str().unwrap()
    )
}

fn after(change: impl FnOnce(&mut Scene)) -> Plan {
    let mut scene = Scene::new();
    change(&mut scene);
    scene.plan()
}

#[test]
fn a_new_workload_costs_one_write_each_for_binding_and_template() {
    let mut scene = Scene::new();
    let first = scene.plan();
    assert_eq!(first.writes.len(), 2);
    assert_eq!(
        said(&first, "Scheduled"),
        "True: Placed as its policy asks."
    );
    assert_eq!(
        said(&first, "FullyApplied"),
        "True: Applied in every cluster."
    );
    assert_eq!(said(&first, "Healthy"), "True: Healthy in every cluster.");
    scene.binding["status"] = written(&first, "web-deployment");
    scene.template["status"] = written(&first, "web");
    assert_eq!(scene.binding["status"]["summary"], "a=1 b=1");
    assert_eq!(scene.binding["status"]["schedulerObservedGeneration"], 2);
    assert_eq!(scene.binding["status"]["totals"]["readyReplicas"], 2);
    assert_eq!(scene.template["status"]["readyReplicas"], 2);
    assert_eq!(scene.template["status"]["observedGeneration"], 1);

    let again = scene.plan();
    assert!(again.writes.is_empty() && again.recheck.is_none());
}

#[test]
fn drift_is_named_on_the_binding_and_is_no_failure() {
    let plan = after(|scene| {
        scene.works[1]["status"]["conditions"] = json!([
            condition("Applied", "True", ""),
            condition("Drifted", "True", "/spec/paused removed"),
        ]);
    });
    assert_eq!(said(&plan, "Drifted"), "True: b: /spec/paused removed");
    assert_eq!(
        said(&plan, "FullyApplied"),
        "True: Applied in every cluster."
    );
}

#[test]
fn nothing_is_written_while_reports_are_on_their_way() {
    let check = |seconds: i64, change: fn(&mut Scene)| {
        let plan = after(change);
        assert_eq!(plan.writes, []);
        assert_eq!(
            plan.recheck.unwrap().as_second() - Model::default().now.as_second(),
            seconds
        );
    };
    check(30, |scene| scene.works.clear());
    check(2, |scene| scene.works[1]["status"] = Value::Null);
    check(2, |scene| {
        scene.works[1]["metadata"]["generation"] = 2.into()
    });
    check(2, |scene| scene.template["spec"]["replicas"] = 3.into());
}

#[test]
fn fully_applied_names_the_cluster_and_the_cause() {
    let check = |conditions: Value, expected: &str| {
        let plan = after(|scene| scene.works[1]["status"]["conditions"] = conditions);
        assert_eq!(said(&plan, "FullyApplied"), expected);
    };
    let applied = condition("Applied", "True", "");
    check(
        json!([condition("Applied", "False", "quota")]),
        "False: b: quota",
    );
    check(
        json!([applied, condition("Contested", "True", "hpa")]),
        "False: b: Contested: hpa",
    );
    check(
        json!([applied, condition("HubBehind", "True", "newer")]),
        "False: b: HubBehind: newer",
    );
    check(
        json!([applied, condition("Dispatching", "False", "")]),
        "True: Applied in every cluster.",
    );
}

#[test]
fn a_failure_ends_fully_applied_without_waiting_for_other_reports() {
    let plan = after(|scene| {
        scene.binding["status"] = json!({"conditions": [condition("FullyApplied", "True", "")]});
        scene.works[0]["metadata"]["generation"] = 2.into();
        scene.works[1]["status"]["conditions"] = json!([condition("Applied", "False", "quota")]);
    });
    assert_eq!(
        said(&plan, "FullyApplied"),
        "False: a: its Work is not applied yet; b: quota"
    );
    assert_eq!(
        said(&plan, "Healthy"),
        "Unknown: a: no report on this revision"
    );
}

#[test]
fn a_render_failure_is_repeated_and_the_conditions_of_others_are_kept() {
    let plan = after(|scene| {
        scene.binding["status"] =
            json!({"conditions": [condition("Rendered", "False", "bad override")]})
    });
    assert_eq!(said(&plan, "FullyApplied"), "False: bad override");
    assert_eq!(said(&plan, "Rendered"), "False: bad override");
    assert_eq!(written(&plan, "web")["observedGeneration"], Value::Null);
}

#[test]
fn a_cluster_that_is_not_ready_stops_counting() {
    let plan = after(|scene| scene.ready[1] = false);
    assert_eq!(said(&plan, "Healthy"), "False: b: the cluster is not Ready");
    assert_eq!(
        written(&plan, "web-deployment")["aggregatedStatus"][1]["health"],
        "Unknown"
    );
    assert_eq!(written(&plan, "web")["readyReplicas"], 1);
}

#[test]
fn reports_on_another_incarnation_count_for_nothing() {
    let plan = after(|scene| {
        scene.ready = [false; 2];
        scene.works[0]["spec"]["flotilla"]["template"]["uid"] = "earlier".into();
        scene.works[1]["status"]["flotilla"]["templateUid"] = "earlier".into();
    });
    assert_eq!(
        said(&plan, "FullyApplied"),
        "False: a, b: the cluster is not Ready"
    );
    assert_eq!(written(&plan, "web")["replicas"], Value::Null);

    let plan = after(|scene| {
        scene.binding["status"] = json!({"conditions": [condition("Waiting", "True", "")]});
        scene.template["metadata"]["uid"] = "later".into();
    });
    assert_eq!(plan.writes.len(), 1);
    assert_eq!(written(&plan, "web"), Value::Null);
}

#[test]
fn a_generation_is_observed_only_once_every_replica_has_its_final_place() {
    let check = |observed: Value, change: fn(&mut Scene)| {
        assert_eq!(
            written(&after(change), "web")["observedGeneration"],
            observed
        );
    };
    fn no_fit(scene: &mut Scene) {
        scene.failure = Some(DecisionFailure {
            reason: ScheduleFailure::NoClusterFit,
            message: "none".into(),
        });
    }
    check(json!(1), no_fit);
    check(Value::Null, |scene| {
        no_fit(scene);
        scene.binding["spec"]["replicas"] = 5.into();
    });
    check(Value::Null, |scene| {
        scene.binding["spec"]["clusters"][0]["replicas"] = 0.into()
    });
}

#[test]
fn another_scheduler_is_waited_for_and_its_own_condition_is_left_alone() {
    let mut scene = Scene::new();
    scene.binding["spec"]["schedulerName"] = "mine".into();
    scene.binding["spec"]["clusters"] = json!([]);
    assert!(said(&scene.plan(), "Scheduled").starts_with("False: Waits for scheduler \"mine\""));
    scene.binding["status"] = json!({"conditions": [condition("Scheduled", "False", "my words")]});
    assert_eq!(said(&scene.plan(), "Scheduled"), "False: my words");
}

#[test]
fn a_second_binding_is_told_that_it_is_ignored() {
    let scene = Scene::new();
    let mut second = scene.binding.clone();
    second["metadata"]["name"] = "second".into();
    second["metadata"]["creationTimestamp"] = "2021-01-01T00:00:00Z".into();
    let plan = plan(scene.model().put(second));
    assert_eq!(
        written(&plan, "second")["conditions"][0]["reason"],
        "DuplicateBinding"
    );
}

#[test]
fn a_template_without_a_binding_is_forgotten() {
    assert!(plan(&Model::default()).gone);
}

#[test]
fn a_script_that_cannot_aggregate_is_named_on_the_binding() {
    let script =
        json!({"statusAggregation": {"luaScript": "function AggregateStatus() error('no') end"}});
    let plan = plan(Scene::new().model().put(json!({
        "apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization", "metadata": {"name": "mine"},
        "spec": {"target": {"apiVersion": "apps/v1", "kind": "Deployment"}, "customizations": script},
    })));
    assert!(
        said(&plan, "StatusAggregated")
            .starts_with("False: ResourceInterpreterCustomization mine: ")
    );
    assert_eq!((plan.writes.len(), plan.warnings.len()), (1, 1));
}

#[test]
fn a_generation_is_observed_when_its_last_stage_is_done_or_its_rollout_has_failed() {
    let check = |phase: &str, is_current: bool, observed: Value, reason: &str| {
        let plan = after(|scene| {
            let template = Some(Revision::of(&scene.template)).filter(|_| is_current);
            scene.binding["spec"]["flotilla"] = json!({"rollout": {}});
            scene.binding["status"] = json!({"rollout": {
                "phase": phase, "message": "why", "summary": "", "revision": "r", "number": 2,
                "template": template.unwrap_or_default(),
            }});
            scene.template["status"] = json!({"observedGeneration": 1});
        });
        let mut status = json!({"observedGeneration": 1});
        let patch = written(&plan, "web");
        if let Some(changed) = patch.get("observedGeneration") {
            status["observedGeneration"] = changed.clone();
        }
        assert_eq!(status["observedGeneration"], observed, "{phase}");
        assert_eq!(patch["conditions"][1]["reason"], reason, "{phase}");
    };
    check("Complete", true, json!(1), "NewReplicaSetAvailable");
    check("Soaking", true, Value::Null, "ReplicaSetUpdated");
    check("Halted", true, json!(1), "ProgressDeadlineExceeded");
    check("RolledBack", true, json!(1), "ProgressDeadlineExceeded");
    check("Halted", false, Value::Null, "ReplicaSetUpdated");
}

/// The plan for a change that comes after a finished rollout, and leaves the template as it is.
fn once_finished(change: impl FnOnce(&mut Scene)) -> Plan {
    let mut scene = Scene::new();
    let first = scene.plan();
    scene.binding["status"] = written(&first, "web-deployment");
    scene.template["status"] = written(&first, "web");
    change(&mut scene);
    scene.plan()
}

#[test]
fn a_change_that_brings_no_new_generation_takes_the_finished_rollout_back_at_once() {
    let changes: [fn(&mut Scene); 4] = [
        |scene| scene.works[1]["metadata"]["generation"] = 2.into(),
        |scene| drop(scene.works.pop()),
        |scene| {
            let mut pending = condition("Rendered", "True", "");
            pending["reason"] = "AwaitsRollout".into();
            scene.binding["status"]["conditions"][0] = pending;
        },
        |scene| scene.binding["spec"]["flotilla"] = json!({"rollout": {}}),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let plan = once_finished(change);
        let observed = written(&plan, "web").get("observedGeneration").cloned();
        assert_eq!(observed, Some(Value::Null), "{index}");
        assert_eq!(plan.writes.len(), 1, "{index}");
    }
}

#[test]
fn a_failure_to_render_takes_the_finished_rollout_back_even_in_a_burst() {
    let mut scene = Scene::new();
    scene.template["status"] = written(&scene.plan(), "web");
    let failed = ["Rendered", "FullyApplied"].map(|type_| condition(type_, "False", "refused"));
    scene.binding["status"] = json!({"conditions": failed});
    let mut model = scene.model();
    model.load = flotilla_runtime::Load::Crowded;
    let status = written(&plan(&model), "web");
    assert_eq!(status.get("observedGeneration"), Some(&Value::Null));
}

#[test]
fn a_refused_override_is_no_finished_rollout_though_the_old_pods_are_well() {
    let plan = once_finished(|scene| {
        scene.works[1]["status"]["conditions"] = json!([condition("Applied", "False", "quota")])
    });
    let status = written(&plan, "web");
    assert_eq!(status.get("observedGeneration"), Some(&Value::Null));
    assert_eq!(status["conditions"][1]["message"], "b: quota");
}

#[test]
fn under_duplicated_the_template_has_one_clusters_counts_and_the_binding_the_sums() {
    let plan = after(|scene| scene.binding["spec"]["placement"] = json!({}));
    let plan_of_a_lost_one = after(|scene| {
        scene.binding["spec"]["placement"] = json!({});
        scene.ready[1] = false;
    });
    for (plan, ready, total) in [(plan, json!(2), 2), (plan_of_a_lost_one, Value::Null, 1)] {
        assert_eq!(written(&plan, "web")["readyReplicas"], ready);
        let totals = &written(&plan, "web-deployment")["totals"];
        assert_eq!(totals["readyReplicas"], total);
    }
}
