//! Decodes one kubeconfig file as Go does, which kube's reader is stricter than.

use std::path::{MAIN_SEPARATOR, Path};

use kube::config::Kubeconfig;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

use super::error::ConfigError;

pub(super) fn read(file: &Path) -> Result<Kubeconfig, ConfigError> {
    let bytes =
        std::fs::read(file).map_err(|error| ConfigError::Unreadable(file.to_owned(), error))?;
    let mut kubeconfig = decode(&bytes).ok_or_else(|| ConfigError::Malformed(file.to_owned()))?;
    anchor(&mut kubeconfig, file.parent().unwrap_or(file));
    Ok(kubeconfig)
}

fn decode(bytes: &[u8]) -> Option<Kubeconfig> {
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(bytes);
    if is_garbled {
        return None;
    }
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins };
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(&text, options).ok()?;
    (documents.into_iter()).try_fold(Kubeconfig::default(), |merged, mut document| {
        tidy("", &mut document);
        merged.merge(serde_json::from_value(document).ok()?).ok()
    })
}

/// To Go, a field that is absent, null or empty is the same. `field` is the one that has `value`.
fn tidy(field: &str, value: &mut Value) {
    match value {
        // These are a plugin's to read.
        _ if ["extension", "args", "value"].contains(&field) => {}
        Value::String(text) if field.ends_with("-data") => text.retain(|c| !c.is_whitespace()),
        Value::String(text)
            if ["server", "proxy-url", "tls-server-name", "token"].contains(&field) =>
        {
            *text = text.trim().to_owned();
            if field == "server" && !text.is_empty() && !text.contains("://") {
                text.insert_str(0, "https://");
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| tidy(field, item)),
        Value::Object(fields) => {
            fields
                .iter_mut()
                .for_each(|(name, value)| tidy(name, value));
            fields.retain(|_, value| !value.is_null() && *value != "");
            let required_by_kube: &[&str] = match field {
                "clusters" | "contexts" | "users" | "auth-provider" => &["name"],
                "context" => &["cluster"],
                "extensions" => &["name", "extension"],
                "env" => &["value"],
                _ => &[],
            };
            for name in required_by_kube {
                fields.entry(*name).or_insert_with(|| "".into());
            }
        }
        _ => {}
    }
}

/// Paths start at the file's folder. A command's bare name is looked for in `PATH`.
fn anchor(kubeconfig: &mut Kubeconfig, folder: &Path) {
    let mut paths = Vec::new();
    for cluster in (kubeconfig.clusters.iter_mut()).flat_map(|it| &mut it.cluster) {
        paths.extend(&mut cluster.certificate_authority);
    }
    for user in (kubeconfig.auth_infos.iter_mut()).flat_map(|it| &mut it.auth_info) {
        let files = [
            &mut user.client_certificate,
            &mut user.client_key,
            &mut user.token_file,
        ];
        paths.extend(files.into_iter().flatten());
        let command = user.exec.as_mut().and_then(|exec| exec.command.as_mut());
        paths.extend(command.filter(|command| command.contains(MAIN_SEPARATOR)));
    }
    for path in paths {
        *path = folder.join(&*path).to_string_lossy().into_owned();
    }
}
