//! Holds the events about routine steps until delivery is through, and drops those of a burst.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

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
    /// By tenant, as are the bursts.
    held: HashMap<Arc<str>, Held>,
    bursts: HashMap<Arc<str>, Burst>,
    burst_of_the_hub: Option<Burst>,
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

impl Notices {
    pub(super) fn hold(&mut self, tenant: &Arc<str>, notices: Vec<Event>) {
        let count = notices.len();
        if count == 0
            || (self.bursts.get_mut(tenant)).is_some_and(|it| it.drops(count, &OF_A_TENANT))
            || (self.burst_of_the_hub.as_mut()).is_some_and(|it| it.drops(count, &OF_THE_HUB))
        {
            return;
        }
        let mut held = (self.held.remove(tenant)).map_or_else(VecDeque::new, |it| it.notices);
        for notice in notices {
            if held.iter().all(|(earlier, _)| *earlier != notice) {
                held.push_back((notice, Timestamp::now()));
            }
        }
        let of_others: usize = self.held.values().map(|it| it.notices.len()).sum();
        if held.len() > OF_A_TENANT.held {
            self.bursts.retain(|_, burst| !burst.is_over());
            self.bursts.insert(tenant.clone(), Burst::new());
        } else if held.len() + of_others > OF_THE_HUB.held {
            self.held.clear();
            self.burst_of_the_hub = Some(Burst::new());
        } else {
            let (notices, due) = (held, Instant::now() + PAUSE);
            self.held.insert(tenant.clone(), Held { notices, due });
        }
    }

    /// When a tenant that `is_idle` next has a notice due.
    pub(super) fn next_due(&self, is_idle: impl Fn(&str) -> bool) -> Option<Instant> {
        let idle = self.held.iter().filter(|(tenant, _)| is_idle(tenant));
        idle.map(|(_, held)| held.due).min()
    }

    /// The next notice that is due, of a tenant that `is_idle`, and when it was given.
    pub(super) fn take(&mut self, is_idle: impl Fn(&str) -> bool) -> Option<(Event, Timestamp)> {
        let now = Instant::now();
        let due =
            (self.held.iter_mut()).filter(|(tenant, held)| held.due <= now && is_idle(tenant));
        let (_, first) = due.min_by_key(|(_, held)| held.due)?;
        let notice = first.notices.pop_front();
        self.held.retain(|_, held| !held.notices.is_empty());
        notice
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use tokio::time::sleep;

    use super::*;

    fn give(notices: &mut Notices, tenant: &str, messages: impl IntoIterator<Item = usize>) {
        let event =
            |message: usize| Event::on(&ConfigMap::default(), "Step".into(), message.to_string());
        notices.hold(&tenant.into(), messages.into_iter().map(event).collect());
    }

    /// The messages that are due a second later, while the tenant `busy` has a round under way.
    async fn sent_beside(notices: &mut Notices, busy: &str) -> Vec<String> {
        sleep(2 * PAUSE).await;
        let taken = std::iter::from_fn(|| notices.take(|tenant| tenant != busy));
        taken.map(|(event, _)| event.message).collect()
    }

    async fn sent(notices: &mut Notices) -> Vec<String> {
        sent_beside(notices, "").await
    }

    #[tokio::test(start_paused = true)]
    async fn notices_follow_delivery_in_their_order_and_once_each() {
        let mut notices = Notices::default();
        give(&mut notices, "shop", [1, 2, 1, 3]);
        give(&mut notices, "other", [4]);
        assert_eq!(notices.take(|_| true), None, "more may follow");
        assert_eq!(notices.next_due(|_| true), Some(Instant::now() + PAUSE));
        assert_eq!(notices.next_due(|_| false), None);
        assert_eq!(sent_beside(&mut notices, "shop").await, ["4"]);
        assert_eq!(sent(&mut notices).await, ["1", "2", "3"]);
        assert_eq!(notices.next_due(|_| true), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_has_none_from_its_first_to_its_stragglers_and_silences_no_neighbour() {
        let mut notices = Notices::default();
        for step in 0..30 {
            give(&mut notices, "shop", step * 10..step * 10 + 10);
            sleep(PAUSE / 2).await;
            assert_eq!(notices.take(|_| true), None);
        }
        for _ in 0..3 {
            give(&mut notices, "shop", [1]);
            give(&mut notices, "other", [2]);
            assert_eq!(sent(&mut notices).await, ["2"]);
            sleep(COOLING / 2).await;
        }
        sleep(COOLING).await;
        give(&mut notices, "shop", [3]);
        assert_eq!(sent(&mut notices).await, ["3"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_over_many_namespaces_has_none_and_ends_though_changes_go_on() {
        let mut notices = Notices::default();
        for tenant in 0..70 {
            give(&mut notices, &tenant.to_string(), 0..13);
        }
        let mut counts = Vec::new();
        for _ in 0..7 {
            give(&mut notices, "shop", 0..13);
            counts.push(sent(&mut notices).await.len());
        }
        assert_eq!(counts, [0, 0, 0, 0, 0, 13, 13]);
    }
}
