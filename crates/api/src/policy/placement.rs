//! Which clusters a workload may run in, and how its replicas are divided among them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cluster, ClusterAffinity, SelectorError, TaintEffect, Toleration, TolerationOperator};

/// Where copies go.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    /// The clusters that may be used. Not together with clusterAffinities.
    pub cluster_affinity: Option<ClusterAffinity>,
    /// Groups of clusters, tried in order until one fits.
    pub cluster_affinities: Vec<AffinityTerm>,
    /// The cluster taints that the workload tolerates.
    pub cluster_tolerations: Vec<Toleration>,
    /// How many clusters, regions, zones or providers to use.
    pub spread_constraints: Vec<SpreadConstraint>,
    /// How replicas are divided. Absent means that each cluster gets all of them.
    pub replica_scheduling: Option<ReplicaScheduling>,
    /// Keeps workloads together or apart.
    pub workload_affinity: Option<WorkloadAffinity>,
}

/// How replicas are shared out, with every default applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Strategy {
    Duplicated,
    /// By [`Placement::static_weights`], or evenly when there are none.
    Static,
    Dynamic,
    Aggregated,
}

impl Placement {
    pub fn strategy(&self) -> Strategy {
        let Some(scheduling) = &self.replica_scheduling else {
            return Strategy::Duplicated;
        };
        let dynamic = scheduling
            .weight_preference
            .as_ref()
            .and_then(|weights| weights.dynamic_weight);
        match (
            scheduling.replica_scheduling_type,
            scheduling.replica_division_preference,
            dynamic,
        ) {
            (ReplicaSchedulingType::Duplicated, ..) => Strategy::Duplicated,
            (_, Some(DivisionPreference::Aggregated), _) => Strategy::Aggregated,
            (_, _, Some(DynamicWeight::AvailableReplicas)) => Strategy::Dynamic,
            (_, _, None) => Strategy::Static,
        }
    }

    /// The weights as written, which count only under [`Strategy::Static`].
    pub fn static_weights(&self) -> &[StaticWeight] {
        let weights = self
            .replica_scheduling
            .as_ref()
            .and_then(|scheduling| scheduling.weight_preference.as_ref());
        weights.map_or(&[], |weights| &weights.static_weight_list)
    }

    /// The settings that are accepted and have no effect, each with the reason.
    pub fn not_acted_on(&self) -> Vec<String> {
        let mut fields = self.overruled();
        for (index, toleration) in self.cluster_tolerations.iter().enumerate() {
            let flaw = if toleration.operator == TolerationOperator::Unknown {
                "operator must be Equal or Exists"
            } else if toleration.effect == Some(TaintEffect::Unknown) {
                "effect must be NoSchedule or NoExecute"
            } else {
                continue;
            };
            fields.push(format!("clusterTolerations[{index}] ({flaw})"));
        }
        fields
    }

    /// `Weighted` is never among them, since Karmada writes it as a default.
    fn overruled(&self) -> Vec<String> {
        let Some(scheduling) = &self.replica_scheduling else {
            return Vec::new();
        };
        let strategy = self.strategy();
        let winner = match strategy {
            Strategy::Static => return Vec::new(),
            Strategy::Dynamic => "dynamicWeight",
            Strategy::Aggregated => "Aggregated",
            Strategy::Duplicated => "Duplicated",
        };
        let is_dynamic =
            (scheduling.weight_preference.as_ref()).is_some_and(|it| it.dynamic_weight.is_some());
        let is_aggregated =
            scheduling.replica_division_preference == Some(DivisionPreference::Aggregated);
        let settings = [
            (
                "weightPreference.staticWeightList",
                !self.static_weights().is_empty(),
            ),
            (
                "weightPreference.dynamicWeight",
                is_dynamic && strategy != Strategy::Dynamic,
            ),
            (
                "replicaDivisionPreference",
                is_aggregated && strategy != Strategy::Aggregated,
            ),
        ];
        settings
            .into_iter()
            .filter(|(_, is_overruled)| *is_overruled)
            .map(|(field, _)| format!("replicaScheduling.{field} (overruled by {winner})"))
            .collect()
    }

