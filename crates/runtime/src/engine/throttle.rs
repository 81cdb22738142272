//! Bounds the writes that one controller has on their way to the hub for one tenant.
//!
//! An API server does them all at once and so all slowly, other tenants' too. And with workers for
//! each member, a large fleet would send thousands.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

/// Enough to keep a hub busy across a network, and few enough to leave it to others too.
const AT_ONCE: usize = 6;
/// A write that took this much longer than the hub's quickest has queued there. A writer with more
/// writes than places then takes several for each, so that they queue here, where tenants take turns.
const QUEUED: Duration = Duration::from_millis(30);
const PLACES_WHILE_SLOW: u32 = 3;

/// A controller's name, and a tenant.
pub(super) type Writer = (&'static str, Arc<str>);

/// One writer's. Each write that runs or waits holds a reference, and so does the throttle.
struct Gate {
    places: Semaphore,
    is_slow: AtomicBool,
}

impl Gate {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            places: Semaphore::new(AT_ONCE),
            is_slow: AtomicBool::new(false),
        })
    }

    fn writes(self: &Arc<Self>) -> usize {
        Arc::strong_count(self) - 1
    }
}

#[derive(Default)]
pub(super) struct Throttle {
    gates: Mutex<HashMap<Writer, Arc<Gate>>>,
    /// Since the last sweep. It is mostly the distance to the hub.
    quickest: Mutex<Option<Duration>>,
}

impl Throttle {
    pub(super) async fn run<T, E>(
        &self,
        writer: &Writer,
        write: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let gate = self.gate(writer);
        let is_heavy = gate.writes() > AT_ONCE && gate.is_slow.load(Ordering::Relaxed);
        let places = if is_heavy { PLACES_WHILE_SLOW } else { 1 };
        let _places = gate.places.acquire_many(places).await;
        let began = Instant::now();
        let written = write.await?;
        let is_slow = self.has_queued(began.elapsed());
        gate.is_slow.store(is_slow, Ordering::Relaxed);
        Ok(written)
    }

    fn gate(&self, writer: &Writer) -> Arc<Gate> {
        let mut gates = self.gates.lock();
        gates
            .entry(writer.clone())
            .or_insert_with(Gate::new)
            .clone()
    }

    fn has_queued(&self, taken: Duration) -> bool {
        let mut quickest = self.quickest.lock();
        let least = quickest.map_or(taken, |quickest| quickest.min(taken));
        taken > *quickest.insert(least) + QUEUED
    }

    pub(super) fn sweep(&self) {
        self.gates.lock().retain(|_, gate| gate.writes() > 0);
        self.quickest.lock().take();
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures::FutureExt;
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    type Written = Result<(), ()>;
    const DONE: Written = Ok(());

    #[test]
    fn a_tenant_whose_writes_hang_holds_up_only_its_own() {
        let throttle = Throttle::default();
        let [slow, other]: [Writer; 2] = ["slow", "other"].map(|it| ("test", it.into()));
        let hang = |_| throttle.run(&slow, pending::<Written>()).boxed();
        let mut hanging: Vec<_> = (0..AT_ONCE).map(hang).collect();
        assert!(hanging.iter_mut().all(|it| it.now_or_never().is_none()));
        throttle.sweep();
        assert_eq!(throttle.run(&slow, ready(DONE)).now_or_never(), None);
        assert_eq!(throttle.run(&other, ready(DONE)).now_or_never(), Some(DONE));
        hanging.pop();
        assert_eq!(throttle.run(&slow, ready(DONE)).now_or_never(), Some(DONE));
    }

    /// How many turns it takes for some writes that arrive together, and take `each` milliseconds.
    async fn turns(throttle: &Throttle, writes: usize, each: u64) -> u128 {
        let (writer, began) = (("test", "shop".into()), Instant::now());
        let write = || sleep(Duration::from_millis(each)).map(Written::Ok);
        join_all((0..writes).map(|_| throttle.run(&writer, async { write().await }))).await;
        began.elapsed().as_millis() / u128::from(each)
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_narrowed_while_the_hub_is_busy_and_not_because_it_is_far_away() {
        let far = Throttle::default();
        assert_eq!(turns(&far, 1, 200).await, 1);
        assert_eq!(turns(&far, 18, 200).await, 3);

        let near = Throttle::default();
        assert_eq!(turns(&near, 1, 5).await, 1);
        assert_eq!(turns(&near, 1, 200).await, 1);
        assert_eq!(turns(&near, 18, 200).await, 1 + 12 / 2);
        assert_eq!(turns(&near, 6, 200).await, 1, "a few writes are no burst");
        assert_eq!(turns(&near, 1, 5).await, 1);
        assert_eq!(turns(&near, 18, 5).await, 3);
    }
}
