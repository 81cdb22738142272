//! Times users' scripts and overrides by the work that they do, so that a busy machine fails none.

use std::cell::Cell;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// Counts the CPU time of the thread that started it.
pub struct CpuTimer {
    started: Duration,
    limit: Duration,
    /// Reading CPU time takes a system call, and it never runs faster than the wall clock.
    next_reading: Cell<Instant>,
    on_one_thread: PhantomData<*const ()>,
}

impl CpuTimer {
    pub fn start(limit: Duration) -> Self {
        Self {
            started: cpu_time(),
            limit,
            next_reading: Cell::new(Instant::now() + limit),
            on_one_thread: PhantomData,
        }
    }

    pub fn spent(&self) -> Duration {
        cpu_time().saturating_sub(self.started)
    }

    pub fn has_run_out(&self) -> bool {
        let now = Instant::now();
        if now < self.next_reading.get() {
            return false;
        }
        let left = self.limit.saturating_sub(self.spent());
        self.next_reading.set(now + left);
        left.is_zero()
    }
}

fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_work_uses_up_the_time() {
        let limit = Duration::from_millis(100);
        let timer = CpuTimer::start(limit);
        std::thread::sleep(limit * 2);
        assert!(!timer.has_run_out());
        while !timer.has_run_out() {}
        assert!(timer.spent() >= limit);
    }
}
