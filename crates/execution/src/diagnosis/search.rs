//! Searches for a cause, from a copy down to its pods and their events.

use std::cmp::Reverse;
use std::sync::Arc;

use flotilla_api::{LabelSelector, Reason, selector};
use flotilla_interpreter::Json;
use flotilla_runtime::{Cause, Kind, Object, Query, Read, Site, Target, Unknown};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{Event, Pod};
use serde_json::Value;

use super::cause::Diagnosis;
use super::pods;
use super::status::{
    condition, of_built_in_status, of_custom_status, of_failed_run, of_refusal, runs_pods,
};

/// The most events of one object that one look reads, and the most pods of a large workload.
const LISTED: usize = 100;
/// The most objects that are followed of those that an operator made for a custom resource.
const CHILDREN: usize = 8;
/// Controllers retry at most 1,000 s apart, so an older event is about something that has passed.
const RECENT: SignedDuration = SignedDuration::from_mins(20);
const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";

type Found = Result<Option<Diagnosis>, Unknown>;

/// How much a look may cost the member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Spares it most lists of events, which no cache serves. In a burst, every copy is slow to start.
    Quick,
    Thorough,
}

/// Answers a read of a member, or says that the answer is on its way.
pub type Ask<'a> = &'a dyn Fn(Read) -> Result<Vec<Arc<Object>>, Unknown>;

/// The deepest cause to be found for a copy that is not healthy. `None` if nothing is amiss.
pub fn diagnose(copy: &Object, site: &Site, depth: Depth, now: Timestamp, ask: Ask<'_>) -> Found {
    Search {
        site,
        depth,
        now,
        ask,
    }
    .of_copy(copy)
}

struct Search<'a> {
    site: &'a Site,
    depth: Depth,
    now: Timestamp,
    ask: Ask<'a>,
}

