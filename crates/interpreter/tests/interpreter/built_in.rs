//! Replicas, dependencies and health with no script.

use flotilla_api::Health::{Healthy, Unhealthy, Unknown};
use flotilla_interpreter::{Interpreter, mounts_claim, must_not_run_twice};
use serde_json::json;

use crate::{interpreter, object, rules, yaml};

#[test]
fn reads_and_writes_replicas() {
    for (kind, spec, count, revised) in [
        ("Deployment", "{replicas: 0}", Some(0), "{replicas: 2}"),
        ("ReplicaSet", "{}", Some(1), "{replicas: 2}"),
        (
            "Job",
            "{parallelism: 5, completions: 3}",
            Some(3),
            "{parallelism: 2, completions: 3}",
        ),
        ("Pod", "{}", Some(1), "{}"),
        ("DaemonSet", "{}", None, "{}"),
        ("Widget", "{pool: {size: 4}}", Some(4), "{pool: {size: 2}}"),
    ] {
        let (interpreter, mut template) =
            (interpreter(kind), object(kind, &format!("spec: {spec}")));
        assert_eq!(
            interpreter.replicas(&template).unwrap().map(|it| it.count),
            count,
            "{kind}"
        );
        assert_eq!(interpreter.can_revise_replicas(), count.is_some(), "{kind}");
        interpreter.revise_replicas(&mut template, 2).unwrap();
        assert_eq!(template["spec"], yaml(revised), "{kind}");
    }
    let error = interpreter("Widget")
        .replicas(&object("Widget", "spec: {pool: {size: -1}}"))
        .unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("spec.pool.size must be a whole number"),
        "{error}"
    );
}

#[test]
fn requests_follow_the_rule_of_kubernetes() {
    let cpu = |amount: &str| format!("resources: {{requests: {{cpu: {amount}}}}}");
    let (one, three) = (cpu("1"), cpu("3"));
    for (pod, expected) in [
        ("containers: [{}]".to_owned(), "null"),
        ("containers: {app: {}}, resources: small".to_owned(), "null"),
        (
            format!("containers: [{{{one}}}, {{{}}}]", cpu("500m")),
            "{resourceRequest: {cpu: 1500m}}",
        ),
        (
            "containers: [{resources: {requests: {cpu: 1}, limits: {cpu: 2, example.com/gpu: 1}}}]"
                .into(),
            "{resourceRequest: {cpu: '1', example.com/gpu: '1'}}",
        ),
        (
            format!("initContainers: [{{{three}}}], containers: [{{{one}}}], overhead: {{cpu: 1}}"),
            "{resourceRequest: {cpu: '4'}}",
        ),
        (
            format!(
                "initContainers: [{{restartPolicy: Always, {three}}}], containers: [{{{one}}}]"
            ),
            "{resourceRequest: {cpu: '4'}}",
        ),
        (
            format!("initContainers: [{{restartPolicy: Always, {one}}}, {{{three}}}]"),
            "{resourceRequest: {cpu: '4'}}",
        ),
        (
            format!("initContainers: [{{{three}}}, {{restartPolicy: Always, {one}}}]"),
            "{resourceRequest: {cpu: '3'}}",
        ),
        (
            format!(
                "resources: {{requests: {{cpu: 3}}, limits: {{memory: 1Gi}}}}, containers: [{{{one}}}]"
            ),
            "{resourceRequest: {cpu: '3', memory: 1Gi}}",
        ),
        (
            "nodeSelector: {a: b}, tolerations: [{key: k}]".into(),
            "{nodeClaim: {nodeSelector: {a: b}, tolerations: [{key: k}]}}",
        ),
    ] {
        let replicas = interpreter("Pod")
            .replicas(&object("Pod", &format!("spec: {{{pod}}}")))
            .unwrap()
            .unwrap();
        assert_eq!(json!(replicas.requirements), yaml(expected), "{pod}");
    }
}

