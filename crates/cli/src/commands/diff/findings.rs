//! What the hub knows of each copy's drift, and how far that can be trusted.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::conditions::{self, APPLIED, CONTESTED, DRIFTED, FULLY_APPLIED};
use flotilla_api::{Cluster, DriftReport, ObjectId, ResourceBinding, Work};
use serde::Serialize;

use super::COULD_NOT_TELL;
use crate::output::one_line;

/// In ascending order of what decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
enum State {
    InSync,
    Unknown,
    Drifted,
}

#[derive(Serialize)]
pub(super) struct Findings {
    state: State,
    /// What the binding says, where `clusters` cannot tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    clusters: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    cluster: String,
    state: State,
    /// Why the copy cannot be compared now. Its fields are then those last reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(flatten)]
    drift: DriftReport,
}

impl Findings {
    pub(super) fn of(binding: &ResourceBinding, works: &[Arc<Work>], clusters: &[Cluster]) -> Self {
        let spec = &binding.spec;
        let required = spec.required_by.iter().flat_map(|parent| &parent.clusters);
        let targets = spec.clusters.iter().chain(required);
        let mut copies: BTreeMap<&str, Option<&Work>> =
            targets.map(|it| (it.name.as_str(), None)).collect();
        for work in works.iter().filter(|work| !work.is_terminating()) {
            let template = work.origin().map(|origin| origin.template.id());
            if let Some(cluster) = work
                .cluster()
                .filter(|_| template == Some(spec.resource.id()))
            {
                copies.insert(cluster, Some(work));
            }
        }
        let is_ready = |name: &str| clusters.iter().any(|it| it.name() == name && it.is_ready());
        let clusters: Vec<Finding> = (copies.into_iter())
            .map(|(name, work)| Finding::new(name, is_ready(name), work))
            .collect();
        let worst = clusters.iter().map(|it| it.state).max();
        Self {
            state: worst.unwrap_or(State::Unknown),
            message: (worst.is_none()).then(|| "no cluster is to have a copy".to_owned()),
            clusters,
        }
    }

    /// For a tenant, who may read no Work.
    pub(super) fn without_works(binding: &ResourceBinding) -> Self {
        let all = (binding.status.as_ref()).map_or(&[][..], |status| &status.conditions);
        let said = |type_| conditions::find(all, type_).map(|it| it.message.clone());
        let (state, message) = match said(DRIFTED) {
            Some(drift) => (State::Drifted, Some(drift)),
            None if conditions::is_true(all, FULLY_APPLIED) => (State::InSync, None),
            None => {
                let why = said(FULLY_APPLIED).unwrap_or("it has no status yet".to_owned());
                (State::Unknown, Some(why))
            }
        };
        Self {
            state,
            message,
            clusters: Vec::new(),
        }
    }

    pub(super) fn exit_code(&self) -> u8 {
        match self.state {
            State::InSync => 0,
            State::Drifted => 1,
            State::Unknown => COULD_NOT_TELL,
        }
    }

    /// In the manner of a unified diff, with a hunk for each field.
    pub(super) fn lines(&self, template: &ObjectId) -> Vec<String> {
        let mut lines = Vec::new();
        lines.extend(
            self.message
                .clone()
                .filter(|_| self.state == State::Drifted),
        );
        for finding in self.clusters.iter().filter(|it| it.state == State::Drifted) {
            lines.push(format!("--- hub: {template}"));
            lines.push(format!("+++ {}: {template}", finding.cluster));
            for field in &finding.drift.fields {
                let by = field.manager.as_ref().map(|name| format!(" by {name}"));
                lines.push(format!("@@ {} @@{}", field.path, by.unwrap_or_default()));
                lines.push(format!("-{}", field.hub));
                lines.extend(field.member.iter().map(|value| format!("+{value}")));
            }
            let omitted = finding.drift.omitted;
            lines.extend((omitted > 0).then(|| format!("@@ {omitted} more fields @@")));
        }
        lines.iter().map(|line| one_line(line)).collect()
    }

    /// What the result leaves out.
    pub(super) fn doubts(&self) -> Vec<String> {
        let overall = self.message.as_ref().map(|message| match self.state {
            State::Drifted => "the values are in the Works, which you may not read".to_owned(),
            _ => format!("cannot tell: {message}"),
        });
        let each = self.clusters.iter().filter_map(|it| {
            let why = it.message.as_ref()?;
            Some(format!(
                "cannot compare the copy in {} now: {why}",
                it.cluster
            ))
        });
        let doubts = overall.into_iter().chain(each);
        doubts.map(|doubt| one_line(&doubt)).collect()
    }
}

impl Finding {
    fn new(cluster: &str, is_ready: bool, work: Option<&Work>) -> Self {
        let message = match work {
            _ if !is_ready => Some("the cluster is not Ready".to_owned()),
            None => Some("its Work is not built yet".to_owned()),
            Some(work) if work.current_report().is_none() => {
                Some("its Work is not applied yet".to_owned())
            }
            Some(work) => {
                let find = |type_| conditions::find(work.conditions(), type_);
                let obstacle = find(APPLIED).filter(|applied| applied.status != "True");
                obstacle.or(find(CONTESTED)).map(|it| it.message.clone())
            }
        };
        let drift = work.and_then(|work| work.report()?.drift.clone());
        let state = match (&drift, &message) {
            (Some(_), _) => State::Drifted,
            (None, Some(_)) => State::Unknown,
            (None, None) => State::InSync,
        };
        Self {
            cluster: cluster.to_owned(),
            state,
            message,
            drift: drift.unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// A ConfigMap for `a` and `b`, where only `a` has reported, and only these are Ready.
    fn findings(report: Value, ready: &[&str]) -> Findings {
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
        Findings::of(&from_value(binding).unwrap(), &works, &clusters)
    }

    #[test]
    fn drift_outranks_a_doubt_and_a_doubt_is_never_taken_for_agreement() {
        let unsure = findings(json!({"observedGeneration": 1}), &["b"]);
        assert_eq!(unsure.exit_code(), 2);
        assert_eq!(
            unsure.doubts(),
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
        let drifted = findings(report, &["a", "b"]);
        assert_eq!(drifted.exit_code(), 1);
        assert_eq!(
            drifted.lines(&ObjectId::new("", "ConfigMap", "", "web")),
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
