//! Stops the writes of a leader that can no longer prove that it leads.

use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::Instant;

/// Open while this process may write. Its clones open and close with it.
#[derive(Clone)]
pub struct Fence(Arc<watch::Sender<Option<Instant>>>);

impl Fence {
    /// One that is open for good, for a process that runs without an election.
    pub fn open() -> Self {
        Self(Arc::default())
    }

    pub fn is_open(&self) -> bool {
        self.0.borrow().is_none_or(|until| Instant::now() < until)
    }

    /// Keeps it open until this moment, and no longer.
    pub fn close_at(&self, moment: Instant) {
        let was_closed = !self.is_open();
        self.0.send_if_modified(|until| {
            *until = Some(moment);
            was_closed
        });
    }

    /// Tells each time that it is renewed after having closed.
    pub fn reopenings(&self) -> watch::Receiver<Option<Instant>> {
        self.0.subscribe()
    }
}
