//! The rules for names and labels, which a server holds every kind to and no schema states.

use flotilla_api::names::is_subdomain;
use flotilla_api::selector::{is_label_key, is_label_value};
use flotilla_interpreter::Json;

use crate::error::Quoted;
use crate::input::Step;
use crate::{Manifest, Problem};

/// The groups whose names need only fit in a path, such as the role `system:viewer`.
const LAX_GROUPS: [&str; 4] = [
    "rbac.authorization.k8s.io/",
    "apiregistration.k8s.io/",
    "certificates.k8s.io/",
    "storage.k8s.io/",
];
const MAX_LABEL: usize = 63;

pub(crate) fn check_names(manifest: &Manifest) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut report = |path: &[&str], text: &str, rule: &str| {
        let path = ["metadata"].iter().chain(path);
        let path: Vec<_> = path.map(|name| Step::Field(name)).collect();
        problems.push(manifest.problem(&path, format!("{} {rule}", Quoted(text))));
    };
    let is_label =
        |text: &str| is_subdomain(text) && !text.contains('.') && text.len() <= MAX_LABEL;
    let label_rule = "is no valid name: use up to 63 lower-case letters, digits and '-', with no '-' at either end";

    let name = manifest.value.text("/metadata/name");
    let api_version = manifest.api_version();
    if LAX_GROUPS.iter().any(|it| api_version.starts_with(it)) || manifest.kind() == "IPAddress" {
        if name.contains(['/', '%']) {
            report(&["name"], name, "is no valid name: leave out '/' and '%'");
        }
    } else if manifest.is("", "Namespace") || manifest.is("", "Service") {
        if !is_label(name) {
            report(&["name"], name, label_rule);
        }
    } else if !is_subdomain(name) {
        let rule = "is no valid name: use lower-case letters, digits, '-' and '.', with a letter or digit at either end";
        report(&["name"], name, rule);
    }
    let namespace = manifest.value.text("/metadata/namespace");
    if !namespace.is_empty() && !is_label(namespace) {
        report(&["namespace"], namespace, label_rule);
    }
    let labels = manifest.value["metadata"]["labels"].as_object();
    for (key, value) in labels.into_iter().flatten() {
        let value = value.as_str().unwrap_or_default();
        let rule = "cannot be in a label: use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at either end";
        for (text, is_valid) in [
            (key.as_str(), is_label_key(key)),
            (value, is_label_value(value)),
        ] {
            if !is_valid {
                report(&["labels", key], text, rule);
            }
        }
    }
    problems
}
