//! What a manifest tells of the data that its copy keeps. Only the member knows the rest.

use flotilla_api::{DataReport, ObjectId, Work};
use serde_json::Value;

use crate::json::Json;
use crate::kind::Kind;

/// The group and name of each kind for which [`holds_data`] is true.
pub const DATA_KINDS: [(&str, &str); 4] = [
    ("", "PersistentVolumeClaim"),
    ("", "PersistentVolume"),
    ("", "Namespace"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
];

/// Whether deleting the object destroys data that its template cannot bring back.
pub fn holds_data(id: &ObjectId) -> bool {
    DATA_KINDS.iter().any(|(group, kind)| id.is(group, kind))
}

/// Whether Kubernetes runs pods for an object of this kind, or it is one.
pub fn runs_pods(id: &ObjectId) -> bool {
    use Kind::{CronJob, DaemonSet, Deployment, Job, Pod, ReplicaSet, StatefulSet};
    matches!(
        Kind::new(&id.group, &id.kind),
        Deployment | ReplicaSet | StatefulSet | DaemonSet | Job | CronJob | Pod
    )
}

/// Whether the workload's pods keep data in a PersistentVolumeClaim that outlives them.
pub fn mounts_claim(template: &Value) -> bool {
    !template.list("/spec/volumeClaimTemplates").is_empty()
        || shared_claims(template).next().is_some()
}

/// Whether a copy may be where an application keeps its state, so that it must not start
/// elsewhere, or shrink, before its member has been asked. An operator may do anything.
pub fn may_hold_data(work: &Work) -> bool {
    work.origin()
        .is_some_and(|origin| origin.template.is_custom())
        || work.spec.workload.manifests.iter().any(mounts_claim)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimOutcome {
    Deleted,
    LeftBehind,
}

/// What becomes of a claim of the workload's namespace when the workload shrinks to `replicas` or,
/// given none, is deleted. `None` if it does not use the claim, or goes on using it.
pub fn claim_outcome(workload: &Value, replicas: Option<i32>, claim: &str) -> Option<ClaimOutcome> {
    let first_to_go = first_ordinal(workload).saturating_add(replicas.unwrap_or(0).into());
    if ordinals_of(workload, claim).any(|it| it >= first_to_go) {
        return Some(outcome_of_own_claims(workload, replicas));
    }
    (stops(replicas) && shared_claims(workload).any(|name| name == claim))
        .then_some(ClaimOutcome::LeftBehind)
}

/// The same for a StatefulSet that is to run `replicas` pods, numbered from `first`.
pub fn claim_outcome_of_renumbering(
    set: &Value,
    (first, replicas): (i64, i32),
    claim: &str,
) -> Option<ClaimOutcome> {
    let staying = first..first.saturating_add(replicas.into());
    ordinals_of(set, claim)
        .any(|it| it >= first_ordinal(set) && !staying.contains(&it))
        .then(|| outcome_of_own_claims(set, Some(replicas)))
}

/// The number of a StatefulSet's first pod. 0 for any other workload.
pub fn first_ordinal(workload: &Value) -> i64 {
    workload.at("/spec/ordinals/start").as_i64().unwrap_or(0)
}

/// The numbers of the StatefulSet's pods that would have a claim of this name.
fn ordinals_of(set: &Value, claim: &str) -> impl Iterator<Item = i64> {
    let templates = set.list("/spec/volumeClaimTemplates").iter();
    templates.filter_map(move |template| {
        let [volume, set] = [template, set].map(|it| it.text("/metadata/name"));
        let ordinal = claim.strip_prefix(&format!("{volume}-{set}-"))?;
        ordinal.parse().ok()
    })
}

/// What a member that cannot be asked would most likely answer.
pub fn expected_data(workload: &Value, replicas: Option<i32>) -> DataReport {
    let mut report = DataReport::default();
    let shared = shared_claims(workload).filter(|_| stops(replicas));
    let named = shared.map(|name| format!("PersistentVolumeClaim {name}"));
    report.left = named.collect();
    if !workload.list("/spec/volumeClaimTemplates").is_empty() {
        let list = match outcome_of_own_claims(workload, replicas) {
            ClaimOutcome::Deleted => &mut report.lost,
            ClaimOutcome::LeftBehind => &mut report.left,
        };
        list.names.insert(0, "the claims of its pods".to_owned());
    }
    report
}

fn stops(replicas: Option<i32>) -> bool {
    replicas.is_none_or(|replicas| replicas == 0)
}

fn outcome_of_own_claims(set: &Value, replicas: Option<i32>) -> ClaimOutcome {
    let policy = set.at("/spec/persistentVolumeClaimRetentionPolicy");
    match policy.text(replicas.map_or("/whenDeleted", |_| "/whenScaled")) {
        "Delete" => ClaimOutcome::Deleted,
        _ => ClaimOutcome::LeftBehind,
    }
}

/// The claims that all of a workload's pods mount.
fn shared_claims(workload: &Value) -> impl Iterator<Item = &str> {
    let pod = Kind::of(workload).pod_spec(workload);
    let volumes = pod.into_iter().flat_map(|pod| pod.list("/volumes"));
    volumes.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::ClaimOutcome::{Deleted, LeftBehind};
    use super::*;

    #[test]
    fn a_claim_is_affected_only_if_the_pods_that_use_it_stop() {
        let volume = json!({"persistentVolumeClaim": {"claimName": "shared"}});
        let set = json!({
            "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"},
            "spec": {
                "ordinals": {"start": 10},
                "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
                "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
                "template": {"spec": {"volumes": [volume]}},
            },
        });
        for (replicas, claim, expected) in [
            (None, "data-db-10", Some(LeftBehind)),
            (Some(1), "data-db-10", None),
            (Some(1), "data-db-11", Some(Deleted)),
            (None, "data-db-other-11", None),
            (Some(1), "shared", None),
            (Some(0), "shared", Some(LeftBehind)),
            (None, "shared", Some(LeftBehind)),
        ] {
            let found = claim_outcome(&set, replicas, claim);
            assert_eq!(found, expected, "{claim} at {replicas:?}");
        }
        for (claim, expected) in [
            ("data-db-9", None),
            ("data-db-10", Some(Deleted)),
            ("data-db-11", None),
        ] {
            let found = claim_outcome_of_renumbering(&set, (11, 2), claim);
            assert_eq!(found, expected, "{claim}");
        }
    }
}
