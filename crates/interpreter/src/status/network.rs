//! The load balancer addresses of Services and Ingresses across the fleet.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::draft::Draft;
use crate::json::Json;

/// A cluster that the hub cannot reach may well serve its users, and DNS is often made from these
/// addresses. So they stay for as long as the cluster is a target.
pub(super) fn aggregate(draft: &mut Draft) {
    let mut addresses = BTreeMap::new();
    for entry in draft
        .fleet
        .present()
        .flat_map(|member| member.status().list("/loadBalancer/ingress"))
    {
        let hostname = entry.text("/hostname");
        let order = (
            hostname.is_empty(),
            hostname,
            entry.text("/ip"),
            entry.text("/ipMode"),
        );
        let (_, ports) = addresses
            .entry(order)
            .or_insert_with(|| (entry.pick(&["hostname", "ip", "ipMode"]), BTreeMap::new()));
        for port in entry.list("/ports") {
            ports
                .entry((port.count("/port"), port.text("/protocol")))
                .or_insert(port);
        }
    }
    let entries: Vec<Value> = addresses
        .into_values()
        .map(|(mut entry, ports)| {
            if !ports.is_empty() {
                entry.insert("ports".into(), ports.into_values().cloned().collect());
            }
            entry.into()
        })
        .collect();
    let mut balancer = Map::new();
    if !entries.is_empty() {
        balancer.insert("ingress".into(), entries.into());
    }
    draft.set_object("loadBalancer", balancer);
}
