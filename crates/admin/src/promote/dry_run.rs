//! Shows by dry runs that the hub will adopt each object without changing it.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::{Cluster, OverridePolicy, Taint, keys};
use flotilla_client::{Action, Cause, Connection, FIELD_MANAGER, Object, Target, Write};
use flotilla_cluster::is_automatic_taint;
use flotilla_interpreter::prune;
use serde_json::Value;

use super::source::{Item, content};
use crate::objects;

/// Whether the scheduler will place anything of this namespace in the cluster.
pub(super) fn check_cluster(
    cluster: &Cluster,
    namespace: &str,
    on_hub: Option<&Object>,
) -> Result<()> {
    let name = cluster.name();
    ensure!(
        cluster.is_ready(),
        "cluster {name} is not Ready: promote once it is"
    );
    let mut taints = cluster.spec.taints.iter();
    if let Some(Taint { key, .. }) = taints.find(|it| !is_automatic_taint(&it.key, it.effect)) {
        bail!(
            "cluster {name} has the taint {key}, so nothing new is placed there: run `flotilla taint {name} {key}-` first"
        );
    }
    let of_a_new_one = || [("kubernetes.io/metadata.name".into(), namespace.into())].into();
    let labels = on_hub.map_or_else(of_a_new_one, Object::labels);
    ensure!(
        namespace.is_empty() || cluster.admits_namespace(&labels).unwrap_or(false),
        "cluster {name} does not admit the hub's namespace {namespace}: see its annotation {}",
        keys::NAMESPACES
    );
    Ok(())
}

/// Takes each object that is to be adopted the way that the controller will: through the hub's
/// defaults, pruning, the overrides and the member's admission.
pub(super) async fn check(
    hub: &Connection,
    member: &Connection,
    cluster: &Cluster,
    items: &[Item],
    hub_has_namespace: bool,
) -> Result<()> {
    let overrides = objects::all(hub, |_: &OverridePolicy| true).await?;
    let overrides: Vec<_> = overrides.into_iter().map(Arc::new).collect();
    for item in items {
        if item.is_on_hub && item.is_managed {
            continue;
        }
        let at = item.live.target(member.site());
        ensure!(
            !item.live.labels().contains_key(keys::CLAIMED_BY),
            "{at} is labelled {}, so no policy may claim it",
            keys::CLAIMED_BY
        );
        let mut manifest = item.template.clone();
        if hub_has_namespace {
            manifest = dry_run(hub, &item.target, manifest).await?;
        }
        prune(&mut manifest);
        let applied = flotilla_overrides::apply(&mut manifest, &overrides, cluster)?;
        let causes: Vec<String> = applied.policies().iter().map(ToString::to_string).collect();
        let after = dry_run(member, &at, manifest).await?;
        if let Some(path) = first_difference(&content(item.live.value()?), &content(after)) {
            let remedy = match causes.as_slice() {
                [] => "the hub or the member fills it in, so set it in the member first".to_owned(),
                causes => format!("exempt it from {} first", causes.join(", ")),
            };
            bail!("adopting {at} would change {path}, which may restart pods: {remedy}");
        }
    }
    Ok(())
}

async fn dry_run(server: &Connection, target: &Target, body: Value) -> Result<Value> {
    let write = |action| Write::new(target.clone(), action);
    let mut answer = server.perform(&write(Action::DryRun(body.clone()))).await;
    // An apply cannot repeat a list key, and the controller then writes the object whole.
    if answer.as_ref().is_err_and(|it| it.cause == Cause::Other) {
        let action = match server.find(target).await? {
            Some(_) => Action::Patch(body),
            None => Action::Create(body),
        };
        answer = server.rehearse(&write(action), FIELD_MANAGER).await;
    }
    let refused = || format!("{} would refuse {}", server.site(), target.id());
    let stored = answer.with_context(refused)?.with_context(refused)?;
    Ok(stored.value()?)
}

/// Its path alone, since the value may be a Secret's.
fn first_difference(before: &Value, after: &Value) -> Option<String> {
    match (before, after) {
        (Value::Object(old), Value::Object(new)) => old.keys().chain(new.keys()).find_map(|key| {
            let rest = first_difference(&before[key], &after[key])?;
            Some(format!(".{key}{rest}"))
        }),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => (0..old.len())
            .find_map(|index| {
                let rest = first_difference(&old[index], &new[index])?;
                Some(format!("[{index}]{rest}"))
            }),
        _ => (before != after).then(String::new),
    }
}
