//! Aggregated statuses and pruned manifests against a real API server and kubectl.

use std::io::Write;
use std::process::{Command, Stdio};

use flotilla_interpreter::prune;
use flotilla_sandbox::{Options, Programs, Sandbox};
use serde_json::Value;

use crate::Situation::{self, *};
use crate::{aggregate_at, interpreter, object};

const POD: &str = "containers: [{name: c, image: i}]";
const ROLLED_OUT: &str = "observedGeneration: 1, replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2,
    currentRevision: a, updateRevision: a, desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberReady: 2, numberAvailable: 2";

struct Hub(Sandbox);

impl Hub {
    fn kubectl(&self, arguments: &str, input: &Value) -> String {
        let mut kubectl = Command::new(&self.0.programs().kubectl)
            .env("GOGC", "off")
            .arg("--kubeconfig")
            .arg(self.0.hub().kubeconfig())
            .arg("--cache-dir")
            .arg(self.0.dir().join("kubectl"))
            .args(arguments.split(' '))
            .args(["-f", "-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .expect("kubectl starts");
        write!(kubectl.stdin.take().expect("a pipe"), "{input}").expect("kubectl reads");
        let output = kubectl.wait_with_output().expect("kubectl ends");
        assert!(
            output.status.success(),
            "kubectl {arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    fn write(&self, verb: &str, object: &Value) -> Value {
        let stored = self.kubectl(
            &format!("{verb} --validate=false --show-managed-fields -o json"),
            object,
        );
        serde_json::from_str(&stored).expect("kubectl prints JSON")
    }

    /// Creates a template, and a second object from its pruned form, which fails if that still
    /// holds what the server generated or allocated.
    fn create(&self, kind: &str, spec: &str) -> Value {
        let template = self.write(
            "create",
            &object(
                kind,
                &format!("metadata: {{name: web, namespace: default}}, spec: {{{spec}}}"),
            ),
        );
        let mut manifest = template.clone();
        prune(&mut manifest);
        manifest["metadata"]["name"] = "copy".into();
        self.write("apply --server-side", &manifest);
        template
    }

    /// Stores the aggregate of two clusters' statuses, and checks that no second write is due.
    fn report(&self, template: &mut Value, reports: [(Situation, &str); 2]) {
        let kind = template["kind"].as_str().expect("a kind").to_owned();
        let fields = |status| {
            format!(
                "metadata: {{generation: 1}}, spec: {{replicas: 2, type: LoadBalancer}}, status: {{{status}}}"
            )
        };
        let copies = reports.map(|(situation, status)| (situation, object(&kind, &fields(status))));
        let aggregate = |second, template: &Value| {
            aggregate_at(second, &interpreter(&kind), template, &copies, true)
        };
        template["status"] = aggregate(0, template).expect("a status");
        *template = self.write("replace --subresource=status", template);
        if let Some(again) = aggregate(60, template) {
            assert_eq!(again, template["status"], "{kind}");
        }
    }
}

#[tokio::test]
async fn the_api_server_accepts_statuses_and_manifests() {
    let dir = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::start(
        &Options::new(dir.path().join("fleet"), 0),
        &Programs::find().unwrap(),
    )
    .await;
    let hub = Hub(sandbox.unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| rollouts(&hub));
        scope.spawn(|| jobs(&hub));
        scope.spawn(|| pods(&hub));
        others(&hub);
    });
}

fn workload() -> String {
    format!(
        "selector: {{matchLabels: {{a: b}}}}, template: {{metadata: {{labels: {{a: b}}}}, spec: {{{POD}}}}}"
    )
}

fn rollouts(hub: &Hub) {
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        let mut template = hub.create(kind, &format!("replicas: 4, {}", workload()));
        for situation in [Stale, Lost, Good] {
            hub.report(&mut template, [(Good, ROLLED_OUT), (situation, ROLLED_OUT)]);
            let judged = hub.kubectl("rollout status --watch=false", &template);
            assert_eq!(
                judged.contains("Waiting"),
                situation != Good,
                "{kind} {situation:?}: {judged}"
            );
        }
    }
}

fn jobs(hub: &Hub) {
    let start = "startTime: '2026-01-01T00:00:00Z'";
    let running = format!("{start}, active: 1, ready: 1, failed: 2");
    let complete = format!(
        "{start}, succeeded: 1, completionTime: '2026-01-01T01:00:00Z', conditions: [{{type: Complete, status: 'True'}}]"
    );
    let failed = "failed: 1, conditions: [{type: Failed, status: 'True'}]";
    for last in [complete.as_str(), failed] {
        let mut job = hub.create(
            "Job",
            &format!("template: {{spec: {{restartPolicy: Never, {POD}}}}}"),
        );
        hub.report(&mut job, [(Good, &running), (Good, "")]);
        hub.report(&mut job, [(Good, last), (Good, &running)]);
        hub.report(&mut job, [(Good, &complete), (Lost, &running)]);
        hub.report(&mut job, [(Good, &complete), (Good, last)]);
        assert!(interpreter("Job").is_finished(&job));
        for name in ["web", "copy"] {
            job["metadata"]["name"] = name.into();
            hub.kubectl("delete --wait=false", &job);
        }
    }
}

fn pods(hub: &Hub) {
    let status = |phase: &str, state: &str| {
        format!(
            "phase: {phase}, containerStatuses: [{{name: c, image: i, state: {{{state}}}}}],
            conditions: [{{type: PodScheduled, status: 'True'}}, {{type: Ready, status: 'False'}}]"
        )
    };
    let (running, done) = (
        status("Running", "running: {}"),
        status("Succeeded", "terminated: {exitCode: 0}"),
    );
    let mut pod = hub.create("Pod", &format!("restartPolicy: Never, {POD}"));
    for reports in [[done.as_str(), ""], [&done, &running], [&done, &done]] {
        hub.report(&mut pod, reports.map(|status| (Good, status)));
    }
    assert!(interpreter("Pod").is_finished(&pod));
}

fn others(hub: &Hub) {
    let storage = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}";
    for (kind, spec, status) in [
        ("ReplicaSet", workload().as_str(), ROLLED_OUT),
        (
            "Service",
            "type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]",
            "loadBalancer: {ingress: [{ip: 192.0.2.1, ipMode: VIP}]}",
        ),
        (
            "ReplicationController",
            &format!("template: {{metadata: {{labels: {{a: b}}}}, spec: {{{POD}}}}}"),
            "observedGeneration: 1, conditions: [{type: ReplicaFailure, status: 'True'}]",
        ),
        (
            "PersistentVolumeClaim",
            storage,
            "phase: Bound, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce]",
        ),
        (
            "PodDisruptionBudget",
            "minAvailable: 1",
            "observedGeneration: 1, currentHealthy: 1",
        ),
        (
            "HorizontalPodAutoscaler",
            "maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}",
            "desiredReplicas: 1, conditions: [{type: AbleToScale, status: 'True'}]",
        ),
    ] {
        let mut template = hub.create(kind, spec);
        for situation in [Stale, Lost, Good] {
            hub.report(&mut template, [(Good, status), (situation, status)]);
        }
    }
}
