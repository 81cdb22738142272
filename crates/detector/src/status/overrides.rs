//! The status of OverridePolicies and ClusterOverridePolicies.

use flotilla_api::{OverridePolicy, Reason};
use flotilla_runtime::{Controller, Memo, PerObject, Plan, Unknown, View, Write};

use super::ready::Finding;

pub(crate) fn override_status() -> impl Controller {
    PerObject::new("override-status", plan)
}

fn plan(policy: &OverridePolicy, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
    let finding = match flotilla_overrides::validate(policy) {
        Ok(()) => Finding::new(
            Reason::Valid,
            "the selectors and overriders are well formed",
        ),
        Err(error) => Finding::new(Reason::Invalid, error.to_string()),
    };
    let ignored = (policy.spec.has_unused_overriders())
        .then(|| "overriders (move them into overrideRules)".to_owned());
    let (mut after, generation) = (policy.clone(), policy.metadata.generation);
    let status = after.status.get_or_insert_default();
    status.observed_generation = generation.unwrap_or_default();
    let now = view.now();
    finding.write(ignored.as_slice(), &mut status.conditions, generation, now);
    Ok(Plan::of(Write::status(policy, &after)))
}
