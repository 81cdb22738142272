//! Which policy has claimed a template, as recorded in labels and annotations.

use std::collections::BTreeMap;
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::json_annotation::{self, remove};
use crate::{PolicyRef, ResourceBinding, Uid, keys};

/// One incarnation of a policy. Only a binding's claim is trusted, never a template's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Claim {
    pub policy: PolicyRef,
    pub uid: Uid,
}

impl Claim {
    /// Partial markers are no claim. If both kinds of policy left theirs, the namespaced one wins.
    pub fn read(meta: &ObjectMeta) -> Option<Self> {
        let get = |map: &Option<BTreeMap<String, String>>, key: &str| {
            map.as_ref()?
                .get(key)
                .filter(|value| !value.is_empty())
                .cloned()
        };
        let claim = |namespace, name_key, id_key| {
            let policy = PolicyRef {
                namespace,
                name: get(&meta.annotations, name_key)?,
            };
            Some(Self {
                policy,
                uid: Uid(get(&meta.labels, id_key)?),
            })
        };
        get(&meta.annotations, keys::POLICY_NAMESPACE)
            .and_then(|namespace| claim(namespace, keys::POLICY_NAME, keys::POLICY_ID))
            .or_else(|| {
                claim(
                    String::new(),
                    keys::CLUSTER_POLICY_NAME,
                    keys::CLUSTER_POLICY_ID,
                )
            })
    }

    /// Replaces any earlier claim, by either kind of policy.
    pub fn write(&self, meta: &mut ObjectMeta) {
        Self::erase(meta);
        let annotations = meta.annotations.get_or_insert_default();
        let (name_key, id_key) = if self.policy.namespace.is_empty() {
            (keys::CLUSTER_POLICY_NAME, keys::CLUSTER_POLICY_ID)
        } else {
            annotations.insert(
                keys::POLICY_NAMESPACE.to_owned(),
                self.policy.namespace.clone(),
            );
            (keys::POLICY_NAME, keys::POLICY_ID)
        };
        annotations.insert(name_key.to_owned(), self.policy.name.clone());
        meta.labels
            .get_or_insert_default()
            .insert(id_key.to_owned(), self.uid.to_string());
    }

    pub fn erase(meta: &mut ObjectMeta) {
        for key in keys::CLAIM_LABELS {
            remove(&mut meta.labels, key);
        }
        for key in keys::CLAIM_ANNOTATIONS {
            remove(&mut meta.annotations, key);
        }
    }
}

/// The deleted policy that had a template last. A successor of its name has the first claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vacancy {
    pub policy: PolicyRef,
    pub since: Timestamp,
}

impl Vacancy {
    /// Tools replace a policy by deleting it and creating it again, some seconds apart.
    pub const DURATION: SignedDuration = SignedDuration::from_secs(30);

    /// From when any policy may take the template.
    pub fn end(&self) -> Timestamp {
        crate::time::after(self.since, Self::DURATION)
    }
}

impl ResourceBinding {
    pub fn claim(&self) -> Option<Claim> {
        Claim::read(&self.metadata)
    }

    pub fn vacancy(&self) -> Option<Vacancy> {
        json_annotation::read(&self.metadata, keys::VACANCY)
    }

    /// The policy that has the template, or had it until it was deleted.
    pub fn last_policy(&self) -> Option<PolicyRef> {
        let holder = self.claim().map(|claim| claim.policy);
        holder.or_else(|| Some(self.vacancy()?.policy))
    }

    pub fn set_vacancy(&mut self, vacancy: Option<&Vacancy>) {
        json_annotation::write(&mut self.metadata, keys::VACANCY, vacancy);
    }

    /// The command that lets any policy take the template at once.
    pub fn command_to_end_vacancy(&self) -> String {
        format!(
            "kubectl annotate {} {}-",
            self.as_arguments(),
            keys::VACANCY
        )
    }

    /// The override policies that must exist for a copy to be rendered.
    pub fn dependent_overrides(&self) -> Vec<PolicyRef> {
        json_annotation::read(&self.metadata, keys::DEPENDENT_OVERRIDES).unwrap_or_default()
    }

    pub fn set_dependent_overrides(&mut self, names: Vec<PolicyRef>) {
        let names = Some(&names).filter(|names| !names.is_empty());
        json_annotation::write(&mut self.metadata, keys::DEPENDENT_OVERRIDES, names);
    }
}

impl fmt::Display for PolicyRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "ClusterPropagationPolicy {}", self.name),
            namespace => write!(f, "PropagationPolicy {namespace}/{}", self.name),
        }
    }
}
