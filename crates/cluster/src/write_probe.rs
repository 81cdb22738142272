//! Tells a member that takes no write at all from one that refuses some objects.
//!
//! Both are Ready, and both have Works that fail. So while a Work fails, the member is offered dry
//! runs that it has no cause to refuse, and only if it refuses them all does its Cluster say so.

use std::time::Duration;

use flotilla_api::conditions::{self, APPLIED, WRITES_REFUSED};
use flotilla_api::{Cluster, CopyState, ObjectId, Reason, SyncMode, Work, keys, names};
use flotilla_lookup as lookup;
use flotilla_runtime::{
    Action, Cause, Controller, Feed, Index, Indexer, Keys, Lane, Memo, Object, Plan, Site, Target,
    Typed, Unknown, View, Write,
};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

/// How long a Work must have failed, since many do until their namespace arrives, and how long it
/// is until the member is asked again.
const INTERVAL: SignedDuration = SignedDuration::from_secs(10);
const PROBE: &str = "flotilla-probe";

/// Runs beside `execution`, in the process that writes to the member.
pub struct WriteProbe;

/// The Works in this cluster that its member has not taken.
#[derive(Clone, Copy, Hash)]
struct Failing<'a>(&'a str);

impl Index for Failing<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        if let Some(work) = object.of_type::<Work>()
            && let Some(cluster) = work.cluster()
            && conditions::find(work.conditions(), APPLIED)
                .is_some_and(|it| it.reason == Reason::AppliedFailed)
        {
            keys.add(Failing(cluster));
        }
    }
}

impl Controller for WriteProbe {
    fn name(&self) -> &'static str {
        "refusals"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<Cluster>().collect()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        (feed.kind.is::<Cluster>()).then(|| (object.id(), Lane::pool(object.name())))
    }

    fn indexes(&self) -> Vec<Indexer> {
        vec![Indexer::of::<Failing>()]
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let Some(cluster) = view.spec().get::<Cluster>("", &key.name)? else {
            return Ok(Plan::gone());
        };
        let is_reached = (cluster.spec.sync_mode == SyncMode::Pull) == view.agent().is_some();
        if !is_reached || !cluster.is_ready() || lookup::hub(view)?.paused {
            return Ok(Plan::idle());
        }
        let works = Feed::hub(Work::kind_in(&names::execution_namespace(&key.name)));
        let failing = view.objects_by_index(&works, Failing(&key.name))?;
        let mut plan = Plan::idle();
        let mut lasting = failing.iter().filter_map(|it| it.typed::<Work>().ok());
        let lasting = lasting.find(|work| {
            let since = conditions::find(work.conditions(), APPLIED);
            since.is_some_and(|it| view.now().duration_since(it.last_transition_time.0) >= INTERVAL)
        });
        if !failing.is_empty() {
            plan.recheck_at(view.now() + INTERVAL);
        }
        let mut refusal = None;
        let probes = lasting.map(|work| probes(&key.name, &work, &works, view));
        // One at a time, as the first that passes settles it.
        for probe in probes.transpose()?.into_iter().flatten() {
            let tried = view.outcomes_of(&probe.target).next();
            match tried.map(|tried| &tried.result) {
                None => return Ok(Plan::of([probe])),
                Some(Err(failure)) if failure.cause == Cause::Unreachable => return Ok(plan),
                Some(Err(failure)) => refusal = refusal.or(Some(failure)),
                Some(Ok(_)) => {
                    refusal = None;
                    break;
                }
            }
        }
        // A refusal may be worded anew each time, and a write for each would tell nothing new.
        if refusal.is_none() || !conditions::is_true(cluster.conditions(), WRITES_REFUSED) {
            let cause = refusal.map(|failure| {
                let message = format!(
                    "The member answers, but takes no write, not even the dry run of an empty ConfigMap: {failure}. Check its admission policies and webhooks, Flotilla's permissions, and any gateway."
                );
                (Reason::DryRunRefused, message)
            });
            let write = lookup::write_condition(&cluster, WRITES_REFUSED, true, cause, view);
            plan.writes.extend(write);
        }
        Ok(plan)
    }

    /// Every failing Work of the cluster wakes it, and each look may cost the member three dry runs.
    fn pace(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn reaches_members(&self) -> bool {
        true
    }
}

/// An empty ConfigMap in `default` and beside the copy that fails. A policy may refuse those and
/// admit real objects, so the last is a copy that the member has taken before.
fn probes(
    cluster: &str,
    failing: &Work,
    works: &Feed,
    view: View<'_>,
) -> Result<Vec<Write>, Unknown> {
    let site = Site::member(cluster);
    let empty = |namespace: &str| {
        let kind = ConfigMap::kind_in(namespace);
        let metadata = json!({"name": PROBE, "labels": {keys::MANAGED: "true"}});
        let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        let target = Target::new(site.clone(), kind, namespace, PROBE);
        Write::new(target, Action::DryRunCreate(body))
    };
    let in_a_namespace =
        |it: &Value| Some(ObjectId::of_manifest(it)).filter(|id| !id.namespace.is_empty());
    let mut probes = vec![empty("default")];
    let manifests = &failing.spec.workload.manifests;
    let beside = manifests.iter().find_map(in_a_namespace);
    probes.extend(beside.map(|id| empty(&id.namespace)));
    let all = (view.unwatched()).objects_in(works, &names::execution_namespace(cluster))?;
    let taken = all.iter().find_map(|work| {
        let work = work.typed::<Work>().ok()?;
        let manifest = work.spec.workload.manifests.first()?;
        let id = in_a_namespace(manifest).filter(|_| CopyState::of(&work).is_applied())?;
        Some((id, manifest.clone()))
    });
    if let Some((id, mut manifest)) = taken
        && let Some(api_version) = manifest["apiVersion"].as_str()
        && let Ok(Some(kind)) = view.served(&site, api_version, &id.kind)
    {
        if let Some(Value::Object(labels)) = manifest.pointer_mut("/metadata/labels") {
            labels.insert(keys::MANAGED.to_owned(), "true".into());
        }
        let target = Target::new(site.clone(), &kind, &id.namespace, &id.name);
        probes.push(Write::new(target, Action::DryRun(manifest)));
    }
    Ok(probes)
}
