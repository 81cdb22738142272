//! The report as text. A few clusters get a column each, whatever their state, and more are counted.
//! No name and no cause is ever cut short.

use std::collections::BTreeSet;

use flotilla_admin::status::{Member, Part, PartState, Report, Workload};
use flotilla_api::{Severity, text};
use jiff::Timestamp;

use crate::output::{self, aligned};

/// How much is shown before the rest is only counted.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    clusters: usize,
    /// For workloads and the causes under them.
    rows: usize,
}

pub(super) const ONE_SCREEN: Limits = Limits {
    clusters: 5,
    rows: 20,
};

pub(super) const WIDE: Limits = Limits {
    clusters: usize::MAX,
    rows: usize::MAX,
};

pub(super) fn render(report: &Report, limits: Limits, now: Timestamp) -> String {
    let mut blocks = vec![headline(report, limits)];
    if !report.clusters.is_empty() {
        blocks.push(clusters(&report.clusters, limits));
    }
    if !report.workloads.is_empty() {
        blocks.push(workloads(&report.workloads, limits, now));
    }
    blocks.extend(report.workloads.first().and_then(advice));
    blocks.join("\n\n")
}

fn headline(report: &Report, limits: Limits) -> String {
    let mut lines: Vec<String> = report.warnings.iter().map(ToString::to_string).collect();
    if !report.clusters.is_empty() {
        let ready = report.clusters.iter().filter(|member| member.ready).count();
        let mut line = format!("{ready} of {} Ready", report.clusters.len());
        let outages = report.clusters.iter().filter_map(|it| it.outage.as_ref());
        if ready < report.clusters.len() {
            line = format!("{line}; {}", text::list(outages, limits.clusters));
        }
        lines.push(text::wrap("Clusters:   ", "            ", &line));
    }
    let workloads = || report.workloads.iter();
    let counts = [
        (Severity::Stalled, "stalled"),
        (Severity::Waiting, "waiting for a decision"),
        (Severity::Degraded, "degraded"),
        (Severity::Underway, "underway"),
        (Severity::Healthy, "healthy"),
    ];
    let counts = counts.into_iter().filter_map(|(severity, word)| {
        let count = workloads().filter(|it| it.severity() == severity).count();
        let is_rare = matches!(severity, Severity::Waiting | Severity::Degraded);
        (count > 0 || !is_rare).then(|| format!("{count} {word}"))
    });
    lines.push(format!("Workloads:  {}", Vec::from_iter(counts).join(", ")));
    if workloads().any(needs_a_person) {
        let serving = workloads().filter(|it| it.is_serving()).count();
        let share = format!("{serving} of {}", workloads().len());
        lines.push(format!("Serving:    {share}, in at least one cluster"));
    }
    lines.join("\n")
}

fn needs_a_person(workload: &Workload) -> bool {
    workload.severity() > Severity::Underway
}

fn advice(workload: &Workload) -> Option<String> {
    let worst = workload.worst.as_ref();
    let problem = worst.filter(|_| needs_a_person(workload))?;
    Some(text::one_line(&match problem.severity {
        Severity::Waiting => format!("Next: {}", problem.next_step(&workload.id)),
        _ => format!("Ask why: flotilla explain {}", workload.id.as_arguments()),
    }))
}

fn clusters(members: &[Member], limits: Limits) -> String {
    let header = ["CLUSTER", "READY", "MODE", "VERSION", "NODES", "NOTES"].map(String::from);
    let rows = members.iter().take(limits.clusters).map(|member| {
        [
            member.name.clone(),
            if member.ready { "True" } else { "False" }.to_owned(),
            format!("{:?}", member.mode),
            member.version.clone(),
            format!("{}/{}", member.ready_nodes, member.nodes),
            member.notes.join(", "),
        ]
    });
    let mut lines = vec![aligned([header].into_iter().chain(rows))];
    lines.extend(more(members.len(), limits.clusters));
    lines.join("\n")
}

