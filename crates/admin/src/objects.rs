//! Reads and writes of objects, whose errors say which object it was.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use flotilla_api::keys;
use flotilla_client::{
    Action, Answer, Cause, Connection, Failure, Kind, Object, Query, Read, Site, Target, Typed,
    Write,
};
use flotilla_lookup::Unwind;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use crate::builtin;

/// Controllers write status at any moment, which fails an edit's precondition. So many in a row
/// mean that the object never rests.
const EDIT_ATTEMPTS: usize = 20;
/// Enough to hide the round trips, and within the streams that one HTTP/2 connection carries.
const REQUESTS_AT_ONCE: usize = 64;

/// Why a request failed, if that is what the error is.
pub(crate) fn cause_of(error: &anyhow::Error) -> Option<Cause> {
    Some(error.downcast_ref::<Failure>()?.cause)
}

pub(crate) async fn find(server: &Connection, target: &Target) -> Result<Option<Arc<Object>>> {
    let found = server.find(target).await;
    found.with_context(|| format!("cannot read {target}"))
}

/// The namespace is empty for a cluster-scoped object.
pub(crate) async fn get<T: Typed>(
    server: &Connection,
    namespace: &str,
    name: &str,
) -> Result<Option<T>> {
    let site = server.site().clone();
    let target = Target::new(site, T::kind_in(namespace), namespace, name);
    let found = find(server, &target).await?;
    Ok(found.map(|object| object.decode()).transpose()?)
}

/// The objects of a type that pass `keep`, in every namespace.
pub(crate) async fn all<T: Typed>(hub: &Connection, keep: impl Fn(&T) -> bool) -> Result<Vec<T>> {
    let (found, plural) = (hub.all(keep).await, T::kind_in("").plural());
    found.with_context(|| format!("cannot list {plural}"))
}

/// The metadata of a kind's objects, in one namespace or, given none, in all.
pub(crate) async fn metadata(
    server: &Connection,
    kind: &Kind,
    namespace: &str,
) -> Result<Vec<Arc<Object>>> {
    let (site, plural) = (server.site(), kind.plural());
    let found = server.list_metadata(&Query::new(kind, namespace)).await;
    found.with_context(|| format!("cannot list {plural} in {site}"))
}

/// Answers the reads that a pure function has asked for, side by side.
pub(crate) async fn read_all(server: &Connection, reads: Vec<Read>) -> Vec<(Read, Answer)> {
    let ask = |read: Read| async move {
        let answer = server.read(&read).await;
        (read, answer)
    };
    let answers = stream::iter(reads).map(ask);
    answers.buffer_unordered(REQUESTS_AT_ONCE).collect().await
}

/// Returns the object as it then is.
pub(crate) async fn write(
    server: &Connection,
    target: &Target,
    action: Action,
) -> Result<Arc<Object>> {
    let written = server.perform(&Write::new(target.clone(), action)).await;
    let what = || format!("cannot write {target}");
    written.with_context(what)?.with_context(what)
}

/// A merge patch, in which null takes a field out.
pub(crate) async fn patch(
    server: &Connection,
    target: &Target,
    body: Value,
) -> Result<Arc<Object>> {
    write(server, target, Action::Patch(body)).await
}

/// `body` needs no type and no name.
pub(crate) async fn apply(
    server: &Connection,
    target: &Target,
    body: Value,
) -> Result<Arc<Object>> {
    write(server, target, Action::Apply(builtin::whole(target, body))).await
}

/// Fails if [`apply`] would, and stores nothing.
pub(crate) async fn dry_run(server: &Connection, target: &Target, body: Value) -> Result<()> {
    let action = Action::DryRun(builtin::whole(target, body));
    write(server, target, action).await.map(drop)
}

/// Makes the write that `change` works out from the object, and starts over if the object changes
/// in between. False if the object is gone, or `change` wants no write.
pub(crate) async fn edit(
    server: &Connection,
    target: &Target,
    change: impl Fn(&Object) -> Result<Option<Write>>,
) -> Result<bool> {
    for _ in 0..EDIT_ATTEMPTS {
        let found = find(server, target).await?;
        let Some(write) = found.as_deref().map_or(Ok(None), &change)? else {
            return Ok(false);
        };
        match server.perform(&write).await {
            Ok(_) => return Ok(true),
            Err(failure) if matches!(failure.cause, Cause::Conflict | Cause::NotFound) => {}
            Err(failure) => return Err(failure).with_context(|| format!("cannot write {target}")),
        }
    }
    bail!("{target} keeps changing: try again")
}

pub(crate) async fn delete(server: &Connection, objects: &[Arc<Object>]) -> Result<()> {
    for object in objects {
        let (deleted, target) = (server.delete(object).await, object.target(server.site()));
        deleted.with_context(|| format!("cannot delete {target}"))?;
    }
    Ok(())
}

/// For [`edit`]: deletes the object unless it has changed.
pub(crate) fn deletion(site: &Site, object: &Object) -> Write {
    let action = Action::delete(object.uid().clone(), Some(object.resource_version().into()));
    Write::new(object.target(site), action)
}

pub(crate) async fn delete_if_present(server: &Connection, target: &Target) -> Result<()> {
    delete(server, find(server, target).await?.as_slice()).await
}

/// Takes Flotilla's finalizers off the objects that are being deleted, and says if there were any.
/// A write that loses a race is left to the next call.
pub(crate) async fn remove_finalizers(hub: &Connection, objects: &[Arc<Object>]) -> Result<bool> {
    let writes: Vec<Write> = objects.iter().filter_map(|it| Unwind::let_go(it)).collect();
    let were_any = !writes.is_empty();
    let remove = |write: Write| async move {
        match hub.perform(&write).await {
            Err(failure) if !failure.is_routine() && failure.cause != Cause::KindMissing => {
                Err(failure)
                    .with_context(|| format!("cannot remove the finalizer of {}", write.target))
            }
            _ => Ok(()),
        }
    };
    let writes = stream::iter(writes).map(Ok);
    let removed = writes.try_for_each_concurrent(REQUESTS_AT_ONCE, remove);
    removed.await.map(|()| were_any)
}

/// The ID of the hub that manages an object in a member.
pub(crate) fn hub_id_of(object: &Object) -> Option<String> {
    annotation(object, keys::HUB)
}

pub(crate) fn annotation(object: &Object, key: &str) -> Option<String> {
    object.meta().annotations?.remove(key)
}

/// The value of one key of a Secret that may not exist.
pub(crate) fn secret_value<'a>(secret: Option<&'a Secret>, key: &str) -> Option<&'a [u8]> {
    Some(&secret?.data.as_ref()?.get(key)?.0)
}
