//! What a Work's new status tells the readers of its events, and of its template's.

use flotilla_api::{Condition, Delivery, Reason, Role, Work, WorkStatus, conditions};
use flotilla_runtime::Event;

pub(super) fn of(work: &Work, status: &WorkStatus) -> Vec<Event> {
    // Every namespace goes to every cluster, which is no news.
    if work.origin().is_some_and(|it| it.role == Role::Namespace) {
        return Vec::new();
    }
    let news = |type_| {
        let now = conditions::find(&status.conditions, type_)?;
        (conditions::find(work.conditions(), type_) != Some(now)).then_some(now)
    };
    let mut events = Vec::new();
    if let Some(event) = news(conditions::APPLIED).and_then(|applied| of_applied(work, applied)) {
        let twin = work.origin().map(|it| event.also_on(&it.template));
        events.extend([event].into_iter().chain(twin));
    }
    if let Some(failure) = news(conditions::INTERPRETED) {
        events.push(Event::on(work, Reason::of(failure), &failure.message).as_warning());
    }
    events
}

/// A wait is neither success nor failure.
fn of_applied(work: &Work, applied: &Condition) -> Option<Event> {
    let cluster = work.cluster()?;
    let delivery = Delivery::of(std::slice::from_ref(applied), false);
    if delivery == Delivery::Applied {
        let message = format!("applied in cluster {cluster}");
        return Some(Event::on(work, Reason::SyncSucceed, message));
    }
    matches!(delivery, Delivery::Refused(_)).then(|| {
        let message = format!("not applied in cluster {cluster}: {}", applied.message);
        Event::on(work, Reason::SyncFailed, message).as_warning()
    })
}
