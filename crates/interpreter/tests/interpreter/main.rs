//! The interpreter through its public API, on objects written in YAML.

mod aggregation;
mod api_server;
mod built_in;
mod json_path;
mod pruning;
mod readers;
mod scripts;

use flotilla_api::{AggregatedStatus, Definition, KindRules, ScalePaths};
use flotilla_interpreter::{Fleet, Interpreter, Member};
use serde_json::Value;

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(&text.replace('\n', " ")).unwrap_or_else(|error| panic!("{error}"))
}

/// An object of this kind, with the fields of a YAML flow mapping.
fn object(kind: &str, fields: &str) -> Value {
    let mut object = yaml(&format!("{{{fields}}}"));
    object["kind"] = kind.into();
    object["apiVersion"] = match kind {
        "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" => "apps/v1",
        "Job" | "CronJob" => "batch/v1",
        "Ingress" => "networking.k8s.io/v1",
        "PodDisruptionBudget" => "policy/v1",
        "HorizontalPodAutoscaler" => "autoscaling/v2",
        "ClusterRole" => "rbac.authorization.k8s.io/v1",
        "ServiceImport" => "multicluster.x-k8s.io/v1alpha1",
        "Widget" => "example.com/v1",
        _ => "v1",
    }
    .into();
    object
}

/// A Widget is a custom kind with scale and status subresources.
fn rules(kind: &str) -> KindRules {
    let scale = ScalePaths {
        spec_replicas: ".spec.pool.size".into(),
        status_replicas: ".status.size".into(),
    };
    KindRules {
        api_version: object(kind, "")["apiVersion"]
            .as_str()
            .expect("it is set")
            .into(),
        kind: kind.into(),
        scripts: Vec::new(),
        definition: (kind == "Widget").then(|| Definition {
            scale: Some(scale),
            has_status: true,
            required_status: vec!["endpoint".into()],
            takes_conditions: true,
            ..Default::default()
        }),
    }
}

fn interpreter(kind: &str) -> Interpreter {
    Interpreter::new(rules(kind))
}

/// How a cluster's report stands.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Situation {
    Good,
    Lost,
    Stale,
    Leaving,
    LostAndLeaving,
}

/// A fleet with no member yet, over which a template is divided.
fn fleet_at(second: i64) -> Fleet<'static> {
    Fleet {
        members: &[],
        settled: true,
        divided: true,
        stages: flotilla_interpreter::Stages::Done,
        obstacle: None,
        now: jiff::Timestamp::from_second(1_800_000_000 + second).expect("a valid time"),
    }
}

fn aggregate_at(
    second: i64,
    interpreter: &Interpreter,
    template: &Value,
    copies: &[(Situation, Value)],
    settled: bool,
) -> Option<Value> {
    let fleet = fleet_at(second);
    aggregate_in(Fleet { settled, ..fleet }, interpreter, template, copies)
}

/// Reflects each copy, in clusters named `c0`, `c1` and so on, and aggregates the reports.
fn aggregate_in(
    fleet: Fleet,
    interpreter: &Interpreter,
    template: &Value,
    copies: &[(Situation, Value)],
) -> Option<Value> {
    use Situation::*;
    let report = |(index, (_, copy)): (usize, &(Situation, Value))| AggregatedStatus {
        cluster_name: format!("c{index}"),
        status: interpreter.reflect_status(copy).expect("it is reflected"),
        applied: true,
        ..Default::default()
    };
    let items: Vec<_> = copies.iter().enumerate().map(report).collect();
    let members: Vec<_> = items
        .iter()
        .zip(copies)
        .map(|(item, (situation, _))| Member {
            item,
            current: *situation != Stale,
            ready: !matches!(situation, Lost | LostAndLeaving),
            target: !matches!(situation, Leaving | LostAndLeaving),
            share: None,
        })
        .collect();
    let members = members.as_slice();
    interpreter
        .aggregate_status(template, &Fleet { members, ..fleet })
        .expect("it is aggregated")
}
