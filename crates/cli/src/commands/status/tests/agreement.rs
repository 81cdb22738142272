//! `status`, `explain`, the conditions and the metrics never disagree, whatever has happened.
//!
//! Each history is made from its seed. `FLOTILLA_HISTORIES` says how many are tried.

use std::collections::BTreeSet;
use std::thread;

use fastrand::Rng;
use flotilla_admin::status::Workload;
use flotilla_api::conditions::{self, FULLY_APPLIED, HEALTHY, SCHEDULED, STALLED};
use flotilla_api::{Reason, ResourceBinding, Severity, State};
use flotilla_explain::Explanation;
use flotilla_runtime::{Site, Target};
use serde_json::json;

use super::fleet::{
    Asker, CLUSTERS, Fleet, SLOW, UNPULLABLE, broken_override, deployment, policy, settings, stages,
};

const EVENTS: usize = 8;
/// In seconds. Each is long enough for the controllers to report, and the last outlasts every
/// grace time.
const PAUSES: [i64; 4] = [35, 35, 100, 400];

#[test]
fn status_explain_the_conditions_and_the_metrics_never_disagree() {
    let histories = std::env::var("FLOTILLA_HISTORIES").map_or(12, |it| it.parse().unwrap());
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let share = |first: u64| Vec::from_iter((first..histories).step_by(cores).flat_map(follow));
    let seen: BTreeSet<Severity> = thread::scope(|scope| {
        let shares = (0..cores as u64).map(|first| scope.spawn(move || share(first)));
        let shares = Vec::from_iter(shares).into_iter();
        shares.flat_map(|it| it.join().unwrap()).collect()
    });
    assert_eq!(seen.len(), 5, "the histories reach only {seen:?}");
}

/// Checks one history after each event, and returns the severities that it reached.
fn follow(seed: u64) -> BTreeSet<Severity> {
    let mut random = Rng::with_seed(seed);
    let rollouts = [
        None,
        Some(stages("Manual", "Halt")),
        Some(stages("Automatic", "Rollback")),
    ];
    let mut fleet = Fleet::new(random.choice(rollouts).unwrap());
    let (mut history, mut seen) = (format!("seed {seed}:"), BTreeSet::new());
    for _ in 0..EVENTS {
        let pause = random.choice(PAUSES).unwrap();
        let event = happen(&mut fleet, &mut random);
        history.push_str(&format!(" {event}, {pause} s;"));
        fleet.pass(pause);
        seen.extend(check(&mut fleet, &history));
    }
    seen
}

/// Makes one thing happen, and says what.
fn happen(fleet: &mut Fleet, random: &mut Rng) -> String {
    let name = random.choice(["web", "web", "cart"]).unwrap();
    let (cluster, is_on, number) = (
        random.choice(CLUSTERS).unwrap(),
        random.bool(),
        random.u16(1..),
    );
    let what = match random.u8(0..14) {
        0 | 1 => {
            fleet.set_image(name, &format!("app:{number}"));
            "a good image"
        }
        2 => {
            fleet.set_image(name, if is_on { UNPULLABLE } else { SLOW });
            "a bad image"
        }
        3 => {
            fleet.edit(&settings(), |it| {
                it["data"]["mode"] = number.to_string().into()
            });
            "new settings"
        }
        4 => {
            fleet.edit(&deployment(name), |it| {
                it["spec"]["replicas"] = (number % 5).into()
            });
            "scaling"
        }
        5 | 6 => {
            fleet.set_ready(cluster, is_on);
            "readiness"
        }
        7 => {
            fleet.servers.full = is_on.then_some(cluster).into_iter().collect();
            "a quota"
        }
        8 => {
            fleet.set_serves_deployments(cluster, is_on);
            "a kind served"
        }
        9 => {
            let names = if is_on { &CLUSTERS[..] } else { &[cluster] };
            let placement = json!({"clusterAffinity": {"clusterNames": names}});
            fleet.edit(&policy(name, None), |it| {
                it["spec"]["placement"] = placement
            });
            "a placement"
        }
        10 => {
            let suspension = json!({"dispatching": is_on});
            fleet.edit(&policy(name, None), |it| {
                it["spec"]["suspension"] = suspension
            });
            "a suspension"
        }
        11 => {
            fleet.create_or_delete(&broken_override());
            "a broken override comes or goes"
        }
        12 => {
            fleet.create_or_delete(&policy("cart", None));
            "cart's policy comes or goes"
        }
        _ => {
            let unknown = json!({"clusterAffinity": {"clusterNames": ["nowhere"]}});
            fleet.edit(&policy(name, None), |it| it["spec"]["placement"] = unknown);
            "no cluster fits"
        }
    };
    format!("{what} ({name}, {cluster}, {is_on})")
}

