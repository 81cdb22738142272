//! A temporary directory that goes even if its owner is a static, or is killed.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::Result;

/// Removes the directory once its input closes. A server that is being killed at the same moment
/// may write once more, hence the second try.
const JANITOR: &str =
    r#"trap '' HUP INT TERM; read -r line; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

pub struct Scratch {
    path: PathBuf,
    janitor: Child,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("flotilla-e2e-").tempdir()?;
        let janitor = Command::new("/bin/sh")
            .args(["-c", JANITOR, "sh"])
            .arg(dir.path())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self {
            path: dir.keep(),
            janitor,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file in it, and returns the path as text, to pass as an argument.
    pub fn write(&self, name: &str, text: &str) -> Result<String> {
        let path = self.path.join(name);
        std::fs::write(&path, text)?;
        Ok(path.display().to_string())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.janitor.wait();
    }
}
