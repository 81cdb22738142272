//! The template's status, made from its copies.

use flotilla_interpreter::{Fleet, Stages};
use serde_json::{Value, json};

use crate::Situation::{self, *};
use crate::{aggregate_at, aggregate_in, fleet_at, interpreter, object, yaml};

/// A template at generation 5, whose generation 4 was observed.
fn template(kind: &str, spec: &str) -> Value {
    object(
        kind,
        &format!("metadata: {{generation: 5}}, spec: {spec}, status: {{observedGeneration: 4}}"),
    )
}

/// A copy whose controller has seen it.
fn copy(kind: &str, spec: &str, status: &str) -> Value {
    let mut copy = object(
        kind,
        &format!("metadata: {{generation: 1}}, spec: {spec}, status: {{{status}}}"),
    );
    copy["status"]["observedGeneration"] = 1.into();
    copy
}

fn counted(kind: &str, [wanted, replicas, updated, ready]: [i32; 4]) -> Value {
    let status = format!(
        "replicas: {replicas}, updatedReplicas: {updated}, readyReplicas: {ready}, availableReplicas: {ready}"
    );
    copy(kind, &format!("{{replicas: {wanted}}}"), &status)
}

#[track_caller]
fn check(template: &Value, copies: &[(Situation, Value)], expected: &str) -> Value {
    let (settled, fleet) = (!copies.is_empty(), fleet_at(0));
    check_in(Fleet { settled, ..fleet }, template, copies, expected)
}

#[track_caller]
fn check_duplicated(template: &Value, copies: &[(Situation, Value)], expected: &str) -> Value {
    let (divided, fleet) = (false, fleet_at(0));
    check_in(Fleet { divided, ..fleet }, template, copies, expected)
}

/// Aggregates, checks that doing so again later changes nothing, and compares the fields in
/// `expected`. A capitalised key there is a condition's type, with its status.
#[track_caller]
fn check_in(
    fleet: Fleet,
    template: &Value,
    copies: &[(Situation, Value)],
    expected: &str,
) -> Value {
    let interpreter = interpreter(template["kind"].as_str().expect("a kind"));
    let status = aggregate_in(fleet, &interpreter, template, copies).expect("a status");
    let mut next = template.clone();
    next["status"] = status.clone();
    let now = fleet.now + jiff::SignedDuration::from_mins(1);
    let again = aggregate_in(Fleet { now, ..fleet }, &interpreter, &next, copies);
    assert!(
        again.as_ref().is_none_or(|again| *again == status),
        "{status} became {again:?}"
    );

    for (key, value) in yaml(&format!("{{{expected}}}")).as_object().expect("a map") {
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let found = match conditions.find(|condition| condition["type"] == *key) {
            Some(condition) => &json!(condition["status"] == "True"),
            None => &status[key],
        };
        assert_eq!(found, value, "{key} in {status}");
    }
    next
}

#[test]
fn a_deployment_counts_only_what_can_be_trusted() {
    let done = || counted("Deployment", [2, 2, 2, 2]);
    let starting = || counted("Deployment", [2, 2, 2, 0]);
    let mut unseen = done();
    unseen["metadata"]["generation"] = 2.into();
    for (others, expected) in [
        (
            vec![(Good, done())],
            "replicas: 4, updatedReplicas: 4, availableReplicas: 4, observedGeneration: 5, Available: true",
        ),
        (
            vec![(Good, starting())],
            "readyReplicas: 2, observedGeneration: 5, Available: false, Progressing: true",
        ),
        (
            vec![(Lost, done())],
            "replicas: 4, readyReplicas: 2, availableReplicas: 2, unavailableReplicas: 2, Available: false",
        ),
        (
            vec![(Stale, done())],
            "readyReplicas: 4, updatedReplicas: 2, observedGeneration: 4",
        ),
        (
            vec![(Good, unseen)],
            "updatedReplicas: 2, observedGeneration: 4",
        ),
        (
            vec![(Good, starting()), (Leaving, done())],
            "replicas: 6, updatedReplicas: 4, readyReplicas: 4, Available: true",
        ),
        (
            vec![(Good, done()), (LostAndLeaving, done())],
            "replicas: 4, updatedReplicas: 4, readyReplicas: 4",
        ),
    ] {
        check(
            &template("Deployment", "{replicas: 4}"),
            &[vec![(Good, done())], others].concat(),
            expected,
        );
    }
}

