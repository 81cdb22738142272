//! A target that the workload is to leave, and why.

use jiff::Timestamp;

use crate::context::Context;
use crate::notes::Notes;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Eviction {
    pub(crate) cluster: usize,
    pub(crate) cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Cause {
    #[error("not Ready")]
    NotReady,
    #[error("tainted {0}:NoExecute")]
    Taint(String),
    #[error("the workload is failing there")]
    Application,
}

impl Eviction {
    /// `None` before the deadline. The wait is noted then.
    pub(super) fn if_due<'a>(
        self,
        deadline: Timestamp,
        cx: &Context<'a>,
        notes: &mut Notes<'a>,
    ) -> Option<Self> {
        if deadline <= cx.inputs.now {
            return Some(self);
        }
        let Self { cluster, cause } = self;
        let note = format!("{cause}, and will be evicted if that outlasts the toleration");
        notes.add(cx.name(cluster), note);
        notes.recheck_at(deadline);
        None
    }
}
