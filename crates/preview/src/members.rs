//! What is assumed of the members: each takes the Works that reach it, and is healthy at once.

mod autoscalers;
mod data;
mod status;

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{Cluster, Delivery, Disposal, Work, keys};
use flotilla_lookup::Hub;
use flotilla_model::{Model, Stored, add_finalizer, remove_finalizer};
use flotilla_runtime::{Kind, Site, Target};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Deserialize;
use serde_json::json;

use self::autoscalers::Autoscalers;
use crate::copies::{Copies, copies_of, places_of, works};
use crate::journal::{Blocked, Journal, Removed};
use crate::{Source, kinds};

#[derive(Default)]
pub(crate) struct Members {
    /// What they ran at the start.
    pub(crate) before: Copies,
    pub(crate) copies: Copies,
    pub(crate) journal: Journal,
    autoscalers: Autoscalers,
    /// Each Work as it was once it had been answered.
    answered: BTreeMap<Target, Arc<Stored>>,
}

impl Members {
    /// Learns what the members run from what the Works report.
    pub(crate) fn observe(hub: &Model) -> Self {
        let mut members = Self::default();
        for (_, stored) in hub.list(&Site::Hub, works()) {
            let Ok(work) = Work::deserialize(&stored.value) else {
                continue;
            };
            let report = work.report().cloned().unwrap_or_default();
            let delivery = Delivery::of(work.conditions(), report.occupied);
            let is_applied = delivery == Delivery::Applied;
            for (place, mut copy) in copies_of(&work) {
                if let Delivery::Refused(cause) | Delivery::Occupied(cause) = &delivery {
                    (members.journal.refusals).insert(place.clone(), cause.message.to_owned());
                }
                (members.journal.occupied).extend(report.occupied.then(|| place.clone()));
                if is_applied || !report.copy_uid.is_empty() {
                    copy.is_outdated = !is_applied || work.current_report().is_none();
                    copy.autoscaled = report.autoscaled.as_ref().map(|it| it.replicas);
                    members.copies.insert(place, copy);
                }
            }
        }
        members.autoscalers = Autoscalers::observe(&members.copies);
        members.before = members.copies.clone();
        members
    }

    /// Ends the run. Each copy's manifest then has the replica count that it really runs.
    pub(crate) fn finish(&mut self, hub: &Model) {
        self.autoscalers.release(&mut self.copies);
        autoscalers::show_counts(&mut self.before, hub);
        autoscalers::show_counts(&mut self.copies, hub);
    }

    /// Answers the Works that have changed, and says whether there were any.
    pub(crate) fn answer(&mut self, hub: &mut Model, source: &dyn Source) -> bool {
        let is_answered = |at: &Target, now: &Arc<Stored>| {
            (self.answered.get(at)).is_some_and(|it| Arc::ptr_eq(it, now))
        };
        let changed: Vec<_> = (hub.list(&Site::Hub, works()))
            .filter(|(at, now)| !is_answered(at, now))
            .map(|(at, now)| (at.clone(), now.clone()))
            .collect();
        for (at, stored) in &changed {
            if let Ok(work) = Work::deserialize(&stored.value) {
                match work.is_terminating() {
                    true => self.dispose(at, &work, hub),
                    false => self.deliver(at, &work, hub),
                }
                let is_ready = || member(&work, hub).is_some_and(|it| it.is_ready());
                if work.mark().is_some()
                    && is_ready()
                    && let Some(report) = data::answer(&work, source, &mut self.journal)
                {
                    hub.edit(at, |it| it["status"]["flotilla"]["data"] = json!(report));
                }
            }
            let answered = hub.stored(at).ok().map(|it| (at.clone(), it.clone()));
            self.answered.extend(answered);
        }
        !changed.is_empty()
    }

