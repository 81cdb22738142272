//! Gives each Cluster its finalizer, taints and execution namespace, and takes them back.

use std::collections::BTreeMap;

use flotilla_api::{Cluster, ClusterTaintPolicy, Reason, SyncMode, Work, keys, names};
use flotilla_lookup as lookup;
use flotilla_runtime::{Event, Feed, Memo, Plan, Read, Site, Typed, Unknown, View, Write};
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

use crate::taints;

/// Present, and False, only while part of a Cluster is not acted on.
const CONFIGURED: &str = "Configured";

pub(crate) fn plan(cluster: &Cluster, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
    let name = names::execution_namespace(cluster.name());
    let namespace = view.spec().get::<Namespace>("", &name)?;
    if cluster.metadata.deletion_timestamp.is_some() {
        return match delete_agents_works(cluster, view)? {
            Some(plan) => Ok(plan),
            None => finalize(cluster, namespace.as_deref(), view).map(Plan::of),
        };
    }
    let configured =
        || lookup::write_condition(cluster, CONFIGURED, false, misconfiguration(cluster), view);
    let mut plan = Plan::of(update_finalizer_and_taints(cluster, view)?.or_else(configured));
    // Without the finalizer, a deletion could leave the namespace behind.
    if namespace.is_none() && has_finalizer(cluster) {
        let write = Write::create(&execution_namespace(name));
        let message = format!("created {} for its Works", write.target);
        let notice = Event::on(cluster, Reason::CreateExecutionSpaceSucceed, message);
        plan.writes.push(write.with_notices([notice]));
    }
    Ok(plan)
}

fn has_finalizer(cluster: &Cluster) -> bool {
    let held = cluster.finalizers();
    held.iter().any(|it| it == keys::CLUSTER_FINALIZER)
}

fn execution_namespace(name: String) -> Namespace {
    let mut namespace = Namespace::default();
    namespace.metadata.name = Some(name);
    namespace.metadata.labels = Some([(keys::SYSTEM.into(), "true".into())].into());
    namespace
}

fn update_finalizer_and_taints(
    cluster: &Cluster,
    view: View<'_>,
) -> Result<Option<Write>, Unknown> {
    let policies = view.spec().list::<ClusterTaintPolicy>("")?;
    // While Flotilla is being uninstalled its policies go too, and that must not remove taints.
    if taints::names_a_deleted_policy(cluster, &policies) && !lookup::is_installed_live(view)? {
        return Ok(None);
    }
    let mut after = taints::with_due_taints(cluster, policies, view.now());
    if !has_finalizer(cluster) {
        after.finalizers_mut().push(keys::CLUSTER_FINALIZER.into());
    }
    let why = taints::describe_change(&cluster.spec.taints, &after.spec.taints);
    let notice = (!why.is_empty()).then(|| Event::on(cluster, Reason::TaintClusterSucceed, &why));
    Ok(Write::update(cluster, &after).map(|write| write.with_notices(notice).because(why)))
}

/// What the Cluster asks for and does not get.
fn misconfiguration(cluster: &Cluster) -> Option<(Reason, String)> {
    let mut problems = Vec::new();
    if let Err(error) = cluster.admits_namespace(&BTreeMap::new()) {
        let key = keys::NAMESPACES;
        let message = format!("The annotation {key} is not a label selector: {error}.");
        problems.push((Reason::InvalidNamespaceSelector, message));
    }
    if !cluster.spec.resource_models.is_empty() {
        let message = "spec.resourceModels has no effect, since capacity is measured node by node: remove it.";
        problems.push((Reason::ResourceModelsIgnored, message.into()));
    }
    let (reasons, messages): (Vec<_>, Vec<_>) = problems.into_iter().unzip();
    Some((reasons.into_iter().next()?, messages.join(" ")))
}

/// An agent's account goes with the execution namespace, so its Works go first, while it can
/// still release their copies. `None` once there are none.
fn delete_agents_works(cluster: &Cluster, view: View<'_>) -> Result<Option<Plan>, Unknown> {
    if cluster.spec.sync_mode != SyncMode::Pull {
        return Ok(None);
    }
    let works = view.list::<Work>(&names::execution_namespace(cluster.name()))?;
    let living = works.iter().filter(|work| !work.is_terminating());
    let deletions: Vec<_> = living.map(|work| Write::delete(&**work)).collect();
    if !deletions.is_empty() && lookup::is_installed_live(view)? {
        return Ok(Some(Plan::of(deletions)));
    }
    Ok((!works.is_empty()).then(Plan::idle))
}

