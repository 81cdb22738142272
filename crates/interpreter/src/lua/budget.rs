//! The time and memory that one call may use.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use flotilla_api::CpuTimer;

/// Sound scripts take milliseconds.
const TIME: Duration = Duration::from_secs(1);
/// Enough for a sound script to finish on an ordinary object, and so to get the full time again.
const SHORT_TIME: Duration = Duration::from_millis(50);
/// Holds the largest object that an API server stores, many times over.
pub(super) const MEMORY: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Limit {
    #[error(
        "the script ran for more than {} s of CPU time on this object; make the object smaller, or look for an endless loop",
        TIME.as_secs()
    )]
    Time,
    /// Takes the place of `Time` for a script that seems never to end.
    #[error(
        "the script has overrun on every object so far, and so was stopped after {} ms on this one; look for an endless loop",
        SHORT_TIME.as_millis()
    )]
    ShortTime,
    #[error("the script used more than {} MiB of memory", MEMORY >> 20)]
    Memory,
}

/// Once a limit is passed it stays passed, so a script gains nothing by catching the error.
#[derive(Clone)]
pub(super) struct Budget(Rc<Spending>);

struct Spending {
    time: Limit,
    timer: RefCell<CpuTimer>,
    exceeded: Cell<Option<Limit>>,
}

impl Budget {
    /// `time` says which limit on time holds.
    pub(super) fn start(time: Limit) -> Self {
        Self(Rc::new(Spending {
            time,
            timer: CpuTimer::start(TIME).into(),
            exceeded: None.into(),
        }))
    }

    pub(super) fn restart_clock(&self) {
        let is_short = self.0.time == Limit::ShortTime;
        (self.0.timer).replace(CpuTimer::start(if is_short { SHORT_TIME } else { TIME }));
    }

    pub(super) fn exceeded(&self) -> Option<Limit> {
        self.0.exceeded.get()
    }

    pub(super) fn exceed(&self, limit: Limit) {
        self.0.exceeded.set(self.exceeded().or(Some(limit)));
    }

    pub(super) fn check(&self) -> mlua::Result<()> {
        if self.0.timer.borrow().has_run_out() {
            self.exceed(self.0.time);
        }
        self.exceeded()
            .map_or(Ok(()), |limit| Err(mlua::Error::runtime(limit)))
    }
}
