//! What pruning removes, and what retention keeps.

use flotilla_interpreter::prune;

use crate::{interpreter, object};

#[test]
fn removes_what_the_hub_filled_in() {
    let owns = |fields: &str| {
        format!("metadata: {{managedFields: [{{fieldsV1: {{'f:spec': {{{fields}}}}}}}]}}")
    };
    let service = "spec: {clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], ipFamilies: [IPv4], healthCheckNodePort: 30003,
        ports: [{port: 53, protocol: TCP, nodePort: 30001}, {port: 53, protocol: UDP, nodePort: 30002}]}";
    let chosen = owns(
        r#"'f:ipFamilies': {}, 'f:ports': {'k:{"port":53,"protocol":"UDP"}': {'f:nodePort': {}}}"#,
    );
    for (kind, before, after) in [
        (
            "Secret",
            "metadata: {name: a, uid: u, finalizers: [f], annotations: {kubectl.kubernetes.io/last-applied-configuration: x}}, data: {a: b}",
            "metadata: {name: a}, data: {a: b}",
        ),
        ("Secret", "type: kubernetes.io/service-account-token, data: {token: x}", "type: kubernetes.io/service-account-token"),
        (
            "Deployment",
            "metadata: {annotations: {deployment.kubernetes.io/revision: '1', a: b}}, spec: {template: {metadata: {creationTimestamp: null}}}, status: {replicas: 1}",
            "metadata: {annotations: {a: b}}, spec: {template: {metadata: {}}}",
        ),
        ("Service", service, "spec: {ports: [{port: 53, protocol: TCP}, {port: 53, protocol: UDP}]}"),
        (
            "Service",
            &format!("{chosen}, {service}"),
            "metadata: {}, spec: {ipFamilies: [IPv4], ports: [{port: 53, protocol: TCP}, {port: 53, protocol: UDP, nodePort: 30002}]}",
        ),
        ("Service", "spec: {clusterIP: None, clusterIPs: [None]}", "spec: {clusterIP: None}"),
        ("Widget", "spec: {clusterIP: a, ttlSecondsAfterFinished: 1}", "spec: {clusterIP: a, ttlSecondsAfterFinished: 1}"),
        (
            "Job",
            "metadata: {labels: {controller-uid: u}}, spec: {ttlSecondsAfterFinished: 1, selector: {matchLabels: {batch.kubernetes.io/controller-uid: u}},
                template: {metadata: {labels: {job-name: j, app: a}}}}",
            "metadata: {}, spec: {template: {metadata: {labels: {app: a}}}}",
        ),
        ("Job", "spec: {manualSelector: true, selector: {matchLabels: {job-name: j}}}", "spec: {manualSelector: true, selector: {matchLabels: {job-name: j}}}"),
        (
            "Pod",
            "spec: {nodeName: node, priority: 0, tolerations: [{key: node.kubernetes.io/not-ready}], volumes: [{name: kube-api-access-x}, {name: v}],
                containers: [{volumeMounts: [{name: kube-api-access-x}]}]}",
            "spec: {volumes: [{name: v}], containers: [{}]}",
        ),
        ("Pod", &format!("{}, spec: {{nodeName: node}}", owns("'f:nodeName': {}")), "metadata: {}, spec: {nodeName: node}"),
        ("ServiceAccount", "metadata: {name: a}, secrets: [{name: a-token-x}, {name: b}]", "metadata: {name: a}, secrets: [{name: b}]"),
        ("PersistentVolumeClaim", "metadata: {annotations: {pv.kubernetes.io/bound-by-controller: 'yes'}}, spec: {volumeName: v}", "metadata: {}, spec: {}"),
        ("PersistentVolumeClaim", "spec: {volumeName: v, storageClassName: s}", "spec: {volumeName: v, storageClassName: s}"),
        ("PersistentVolumeClaim", &format!("{}, spec: {{storageClassName: s}}", owns("'f:resources': {}")), "metadata: {}, spec: {}"),
        ("PersistentVolume", "spec: {claimRef: {name: c, uid: u, resourceVersion: '1'}}", "spec: {claimRef: {name: c}}"),
        ("StatefulSet", "spec: {volumeClaimTemplates: [{spec: {}, status: {phase: Pending}}]}", "spec: {volumeClaimTemplates: [{spec: {}}]}"),
        ("Namespace", "spec: {finalizers: [kubernetes]}", ""),
        ("ClusterRole", "aggregationRule: {}, rules: [{}]", "aggregationRule: {}"),
        ("ClusterRole", "rules: [{}]", "rules: [{}]"),
        ("Pod", "metadata: 1, spec: [x]", "metadata: 1, spec: [x]"),
    ] {
        let mut template = object(kind, before);
        prune(&mut template);
        assert_eq!(template, object(kind, after), "{before}");
    }
}

#[test]
fn retains_what_the_member_owns() {
    let label = "metadata: {labels: {resourcetemplate.karmada.io/retain-replicas: 'true'}}";
    let labelled = |spec: &str| format!("{label}, spec: {spec}");
    let recorded = "annotations: {flotilla.dev/member-pull-secrets: theirs}";
    let united =
        format!("metadata: {{{recorded}}}, imagePullSecrets: [{{name: ours}}, {{name: theirs}}]");
    let after_our_apply = format!(
        "metadata: {{{recorded}, managedFields: [{{operation: Apply, fieldsV1: {{'f:imagePullSecrets': {{}}}}}}]}},
        imagePullSecrets: [{{name: ours}}, {{name: dropped}}, {{name: theirs}}]"
    );
    for (kind, desired, live, expected) in [
        (
            "Deployment",
            "spec: {replicas: 1}",
            "spec: {replicas: 7}",
            "spec: {replicas: 1}",
        ),
        (
            "StatefulSet",
            &labelled("{replicas: 1}"),
            "spec: {replicas: 7}",
            &labelled("{replicas: 7}"),
        ),
        (
            "Widget",
            &labelled("{pool: {size: 1}}"),
            "spec: {pool: {size: 7}}",
            &labelled("{pool: {size: 7}}"),
        ),
        (
            "ServiceAccount",
            "imagePullSecrets: [{name: ours}]",
            "imagePullSecrets: [{name: theirs}, {name: ours}]",
            &united,
        ),
        (
            "ServiceAccount",
            "imagePullSecrets: [{name: ours}]",
            &after_our_apply,
            &united,
        ),
        (
            "ServiceAccount",
            "",
            "imagePullSecrets: [{name: theirs}]",
            "",
        ),
        (
            "Pod",
            "spec: {tolerations: [{key: a}]}",
            "spec: {tolerations: [{key: a}, {key: b}]}",
            "spec: {tolerations: [{key: a}, {key: b}]}",
        ),
    ] {
        let mut manifest = object(kind, desired);
        assert_eq!(
            interpreter(kind).retains(&manifest),
            desired != expected,
            "{desired}"
        );
        interpreter(kind)
            .retain(&mut manifest, &object(kind, live))
            .unwrap();
        assert_eq!(manifest, object(kind, expected), "{live}");
    }
}

#[test]
fn a_count_of_zero_is_not_retained() {
    let labelled = "metadata: {labels: {resourcetemplate.karmada.io/retain-replicas: 'true'}}, spec: {replicas: 4}";
    for (live, expected) in [(0, 4), (1, 1)] {
        let mut manifest = object("Deployment", labelled);
        let live = object("Deployment", &format!("spec: {{replicas: {live}}}"));
        interpreter("Deployment")
            .retain(&mut manifest, &live)
            .unwrap();
        assert_eq!(manifest["spec"]["replicas"], expected);
    }
}
