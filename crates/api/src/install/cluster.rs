//! The rules of Clusters and of the policies that taint them.

use super::schema::Node;
use crate::names::MAX_CLUSTER_NAME;

const MAX_URL: i64 = 2048;

pub(super) fn cluster(root: Node) {
    let mut root = root.rule(
        &format!(
            "size(self.metadata.name) <= {MAX_CLUSTER_NAME} && !self.metadata.name.contains('.')"
        ),
        &format!(
            "metadata.name must be at most {MAX_CLUSTER_NAME} lower-case letters, digits and '-'"
        ),
    );
    let mut spec = root.at("spec").rule(
        "!has(self.zone) || self.zone == '' || !has(self.zones) || size(self.zones) == 0",
        "zone and zones exclude each other: keep zones",
    );
    connection(&mut spec);
    for field in ["provider", "region", "zone"] {
        spec.at(field).label_value();
    }
    spec.at("zones").max_size(256).at("*").label_value();
    taints(spec.at("taints"));
    resource_models(spec.at("resourceModels"));
}

pub(super) fn taint_policy(mut root: Node) {
    taints(root.at("spec.taints")).non_empty();
}

fn connection(spec: &mut Node) {
    spec.at("apiEndpoint").max_size(MAX_URL).rule(
        "self == '' || self.matches('^([A-Za-z][A-Za-z0-9+.-]*:)?//[^/?#@[:space:]]+(/[^?#]*)?[?]?#?$')",
        "must be a URL such as https://host:6443, without user, query or fragment",
    );
    spec.at("proxyURL").max_size(MAX_URL).rule(
        "self == '' || self.matches('^(?i)(http|https|socks5)://')",
        "must start with http://, https:// or socks5://",
    );
    for secret in ["secretRef", "impersonatorSecretRef"] {
        spec.at(secret).at("namespace").non_empty();
        spec.at(secret).at("name").non_empty();
    }
}

fn taints(list: Node) -> Node {
    let mut list = list.max_size(128).unique_by(&["key", "effect"]);
    list.at("*.key").label_key();
    list.at("*.value").label_value();
    list.at("*.effect").one_of(&["NoSchedule", "NoExecute"]);
    list
}

fn resource_models(list: Node) {
    let mut list = list.max_size(32).unique_by(&["grade"]);
    let mut ranges = list.at("*.ranges").max_size(16);
    ranges.at("*.name").max_size(317);
    // Karmada takes a bare fraction such as 0.5 here, for which a CRD has no type. The admission
    // policy checks these fields instead.
    for bound in ["*.min", "*.max"] {
        let Node(bound) = ranges.at(bound);
        bound.x_kubernetes_int_or_string = None;
        bound.x_kubernetes_preserve_unknown_fields = Some(true);
    }
}
