//! Mistakes in a policy that admission does not catch.

use flotilla_api::OverridePolicy;

use crate::error::Problem;
use crate::overrider::{self, rule_place};
use crate::variables::{self, Variables};
use crate::{Error, PolicyName};

/// Finds the first malformed selector, path, tag or variable.
pub fn validate(policy: &OverridePolicy) -> Result<(), Error> {
    let at = |place: String, problem: Problem| Error::new(PolicyName::of(policy), place, problem);
    for (index, selector) in policy.spec.resource_selectors.iter().enumerate() {
        let place = || format!("spec.resourceSelectors[{index}]");
        selector.validate().map_err(|it| at(place(), it.into()))?;
    }
    for (rule, (target, overriders)) in policy.spec.rules().enumerate() {
        let rule = rule_place(policy, rule);
        if let Some(Err(error)) = target.map(|target| target.validate()) {
            return Err(at(format!("{rule}targetCluster"), error.into()));
        }
        for mut entry in overrider::in_order(overriders) {
            let place = format!("{rule}{entry}");
            let here = |problem| at(place.clone(), problem);
            if variables::are_used_by(policy) {
                entry.expand(&mut Variables::of(None)).map_err(here)?;
            }
            entry.validate().map_err(here)?;
        }
    }
    Ok(())
}
