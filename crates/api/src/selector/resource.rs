//! Choosing templates by kind, name and label.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{SelectorError, selects, validate};
use crate::{LabelSelector, ObjectId, group_of};

/// Selects templates of one kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceSelector {
    /// The group and version of the kind. Any version of the kind matches.
    pub api_version: String,
    /// The kind of the templates.
    pub kind: String,
    /// Their namespace. Empty means the policy's own, or all for a cluster-scoped policy.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Selects one template; labelSelector is then disregarded.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Selects by the templates' labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
}

/// How closely a selector names a template. Between policies of one priority, the greater wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rank {
    Kind,
    Labels,
    Name,
}

impl ResourceSelector {
    /// `None` if the template is not selected. `policy_namespace` is empty for a cluster-scoped
    /// policy; a namespaced one never reaches beyond its own, whatever the selector says.
    pub fn rank(
        &self,
        policy_namespace: &str,
        template: &ObjectId,
        labels: &BTreeMap<String, String>,
    ) -> Option<Rank> {
        let covers = |namespace: &str| namespace.is_empty() || namespace == template.namespace;
        if !(template.is(self.group(), &self.kind)
            && covers(policy_namespace)
            && covers(&self.namespace))
        {
            return None;
        }
        match (self.name.as_str(), &self.label_selector) {
            ("", None) => Some(Rank::Kind),
            ("", Some(selector)) => selects(selector, labels).then_some(Rank::Labels),
            (name, _) => (name == template.name).then_some(Rank::Name),
        }
    }

    /// A label selector beside a name is disregarded, and so is not checked.
    pub fn validate(&self) -> Result<(), SelectorError> {
        self.label_selector
            .iter()
            .filter(|_| self.name.is_empty())
            .try_for_each(validate)
    }

    /// A label that every selected template has, to look them up by. Of several, it is the one
    /// that seems rarest: a policy tends to be named after what sets its workload apart.
    pub fn telling_label(&self, policy_name: &str) -> Option<(&str, &str)> {
        let selector = self.label_selector.iter().filter(|_| self.name.is_empty());
        let pairs = selector.flat_map(|it| it.match_labels.iter().flatten());
        let pairs = pairs.map(|(key, value)| (key.as_str(), value.as_str()));
        pairs.max_by_key(|(_, value)| (policy_name.contains(value), value.len()))
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }
}
