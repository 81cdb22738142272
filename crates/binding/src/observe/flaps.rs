//! Tells a template that is deleted and created in a loop, or *flaps*, from one that is replaced.

use flotilla_api::conditions::whole_seconds;
use flotilla_api::{Flaps, Uid};
use flotilla_copies::{Copy, Observed};
use flotilla_interpreter::runs_again_when_recreated;
use flotilla_runtime::{FIELD_MANAGER, Object};
use jiff::{SignedDuration, Timestamp};

/// This many deletions of one name within [`WINDOW`] are a loop. A person may well replace a
/// template twice, while a tool that fights another does so at each sync.
const LOOP: i32 = 3;
const WINDOW: SignedDuration = SignedDuration::from_mins(5);
/// Deletions beyond this many are counted, and not remembered one by one.
const REMEMBERED: usize = 8;

/// The deletions of one name that this process has seen. Once they are a loop, their count is also
/// kept on the Works.
#[derive(Default, PartialEq)]
pub(crate) struct Deletions {
    present: Option<Uid>,
    deleted: Vec<(Uid, Timestamp)>,
    earlier: i32,
}

impl Deletions {
    /// Takes note of the template that has the name now.
    pub(crate) fn observe(&mut self, present: Option<&Uid>, now: Timestamp) {
        self.deleted.retain(|(_, at)| now < *at + WINDOW);
        if self.deleted.is_empty() {
            self.earlier = 0;
        }
        let before = std::mem::replace(&mut self.present, present.cloned());
        if let Some(before) = before.filter(|before| Some(before) != present) {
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
        now: Timestamp,
    ) -> Option<Flaps> {
        self.record(copy.origin.template.uid.clone(), now);
        let stored = copy.origin.flaps.as_ref();
        let manager = (successor.and_then(creator)).or_else(|| Some(stored?.manager.clone()));
        let manager = manager.unwrap_or_default();
        // The gate's mark shows that this deletion is in the stored count already.
        if (copy.mark.as_ref()).is_some_and(|mark| !mark.reason.is_indirect()) {
            return stored.cloned().map(|flaps| Flaps { manager, ..flaps });
        }
        let before = stored
            .filter(|it| is_recent(it, now))
            .map_or(0, |it| it.count);
        let count = self.total().max(before.saturating_add(1));
        let can_flap = !runs_again_when_recreated(&copy.origin.template.id());
        (count >= LOOP && can_flap).then(|| Flaps {
            count,
            last_at: whole_seconds(now),
            manager,
        })
    }

    /// The loop that this process has seen, for a Work that is built in the middle of it.
    pub(crate) fn flaps(&self, seen: &Observed) -> Option<Flaps> {
        let (_, last) = self.deleted.last()?;
        (self.total() >= LOOP && !runs_again_when_recreated(&seen.id)).then(|| Flaps {
            count: self.total(),
            last_at: whole_seconds(*last),
            manager: (seen.template.as_deref().and_then(creator)).unwrap_or_default(),
        })
    }

    /// The loop that this process or the Works know of, in words, and until when another deletion
    /// would be held.
    pub(crate) fn flapping(&self, seen: &Observed, now: Timestamp) -> Option<(String, Timestamp)> {
        let stored = seen.copies.iter().filter_map(|it| it.origin.flaps.clone());
        let all = self.flaps(seen).into_iter().chain(stored);
        let recent = all.filter(|it| is_recent(it, now));
        let flaps = recent.max_by_key(|it| it.count)?;
        let manager = (seen.template.as_deref().and_then(creator)).unwrap_or(flaps.manager);
        let message = format!(
            "deleted {} times in a row and created again by field manager {manager:?}. Its \
             copies are now adopted in place, not replaced. Make that writer update it instead",
            flaps.count
        );
        Some((message, flaps.last_at.0.saturating_add(WINDOW).ok()?))
    }

    /// When there will be nothing left to remember, if there is now.
    pub(crate) fn forgotten_at(&self, now: Timestamp) -> Option<Timestamp> {
        let (_, last) = self.deleted.last()?;
        Some(*last + WINDOW).filter(|time| now < *time)
    }

    fn total(&self) -> i32 {
        self.earlier.saturating_add(self.deleted.len() as i32)
    }
}

fn is_recent(flaps: &Flaps, now: Timestamp) -> bool {
    now.duration_since(flaps.last_at.0) < WINDOW
}

/// The field manager that wrote the template first.
fn creator(template: &Object) -> Option<String> {
    let entries = template.meta().managed_fields?.into_iter();
    let others = entries
        .filter(|it| it.subresource.is_none() && it.manager.as_deref() != Some(FIELD_MANAGER));
    others.min_by_key(|entry| entry.time.clone())?.manager
}
