//! Looks at one copy in its member, as execution does.

use flotilla_api::{Cluster, Health, SyncMode, Work};
use flotilla_execution::{Ailment, Depth, Diagnosis, diagnose};
use flotilla_runtime::{Cause, Kind, Read, Site, Target, Unknown};
use flotilla_status::{CopyReport, Progress};
use serde_json::Value;

use super::scene::Scene;

/// The most members that one explanation connects to.
const MEMBERS_READ: usize = 32;

pub(super) enum Sight {
    Seen {
        health: Health,
        status: Value,
        diagnosis: Option<Diagnosis>,
    },
    Gone,
    /// Why not.
    Unread(String),
}

/// The members to read, where those whose Works tell of ill health go first.
pub(super) fn sample<'a>(scene: &Scene<'_>, reports: &'a [CopyReport]) -> Vec<&'a str> {
    let is_pushed_to =
        |cluster: &Cluster| cluster.is_ready() && cluster.spec.sync_mode == SyncMode::Push;
    let mut applied: Vec<&CopyReport> = reports
        .iter()
        .filter(|it| it.is_wanted && it.progress == Progress::Applied)
        .filter(|it| scene.cluster(&it.cluster).is_some_and(is_pushed_to))
        .collect();
    applied.sort_by_key(|it| it.health == Health::Healthy);
    let first = applied.into_iter().take(MEMBERS_READ);
    first.map(|it| it.cluster.as_str()).collect()
}

pub(super) fn look(scene: &Scene<'_>, cluster: &Cluster, work: &Work, sample: &[&str]) -> Sight {
    let unread = |why: &str| Sight::Unread(why.to_owned());
    let reported = work
        .status
        .as_ref()
        .and_then(|it| it.manifest_statuses.first());
    let (Some(reported), Some(interpreter)) = (reported, &scene.interpreter) else {
        return unread("what its kind means, or which object it is, is not known");
    };
    if cluster.spec.sync_mode == SyncMode::Pull {
        return unread("a Pull cluster is read by its agent alone");
    }
    if !sample.contains(&cluster.name()) {
        return unread(&format!("only {MEMBERS_READ} members are read"));
    }
    let at = &reported.identifier;
    let api_version = match at.group.as_str() {
        "" => at.version.clone(),
        group => format!("{group}/{}", at.version),
    };
    let kind = Kind::new(
        &api_version,
        &at.kind,
        &at.resource,
        !at.namespace.is_empty(),
    );
    let (site, reader) = (Site::member(cluster.name()), scene.reader);
    let target = Target::new(site.clone(), &kind, &at.namespace, &at.name);
    let see = || -> Result<Sight, Unknown> {
        let Some(copy) = reader.ask(Read::Get(target.clone()))?.pop() else {
            return Ok(Sight::Gone);
        };
        let mut value = copy.value()?;
        let health = interpreter.health(&value).unwrap_or_default();
        // A Job is healthy until it has failed, even one whose pods never start.
        let may_hang = copy.id().is("batch", "Job") && !interpreter.is_finished(&value);
        let mut diagnosis = None;
        if health != Health::Healthy || may_hang {
            diagnosis = diagnose(&copy, &site, Depth::Thorough, reader.now(), &|read| {
                reader.ask(read)
            })?;
        }
        diagnosis.take_if(|it| health == Health::Healthy && it.ailment >= Ailment::NoStatus);
        Ok(Sight::Seen {
            health,
            status: value.get_mut("status").map(Value::take).unwrap_or_default(),
            diagnosis,
        })
    };
    match see() {
        Ok(sight) => sight,
        Err(Unknown::Failed(failure))
            if matches!(failure.cause, Cause::NotFound | Cause::NamespaceMissing) =>
        {
            Sight::Gone
        }
        Err(unknown) => unread(&unknown.to_string()),
    }
}
