//! Which clusters are to have a copy of a template, and with what share.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{Cluster, ResourceBinding, Revision, Role};
use flotilla_runtime::{Object, Unknown, View};
use serde_json::Value;

use crate::copy::Copy;
use crate::observed::{Observed, member};

/// A template whose placement is known for its present revision.
pub struct Desired<'a> {
    pub seen: &'a Observed,
    pub template: &'a Object,
    pub content: Value,
    pub revision: Revision,
    /// `None` for a Namespace, which is sent everywhere without one.
    pub binding: Option<&'a ResourceBinding>,
    /// By the name of the cluster.
    pub targets: BTreeMap<String, Target>,
}

/// A cluster that is to have a copy.
pub struct Target {
    pub cluster: Arc<Cluster>,
    pub role: Role,
    /// `None` for an object without replicas.
    pub replicas: Option<i32>,
}

impl<'a> Desired<'a> {
    /// What the binding asks for. `None` while the detector or the scheduler has yet to catch up,
    /// or the template is being deleted.
    pub fn by_binding(seen: &'a Observed, view: View<'_>) -> Result<Option<Self>, Unknown> {
        let Some((template, binding)) = seen.living_template().zip(seen.binding()) else {
            return Ok(None);
        };
        if binding.is_claimed() && binding.is_ours_to_schedule() && !binding.is_decided() {
            return Ok(None);
        }
        let revision = template.revision()?;
        if binding.revision().is_some_and(|bound| bound != *revision) {
            return Ok(None);
        }
        let spec = &binding.spec;
        let required = spec.required_by.iter().flat_map(|parent| &parent.clusters);
        let required = required.map(|it| (it, Role::Required));
        let placed = spec.clusters.iter().map(|it| (it, Role::Placed));
        let mut targets = Vec::new();
        // A cluster that is both required and placed is placed, as the later entry wins.
        for (entry, role) in required.chain(placed) {
            targets.extend(member(&entry.name, view)?.map(|cluster| Target {
                cluster,
                role,
                replicas: (role == Role::Placed && spec.has_replicas()).then_some(entry.replicas),
            }));
        }
        Self::new(seen, template, Some(binding), targets).map(Some)
    }

    pub fn new(
        seen: &'a Observed,
        template: &'a Object,
        binding: Option<&'a ResourceBinding>,
        targets: impl IntoIterator<Item = Target>,
    ) -> Result<Self, Unknown> {
        let by_name = |target: Target| (target.cluster.name().to_owned(), target);
        Ok(Self {
            seen,
            template,
            content: template.value()?,
            revision: template.revision()?.clone(),
            binding,
            targets: targets.into_iter().map(by_name).collect(),
        })
    }

    /// The copy of this very template in a cluster.
    pub fn copy_in(&self, cluster: &str) -> Option<&'a Copy> {
        self.seen
            .copy_in(cluster)
            .filter(|it| it.is_of(self.template))
    }

    /// No policy claims it any more. What runs stays as it is, and only a lost Work is rebuilt.
    pub fn is_released(&self) -> bool {
        self.binding.is_some_and(ResourceBinding::is_released)
    }

    pub fn has_replicas(&self) -> bool {
        self.binding.is_some_and(|it| it.spec.has_replicas())
    }

    pub fn is_divided(&self) -> bool {
        self.binding.is_some_and(ResourceBinding::is_divided)
    }

    /// The template's replicas.
    pub fn total(&self) -> i32 {
        self.binding.map_or(0, |binding| binding.spec.replicas)
    }
}
