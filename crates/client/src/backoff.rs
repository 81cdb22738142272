//! How long to wait before trying again.

use std::time::Duration;

use crate::{Cause, Failure};

/// Most first failures are lost races, which the watch settles in less than this.
pub const FIRST_RETRY: Duration = Duration::from_millis(50);
/// So that nothing stays broken for long after its cause is mended.
pub const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// For a loop that counts no failures, and must only be kept from spinning.
pub const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// The wait after this many failures in a row. It doubles with each, and `jitter`, from 0 to 1,
/// takes up to half of it off. A server's `Retry-After` is honoured.
pub fn backoff(failures: u32, last: &Failure, jitter: f64) -> Duration {
    let doubled = FIRST_RETRY.saturating_mul(1 << failures.saturating_sub(1).min(16));
    let wait = doubled.min(LONGEST_RETRY).mul_f64(1.0 - jitter / 2.0);
    match last.cause {
        Cause::Busy(asked) => wait.max(asked.min(LONGEST_RETRY)),
        _ => wait,
    }
}
