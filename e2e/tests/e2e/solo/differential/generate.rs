//! Random manifests of the common kinds, with the shapes that are hard to write.

use fastrand::Rng;
use serde_json::{Value, json};

/// The apiVersion, the kind and its plural.
pub(super) const KINDS: [(&str, &str, &str); 12] = [
    ("apps/v1", "Deployment", "deployments"),
    ("apps/v1", "StatefulSet", "statefulsets"),
    ("apps/v1", "DaemonSet", "daemonsets"),
    ("batch/v1", "Job", "jobs"),
    ("batch/v1", "CronJob", "cronjobs"),
    ("v1", "Service", "services"),
    ("v1", "ConfigMap", "configmaps"),
    ("v1", "Secret", "secrets"),
    ("networking.k8s.io/v1", "Ingress", "ingresses"),
    (RBAC, "Role", "roles"),
    (RBAC, "RoleBinding", "rolebindings"),
    ("intact.example/v1", "Gadget", "gadgets"),
];
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const TEXTS: [&str; 9] = [
    "plain",
    "",
    "<b>&amp;</b>",
    "two\nlines\n",
    "null",
    "1e3",
    "é\u{85}\u{2028}🙂",
    "- {a: \"b\"} #",
    "$(A)",
];

/// What cannot be edited depends on `identity` alone. No workload runs a pod.
pub(super) fn manifest(api_version: &str, kind: &str, identity: u64, rng: &mut Rng) -> Value {
    let name = format!("case-{}", identity % 1000);
    let selector = json!({"matchLabels": {"app": format!("{}-{name}", kind.to_lowercase())}});
    let pod = |rng: &mut Rng| json!({"metadata": {"labels": selector["matchLabels"]}, "spec": pod_spec(rng)});
    let run_once = |mut pod: Value| {
        pod["spec"]["restartPolicy"] = "Never".into();
        pod
    };
    let mut object = match kind {
        "Deployment" => {
            let surge = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "50%", "maxUnavailable": 0}});
            let strategy = one_of(rng, [json!({"type": "Recreate"}), surge]);
            json!({"spec": {"replicas": 0, "selector": selector, "strategy": strategy, "template": pod(rng)}})
        }
        "StatefulSet" => {
            let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}});
            let claims = json!([{"metadata": {"name": "data"}, "spec": claim}]);
            json!({"spec": {"replicas": 0, "selector": selector, "serviceName": "x", "volumeClaimTemplates": claims, "template": pod(rng)}})
        }
        "DaemonSet" => json!({"spec": {"selector": selector, "template": pod(rng)}}),
        "Job" => {
            let pod = run_once(pod(&mut Rng::with_seed(identity)));
            json!({"spec": {"suspend": true, "activeDeadlineSeconds": rng.u32(900..999), "template": pod}})
        }
        "CronJob" => {
            let job = json!({"spec": {"template": run_once(pod(rng))}});
            json!({"spec": {"suspend": true, "schedule": format!("{} 0 * * *", rng.u8(..60)), "jobTemplate": job}})
        }
        "Service" => {
            let mut ports = some(
                rng,
                [
                    json!({"name": "dns", "port": 53, "protocol": "UDP"}),
                    json!({"name": "admin", "port": 9000, "targetPort": "admin"}),
                ],
            );
            ports.insert(0, json!({"name": "web", "port": one_of(rng, [80, 443])}));
            json!({"spec": {"type": one_of(rng, ["ClusterIP", "NodePort"]), "selector": labels(rng), "ports": ports}})
        }
        "ConfigMap" => {
            json!({"data": texts(rng), "binaryData": {"bytes": one_of(rng, ["AP8=", "gA=="])}})
        }
        "Secret" => {
            json!({"data": {"a": one_of(rng, ["AP8=", "gA=="]), one_of(rng, ["b", "c"]): ""}})
        }
        "Ingress" => {
            let backend = json!({"service": {"name": "web", "port": one_of(rng, [json!({"number": 80}), json!({"name": "web"})])}});
            let rule = |host: &str| json!({"host": host, "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}});
            json!({"spec": {"defaultBackend": backend, "rules": some(rng, ["a.example", "*.b.example", "a.example"].map(rule))}})
        }
        "Role" => {
            let rule = |resource: &str| json!({"apiGroups": [""], "resources": [resource], "verbs": ["get", "get"]});
            json!({"rules": some(rng, ["pods", "pods/log", "pods"].map(rule))})
        }
        "RoleBinding" => {
            let user = |name: &str| json!({"kind": "User", "name": name});
            let role =
                json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name});
            json!({"roleRef": role, "subjects": some(rng, ["ann", "bo", "ann"].map(user))})
        }
        _ => {
            json!({"spec": {"size": rng.u8(1..), "values": {"a": loose(rng, 2), "b": loose(rng, 2)}}})
        }
    };
    (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
    let mut labels = labels(rng);
    labels["generated"] = "true".into();
    object["metadata"] = json!({"name": name, "labels": labels, "annotations": texts(rng)});
    object
}