#[test]
fn finds_what_a_workload_refers_to() {
    let pod = "{serviceAccountName: sa, imagePullSecrets: [{name: pull}],
        initContainers: [{envFrom: [{configMapRef: {name: a}}]}],
        containers: [{env: [{valueFrom: {configMapKeyRef: {name: a}}}, {valueFrom: {secretKeyRef: {name: env}}}]}],
        volumes: [{persistentVolumeClaim: {claimName: data}}, {csi: {nodePublishSecretRef: {name: csi}}},
            {projected: {sources: [{configMap: {name: b}}, {configMap: {name: kube-root-ca.crt}}]}}]}";
    let all = "ConfigMap/a ConfigMap/b PersistentVolumeClaim/data Secret/csi Secret/env Secret/pull ServiceAccount/sa";
    for (kind, spec, expected) in [
        ("Pod", pod, all),
        (
            "CronJob",
            &format!("{{jobTemplate: {{spec: {{template: {{spec: {pod}}}}}}}}}"),
            all,
        ),
        ("Widget", &format!("{{template: {{spec: {pod}}}}}"), all),
        (
            "StatefulSet",
            &format!(
                "{{template: {{spec: {pod}}}, volumeClaimTemplates: [{{metadata: {{name: data}}}}]}}"
            ),
            &all.replace("PersistentVolumeClaim/data ", ""),
        ),
        ("Pod", "{serviceAccountName: default}", ""),
        ("Ingress", "{tls: [{secretName: tls}, {}]}", "Secret/tls"),
        ("ServiceImport", "{}", "EndpointSlice/ Service/derived-web"),
    ] {
        let template = object(
            kind,
            &format!("metadata: {{name: web, namespace: shop}}, spec: {spec}"),
        );
        let found = interpreter(kind).dependencies(&template).unwrap();
        assert!(found.iter().all(|it| it.namespace == "shop"));
        let names: Vec<_> = found
            .iter()
            .map(|it| format!("{}/{}", it.kind, it.name))
            .collect();
        assert_eq!(names.join(" "), expected, "{kind}");
    }
}

#[test]
fn judges_health() {
    let two = "{replicas: 2}";
    let partitioned = "{replicas: 2, updateStrategy: {rollingUpdate: {partition: 1}}}";
    for (kind, spec, status, expected) in [
        (
            "Deployment",
            two,
            "observedGeneration: 2, replicas: 2, updatedReplicas: 2, availableReplicas: 2",
            Healthy,
        ),
        (
            "Deployment",
            two,
            "observedGeneration: 1, replicas: 2, updatedReplicas: 2, availableReplicas: 2",
            Unhealthy,
        ),
        (
            "Deployment",
            two,
            "observedGeneration: 2, replicas: 3, updatedReplicas: 2, availableReplicas: 2",
            Unhealthy,
        ),
        (
            "Deployment",
            "{replicas: 0}",
            "observedGeneration: 2",
            Healthy,
        ),
        (
            "StatefulSet",
            two,
            "observedGeneration: 2, updatedReplicas: 1, availableReplicas: 2",
            Unhealthy,
        ),
        (
            "StatefulSet",
            partitioned,
            "observedGeneration: 2, updatedReplicas: 1, availableReplicas: 2",
            Healthy,
        ),
        (
            "ReplicaSet",
            two,
            "observedGeneration: 2, availableReplicas: 1",
            Unhealthy,
        ),
        (
            "DaemonSet",
            "{}",
            "observedGeneration: 2, desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2",
            Healthy,
        ),
        (
            "DaemonSet",
            "{}",
            "observedGeneration: 2, desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 1",
            Unhealthy,
        ),
        ("Job", "{}", "active: 1", Healthy),
        (
            "Job",
            "{}",
            "conditions: [{type: Failed, status: 'True'}]",
            Unhealthy,
        ),
        ("Pod", "{}", "phase: Running", Unhealthy),
        (
            "Pod",
            "{}",
            "phase: Running, conditions: [{type: Ready, status: 'True'}]",
            Healthy,
        ),
        ("Service", "{type: ClusterIP}", "", Healthy),
        ("Service", "{type: LoadBalancer}", "", Unhealthy),
        (
            "Ingress",
            "{}",
            "loadBalancer: {ingress: [{hostname: a}]}",
            Healthy,
        ),
        ("PersistentVolumeClaim", "{}", "phase: Pending", Unhealthy),
        (
            "PodDisruptionBudget",
            "{}",
            "currentHealthy: 1, desiredHealthy: 2",
            Unhealthy,
        ),
        (
            "PodDisruptionBudget",
            "{}",
            "expectedPods: 0, desiredHealthy: 1",
            Healthy,
        ),
        ("ConfigMap", "{}", "", Healthy),
        ("Widget", "{}", "", Unknown),
        ("Widget", "{}", "size: 1", Healthy),
        (
            "Widget",
            "{}",
            "conditions: [{type: Ready, status: 'False'}]",
            Unhealthy,
        ),
        (
            "Widget",
            "{}",
            "conditions: [{type: Ready, status: 'True', observedGeneration: 1}]",
            Unhealthy,
        ),
        (
            "Widget",
            "{}",
            "observedGeneration: 2, conditions: [{type: Ready, status: 'True'}]",
            Healthy,
        ),
    ] {
        let copy = object(
            kind,
            &format!("metadata: {{generation: 2}}, spec: {spec}, status: {{{status}}}"),
        );
        assert_eq!(
            interpreter(kind).health(&copy).unwrap(),
            expected,
            "{kind} {status}"
        );
    }
}

