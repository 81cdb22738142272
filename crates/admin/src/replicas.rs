//! The ready replicas in the status that a member reports of a copy.

use serde_json::Value;

/// `None` for a kind that does not count them. Those that do leave out a count of 0.
pub(crate) fn ready(kind: &str, status: Option<&Value>) -> Option<i64> {
    let counted = status.and_then(|status| status["readyReplicas"].as_i64());
    counted.or(matches!(kind, "Deployment" | "StatefulSet" | "ReplicaSet").then_some(0))
}
