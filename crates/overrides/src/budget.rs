//! Counts the time that overrides take, and the bytes that they write.

use std::time::Duration;

use flotilla_api::CpuTimer;
use serde_json::Value;

use crate::error::Problem;
use crate::limits::MOST_WRITTEN_MIB;

/// What is left for one copy.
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
            return Err(Problem::TooMuchWritten);
        }
        self.check_time()
    }

    pub(crate) fn check_time(&mut self) -> Result<(), Problem> {
        match self.timer.has_run_out() {
            true => Err(Problem::TooSlow),
            false => Ok(()),
        }
    }
}

/// About the length of its JSON, and never more.
pub(crate) fn size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => 1 + items.iter().map(|item| size(item) + 1).sum::<usize>(),
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| key.len() + size(value) + 4;
            1 + fields.iter().map(field).sum::<usize>()
        }
        _ => 1,
    }
}
