//! The time and the size that the overrides of one object may take.

use std::time::Duration;

use flotilla_api::CpuTimer;
use serde_json::Value;

use crate::error::Problem;

/// For all the copies of an object together.
pub(crate) const TIME: Duration = Duration::from_secs(5);
pub(crate) const TIME_PER_COPY: Duration = Duration::from_millis(250);
/// An API server accepts no larger request.
pub(crate) const LARGEST_MIB: usize = 3;
/// What may be written into one copy on the way, whether or not it stays.
pub(crate) const MOST_WRITTEN_MIB: usize = 16;

/// That of one copy.
pub(crate) struct Budget {
    timer: CpuTimer,
    written: usize,
}

impl Budget {
    pub(crate) fn start(time: Duration) -> Self {
        Self {
            timer: CpuTimer::start(time),
            written: 0,
        }
    }

    pub(crate) fn spent(&self) -> Duration {
        self.timer.spent()
    }

    /// Asks to go on, and to write this many bytes.
    pub(crate) fn spend(&mut self, bytes: usize) -> Result<(), Problem> {
        self.written = self.written.saturating_add(bytes);
        if self.written > MOST_WRITTEN_MIB << 20 {
            Err(Problem::TooMuchWritten)
        } else if self.timer.has_run_out() {
            Err(Problem::TooSlow)
        } else {
            Ok(())
        }
    }
}

/// About the length of its JSON, and never more.
pub(crate) fn size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => 1 + items.iter().map(|item| size(item) + 1).sum::<usize>(),
        Value::Object(fields) => {
            let sizes = fields
                .iter()
                .map(|(key, value)| key.len() + size(value) + 4);
            1 + sizes.sum::<usize>()
        }
        _ => 1,
    }
}
