//! Records Kubernetes events in the background, so that none ever holds up a reconcile.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::conditions::whole_seconds;
use flotilla_client::{RETRY_PAUSE, fingerprint, supervise};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::core::ObjectMeta;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep, sleep_until};

use super::notices::Notices;
use crate::{Cause, Event, Failure, Site, Sites, Write};

/// Events beyond this many waiting are dropped. The log has every deletion as well.
const BACKLOG: usize = 8192;
/// At most 50 a second, so that events leave the hub to deliveries.
const SPACING: Duration = Duration::from_millis(20);
/// One at a time, they would fall minutes behind whenever the hub is slow.
const AT_ONCE: usize = 8;
/// A warning that still holds is repeated before the hub expires it, after an hour.
const REPEAT_AFTER: Duration = Duration::from_mins(30);
/// The longest message that a server takes for an event.
const MESSAGE_BYTES: usize = 1024;
/// How often a hub that answers, but is busy, is asked again.
const REFUSALS: u32 = 30;

pub(super) struct Events {
    pub(super) notices: Mutex<Notices>,
    queue: mpsc::Sender<(Event, Timestamp)>,
    /// Signalled when an event leaves the queue.
    taken: Arc<Notify>,
    warned: Mutex<HashMap<u64, Instant>>,
}

/// The future sends what is recorded.
pub(super) fn channel(sites: Sites) -> (Events, impl Future<Output = ()>) {
    let (queue, waiting) = mpsc::channel(BACKLOG);
    let spaced = stream::unfold(waiting, |mut waiting| async move {
        sleep(SPACING).await;
        Some((waiting.recv().await?, waiting))
    });
    let taken = Arc::new(Notify::new());
    let signal = taken.clone();
    let recorder = spaced.for_each_concurrent(AT_ONCE, move |event| {
        signal.notify_one();
        // One that panicked is dropped, as it would again.
        let (sites, mut event) = (sites.clone(), Some(event));
        let what = "the recording of events".to_owned();
        supervise(what, move || send(sites.clone(), event.take()))
    });
    let events = Events {
        notices: Mutex::default(),
        queue,
        taken,
        warned: Mutex::default(),
    };
    (events, recorder)
}

impl Events {
    pub(super) fn record(&self, event: Event) {
        if !(event.is_warning && self.is_repeat(&event)) {
            let _ = self.queue.try_send((event, Timestamp::now()));
        }
    }

    /// Returns once a notice is `due`, and no other event is waiting.
    pub(super) async fn turn_of_a_notice(&self, due: Option<Instant>) -> Option<()> {
        sleep_until(due?).await;
        while self.queue.capacity() < BACKLOG {
            self.taken.notified().await;
        }
        Some(())
    }

    /// Records one notice of a tenant that `is_idle`.
    pub(super) fn record_a_notice(&self, is_idle: impl Fn(&str) -> bool) {
        if let Some(notice) = self.notices.lock().take(is_idle) {
            let _ = self.queue.try_send(notice);
        }
    }

    fn is_repeat(&self, event: &Event) -> bool {
        let (mut warned, print) = (self.warned.lock(), fingerprint(event));
        let is_recent = |at: &Instant| at.elapsed() < REPEAT_AFTER;
        if warned.get(&print).is_some_and(is_recent) {
            return true;
        }
        if warned.len() == warned.capacity() {
            warned.retain(|_, at| is_recent(at));
        }
        warned.insert(print, Instant::now());
        false
    }
}

async fn send(sites: Sites, event: Option<(Event, Timestamp)>) {
    if let Some(write) = event.map(|(event, at)| Write::create(&render(event, at)))
        && let Ok(hub) = sites.connection(&Site::Hub)
        && let Err(failure) = persist(|| hub.perform(&write)).await
    {
        tracing::debug!("cannot record an event: {failure}");
    }
}

/// Waits out an outage of any length, since the reason for a deletion is recorded only once.
async fn persist<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    let mut refusals = 0;
    loop {
        match attempt().await {
            Err(failure) if failure.cause == Cause::Unreachable => {}
            Err(failure)
                if matches!(failure.cause, Cause::Busy(_) | Cause::Unclear(_))
                    && refusals < REFUSALS =>
            {
                refusals += 1;
            }
            outcome => return outcome,
        }
        sleep(RETRY_PAUSE).await;
    }
}

fn render(event: Event, at: Timestamp) -> core::Event {
    let Event {
        about,
        uid,
        is_warning,
        reason,
        mut message,
    } = event;
    let now = Some(whole_seconds(at));
    message.truncate(message.floor_char_boundary(MESSAGE_BYTES));
    let namespace = (!about.namespace.is_empty()).then_some(about.namespace);
    core::Event {
        metadata: ObjectMeta {
            namespace: namespace.clone().or_else(|| Some("default".to_owned())),
            name: Some(format!(
                "flotilla.{:x}.{:08x}",
                at.as_nanosecond(),
                fastrand::u32(..)
            )),
            ..ObjectMeta::default()
        },
        involved_object: core::ObjectReference {
            api_version: Some(about.kind.api_version().to_owned()),
            kind: Some(about.kind.name().to_owned()),
            namespace,
            name: Some(about.name),
            uid: Some(uid.0),
            ..core::ObjectReference::default()
        },
        type_: Some(if is_warning { "Warning" } else { "Normal" }.to_owned()),
        reason: Some(reason.to_string()),
        message: Some(message),
        source: Some(core::EventSource {
            component: Some("flotilla".to_owned()),
            host: None,
        }),
        first_timestamp: now.clone(),
        last_timestamp: now,
        count: Some(1),
        ..core::Event::default()
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_event_outlasts_an_outage_but_not_a_hub_that_keeps_refusing_it() {
        for (cause, failures, is_recorded) in [
            (Cause::Unreachable, 3600, true),
            (Cause::Busy(RETRY_PAUSE), 30, true),
            (Cause::Busy(RETRY_PAUSE), 31, false),
            (Cause::Forbidden, 1, false),
        ] {
            let mut answers = std::iter::repeat_n(Failure::new(cause, "no"), failures);
            let outcome = persist(|| ready(answers.next().map_or(Ok(()), Err))).await;
            assert_eq!(outcome.is_ok(), is_recorded, "{cause:?}, {failures} times");
        }
    }
}