#[test]
fn an_unplaced_or_unsettled_deployment_is_not_observed() {
    let template = template("Deployment", "{replicas: 2}");
    check(
        &template,
        &[],
        "observedGeneration: 4, replicas: null, Available: false",
    );
    let copies = [(Good, counted("Deployment", [2, 2, 2, 2]))];
    let status = aggregate_at(0, &interpreter("Deployment"), &template, &copies, false).unwrap();
    assert_eq!(status["observedGeneration"], 4);
}

#[test]
fn an_edit_does_not_take_availability_away() {
    let done = counted("Deployment", [2, 2, 2, 2]);
    let available = check(
        &template("Deployment", "{replicas: 2}"),
        &[(Good, done.clone())],
        "Available: true",
    );
    check(
        &available,
        &[(Stale, done)],
        "Available: true, updatedReplicas: null",
    );
}

#[test]
fn a_missed_deadline_reaches_kubectl_at_once() {
    let failed = copy(
        "Deployment",
        "{}",
        "conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]",
    );
    let (template, old) = (
        template("Deployment", "{replicas: 2}"),
        counted("Deployment", [1, 1, 1, 1]),
    );
    let next = check(
        &template,
        &[(Good, failed.clone()), (Stale, old)],
        "observedGeneration: 5, Progressing: false",
    );
    assert_eq!(
        next["status"]["conditions"][1]["reason"],
        "ProgressDeadlineExceeded"
    );
    check(
        &template,
        &[(Stale, failed)],
        "observedGeneration: 4, Progressing: true",
    );
}

#[test]
fn duplicated_counts_are_those_of_the_cluster_that_is_furthest_behind() {
    for kind in ["Deployment", "StatefulSet"] {
        let template = template(kind, "{replicas: 4}");
        for (other, expected) in [
            ((Good, [4, 4, 4, 4]), "replicas: 4, readyReplicas: 4"),
            (
                (Good, [4, 5, 2, 3]),
                "replicas: 5, updatedReplicas: 2, readyReplicas: 3",
            ),
            ((Lost, [4, 4, 4, 4]), "replicas: 4, readyReplicas: null"),
            // An override or an autoscaler has set another count.
            ((Good, [8, 8, 8, 8]), "replicas: 4, readyReplicas: 4"),
            ((Good, [8, 8, 8, 7]), "replicas: 4, readyReplicas: 3"),
            ((Good, [0, 0, 0, 0]), "replicas: 4, readyReplicas: 4"),
        ] {
            let copies = [(Good, [4; 4]), other].map(|(it, counts)| (it, counted(kind, counts)));
            let expected = format!("{expected}, observedGeneration: 5");
            check_duplicated(&template, &copies, &expected);
        }
    }
    let controller = |ready| {
        let status = format!(
            "replicas: 2, fullyLabeledReplicas: 2, readyReplicas: {ready}, availableReplicas: {ready}"
        );
        (
            Good,
            copy("ReplicationController", "{replicas: 2}", &status),
        )
    };
    check(
        &template("ReplicationController", "{replicas: 2}"),
        &[controller(2), controller(1)],
        "replicas: 2, readyReplicas: 1, observedGeneration: 5",
    );
    check_duplicated(
        &object("Job", ""),
        &[(Good, job(COMPLETE)), (Good, job("active: 1, failed: 2"))],
        "succeeded: null, active: 1, failed: 2",
    );
}