#[test]
fn a_custom_kind_without_status_is_healthy_once_applied() {
    let mut rules = rules("Widget");
    rules.definition = Some(Default::default());
    let interpreter = Interpreter::new(rules);
    assert_eq!(interpreter.health(&object("Widget", "")).unwrap(), Healthy);
}

#[test]
fn tells_a_rollout_from_a_failure() {
    let progress = |status: &str, reason: &str| {
        format!(
            "observedGeneration: 2, conditions: [{{type: Progressing, status: '{status}', reason: {reason}}}]"
        )
    };
    for (kind, status, expected) in [
        ("Deployment", "observedGeneration: 1", true),
        ("Deployment", &progress("True", "ReplicaSetUpdated"), true),
        (
            "Deployment",
            &progress("True", "NewReplicaSetAvailable"),
            false,
        ),
        (
            "Deployment",
            &progress("False", "ProgressDeadlineExceeded"),
            false,
        ),
        (
            "StatefulSet",
            "observedGeneration: 2, currentRevision: a, updateRevision: b",
            true,
        ),
        (
            "StatefulSet",
            "observedGeneration: 2, currentRevision: b, updateRevision: b",
            false,
        ),
        (
            "DaemonSet",
            "observedGeneration: 2, desiredNumberScheduled: 2, updatedNumberScheduled: 1",
            true,
        ),
        ("Widget", "observedGeneration: 1", true),
        ("Widget", "observedGeneration: 2", false),
    ] {
        let copy = object(
            kind,
            &format!("metadata: {{generation: 2}}, status: {{{status}}}"),
        );
        let reflected = interpreter(kind).reflect_status(&copy).unwrap().unwrap();
        assert_eq!(
            interpreter(kind).is_rolling_out(&reflected),
            expected,
            "{kind} {status}"
        );
    }
}

#[test]
fn knows_what_is_unsafe_to_move() {
    for (kind, spec, once, claim) in [
        ("Deployment", "{}", false, false),
        ("Deployment", "{strategy: {type: Recreate}}", true, false),
        (
            "Deployment",
            "{template: {spec: {volumes: [{persistentVolumeClaim: {claimName: data}}]}}}",
            false,
            true,
        ),
        ("StatefulSet", "{volumeClaimTemplates: [{}]}", true, true),
        ("CronJob", "{}", true, false),
    ] {
        let template = object(kind, &format!("spec: {spec}"));
        assert_eq!(
            (must_not_run_twice(&template), mounts_claim(&template)),
            (once, claim),
            "{kind} {spec}"
        );
    }
}

#[test]
fn a_setting_that_no_operator_reports_on_is_healthy_without_a_status() {
    use flotilla_api::Health::{Healthy, Unknown};
    for (api_version, kind, expected) in [
        ("monitoring.coreos.com/v1", "ServiceMonitor", Healthy),
        ("networking.istio.io/v1", "VirtualService", Healthy),
        ("monitoring.coreos.com/v1", "Prometheus", Unknown),
    ] {
        let mut rules = crate::rules("Widget");
        (rules.api_version, rules.kind) = (api_version.into(), kind.into());
        let health = flotilla_interpreter::Interpreter::new(rules).health(&crate::object(kind, ""));
        assert_eq!(health.unwrap(), expected, "{kind}");
    }
}
