//! What can go wrong, each with its cause and its fix in one message.

use std::io;
use std::path::{Path, PathBuf};

use crate::MAX_MEMBERS;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Messages are complete: none needs its chain of sources printed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error("a sandbox has at most {MAX_MEMBERS} members, and {0} were asked for")]
    TooManyMembers(usize),
    #[error("neither HOME nor {0} is set to an absolute path; set one of them")]
    NoHome(&'static str),
    #[error(
        "a sandbox is already running in {0:?}; stop it with `flotilla down --dir {0:?}`, or choose another directory with --dir"
    )]
    AlreadyRunning(PathBuf),
    #[error(
        "{0:?} holds files that are not a sandbox's; choose a new or empty directory with --dir"
    )]
    ForeignDirectory(PathBuf),
    #[error(
        "the sandbox in {0:?} did not stop; if `flotilla up` is suspended, resume it or end it in its terminal"
    )]
    StillRunning(PathBuf),
    #[error("stopped by `flotilla down` while starting")]
    StoppedWhileStarting,
    #[error("found no free port on 127.0.0.1: {0}")]
    NoFreePort(io::Error),
    #[error("{name} {problem}; its log, {log:?}, ends with:\n{tail}")]
    Process {
        name: String,
        problem: String,
        log: PathBuf,
        tail: String,
    },
    #[error("the API server of {0} is stopped")]
    NotRunning(String),
    #[error("cannot make a certificate: {0}")]
    Certificate(rcgen::Error),
    #[error("cannot set up {cluster}: {problem}")]
    Setup { cluster: String, problem: String },
    #[error(
        "FLOTILLA_KUBE_BIN is {dir:?}, which has no executable {program}; add it, or unset the variable"
    )]
    MissingProgram { dir: PathBuf, program: &'static str },
    #[error("cannot download {url}: {problem}")]
    Download { url: String, problem: String },
    #[error(
        "cannot get the Kubernetes programs: {problem}\nPut {names} on PATH or in the directory that FLOTILLA_KUBE_BIN names, or install a working micromamba, mamba, conda or pixi, and try again."
    )]
    NoPrograms {
        names: &'static str,
        problem: String,
    },
}

impl From<rcgen::Error> for Error {
    fn from(cause: rcgen::Error) -> Self {
        Self::Certificate(cause)
    }
}

/// Names the file that an I/O error is about.
pub(crate) trait During<T> {
    fn during(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> During<T> for io::Result<T> {
    fn during(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io {
            action: format!("{verb} {path:?}"),
            cause,
        })
    }
}