    /// Checks every affinity in the placement.
    pub fn validate(&self) -> Result<(), SelectorError> {
        let terms = &self.cluster_affinities;
        let overflows = terms.iter().flat_map(|term| &term.overflow_affinities);
        self.cluster_affinity
            .iter()
            .chain(terms.iter().map(|term| &term.affinity))
            .chain(overflows.map(|overflow| &overflow.affinity))
            .chain(
                self.static_weights()
                    .iter()
                    .map(|weight| &weight.target_cluster),
            )
            .try_for_each(ClusterAffinity::validate)
    }
}

/// A named group of clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AffinityTerm {
    /// The name of the group, unique in the list.
    pub affinity_name: String,
    #[serde(flatten)]
    pub affinity: ClusterAffinity,
    /// Further groups, filled in order with the replicas that do not fit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overflow_affinities: Vec<OverflowAffinity>,
}

impl AffinityTerm {
    /// Whether a cluster is in the group, or in one that it overflows into.
    pub fn matches(&self, cluster: &Cluster) -> bool {
        let mut overflows = self.overflow_affinities.iter();
        self.affinity.matches(cluster) || overflows.any(|tier| tier.affinity.matches(cluster))
    }
}

/// A named group of clusters for replicas that do not fit elsewhere.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverflowAffinity {
    /// The name of the group, unique in its term.
    pub affinity_name: String,
    #[serde(flatten)]
    pub affinity: ClusterAffinity,
}

/// Bounds the number of groups that a workload runs in.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SpreadConstraint {
    /// What clusters are grouped by; cluster if neither this nor spreadByLabel is set.
    pub spread_by_field: Option<SpreadField>,
    /// Group clusters by their value of this label.
    pub spread_by_label: String,
    /// The fewest groups; 1 if unset.
    pub min_groups: i64,
    /// The most groups; unlimited if unset.
    pub max_groups: i64,
}

impl SpreadConstraint {
    /// `None` when it groups by `spread_by_label`.
    pub fn field(&self) -> Option<SpreadField> {
        self.spread_by_field.or(self
            .spread_by_label
            .is_empty()
            .then_some(SpreadField::Cluster))
    }

    /// At least 1.
    pub fn min_groups(&self) -> usize {
        usize::try_from(self.min_groups).unwrap_or(0).max(1)
    }

    /// `None` is unlimited.
    pub fn max_groups(&self) -> Option<usize> {
        usize::try_from(self.max_groups).ok().filter(|max| *max > 0)
    }
}

/// What clusters are grouped by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SpreadField {
    Cluster,
    Region,
    Zone,
    Provider,
}

/// How replicas are shared among clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaScheduling {
    /// Duplicated gives each cluster all replicas; Divided gives each a share.
    #[serde(default)]
    pub replica_scheduling_type: ReplicaSchedulingType,
    /// Aggregated uses as few clusters as possible; Weighted if unset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica_division_preference: Option<DivisionPreference>,
    /// The weights; equal if unset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight_preference: Option<WeightPreference>,
}

/// Whether replicas are shared out or repeated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum ReplicaSchedulingType {
    #[default]
    Divided,
    Duplicated,
}

/// How replicas are shared out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DivisionPreference {
    #[default]
    Weighted,
    Aggregated,
}

/// The weight of each cluster.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WeightPreference {
    /// Fixed weights. Unused when dynamicWeight is set.
    pub static_weight_list: Vec<StaticWeight>,
    /// Weigh each cluster by how many replicas it has room for.
    pub dynamic_weight: Option<DynamicWeight>,
}

/// A weight for each of some clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StaticWeight {
    /// The clusters that get this weight.
    pub target_cluster: ClusterAffinity,
    /// At least 1.
    pub weight: i64,
}

/// What a dynamic weight follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DynamicWeight {
    AvailableReplicas,
}

/// Relates workloads that share the value of a label.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "crate::is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadAffinity {
    /// Place them in the same clusters.
    pub affinity: Option<WorkloadAffinityTerm>,
    /// Place them in different clusters.
    pub anti_affinity: Option<WorkloadAffinityTerm>,
}

/// Groups workloads by a label.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadAffinityTerm {
    /// The key of the label on the templates.
    pub group_by_label_key: String,
}
