//! The time and memory that one call may use.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

const TIME: Duration = Duration::from_secs(1);
pub(super) const MEMORY: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Limit {
    #[error("the script ran for more than {} s; look for an endless loop", TIME.as_secs())]
    Time,
    #[error("the script used more than {} MiB of memory", MEMORY >> 20)]
    Memory,
}

/// Once a limit is passed it stays passed, so a script gains nothing by catching the error.
#[derive(Clone)]
pub(super) struct Budget(Rc<Spending>);

struct Spending {
    started: Cell<Instant>,
    exceeded: Cell<Option<Limit>>,
}

impl Budget {
    pub(super) fn start() -> Self {
        Self(Rc::new(Spending {
            started: Instant::now().into(),
            exceeded: None.into(),
        }))
    }

    pub(super) fn restart_clock(&self) {
        self.0.started.set(Instant::now());
    }

    pub(super) fn exceeded(&self) -> Option<Limit> {
        self.0.exceeded.get()
    }

    pub(super) fn exceed(&self, limit: Limit) {
        self.0.exceeded.set(self.exceeded().or(Some(limit)));
    }

    pub(super) fn check(&self) -> mlua::Result<()> {
        if self.0.started.get().elapsed() > TIME {
            self.exceed(Limit::Time);
        }
        self.exceeded()
            .map_or(Ok(()), |limit| Err(mlua::Error::runtime(limit)))
    }
}