/// Deleting the namespace deletes the Works, and execution releases their copies.
fn finalize(
    cluster: &Cluster,
    namespace: Option<&Namespace>,
    view: View<'_>,
) -> Result<Option<Write>, Unknown> {
    if !has_finalizer(cluster) {
        return Ok(None);
    }
    let name = names::execution_namespace(cluster.name());
    match namespace {
        Some(namespace) if namespace.metadata.deletion_timestamp.is_none() => {
            let why = format!("its cluster, {}, was deleted", cluster.name());
            let message = format!("deleting Namespace {name}, which releases its copies");
            let notice = Event::on(cluster, Reason::RemoveExecutionSpaceSucceed, message);
            let write = Write::delete(namespace).with_notices([notice]).because(why);
            return Ok(lookup::is_installed_live(view)?.then_some(write));
        }
        // The cache may not have seen it come yet. It wakes this key when it does.
        None if view.live_get::<Namespace>("", &name)?.is_some() => return Ok(None),
        _ => {}
    }
    let works = Work::kind_in(&name);
    let is_empty = view.spec().objects_in(&Feed::hub(works), &name)?.is_empty()
        && view
            .answer(Read::list(&Site::Hub, works, &name))?
            .is_empty();
    let release = Write::remove_finalizer(cluster, keys::CLUSTER_FINALIZER).filter(|_| is_empty);
    Ok(release.map(|write| write.because("it has left the fleet, and its copies run on")))
}

#[cfg(test)]
mod tests {
    use flotilla_api::ObjectId;
    use flotilla_model::Model;
    use flotilla_runtime::Action;
    use serde_json::{Value, json};

    use super::*;

    const EARLIER: &str = "2020-01-01T00:00:00Z";

    fn cluster() -> Value {
        let ready = json!({"type": "Ready", "status": "True", "reason": "R", "message": "", "lastTransitionTime": EARLIER});
        json!({
            "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster",
            "metadata": {"name": "a", "finalizers": [keys::CLUSTER_FINALIZER]},
            "spec": {"syncMode": "Push"}, "status": {"conditions": [ready]},
        })
    }

    fn space() -> Value {
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "karmada-es-a"}})
    }

    fn terminating(mut object: Value) -> Value {
        object["metadata"]["deletionTimestamp"] = EARLIER.into();
        object
    }

    fn writes(objects: &[Value]) -> Vec<Write> {
        let mut model = Model::default();
        for object in objects {
            model.put(object.clone());
        }
        model
            .plan(
                flotilla_runtime::PerObject::new("cluster", plan),
                &ObjectId::new("cluster.karmada.io", "Cluster", "", "a"),
            )
            .unwrap()
            .writes
    }

    fn check(objects: &[Value], expected: &[&str]) {
        let described: Vec<_> = writes(objects)
            .iter()
            .map(|write| format!("{:?} {}", write.action, write.target))
            .collect();
        assert_eq!(described, expected);
    }

    #[test]
    fn the_finalizer_comes_before_the_execution_namespace() {
        let mut new = cluster();
        new["metadata"]["finalizers"] = json!([]);
        check(&[new], &["patch Cluster a"]);
        check(&[cluster()], &["create Namespace karmada-es-a"]);
        check(&[cluster(), space()], &[]);
    }

    #[test]
    fn a_deleted_cluster_is_held_until_its_works_are_gone() {
        let work = json!({
            "apiVersion": "work.karmada.io/v1alpha1", "kind": "Work",
            "metadata": {"namespace": "karmada-es-a", "name": "web"}, "spec": {},
        });
        check(
            &[terminating(cluster()), space()],
            &["delete Namespace karmada-es-a"],
        );
        check(&[terminating(cluster()), terminating(space()), work], &[]);
        check(
            &[terminating(cluster()), terminating(space())],
            &["patch Cluster a"],
        );
        check(&[terminating(cluster())], &["patch Cluster a"]);
    }

    #[test]
    fn a_pull_clusters_works_go_before_the_namespace_that_holds_its_agents_account() {
        let work = json!({
            "apiVersion": "work.karmada.io/v1alpha1", "kind": "Work",
            "metadata": {"namespace": "karmada-es-a", "name": "web"}, "spec": {},
        });
        let mut pulled = terminating(cluster());
        pulled["spec"]["syncMode"] = "Pull".into();
        check(
            &[pulled.clone(), space(), work.clone()],
            &["delete Work karmada-es-a/web"],
        );
        check(&[pulled.clone(), space(), terminating(work)], &[]);
        check(&[pulled, space()], &["delete Namespace karmada-es-a"]);
    }

    #[test]
    fn what_is_accepted_and_not_acted_on_is_said() {
        let check = |reason: &str, change: fn(&mut Value)| {
            let mut cluster = cluster();
            change(&mut cluster);
            let Action::PatchStatus(patch) = writes(&[cluster, space()]).remove(0).action else {
                panic!("no status")
            };
            assert_eq!(patch["status"]["conditions"][1]["reason"], reason);
        };
        check("ResourceModelsIgnored", |cluster| {
            cluster["spec"]["resourceModels"] = json!([{"grade": 0, "ranges": []}])
        });
        check("InvalidNamespaceSelector", |cluster| {
            cluster["metadata"]["annotations"] = json!({keys::NAMESPACES: "a in ("})
        });
    }
}
