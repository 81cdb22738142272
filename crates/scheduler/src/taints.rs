//! Whether a cluster is fit to take something new, going by its readiness and its taints.

use flotilla_api::{BindingSpec, Cluster, Taint, TaintEffect, Toleration, conditions};

use crate::rejection::Rejection;

pub(crate) fn tolerations(spec: &BindingSpec) -> &[Toleration] {
    (spec.placement.as_ref()).map_or(&[], |it| &it.cluster_tolerations)
}

pub(crate) fn toleration_of<'a>(all: &'a [Toleration], taint: &Taint) -> Option<&'a Toleration> {
    all.iter().find(|toleration| toleration.tolerates(taint))
}

/// A toleration with a time limit lets a copy stay, but invites none that would be evicted again.
pub(crate) fn repels(tolerations: &[Toleration], taint: &Taint) -> bool {
    match (taint.effect, toleration_of(tolerations, taint)) {
        (TaintEffect::NoSchedule | TaintEffect::NoExecute, None) => true,
        (TaintEffect::NoExecute, Some(toleration)) => toleration.toleration_seconds.is_some(),
        _ => false,
    }
}

/// `None` if the cluster is Ready, and none of its taints repels the binding.
pub(crate) fn rejection(spec: &BindingSpec, cluster: &Cluster) -> Option<Rejection> {
    if !cluster.is_ready() {
        return Some(Rejection::NotReady);
    }
    let mut taints = cluster.spec.taints.iter();
    let Taint { key, effect, .. } = taints.find(|it| repels(tolerations(spec), it))?;
    Some(Rejection::Taint(format!("{key}:{effect:?}")))
}

/// Whether a cluster has been probed, and is not Ready.
pub(crate) fn is_down(cluster: &Cluster) -> bool {
    conditions::find(cluster.conditions(), conditions::READY).is_some_and(|it| it.status != "True")
}
