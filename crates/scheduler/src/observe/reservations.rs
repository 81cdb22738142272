//! Finds the room that other bindings have reserved.

use std::collections::HashMap;
use std::sync::Arc;

use flotilla_api::{Cluster, ResourceBinding, Uid};
use flotilla_runtime::{Feed, Unknown, View};
use parking_lot::Mutex;

use crate::index;
use crate::reservation::{LONGEST_SECONDS, Reservations, Reserved};

/// The bindings that grew lately, by UID, each with the resource version that it was read at. This
/// only saves decoding every binding of a burst again for each decision.
#[derive(Default)]
pub(crate) struct ReservationCache(Mutex<HashMap<Uid, (String, Arc<Reserved>)>>);

impl ReservationCache {
    /// Subscribes to no binding: in a burst, each placement would wake all that wait for room.
    pub(super) fn read(
        &self,
        view: View<'_>,
        clusters: &[Arc<Cluster>],
    ) -> Result<Reservations, Unknown> {
        let (view, now) = (view.unwatched(), view.now().as_second());
        let mut grown = Vec::new();
        for feed in Feed::of::<ResourceBinding>() {
            for minute in (now - LONGEST_SECONDS).div_euclid(60)..=now.div_euclid(60) + 1 {
                grown.extend(view.objects_by_index(&feed, index::Grown { minute })?);
            }
        }
        let mut known = self.0.lock();
        let mut earlier = std::mem::take(&mut *known);
        let mut all = Vec::new();
        for object in &grown {
            let version = object.resource_version();
            let reserved = match earlier.remove(object.uid()) {
                Some((read_at, reserved)) if read_at == version => reserved,
                _ => Arc::new(Reserved::of(&*object.typed::<ResourceBinding>()?)),
            };
            known.insert(object.uid().clone(), (version.to_owned(), reserved.clone()));
            all.push(reserved);
        }
        let all = all.iter().map(|it| (&**it, 1));
        Ok(Reservations::default().with(all, clusters, view.now()))
    }
}
