//! Holds the events about routine steps until delivery is through, and drops those of a burst.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::Event;

/// A tenant's notices wait until it has had no new one for this long, as more objects may follow.
const PAUSE: Duration = Duration::from_millis(500);
/// A burst ends after this long at less than its pace.
const COOLING: Duration = Duration::from_secs(5);
/// About 16 new workloads on three clusters.
const OF_A_TENANT: Limits = Limits { held: 200, pace: 1 };
/// For a burst over many namespaces. Its pace is above that of a fleet's everyday changes.
const OF_THE_HUB: Limits = Limits {
    held: 800,
    pace: 100,
};

struct Limits {
    /// More waiting notices than this are a burst.
    held: usize,
    /// So many more within [`COOLING`] keep it going.
    pace: usize,
}

#[derive(Default)]
pub(super) struct Notices {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// How many rounds each tenant has under way.
    rounds: HashMap<Arc<str>, usize>,
    held: HashMap<Arc<str>, Held>,
    bursts: HashMap<Arc<str>, Burst>,
    burst_of_the_hub: Option<Burst>,
    /// Some key waits for a worker.
    is_queueing: bool,
}

struct Held {
    notices: VecDeque<(Event, Timestamp)>,
    due: Instant,
}

struct Burst {
    end: Instant,
    dropped: usize,
}

impl Burst {
    fn new() -> Self {
        Self {
            end: Instant::now() + COOLING,
            dropped: 0,
        }
    }

    fn is_over(&self) -> bool {
        self.end <= Instant::now()
    }

    fn drops(&mut self, count: usize, limits: &Limits) -> bool {
        if self.is_over() {
            return false;
        }
        self.dropped += count;
        if self.dropped >= limits.pace {
            *self = Self::new();
        }
        true
    }
}

/// Keeps a tenant's notices back for as long as it lives.
pub(super) struct Delivering<'a> {
    notices: &'a Notices,
    tenant: Arc<str>,
}

impl Drop for Delivering<'_> {
    fn drop(&mut self) {
        let mut state = self.notices.state.lock();
        match state.rounds.get_mut(&self.tenant) {
            Some(count) if *count > 1 => *count -= 1,
            _ => {
                state.rounds.remove(&self.tenant);
                if state.held.contains_key(&self.tenant) {
                    self.notices.changed.notify_one();
                }
            }
        }
    }
}

impl Notices {
    pub(super) fn delivering(&self, tenant: &Arc<str>) -> Delivering<'_> {
        *self.state.lock().rounds.entry(tenant.clone()).or_default() += 1;
        Delivering {
            notices: self,
            tenant: tenant.clone(),
        }
    }

    pub(super) fn set_queueing(&self, is_queueing: bool) {
        let was_queueing = std::mem::replace(&mut self.state.lock().is_queueing, is_queueing);
        if was_queueing && !is_queueing {
            self.changed.notify_one();
        }
    }

    pub(super) fn hold(&self, tenant: &Arc<str>, notices: Vec<Event>) {
        let (state, count) = (&mut *self.state.lock(), notices.len());
        if count == 0
            || (state.bursts.get_mut(tenant)).is_some_and(|it| it.drops(count, &OF_A_TENANT))
            || (state.burst_of_the_hub.as_mut()).is_some_and(|it| it.drops(count, &OF_THE_HUB))
        {
            return;
        }
        let mut held = (state.held.remove(tenant)).map_or_else(VecDeque::new, |it| it.notices);
        for notice in notices {
            if held.iter().all(|(earlier, _)| *earlier != notice) {
                held.push_back((notice, Timestamp::now()));
            }
        }
        let of_others: usize = state.held.values().map(|it| it.notices.len()).sum();
        if held.len() > OF_A_TENANT.held {
            state.bursts.retain(|_, burst| !burst.is_over());
            state.bursts.insert(tenant.clone(), Burst::new());
        } else if held.len() + of_others > OF_THE_HUB.held {
            state.held.clear();
            state.burst_of_the_hub = Some(Burst::new());
        } else {
            let (notices, due) = (held, Instant::now() + PAUSE);
            state.held.insert(tenant.clone(), Held { notices, due });
            self.changed.notify_one();
        }
    }

    /// The next notice that stands in the way of no delivery, and when it was given.
    pub(super) async fn next(&self) -> (Event, Timestamp) {
        loop {
            let taken = self.state.lock().take();
            match taken {
                Ok(notice) => return notice,
                Err(Some(due)) => drop(timeout_at(due, self.changed.notified()).await),
                Err(None) => self.changed.notified().await,
            }
        }
    }
}

