//! Choosing clusters by name, label and location.

use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{SelectorError, selects, validate};
use crate::{Cluster, LabelSelector};

/// Clusters for which every part given holds. An empty affinity matches all.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterAffinity {
    /// Selects by the Cluster's labels.
    pub label_selector: Option<LabelSelector>,
    /// Selects by provider, region or zone.
    pub field_selector: Option<FieldSelector>,
    /// Only these clusters.
    pub cluster_names: Vec<String>,
    /// Never these clusters, even if clusterNames has them.
    pub exclude: Vec<String>,
}

impl ClusterAffinity {
    /// A malformed affinity matches nothing. A well-formed one allocates nothing.
    pub fn matches(&self, cluster: &Cluster) -> bool {
        let name = cluster.name();
        let listed = |names: &[String]| names.iter().any(|listed| listed == name);
        !listed(&self.exclude)
            && (self.cluster_names.is_empty() || listed(&self.cluster_names))
            && self
                .field_requirements()
                .all(|requirement| requirement.holds(cluster))
            && self
                .label_selector
                .iter()
                .all(|selector| selects(selector, cluster.labels()))
    }

    pub fn validate(&self) -> Result<(), SelectorError> {
        self.label_selector.iter().try_for_each(validate)?;
        self.field_requirements()
            .try_for_each(FieldRequirement::validate)
    }

    fn field_requirements(&self) -> impl Iterator<Item = &FieldRequirement> {
        self.field_selector
            .iter()
            .flat_map(|selector| &selector.match_expressions)
    }
}

/// Selects clusters by where they are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FieldSelector {
    /// All of these must hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<FieldRequirement>,
}

/// A requirement on one field of a Cluster's spec.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FieldRequirement {
    /// One of provider, region and zone.
    pub key: ClusterField,
    /// In or NotIn.
    pub operator: SetOperator,
    /// The values to compare with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

impl FieldRequirement {
    fn holds(&self, cluster: &Cluster) -> bool {
        let actual = match self.key {
            ClusterField::Provider => std::slice::from_ref(&cluster.spec.provider),
            ClusterField::Region => std::slice::from_ref(&cluster.spec.region),
            ClusterField::Zone => cluster.zones(),
            ClusterField::Unknown => return false,
        };
        let listed = actual
            .iter()
            .any(|value| !value.is_empty() && self.values.contains(value));
        !self.lacks_values() && self.operator.accepts(listed)
    }

    fn validate(&self) -> Result<(), SelectorError> {
        match (self.key, self.operator) {
            (ClusterField::Unknown, _) => Err(SelectorError::Field),
            (_, SetOperator::Unknown) => Err(SelectorError::FieldOperator),
            (ClusterField::Provider, _) if self.lacks_values() => {
                Err(SelectorError::MissingValues("provider".to_owned()))
            }
            (ClusterField::Region, _) if self.lacks_values() => {
                Err(SelectorError::MissingValues("region".to_owned()))
            }
            _ => Ok(()),
        }
    }

    /// Karmada lets only a zone requirement have an empty list.
    fn lacks_values(&self) -> bool {
        self.values.is_empty() && self.key != ClusterField::Zone
    }
}

/// A field of a Cluster's spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "String")]
pub enum ClusterField {
    #[serde(rename = "provider")]
    Provider,
    #[serde(rename = "region")]
    Region,
    #[serde(rename = "zone")]
    Zone,
    /// Any other text, which Karmada admits here. It matches nothing.
    #[serde(other)]
    Unknown,
}

/// Whether a value must be in a list, or must not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "String")]
pub enum SetOperator {
    In,
    NotIn,
    /// Any other text, which Karmada admits here. It matches nothing.
    #[serde(other)]
    Unknown,
}

impl SetOperator {
    /// Whether the requirement holds for a value that is, or is not, in its list.
    pub fn accepts(self, listed: bool) -> bool {
        match self {
            Self::In => listed,
            Self::NotIn => !listed,
            Self::Unknown => false,
        }
    }
}
