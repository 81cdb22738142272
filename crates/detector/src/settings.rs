//! What is never a template: the skip lists, and the objects that policies leave alone.

use flotilla_api::{ObjectId, SkippedNamespaces, keys};
use flotilla_runtime::Kind;

use crate::policy::Labels;
use crate::skipped_apis::SkippedApis;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `--skipped-propagating-apis`
    pub skipped_apis: SkippedApis,
    /// `--skipped-propagating-namespaces`
    pub skipped_namespaces: SkippedNamespaces,
}

/// Why no policy may claim an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Exclusion {
    #[error("its namespace is reserved or in --skipped-propagating-namespaces")]
    Skipped,
    #[error("it is labelled {}", keys::CLAIMED_BY)]
    ClaimedElsewhere,
    #[error(
        "namespaces are sent to every cluster automatically; label it {}=true to place it by policy",
        keys::SKIP_AUTO_PROPAGATION
    )]
    SentAutomatically,
}

impl Settings {
    /// Whether the object never leaves the hub, under a policy or as a dependency.
    pub(crate) fn skips(&self, kind: &Kind, id: &ObjectId) -> bool {
        let namespace = if id.is_namespace() {
            &id.name
        } else {
            &id.namespace
        };
        let holds_the_hubs_trust = id.is("", "ConfigMap")
            && id.namespace == "kube-system"
            && id.name == "extension-apiserver-authentication";
        self.skipped_apis.covers(kind)
            || self.skipped_namespaces.covers(namespace)
            || holds_the_hubs_trust
    }

    pub fn exclusion(&self, kind: &Kind, id: &ObjectId, labels: &Labels) -> Option<Exclusion> {
        if self.skips(kind, id) {
            Some(Exclusion::Skipped)
        } else if (labels.get(keys::CLAIMED_BY)).is_some_and(|tool| !tool.is_empty()) {
            Some(Exclusion::ClaimedElsewhere)
        } else if id.is_namespace() && self.skipped_namespaces.sends(&id.name, labels) {
            Some(Exclusion::SentAutomatically)
        } else {
            None
        }
    }
}
