//! `flotilla diff`: shows what was changed in a template's copies.

use anyhow::Result;
use flotilla_admin::diff::{Report, State, diff};
use flotilla_api::ObjectId;
use flotilla_api::text::one_line;

use crate::flags::{HubFlags, Subject};
use crate::output::{self, COULD_NOT_TELL, Format};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla diff deploy/web -n shop
  flotilla diff configmap/settings -n shop -o json

Exit code: 0 if no copy has drifted, 1 if one has, 2 if that cannot be told.")]
pub(crate) struct Args {
    #[command(flatten)]
    subject: Subject,
    /// Print the report for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub(super) async fn run(hub: &HubFlags, args: Args) -> Result<u8> {
    let (hub, template) = hub.locate(&args.subject).await?;
    let report = diff(&hub, &template.id()).await?;
    match args.output {
        Some(format) => format.print(&report)?,
        None => (lines(&report, &template.id()).iter()).try_for_each(output::result)?,
    }
    doubts(&report).into_iter().for_each(output::progress);
    Ok(exit_code(&report))
}

fn exit_code(report: &Report) -> u8 {
    match report.state {
        State::InSync => 0,
        State::Drifted => 1,
        State::Unknown => COULD_NOT_TELL,
    }
}

/// In the manner of a unified diff, with a hunk for each field.
fn lines(report: &Report, template: &ObjectId) -> Vec<String> {
    let overall = report.message.clone();
    let mut lines = Vec::from_iter(overall.filter(|_| report.state == State::Drifted));
    let copies = report.clusters.iter();
    for copy in copies.filter(|it| it.state == State::Drifted) {
        lines.push(format!("--- hub: {template}"));
        lines.push(format!("+++ {}: {template}", copy.cluster));
        for field in &copy.drift.fields {
            let by = field.manager.as_ref().map(|name| format!(" by {name}"));
            lines.push(format!("@@ {} @@{}", field.path, by.unwrap_or_default()));
            lines.push(format!("-{}", field.hub));
            lines.extend(field.member.iter().map(|value| format!("+{value}")));
        }
        let omitted = copy.drift.omitted;
        lines.extend((omitted > 0).then(|| format!("@@ {omitted} more fields @@")));
    }
    lines.iter().map(|line| one_line(line)).collect()
}

/// What the result leaves out.
fn doubts(report: &Report) -> Vec<String> {
    let overall = report.message.as_ref().map(|message| match report.state {
        State::Drifted => "the values are in the Works, which you may not read".to_owned(),
        _ => format!("cannot tell: {message}"),
    });
    let each = report.clusters.iter().filter_map(|it| {
        let (cluster, why) = (&it.cluster, it.message.as_ref()?);
        Some(format!("cannot compare the copy in {cluster} now: {why}"))
    });
    let doubts = overall.into_iter().chain(each);
    doubts.map(|doubt| one_line(&doubt)).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use flotilla_api::Cluster;
    use serde_json::{Value, from_value, json};

    use super::*;

    /// A ConfigMap for `a` and `b`, where only `a` has reported, and only these are Ready.
    fn report_of(report: Value, ready: &[&str]) -> Report {
        let template = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "web", "uid": "t", "revision": {"content": "c"}});
        let binding = json!({"metadata": {}, "spec": {"resource": template, "clusters": [{"name": "a"}, {"name": "b"}]}});
        let work = json!({
            "metadata": {"namespace": "karmada-es-a", "generation": 1},
            "spec": {"flotilla": {"template": template, "apiServerUid": "s", "role": "Placed"}},
            "status": {"flotilla": report},
        });
        let cluster = |name: &&str| {
            let ready = json!({"type": "Ready", "status": "True", "reason": "", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
            from_value(json!({"metadata": {"name": name}, "spec": {"syncMode": "Pull"}, "status": {"conditions": [ready]}})).unwrap()
        };
        let clusters: Vec<Cluster> = ready.iter().map(cluster).collect();
        let works = [Arc::new(from_value(work).unwrap())];
        Report::of(&from_value(binding).unwrap(), &works, &clusters)
    }

    #[test]
    fn drift_outranks_a_doubt_and_a_doubt_is_never_taken_for_agreement() {
        let unsure = report_of(json!({"observedGeneration": 1}), &["b"]);
        assert_eq!(exit_code(&unsure), 2);
        assert_eq!(
            doubts(&unsure),
            [
                "cannot compare the copy in a now: the cluster is not Ready",
                "cannot compare the copy in b now: its Work is not built yet"
            ]
        );

        let fields = json!([
            {"path": "/data/a", "hub": "1", "member": "2", "manager": "one\n+two"},
            {"path": "/data/b", "hub": "3"},
        ]);
        let report = json!({"observedGeneration": 1, "drift": {"fields": fields, "omitted": 5}});
        let drifted = report_of(report, &["a", "b"]);
        assert_eq!(exit_code(&drifted), 1);
        assert_eq!(
            lines(&drifted, &ObjectId::new("", "ConfigMap", "", "web")),
            [
                "--- hub: ConfigMap web",
                "+++ a: ConfigMap web",
                "@@ /data/a @@ by one +two",
                "-1",
                "+2",
                "@@ /data/b @@",
                "-3",
                "@@ 5 more fields @@"
            ]
        );
    }
}
