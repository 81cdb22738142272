//! Mistakes in a policy that admission does not catch.

use flotilla_api::OverridePolicy;

use crate::error::Problem;
use crate::step::{rule_place, steps};
use crate::{Error, PolicyName};

/// Finds the first malformed selector, path or tag.
pub fn validate(policy: &OverridePolicy) -> Result<(), Error> {
    let at = |place: String, problem: Problem| Error::new(PolicyName::of(policy), place, problem);
    for (index, selector) in policy.spec.resource_selectors.iter().enumerate() {
        selector
            .validate()
            .map_err(|error| at(format!("spec.resourceSelectors[{index}]"), error.into()))?;
    }
    for (rule, (target, overriders)) in policy.spec.rules().enumerate() {
        let rule = rule_place(policy, rule);
        if let Some(target) = target {
            target
                .validate()
                .map_err(|error| at(format!("{rule}targetCluster"), error.into()))?;
        }
        for step in steps(overriders) {
            step.validate()
                .map_err(|problem| at(format!("{rule}{step}"), problem))?;
        }
    }
    Ok(())
}