    fn deliver(&mut self, at: &Target, work: &Work, hub: &mut Model) {
        let Some(cluster) = member(work, hub) else {
            return;
        };
        let wanted = copies_of(work);
        let is_in_sync = wanted.iter().all(|(place, wanted)| {
            let running = self.copies.get(place);
            running.is_some_and(|it| !it.is_outdated && it.manifest == wanted.manifest)
        });
        let is_standby = work.origin().is_some_and(|it| it.standby);
        let blocked = (work.spec.suspend_dispatching.then_some(Blocked::Suspended))
            .or(writes_stopped(&cluster, hub))
            .or(is_standby.then_some(Blocked::OnStandby))
            .or(would_shrink(work).then_some(Blocked::WouldShrink))
            .filter(|_| !is_in_sync);
        self.note(work, blocked);
        if blocked.is_none() {
            for (place, mut copy) in wanted {
                if place.object.is_definition() {
                    serve(&place.cluster, kinds::defined_by(&copy.manifest), hub);
                }
                if !is_in_sync {
                    self.journal.changed_at.insert(place.clone(), hub.now);
                }
                copy.autoscaled = self.autoscalers.count(work, &place, &copy, &self.copies);
                self.copies.insert(place, copy);
            }
        }
        let status = status::assumed(work, blocked, is_in_sync, hub.now);
        hub.edit(at, |stored| {
            stored["status"] = json!(status);
            add_finalizer(stored, keys::WORK_FINALIZER);
        });
    }

    fn dispose(&mut self, at: &Target, work: &Work, hub: &mut Model) {
        let (cluster, mark) = (member(work, hub), work.removal());
        let mark = mark.filter(|mark| mark.approved.is_some());
        let disposal = match mark.as_ref().and_then(|mark| mark.approved) {
            Some(approved) => Some(approved),
            None if cluster.is_none() => Some(Disposal::Release),
            None if work.origin().is_some() && work.removal().is_some() => return,
            None if work.origin().is_some() => None,
            None if work.spec.suspend_dispatching => {
                return self.note(work, Some(Blocked::Suspended));
            }
            None if work.spec.preserve_resources_on_deletion => Some(Disposal::Release),
            None => Some(Disposal::Delete),
        };
        if let Some(disposal) = disposal {
            let blocked = cluster.and_then(|cluster| writes_stopped(&cluster, hub));
            self.note(work, blocked);
            if blocked.is_some() {
                return;
            }
            let reason = mark.map(|mark| mark.reason);
            let removed = Removed { disposal, reason };
            for place in places_of(work) {
                self.copies.remove(&place);
                self.journal.changed_at.insert(place.clone(), hub.now);
                self.journal.removed.insert(place, removed);
            }
        }
        hub.edit(at, |work| remove_finalizer(work, keys::WORK_FINALIZER));
    }

    fn note(&mut self, work: &Work, blocked: Option<Blocked>) {
        for place in places_of(work) {
            match blocked {
                Some(blocked) => self.journal.blocked.insert(place, blocked),
                None => self.journal.blocked.remove(&place),
            };
        }
    }
}

fn would_shrink(work: &Work) -> bool {
    let surplus = work.report().and_then(|it| it.surplus_replicas);
    surplus > work.origin().and_then(|it| it.may_shrink_from)
}

/// The Work's Cluster, unless that is gone or going.
fn member(work: &Work, hub: &Model) -> Option<Cluster> {
    let stored = hub.get(&Target::hub::<Cluster>("", work.cluster()?))?;
    // The APIs and the room of a cluster are most of it, and play no part here.
    let outline = json!({
        "metadata": {"deletionTimestamp": stored["metadata"]["deletionTimestamp"]},
        "spec": stored["spec"],
        "status": {"conditions": stored["status"].get("conditions").unwrap_or(&json!([]))},
    });
    let cluster = Cluster::deserialize(&outline).ok();
    cluster.filter(|cluster| cluster.metadata.deletion_timestamp.is_none())
}

/// What stops every write to a cluster.
fn writes_stopped(cluster: &Cluster, hub: &Model) -> Option<Blocked> {
    let settings = hub.get(&Target::hub::<ConfigMap>(Hub::NAMESPACE, Hub::NAME));
    let is_paused = settings.is_some_and(|it| it["data"][Hub::PAUSED_KEY] == "true");
    ((!cluster.is_ready()).then_some(Blocked::ClusterNotReady))
        .or(is_paused.then_some(Blocked::Paused))
}

/// Makes a Cluster report that it serves these kinds.
fn serve(cluster: &str, kinds: Vec<Kind>, hub: &mut Model) {
    hub.edit(&Target::hub::<Cluster>("", cluster), |stored| {
        let Ok(cluster) = Cluster::deserialize(&*stored) else {
            return;
        };
        let lacking = kinds
            .iter()
            .filter(|kind| !cluster.serves(kind.api_version(), kind.name()));
        let mut status = cluster.status.clone().unwrap_or_default();
        status
            .api_enablements
            .extend(lacking.map(kinds::enablement));
        stored["status"] = json!(status);
    });
}
