//! The log line and the events that go with a decision. Bookkeeping gets neither.

use flotilla_api::{Reason, ResourceBinding, TargetCluster};
use flotilla_runtime::{Event, Write};

use crate::notes::some_of;
use crate::outcome::Outcome;
use crate::spec::Shape;

/// `binding` is as it was before the write.
pub(crate) fn attach(write: Write, binding: &ResourceBinding, outcome: &Outcome) -> Write {
    let (before, decision) = (&binding.spec.clusters, &outcome.decision);
    let last = binding.decision().unwrap_or_default();
    if let Some(failure) = &decision.failure
        && decision.failure != last.failure
    {
        let events = Event::on_both(binding, Reason::ScheduleBindingFailed, &failure.message);
        let [event, notice] = events.map(Event::as_warning);
        let write = write.with_event(event).with_notices([notice]);
        return write.because(format!("cannot be scheduled: {}", failure.message));
    }
    if *before == outcome.clusters {
        let is_news = decision.note != last.note;
        return write.because(if is_news { decision.note.as_str() } else { "" });
    }
    let now = listed(binding, &outcome.clusters);
    if before.is_empty() {
        let message = format!("placed in {now}");
        let notices = Event::on_both(binding, Reason::ScheduleBindingSucceed, &message);
        let write = write.with_notices(notices).because(message);
        if outcome.abandoned.is_empty() {
            return write;
        }
        let message = format!(
            "it starts without the data that was left in {}, as its policy now places it elsewhere",
            some_of(&outcome.abandoned)
        );
        let warning = Event::on_template_of(binding, Reason::DataLeftBehind, message);
        return write.with_event(warning.as_warning());
    }
    let before = listed(binding, before);
    let mut message = format!("placement changed from {before} to {now}");
    let mut reason = Reason::ScheduleBindingSucceed;
    if !outcome.evicted.is_empty() {
        message = format!("{message} ({})", outcome.evicted);
        reason = Reason::EvictWorkloadFromClusterSucceed;
    }
    let [event, notice] = Event::on_both(binding, reason, &message);
    let write = write.with_event(event).with_notices([notice]);
    write.because(message)
}

fn listed(binding: &ResourceBinding, targets: &[TargetCluster]) -> String {
    let with_share = |it: &TargetCluster| format!("{}={}", it.name, it.replicas);
    match Shape::of(&binding.spec) {
        _ if targets.is_empty() => "no cluster".to_owned(),
        Shape::Replicas(_) => some_of(targets.iter().map(with_share)),
        Shape::Object | Shape::Components => some_of(targets.iter().map(|it| &it.name)),
    }
}