impl State {
    /// Otherwise the time at which one is due, if only time is lacking.
    fn take(&mut self) -> Result<(Event, Timestamp), Option<Instant>> {
        let is_free = |tenant: &Arc<str>| !self.is_queueing && !self.rounds.contains_key(tenant);
        let free = self.held.iter_mut().filter(|(tenant, _)| is_free(tenant));
        let (tenant, held) = free.min_by_key(|(_, held)| held.due).ok_or(None)?;
        if held.due > Instant::now() {
            return Err(Some(held.due));
        }
        let notice = held.notices.pop_front();
        if held.notices.is_empty() {
            let tenant = tenant.clone();
            self.held.remove(&tenant);
        }
        notice.ok_or(None)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use tokio::time::{sleep, timeout};

    use super::*;

    fn give(notices: &Notices, tenant: &str, messages: impl IntoIterator<Item = usize>) {
        let event =
            |message: usize| Event::on(&ConfigMap::default(), "Step".into(), message.to_string());
        notices.hold(&tenant.into(), messages.into_iter().map(event).collect());
    }

    /// The messages that come before a silence of a second.
    async fn sent(notices: &Notices) -> Vec<String> {
        let mut messages = Vec::new();
        while let Ok((event, _)) = timeout(2 * PAUSE, notices.next()).await {
            messages.push(event.message);
        }
        messages
    }

    #[tokio::test(start_paused = true)]
    async fn notices_follow_delivery_in_their_order_and_once_each() {
        let notices = Notices::default();
        let round = notices.delivering(&"shop".into());
        give(&notices, "shop", [1, 2, 1, 3]);
        give(&notices, "other", [4]);
        assert_eq!(sent(&notices).await, ["4"]);
        notices.set_queueing(true);
        drop(round);
        assert!(sent(&notices).await.is_empty());
        let drained = async {
            sleep(PAUSE).await;
            notices.set_queueing(false);
        };
        assert_eq!(tokio::join!(sent(&notices), drained).0, ["1", "2", "3"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_has_none_from_its_first_to_its_stragglers_and_silences_no_neighbour() {
        let notices = Notices::default();
        let trickle = async {
            for step in 0..30 {
                give(&notices, "shop", step * 10..step * 10 + 10);
                sleep(PAUSE / 2).await;
            }
        };
        tokio::select! {
            early = notices.next() => panic!("{early:?}"),
            () = trickle => {}
        }
        for _ in 0..3 {
            give(&notices, "shop", [1]);
            give(&notices, "other", [2]);
            assert_eq!(sent(&notices).await, ["2"]);
            sleep(COOLING / 2).await;
        }
        sleep(COOLING).await;
        give(&notices, "shop", [3]);
        assert_eq!(sent(&notices).await, ["3"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_over_many_namespaces_has_none_and_ends_though_changes_go_on() {
        let notices = Notices::default();
        for tenant in 0..70 {
            give(&notices, &tenant.to_string(), 0..13);
        }
        let mut counts = Vec::new();
        for _ in 0..7 {
            give(&notices, "shop", 0..13);
            counts.push(sent(&notices).await.len());
        }
        assert_eq!(counts, [0, 0, 0, 0, 0, 13, 13]);
    }
}
