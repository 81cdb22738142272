//! The status of OverridePolicies and ClusterOverridePolicies.

use flotilla_api::{ObjectId, OverridePolicy, Reason};
use flotilla_runtime::{Controller, Feed, Memo, Plan, Unknown, View, Write};

use super::ready::Finding;

pub(crate) struct OverrideStatus;

impl Controller for OverrideStatus {
    fn name(&self) -> &'static str {
        "override-status"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<OverridePolicy>().collect()
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let Some(policy) = view.get::<OverridePolicy>(&key.namespace, &key.name)? else {
            return Ok(Plan::gone());
        };
        let finding = match flotilla_overrides::validate(&policy) {
            Ok(()) => Finding::new(
                Reason::Valid,
                "the selectors and overriders are well formed",
            ),
            Err(error) => Finding::new(Reason::Invalid, error.to_string()),
        };
        let ignored = (policy.spec.has_unused_overriders())
            .then(|| "overriders (move them into overrideRules)".to_owned());
        let (mut after, generation) = ((*policy).clone(), policy.metadata.generation);
        let status = after.status.get_or_insert_default();
        status.observed_generation = generation.unwrap_or_default();
        finding.write(
            ignored.as_slice(),
            &mut status.conditions,
            generation,
            view.now(),
        );
        Ok(Plan::of(Write::status(&*policy, &after)))
    }
}