#[test]
fn a_deployment_that_cannot_be_delivered_fails_at_its_deadline_until_it_is_edited() {
    let blocked = |second| Fleet {
        settled: false,
        obstacle: Some("no cluster fits"),
        ..fleet_at(second)
    };
    let template = template("Deployment", "{progressDeadlineSeconds: 600}");
    let waiting = check_in(blocked(0), &template, &[], "Progressing: true");
    assert_eq!(
        interpreter("Deployment").status_deadline(&waiting, &blocked(1)),
        Some(blocked(600).now)
    );
    let expected = "Progressing: false, observedGeneration: 5";
    let mut failed = check_in(blocked(600), &waiting, &[], expected);
    assert_eq!(
        failed["status"]["conditions"][1]["message"],
        "no cluster fits"
    );
    check(&failed, &[], "Progressing: true");
    failed["metadata"]["generation"] = 6.into();
    check_in(blocked(700), &failed, &[], "Progressing: true");
}

#[test]
fn a_failed_stage_is_a_failure_for_helm_and_flux_whatever_the_kind() {
    let fleet = Fleet {
        stages: Stages::Failed("halted"),
        ..fleet_at(0)
    };
    let spec = "{replicas: 2, updateStrategy: {rollingUpdate: {partition: 0}}}";
    let copies = [(Stale, counted("StatefulSet", [2; 4]))];
    let expected = "Stalled: true, observedGeneration: 5, updatedReplicas: null";
    let failed = check_in(fleet, &template("StatefulSet", spec), &copies, expected);
    check(&failed, &copies, "Stalled: null, Reconciling: true");
}

#[test]
fn an_autoscaler_has_the_worst_of_its_copies_conditions() {
    let kind = "HorizontalPodAutoscaler";
    let scaler = |able: &str, active: &str, limited: &str| {
        let status = format!(
            "desiredReplicas: 2, conditions: [{{type: AbleToScale, {able}}},
            {{type: ScalingActive, {active}}}, {{type: ScalingLimited, {limited}}}]"
        );
        copy(kind, "{}", &status)
    };
    let (yes, no) = ("status: 'True'", "status: 'False', reason: Failed");
    let idle = "status: 'False', reason: ScalingDisabled";
    let mut in_v1 = copy(kind, "{}", "");
    let conditions = scaler(yes, yes, yes)["status"]["conditions"].to_string();
    in_v1["metadata"]["annotations"] =
        json!({"autoscaling.alpha.kubernetes.io/conditions": conditions});
    for (other, expected) in [
        (
            scaler(yes, idle, no),
            "AbleToScale: true, ScalingActive: true, ScalingLimited: true",
        ),
        (
            scaler("status: 'False', reason: FailedGetScale", yes, yes),
            "AbleToScale: true",
        ),
        (in_v1, "AbleToScale: true, ScalingActive: true"),
        (scaler(yes, no, no), "ScalingActive: false"),
        // Argo CD would take the limit for health.
        (
            scaler(no, yes, no),
            "AbleToScale: false, ScalingLimited: null",
        ),
        (
            copy(kind, "{}", ""),
            "AbleToScale: false, ScalingLimited: null",
        ),
    ] {
        let copies = [(Good, scaler(yes, yes, yes)), (Good, other)];
        check_duplicated(&template(kind, "{}"), &copies, expected);
    }
}

#[test]
fn a_claim_shows_its_smallest_volume_and_waits_for_no_cluster_without_a_share() {
    let kind = "PersistentVolumeClaim";
    let claim = |status: &str| (Good, copy(kind, "{}", status));
    let bound = |size| claim(&format!("phase: Bound, capacity: {{storage: {size}}}"));
    let template = template(kind, "{}");
    let expected = "phase: Bound, capacity: {storage: 2Gi}";
    check(&template, &[bound("10Gi"), bound("2Gi")], expected);
    let mut copies = [bound("2Gi"), claim("phase: Pending")];
    check(&template, &copies, expected);
    check_duplicated(&template, &copies, "phase: Pending, capacity: null");
    copies[1].1["metadata"]["annotations"] =
        json!({"volume.kubernetes.io/storage-provisioner": "disks"});
    check(&template, &copies, "phase: Pending");
}

