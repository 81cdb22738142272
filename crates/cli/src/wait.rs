//! Waiting on a condition with a deadline.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep};

const DEADLINE: Duration = Duration::from_secs(120);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

/// Asks `check` until it has a value. `what` completes "waiting for".
pub(crate) async fn until<T, F: Future<Output = Result<Option<T>>>>(
    what: &str,
    check: impl Fn() -> F,
) -> Result<T> {
    let deadline = Instant::now() + DEADLINE;
    let mut pause = Duration::from_millis(25);
    loop {
        if let Some(value) = check().await? {
            return Ok(value);
        }
        if Instant::now() > deadline {
            bail!("gave up after {DEADLINE:?} of waiting for {what}");
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
