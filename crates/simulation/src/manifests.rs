//! What the user writes.

use flotilla_runtime::Kind;
use serde_json::{Value, json};

use crate::objects::NAME;
use crate::sabotage::Sabotage;
use crate::setup::{CLUSTERS, Claims, Setup, Stages, Weights, Workload};

pub(crate) const IMAGE: &str = "/spec/template/spec/containers/0/image";
/// The pods of an image that begins like this never start.
pub(crate) const BAD: &str = "bad:";
pub(crate) const TAINT: &str = "evict";
pub(crate) const CLUSTER_LABEL: &str = "shop";
/// A label that the template has at times.
pub(crate) const OPTIONAL_LABEL: &str = "optional";
/// An annotation that someone in a member adds.
pub(crate) const THEIR_ANNOTATION: &str = "mesh.example.com/injected";
/// Someone else's finalizer.
pub(crate) const HOLD: &str = "example.com/hold";

pub(crate) fn replicas(workload: &Value) -> i64 {
    workload["spec"]["replicas"].as_i64().unwrap_or_default()
}

pub(crate) fn has_a_bad_image(workload: &Value) -> bool {
    let image = workload.pointer(IMAGE).and_then(Value::as_str);
    image.is_some_and(|image| image.starts_with(BAD))
}

pub(crate) fn is_complete(job_status: &Value) -> bool {
    let mut conditions = job_status["conditions"].as_array().into_iter().flatten();
    conditions.any(|it| it["type"] == "Complete" && it["status"] == "True")
}

/// A workload of two replicas with nothing special.
pub(crate) fn small_workload(version: u64) -> Value {
    let container = json!({"name": "app", "image": format!("app:{version}")});
    json!({"spec": {"replicas": 2, "template": {"spec": {"containers": [container]}}}})
}

pub(crate) fn job(version: u64) -> Value {
    let template = small_workload(version)["spec"]["template"].take();
    json!({"spec": {"parallelism": 1, "completions": 1, "template": template}})
}

pub(crate) fn web(setup: &Setup, version: u64) -> Value {
    let mut web = small_workload(version);
    let spec = &mut web["spec"];
    spec["replicas"] = if setup.is_single { 1 } else { 4 }.into();
    if setup.has_dependency {
        let container = &mut spec["template"]["spec"]["containers"][0];
        container["envFrom"] = json!([{"configMapRef": {"name": NAME}}]);
    }
    if setup.breaks_first && setup.workload == Workload::Deployment {
        spec["strategy"] = json!({"type": "Recreate"});
    }
    let (when_scaled, when_deleted) = match setup.claims {
        Claims::None | Claims::Owned => return web,
        Claims::Retained => ("Retain", "Retain"),
        Claims::DeletedWhenScaled => ("Delete", "Retain"),
        Claims::DeletedWithThePod => ("Delete", "Delete"),
    };
    spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}}]);
    spec["persistentVolumeClaimRetentionPolicy"] =
        json!({"whenScaled": when_scaled, "whenDeleted": when_deleted});
    web
}

pub(crate) fn selector(kind: &Kind) -> Value {
    json!([{"apiVersion": kind.api_version(), "kind": kind.name()}])
}

/// The spec of the policy of `web`, without stages.
pub(crate) fn policy(setup: &Setup, kind: &Kind, weights: Weights, sabotage: Sabotage) -> Value {
    let chosen = || CLUSTERS.iter().zip(weights).filter(|it| it.1 > 0);
    let names: Vec<&str> = chosen().map(|(name, _)| *name).chain(["typo"]).collect();
    let rule =
        |(name, weight)| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight});
    let rules: Value = chosen().map(rule).collect();
    let division = json!({"replicaSchedulingType": "Divided", "weightPreference": {"staticWeightList": rules}});
    let mut spec = json!({
        "resourceSelectors": selector(kind),
        "placement": {"clusterAffinity": {"clusterNames": names}, "replicaScheduling": division},
        "propagateDeps": true,
        "conflictResolution": "Overwrite",
        "flotilla": {"onRecreate": if setup.adopts { "Adopt" } else { "Replace" }},
    });
    spec["resourceSelectors"][0]["name"] = NAME.into();
    if setup.asks_for_moves {
        spec["flotilla"]["move"] = match setup.breaks_first {
            true => "BreakBeforeMake".into(),
            false => "MakeBeforeBreak".into(),
        };
    }
    if setup.fails_over && sabotage != Sabotage::NoFailover {
        spec["failover"] = json!({"cluster": {"purgeMode": "Gracefully"}});
        spec["flotilla"]["failbackAfterSeconds"] = 30.into();
        spec["placement"]["clusterTolerations"] = json!([
            {"key": "cluster.karmada.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 20},
        ]);
    }
    spec
}

/// A policy's `rollout`.
pub(crate) fn rollout(stages: Stages, sabotage: Sabotage) -> Value {
    let soak = if sabotage == Sabotage::NoSoak {
        0
    } else {
        stages.soak_seconds
    };
    let canary = json!({"name": "canary", "targetCluster": {"clusterNames": [CLUSTERS[0]]}, "soakSeconds": soak});
    let main = json!({
        "name": "main",
        "maxConcurrent": if sabotage == Sabotage::NoLimit { 2 } else { 1 },
        "approval": if stages.is_manual { "Manual" } else { "Automatic" },
    });
    let on_failure = if stages.rolls_back {
        "Rollback"
    } else {
        "Halt"
    };
    json!({"stages": [canary, main], "progressDeadlineSeconds": 45, "onFailure": on_failure})
}

/// A policy that copies all of a kind to some clusters, and that no taint concerns.
pub(crate) fn duplicating_policy(kind: &Kind, affinity: Value) -> Value {
    let tolerations = json!([{"key": TAINT, "operator": "Exists"}]);
    let placement = json!({"clusterAffinity": affinity, "clusterTolerations": tolerations});
    json!({"spec": {"resourceSelectors": selector(kind), "placement": placement}})
}

pub(crate) fn label_override(kind: &Kind, value: &str) -> Value {
    let labels = json!([{"operator": "add", "value": {"overridden": value}}]);
    let rules = json!([{"overriders": {"labelsOverrider": labels}}]);
    json!({"resourceSelectors": selector(kind), "overrideRules": rules})
}

/// The CustomResourceDefinition of a scripted kind. It has no `scale` subresource.
pub(crate) fn definition(kind: &Kind) -> Value {
    let version =
        json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}});
    let names = json!({"kind": kind.name(), "plural": kind.plural()});
    json!({"spec": {"group": kind.group(), "names": names, "scope": "Namespaced", "versions": [version]}})
}

pub(crate) fn scripts(kind: &Kind) -> Value {
    let lua = |source: &str| json!({"luaScript": source});
    let customizations = json!({
        "replicaResource": lua("function GetReplicas(it) return it.spec.replicas, nil end"),
        "replicaRevision": lua("function ReviseReplica(it, n) it.spec.replicas = n return it end"),
        "healthInterpretation": lua("
            function InterpretHealth(it)
              return it.status ~= nil and it.status.observedGeneration == it.metadata.generation
                and it.status.readyReplicas >= it.spec.replicas
            end"),
        "statusAggregation": lua("
            function AggregateStatus(it, items)
              local ready = 0
              for _, item in ipairs(items or {}) do
                ready = ready + (item.status and item.status.readyReplicas or 0)
              end
              it.status = {readyReplicas = ready, observedGeneration = it.metadata.generation}
              return it
            end"),
    });
    let target = json!({"apiVersion": kind.api_version(), "kind": kind.name()});
    json!({"spec": {"target": target, "customizations": customizations}})
}
