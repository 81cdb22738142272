//! Finds what still uses a copy in its cluster, so that the copy must stay there for now.

use std::sync::Arc;

use flotilla_api::{CopyState, Dependency, ObjectId, Origin, ResourceBinding, Work};
use flotilla_copies::revisions::{Inputs, Store};
use flotilla_copies::{Copy, Desired, Observed, dependents_in, staged_dependents};
use flotilla_interpreter::Interpreter;
use flotilla_lookup as lookup;
use flotilla_runtime::{Feed, Target, Typed, Unknown, View};
use serde_json::Value;

use super::references;
use crate::index::{OfPolicy, Part};

const RBAC: &str = "rbac.authorization.k8s.io";

pub(crate) fn template_of(work: &Work) -> ObjectId {
    work.origin().map(|it| it.template.id()).unwrap_or_default()
}

/// The workloads that keep a policy's object without replicas, such as a Service, beside them.
pub(crate) fn of_companion(
    copy: &Copy,
    desired: &Desired<'_>,
    view: View<'_>,
) -> Result<Vec<Arc<Work>>, Unknown> {
    let Some(policy) = (copy.origin.policy.as_ref()).filter(|_| copy.origin.share.is_none()) else {
        return Ok(Vec::new());
    };
    let (view, cluster, namespace) = (view.spec(), &copy.cluster_name, &desired.seen.id.namespace);
    let departing = view.by_index(OfPolicy(policy, namespace, Part::WorkloadsLeaving(cluster)))?;
    let is_the_policys = |it: &ResourceBinding| it.claim().is_some_and(|it| it.policy == *policy);
    let own = (desired.binding).filter(|it| is_the_policys(it) && it.spec.is_companion());
    // A webhook goes before the workload that serves it.
    let is_served = !references::endpoints(&desired.content).is_empty();
    let Some(own) = own.filter(|_| departing.is_empty() && !is_served) else {
        return Ok(departing);
    };
    // The workload's own move may not have reached its Work yet, or may have nowhere to go.
    let is_shut_out = copy.cluster.as_ref().is_some_and(|it| !own.spec.allows(it));
    let is_to_leave = |it: &ResourceBinding| is_shut_out || !it.spec.places_in(cluster);
    let key = OfPolicy(policy, namespace, Part::WorkloadsIn(cluster));
    for object in view.objects_by_index(&Feed::hub(&Work::kinds()[0]), key)? {
        let work = object.typed::<Work>()?;
        let bindings = lookup::bindings(view, &template_of(&work))?;
        if (bindings.first()).is_some_and(|it| is_the_policys(it) && is_to_leave(it)) {
            return Ok(vec![work]);
        }
    }
    Ok(Vec::new())
}

/// What uses a ClusterRole or a ClusterRoleBinding, though another policy may have placed it.
pub(crate) fn of_grant(copy: &Copy, view: View<'_>) -> Result<Option<ObjectId>, Unknown> {
    let (view, id) = (view.spec(), copy.origin.template.id());
    let manifest_beside = |id: &ObjectId| -> Result<Option<Value>, Unknown> {
        let works = lookup::works(view, id)?;
        let beside = works.iter().find(|it| it.cluster() == copy.work.cluster());
        Ok(beside.and_then(|work| work.manifest().cloned()))
    };
    if id.is(RBAC, "ClusterRoleBinding") {
        let subjects = (copy.work.manifest()).and_then(|it| it["subjects"].as_array());
        let subjects = subjects.into_iter().flatten();
        for subject in subjects.filter(|it| it["kind"] == "ServiceAccount") {
            let [namespace, name] =
                ["namespace", "name"].map(|it| subject[it].as_str().unwrap_or_default());
            let account = ObjectId::new("", "ServiceAccount", namespace, name);
            if manifest_beside(&account)?.is_some() {
                return Ok(Some(account));
            }
        }
    } else if id.is(RBAC, "ClusterRole") {
        let bindings = view.list::<ResourceBinding>("")?;
        let templates = bindings.iter().map(|binding| binding.spec.resource.id());
        for grant in templates.filter(|it| it.is(RBAC, "ClusterRoleBinding")) {
            if manifest_beside(&grant)?.is_some_and(|it| it["roleRef"]["name"] == *id.name) {
                return Ok(Some(grant));
            }
        }
    }
    Ok(None)
}

