//! What Helm, Flux and Argo CD make of rendered manifests as they install them.

use flotilla_interpreter::Json;
use serde_json::Value;

/// The field of `metadata`, and the key in it.
type Mark = (&'static str, &'static str);

const HELM_RELEASE: Mark = ("annotations", "meta.helm.sh/release-name");
/// What each tool adds to every object. It is known by the first.
const MARKS: [&[Mark]; 4] = [
    &[
        HELM_RELEASE,
        ("annotations", "meta.helm.sh/release-namespace"),
        ("labels", "app.kubernetes.io/managed-by"),
    ],
    &[
        ("labels", "kustomize.toolkit.fluxcd.io/name"),
        ("labels", "kustomize.toolkit.fluxcd.io/namespace"),
    ],
    &[
        ("labels", "helm.toolkit.fluxcd.io/name"),
        ("labels", "helm.toolkit.fluxcd.io/namespace"),
    ],
    &[
        ("annotations", "argocd.argoproj.io/tracking-id"),
        ("annotations", "argocd.argoproj.io/installation-id"),
    ],
];

fn mark(object: &Value, (field, key): Mark) -> Option<&Value> {
    object["metadata"][field].get(key)
}

/// Gives a manifest the marks of the tools that installed `live`, as they will again. These replace
/// its own values, unless it was written with the marks.
pub(super) fn add_marks(written: &mut Value, live: &Value) {
    for marks in MARKS {
        if mark(live, marks[0]).is_none() || mark(written, marks[0]).is_some() {
            continue;
        }
        for &(field, key) in marks {
            if let Some(value) = mark(live, (field, key))
                && let map @ (Value::Object(_) | Value::Null) = &mut written["metadata"][field]
            {
                map[key] = value.clone();
            }
        }
    }
}

pub(super) fn is_of_a_helm_release(live: &Value) -> bool {
    mark(live, HELM_RELEASE).is_some()
}

/// `helm template` prints every hook, tests included, and an upgrade creates only its own.
pub(super) fn is_skipped_by_helm_upgrade(manifest: &Value) -> bool {
    let events = manifest
        .text("/metadata/annotations/helm.sh~1hook")
        .to_lowercase();
    let is_upgrade = |event: &str| matches!(event.trim(), "pre-upgrade" | "post-upgrade");
    !events.is_empty() && !events.split(',').any(is_upgrade)
}
