//! The way from a copy down to its pods and events.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{LabelSelector, selector};
use flotilla_runtime::{Cause, Kind, Object, Read, Selection, Site, Target, Typed, Unknown};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Event, Pod};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Ailment, Ask, Depth, Diagnosis, pods};

/// The most events of one object that one look reads, and the most pods of a large workload.
const LISTED: usize = 100;
/// The most objects that are followed of those that an operator made for a custom resource.
const CHILDREN: usize = 8;
/// Controllers retry at most 1,000 s apart, so an older event is about something that has passed.
const RECENT: SignedDuration = SignedDuration::from_mins(20);

type Found = Result<Option<Diagnosis>, Unknown>;

pub(super) struct Inquiry<'a> {
    pub(super) site: &'a Site,
    pub(super) depth: Depth,
    pub(super) now: Timestamp,
    pub(super) ask: Ask<'a>,
}

impl Inquiry<'_> {
    pub(super) fn of_copy(&self, copy: &Object) -> Found {
        let value = copy.value()?;
        if runs_pods(copy.kind()) {
            return self.of_workload(copy, &value);
        }
        let is_custom = copy.kind().group().contains('.')
            && !matches!(copy.kind().group(), "networking.k8s.io");
        let deeper = if is_custom {
            self.of_children(copy)
        } else {
            Ok(None)
        };
        let own = if is_custom {
            of_custom_status(&value)
        } else {
            of_built_in_status(copy.kind(), &value)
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
        let refusal = condition(value, "ReplicaFailure", "True")
            .map(|failure| of_refusal(text(&failure["message"])));
        let faults = unready.iter().filter_map(|(_, pod)| pods::fault(pod));
        if let Some(found) = faults.chain(refusal).min_by_key(|found| found.ailment) {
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
        Ok(found.map(|found| Diagnosis {
            pod: pod.metadata.name.clone(),
            ..found
        }))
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
        let [pending, running] = ["Pending", "Running"].map(|phase| {
            self.read(Read::Select(Selection {
                labels: pairs.join(","),
                fields: format!("status.phase={phase}"),
                limit,
                ..Selection::all(self.site, &pod_kind(), workload.namespace())
            }))
        });
        let mut pods = [pending?, running?].concat();
        pods.retain(|pod| selector::matches(&wanted, &pod.labels()) == Ok(true));
        Ok(pods)
    }

    /// Follows owner references to the workloads that an operator has made.
    fn of_children(&self, parent: &Object) -> Found {
        if parent.namespace().is_empty() {
            return Ok(None);
        }
        let is_child = |object: &Arc<Object>| {
            let mut owners = object.meta().owner_references.into_iter().flatten();
            owners.any(|owner| owner.uid == parent.uid().as_str())
        };
        let owned = |kind: Kind| -> Result<Vec<Target>, Unknown> {
            let all = self.read(Read::List {
                site: self.site.clone(),
                kind,
                namespace: parent.namespace().to_owned(),
            })?;
            let owned = all.into_iter().filter(is_child);
            Ok(owned.map(|child| child.target(self.site)).collect())
        };
        let [sets, deployments, daemons] = [
            ("StatefulSet", "statefulsets"),
            ("Deployment", "deployments"),
            ("DaemonSet", "daemonsets"),
        ]
        .map(|(name, plural)| owned(Kind::new("apps/v1", name, plural, true)));
        let mut children = [sets?, deployments?, daemons?].concat();
        if children.is_empty() && self.depth == Depth::Thorough {
            children = owned(pod_kind())?;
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
        let found = self.read(Read::Select(Selection {
            fields: format!("type=Warning,involvedObject.uid={}", object.uid()),
            limit: Some(LISTED),
            ..Selection::all(self.site, Event::kind_in(namespace), namespace)
        }))?;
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
                    Diagnosis::new(Ailment::WarningEvent, summary, &message)
                }
            }
        }))
    }

    /// What may not be read, or is not there, is no evidence. An outage is unknown.
    fn read(&self, read: Read) -> Result<Vec<Arc<Object>>, Unknown> {
        use Cause::{Forbidden, KindMissing, NamespaceMissing, NotFound};
        match (self.ask)(read) {
            Err(Unknown::Failed(failure))
                if matches!(
                    failure.cause,
                    Forbidden | NotFound | NamespaceMissing | KindMissing
                ) =>
            {
                Ok(Vec::new())
            }
            answer => answer,
        }
    }
}

