//! What may not happen to a Job or Pod that has begun: to run again, or to be divided anew.

use flotilla_api::{Strategy, apportion};

use crate::assignment::Assignment;
use crate::context::Context;
use crate::inputs::CopyPhase;

pub(crate) fn is_finished(cx: &Context) -> bool {
    let everywhere = || cx.targets.iter().all(|it| has_finished_in(cx, it.0));
    !cx.targets.is_empty() && (cx.inputs.template.is_finished || everywhere())
}

pub(crate) fn has_finished_in(cx: &Context, cluster: &str) -> bool {
    (cx.inputs.copies.get(cluster)).is_some_and(|copy| copy.phase == CopyPhase::Finished)
}

/// Whether it is a Job whose `completions`, which cannot be changed, are divided.
pub(crate) fn has_fixed_division(cx: &Context) -> bool {
    cx.inputs.template.completions.is_some() && cx.shape.is_divided()
}

/// Whether a placement would move a finished copy, or change the `completions` of one that stays.
pub(crate) fn is_disturbed_by(cx: &Context, placed: &Assignment) -> bool {
    let would_run_again = |name| match cx.find(name).filter(|it| !cx.is_terminating(*it)) {
        Some(cluster) => placed.share(cluster).is_none(),
        // The share of a cluster that has gone would be given to the others.
        None => cx.shape.is_divided(),
    };
    (cx.targets.iter()).any(|(name, _)| has_finished_in(cx, name) && would_run_again(name))
        || changes_completions(cx, placed)
}

fn changes_completions(cx: &Context, placed: &Assignment) -> bool {
    let Some(total) = cx.inputs.template.completions else {
        return false;
    };
    // At a parallelism of 0 nothing is divided.
    let is_idle = cx.replicas == 0 || cx.current().all(|(_, share)| share == 0);
    let was_divided = (cx.applied.as_ref()).is_some_and(|it| it.strategy() != Strategy::Duplicated);
    let is_same = cx.current().eq(placed.shares.iter().copied());
    if !(cx.shape.is_divided() || was_divided) || is_idle || is_same {
        return false;
    }
    let weights: Vec<i64> = placed.shares.iter().map(|it| it.1.into()).collect();
    let divided = match cx.shape.is_divided() {
        true => apportion(total, &weights, &cx.spec.resource.uid),
        false => vec![total; weights.len()],
    };
    (placed.shares.iter().zip(divided)).any(|(&(cluster, _), completions)| {
        let copy = cx.shares[cluster].and(cx.copy(cluster));
        (copy.and_then(|copy| copy.completions)).is_some_and(|fixed| fixed != completions)
    })
}
