//! Waits for `flotilla explain` to find a cause, or that all is well.

use anyhow::{Result, ensure};

use crate::{Fleet, Output, eventually};

/// The summary, and room for a cause or two.
const FIRST_LINES: usize = 8;

impl Fleet {
    pub fn explain(&self, namespace: &str, subject: &str) -> Result<Output> {
        self.flotilla(&["explain", subject, "--namespace", namespace])
    }

    /// Waits until it exits with 1 and has all of `cause` in its first lines.
    #[track_caller]
    pub fn await_stall(&self, namespace: &str, subject: &str, cause: &[&str]) -> String {
        eventually(&format!("{subject} is explained by {cause:?}"), || {
            self.explain(namespace, subject)?.stall(cause)
        })
    }

    /// Waits until it exits with 0.
    #[track_caller]
    pub fn await_all_well(&self, namespace: &str, subject: &str) -> String {
        eventually(&format!("all is well with {subject}"), || {
            self.explain(namespace, subject)?.success()
        })
    }
}

impl Output {
    /// Its stdout, if it is that of `explain` for a stall with this cause, however lines break.
    pub fn stall(self, cause: &[&str]) -> Result<String> {
        let head = self.stdout.lines().take_while(|line| !line.is_empty());
        let words: Vec<_> = head
            .take(FIRST_LINES)
            .flat_map(str::split_whitespace)
            .collect();
        let head = words.join(" ");
        let has_cause = cause.iter().all(|part| head.contains(part));
        ensure!(self.code == Some(1) && has_cause, "{self}");
        Ok(self.stdout)
    }
}
