//! What is assumed of the members: each takes the Works that reach it, and is healthy at once.

mod data;
mod ignored;
mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use flotilla_api::{
    ApiEnablement, ApiResource, Cluster, Disposal, ObjectId, RemovalReason, Share, Work,
    conditions, group_of, keys,
};
use flotilla_lookup::Hub;
use flotilla_runtime::{Kind, Site, Target, Typed};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::hub::HubCopy;
use crate::input::text_at;
use crate::server::{Servers, Stored, add_finalizer, finalizers, remove_finalizer};
use crate::{Error, Source, kinds};

/// One object in one cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) cluster: String,
    pub(crate) object: ObjectId,
}

#[derive(Clone)]
pub(crate) struct Copy {
    pub(crate) manifest: Rc<Value>,
    pub(crate) share: Option<Share>,
    /// `None` for the manifest of a person's own Work.
    pub(crate) template: Option<ObjectId>,
    pub(crate) is_overridden: bool,
    /// JSON pointers to the fields that are left to the member.
    ignored: Vec<String>,
    /// The member runs an earlier manifest than this one, which the hub no longer has.
    pub(crate) is_outdated: bool,
}

pub(crate) type Copies = BTreeMap<Place, Copy>;

/// What befell the copies.
#[derive(Default)]
pub(crate) struct Journal {
    pub(crate) changed_at: BTreeMap<Place, Timestamp>,
    pub(crate) exits: BTreeMap<Place, Exit>,
    /// What members said of the copies that they were refusing at the start.
    pub(crate) refusals: BTreeMap<Place, String>,
    /// Those of them for which the member has an object of its own.
    pub(crate) occupied: BTreeSet<Place>,
    pub(crate) blocked: BTreeMap<Place, Obstacle>,
    /// Copies that were taken to hold no data, though only their members could tell.
    pub(crate) unasked: BTreeSet<Place>,
}

#[derive(Clone, Copy)]
pub(crate) struct Exit {
    pub(crate) disposal: Disposal,
    /// `None` if the gate had no part in it: the Cluster, or a person's own Work, was deleted.
    pub(crate) reason: Option<RemovalReason>,
}

/// The reason and the message of a Work that does not reach its member.
pub(crate) type Obstacle = (&'static str, &'static str);

/// The reasons of `Applied=False` that come from the member itself.
const REFUSALS: [&str; 2] = ["AppliedFailed", conditions::IMMUTABLE_FIELD];
const NOT_READY: Obstacle = ("ClusterNotReady", "it waits for the cluster to be Ready");
const SUSPENDED: Obstacle = (
    "SuspendDispatching",
    "it waits while dispatching is suspended",
);
const PAUSED: Obstacle = ("Paused", "it waits for `flotilla resume`");
const STANDBY: Obstacle = (
    conditions::DRY_RUN_ACCEPTED,
    "it waits for the copy that it replaces to go",
);
const WOULD_SHRINK: Obstacle = (
    "WouldShrink",
    "it has more replicas in the member, and is not shrunk while that may cost data",
);

#[derive(Default)]
pub(crate) struct Members {
    pub(crate) copies: Copies,
    pub(crate) journal: Journal,
    /// Each Work as it was once it had been answered.
    answered: BTreeMap<Target, Rc<Stored>>,
}

