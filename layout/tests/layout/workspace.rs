//! The product's crates, as Cargo describes them.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;

pub(crate) struct Crate {
    /// Its directory under `crates/`.
    pub(crate) name: String,
    /// The workspace's crates that it uses outside its tests.
    pub(crate) uses: Vec<String>,
    /// Its `lib.rs`, or else its `main.rs`.
    pub(crate) root: PathBuf,
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
    workspace_root: PathBuf,
}

#[derive(Deserialize)]
struct Package {
    manifest_path: PathBuf,
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    /// Absent for a normal dependency.
    kind: Option<String>,
    path: Option<PathBuf>,
}

pub(crate) fn crates() -> Vec<Crate> {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .output()
        .expect("cargo runs");
    assert!(output.status.success(), "{output:?}");
    let metadata: Metadata = serde_json::from_slice(&output.stdout).expect("cargo prints JSON");
    let product = metadata.workspace_root.join("crates");
    let packages = metadata.packages.iter();
    packages
        .filter(|package| package.manifest_path.starts_with(&product))
        .map(describe)
        .collect()
}

fn describe(package: &Package) -> Crate {
    let directory = package.manifest_path.parent().expect("a directory");
    let dependencies = package.dependencies.iter();
    let uses = dependencies
        .filter(|dependency| dependency.kind.as_deref() != Some("dev"))
        .filter_map(|dependency| dependency.path.as_deref());
    let roots = ["src/lib.rs", "src/main.rs"].map(|file| directory.join(file));
    Crate {
        name: last_part(directory),
        uses: uses.map(last_part).collect(),
        root: roots.into_iter().find(|it| it.exists()).expect("a root"),
    }
}

fn last_part(path: &Path) -> String {
    let part = path.file_name().expect("a named directory");
    part.to_string_lossy().into_owned()
}