/// Follows every lead before it waits for any, so that their reads are made together.
fn most_telling(leads: impl IntoIterator<Item = Found>) -> Found {
    let leads: Vec<Found> = leads.into_iter().collect();
    let found = leads.into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(found.into_iter().flatten().min_by_key(|it| it.ailment))
}

fn pod_kind() -> Kind {
    Kind::new("v1", "Pod", "pods", true)
}

/// Whether it is a workload on which no controller in its member has acted, so that it has no pods.
pub(super) fn is_untouched(copy: &Object) -> bool {
    #[derive(Deserialize)]
    struct Workload {
        status: Option<BTreeMap<String, IgnoredAny>>,
    }
    let is_blank = |it: Workload| it.status.is_none_or(|status| status.is_empty());
    runs_pods(copy.kind()) && copy.decode().is_ok_and(is_blank)
}

fn runs_pods(kind: &Kind) -> bool {
    matches!(
        (kind.group(), kind.name()),
        ("", "Pod")
            | ("batch", "Job")
            | (
                "apps",
                "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet"
            )
    )
}

fn last_seen(event: &Event) -> Option<Timestamp> {
    let series = event.series.as_ref();
    (series.and_then(|it| Some(it.last_observed_time.as_ref()?.0)))
        .or(event.last_timestamp.as_ref().map(|it| it.0))
        .or(event.event_time.as_ref().map(|it| it.0))
}

/// Leaves out the name of the pod, which is new at each attempt.
fn of_refusal(message: &str) -> Diagnosis {
    let cause = (message.split_once(" is forbidden: ")).map_or(message, |(_, cause)| cause);
    if cause.contains("quota: ") {
        let summary = format!("a quota refuses its pods: {cause}");
        Diagnosis::new(Ailment::QuotaExceeded, summary, "")
    } else {
        Diagnosis::new(Ailment::PodsRefused, "its pods are refused", cause)
    }
}

fn of_failed_run(object: &Value) -> Option<Diagnosis> {
    let failure = (condition(object, "Failed", "True"))
        .or(condition(object, "FailureTarget", "True"))
        .or(Some(&object["status"]).filter(|status| status["phase"] == "Failed"))?;
    let summary = "it has run and failed";
    Some(Diagnosis::new(Ailment::RunFailed, summary, said(failure)))
}

fn of_custom_status(object: &Value) -> Option<Diagnosis> {
    let status = &object["status"];
    if status.as_object().is_none_or(|fields| fields.is_empty()) {
        let summary = "no operator has written a status for it";
        return Some(Diagnosis::new(Ailment::NoStatus, summary, ""));
    }
    let generation = object["metadata"]["generation"].as_i64();
    if (status["observedGeneration"].as_i64()).is_some_and(|seen| Some(seen) < generation) {
        let summary = "its operator has not seen its latest change";
        return Some(Diagnosis::new(Ailment::StatusBehind, summary, ""));
    }
    let ready = condition(object, "Ready", "False").or(condition(object, "Ready", "Unknown"))?;
    let summary = "its operator says that it is not Ready";
    Some(Diagnosis::new(Ailment::NotReady, summary, said(ready)))
}

fn of_built_in_status(kind: &Kind, object: &Value) -> Option<Diagnosis> {
    let status = &object["status"];
    let summary = match kind.name() {
        "Service" | "Ingress" if status["loadBalancer"]["ingress"][0].is_null() => {
            "no load balancer has given it an address"
        }
        "PersistentVolumeClaim" if status["phase"] != "Bound" => "no volume is bound to it",
        _ => return None,
    };
    Some(Diagnosis::new(Ailment::NotReady, summary, ""))
}

fn condition<'a>(object: &'a Value, type_: &str, status: &str) -> Option<&'a Value> {
    let mut conditions = object["status"]["conditions"].as_array()?.iter();
    conditions.find(|it| it["type"] == type_ && it["status"] == status)
}

fn said(condition: &Value) -> &str {
    (condition["message"].as_str()).unwrap_or(text(&condition["reason"]))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
