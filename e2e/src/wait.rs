//! Waiting on conditions, and saying what the controller was doing when one does not come.

use std::cell::RefCell;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;

pub(crate) const DEADLINE: Duration = Duration::from_secs(90);
const SHORTEST_PAUSE: Duration = Duration::from_millis(80);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const TAIL_LINES: usize = 40;

/// What the test on this thread is using.
#[derive(Default)]
struct Subject {
    logs: Option<PathBuf>,
    namespaces: Vec<String>,
}

thread_local! {
    static SUBJECT: RefCell<Subject> = RefCell::default();
}

pub(crate) fn note_logs(dir: &Path) {
    SUBJECT.set(Subject {
        logs: Some(dir.into()),
        namespaces: Vec::new(),
    });
}

pub(crate) fn note_namespace(name: &str) {
    SUBJECT.with_borrow_mut(|subject| subject.namespaces.push(name.into()));
}

/// Polls `check` until it succeeds. Panics after 90 s, with its last error and the controller's log.
#[track_caller]
pub fn eventually<T>(description: &str, check: impl FnMut() -> Result<T>) -> T {
    eventually_within(DEADLINE, description, check)
}

#[track_caller]
fn eventually_within<T>(
    deadline: Duration,
    description: &str,
    check: impl FnMut() -> Result<T>,
) -> T {
    match poll(deadline, check) {
        Ok(value) => value,
        Err(error) => panic!(
            "waited {deadline:?} until {description}: {error:#}{}",
            log_tails()
        ),
    }
}

/// Every check takes CPU from what it waits for. So the pause grows with the wait, and is never
/// shorter than the check, which may have run a program.
fn rest(wait_began: Instant, check_began: Instant) {
    let pause = (wait_began.elapsed() / 3).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
    std::thread::sleep(pause.max(check_began.elapsed().min(2 * LONGEST_PAUSE)));
}

pub(crate) fn poll<T>(deadline: Duration, mut check: impl FnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        let asked = Instant::now();
        match check() {
            Err(_) if started.elapsed() < deadline => rest(started, asked),
            outcome => return outcome,
        }
    }
}

/// The status condition of this type, or JSON null: `condition(&object, "Ready")["status"]`.
pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|condition| condition["type"] == type_)
        .unwrap_or(&Value::Null)
}

/// The end of each controller's log: only lines about this test's namespaces, if it has any.
pub(crate) fn log_tails() -> String {
    SUBJECT.with_borrow(|Subject { logs, namespaces }| {
        let is_relevant = |line: &&str| {
            namespaces.is_empty()
                || line.contains("panicked")
                || namespaces.iter().any(|name| line.contains(name))
        };
        let mut report = String::new();
        for file in logs
            .iter()
            .flat_map(|dir| dir.read_dir())
            .flatten()
            .flatten()
        {
            let text = std::fs::read_to_string(file.path()).unwrap_or_default();
            let mut lines: Vec<_> = text
                .lines()
                .rev()
                .filter(is_relevant)
                .take(TAIL_LINES)
                .collect();
            lines.reverse();
            let _ = write!(
                report,
                "\n--- {} ---\n{}",
                file.file_name().display(),
                lines.join("\n")
            );
        }
        report
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_shows_the_last_error_and_the_log_of_its_own_namespace() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(
            dir.path().join("controller.log"),
            "placed mine/web\nplaced other/web\n",
        )
        .unwrap();
        note_logs(dir.path());
        note_namespace("mine");
        let wait = || eventually_within::<()>(Duration::ZERO, "it rains", || anyhow::bail!("dry"));
        assert_eq!(
            *std::panic::catch_unwind(wait)
                .unwrap_err()
                .downcast::<String>()
                .unwrap(),
            "waited 0ns until it rains: dry\n--- controller.log ---\nplaced mine/web"
        );
    }
}
