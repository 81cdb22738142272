//! What a rollout must not forget when its binding goes, or another writer erases that one's status.

use flotilla_api::conditions::whole_seconds;
use flotilla_api::{
    ClusterRollout, ClusterRolloutState as State, ResourceBinding, ResourceRef, RolloutRequests,
    RolloutStatus, Time,
};
use flotilla_runtime::{Plan, Unknown, Write};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::circumstances::Circumstances;
use super::store::Store;
use crate::scene::Scene;

/// For how long after its last copy has gone a template that comes back goes on with its rollout.
const REMEMBERED: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    pub(super) template: ResourceRef,
    /// The UID of the binding that the status and the requests were copied from.
    binding: Option<String>,
    status: RolloutStatus,
    requests: RolloutRequests,
    pub(super) first_seen: Circumstances,
    /// Since when there has been no binding and no copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ended_at: Option<Time>,
}

impl Record {
    /// Leaves out what the next plan finds again, so that scaling and health cost no write here.
    pub(super) fn of(binding: &ResourceBinding, first_seen: Circumstances) -> Option<Self> {
        let mut status = on(binding)?.clone();
        (status.template, status.summary, status.answered) = Default::default();
        if !status.phase.has_failed() {
            status.message.clear();
        }
        for entry in &mut status.clusters {
            (entry.message, entry.healthy_at) = Default::default();
            entry.state = match entry.state {
                State::Reverting | State::Reverted => State::Reverting,
                _ => State::Pending,
            };
        }
        Some(Self {
            template: ResourceRef {
                resource_version: String::new(),
                ..binding.spec.resource.clone()
            },
            binding: binding.metadata.uid.clone(),
            status,
            requests: lasting(binding.rollout_requests()),
            first_seen,
            ended_at: None,
        })
    }

    /// Whether it agrees on the revision that a cluster is due.
    pub(super) fn has(&self, entry: &ClusterRollout) -> bool {
        (self.status.cluster(&entry.name)).is_some_and(|it| it.revision == entry.revision)
    }
}

fn on(binding: &ResourceBinding) -> Option<&RolloutStatus> {
    binding.status.as_ref()?.rollout.as_ref()
}

fn lasting(requests: RolloutRequests) -> RolloutRequests {
    RolloutRequests {
        asked: 0,
        ..requests
    }
}

/// The binding's, which is never behind the saved one. If it has none, the saved one.
pub(super) fn status<'a>(
    binding: &'a ResourceBinding,
    saved: Option<&'a Record>,
) -> Option<&'a RolloutStatus> {
    on(binding).or(saved.map(|it| &it.status))
}

/// The binding's, with those of the binding before it until it has taken the record over.
pub(super) fn requests(binding: &ResourceBinding, saved: Option<&Record>) -> RolloutRequests {
    let own = binding.rollout_requests();
    match saved.filter(|it| it.binding != binding.metadata.uid && on(binding).is_none()) {
        Some(saved) => RolloutRequests {
            paused: own.paused || saved.requests.paused,
            asked: own.asked,
            ..saved.requests.clone()
        },
        None => own,
    }
}

/// `None` if the binding has these requests already.
pub(super) fn restore_requests(
    binding: &ResourceBinding,
    requests: &RolloutRequests,
) -> Option<Write> {
    if binding.rollout_requests() == *requests {
        return None;
    }
    let mut after = binding.clone();
    after.set_rollout_requests(requests);
    Write::update(binding, &after)
}

/// Saves what a binding that is being deleted has been told or asked since the last save.
pub(crate) fn remember(scene: &Scene<'_>) -> Result<Option<Write>, Unknown> {
    let is_going = |it: &ResourceBinding| it.metadata.deletion_timestamp.is_some();
    let Some(binding) = scene
        .bindings
        .first()
        .filter(|it| is_going(it) && it.is_staged())
    else {
        return Ok(None);
    };
    let Some(store) = open(scene)? else {
        return Ok(None);
    };
    let saved = store.record.as_ref();
    let first_seen = saved.map(|it| it.first_seen.clone()).unwrap_or_default();
    let record = Record::of(binding, first_seen).or_else(|| {
        Some(Record {
            requests: lasting(requests(binding, saved)),
            ..saved?.clone()
        })
    });
    let write = record.and_then(|record| store.save(&record));
    Ok(write.filter(|write| store.refusal(std::slice::from_ref(write)).is_none()))
}

/// For a template with no binding and no copy. Its revisions go with it, since they have its
/// content and its Secrets. The record, which has only digests, stays for [`REMEMBERED`].
pub(crate) fn forget(scene: &Scene<'_>, plan: &mut Plan) -> Result<(), Unknown> {
    let Some(store) = open(scene)? else {
        return Ok(());
    };
    let now = scene.view.now();
    let ended_at = |it: &Record| it.ended_at.clone().unwrap_or_else(|| whole_seconds(now));
    let end = |it: &Record| {
        ended_at(it)
            .0
            .checked_add(REMEMBERED)
            .unwrap_or(Timestamp::MIN)
    };
    let record = store.record.as_ref();
    match record.filter(|it| !it.status.stable_revision.is_empty() && now < end(it)) {
        Some(record) => {
            plan.recheck_at(end(record));
            plan.writes.extend(store.save(&Record {
                ended_at: Some(ended_at(record)),
                ..record.clone()
            }));
            if scene.template.is_none() {
                plan.writes.extend(store.delete_all_but(&[]));
            }
        }
        None => plan.writes.extend(store.delete_all()),
    }
    Ok(())
}

/// `None` without the right to read revisions, which must not keep anything else from going.
fn open<'a>(scene: &Scene<'a>) -> Result<Option<Store<'a>>, Unknown> {
    match Store::open(scene.id, scene.view) {
        Err(Unknown::Failed(_)) => Ok(None),
        store => store.map(Some),
    }
}
