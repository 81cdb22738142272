//! Installs a set of programs into the user's cache, once however many processes ask for it.

use std::fs::TryLockError;
use std::path::{Path, PathBuf};

use super::conda;
use super::sources::Sources;
use crate::error::{During, Error, Result};
use crate::files;

/// Made last, so that an installation that was interrupted is never used.
const COMPLETE: &str = "complete";

/// Programs that are found, or installed, together.
pub(super) trait Set: Sized {
    /// For messages.
    const NAMES: &str;

    /// Its directory in the cache.
    fn cache_name() -> String;
    fn conda_packages() -> Vec<String>;
    fn download(sources: &Sources, bin: &Path) -> Result<()>;
    /// All of them from `dirs`, or the name of one that is missing.
    fn search(dirs: &[PathBuf]) -> Result<Self, &'static str>;
}

/// Installs them first, unless that has been done.
pub(super) fn get<S: Set>(sources: &Sources) -> Result<S> {
    let Some(cache) = &sources.cache else {
        return Err(Error::NoHome("XDG_CACHE_HOME"));
    };
    let dir = cache.join(S::cache_name());
    if let Some(programs) = installed(&dir) {
        return Ok(programs);
    }
    files::create_dir(cache)?;
    let _lock = lock(&cache.join("install.lock"))?;
    match installed(&dir) {
        Some(programs) => Ok(programs),
        None => install(sources, &dir).map_err(|error| Error::NoPrograms {
            names: S::NAMES,
            problem: error.to_string(),
        }),
    }
}

fn install<S: Set>(sources: &Sources, dir: &Path) -> Result<S> {
    files::remove(dir)?;
    files::create_dir(dir)?;
    match conda::Client::find(&sources.path) {
        Some(client) => client.install(dir, &S::conda_packages())?,
        None => S::download(sources, &dir.join("bin"))?,
    }
    let programs = S::search(&[dir.join("bin")]).map_err(|program| Error::Io {
        action: format!("find {program} in {dir:?} after installing it"),
        cause: std::io::ErrorKind::NotFound.into(),
    })?;
    files::write(&dir.join(COMPLETE), "")?;
    Ok(programs)
}

fn installed<S: Set>(dir: &Path) -> Option<S> {
    let is_complete = dir.join(COMPLETE).exists();
    is_complete.then(|| S::search(&[dir.join("bin")]).ok())?
}

fn lock(path: &Path) -> Result<std::fs::File> {
    let file = files::append(path)?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        eprintln!("Waiting for another process to install the Kubernetes programs");
    }
    file.lock().during("lock", path)?;
    Ok(file)
}
