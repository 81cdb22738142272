//! The report as text. Clusters get a column each while they fit, and are counted once they do not.

use std::collections::BTreeSet;

use flotilla_admin::status::{Member, Part, PartState, Report, State, Workload};
use jiff::Timestamp;

use crate::output::{self, aligned, cut};

#[derive(Clone, Copy)]
pub(super) struct Room {
    width: usize,
    clusters: usize,
    /// For workloads and the causes under them.
    lines: usize,
}

pub(super) const ONE_SCREEN: Room = Room {
    width: output::WIDTH,
    clusters: 5,
    lines: 20,
};

pub(super) const WIDE: Room = Room {
    width: usize::MAX,
    clusters: usize::MAX,
    lines: usize::MAX,
};

/// Names are cut to no less than this for the sake of a column for each cluster.
const LEAST_NAME: usize = 18;

pub(super) fn render(report: &Report, room: Room, now: Timestamp) -> String {
    let mut blocks = vec![headline(report)];
    if !report.clusters.is_empty() {
        blocks.push(clusters(&report.clusters, room));
    }
    if !report.workloads.is_empty() {
        blocks.push(workloads(&report.workloads, room, now));
    }
    let stalled = report
        .workloads
        .first()
        .filter(|it| it.state == State::Stalled);
    if let Some(workload) = stalled {
        let namespace = match workload.namespace.as_str() {
            "" => String::new(),
            namespace => format!(" -n {namespace}"),
        };
        let advice = format!("Ask why: flotilla explain {}{namespace}", name(workload));
        blocks.push(output::one_line(&advice));
    }
    blocks.join("\n\n")
}

fn headline(report: &Report) -> String {
    let mut lines: Vec<String> = report.warnings.iter().map(ToString::to_string).collect();
    if !report.clusters.is_empty() {
        let ready = report.clusters.iter().filter(|member| member.ready).count();
        lines.push(format!(
            "Clusters:   {ready} of {} Ready",
            report.clusters.len()
        ));
    }
    let count = |state| {
        report
            .workloads
            .iter()
            .filter(|it| it.state == state)
            .count()
    };
    lines.push(format!(
        "Workloads:  {} stalled, {} underway, {} healthy",
        count(State::Stalled),
        count(State::Underway),
        count(State::Healthy)
    ));
    lines.join("\n")
}

fn clusters(members: &[Member], room: Room) -> String {
    let header = ["CLUSTER", "READY", "MODE", "VERSION", "NODES", "NOTES"].map(String::from);
    let rows = members.iter().take(room.clusters).map(|member| {
        [
            cut(&member.name, room.width / 3),
            if member.ready { "True" } else { "False" }.to_owned(),
            format!("{:?}", member.mode),
            cut(&member.version, room.width / 6),
            format!("{}/{}", member.ready_nodes, member.nodes),
            member.notes.join(", "),
        ]
    });
    let table = aligned([header].into_iter().chain(rows));
    let mut lines: Vec<String> = table.lines().map(|line| cut(line, room.width)).collect();
    lines.extend(more(members.len(), room.clusters));
    lines.join("\n")
}

fn workloads(all: &[Workload], room: Room, now: Timestamp) -> String {
    let mut used = 0;
    let fits = |workload: &&Workload| {
        used += 1 + usize::from(workload.state == State::Stalled);
        used <= room.lines
    };
    let shown: Vec<&Workload> = all.iter().take_while(fits).collect();
    let table = by_cluster(&shown, room).unwrap_or_else(|| counted(&shown, room));
    let mut rows = table.lines().map(String::from);
    let mut lines: Vec<String> = rows.next().into_iter().collect();
    for (workload, row) in shown.iter().zip(rows) {
        lines.push(row);
        if let (State::Stalled, Some(obstacle)) = (workload.state, &workload.obstacle) {
            let age = output::age(obstacle.since, now);
            let cause = output::one_line(&format!("  for {age}: {}", obstacle.message));
            lines.push(cut(&cause, room.width));
        }
    }
    lines.extend(more(all.len(), shown.len()));
    lines.join("\n")
}

