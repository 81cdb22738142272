//! Workload affinity: where the other workloads of a binding's groups let it go.

use flotilla_api::{ResourceBinding, Taint, TaintEffect, WorkloadAffinityGroups};

use crate::context::Context;
use crate::rejection::Rejection;
use crate::{spec, taints};

/// The other bindings of the workload's groups, each with its clusters in ascending order.
#[derive(Default)]
pub(super) struct Peers<'a> {
    affine: Vec<(&'a str, Vec<usize>)>,
    anti_affine: Vec<(&'a str, Vec<usize>)>,
}

impl<'a> Peers<'a> {
    pub(super) fn new(cx: &Context<'a>) -> Self {
        let mut peers = Self::default();
        let Some(ours) = &cx.spec.workload_affinity_groups else {
            return peers;
        };
        let all = cx.inputs.peers.iter();
        for peer in all.filter(|peer| !peer.is_terminating()) {
            let shares_group = |group: fn(&WorkloadAffinityGroups) -> &String| {
                let theirs = peer.spec.workload_affinity_groups.as_ref();
                !group(ours).is_empty() && theirs.map(group) == Some(group(ours))
            };
            let name = peer.metadata.name.as_deref().unwrap_or_default();
            let targets = peer.spec.clusters.iter();
            let mut clusters: Vec<_> = targets.filter_map(|it| cx.find(&it.name)).collect();
            clusters.sort_unstable();
            // A peer is no obstacle where it may not stay, or two could never swap clusters.
            clusters.retain(|it| peer.spec.allows(cx.clusters[*it]));
            if shares_group(|groups| &groups.anti_affinity_group) {
                peers.anti_affine.push((name, clusters.clone()));
            }
            // The members of a group must not hold each other in a cluster that all have to leave.
            clusters.retain(|cluster| !is_leaving(cx, peer, *cluster));
            if shares_group(|groups| &groups.affinity_group) && !clusters.is_empty() {
                peers.affine.push((name, clusters));
            }
        }
        peers
    }

    pub(super) fn rejection(&self, cluster: usize) -> Option<Rejection> {
        let is_there = |peer: &&(&str, Vec<usize>)| peer.1.binary_search(&cluster).is_ok();
        if let Some((name, _)) = self.affine.iter().find(|peer| !is_there(peer)) {
            return Some(Rejection::AwayFromPeer((*name).to_owned()));
        }
        let (name, _) = self.anti_affine.iter().find(is_there)?;
        Some(Rejection::TakenByPeer((*name).to_owned()))
    }
}

fn is_leaving(cx: &Context, peer: &ResourceBinding, index: usize) -> bool {
    let (cluster, tolerations) = (cx.clusters[index], taints::tolerations(&peer.spec));
    let evicts =
        |it: &Taint| it.effect == TaintEffect::NoExecute && taints::repels(tolerations, it);
    cx.is_terminating(index)
        || (spec::has_cluster_failover(&peer.spec) && !cluster.is_ready())
        || cluster.spec.taints.iter().any(evicts)
}
