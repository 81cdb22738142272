//! Bounds the writes that one controller has on their way to the hub for one tenant.
//!
//! An API server does them all at once and so all slowly, other tenants' too. And with workers for
//! each member, a large fleet would send thousands.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

const AT_ONCE: usize = 6;

/// More of a tenant's writes than this wait only while a change fans out over many clusters.
const USUAL: usize = 32;

/// A controller's name, and a tenant.
pub(super) type Writer = (&'static str, Arc<str>);

/// Each write that runs or waits holds a reference.
type Places = Arc<Semaphore>;

#[derive(Default)]
pub(super) struct Throttle(Mutex<HashMap<Arc<str>, HashMap<&'static str, Places>>>);

impl Throttle {
    pub(super) async fn run<T>(&self, writer: &Writer, write: impl Future<Output = T>) -> T {
        let places = self.places(writer);
        let _place = places.acquire().await;
        write.await
    }

    fn places(&self, (controller, tenant): &Writer) -> Places {
        let mut tenants = self.0.lock();
        let places = tenants.entry(tenant.clone()).or_default().entry(controller);
        places
            .or_insert_with(|| Semaphore::new(AT_ONCE).into())
            .clone()
    }

    /// How many more of a tenant's writes wait than is usual.
    pub(super) fn backlog(&self, tenant: &str) -> usize {
        let tenants = self.0.lock();
        let all = tenants.get(tenant).into_iter().flat_map(HashMap::values);
        let waiting = all.map(|places| Arc::strong_count(places).saturating_sub(1 + AT_ONCE));
        waiting.sum::<usize>().saturating_sub(USUAL)
    }

    pub(super) fn forget_idle(&self) {
        let is_used = |places: &Places| Arc::strong_count(places) > 1;
        (self.0.lock()).retain(|_, controllers| controllers.values().any(is_used));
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
