//! Says on a Cluster which removals are held there, and keeps the count of recent ones.

use flotilla_api::conditions::{self, DELETIONS_HELD};
use flotilla_api::{Brake, Cluster, Reason, RecentRemovals, Removal, text};
use flotilla_runtime::{Event, Write};
use jiff::Timestamp;

/// So many copies that hold data may be deleted with their templates in [`RecentRemovals::MEMORY`].
/// That is enough for one application, and too few for a namespace that was deleted by mistake.
pub(super) const MOST_WITH_DATA: usize = 10;

/// Which removals wait for a person, and why. `None` if none does.
fn held(marks: &[Removal], cluster: &str) -> Option<(Reason, String)> {
    let minutes = RecentRemovals::MEMORY.as_mins();
    let of_an_edit = "no longer placed there, as most of what it runs was about to go, or was behind an edit that had stalled";
    let with_data = format!(
        "of deleted templates, as over {MOST_WITH_DATA} that hold data were deleted within {minutes} minutes"
    );
    let others = "that may go or shrink only after a confirmation";
    let cause = |mark: &Removal| match mark.brake {
        Brake::Held if mark.reason.is_indirect() => Some(of_an_edit),
        Brake::Held => Some(with_data.as_str()),
        _ => mark.awaits_confirmation().then_some(others),
    };
    let mut causes = String::new();
    for why in [of_an_edit, &with_data, others] {
        let count = marks.iter().filter(|it| cause(it) == Some(why)).count();
        if count > 0 {
            let copies = text::count(count, "copy");
            causes += &format!("Cluster {cluster} keeps {copies} {why}. ");
        }
    }
    let remedy = format!(
        "See `flotilla deletions list {cluster}`; then undo the change, or run `flotilla deletions confirm {cluster}`"
    );
    let reason = match marks.iter().any(|it| it.brake == Brake::Held) {
        true => Reason::TooManyRemovals,
        false => Reason::AwaitsConfirmation,
    };
    (!causes.is_empty()).then(|| (reason, causes + &remedy))
}

/// Counts that have expired are dropped with the next change, and cause no write of their own.
pub(super) fn write(
    cluster: &Cluster,
    marks: &[Removal],
    removals: Vec<RecentRemovals>,
    now: Timestamp,
) -> Option<Write> {
    let stored = cluster.record().map_or(&[][..], |record| &record.removals);
    let was_held = conditions::is_true(cluster.conditions(), DELETIONS_HELD);
    let has_news = removals.iter().any(|entry| !stored.contains(entry));
    let held = held(marks, cluster.name());
    if held.is_none() && !was_held && !has_news {
        return None;
    }
    let mut after = cluster.clone();
    let status = after.status.get_or_insert_default();
    if has_news {
        status.flotilla.get_or_insert_default().removals = removals;
    }
    let all = &mut status.conditions;
    let Some((reason, message)) = held else {
        conditions::remove(all, DELETIONS_HELD);
        return Write::status(cluster, &after);
    };
    conditions::Writer::new(all, None, now).set(DELETIONS_HELD, true, reason, &message);
    let write = Write::status(cluster, &after)?;
    let event = Event::on(cluster, Reason::DeletionsHeld, &message).as_warning();
    Some(match was_held {
        true => write,
        false => write.because(message).with_event(event),
    })
}
