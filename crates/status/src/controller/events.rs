//! What a binding's new status tells the readers of its events, and of its template's.

use flotilla_api::{BindingStatus, Reason, ResourceBinding, conditions};
use flotilla_runtime::Event;

/// Counts change with every pod, so only the arrival in all clusters is told.
pub(super) fn of(binding: &ResourceBinding, status: Option<&BindingStatus>) -> Vec<Event> {
    let clusters = |status: Option<&BindingStatus>| {
        let status =
            status.filter(|it| conditions::is_true(&it.conditions, conditions::FULLY_APPLIED))?;
        Some(status.aggregated_status.len())
    };
    let now = clusters(status);
    let Some(count) = now.filter(|_| now != clusters(binding.status.as_ref())) else {
        return Vec::new();
    };
    let message = match count {
        1 => "its cluster reports it as applied".to_owned(),
        count => format!("all {count} clusters report it as applied"),
    };
    Event::on_both(binding, Reason::AggregateStatusSucceed, message).into()
}
