//! Says on a Cluster which removals are held there, and keeps the count of recent ones.

use flotilla_api::conditions::{self, DELETIONS_HELD};
use flotilla_api::{Brake, Cluster, Reason, RecentRemovals, Removal, text};
use flotilla_runtime::{Event, Write};
use jiff::Timestamp;

/// So many copies that hold data may be deleted with their templates in [`RecentRemovals::MEMORY`].
/// That is enough for one application, and too few for a namespace that was deleted by mistake.
pub(super) const MOST_WITH_DATA: usize = 10;

/// How many removals wait for a person, by the cause.
#[derive(Default)]
pub(super) struct Held {
    too_many: usize,
    too_many_with_data: usize,
    by_the_gate: usize,
}

impl Held {
    pub(super) fn among(marks: impl Iterator<Item = Removal>) -> Self {
        let mut held = Self::default();
        for mark in marks {
            match mark.brake {
                Brake::Held if mark.reason.is_indirect() => held.too_many += 1,
                Brake::Held => held.too_many_with_data += 1,
                _ => held.by_the_gate += usize::from(mark.awaits_confirmation()),
            }
        }
        held
    }

    fn message(&self, cluster: &str) -> Option<String> {
        let minutes = RecentRemovals::MEMORY.as_mins();
        let of_an_edit = "no longer placed there, as most of what it runs was about to go, or was behind an edit that had stalled";
        let with_data = format!(
            "of deleted templates, as over {MOST_WITH_DATA} that hold data were deleted within {minutes} minutes"
        );
        let others = "that may go or shrink only after a confirmation";
        let counts = [self.too_many, self.too_many_with_data, self.by_the_gate];
        let mut causes = String::new();
        for (count, why) in counts.into_iter().zip([of_an_edit, &with_data, others]) {
            if count > 0 {
                let copies = text::count(count, "copy");
                causes += &format!("Cluster {cluster} keeps {copies} {why}. ");
            }
        }
        let remedy = format!(
            "See `flotilla deletions list {cluster}`; then undo the change, or run `flotilla deletions confirm {cluster}`"
        );
        (!causes.is_empty()).then(|| causes + &remedy)
    }
}

/// Counts that have expired are dropped with the next change, and cause no write of their own.
pub(super) fn write(
    cluster: &Cluster,
    held: &Held,
    removals: Vec<RecentRemovals>,
    now: Timestamp,
) -> Option<Write> {
    let stored = cluster.record().map_or(&[][..], |record| &record.removals);
    let was_held = conditions::is_true(cluster.conditions(), DELETIONS_HELD);
    let has_news = removals.iter().any(|entry| !stored.contains(entry));
    let message = held.message(cluster.name());
    if message.is_none() && !was_held && !has_news {
        return None;
    }
    let mut after = cluster.clone();
    let status = after.status.get_or_insert_default();
    if has_news {
        status.flotilla.get_or_insert_default().removals = removals;
    }
    let all = &mut status.conditions;
    let Some(message) = message else {
        conditions::remove(all, DELETIONS_HELD);
        return Write::status(cluster, &after);
    };
    let reason = match held.too_many + held.too_many_with_data {
        0 => Reason::AwaitsConfirmation,
        _ => Reason::TooManyRemovals,
    };
    conditions::Writer::new(all, None, now).set(DELETIONS_HELD, true, reason, &message);
    let write = Write::status(cluster, &after)?;
    let event = Event::on(cluster, Reason::DeletionsHeld, &message).as_warning();
    Some(match was_held {
        true => write,
        false => write.because(message).with_event(event),
    })
}
