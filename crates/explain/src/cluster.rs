//! Whether a member can take work, and what it has to offer.

use flotilla_api::conditions::{
    self, COMPLETE_API_ENABLEMENTS, DELETIONS_HELD, HUB_BEHIND, NO_RESTORE_PROTECTION, READY,
    STRAYS, WRITES_REFUSED,
};
use flotilla_api::{Cluster, SyncMode, quantity};
use flotilla_runtime::{Read, Site, Target, Typed};
use k8s_openapi::api::core::v1::Namespace;

use crate::Verdict::{Degraded, Stalled};
use crate::draft::{Draft, UNDER_WAY};
use crate::observed::Reader;
use crate::text::span;
use crate::{Error, Fact, liveness};

pub(crate) fn explain(subject: &Target, reader: &Reader<'_>) -> Result<Draft, Error> {
    liveness::leases(reader);
    let cluster = reader.subject(subject)?.typed::<Cluster>()?;
    let probe = (cluster.spec.sync_mode == SyncMode::Push).then(|| {
        let site = Site::member(cluster.name());
        reader.ask(Read::Get(Target::new(
            site,
            Namespace::kind_in(""),
            "",
            "kube-system",
        )))
    });
    reader.wait()?;

    let mut draft = Draft::new(subject, reader.now());
    draft.date(&cluster.metadata);
    findings(&cluster, &mut draft);
    let reach = match probe {
        None => "Pull; only its agent reaches it".to_owned(),
        Some(Ok(_)) => "Push; it answers from here, with the hub's credentials".to_owned(),
        Some(Err(why)) => format!("Push; its state from here is unknown: {why}"),
    };
    draft.told.facts.push(Fact::new("Mode", reach));
    draft.told.facts.extend(facts(&cluster));
    Ok(draft)
}

fn findings(cluster: &Cluster, draft: &mut Draft) {
    let (name, all) = (cluster.name(), cluster.conditions());
    match conditions::find(all, READY) {
        None if cluster.spec.sync_mode == SyncMode::Pull => {
            let verdict = draft.after(liveness::OVERDUE, None);
            draft.find(verdict, "ClusterDown", "its agent has never reported");
        }
        None => draft.owe("it has yet to be probed"),
        Some(ready) => {
            let age = draft
                .told
                .observed_at
                .duration_since(ready.last_transition_time.0);
            let state = format!("{}, for {}", ready.status, span(age));
            draft.told.facts.push(Fact::new(READY, state));
            if !cluster.is_ready() {
                let message = format!("it is not Ready: {}", ready.message);
                draft.find(Stalled, "ClusterDown", &message);
            }
        }
    }
    if cluster.metadata.deletion_timestamp.is_some() {
        let finalizers = cluster
            .metadata
            .finalizers
            .clone()
            .unwrap_or_default()
            .join(", ");
        let message = format!("it is being deleted, and is held by the finalizers {finalizers}");
        draft.find(draft.after(UNDER_WAY, None), "Terminating", &message);
    }
    for (type_, verdict) in [
        (HUB_BEHIND, Stalled),
        (WRITES_REFUSED, Stalled),
        (DELETIONS_HELD, Degraded),
    ] {
        if let Some(found) = conditions::find(all, type_).filter(|it| it.status == "True") {
            draft.find_in(name, verdict, type_, &found.message);
        }
    }
    for type_ in [STRAYS, NO_RESTORE_PROTECTION] {
        if let Some(found) = conditions::find(all, type_).filter(|it| it.status == "True") {
            draft.told.facts.push(Fact::new(type_, &found.message));
        }
    }
    let gaps = conditions::find(all, COMPLETE_API_ENABLEMENTS).filter(|it| it.status == "False");
    if let Some(gaps) = gaps {
        draft.told.facts.push(Fact::new("APIs", &gaps.message));
    }
}

fn facts(cluster: &Cluster) -> Vec<Fact> {
    let status = cluster.status.clone().unwrap_or_default();
    let nodes = status
        .node_summary
        .map(|it| format!("{} of {} Ready", it.ready_num, it.total_num));
    let resources = status.resource_summary.unwrap_or_default();
    let used = |(resource, unit, scale): (&str, &str, f64)| {
        let amount = |list: &flotilla_api::ResourceList| {
            let milli = quantity::parse_milli(&list.get(resource)?.0).ok()?;
            Some(milli as f64 / 1000.0 / scale)
        };
        let (all, taken) = (
            amount(&resources.allocatable)?,
            amount(&resources.allocated),
        );
        Some(format!("{:.0} of {all:.0} {unit}", taken.unwrap_or(0.0)))
    };
    let units = [
        ("cpu", "CPUs", 1.0),
        ("memory", "GiB", f64::from(1 << 30)),
        ("pods", "pods", 1.0),
    ];
    let used: Vec<_> = units.into_iter().filter_map(used).collect();
    let taints = cluster.spec.taints.iter();
    let taints: Vec<_> = taints
        .map(|it| format!("{}:{:?}", it.key, it.effect))
        .collect();
    let labels = cluster.metadata.labels.iter().flatten();
    let labels: Vec<_> = labels
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let mut place = vec![cluster.spec.provider.clone(), cluster.spec.region.clone()];
    place.extend_from_slice(cluster.zones());
    place.retain(|part| !part.is_empty());
    let all = [
        ("Kubernetes", status.kubernetes_version),
        ("Nodes", nodes.unwrap_or_default()),
        ("Requested", used.join(", ")),
        ("Taints", taints.join(", ")),
        ("Labels", labels.join(", ")),
        ("Place", place.join(", ")),
    ];
    let known = all.into_iter().filter(|(_, state)| !state.is_empty());
    known.map(|(name, state)| Fact::new(name, state)).collect()
}