#[test]
fn a_run_of_a_cron_job_has_succeeded_once_it_has_in_every_cluster() {
    let ran = |success: &str| {
        let status = format!(
            "lastScheduleTime: '2026-01-02T00:00:00Z', lastSuccessfulTime: '2026-01-{success}T00:01:00Z'"
        );
        (Good, copy("CronJob", "{}", &status))
    };
    for day in ["01", "02"] {
        let expected = format!("lastSuccessfulTime: '2026-01-{day}T00:01:00Z'");
        check(
            &template("CronJob", "{}"),
            &[ran("02"), ran(day)],
            &expected,
        );
    }
}

#[test]
fn a_stateful_set_gives_kubectl_its_revisions_and_partition() {
    let at = |current: &str, update: &str| {
        (
            Good,
            copy(
                "StatefulSet",
                "{}",
                &format!("currentRevision: {current}, updateRevision: {update}"),
            ),
        )
    };
    let whole = template("StatefulSet", "{replicas: 2}");
    check(
        &whole,
        &[at("b", "b"), at("c", "d")],
        "currentRevision: c, updateRevision: d, replicas: 0",
    );
    check(
        &whole,
        &[at("b", "b"), at("d", "d")],
        "currentRevision: b, updateRevision: b",
    );

    let spec = |replicas: i32| {
        format!("{{replicas: {replicas}, updateStrategy: {{rollingUpdate: {{partition: 1}}}}}}")
    };
    let half = (
        Good,
        copy(
            "StatefulSet",
            &spec(2),
            "replicas: 2, readyReplicas: 2, updatedReplicas: 1",
        ),
    );
    check(
        &template("StatefulSet", &spec(4)),
        &[half.clone(), half],
        "updatedReplicas: 3, observedGeneration: 5",
    );
}

#[test]
fn counts_stay_within_what_the_api_server_accepts() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let kind = random
            .choice(["Deployment", "StatefulSet", "ReplicaSet"])
            .unwrap();
        let copies: Vec<_> = (0..random.usize(..4))
            .map(|_| {
                let counts = [(); 4].map(|()| random.choice([-1, 0, 1, 3, i32::MAX]).unwrap());
                (
                    random
                        .choice([Good, Lost, Stale, Leaving, LostAndLeaving])
                        .unwrap(),
                    counted(kind, counts),
                )
            })
            .collect();
        let next = check(&template(kind, "{replicas: 3}"), &copies, "");
        let [replicas, updated, ready, available] = [
            "replicas",
            "updatedReplicas",
            "readyReplicas",
            "availableReplicas",
        ]
        .map(|field| next["status"][field].as_i64().unwrap_or(0));
        assert!(
            [0, available, ready, replicas, i32::MAX.into()].is_sorted() && updated <= replicas,
            "{next}"
        );
    }
}

fn job(status: &str) -> Value {
    copy(
        "Job",
        "{}",
        &format!("startTime: '2026-01-01T00:00:00Z', {status}"),
    )
}

const COMPLETE: &str = "succeeded: 1, completionTime: '2026-01-01T01:00:00Z', conditions: [{type: Complete, status: 'True'}]";
const FAILED: &str = "failed: 1, conditions: [{type: Failed, status: 'True'}]";

#[test]
fn a_job_ends_with_its_last_cluster() {
    let idle = copy("Job", "{parallelism: 0}", "");
    for (first, second, expected) in [
        (
            COMPLETE,
            (Good, job(COMPLETE)),
            "succeeded: 2, Complete: true, SuccessCriteriaMet: true, completionTime: '2026-01-01T01:00:00Z'",
        ),
        (
            COMPLETE,
            (Good, job(FAILED)),
            "Failed: true, FailureTarget: true, Complete: null, completionTime: null, active: null",
        ),
        (
            FAILED,
            (Good, job("active: 2, ready: 3")),
            "active: 2, ready: 2, failed: 1, Stalled: true, Failed: null",
        ),
        (
            COMPLETE,
            (Lost, job("active: 2")),
            "active: null, conditions: null, completionTime: null",
        ),
        (
            COMPLETE,
            (Stale, job(COMPLETE)),
            "succeeded: 1, Reconciling: true, Complete: null",
        ),
        (
            COMPLETE,
            (Leaving, job("active: 1")),
            "active: 1, conditions: null",
        ),
        (COMPLETE, (Good, idle), "Complete: true"),
    ] {
        check(&object("Job", ""), &[(Good, job(first)), second], expected);
    }
}

