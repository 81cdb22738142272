//! Directories that hold what a pod's volumes would.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::json::{items, text};
use super::network::Network;
use crate::Kubectl;

/// Named for the claim's UID, so that a claim that is created again is empty.
pub(super) fn claim(cluster: &Kubectl<'_>, root: &Path, name: &str) -> Result<PathBuf> {
    let claim = cluster.object("persistentvolumeclaims", name)?;
    let dir = root.join(text(&claim["metadata"]["uid"]));
    fs::create_dir_all(&dir)?;
    Ok(dir)
}

pub(super) fn mount(
    cluster: &Kubectl<'_>,
    root: &Path,
    network: &Network,
    pod: &Value,
    name: &str,
) -> Result<PathBuf> {
    let volume = items(&pod["spec"]["volumes"])
        .find(|volume| volume["name"] == name)
        .with_context(|| format!("the pod has no volume {name}"))?;
    if let Some(name) = volume["persistentVolumeClaim"]["claimName"].as_str() {
        return claim(cluster, root, name);
    }
    let dir = root.join(text(&pod["metadata"]["uid"])).join(name);
    if dir.exists() {
        return Ok(dir);
    }
    fs::create_dir_all(&dir)?;
    let projected = || items(&volume["projected"]["sources"]);
    for source in std::iter::once(volume).chain(projected()) {
        for (path, content) in files(cluster, source)? {
            fs::write(dir.join(path), network.resolve(&content))?;
        }
    }
    Ok(dir)
}

/// The paths and contents that a Secret or a ConfigMap supplies. Any other source has none.
fn files(cluster: &Kubectl<'_>, source: &Value) -> Result<Vec<(String, String)>> {
    let mut kinds = ["secret", "configMap"].into_iter();
    let Some(kind) = kinds.find(|kind| !source[*kind].is_null()) else {
        return Ok(Vec::new());
    };
    let source = &source[kind];
    let name = text(source.get("secretName").unwrap_or(&source["name"]));
    let object = cluster.object(&kind.to_lowercase(), name)?;
    let data = object["data"].as_object().context("it has no data")?;
    let mut paths: Vec<_> = items(&source["items"])
        .map(|item| (text(&item["key"]), text(&item["path"])))
        .collect();
    if paths.is_empty() {
        paths.extend(data.keys().map(|key| (key.as_str(), key.as_str())));
    }
    let mut files = Vec::new();
    for (key, path) in paths {
        let content = match data.get(key).map(text) {
            None => bail!("{kind} {name} has no key {key}"),
            Some(value) if kind == "secret" => String::from_utf8(BASE64_STANDARD.decode(value)?)?,
            Some(value) => value.to_owned(),
        };
        files.push((path.to_owned(), content));
    }
    Ok(files)
}
