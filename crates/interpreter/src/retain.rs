//! What a member adds to lists that server-side apply can only replace whole.

use serde_json::Value;

use crate::json::Json;
use crate::kind::Kind;

/// Names the pull secrets that came from the member. Once we have applied the united list, nothing
/// else tells them from those that were dropped from the template.
const MEMBER_PULL_SECRETS: &str = "flotilla.dev/member-pull-secrets";

pub(crate) fn applies(kind: Kind, desired: &Value) -> bool {
    match kind {
        Kind::ServiceAccount => desired["imagePullSecrets"].is_array(),
        Kind::Pod => desired.at("/spec/tolerations").is_array(),
        _ => false,
    }
}

pub(crate) fn retain(kind: Kind, desired: &mut Value, live: &Value) {
    match kind {
        _ if !applies(kind, desired) => {}
        Kind::ServiceAccount => pull_secrets(desired, live),
        Kind::Pod => tolerations(desired, live),
        _ => {}
    }
}

fn pull_secrets(desired: &mut Value, live: &Value) {
    let we_wrote_it = live.list("/metadata/managedFields").iter().any(|manager| {
        (manager["operation"] == "Apply" || manager["manager"] == "flotilla")
            && manager["fieldsV1"].get("f:imagePullSecrets").is_some()
    });
    let recorded = live.at("/metadata/annotations")[MEMBER_PULL_SECRETS].text("");
    let ours = desired.list("/imagePullSecrets");
    let theirs: Vec<&Value> = (live.list("/imagePullSecrets").iter())
        .filter(|secret| !ours.contains(secret))
        .filter(|secret| !we_wrote_it || recorded.split(',').any(|name| secret["name"] == name))
        .collect();
    if theirs.is_empty() {
        return;
    }
    let names: Vec<&str> = theirs.iter().map(|secret| secret.text("/name")).collect();
    let united = ours.iter().chain(theirs).cloned().collect();
    desired.put(&["imagePullSecrets"], united);
    let record = ["metadata", "annotations", MEMBER_PULL_SECRETS];
    desired.put(&record, names.join(",").into());
}

/// Admission adds tolerations to a Pod, and an update that lacks any of them is refused.
fn tolerations(desired: &mut Value, live: &Value) {
    let identity = |toleration: &Value| toleration.pick(&["key", "operator", "value", "effect"]);
    let ours = desired.list("/spec/tolerations");
    let theirs = live
        .list("/spec/tolerations")
        .iter()
        .filter(|theirs| ours.iter().all(|ours| identity(ours) != identity(theirs)));
    let united = ours.iter().chain(theirs).cloned().collect();
    desired.put(&["spec", "tolerations"], united);
}
