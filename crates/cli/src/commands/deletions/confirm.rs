//! `flotilla deletions confirm`.

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::{Brake, Removal, Work};
use flotilla_runtime::{Cause, Connection, Target, Write};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;

use super::Held;
use crate::output;

const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cluster whose held deletions are to go ahead
    cluster: String,
    /// Only this object, such as pvc/data
    #[arg(value_name = "TYPE/NAME", value_parser = named)]
    object: Option<Named>,
    /// Only the copies in this namespace
    #[arg(short, long)]
    namespace: Option<String>,
}

#[derive(Clone)]
struct Named {
    /// A kind, plural or short name, in lower case.
    type_: String,
    group: Option<String>,
    name: String,
}

fn named(text: &str) -> Result<Named, &'static str> {
    let parts = text
        .split_once('/')
        .filter(|(type_, name)| !type_.is_empty() && !name.is_empty());
    let (type_, name) = parts.ok_or("write it as TYPE/NAME, such as pvc/data")?;
    let (type_, group) = type_
        .split_once('.')
        .map_or((type_, None), |(type_, group)| {
            (type_, Some(group.to_owned()))
        });
    Ok(Named {
        type_: type_.to_lowercase(),
        group,
        name: name.to_owned(),
    })
}

pub(super) async fn run(hub: &Connection, args: Args) -> Result<()> {
    let mut held = super::find(hub, Some(&args.cluster), args.namespace.as_deref()).await?;
    held.retain(|held| held.removal.awaits_confirmation());
    if let Some(named) = &args.object {
        held = vec![named.pick(hub, held).await?];
    }
    if held.is_empty() {
        output::progress("No deletion awaits confirmation.");
    }
    let (mut confirmed, mut outcome) = (Vec::new(), Ok(()));
    for one in held {
        match confirm(hub, &one).await {
            Ok(true) => confirmed.push(one),
            Ok(false) => output::progress(format_args!(
                "{} is passed over: its removal changed meanwhile.",
                one.object
            )),
            Err(error) => {
                outcome =
                    Err(error.context(format!("cannot confirm the deletion of {}", one.object)));
                break;
            }
        }
    }
    if !confirmed.is_empty() {
        output::result(format_args!(
            "Confirmed {} in {}:",
            confirmed.len(),
            args.cluster
        ))?;
    }
    super::print(
        &confirmed,
        "These are deleted with the data that they hold:",
    )?;
    outcome
}

/// Whether it was confirmed. Only the very removal that was listed is, never a later one.
async fn confirm(hub: &Connection, held: &Held) -> Result<bool> {
    let mut work = held.work.clone();
    for _ in 0..ATTEMPTS {
        let mut confirmed = work.clone();
        confirmed.set_removal(Some(&Removal {
            brake: Brake::Confirmed,
            ..held.removal.clone()
        }));
        let Some(write) = Write::update(&work, &confirmed) else {
            return Ok(true);
        };
        match hub.perform(&write).await {
            Err(failure) if matches!(failure.cause, Cause::Conflict | Cause::NotFound) => {}
            written => return Ok(written.map(|_| true)?),
        }
        let latest = hub
            .find(&Target::of(&work))
            .await?
            .map(|found| found.decode::<Work>())
            .transpose()?;
        match latest.filter(|latest| latest.removal().as_ref() == Some(&held.removal)) {
            Some(latest) => work = latest,
            None => return Ok(false),
        }
    }
    bail!("its Work keeps changing: try again")
}

impl Named {
    async fn pick(&self, hub: &Connection, candidates: Vec<Held>) -> Result<Held> {
        let mut found = Vec::new();
        for held in candidates {
            if self.names(hub, &held).await {
                found.push(held);
            }
        }
        let Self { type_, name, .. } = self;
        ensure!(
            found.len() <= 1,
            "{type_}/{name} names {} held objects: narrow it with -n, or with TYPE.GROUP",
            found.len()
        );
        found.pop().with_context(|| format!("no deletion of {type_}/{name} awaits confirmation there: see `flotilla deletions list`"))
    }

    /// A kind that has left the hub is known by its own name only.
    async fn names(&self, hub: &Connection, held: &Held) -> bool {
        let object = &held.object;
        if object.name != self.name
            || self
                .group
                .as_ref()
                .is_some_and(|group| *group != object.group)
        {
            return false;
        }
        object.kind.to_lowercase() == self.type_
            || aliases(hub, held)
                .await
                .is_some_and(|aliases| aliases.contains(&self.type_))
    }
}

/// The plural and the short names of an object's kind.
async fn aliases(hub: &Connection, held: &Held) -> Option<Vec<String>> {
    let is_path = held
        .api_version
        .split('/')
        .all(flotilla_api::names::is_subdomain);
    let root = if held.object.group.is_empty() {
        "api"
    } else {
        "apis"
    };
    let body = hub
        .get(&is_path.then(|| format!("/{root}/{}", held.api_version))?)
        .await
        .ok()?;
    let served = serde_json::from_slice::<APIResourceList>(&body)
        .ok()?
        .resources;
    let resource = served
        .into_iter()
        .find(|resource| resource.kind == held.object.kind && !resource.name.contains('/'))?;
    Some(
        resource
            .short_names
            .into_iter()
            .flatten()
            .chain([resource.name])
            .collect(),
    )
}
