//! The rules of override policies.

use super::propagation::{checked_affinity, resource_selectors};
use super::schema::Node;

/// What Kubernetes allows all annotations of an object together.
pub(super) const MAX_ANNOTATION_BYTES: i64 = 256 * 1024;

/// The overriders that may not accompany `overrideRules`. Karmada leaves out `fieldOverrider`.
const EXCLUSIVE: [&str; 6] = [
    "plaintext",
    "imageOverrider",
    "commandOverrider",
    "argsOverrider",
    "labelsOverrider",
    "annotationsOverrider",
];

pub(super) fn policy(mut root: Node) {
    let no_rules = "!has(self.overrideRules) || size(self.overrideRules) == 0";
    let unused = EXCLUSIVE
        .map(|list| format!("(!has(self.overriders.{list}) || size(self.overriders.{list}) == 0)"));
    let mut spec = root
        .at("spec")
        .rule(
            &format!("{no_rules} || !has(self.targetCluster)"),
            "targetCluster cannot accompany overrideRules: move it into a rule",
        )
        .rule(
            &format!(
                "{no_rules} || !has(self.overriders) || ({})",
                unused.join(" && ")
            ),
            "overriders cannot accompany overrideRules: move them into a rule",
        );
    for list in EXCLUSIVE {
        spec.at("overriders").at(list).max_size(4096);
    }
    resource_selectors(spec.at("resourceSelectors"));
    let mut rules = spec.at("overrideRules").max_size(4096);
    checked_affinity(rules.at("*.targetCluster"));
    overriders(rules.at("*.overriders"));
}

/// The API server prices a rule by the product of the bounds of the lists around it, or by the
/// largest request if one has none. Here that is far less, so the lists of image and field
/// overriders stay unbounded.
fn overriders(mut overriders: Node) {
    pointer(overriders.at("imageOverrider.*.predicate.path"));
    for list in ["labelsOverrider", "annotationsOverrider"] {
        overriders
            .at(list)
            .max_size(1024)
            .at("*.value")
            .max_size(1024)
            .at("*")
            .max_size(MAX_ANNOTATION_BYTES);
    }
    let mut field = overriders.at("fieldOverrider.*").rule(
        "(has(self.json) && size(self.json) > 0) != (has(self.yaml) && size(self.yaml) > 0)",
        "needs operations under exactly one of json and yaml",
    );
    pointer(field.at("fieldPath"));
    for list in ["json", "yaml"] {
        pointer(field.at(list).max_size(1024).at("*.subPath"));
    }
}

fn pointer(path: Node) {
    path.max_size(4096).rule(
        "self == '' || self.startsWith('/')",
        "must be a JSON pointer: start it with '/'",
    );
}
