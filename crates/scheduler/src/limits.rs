//! What a policy's `replicaLimits` come to for each cluster.

use flotilla_api::SelectorError;

use crate::context::Context;

/// The tightest bounds of all the rules that match a cluster. `min` may be above `max`, which wins.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limit {
    pub(crate) min: i32,
    pub(crate) max: Option<i32>,
}

impl Limit {
    pub(crate) fn cap(self, replicas: i64) -> i64 {
        self.max.map_or(replicas, |max| replicas.min(max.into()))
    }
}

pub(crate) fn validate(cx: &Context) -> Result<(), SelectorError> {
    let mut targets = cx.limits().iter().flat_map(|rule| &rule.target_cluster);
    targets.try_for_each(|target| target.validate())
}

pub(crate) fn of_each(cx: &Context) -> Vec<Limit> {
    let mut limits = vec![Limit::default(); cx.clusters.len()];
    for rule in cx.limits() {
        // Admission refuses negative numbers in a policy, but not in a binding.
        let (min, max) = (rule.min.unwrap_or(0), rule.max.map(|max| max.max(0)));
        let tighten = |cluster: usize| {
            let limit = &mut limits[cluster];
            limit.min = limit.min.max(min);
            limit.max = limit.max.into_iter().chain(max).min();
        };
        match &rule.target_cluster {
            Some(target) => cx.for_each_match(target, tighten),
            None => (0..cx.clusters.len()).for_each(tighten),
        }
    }
    limits
}
