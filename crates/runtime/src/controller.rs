//! The contract between the runtime and a controller.

use std::time::Duration;

use flotilla_api::ObjectId;

use crate::{Caches, Feed, Indexer, Lane, Memo, Object, Plan, Unknown, View};

/// A pure planner, and how its keys are found.
pub trait Controller: Send + Sync + 'static {
    /// Names it in logs and metrics.
    fn name(&self) -> &'static str;

    /// The feeds that its keys come from. Any other starts when a plan first reads it.
    fn sources(&self) -> Vec<Feed>;

    /// The key that an object of any running feed calls for. By default, each object of the
    /// sources is its own key. It must be quick.
    ///
    /// The key is woken when the object appears, while it terminates, and when an edit gives a key
    /// that is not being looked after, or gives it another lane.
    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        let is_a_source = self.sources().contains(feed);
        is_a_source.then(|| (object.id(), Lane::tenant(object.namespace())))
    }

    /// The indexes of its own that its plans read.
    fn indexes(&self) -> Vec<Indexer> {
        Vec::new()
    }

    /// Decides what to do about a key now. It runs again after its writes and live reads, until
    /// it asks for nothing more, and then whenever something that it read changes.
    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown>;

    /// How many changed keys of one pool are worked on at once. Reports and background work may
    /// each run half as many beside them, so 1 means strictly one at a time.
    fn workers(&self) -> usize {
        8
    }

    /// The least time between two looks at one key, for a plan that reads very many objects.
    fn pace(&self) -> Duration {
        Duration::ZERO
    }

    /// Whether a key's plan may take long even with no script and no override. Other work then moves
    /// to another thread, which costs the memory of a second heap.
    fn may_run_long(&self, _key: &ObjectId, _: &Caches) -> bool {
        false
    }

    /// Whether it, or code that runs beside it, needs connections to the members.
    fn reaches_members(&self) -> bool {
        false
    }

    /// Whether it stands still while one of Flotilla's CRDs is terminating or missing.
    fn needs_installation(&self) -> bool {
        true
    }
}