impl Search<'_> {
    fn of_copy(&self, copy: &Object) -> Found {
        let value = copy.value()?;
        if runs_pods(copy.kind()) {
            return self.of_workload(copy, &value);
        }
        let (deeper, own) = match copy.kind().group() {
            group if group.contains('.') && group != "networking.k8s.io" => {
                (self.of_children(copy), of_custom_status(&value))
            }
            _ => (Ok(None), of_built_in_status(copy.kind(), &value)),
        };
        most_telling([deeper, self.of_warnings(copy), Ok(own)])
    }

    fn of_workload(&self, workload: &Object, value: &Value) -> Found {
        if let Some(failure) = of_failed_run(value) {
            return Ok(Some(failure));
        }
        let mut pods = match workload.kind().name() {
            "Pod" => Vec::new(),
            _ => self.pods_of(workload, value)?,
        };
        pods.sort_by_key(|pod| Reverse(pod.meta().creation_timestamp));
        let candidates = (workload.kind().name() == "Pod").then_some(workload);
        let unready: Vec<(&Object, Pod)> = (candidates.into_iter())
            .chain(pods.iter().map(Arc::as_ref))
            .filter(|object| !object.is_terminating())
            .filter_map(|object| Some((object, object.decode::<Pod>().ok()?)))
            .filter(|(_, pod)| !pods::is_ready(pod))
            .collect();
        let stuck = (unready.iter()).find_map(|(_, pod)| pods::outdated(pod, value));
        if stuck.is_some() {
            return Ok(stuck);
        }
        let refusal = condition(value, "ReplicaFailure", "True")
            .map(|failure| of_refusal(failure.text("/message")));
        let faults = unready.iter().filter_map(|(_, pod)| pods::fault(pod));
        if let Some(found) = faults.chain(refusal).min_by_key(Diagnosis::rank) {
            return Ok(Some(found));
        }
        let Some((object, pod)) = unready.first() else {
            // These tell of a refused pod in a condition, and the other kinds only in an event.
            let has_a_condition = matches!(workload.kind().name(), "Deployment" | "ReplicaSet");
            if has_a_condition || value["status"]["observedGeneration"].is_null() {
                return self.of_warnings(workload);
            }
            return self.of_events(workload);
        };
        let found = self.of_warnings(object)?.or_else(|| pods::unready(pod));
        Ok(found.map(|found| found.in_pod(pod.metadata.name.as_ref())))
    }

    /// Pending pods are listed apart, or a few would be lost among many that run.
    fn pods_of(&self, workload: &Object, value: &Value) -> Result<Vec<Arc<Object>>, Unknown> {
        let wanted = serde_json::from_value::<LabelSelector>(value["spec"]["selector"].clone());
        let Some(wanted) = wanted.ok().filter(|it| selector::validate(it).is_ok()) else {
            return Ok(Vec::new());
        };
        let counts = ["replicas", "currentNumberScheduled", "active"];
        let count = counts.iter().find_map(|it| value["status"][*it].as_u64());
        if count.unwrap_or(0) == 0 {
            return Ok(Vec::new());
        }
        // A list with a limit may be read from etcd, and one without comes from the server's cache.
        let limit = (count > Some(LISTED as u64)).then_some(LISTED);
        let pairs = wanted.match_labels.iter().flatten();
        let pairs: Vec<_> = pairs.map(|(key, value)| format!("{key}={value}")).collect();
        let all = Query::new(&Kind::of::<Pod>(), workload.namespace()).labelled(&pairs.join(","));
        let [pending, running] = ["Pending", "Running"]
            .map(|phase| self.select(all.clone().with_field("status.phase", phase), limit));
        let mut pods = [pending?, running?].concat();
        pods.retain(|pod| selector::matches(&wanted, &pod.labels()) == Ok(true));
        // What fails in the pods of an earlier revision is not what blocks the Deployment now.
        if workload.kind().name() == "Deployment"
            && value["status"]["updatedReplicas"].as_u64() != count
            && let Some(newest) = self.newest_replica_set(workload, &all.labels)?
        {
            pods.retain(|pod| is_owned_by(pod, &newest));
        }
        Ok(pods)
    }

    fn newest_replica_set(
        &self,
        deployment: &Object,
        labels: &str,
    ) -> Result<Option<Arc<Object>>, Unknown> {
        let sets = Query::new(&Kind::of::<ReplicaSet>(), deployment.namespace()).labelled(labels);
        let all = self.select(sets, None)?;
        let revision = |set: &Arc<Object>| -> Option<u64> {
            let annotations = set.meta().annotations?;
            annotations.get(DEPLOYMENT_REVISION)?.parse().ok()
        };
        let own = all.into_iter().filter(|set| is_owned_by(set, deployment));
        Ok(own.max_by_key(revision))
    }

    /// Follows owner references to the workloads that an operator has made.
    fn of_children(&self, parent: &Object) -> Found {
        if parent.namespace().is_empty() {
            return Ok(None);
        }
        let owned = |kind: Kind| -> Result<Vec<Target>, Unknown> {
            let all = self.read(Read::list(self.site, &kind, parent.namespace()))?;
            let owned = all.into_iter().filter(|it| is_owned_by(it, parent));
            Ok(owned.map(|child| child.target(self.site)).collect())
        };
        // All are asked for before any answer is awaited.
        let sets = owned(Kind::of::<StatefulSet>());
        let deployments = owned(Kind::of::<Deployment>());
        let daemons = owned(Kind::of::<DaemonSet>());
        let mut children = [sets?, deployments?, daemons?].concat();
        if children.is_empty() && self.depth == Depth::Thorough {
            children = owned(Kind::of::<Pod>())?;
        }
        let of_child = |target: Target| -> Found {
            match self.read(Read::Get(target))?.pop() {
                Some(child) => self.of_workload(&child, &child.value()?),
                None => Ok(None),
            }
        };
        most_telling(children.into_iter().take(CHILDREN).map(of_child))
    }

    fn of_warnings(&self, object: &Object) -> Found {
        match self.depth {
            Depth::Quick => Ok(None),
            Depth::Thorough => self.of_events(object),
        }
    }

    fn of_events(&self, object: &Object) -> Found {
        // The events of a cluster-scoped object are in `default`.
        let namespace = Some(object.namespace()).filter(|it| !it.is_empty());
        let namespace = namespace.unwrap_or("default");
        let warnings = Query::of::<Event>(namespace).with_field("type", "Warning");
        let warnings = warnings.with_field("involvedObject.uid", object.uid().as_str());
        let found = self.select(warnings, Some(LISTED))?;
        let events = found.iter().filter_map(|it| it.decode::<Event>().ok());
        let recent = events
            .filter(|it| last_seen(it).is_some_and(|at| self.now.duration_since(at) < RECENT));
        // By reason before time, or two that take turns would each be the latest in turn.
        let chosen = recent.min_by_key(|it| (it.reason.clone(), Reverse(last_seen(it))));
        Ok(chosen.map(|event| {
            let message = event.message.unwrap_or_default();
            match event.reason.unwrap_or_default().as_str() {
                "FailedCreate" if runs_pods(object.kind()) => of_refusal(&message),
                reason => {
                    let summary = format!("a {} has the warning {reason}", object.kind().name());
                    Diagnosis::new(Reason::WarningEvent, summary, &message)
                }
            }
        }))
    }

    fn select(&self, query: Query, limit: Option<usize>) -> Result<Vec<Arc<Object>>, Unknown> {
        self.read(Read::Select(self.site.clone(), query, limit))
    }

    /// What may not be read, or is not there, is no evidence. An outage is unknown.
    fn read(&self, read: Read) -> Result<Vec<Arc<Object>>, Unknown> {
        use Cause::{Forbidden, KindMissing, NamespaceMissing, NotFound};
        let no_evidence = [Forbidden, NotFound, NamespaceMissing, KindMissing];
        match (self.ask)(read) {
            Err(Unknown::Failed(it)) if no_evidence.contains(&it.cause) => Ok(Vec::new()),
            answer => answer,
        }
    }
}

/// Follows every lead before it waits for any, so that their reads are made together.
fn most_telling(leads: impl IntoIterator<Item = Found>) -> Found {
    let leads: Vec<Found> = leads.into_iter().collect();
    let found = leads.into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(found.into_iter().flatten().min_by_key(Diagnosis::rank))
}

fn is_owned_by(object: &Object, owner: &Object) -> bool {
    let mut owners = object.meta().owner_references.into_iter().flatten();
    owners.any(|it| it.uid == owner.uid().as_str())
}

fn last_seen(event: &Event) -> Option<Timestamp> {
    let series = event.series.as_ref();
    (series.and_then(|it| Some(it.last_observed_time.as_ref()?.0)))
        .or(event.last_timestamp.as_ref().map(|it| it.0))
        .or(event.event_time.as_ref().map(|it| it.0))
}
