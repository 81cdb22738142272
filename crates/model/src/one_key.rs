//! Runs a planner for a single key, or any function of a view, with fresh caches and no queue.

use std::sync::Arc;

use flotilla_api::ObjectId;
use flotilla_lookup::Unwind;
use flotilla_runtime::{Controller, Plan, Read, Round, Store, TaskId, Unknown, View, Write};
use jiff::Timestamp;
use serde_json::Value;

use crate::servers::Model;
use crate::watches::Watches;

/// More plans than any key needs to come to rest.
const MOST_PLANS: usize = 100;

/// What it took to bring one key to rest.
pub struct Settled {
    pub writes: Vec<Write>,
    /// It asks for nothing that would change anything.
    pub last: Plan,
}

impl Model {
    /// The first plan for a key, once every read that it asks for has been answered.
    pub fn plan(&self, controller: impl Controller, key: &ObjectId) -> Result<Plan, Unknown> {
        OneKey::new(self, Arc::new(controller), key).plan(self)
    }

    /// Plans a key and makes the writes, until they change nothing. A refusal ends it.
    ///
    /// # Panics
    /// If the planner never comes to rest.
    pub fn settle(
        &mut self,
        controller: impl Controller,
        key: &ObjectId,
    ) -> Result<Settled, Unknown> {
        let (controller, mut writes) = (Arc::new(controller), Vec::new());
        for _ in 0..MOST_PLANS {
            let last = OneKey::new(self, controller.clone(), key).plan(self)?;
            let before = self.version();
            for write in &last.writes {
                self.perform(&write.target, &write.action)?;
            }
            if self.version() == before {
                return Ok(Settled { writes, last });
            }
            writes.extend(last.writes);
        }
        panic!("{key} does not come to rest: {:?}", writes.last());
    }

    /// Whether a key that has been planned is woken when an object on the hub is added or replaced.
    pub fn wakes(
        &self,
        controller: impl Controller,
        key: &ObjectId,
        object: Value,
    ) -> Result<bool, Unknown> {
        let mut one = OneKey::new(self, Arc::new(controller), key);
        let _ = one.plan(self)?;
        one.watches
            .deliver_all(&one.store, self.clone().put(object));
        Ok(one.store.caches.is_stale(one.task))
    }

    /// What a function of a view comes to, once every read that it asks for has been answered.
    pub fn look<T>(&self, look: impl Fn(View<'_>) -> Result<T, Unknown>) -> Result<T, Unknown> {
        // A view belongs to a task, and a task to a controller. This one never plans.
        let mut one = OneKey::new(self, Arc::new(Unwind), &ObjectId::default());
        let mut round = one.round(self)?;
        loop {
            let (seen, reads) = round.look(&one.store, self.now, &look);
            if !matches!(seen, Err(Unknown::Pending)) || !one.supply(self, &mut round, reads) {
                return seen;
            }
        }
    }
}

struct OneKey {
    store: Store,
    watches: Watches,
    task: TaskId,
}

impl OneKey {
    fn new(model: &Model, controller: Arc<dyn Controller>, key: &ObjectId) -> Self {
        let agent = model.agent.as_deref();
        let store = crate::watches::store(vec![controller], Timestamp::UNIX_EPOCH, agent);
        Self {
            task: store.seed(0, key.clone()),
            watches: Watches::new(model),
            store,
        }
    }

    fn round(&self, model: &Model) -> Result<Round, Unknown> {
        let round = Round::start(&self.store, self.task).ok_or(Unknown::Pending)?;
        Ok(round.under(model.load))
    }

    fn plan(&mut self, model: &Model) -> Result<Plan, Unknown> {
        let mut round = self.round(model)?;
        loop {
            let (plan, reads) = round.pass(&self.store, model.now);
            if !self.supply(model, &mut round, reads) {
                return plan;
            }
        }
    }

    /// Gives a round all that it lacked. False if it lacked nothing.
    fn supply(&mut self, model: &Model, round: &mut Round, reads: Vec<Read>) -> bool {
        let lacked = self.watches.deliver_all(&self.store, model) || !reads.is_empty();
        for read in reads {
            let answer = model.read(&read);
            round.answer(read, answer);
        }
        lacked
    }
}