impl Members {
    /// Learns what the members run from what the Works report.
    pub(crate) fn observe(hub: &mut HubCopy<'_>) -> Result<Self, Error> {
        hub.load(works(), "")?;
        let mut members = Self::default();
        for (_, stored) in hub.servers.list(&Site::Hub, works()) {
            let Ok(work) = Work::deserialize(&stored.value) else {
                continue;
            };
            let refusal = conditions::find(work.conditions(), conditions::APPLIED)
                .filter(|it| REFUSALS.contains(&it.reason.as_str()));
            let refused = places_of(&work).filter_map(|at| Some((at, refusal?.message.clone())));
            members.journal.refusals.extend(refused);
            let is_occupied = work.report().is_some_and(|it| it.occupied);
            (members.journal.occupied).extend(places_of(&work).filter(|_| is_occupied));
            let is_applied = conditions::is_true(work.conditions(), conditions::APPLIED);
            if is_applied || work.report().is_some_and(|it| !it.copy_uid.is_empty()) {
                for (place, mut copy) in copies_of(&work) {
                    copy.is_outdated = !is_applied || work.current_report().is_none();
                    members.copies.insert(place, copy);
                }
            }
        }
        Ok(members)
    }

    /// Answers the Works that have changed, and says whether there were any.
    pub(crate) fn answer(&mut self, hub: &mut Servers, source: &dyn Source) -> bool {
        let changed: Vec<_> = hub
            .list(&Site::Hub, works())
            .filter(|(at, now)| self.answered.get(*at).is_none_or(|it| !Rc::ptr_eq(it, now)))
            .map(|(at, now)| (at.clone(), now.clone()))
            .collect();
        for (at, stored) in &changed {
            if let Ok(work) = Work::deserialize(&stored.value) {
                match work.is_terminating() {
                    true => self.dispose(at, &work, hub),
                    false => self.deliver(at, &work, hub),
                }
                self.answer_about_data(at, &work, hub, source);
            }
            let answered = hub.stored(at).ok().map(|it| (at.clone(), it.clone()));
            self.answered.extend(answered);
        }
        !changed.is_empty()
    }

    fn deliver(&mut self, at: &Target, work: &Work, hub: &mut Servers) {
        let Some(cluster) = member(work, hub) else {
            return;
        };
        let wanted = copies_of(work);
        let is_in_sync = wanted.iter().all(|(place, wanted)| {
            let running = self.copies.get(place);
            running.is_some_and(|it| !it.is_outdated && it.manifest == wanted.manifest)
        });
        let obstacle = (work.spec.suspend_dispatching.then_some(SUSPENDED))
            .or(embargo(&cluster, hub))
            .or(work.origin().and_then(|it| it.standby.then_some(STANDBY)))
            .or(would_shrink(work).then_some(WOULD_SHRINK))
            .filter(|_| !is_in_sync);
        self.note(work, obstacle);
        if obstacle.is_none() {
            for (place, copy) in wanted {
                if place
                    .object
                    .is("apiextensions.k8s.io", "CustomResourceDefinition")
                {
                    serve(&place.cluster, kinds::defined_by(&copy.manifest), hub);
                }
                if !is_in_sync {
                    self.journal.changed_at.insert(place.clone(), hub.now);
                }
                self.copies.insert(place, copy);
            }
        }
        let status = status::assumed(work, obstacle, is_in_sync, hub.now);
        hub.edit(at, |stored| {
            stored["status"] = json!(status);
            if !finalizers(stored).contains(&keys::WORK_FINALIZER) {
                add_finalizer(stored, keys::WORK_FINALIZER);
            }
        });
    }

    fn dispose(&mut self, at: &Target, work: &Work, hub: &mut Servers) {
        let (cluster, mark) = (member(work, hub), work.removal());
        let mark = mark.filter(|mark| mark.approved.is_some());
        let disposal = match mark.as_ref().and_then(|mark| mark.approved) {
            Some(approved) => Some(approved),
            None if cluster.is_none() => Some(Disposal::Release),
            None if work.origin().is_some() && work.removal().is_some() => return,
            None if work.origin().is_some() => None,
            None if work.spec.suspend_dispatching => return self.note(work, Some(SUSPENDED)),
            None if work.spec.preserve_resources_on_deletion => Some(Disposal::Release),
            None => Some(Disposal::Delete),
        };
        if let Some(disposal) = disposal {
            let obstacle = cluster.and_then(|cluster| embargo(&cluster, hub));
            self.note(work, obstacle);
            if obstacle.is_some() {
                return;
            }
            let reason = mark.map(|mark| mark.reason);
            for (place, _) in copies_of(work) {
                self.copies.remove(&place);
                self.journal.changed_at.insert(place.clone(), hub.now);
                self.journal.exits.insert(place, Exit { disposal, reason });
            }
        }
        hub.edit(at, |work| remove_finalizer(work, keys::WORK_FINALIZER));
    }

