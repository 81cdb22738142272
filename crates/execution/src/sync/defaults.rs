//! The fields of a manifest that the hub may have filled in, and that a member need not know.

use flotilla_api::{HubDefaults, Work, group_of};
use serde_json::{Value, json};

/// Those that the Work names, and those of a built-in kind.
pub(super) fn of(work: &Work, manifest: &Value) -> HubDefaults {
    let mut defaults = work.hub_defaults();
    defaults.unsure.extend(built_in(manifest));
    defaults
}

/// The defaults of the fields that built-in kinds have gained since Kubernetes 1.20.
pub(crate) fn built_in(manifest: &Value) -> Vec<String> {
    let group = group_of(manifest["apiVersion"].as_str().unwrap_or_default());
    let defaults = match (group, manifest["kind"].as_str()) {
        ("", Some("Service")) => vec![
            ("/spec/allocateLoadBalancerNodePorts", json!(true)),
            ("/spec/internalTrafficPolicy", json!("Cluster")),
        ],
        ("apps", Some("StatefulSet")) => vec![
            (
                "/spec/persistentVolumeClaimRetentionPolicy",
                json!({"whenDeleted": "Retain", "whenScaled": "Retain"}),
            ),
            (
                "/spec/updateStrategy/rollingUpdate/maxUnavailable",
                json!(1),
            ),
        ],
        ("batch", Some("Job")) => vec![
            ("/spec/completionMode", json!("NonIndexed")),
            ("/spec/suspend", json!(false)),
            (
                "/spec/podReplacementPolicy",
                match manifest["spec"]["podFailurePolicy"] {
                    Value::Null => json!("TerminatingOrFailed"),
                    _ => json!("Failed"),
                },
            ),
        ],
        _ => Vec::new(),
    };
    let present = (defaults.into_iter()).filter(|(at, value)| manifest.pointer(at) == Some(value));
    present.map(|(pointer, _)| pointer.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_field_of_a_built_in_kind_may_be_left_out_only_at_its_default() {
        let job = |policy: &str| json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"podReplacementPolicy": policy}});
        assert_eq!(
            built_in(&job("TerminatingOrFailed")),
            ["/spec/podReplacementPolicy"]
        );
        assert!(built_in(&job("Failed")).is_empty());
    }
}