/// Returns the severities that it met.
fn check(fleet: &mut Fleet, history: &str) -> Vec<Severity> {
    let (report, bindings) = (fleet.status(), fleet.all::<ResourceBinding>());
    for workload in &report.workloads {
        let binding = bindings
            .iter()
            .find(|it| it.spec.resource.id() == workload.id);
        let binding = binding.unwrap();
        let context = format!(
            "{history}\n{}\n{:#?}",
            json!(workload),
            binding.conditions()
        );
        let metadata = json!({"namespace": workload.namespace, "name": workload.name});
        let like = json!({"apiVersion": workload.api_version, "kind": workload.kind, "metadata": metadata});
        for asker in [Asker::Administrator, Asker::WithoutMembers, Asker::Tenant] {
            let explanation = fleet.explain(&like, asker);
            let (explained, listed) = (own_severity(&explanation), workload.severity());
            assert_eq!(explained, listed, "{context}\n{asker:?}: {explanation}");
            check_dependency(&explanation, &report.workloads, &context);
        }
        check_conditions(workload, binding, &context);
        if workload.severity() == Severity::Healthy {
            check_members(fleet, binding, &context);
        }
    }
    for category in State::STALL_CATEGORIES {
        let summaries = report.workloads.iter().map(|it| &it.summary);
        let stalls = summaries.filter(|it| it.state == Severity::Stalled);
        let listed = stalls.filter(|it| it.cause.iter().all(|it| it.reason == category));
        let counted = fleet.metric(&format!("stalled_bindings{{reason=\"{category}\"}}"));
        assert_eq!(counted, listed.count(), "{history}\n{category}");
    }
    for member in &report.clusters {
        let like = json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": member.name}});
        let explanation = fleet.explain(&like, Asker::Administrator);
        let is_down = (explanation.findings.iter()).any(|it| it.reason == Reason::ClusterDown);
        let ready = fleet.metric(&format!("cluster_ready{{cluster=\"{}\"}}", member.name));
        assert_eq!([!is_down, ready == 1], [member.ready; 2], "{history}");
    }
    report.workloads.iter().map(Workload::severity).collect()
}

/// `explain` also tells of a dependency that is not applied, which has a row of its own in `status`.
fn own_severity(explanation: &Explanation) -> Severity {
    let own = (explanation.findings.iter()).filter(|it| it.reason != Reason::DependencyNotApplied);
    own.map(|it| it.verdict).max().unwrap_or(Severity::Healthy)
}

/// What `explain` says of the dependency is a stall exactly if its own row is.
fn check_dependency(explanation: &Explanation, rows: &[Workload], context: &str) {
    let row = rows.iter().find(|it| it.kind == "ConfigMap");
    let is_stalled = row.is_some_and(|it| it.severity() == Severity::Stalled);
    for finding in &explanation.findings {
        if finding.reason == Reason::DependencyNotApplied {
            let is_a_stall = finding.verdict == Severity::Stalled;
            assert_eq!(is_a_stall, is_stalled, "{context}\n{explanation}");
        }
    }
}

fn check_conditions(workload: &Workload, binding: &ResourceBinding, context: &str) {
    let (all, severity) = (binding.conditions(), workload.severity());
    let is_well = [FULLY_APPLIED, HEALTHY]
        .iter()
        .all(|it| conditions::is_true(all, it));
    if !is_well && !binding.spec.targets().is_empty() {
        assert_ne!(workload.summary.state, Severity::Healthy, "{context}");
    }
    if conditions::is_false(all, SCHEDULED) || conditions::is_true(all, STALLED) {
        assert_eq!(severity, Severity::Stalled, "{context}");
    }
    if severity == Severity::Stalled {
        assert_eq!(workload.summary.state, Severity::Stalled, "{context}");
    }
}

/// What all four call healthy is so: each member that is to have it has it, with its pods ready.
fn check_members(fleet: &mut Fleet, binding: &ResourceBinding, context: &str) {
    let named = &binding.spec.resource;
    let model = &mut fleet.servers.model;
    let kind = model.serve(&named.api_version, &named.kind, true);
    let at = |site| model.get(&Target::new(site, &kind, "shop", &named.name));
    let template = at(Site::Hub).expect(context);
    for cluster in binding.spec.targets() {
        let copy = at(Site::member(cluster)).expect(context);
        assert_eq!(copy["data"], template["data"], "{context}");
        assert_eq!(
            copy["spec"]["template"], template["spec"]["template"],
            "{context}"
        );
        assert_eq!(
            copy["status"]["readyReplicas"], copy["spec"]["replicas"],
            "{context}"
        );
    }
}
