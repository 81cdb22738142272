//! The signals that ask for a clean stop.

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

/// Completes on SIGTERM or Ctrl-C. From this call on, neither ends the process by itself.
pub(crate) fn stop_requested() -> Result<impl Future<Output = ()>> {
    let listen = |kind| signal(kind).context("cannot listen for signals");
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
