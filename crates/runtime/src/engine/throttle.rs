//! Bounds the writes that one controller has on their way to the hub for one tenant.
//!
//! An API server does them all at once and so all slowly, other tenants' too. And with workers for
//! each member, a large fleet would send thousands.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

const AT_ONCE: usize = 6;

/// A controller's name, and a tenant.
pub(super) type Writer = (&'static str, Arc<str>);

#[derive(Default)]
pub(super) struct Throttle(Mutex<HashMap<Writer, Arc<Semaphore>>>);

impl Throttle {
    pub(super) async fn run<T>(&self, writer: &Writer, write: impl Future<Output = T>) -> T {
        let fresh = || Arc::new(Semaphore::new(AT_ONCE));
        let places = (self.0.lock().entry(writer.clone()).or_insert_with(fresh)).clone();
        let _place = places.acquire().await;
        write.await
    }

    pub(super) fn forget_idle(&self) {
        (self.0.lock()).retain(|_, places| Arc::strong_count(places) > 1);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_tenant_whose_writes_hang_holds_up_only_its_own() {
        let throttle = Throttle::default();
        let [slow, other]: [Writer; 2] = ["slow", "other"].map(|it| ("test", it.into()));
        let hang = |_| throttle.run(&slow, std::future::pending::<()>()).boxed();
        let mut hanging: Vec<_> = (0..AT_ONCE).map(hang).collect();
        assert!(hanging.iter_mut().all(|it| it.now_or_never().is_none()));
        throttle.forget_idle();
        assert_eq!(throttle.run(&slow, async {}).now_or_never(), None);
        assert_eq!(throttle.run(&other, async {}).now_or_never(), Some(()));
        hanging.pop();
        assert_eq!(throttle.run(&slow, async {}).now_or_never(), Some(()));
    }
}