#[test]
fn a_job_never_goes_back() {
    let template = object(
        "Job",
        "status: {succeeded: 3, startTime: '2026-01-01T02:00:00Z'}",
    );
    let expected =
        "succeeded: 3, startTime: '2026-01-01T02:00:00Z', completionTime: '2026-01-01T02:00:00Z'";
    let finished = check(&template, &[(Good, job(COMPLETE))], expected);
    assert!(interpreter("Job").is_finished(&finished));
    assert_eq!(
        aggregate_at(
            0,
            &interpreter("Job"),
            &finished,
            &[(Good, job(FAILED))],
            true
        ),
        None
    );
}

#[test]
fn other_kinds_are_merged() {
    let balancer = "{type: LoadBalancer}";
    let daemons =
        "desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberReady: 2, numberAvailable: 2";
    let ready = "phase: Running, conditions: [{type: Ready, status: 'True'}]";
    for (kind, spec, first, (situation, second), expected) in [
        (
            "DaemonSet",
            "{}",
            daemons,
            (Lost, daemons),
            "desiredNumberScheduled: 4, numberAvailable: 2, numberUnavailable: 2, observedGeneration: 5",
        ),
        (
            "Service",
            balancer,
            "loadBalancer: {ingress: [{ip: 10.0.0.1, ports: [{port: 443}]}]}",
            (
                Good,
                "loadBalancer: {ingress: [{ip: 10.0.0.1, ports: [{port: 80}]}, {hostname: a}]}",
            ),
            "loadBalancer: {ingress: [{hostname: a}, {ip: 10.0.0.1, ports: [{port: 80}, {port: 443}]}]}",
        ),
        (
            "Ingress",
            "{}",
            "",
            (LostAndLeaving, "loadBalancer: {ingress: [{hostname: a}]}"),
            "loadBalancer: {}",
        ),
        (
            "CronJob",
            "{}",
            "active: [{name: a}], lastScheduleTime: '2026-01-02T00:00:00Z'",
            (
                Good,
                "active: [{name: b}], lastScheduleTime: '2026-01-01T00:00:00Z'",
            ),
            "active: [{name: a}, {name: b}], lastScheduleTime: '2026-01-02T00:00:00Z'",
        ),
        (
            "Pod",
            "{}",
            ready,
            (Good, ready),
            "phase: Running, Ready: true",
        ),
        (
            "Pod",
            "{}",
            ready,
            (Lost, ready),
            "phase: Running, Ready: false",
        ),
        (
            "Pod",
            "{}",
            ready,
            (Good, "phase: Failed"),
            "phase: Running",
        ),
        (
            "Pod",
            "{}",
            "phase: Succeeded",
            (Good, "phase: Failed"),
            "phase: Failed",
        ),
        (
            "PersistentVolumeClaim",
            "{}",
            "phase: Bound",
            (Good, ""),
            "phase: Pending",
        ),
        (
            "PersistentVolume",
            "{}",
            "phase: Bound",
            (Good, "phase: Available"),
            "phase: Available",
        ),
        (
            "PodDisruptionBudget",
            "{}",
            "currentHealthy: 1, desiredHealthy: 1, disruptedPods: {p: t}",
            (Lost, "currentHealthy: 1, desiredHealthy: 1"),
            "currentHealthy: 1, desiredHealthy: 2, disruptedPods: {c0/p: t}",
        ),
        (
            "HorizontalPodAutoscaler",
            "{}",
            "desiredReplicas: 1",
            (Good, "desiredReplicas: 2"),
            "desiredReplicas: 3",
        ),
    ] {
        check(
            &template(kind, spec),
            &[
                (Good, copy(kind, spec, first)),
                (situation, copy(kind, spec, second)),
            ],
            expected,
        );
    }
}