/// A claim that is in use where it is `leaving` is made in another cluster only once a workload
/// starts there. If the move is held and then undone, it would be left over, empty and held as data.
pub(crate) fn claim_awaits_one(
    cluster: &str,
    leaving: &[&Copy],
    seen: &Observed,
    view: View<'_>,
) -> Result<bool, Unknown> {
    if !seen.id.is("", "PersistentVolumeClaim") {
        return Ok(false);
    }
    let mut is_in_use = false;
    for copy in leaving {
        is_in_use |= !dependents_in(&copy.cluster_name, seen, view)?.is_empty();
    }
    let has_started = |work: &Arc<Work>| work.origin().is_some_and(|it| !it.standby);
    Ok(is_in_use && !dependents_in(cluster, seen, view)?.iter().any(has_started))
}

/// The workload that keeps the copy of a deleted template, because it has yet to get the revision
/// which does without it. In one cluster the two changes would arrive together.
pub(crate) fn after_deletion(
    copy: &Copy,
    seen: &Observed,
    view: View<'_>,
) -> Result<Option<ObjectId>, Unknown> {
    let staged = by_a_rollout(copy, seen, view)?;
    // A successor takes its place, and may be what the workload waits for.
    if staged.is_some() || seen.successor_of(copy).is_some() {
        return Ok(staged);
    }
    for work in dependents_in(&copy.cluster_name, seen, view)? {
        if is_about_to_drop(&work, &seen.id, view)? {
            return Ok(Some(template_of(&work)));
        }
    }
    Ok(None)
}

/// A replaced copy stays until its cluster is due the successor. A deleted one stays for as long as
/// a rollback could need it, since it could not be made again.
fn by_a_rollout(copy: &Copy, seen: &Observed, view: View<'_>) -> Result<Option<ObjectId>, Unknown> {
    let dependents = staged_dependents(copy, seen, view)?;
    let successor = seen.living_template().filter(|_| !dependents.is_empty());
    let successor = successor
        .map(|it| Inputs::of_dependency(it, view))
        .transpose()?;
    for work in dependents {
        let workload = template_of(&work);
        let bindings = lookup::bindings(view, &workload)?;
        let rollout = bindings.first().and_then(|binding| binding.rollout());
        let entry = rollout.and_then(|it| Some((it, it.cluster(&copy.cluster_name)?)));
        let revisions = match entry {
            Some((_, entry)) if successor.is_some() => vec![entry.revision.as_str()],
            Some((rollout, entry)) => vec![entry.revision.as_str(), rollout.last_good(entry)],
            None => Vec::from_iter(work.staged().map(|it| it.revision.as_str())),
        };
        let store = Store::open(&workload, view)?;
        for revision in revisions {
            let inputs = store.get(revision)?;
            let pin = inputs.as_ref().and_then(|inputs| inputs.pin(&seen.id));
            if pin.is_some_and(|pin| successor.as_ref().is_none_or(|it| it.revision != pin)) {
                return Ok(Some(workload));
            }
        }
    }
    Ok(None)
}

/// Whether a Work's member runs a revision that refers to `dependency`, and lacks one that is on
/// its way and does not.
fn is_about_to_drop(work: &Work, dependency: &ObjectId, view: View<'_>) -> Result<bool, Unknown> {
    let Some(Origin { template: from, .. }) = work.origin().filter(|it| !it.standby) else {
        return Ok(false);
    };
    let (spec, id) = (view.spec(), from.id());
    let is_placed = (lookup::bindings(spec, &id)?.first()).is_some_and(|it| !it.is_released());
    let template = lookup::template(spec, &id)?.present();
    let Some(template) = template.filter(|it| is_placed && !it.is_terminating()) else {
        return Ok(false);
    };
    let interpreter = Interpreter::new(lookup::rules(spec, &from.api_version, &from.kind)?);
    let references = interpreter.dependencies(&template.value()?);
    let is_it = |it: &Dependency| it.selects(dependency, &Default::default());
    if !references.is_ok_and(|all| !all.iter().any(is_it)) {
        return Ok(false);
    }
    // The Work is read again so that the member's report wakes this plan.
    let at = Target::of(work);
    let reported = view.get::<Work>(&at.namespace, &at.name)?;
    let lacks_it =
        |it: &Work| it.current_report().is_none() || CopyState::of(it).refusal().is_some();
    Ok(template.revision()?.content != from.revision.content
        || reported.as_deref().is_some_and(lacks_it))
}
