//! The objects whose overrides have passed a limit. Planners run again and again, so such an
//! object fails at once until it or its overrides change.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use flotilla_api::ObjectId;
use parking_lot::Mutex;

use crate::Error;

/// Work that came close to the limit may be within it the next time.
const DURATION: Duration = Duration::from_mins(10);

pub(crate) static OVERRUNS: Overruns = Overruns(Mutex::new(BTreeMap::new()));

pub(crate) struct Overruns(Mutex<BTreeMap<ObjectId, Overrun>>);

#[derive(Clone)]
struct Overrun {
    /// A digest of the template and the policies.
    inputs: String,
    error: Error,
    until: Instant,
}

impl Overruns {
    pub(crate) fn check(
        &self,
        id: &ObjectId,
        inputs: impl FnOnce() -> String,
        now: Instant,
    ) -> Result<(), Error> {
        let known = self.0.lock().get(id).cloned();
        match known {
            Some(known) if now < known.until && known.inputs == inputs() => Err(known.error),
            _ => Ok(()),
        }
    }

    pub(crate) fn record(&self, id: ObjectId, inputs: String, error: Error, now: Instant) {
        let until = now + DURATION;
        let mut all = self.0.lock();
        all.retain(|_, overrun| now < overrun.until);
        all.insert(
            id,
            Overrun {
                inputs,
                error,
                until,
            },
        );
    }
}