#[test]
fn a_custom_kind_is_merged_by_convention() {
    let widget = |url: &str, ready: &str| {
        let condition = format!(
            "{{type: Ready, status: '{ready}', reason: Own, lastTransitionTime: '2026-01-01T00:00:00Z', observedGeneration: 1}}"
        );
        copy(
            "Widget",
            "{}",
            &format!(
                "size: 2, readyReplicas: 2, url: {url}, version: v1, conditions: [{condition}]"
            ),
        )
    };
    let mut behind = widget("a", "True");
    behind["metadata"]["generation"] = 2.into();
    for (copies, expected) in [
        (
            vec![(Good, widget("a", "True"))],
            "size: 2, url: a, observedGeneration: 5, Ready: true",
        ),
        (
            vec![(Good, behind)],
            "observedGeneration: 4, Ready: false, flotilla.dev/behind: null",
        ),
        (
            vec![(Lost, widget("a", "True"))],
            "size: 2, readyReplicas: 0, Ready: false",
        ),
        (
            vec![(Good, widget("a", "True")), (Good, widget("b", "True"))],
            "size: 4, url: null, version: v1, observedGeneration: 5, Ready: true",
        ),
        (
            vec![(Good, widget("a", "True")), (Good, widget("b", "False"))],
            "Ready: false",
        ),
        (
            vec![(Good, widget("a", "True")), (Stale, widget("b", "True"))],
            "observedGeneration: 4, Ready: false",
        ),
    ] {
        check(&template("Widget", "{pool: {size: 4}}"), &copies, expected);
    }
}

#[test]
fn a_custom_kind_reads_as_its_worst_cluster_whatever_its_conditions_are_called() {
    let widget = |fields: &str, conditions: &[(&str, &str)]| {
        let mut copy = copy("Widget", "{}", fields);
        let condition = |(kind, status): &(&str, &str)| json!({"type": kind, "status": status});
        copy["status"]["conditions"] = conditions.iter().map(condition).collect();
        copy
    };
    let fine = || widget("phase: Up, endpoint: a", &[("Synced", "True")]);
    let silent = || object("Widget", "");
    for (other, expected) in [
        (
            (
                Good,
                widget("phase: Up, endpoint: b", &[("Synced", "True")]),
            ),
            "phase: Up, endpoint: a, Synced: true, Reconciling: null",
        ),
        (
            (Good, widget("phase: New", &[("Synced", "False")])),
            "phase: null, Synced: false",
        ),
        (
            (Good, widget("phase: Down", &[("Stalled", "True")])),
            "phase: Down, Stalled: true, Synced: false, observedGeneration: 5",
        ),
        (
            (Stale, widget("phase: Down", &[("Stalled", "True")])),
            "Stalled: null, Reconciling: true, observedGeneration: 4",
        ),
        (
            (Good, silent()),
            "phase: null, Synced: false, Reconciling: true, observedGeneration: 4",
        ),
        ((Lost, fine()), "Synced: false, Reconciling: true"),
    ] {
        let copies = [(Good, fine()), other];
        check_duplicated(&template("Widget", "{}"), &copies, expected);
    }

    let refused = Fleet {
        obstacle: Some("c0: refused"),
        ..fleet_at(0)
    };
    let template = object("Widget", "status: {endpoint: a}");
    let held = check_in(
        refused,
        &template,
        &[(Stale, silent())],
        "Reconciling: true",
    );
    check(&held, &[(Good, silent())], "conditions: null");
}

#[test]
fn a_custom_kind_keeps_the_types_of_its_fields_and_counts_in_the_templates_terms() {
    let widget = |observed: &str| {
        let fields = format!(
            "metadata: {{generation: 12}}, spec: {{pool: {{size: 3}}}},
            status: {{observedGeneration: '{observed}', size: 3, replicas: '3/3'}}"
        );
        (Good, object("Widget", &fields))
    };
    let template = object(
        "Widget",
        "metadata: {generation: 5}, spec: {pool: {size: 3}}",
    );
    for (observed, expected) in [("12", "'5'"), ("11", "'4'"), ("c0ffee", "c0ffee")] {
        let expected = format!("observedGeneration: {expected}, size: 3, replicas: '3/3'");
        check_duplicated(&template, &[widget(observed), widget(observed)], &expected);
    }
}
