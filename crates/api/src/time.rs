//! Arithmetic on times that come from outside, and so may be at the end of the calendar.

use jiff::{Timestamp, TimestampArithmetic};

/// `moment + wait`, but the first or last moment that there is where that would panic.
pub fn after(moment: Timestamp, wait: impl Into<TimestampArithmetic>) -> Timestamp {
    moment.saturating_add(wait).unwrap_or(moment)
}
