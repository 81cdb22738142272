//! The contract between the runtime and a controller.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::ObjectId;

use crate::{Feed, Object, Plan, Unknown, View};

/// A pure planner, and how its keys are found.
pub trait Controller: Send + Sync + 'static {
    /// Names it in logs and metrics.
    fn name(&self) -> &'static str;

    /// The feeds that its keys come from. Any other starts when a plan first reads it.
    fn sources(&self) -> Vec<Feed>;

    /// The key that an object of any running feed calls for. The key is woken when the object
    /// appears, when its index entries change, and while it terminates. It must be quick.
    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)>;

    /// Decides what to do about a key now. It runs again after its writes and live reads, until
    /// it asks for nothing more, and then whenever something that it read changes.
    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown>;

    /// How many changed keys of one pool are worked on at once. Reports and background work may
    /// each run half as many beside them, so 1 means strictly one at a time.
    fn workers(&self) -> usize {
        8
    }

    /// The least time between two looks at one key.
    fn pace(&self) -> Duration {
        Duration::ZERO
    }

    /// Whether the key's next change is looked at without waiting for [`Controller::pace`].
    fn is_at_rest(&self, _memo: &Memo) -> bool {
        false
    }

    /// Whether users can make one plan take long even with no script and no override.
    fn may_run_long(&self) -> bool {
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

/// Where a key queues.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lane {
    /// Pools share no workers, so a slow one delays no other.
    pub pool: Arc<str>,
    /// Within a pool, tenants take turns.
    pub tenant: Arc<str>,
    /// Within a tenant, higher goes first.
    pub priority: i32,
}

impl Lane {
    pub fn tenant(namespace: &str) -> Self {
        Self {
            tenant: namespace.into(),
            ..Self::default()
        }
    }

    /// That of a template's tenant. A Namespace belongs to the tenant that waits for it.
    pub fn of(template: &ObjectId) -> Self {
        match template.is("", "Namespace") {
            true => Self::tenant(&template.name),
            false => Self::tenant(&template.namespace),
        }
    }

    pub fn pool(name: &str) -> Self {
        Self {
            pool: name.into(),
            ..Self::default()
        }
    }
}

/// What a planner remembers of one key between plans. A restart loses it, so it may only hold
/// what saves work or damps a loop.
#[derive(Default)]
pub struct Memo(Option<Box<dyn Any + Send>>);

impl Memo {
    pub fn peek<T: Any>(&self) -> Option<&T> {
        self.0.as_ref()?.downcast_ref()
    }

    /// Runs `act` on the remembered value. One that is left at its default takes no memory.
    pub fn with<T, R>(&mut self, act: impl FnOnce(&mut T) -> R) -> R
    where
        T: Any + Send + Default + PartialEq,
    {
        let mut value: Box<T> = self
            .0
            .take()
            .and_then(|any| any.downcast().ok())
            .unwrap_or_default();
        let result = act(&mut value);
        if *value != T::default() {
            self.0 = Some(value);
        }
        result
    }
}
