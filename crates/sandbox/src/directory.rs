//! The directory of a sandbox: who owns it, what is in it, and how its owner is asked to stop.
//!
//! A sandbox runs exactly while its owner holds the lock. No process ID is stored, so nothing
//! stale can lead to a signal.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::error::{During, Error, Result};
use crate::files;

/// Also the proof that a sandbox made the entries below, and so may remove them.
const LOCK: &str = "flotilla-sandbox.lock";
const STATE: &str = "state.json";
const STOP: &str = "stop-requested";
const DATA: &str = "data";
const KUBECONFIGS: &str = "kubeconfigs";
const LOGS: &str = "logs";

const POLL: Duration = Duration::from_millis(100);
/// `down` holds the lock while it clears up, which must not pass for a running sandbox.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(1);
/// An owner stops within a second, unless it is suspended.
const DOWN_TIMEOUT: Duration = Duration::from_secs(30);

/// `$XDG_STATE_HOME/flotilla/sandbox`, or the same under `~/.local/state`.
pub fn default_dir() -> Result<PathBuf> {
    Ok(files::xdg_dir("XDG_STATE_HOME", ".local/state")?.join("sandbox"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Down {
    Stopped,
    NotRunning,
}

/// Asks the sandbox in `dir` to stop and waits until it has. Clears up after one that was killed.
pub async fn down(dir: &Path) -> Result<Down> {
    let Some(lock) = existing_lock(dir)? else {
        return Ok(Down::NotRunning);
    };
    let started = Instant::now();
    let mut outcome = Down::NotRunning;
    while !try_lock(&lock, dir)? {
        if started.elapsed() > DOWN_TIMEOUT {
            return Err(Error::StillRunning(dir.into()));
        }
        // Asked each time, as an owner that is only now starting clears old requests.
        files::append(&dir.join(STOP))?;
        outcome = Down::Stopped;
        tokio::time::sleep(POLL).await;
    }
    clear(dir)?;
    Ok(outcome)
}

/// The directory, locked. Dropping it removes everything in it but the logs and the lock file.
#[derive(Debug)]
pub(crate) struct Directory {
    root: PathBuf,
    _lock: File,
}

impl Directory {
    pub(crate) async fn claim(dir: &Path) -> Result<Self> {
        let root = std::path::absolute(dir).during("use the directory", dir)?;
        files::create_dir(&root)?;
        let is_empty = fs::read_dir(&root).during("read", &root)?.next().is_none();
        if !is_empty && !root.join(LOCK).exists() {
            return Err(Error::ForeignDirectory(root));
        }
        let lock = files::append(&root.join(LOCK))?;
        let started = Instant::now();
        while !try_lock(&lock, &root)? {
            if started.elapsed() > CLAIM_TIMEOUT {
                return Err(Error::AlreadyRunning(root));
            }
            tokio::time::sleep(POLL).await;
        }
        clear(&root)?;
        files::remove(&root.join(LOGS))?;
        for name in [DATA, KUBECONFIGS, LOGS] {
            files::create_dir(&root.join(name))?;
        }
        Ok(Self { root, _lock: lock })
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn data(&self, name: &str) -> PathBuf {
        self.root.join(DATA).join(name)
    }

    pub(crate) fn kubeconfig(&self, cluster: &str) -> PathBuf {
        self.root.join(KUBECONFIGS).join(format!("{cluster}.yaml"))
    }

    pub(crate) fn log(&self, name: &str) -> PathBuf {
        self.root.join(LOGS).join(format!("{name}.log"))
    }

    pub(crate) fn publish(&self, state: &serde_json::Value) -> Result<()> {
        files::write(&self.root.join(STATE), &format!("{state:#}"))
    }

    pub(crate) async fn stop_requested(&self) {
        while !self.root.join(STOP).exists() {
            tokio::time::sleep(POLL).await;
        }
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        if let Err(error) = clear(&self.root) {
            tracing::warn!("{error}");
        }
    }
}

fn clear(root: &Path) -> Result<()> {
    [STATE, KUBECONFIGS, DATA, STOP]
        .iter()
        .try_for_each(|name| files::remove(&root.join(name)))
}

fn existing_lock(dir: &Path) -> Result<Option<File>> {
    let path = dir.join(LOCK);
    match File::options().append(true).open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some).during("open", &path),
    }
}

fn try_lock(lock: &File, dir: &Path) -> Result<bool> {
    match lock.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error).during("lock", dir),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_directory_of_other_files_is_refused_and_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(DATA), "mine").unwrap();
        assert!(matches!(
            Directory::claim(dir.path()).await,
            Err(Error::ForeignDirectory(_))
        ));
        assert_eq!(down(dir.path()).await.unwrap(), Down::NotRunning);
        assert_eq!(fs::read_to_string(dir.path().join(DATA)).unwrap(), "mine");
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    }

    #[tokio::test]
    async fn a_directory_has_one_owner_until_it_is_brought_down() {
        let dir = tempfile::tempdir().unwrap();
        let first = Directory::claim(dir.path()).await.unwrap();
        assert!(matches!(
            Directory::claim(dir.path()).await,
            Err(Error::AlreadyRunning(_))
        ));
        assert!(dir.path().join(DATA).exists());

        let owner = async move { first.stop_requested().await };
        let (outcome, ()) = tokio::join!(down(dir.path()), owner);
        assert_eq!(outcome.unwrap(), Down::Stopped);
        assert!(!dir.path().join(DATA).exists());
        Directory::claim(dir.path()).await.unwrap();
    }
}
