//! Files and directories that only their owner can read.

use std::env;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::error::{During, Error, Result};

pub(crate) fn create_dir(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.during("create", path)
}

pub(crate) fn append(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    options.create(true).append(true).mode(0o600);
    options.open(path).during("open", path)
}

/// Replaces the file in one step, so that a reader never sees half of it.
pub(crate) fn write(path: &Path, text: &str) -> Result<()> {
    let partial = path.with_added_extension("partial");
    remove(&partial)?;
    append(&partial)?
        .write_all(text.as_bytes())
        .during("write", &partial)?;
    fs::rename(&partial, path).during("write", path)
}

/// Removes a file or a tree, if it is there. Links are not followed.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
    .during("remove", path)
}

pub(crate) fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    create_dir(to)?;
    for entry in fs::read_dir(from).during("read", from)? {
        let entry = entry.during("read", from)?;
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        if source.is_dir() {
            copy_tree(&source, &target)?;
        } else {
            fs::copy(&source, &target).during("copy", &source)?;
        }
    }
    Ok(())
}

/// Flotilla's folder in an XDG base directory. The specification has relative values ignored.
pub(crate) fn xdg_dir(variable: &'static str, under_home: &str) -> Result<PathBuf> {
    let absolute = |name| Some(PathBuf::from(env::var_os(name)?)).filter(|dir| dir.is_absolute());
    absolute(variable)
        .or_else(|| Some(absolute("HOME")?.join(under_home)))
        .map(|base| base.join("flotilla"))
        .ok_or(Error::NoHome(variable))
}
