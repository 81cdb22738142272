//! How often members are probed, and how long a change must last to count.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Between two probes, and between two updates of the capacity.
    pub update_frequency: Duration,
    /// How long probes must fail before a Ready cluster is not.
    pub failure_threshold: Duration,
    /// How long probes must succeed before it is Ready again.
    pub success_threshold: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            update_frequency: Duration::from_secs(10),
            failure_threshold: Duration::from_secs(30),
            success_threshold: Duration::from_secs(30),
        }
    }
}
