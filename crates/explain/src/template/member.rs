//! Looks at one copy in its member, as execution does.

use flotilla_api::{Health, Problem, Severity, Work};
use flotilla_execution::{Depth, Diagnosis, diagnose};
use flotilla_runtime::{Cause, Kind, Read, Site, Target, Unknown};
use flotilla_status::{Copy, Progress};
use serde_json::Value;

use super::inputs::Inputs;

/// The most members that one explanation connects to, so that it is as quick in a large fleet.
const MEMBERS_READ: usize = 32;

/// A copy as it is in its member now.
pub(super) enum Live {
    Seen(Box<Seen>),
    Gone,
    /// Why not.
    Unread(String),
}

pub(super) struct Seen {
    pub(super) health: Health,
    pub(super) status: Value,
    pub(super) diagnosis: Option<Problem>,
}

/// The members to read, where those whose Works tell of ill health go first.
pub(super) fn sample(copies: &[Copy]) -> Vec<&str> {
    let mut applied: Vec<&Copy> = (copies.iter())
        .filter(|it| it.wanted.is_some() && it.progress == Progress::Applied)
        .filter(|it| it.is_cluster_ready() && !it.is_pulled())
        .collect();
    applied.sort_by_key(|it| it.report.health == Health::Healthy);
    let first = applied.into_iter().take(MEMBERS_READ);
    first.map(Copy::name).collect()
}

pub(super) fn look(inputs: &Inputs<'_>, copy: &Copy, work: &Work, sample: &[&str]) -> Live {
    let name = copy.name();
    let unread = |why: &str| Live::Unread(why.to_owned());
    let reported = work
        .status
        .as_ref()
        .and_then(|it| it.manifest_statuses.first());
    let (Some(reported), Some(interpreter)) = (reported, &inputs.interpreter) else {
        return unread("what its kind means, or which object it is, is not known");
    };
    if copy.is_pulled() {
        return unread("a Pull cluster is read by its agent alone");
    }
    if !sample.contains(&name) {
        return unread(&format!("only {MEMBERS_READ} members are read"));
    }
    let at = &reported.identifier;
    let api_version = match at.group.as_str() {
        "" => at.version.clone(),
        group => format!("{group}/{}", at.version),
    };
    let is_namespaced = !at.namespace.is_empty();
    let kind = Kind::new(&api_version, &at.kind, &at.resource, is_namespaced);
    let (site, reader) = (Site::member(name), inputs.reader);
    let target = Target::new(site.clone(), &kind, &at.namespace, &at.name);
    let see = || -> Result<Live, Unknown> {
        let Some(copy) = reader.ask(Read::Get(target.clone()))?.pop() else {
            return Ok(Live::Gone);
        };
        let mut value = copy.value()?;
        let health = interpreter.health(&value).unwrap_or_default();
        // A Job is healthy until it has failed, even one whose pods never start.
        let may_hang = copy.id().is("batch", "Job") && !interpreter.is_finished(&value);
        let mut diagnosis = None;
        if health != Health::Healthy || may_hang {
            let ask = |read| reader.ask(read);
            diagnosis = diagnose(&copy, &site, Depth::Thorough, reader.now(), &ask)?;
        }
        let diagnosis = diagnosis.map(|found| problem(&found, inputs, name));
        Ok(Live::Seen(Box::new(Seen {
            health,
            status: value.get_mut("status").map(Value::take).unwrap_or_default(),
            // A mere hint counts for nothing against a Job that is healthy.
            diagnosis: diagnosis
                .filter(|it| health != Health::Healthy || it.severity == Severity::Stalled),
        })))
    };
    match see() {
        Ok(live) => live,
        Err(Unknown::Failed(failure))
            if matches!(failure.cause, Cause::NotFound | Cause::NamespaceMissing) =>
        {
            Live::Gone
        }
        Err(unknown) => unread(&unknown.to_string()),
    }
}

fn problem(found: &Diagnosis, inputs: &Inputs<'_>, cluster: &str) -> Problem {
    let mut problem = Problem::new(found.reason.clone(), found.message()).in_cluster(cluster);
    problem.remedy = found.pod.as_ref().map(|pod| {
        let usual = found.reason.remedy(&inputs.id, Some(cluster));
        format!("{usual} Pod {pod} in {cluster} shows it.")
    });
    problem
}
