//! Lists and confirms the deletions that are held for a person or for a successor.

use anyhow::{Context, Result, bail};
use flotilla_api::{
    Brake, DataReport, Hold, ObjectId, Removal, RemovalReason, Work, confirm_command,
};
use flotilla_client::{Connection, Object, Target, Write};
use jiff::Timestamp;
use serde::Serialize;

use crate::kinds::{self, ObjectName};
use crate::{members, objects};

/// A copy whose deletion, or shrinking, is held. It is also what `-o json` prints.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Held {
    pub cluster: String,
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub reason: RemovalReason,
    pub brake: Brake,
    pub hold: Option<Hold>,
    pub awaits_confirmation: bool,
    pub since: Timestamp,
    /// Letting it go would delete data, or leave some behind.
    pub holds_data: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<DataReport>,
    /// What it would shrink to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The command that lets it go, if one does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip)]
    pub object: ObjectId,
    /// It is itself a claim, a volume, a namespace or a CRD.
    #[serde(skip)]
    pub is_data: bool,
    /// What holds it, in words.
    #[serde(skip)]
    pub held_by: String,
    #[serde(skip)]
    work: Target,
    #[serde(skip)]
    removal: Removal,
}

/// By cluster and object. Given no cluster or no namespace, it looks in all.
pub async fn list(
    hub: &Connection,
    cluster: Option<&str>,
    namespace: Option<&str>,
) -> Result<Vec<Held>> {
    if let Some(name) = cluster {
        members::named(hub, name).await?;
    }
    let is_wanted = |work: &Work| {
        cluster.is_none_or(|name| work.cluster() == Some(name))
            && work.mark().as_ref().is_some_and(is_held)
    };
    let works = objects::all(hub, is_wanted).await?;
    let mut held: Vec<Held> = works.iter().filter_map(Held::of).collect();
    held.retain(|held| namespace.is_none_or(|namespace| held.namespace == namespace));
    held.sort_by(|a, b| (&a.cluster, &a.object).cmp(&(&b.cluster, &b.object)));
    Ok(held)
}

/// Those that [`Held::confirm`] can let go. Given an object, exactly that one.
pub async fn unconfirmed(
    hub: &Connection,
    cluster: &str,
    namespace: Option<&str>,
    object: Option<&ObjectName>,
) -> Result<Vec<Held>> {
    let mut held = list(hub, Some(cluster), namespace).await?;
    held.retain(|held| held.awaits_confirmation);
    let Some(object) = object else {
        return Ok(held);
    };
    let catalog = kinds::served(hub).await?;
    held.retain(|held| object.names(&held.object, &catalog));
    match held.len() {
        0 => bail!(
            "no deletion of {object} awaits confirmation there: `flotilla deletions list {cluster}` shows those that do"
        ),
        1 => Ok(held),
        count => {
            bail!("{object} names {count} held objects: narrow it with -n, or with TYPE.GROUP")
        }
    }
}

impl Held {
    fn of(work: &Work) -> Option<Self> {
        let (removal, template) = (work.mark()?, &work.origin()?.template);
        let (cluster, object) = (work.cluster()?, template.id());
        let answer = work.answer_to(&removal).filter(|it| !it.is_clear());
        let holder = removal.hold.and(removal.holder(work));
        Some(Self {
            cluster: cluster.to_owned(),
            api_version: template.api_version.clone(),
            kind: object.kind.clone(),
            namespace: object.namespace.clone(),
            name: object.name.clone(),
            reason: removal.reason,
            brake: removal.brake,
            hold: removal.hold,
            awaits_confirmation: removal.awaits_confirmation(),
            since: removal.since,
            holds_data: removal.holds_data || removal.hold == Some(Hold::Data),
            data: answer.cloned(),
            replicas: removal.replicas,
            command: (removal.awaits_confirmation()).then(|| confirm_command(cluster, &object)),
            is_data: flotilla_interpreter::holds_data(&object),
            held_by: holder.unwrap_or_else(|| "the brake: too many at once".into()),
            object,
            work: Target::of(work),
            removal,
        })
    }

    /// Confirms the very removal that was listed, and never a later one. False if it has changed.
    pub async fn confirm(&self, hub: &Connection) -> Result<bool> {
        let confirm = |work: &Object| {
            let work: Work = work.decode()?;
            // The gate may have asked the member about it since. An answer that matters shows in
            // the other fields.
            let is_as_listed = |mark: &Removal| {
                let mut listed = self.removal.clone();
                listed.question.clone_from(&mark.question);
                *mark == listed
            };
            let Some(mut mark) = work.mark().filter(is_as_listed) else {
                return Ok(None);
            };
            mark.brake = Brake::Confirmed;
            let mut confirmed = work.clone();
            confirmed.set_removal(Some(&mark));
            Ok(Write::update(&work, &confirmed))
        };
        let confirmed = objects::edit(hub, &self.work, confirm).await;
        confirmed.with_context(|| format!("cannot confirm the deletion of {}", self.object))
    }
}

fn is_held(removal: &Removal) -> bool {
    let awaits_something_else = removal.hold.is_some_and(|it| !it.is_lifted_by_confirming());
    removal.awaits_confirmation() || (removal.approved.is_none() && awaits_something_else)
}
