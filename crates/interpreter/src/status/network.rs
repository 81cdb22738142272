//! The load balancer addresses of Services and Ingresses across the fleet.

use std::collections::BTreeMap;

use serde_json::Map;

use super::builder::StatusBuilder;
use crate::json::Json;

/// A cluster that the hub cannot reach may well serve its users, and DNS is often made from these
/// addresses. So they stay for as long as the cluster is a target.
pub(super) fn aggregate(status: &mut StatusBuilder) {
    let members = status.fleet.present();
    let mut addresses = BTreeMap::new();
    for entry in members.flat_map(|member| member.status().list("/loadBalancer/ingress")) {
        let address = ["/hostname", "/ip", "/ipMode"].map(|field| entry.text(field));
        let hostnames_first = (address[0].is_empty(), address);
        let (_, ports) = addresses
            .entry(hostnames_first)
            .or_insert_with(|| (entry.pick(&["hostname", "ip", "ipMode"]), BTreeMap::new()));
        for port in entry.list("/ports") {
            let key = (port.count("/port"), port.text("/protocol"));
            ports.entry(key).or_insert(port);
        }
    }
    let mut entries = Vec::new();
    for (mut entry, ports) in addresses.into_values() {
        if !ports.is_empty() {
            entry.insert("ports".into(), ports.into_values().cloned().collect());
        }
        entries.push(entry);
    }
    let ingress = (!entries.is_empty()).then(|| ("ingress".into(), entries.into()));
    status.set_object("loadBalancer", Map::from_iter(ingress));
}