fn workloads(all: &[Workload], limits: Limits, now: Timestamp) -> String {
    let mut used = 0;
    let fits = |workload: &&Workload| {
        used += 1 + usize::from(needs_a_person(workload));
        used <= limits.rows
    };
    let shown: Vec<&Workload> = all.iter().take_while(fits).collect();
    let names: BTreeSet<&String> = shown.iter().flat_map(|it| it.clusters.keys()).collect();
    let table = match names.len() <= limits.clusters {
        true => by_cluster(&shown, &names),
        false => counted(&shown),
    };
    let mut rows = table.lines().map(String::from);
    let mut lines: Vec<String> = rows.next().into_iter().collect();
    for (workload, row) in shown.iter().zip(rows) {
        lines.push(row);
        if let Some(problem) = workload.worst.as_ref().filter(|_| needs_a_person(workload)) {
            let age = output::age(problem.since, now);
            let cause = format!("for {age}: {}", problem.located());
            lines.push(text::wrap("  ", "    ", &cause));
        }
    }
    lines.extend(more(all.len(), shown.len()));
    lines.join("\n")
}

fn by_cluster(shown: &[&Workload], names: &BTreeSet<&String>) -> String {
    let header = names.iter().map(|name| (*name).clone()).collect();
    table(shown, header, |workload| {
        let parts = names.iter().map(|name| workload.clusters.get(*name));
        parts.map(|it| it.map_or("-".to_owned(), cell)).collect()
    })
}

fn counted(shown: &[&Workload]) -> String {
    let header = ["SERVING", "UP-TO-DATE", "REPLICAS"].map(String::from);
    table(shown, header.into(), |workload| {
        let parts = || (workload.clusters.values()).filter(|it| it.state != PartState::Leaving);
        let of_all = |holds: fn(&&Part) -> bool| {
            format!("{}/{}", parts().filter(holds).count(), parts().count())
        };
        let ready: i64 = parts().filter_map(|it| it.ready_replicas).sum();
        let wanted: i64 = parts().filter_map(|it| it.replicas).sum();
        let replicas = match parts().any(|it| it.ready_replicas.is_some()) {
            true => format!("{ready}/{wanted}"),
            false => "-".to_owned(),
        };
        let updated = of_all(|it| matches!(it.state, PartState::Healthy | PartState::Unhealthy));
        vec![of_all(|it| it.is_serving()), updated, replicas]
    })
}

/// The table of workloads, with these further columns.
fn table(
    shown: &[&Workload],
    header: Vec<String>,
    cells: impl Fn(&Workload) -> Vec<String>,
) -> String {
    let first = ["NAMESPACE", "WORKLOAD", "STATE"].map(String::from);
    let rows = shown.iter().map(|workload| {
        let name = format!("{}/{}", workload.kind.to_lowercase(), workload.name);
        let own = vec![workload.namespace.clone(), name, state(workload)];
        [own, cells(workload)].concat()
    });
    aligned([[first.into(), header].concat()].into_iter().chain(rows))
}

fn state(workload: &Workload) -> String {
    match (workload.summary.state, &workload.summary.cause) {
        (Severity::Stalled | Severity::Waiting, Some(cause)) => cause.reason.to_string(),
        _ => format!("{:?}", workload.severity()),
    }
}

fn cell(part: &Part) -> String {
    let word = match (part.state, part.ready_replicas.zip(part.replicas)) {
        (PartState::Healthy, Some((ready, share))) => return format!("{ready}/{share}"),
        (PartState::Unhealthy, Some((ready, share))) => return format!("{ready}/{share} !"),
        (PartState::Outdated, Some((ready, share))) => return format!("{ready}/{share} old"),
        (PartState::Healthy, None) => "ok",
        (PartState::Unhealthy, None) => "unhealthy",
        (PartState::Outdated, None) => "old",
        (PartState::Pending, _) => "pending",
        (PartState::Leaving, _) => "leaving",
        (PartState::Unknown, _) => "unknown",
    };
    word.to_owned()
}

fn more(all: usize, shown: usize) -> Option<String> {
    let rest = || text::and_more("...".to_owned(), all - shown);
    (all > shown).then(|| format!("{}, which -o wide shows", rest()))
}

#[cfg(test)]
mod tests {
    use flotilla_api::{Cluster, ResourceBinding};
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::output::Format;

    const NOW: Timestamp = Timestamp::constant(600, 0);

    fn said(type_: &str, holds: bool, reason: &str, message: &str) -> Value {
        let status = if holds { "True" } else { "False" };
        json!({"type": type_, "status": status, "reason": reason, "message": message, "lastTransitionTime": "1970-01-01T00:00:00Z"})
    }

    fn cluster(number: usize, is_ready: bool) -> Cluster {
        let ready = said("Ready", is_ready, "ClusterNotReachable", "");
        let status = json!({"kubernetesVersion": "v1.34.1", "conditions": [ready], "nodeSummary": {"totalNum": 3, "readyNum": 3}});
        let metadata = json!({"name": format!("cluster{number}")});
        from_value(json!({"metadata": metadata, "spec": {"syncMode": "Push"}, "status": status}))
            .unwrap()
    }