    fn note(&mut self, work: &Work, obstacle: Option<Obstacle>) {
        for place in places_of(work) {
            match obstacle {
                Some(obstacle) => self.journal.blocked.insert(place, obstacle),
                None => self.journal.blocked.remove(&place),
            };
        }
    }
}

fn would_shrink(work: &Work) -> bool {
    let surplus = work.report().and_then(|it| it.surplus_replicas);
    surplus > work.origin().and_then(|it| it.may_shrink_from)
}

pub(crate) fn works() -> &'static Kind {
    &Work::kinds()[0]
}

/// One for each manifest, in their order.
pub(crate) fn places_of(work: &Work) -> impl Iterator<Item = Place> {
    work.spec.workload.manifests.iter().map(|manifest| {
        let text = |pointer| text_at(manifest, pointer);
        let (namespace, name) = (text("/metadata/namespace"), text("/metadata/name"));
        Place {
            cluster: work.cluster().unwrap_or_default().to_owned(),
            object: ObjectId::new(
                group_of(text("/apiVersion")),
                text("/kind"),
                namespace,
                name,
            ),
        }
    })
}

fn copies_of(work: &Work) -> Vec<(Place, Copy)> {
    let mut annotations = work.metadata.annotations.iter().flatten();
    let is_overridden = annotations
        .any(|(key, _)| key == keys::APPLIED_OVERRIDES || key == keys::APPLIED_CLUSTER_OVERRIDES);
    let template = work.origin().map(|origin| origin.template.id());
    let copy = |manifest: &Value| Copy {
        manifest: Rc::new(manifest.clone()),
        share: work.origin().and_then(|origin| origin.share),
        template: template.clone(),
        is_overridden,
        ignored: (work.origin().map(|origin| origin.ignore_fields.clone())).unwrap_or_default(),
        is_outdated: false,
    };
    let copies = work.spec.workload.manifests.iter().map(copy);
    places_of(work).zip(copies).collect()
}

/// The Work's Cluster, unless that is gone or going.
fn member(work: &Work, hub: &Servers) -> Option<Cluster> {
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

fn embargo(cluster: &Cluster, hub: &Servers) -> Option<Obstacle> {
    let settings = hub.get(&Target::hub::<ConfigMap>(Hub::NAMESPACE, Hub::NAME));
    let is_paused = settings.is_some_and(|it| it["data"][Hub::PAUSED_KEY] == "true");
    ((!cluster.is_ready()).then_some(NOT_READY)).or(is_paused.then_some(PAUSED))
}

/// Makes a Cluster report that it serves these kinds.
fn serve(cluster: &str, kinds: Vec<Kind>, hub: &mut Servers) {
    hub.edit(&Target::hub::<Cluster>("", cluster), |stored| {
        let Ok(cluster) = Cluster::deserialize(&*stored) else {
            return;
        };
        let lacking = kinds
            .iter()
            .filter(|kind| !cluster.serves(kind.api_version(), kind.name()));
        let mut status = cluster.status.clone().unwrap_or_default();
        status.api_enablements.extend(lacking.map(enablement));
        stored["status"] = json!(status);
    });
}

pub(crate) fn enablement(kind: &Kind) -> ApiEnablement {
    ApiEnablement {
        group_version: kind.api_version().to_owned(),
        resources: vec![ApiResource {
            name: kind.plural().to_owned(),
            kind: kind.name().to_owned(),
        }],
    }
}