fn by_cluster(shown: &[&Workload], room: Room) -> Option<String> {
    let names: BTreeSet<&String> = shown.iter().flat_map(|it| it.clusters.keys()).collect();
    let header = names.iter().map(|name| (*name).clone()).collect();
    let cells = |workload: &Workload| {
        let parts = names.iter().map(|name| workload.clusters.get(*name));
        parts
            .map(|part| part.map_or("-".to_owned(), cell))
            .collect::<Vec<_>>()
    };
    fit(shown, header, cells, room.width, LEAST_NAME)
}

fn counted(shown: &[&Workload], room: Room) -> String {
    let header = vec!["CLUSTERS".to_owned(), "REPLICAS".to_owned()];
    let cells = |workload: &Workload| {
        let parts = workload
            .clusters
            .values()
            .filter(|it| it.state != PartState::Leaving);
        let healthy = parts.clone().filter(|it| it.state == PartState::Healthy);
        let ready: i64 = parts.clone().filter_map(|it| it.ready_replicas).sum();
        let wanted: i64 = parts.clone().filter_map(|it| it.replicas).sum();
        let replicas = match parts.clone().any(|it| it.ready_replicas.is_some()) {
            true => format!("{ready}/{wanted}"),
            false => "-".to_owned(),
        };
        vec![format!("{}/{}", healthy.count(), parts.count()), replicas]
    };
    fit(shown, header, cells, room.width, 0).unwrap_or_default()
}

/// The table with these further columns, unless its names would have to be cut below `least`.
fn fit(
    shown: &[&Workload],
    header: Vec<String>,
    cells: impl Fn(&Workload) -> Vec<String>,
    width: usize,
    least: usize,
) -> Option<String> {
    let table = |longest: usize| {
        let first = ["NAMESPACE", "WORKLOAD", "STATE"]
            .map(String::from)
            .to_vec();
        let rows = shown.iter().map(|workload| {
            let namespace = cut(&workload.namespace, width / 5);
            let own = vec![namespace, cut(&name(workload), longest), state(workload)];
            [own, cells(workload)].concat()
        });
        aligned([[first, header.clone()].concat()].into_iter().chain(rows))
    };
    let whole = table(usize::MAX);
    let widest = whole.lines().map(|line| line.chars().count()).max()?;
    if widest <= width {
        return Some(whole);
    }
    let longest = shown.iter().map(|it| name(it).chars().count()).max()?;
    let left = longest.saturating_sub(widest - width);
    (left >= least).then(|| table(left))
}

fn name(workload: &Workload) -> String {
    format!("{}/{}", workload.kind.to_lowercase(), workload.name)
}

fn state(workload: &Workload) -> String {
    let state = match (workload.state, &workload.obstacle) {
        (State::Stalled, Some(obstacle)) => obstacle.reason.name(),
        (State::Healthy, _) => "Healthy",
        _ => "Underway",
    };
    state.to_owned()
}

fn cell(part: &Part) -> String {
    let word = match (part.state, part.ready_replicas.zip(part.replicas)) {
        (PartState::Healthy, Some((ready, share))) => return format!("{ready}/{share}"),
        (PartState::Unhealthy, Some((ready, share))) => return format!("{ready}/{share} !"),
        (PartState::Healthy, None) => "ok",
        (PartState::Unhealthy, None) => "unhealthy",
        (PartState::Pending, _) => "pending",
        (PartState::Leaving, _) => "leaving",
        (PartState::Unknown, _) => "unknown",
    };
    word.to_owned()
}

fn more(all: usize, shown: usize) -> Option<String> {
    (all > shown).then(|| format!("... and {} more, which -o wide shows", all - shown))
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
        let text = render(report, ONE_SCREEN, NOW);
        // The last line is a command to copy, which is never cut.
        assert!(
            text.lines().rev().skip(1).all(|line| line.len() <= 80),
            "{text}"
        );
        text
    }

    #[test]
    fn three_clusters_get_a_column_each() {
        let text = one_screen(&fleet(3, 0));
        assert!(text.contains("cluster1   cluster2   cluster3\n"), "{text}");
        insta::assert_snapshot!(text);
    }

    #[test]
    fn a_thousand_clusters_are_counted() {
        let report = fleet(1000, 500);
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
