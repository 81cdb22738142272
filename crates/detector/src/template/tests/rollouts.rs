//! What a binding asks of the clusters after its rollout has failed.

use serde_json::{Value, json};

use super::bound;
use crate::testing::*;

fn requesting(cpu: &str) -> Value {
    let container = json!({"name": "app", "resources": {"requests": {"cpu": cpu}}});
    json!({"spec": {"template": {"spec": {"containers": [container]}}}})
}

#[test]
fn shares_are_planned_by_the_last_good_revision_while_a_rollout_has_failed() {
    let (mut hub, web, _) = bound(json!({
        "placement": {"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}},
        "flotilla": {"rollout": {"onFailure": "Halt"}},
    }));
    hub.edit(&web, requesting("64"));
    for (cluster, revision, cpu, rules) in [
        ("canary", "bad", "64", ""),
        ("large", "good", "4", "overridden"),
        ("one", "good", "1", ""),
    ] {
        let spec = json!({
            "workload": {"manifests": [merged(web.clone(), requesting(cpu))]},
            "flotilla": {"staged": {"revision": revision}, "rules": rules},
        });
        hub.put(merged(work(&web, cluster, 1), json!({"spec": spec})));
    }
    for (phase, stable, expected) in [
        ("Halted", "good", "1"),
        ("Progressing", "good", "64"),
        ("RolledBack", "good", "1"),
        ("RolledBack", "nowhere", "64"),
    ] {
        let rollout = json!({
            "phase": phase, "message": "", "summary": "", "revision": "bad", "number": 2,
            "stableRevision": stable, "template": {"content": ""},
        });
        hub.edit_binding(&web, json!({"status": {"rollout": rollout}}));
        hub.settle(&web);
        let spec = hub.binding(&web)["spec"].take();
        let cpu = &spec["replicaRequirements"]["resourceRequest"]["cpu"];
        assert_eq!(cpu, expected, "{phase} at {stable}");
        assert_eq!(spec["replicas"], 2);
    }
}
