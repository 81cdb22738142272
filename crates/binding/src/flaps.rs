//! The flap guard: tells a template that is deleted and created in a loop from one that is replaced.

use flotilla_api::{Flaps, Hold, ObjectId, OnRecreate, Uid, conditions::whole_seconds};
use flotilla_interpreter::runs_again_when_recreated;
use flotilla_runtime::Object;
use jiff::{SignedDuration, Timestamp};

use crate::rollout::Arrival;
use crate::scene::{Copy, Scene};
use crate::works::Draft;

/// This many deletions of one name within [`WINDOW`] are a loop.
const LOOP: i32 = 3;
const WINDOW: SignedDuration = SignedDuration::from_mins(5);
/// How long a removal waits for a successor.
pub(crate) const HOLD: SignedDuration = SignedDuration::from_secs(30);
/// Deletions beyond this many are counted, and not remembered one by one.
const REMEMBERED: usize = 8;

/// The incarnations of one name that this process has seen. From the first hold on, the count is
/// also kept on the Works.
#[derive(Default, PartialEq)]
pub(crate) struct History {
    present: Option<Uid>,
    deleted: Vec<(Uid, Timestamp)>,
    earlier: i32,
    /// The edit of the present one that has yet to go out.
    pub(crate) arrival: Arrival,
}

impl History {
    pub(crate) fn observe(&mut self, present: Option<&Uid>, now: Timestamp) {
        self.deleted.retain(|(_, at)| now < *at + WINDOW);
        if self.deleted.is_empty() {
            self.earlier = 0;
        }
        if let Some(before) = std::mem::replace(&mut self.present, present.cloned())
            .filter(|before| Some(before) != present)
        {
            self.record(before, now);
        }
    }

    fn record(&mut self, deleted: Uid, now: Timestamp) {
        if self.deleted.iter().all(|(known, _)| *known != deleted) {
            self.deleted.push((deleted, now));
        }
        if self.deleted.len() > REMEMBERED {
            self.deleted.remove(0);
            self.earlier = self.earlier.saturating_add(1);
        }
    }

    /// Counts the deletion of a copy's template, and returns the loop that it is part of, if any.
    pub(crate) fn count(
        &mut self,
        copy: &Copy,
        successor: Option<&Object>,
        scene: &Scene<'_>,
    ) -> Option<Flaps> {
        let now = scene.view.now();
        self.record(copy.origin.template.uid.clone(), now);
        let stored = copy.origin.flaps.as_ref();
        let manager = successor
            .and_then(creator)
            .or_else(|| Some(stored?.manager.clone()))
            .unwrap_or_default();
        if copy
            .mark
            .as_ref()
            .is_some_and(|mark| !mark.reason.is_indirect())
        {
            return stored.map(|counted| Flaps {
                manager,
                ..counted.clone()
            });
        }
        let before = stored
            .filter(|flaps| is_recent(flaps, now))
            .map_or(0, |flaps| flaps.count);
        let count = self.seen().max(before.saturating_add(1));
        (count >= LOOP && !runs_again_when_recreated(scene.id)).then(|| Flaps {
            count,
            last_at: whole_seconds(now),
            manager,
        })
    }

    /// The loop that this process has seen, for a Work that is built in the middle of it.
    pub(crate) fn flaps(&self, scene: &Scene<'_>) -> Option<Flaps> {
        let (_, last) = self
            .deleted
            .last()
            .filter(|_| self.seen() >= LOOP && !runs_again_when_recreated(scene.id))?;
        let manager = scene
            .template
            .as_deref()
            .and_then(creator)
            .unwrap_or_default();
        Some(Flaps {
            count: self.seen(),
            last_at: whole_seconds(*last),
            manager,
        })
    }

    /// When there will be nothing left to remember, if there is now.
    pub(crate) fn expires(&self, now: Timestamp) -> Option<Timestamp> {
        self.deleted
            .last()
            .map(|(_, at)| *at + WINDOW)
            .filter(|expiry| now < *expiry)
    }

    fn seen(&self) -> i32 {
        self.earlier.saturating_add(self.deleted.len() as i32)
    }
}

/// Whether the copy of a deleted template is kept for the next one of its name. Under a rollout it
/// is, so that it goes on serving until its stage comes.
pub(crate) fn awaits_a_successor(copy: &Copy, flaps: Option<&Flaps>, id: &ObjectId) -> bool {
    let is_held = copy
        .mark
        .as_ref()
        .is_some_and(|mark| mark.hold == Some(Hold::Successor));
    let is_spared = flaps.is_some() || copy.own_revision().is_some();
    is_held
        || copy.origin.on_recreate == OnRecreate::Adopt
        || (is_spared && !runs_again_when_recreated(id))
}

/// Says `Flapping` for as long as another deletion would be held.
pub(crate) fn note(scene: &Scene<'_>, history: &History, draft: &mut Draft) {
    let stored = scene
        .copies
        .iter()
        .filter_map(|copy| copy.origin.flaps.clone());
    let recent = history
        .flaps(scene)
        .into_iter()
        .chain(stored)
        .filter(|flaps| is_recent(flaps, scene.view.now()));
    let Some(flaps) = recent.max_by_key(|flaps| flaps.count) else {
        return;
    };
    let manager = scene
        .template
        .as_deref()
        .and_then(creator)
        .unwrap_or(flaps.manager);
    draft.plan.recheck_at(
        flaps
            .last_at
            .0
            .checked_add(WINDOW)
            .unwrap_or(Timestamp::MAX),
    );
    draft.notes.flapping = Some(format!(
        "deleted {} times in a row and created again by field manager {manager:?}. Its copies are \
         now adopted in place, not replaced. Make that writer update it instead",
        flaps.count
    ));
}

fn is_recent(flaps: &Flaps, now: Timestamp) -> bool {
    now.duration_since(flaps.last_at.0) < WINDOW
}

fn creator(template: &Object) -> Option<String> {
    let entries = template.meta().managed_fields?.into_iter();
    let others = entries.filter(|entry| {
        entry.subresource.is_none()
            && entry.manager.as_deref() != Some(flotilla_runtime::FIELD_MANAGER)
    });
    others.min_by_key(|entry| entry.time.clone())?.manager
}
