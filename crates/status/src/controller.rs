//! Plans the status of one template and of its bindings.

mod events;

use std::sync::Arc;
use std::time::Duration;

use flotilla_api::{ObjectId, ResourceBinding, conditions};
use flotilla_runtime::lookup;
use flotilla_runtime::{Controller, Feed, Lane, Memo, Object, Plan, Unknown, View, Write};

use crate::copies::Copies;
use crate::pacing::Pacing;
use crate::refusal::Refusal;
use crate::scheduled::Scheduling;
use crate::template::Template;
use crate::{aggregate, binding};

pub(crate) struct Status;

#[derive(Default, PartialEq)]
struct Remembered {
    pacing: Pacing,
    refusal: Option<Refusal>,
    /// This round has written the template's status out of turn, which lets no other write through.
    has_hurried: bool,
    is_at_rest: bool,
}

impl Controller for Status {
    fn name(&self) -> &'static str {
        "status"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<ResourceBinding>().collect()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        if !feed.is_whole() || !feed.kind.is::<ResourceBinding>() {
            return None;
        }
        let template = object.typed::<ResourceBinding>().ok()?.spec.resource.id();
        Some((template, Lane::tenant(object.namespace())))
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
        let bindings = lookup::bindings(view, key)?;
        let Some((first, others)) = bindings.split_first() else {
            return Ok(Plan::gone());
        };
        if first.metadata.deletion_timestamp.is_some() {
            return Ok(Plan::idle());
        }
        let mut plan = memo.with(|remembered| report(first, view, remembered))?;
        plan.writes.extend(ignore(others, first, view));
        Ok(plan)
    }

    fn pace(&self) -> Duration {
        Duration::from_millis(500)
    }

    /// Whoever has seen one rollout end may start the next at once, and then ask how it stands.
    fn is_at_rest(&self, memo: &Memo) -> bool {
        memo.peek::<Remembered>().is_some_and(|it| it.is_at_rest)
    }
}

fn report(
    binding: &ResourceBinding,
    view: View<'_>,
    remembered: &mut Remembered,
) -> Result<Plan, Unknown> {
    let said = binding.status.as_ref().map_or(&[][..], |it| &it.conditions);
    remembered.is_at_rest = false;
    remembered.has_hurried &= !view.outcomes().is_empty();
    let is_under_way = !view.outcomes().is_empty() && !remembered.has_hurried;
    // No news is urgent here, so the Works need not be read before a write may be made.
    if !is_under_way && !conditions::is_true(said, conditions::FULLY_APPLIED) {
        view.give_way()?;
        if let recheck @ Some(_) = remembered.pacing.next_turn(view.now()) {
            return Ok(Plan {
                recheck,
                ..Plan::idle()
            });
        }
    }
    let template = Template::of(binding, view)?;
    let copies = Copies::of(binding, template.as_ref(), view)?;
    let aggregate = (template.as_ref())
        .map(|template| aggregate::plan(template, binding, &copies, view, &mut remembered.refusal))
        .transpose()?;
    let reported = binding::with_status(binding, &copies, aggregate.as_ref(), view.now());
    let (mut plan, is_urgent) =
        aggregate.map_or((Plan::idle(), false), |it| (it.plan, it.is_urgent));
    // The binding's status is not hurried along with it, since more news is about to follow.
    let is_first = view.outcomes().is_empty();
    if is_urgent && is_first && !plan.writes.is_empty() && !copies.belie_fully_applied() {
        remembered.has_hurried = true;
        return Ok(plan);
    }
    let write = Write::new_status(binding, &binding.status, &reported.status);
    let notices = || events::of(binding, reported.status.as_ref());
    (plan.writes).extend(write.map(|write| write.with_notices(notices())));

    remembered.is_at_rest = !copies.are_changing()
        && (plan.writes.is_empty() || copies.scheduling == Scheduling::Queued);
    let held_until = remembered.pacing.hold(&copies, view);
    if plan.writes.is_empty() || is_under_way || copies.belie_fully_applied() {
        return Ok(plan);
    }
    view.give_way()?;
    let clusters = reported.status.map_or(0, |it| it.aggregated_status.len());
    if let Some(later) = held_until.or_else(|| remembered.pacing.take_turn(clusters, view.now())) {
        plan.writes.clear();
        plan.warnings.clear();
        plan.recheck_at(later);
    }
    Ok(plan)
}

fn ignore(others: &[Arc<ResourceBinding>], first: &ResourceBinding, view: View<'_>) -> Vec<Write> {
    let tell = |other: &Arc<ResourceBinding>| {
        Write::status(&**other, &binding::as_ignored(other, first, view.now()))
    };
    others.iter().filter_map(tell).collect()
}
