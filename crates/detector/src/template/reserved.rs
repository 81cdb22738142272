//! Keeps namespaced policies off the objects with which an administrator limits a namespace.

use std::collections::BTreeMap;

use flotilla_api::{PolicyRef, ResourceBinding, keys};
use flotilla_lookup as lookup;
use flotilla_runtime::Unknown;

use super::bind::Observed;
use crate::claim::{self, Policy};

/// The policies that select a template.
pub(super) struct Field {
    pub(super) eligible: Vec<Policy>,
    /// A namespaced one that may not have it.
    pub(super) barred: Option<PolicyRef>,
    pub(super) has_a_cluster_wide: bool,
}

impl Observed<'_> {
    /// `last` is the policy that has the template, or had it until it was deleted.
    pub(super) fn field(
        &self,
        policies: &[Policy],
        labels: &BTreeMap<String, String>,
        last: Option<&PolicyRef>,
        is_vacated: bool,
    ) -> Result<Field, Unknown> {
        let mut eligible = policies.to_vec();
        eligible.retain(|policy| claim::selects(policy, self.id, labels));
        let is_cluster_wide = |policy: &Policy| policy.metadata.namespace.is_none();
        let has_a_cluster_wide = eligible.iter().any(is_cluster_wide);
        let had_one = is_vacated && last.is_some_and(|last| last.namespace.is_empty());
        let mut barred = None;
        if (has_a_cluster_wide || had_one)
            && !eligible.iter().all(is_cluster_wide)
            && lookup::is_reserved(self.view, self.id)?
        {
            // A claim that has stood beside the cluster-wide policy may be an administrator's, and
            // taking it away would move copies that nobody has touched.
            let standing = last.filter(|_| !self.binding.is_some_and(is_uncontested));
            eligible.retain(|policy| {
                let stays = is_cluster_wide(policy) || standing == Some(&policy.policy_ref());
                barred = barred.take().or((!stays).then(|| policy.policy_ref()));
                stays
            });
        }
        Ok(Field {
            eligible,
            barred,
            has_a_cluster_wide,
        })
    }
}

fn is_uncontested(binding: &ResourceBinding) -> bool {
    let annotations = binding.metadata.annotations.as_ref();
    annotations.is_some_and(|all| all.contains_key(keys::UNCONTESTED))
}

pub(super) fn set_uncontested(binding: &mut ResourceBinding, is_uncontested: bool) {
    let annotations = binding.metadata.annotations.get_or_insert_default();
    match is_uncontested {
        true => annotations.insert(keys::UNCONTESTED.to_owned(), "true".to_owned()),
        false => annotations.remove(keys::UNCONTESTED),
    };
}
