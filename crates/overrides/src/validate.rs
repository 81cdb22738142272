//! Mistakes in a policy that admission does not catch.

use flotilla_api::OverridePolicy;

use crate::error::Problem;
use crate::step::{rule_place, steps};
use crate::variables::{self, Variables};
use crate::{Error, PolicyName};

/// Finds the first malformed selector, path, tag or variable.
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
        for mut step in steps(overriders) {
            let expanded = if variables::are_used_by(policy) {
                step.expand(&mut Variables::placeholders())
            } else {
                Ok(())
            };
            expanded
                .and_then(|()| step.validate())
                .map_err(|problem| at(format!("{rule}{step}"), problem))?;
        }
    }
    Ok(())
}
