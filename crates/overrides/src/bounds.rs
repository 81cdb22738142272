//! What the OverridePolicies of a template's own namespace may do. A tenant may have written them.

use flotilla_api::OverridePolicy;

use crate::PodSecurity;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bounds {
    pub reach: Reach,
    /// What a ClusterOverridePolicy has set is final.
    pub keeps_cluster_wide_changes: bool,
    /// They may make a pod break no rule of this level that it did not break already.
    pub pod_security: PodSecurity,
}

/// Which of a namespace's policies apply at all. Cluster-wide ones always do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Reach {
    #[default]
    All,
    /// Those with selectors, whose authors' rights admission has checked.
    Selecting,
    Nothing,
}

impl Reach {
    pub fn includes(self, policy: &OverridePolicy) -> bool {
        match self {
            _ if policy.metadata.namespace.is_none() => true,
            Self::All => true,
            Self::Selecting => !policy.spec.resource_selectors.is_empty(),
            Self::Nothing => false,
        }
    }
}
