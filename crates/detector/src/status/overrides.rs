//! The status of OverridePolicies and ClusterOverridePolicies.

use flotilla_api::{ObjectId, OverridePolicy};
use flotilla_runtime::{Controller, Feed, Lane, Memo, Object, Plan, Unknown, View, Write};

use super::{Finding, report, set_ignored};
use crate::watches::own_key;

pub(crate) struct OverrideStatus;

impl Controller for OverrideStatus {
    fn name(&self) -> &'static str {
        "override-status"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<OverridePolicy>().collect()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        own_key::<OverridePolicy>(feed, object)
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let Some(policy) = view.get::<OverridePolicy>(&key.namespace, &key.name)? else {
            return Ok(Plan::gone());
        };
        let verdict = match flotilla_overrides::validate(&policy) {
            Ok(()) => Ok(Finding::new(
                "Valid",
                "the selectors and overriders are well formed",
            )),
            Err(error) => Err(Finding::new("Invalid", error.to_string())),
        };
        let mut after = (*policy).clone();
        report(
            &mut after.status,
            &verdict,
            policy.metadata.generation,
            view.now(),
        );
        let unused = (policy.spec.has_unused_overriders())
            .then(|| "overriders (move them into overrideRules)".to_owned());
        set_ignored(
            &mut after.status.get_or_insert_default().conditions,
            unused.as_slice(),
            policy.metadata.generation,
            view.now(),
        );
        Ok(Plan::of(Write::status(&*policy, &after)))
    }
}
