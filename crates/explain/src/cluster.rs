//! Whether a member can take work, and what it has to offer.

use flotilla_api::conditions::{self, COMPLETE_API_ENABLEMENTS, READY};
use flotilla_api::{Cluster, Reason, Severity, State, SyncMode, quantity, text};
use flotilla_runtime::{Read, Site, Target, Typed};
use k8s_openapi::api::core::v1::Namespace;

use crate::builder::Builder;
use crate::error::Error;
use crate::explanation::Fact;
use crate::liveness;
use crate::observed::Reader;

pub(crate) fn explain(subject: &Target, reader: &Reader<'_>) -> Result<Builder, Error> {
    liveness::leases(reader);
    let cluster = reader.subject(subject)?.typed::<Cluster>()?;
    let probe = (cluster.spec.sync_mode == SyncMode::Push).then(|| {
        let (site, kind) = (Site::member(cluster.name()), Namespace::kind_in(""));
        reader.ask(Read::Get(Target::new(site, kind, "", "kube-system")))
    });
    reader.wait()?;

    let mut builder = Builder::new(subject, reader.now());
    builder.record_times(&cluster.metadata);
    problems(&cluster, &mut builder);
    let reach = match probe {
        None => "Pull; only its agent reaches it".to_owned(),
        Some(Ok(_)) => "Push; it answers from here, with the hub's credentials".to_owned(),
        Some(Err(why)) => format!("Push; its state from here is unknown: {why}"),
    };
    builder.fact("Mode", reach);
    builder.explanation.facts.extend(facts(&cluster));
    Ok(builder)
}

fn problems(cluster: &Cluster, builder: &mut Builder) {
    let (all, now) = (cluster.conditions(), builder.now());
    let ready = conditions::find(all, READY);
    if let Some(ready) = ready {
        let age = text::duration(now.duration_since(ready.last_transition_time.0));
        builder.fact(READY, format!("{}, for {age}", ready.status));
    }
    let mut problems = State::of_cluster(cluster, now).problems.into_iter();
    // That it is not Ready comes first, and has one reason here whatever the cause.
    if let Some(mut outage) = (!cluster.is_ready()).then(|| problems.next()).flatten() {
        if ready.is_some() {
            builder.explanation.headline = Some(format!("{}.", cluster.outage()));
            outage.message = format!("it is not Ready: {}", outage.message);
        }
        outage.reason = match outage.severity {
            Severity::Stalled => Reason::ClusterDown,
            _ => outage.reason,
        };
        builder.add(outage);
    }
    for problem in problems {
        match problem.severity {
            Severity::Healthy => builder.fact(problem.reason, problem.message),
            _ => builder.add(problem),
        }
    }
    if let Some(gaps) = conditions::with_status(all, COMPLETE_API_ENABLEMENTS, "False") {
        builder.fact("APIs", &gaps.message);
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
        let all = amount(&resources.allocatable)?;
        let taken = amount(&resources.allocated).unwrap_or(0.0);
        Some(format!("{taken:.0} of {all:.0} {unit}"))
    };
    let units = [
        ("cpu", "CPUs", 1.0),
        ("memory", "GiB", f64::from(1 << 30)),
        ("pods", "pods", 1.0),
    ];
    let used = units.into_iter().filter_map(used);
    let taints = (cluster.spec.taints.iter()).map(|it| format!("{}:{:?}", it.key, it.effect));
    let labels = cluster.metadata.labels.iter().flatten();
    let labels = labels.map(|(key, value)| format!("{key}={value}"));
    let mut place = vec![cluster.spec.provider.clone(), cluster.spec.region.clone()];
    place.extend_from_slice(cluster.zones());
    place.retain(|part| !part.is_empty());
    let all = [
        ("Kubernetes", status.kubernetes_version),
        ("Nodes", nodes.unwrap_or_default()),
        ("Requested", text::list(used, usize::MAX)),
        ("Taints", text::list(taints, usize::MAX)),
        ("Labels", text::list(labels, usize::MAX)),
        ("Place", place.join(", ")),
    ];
    let known = all.into_iter().filter(|(_, state)| !state.is_empty());
    known.map(|(name, state)| Fact::new(name, state)).collect()
}