fn pod_spec(rng: &mut Rng) -> Value {
    let source = one_of(
        rng,
        [
            json!({"name": "tmp", "emptyDir": {}}),
            json!({"name": "tmp", "emptyDir": {"medium": "Memory"}}),
            json!({"name": "tmp", "configMap": {"name": "absent", "optional": true}}),
        ],
    );
    let mut containers = vec![container("main", rng)];
    let others = [container("logs", rng)];
    containers.extend(some(rng, others));
    let first = [container("migrate", rng), container("warm", rng)].map(|mut it| {
        it.as_object_mut()
            .expect("it was generated so")
            .remove("readinessProbe");
        it
    });
    json!({
        "nodeSelector": {"no-such": "node"}, "volumes": [source], "containers": containers,
        "initContainers": some(rng, first),
        "tolerations": some(rng, [json!({"operator": "Exists"}), json!({"key": "a", "value": "b"})]),
    })
}

fn container(name: &str, rng: &mut Rng) -> Value {
    // One container in five repeats a variable, and one in ten a port.
    let mut names = some(rng, ["A", "B", "C"]);
    names.extend(names.first().copied().filter(|_| rng.u8(..4) == 0));
    let variable = |name| match rng.u8(..4) {
        0 => json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
        _ => json!({"name": name, "value": one_of(rng, TEXTS)}),
    };
    let env: Value = names.into_iter().map(variable).collect();
    let mut ports = vec![json!({"name": "web", "containerPort": 80})];
    ports.extend((rng.u8(..10) == 0).then(|| json!({"name": "metrics", "containerPort": 80})));
    json!({
        "name": name, "image": format!("{name}:{}", rng.u8(..3)), "env": env, "ports": ports,
        "args": some(rng, ["-v", "-v", ""]),
        "readinessProbe": one_of(rng, [json!({"httpGet": {"port": "web"}}), json!({"exec": {"command": ["true"]}})]),
        "resources": one_of(rng, [json!({}), json!({"limits": {"cpu": 0.5, "memory": "1024Mi"}})]),
    })
}

fn loose(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 4 } else { 8 }) {
        0 => Value::Null,
        1 => one_of(rng, [json!({}), json!([])]),
        2 => one_of(
            rng,
            [json!(0.25), json!(9_007_199_254_740_993_i64), json!(false)],
        ),
        3 => one_of(rng, TEXTS).into(),
        4 => json!([loose(rng, depth - 1), loose(rng, depth - 1)]),
        _ => {
            let keys = some(rng, ["x", "a.b/c~d", "name"]).into_iter();
            Value::Object(
                keys.map(|key| (key.to_owned(), loose(rng, depth - 1)))
                    .collect(),
            )
        }
    }
}

fn labels(rng: &mut Rng) -> Value {
    json!({"tier": one_of(rng, ["web", "db", ""]), one_of(rng, ["a", "example.com/b"]): "1"})
}

fn texts(rng: &mut Rng) -> Value {
    json!({"kept": one_of(rng, TEXTS), one_of(rng, ["x", "y.z"]): one_of(rng, TEXTS)})
}

fn one_of<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices
        .into_iter()
        .nth(rng.usize(..N))
        .expect("it was generated so")
}

/// Most of them, in any order.
fn some<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> Vec<T> {
    let mut chosen: Vec<T> = choices.into_iter().filter(|_| rng.u8(..3) > 0).collect();
    rng.shuffle(&mut chosen);
    chosen
}
