//! What may not happen to a Job or Pod that has begun: to run again, or to be divided anew.

use flotilla_api::{Strategy, apportion};

use crate::CopyState;
use crate::case::Case;
use crate::place::Placed;

pub(crate) fn is_finished(case: &Case) -> bool {
    !case.targets.is_empty()
        && (case.inputs.template.is_finished
            || case
                .targets
                .iter()
                .all(|(name, _)| has_finished_in(case, name)))
}

pub(crate) fn has_finished_in(case: &Case, cluster: &str) -> bool {
    case.inputs
        .copies
        .get(cluster)
        .is_some_and(|copy| copy.state == CopyState::Finished)
}

/// Whether it is a Job whose `completions`, which cannot be changed, are divided.
pub(crate) fn has_fixed_division(case: &Case) -> bool {
    case.inputs.template.completions.is_some() && case.shape.is_divided()
}

/// Whether a placement would move a finished copy, or change the `completions` of one that stays.
pub(crate) fn is_disturbed_by(case: &Case, placed: &Placed) -> bool {
    let loses_finished = |(name, _): &(&str, i32)| {
        has_finished_in(case, name)
            && match case
                .find(name)
                .filter(|cluster| !case.is_terminating(*cluster))
            {
                Some(cluster) => placed.share(cluster).is_none(),
                None => case.shape.is_divided(),
            }
    };
    case.targets.iter().any(loses_finished) || changes_completions(case, placed)
}

fn changes_completions(case: &Case, placed: &Placed) -> bool {
    let Some(total) = case.inputs.template.completions else {
        return false;
    };
    // At a parallelism of 0 nothing is divided.
    let is_idle = case.replicas == 0 || case.current().all(|(_, share)| share == 0);
    let was_divided =
        (case.applied.as_ref()).is_some_and(|old| old.strategy() != Strategy::Duplicated);
    if !(case.shape.is_divided() || was_divided)
        || is_idle
        || case.current().eq(placed.shares.iter().copied())
    {
        return false;
    }
    let weights: Vec<i64> = placed
        .shares
        .iter()
        .map(|(_, share)| i64::from(*share))
        .collect();
    let divided = if case.shape.is_divided() {
        apportion(total, &weights, &case.spec.resource.uid)
    } else {
        vec![total; weights.len()]
    };
    placed
        .shares
        .iter()
        .zip(divided)
        .any(|((cluster, _), completions)| {
            let copy = case.shares[*cluster].and(case.inputs.copies.get(case.name(*cluster)));
            copy.and_then(|copy| copy.completions)
                .is_some_and(|fixed| fixed != completions)
        })
}
