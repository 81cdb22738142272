//! A custom kind whose schema is strict about its status.

use anyhow::Result;
use flotilla_e2e::{Fleet, eventually};
use serde_json::{Value, json};

use super::{MEMBERS, check, no_status_was_refused, object, propagate, report};

fn definition(group: &str) -> Value {
    let text = json!({"type": "string"});
    let condition =
        json!({"type": "object", "properties": {"type": text, "status": text, "message": text}});
    let status = json!({
        "type": "object", "required": ["address"],
        "properties": {"address": text, "observedGeneration": text, "conditions": {"type": "array", "items": condition}},
    });
    let schema =
        json!({"type": "object", "properties": {"spec": {"type": "object"}, "status": status}});
    let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}});
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("brokers.{group}"),
        json!({"group": group, "scope": "Namespaced", "names": {"kind": "Broker", "plural": "brokers"}, "versions": [version]}),
    )
}

#[test]
fn a_custom_status_keeps_to_its_schema_and_holds_only_once_every_cluster_says_so() -> Result<()> {
    let fleet = Fleet::shared();
    let namespace = fleet.namespace("brokers")?;
    let group = format!("{namespace}.example.com");
    let (hub, kind) = (fleet.hub().ns(&namespace), format!("brokers.{group}"));
    let members = MEMBERS.map(|member| fleet.member(member).ns(&namespace));
    for cluster in members.iter().chain([&hub]) {
        cluster.apply(&definition(&group).to_string())?;
    }
    let broker = [object(&format!("{group}/v1"), "Broker", "mail", json!({}))];
    eventually("the hub serves the kind", || {
        propagate(&hub, "PropagationPolicy", "all", &broker)
    });

    let serving = |address: &str| json!({"address": address, "observedGeneration": "1", "conditions": [{"type": "Serving", "status": "True"}]});
    report(&members[0], &kind, "mail", serving("first"))?;
    let waiting = json!({"/observedGeneration": "0", "/conditions/0/status": "Unknown", "/conditions/1/type": "Reconciling"});
    check(&hub, &kind, "mail", waiting);
    report(&members[1], &kind, "mail", serving("second"))?;
    check(&hub, &kind, "mail", json!({"": serving("first")}));
    no_status_was_refused(&hub)
}
