//! Starts a long-lived task again when it panics, and counts how often that happens.

use std::panic::AssertUnwindSafe;
use std::sync::LazyLock;

use futures::FutureExt;
use prometheus_client::metrics::counter::Counter;

use crate::RETRY_PAUSE;

/// Of the whole process, since a connection or a monitor has no registry of its own.
pub static PANICS: LazyLock<Counter> = LazyLock::new(Counter::default);

/// Runs `task` to its end, from the start again after each panic.
pub async fn supervise<F: Future>(what: String, mut task: impl FnMut() -> F) -> F::Output {
    loop {
        // A task keeps what it shares behind locks that are not poisoned, and reads it anew.
        let run = AssertUnwindSafe(async { task().await });
        if let Ok(output) = run.catch_unwind().await {
            return output;
        }
        PANICS.inc();
        tracing::error!("{what} panicked, and starts again; please report this");
        // What panicked on one object is likely to meet that object again.
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
