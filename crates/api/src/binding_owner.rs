//! What a binding stands for: which template, at whose word, and in which clusters.

use crate::{
    BindingSpec, OnNoFit, Placement, ResourceBinding, Strategy, Uid, json_annotation, keys, names,
};

impl BindingSpec {
    pub fn places_in(&self, cluster: &str) -> bool {
        self.clusters.iter().any(|it| it.name == cluster)
    }
}

impl ResourceBinding {
    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// A binding that a person wrote may leave the UID out, and is then for any template of its name.
    pub fn is_for(&self, template: &Uid) -> bool {
        let named = &self.spec.resource.uid;
        named.is_empty() || named == template
    }

    pub fn is_alive_for(&self, template: &Uid) -> bool {
        !self.is_terminating() && self.is_for(template)
    }

    /// Whether another tool than the detector keeps it.
    pub fn is_managed_elsewhere(&self) -> bool {
        let labels = self.metadata.labels.as_ref();
        (labels.and_then(|all| all.get(keys::BINDING_MANAGED_BY))).is_some_and(|it| !it.is_empty())
    }

    /// Whether a policy, or another tool, says where its template goes.
    pub fn is_claimed(&self) -> bool {
        self.claim().is_some() || self.is_managed_elsewhere()
    }

    /// Whether it has lost its policy, and no workload needs it. Its copies stay as they are.
    pub fn is_released(&self) -> bool {
        self.spec.placement.is_some() && !self.is_claimed() && self.spec.required_by.is_empty()
    }

    /// Whether Flotilla's scheduler chooses its clusters, and is not suspended from doing so.
    pub fn is_ours_to_schedule(&self) -> bool {
        let spec = &self.spec;
        spec.placement.is_some()
            && spec.scheduler() == names::DEFAULT_SCHEDULER
            && !spec.suspension.as_ref().is_some_and(|it| it.scheduling)
    }

    /// Whether nothing fits and it has no earlier decision to go by, and so keeps what runs. The
    /// clusters of a rebuilt binding are only those that had Works, and may be half of a move.
    pub fn holds_without_a_fit(&self) -> bool {
        self.spec.extensions().on_no_fit == OnNoFit::Hold
            && self.decision().is_some_and(|it| it.failure.is_some())
            && (self.spec.clusters.is_empty() || self.applied_placement().is_none())
    }

    /// The placement that its shares answer, which for a Job that has begun is its first.
    pub fn applied_placement(&self) -> Option<Placement> {
        json_annotation::read(&self.metadata, keys::APPLIED_PLACEMENT)
    }

    pub fn record_applied_placement(&mut self) {
        let placement = Some(&self.spec.placement);
        json_annotation::write(&mut self.metadata, keys::APPLIED_PLACEMENT, placement);
    }

    /// By the placement that is applied, if one is.
    pub fn is_divided(&self) -> bool {
        let applied = self.applied_placement();
        let placement = applied.as_ref().or(self.spec.placement.as_ref());
        placement.is_some_and(|it| it.strategy() != Strategy::Duplicated)
    }
}
