//! The simplest controller: one function that is called for each object of a type.

use std::time::Duration;

use flotilla_api::ObjectId;

use crate::{Controller, Feed, Lane, Memo, Object, Plan, Typed, Unknown, View};

type Planner<T> = dyn Fn(&T, View<'_>, &mut Memo) -> Result<Plan, Unknown> + Send + Sync;

/// Plans each object for as long as it exists.
pub struct PerObject<T> {
    name: &'static str,
    plan: Box<Planner<T>>,
    /// See [`Controller::pace`].
    pub pace: Duration,
    /// Each object has a [pool](Lane::pool) of its own, as its plans wait for a server of its own.
    pub has_own_pools: bool,
}

impl<T> PerObject<T> {
    pub fn new(
        name: &'static str,
        plan: impl Fn(&T, View<'_>, &mut Memo) -> Result<Plan, Unknown> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name,
            plan: Box::new(plan),
            pace: Duration::ZERO,
            has_own_pools: false,
        }
    }
}

impl<T: Typed> Controller for PerObject<T> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<T>().collect()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        let lane = || match self.has_own_pools {
            true => Lane::pool(object.name()),
            false => Lane::tenant(object.namespace()),
        };
        (feed.is_whole() && feed.kind.is::<T>()).then(|| (object.id(), lane()))
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
        match view.get::<T>(&key.namespace, &key.name)? {
            Some(object) => (self.plan)(&object, view, memo),
            None => Ok(Plan::gone()),
        }
    }

    fn pace(&self) -> Duration {
        self.pace
    }
}
