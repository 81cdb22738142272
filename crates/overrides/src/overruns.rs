//! The objects whose overrides have passed a limit. Planners run again and again, so such an
//! object fails at once until it or its overrides change.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use flotilla_api::ObjectId;
use parking_lot::Mutex;

use crate::Error;

/// Work that came close to the limit may be within it the next time.
const REMEMBERED_FOR: Duration = Duration::from_mins(10);

static OVERRUNS: Mutex<BTreeMap<ObjectId, Overrun>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
struct Overrun {
    /// A digest of the template and the policies.
    inputs: String,
    error: Error,
    at: Instant,
}

/// Gives the error again, if the object has lately passed a limit with these inputs.
pub(crate) fn check(id: &ObjectId, inputs: impl FnOnce() -> String) -> Result<(), Error> {
    let known = OVERRUNS.lock().get(id).cloned();
    match known {
        Some(it) if it.at.elapsed() < REMEMBERED_FOR && it.inputs == inputs() => Err(it.error),
        _ => Ok(()),
    }
}

pub(crate) fn record(id: ObjectId, inputs: String, error: Error) {
    let (mut all, at) = (OVERRUNS.lock(), Instant::now());
    all.retain(|_, overrun| overrun.at.elapsed() < REMEMBERED_FOR);
    all.insert(id, Overrun { inputs, error, at });
}