    /// With two replicas in each of the first clusters, of which `ready` are.
    fn binding(kind: &str, name: &str, ready: &[i64], condition: Value) -> ResourceBinding {
        let share = if kind == "Deployment" { 2 } else { 0 };
        let (mut targets, mut reports) = (Vec::new(), Vec::new());
        for (number, ready) in (1..).zip(ready) {
            let (name, health) = (
                format!("cluster{number}"),
                if *ready == share {
                    "Healthy"
                } else {
                    "Unhealthy"
                },
            );
            let status = (*ready > 0).then(|| json!({"readyReplicas": ready}));
            targets.push(json!({"name": name, "replicas": share}));
            reports.push(
                json!({"clusterName": name, "applied": true, "health": health, "status": status}),
            );
        }
        let resource = json!({"apiVersion": "v1", "kind": kind, "namespace": "shop", "name": name});
        let conditions = [said("FullyApplied", true, "x", ""), condition];
        from_value(json!({
            "metadata": {},
            "spec": {"resource": resource, "placement": {}, "clusters": targets},
            "status": {"aggregatedStatus": reports, "conditions": conditions},
        }))
        .unwrap()
    }

    fn fleet(size: usize, more: usize) -> Report {
        let clusters: Vec<_> = (1..=size)
            .map(|number| cluster(number, number != 3))
            .collect();
        let (well, mut ready) = (said("Healthy", true, "x", ""), vec![2; size]);
        ready[1] = 0;
        let no_fit = said(
            "Scheduled",
            false,
            "NoClusterFit",
            &"No cluster has room. ".repeat(9),
        );
        let ailing = said(
            "Healthy",
            false,
            "Unhealthy",
            "cluster2: the copy is not healthy",
        );
        let mut bindings = vec![
            binding("ConfigMap", "settings", &[0, 0], well.clone()),
            binding("Deployment", "api", &[2, 2], well.clone()),
            binding("Deployment", "web", &ready, ailing),
            binding("Deployment", &"long-".repeat(12), &[], no_fit),
        ];
        let rest =
            (0..more).map(|n| binding("Deployment", &format!("job-{n:03}"), &[2], well.clone()));
        bindings.extend(rest);
        Report::new(&clusters, &bindings, &[], NOW)
    }

    fn one_screen(report: &Report) -> String {
        render(report, ONE_SCREEN, NOW)
    }

    #[test]
    fn on_a_narrow_terminal_no_name_and_no_cause_is_cut_off() {
        let text = one_screen(&fleet(3, 0));
        let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(words.contains(&"long-".repeat(12)), "{text}");
        assert_eq!(words.matches("No cluster has room.").count(), 9, "{text}");
        let mut causes = text.lines().filter(|line| line.starts_with(' '));
        assert!(causes.all(|line| line.len() <= 80), "{text}");
    }

    #[test]
    fn three_clusters_get_a_column_each() {
        let mut report = fleet(3, 0);
        report.workloads.retain(|it| !it.name.starts_with("long"));
        let text = one_screen(&report);
        assert!(text.contains("cluster1   cluster2   cluster3\n"), "{text}");
        insta::assert_snapshot!(text);
    }

    #[test]
    fn a_long_reason_and_a_long_name_cost_no_cluster_its_column() {
        let text = one_screen(&fleet(3, 0));
        assert!(text.contains("NotScheduled"), "{text}");
        assert!(text.contains("cluster1   cluster2   cluster3\n"), "{text}");
    }

    #[test]
    fn a_thousand_clusters_are_counted() {
        let mut report = fleet(1000, 500);
        report.workloads.retain(|it| !it.name.starts_with("long"));
        insta::assert_snapshot!(one_screen(&report));
    }

    #[test]
    fn wide_leaves_nothing_out() {
        let text = render(&fleet(9, 30), WIDE, NOW);
        assert!(!text.contains("...") && text.contains("job-029"), "{text}");
        assert_eq!(text.matches("cluster9").count(), 2, "{text}");
    }

    #[test]
    fn the_fields_for_programs_stay() {
        let mut report = fleet(3, 0);
        report.clusters.truncate(1);
        report.workloads.retain(|it| it.name == "web");
        insta::assert_snapshot!(Format::Yaml.render(&report).unwrap());
    }
}
