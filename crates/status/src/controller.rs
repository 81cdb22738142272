//! Plans the status of one template and of its bindings.

mod events;

use std::sync::Arc;
use std::time::Duration;

use flotilla_api::{ObjectId, ResourceBinding, conditions};
use flotilla_runtime::{Controller, Feed, Lane, Memo, Object, Plan, Unknown, View, Write};

use crate::binding;
use crate::copies::Copies;
use crate::pacing::Pacing;
use crate::refusal::Refusal;
use crate::template::Template;

pub(crate) struct Status;

#[derive(Default, PartialEq)]
struct Remembered {
    pacing: Pacing,
    refusal: Option<Refusal>,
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
        let bindings = view.bindings(key)?;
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
}

fn report(
    binding: &ResourceBinding,
    view: View<'_>,
    remembered: &mut Remembered,
) -> Result<Plan, Unknown> {
    let said = binding.status.as_ref().map_or(&[][..], |it| &it.conditions);
    let is_under_way = !view.outcomes().is_empty();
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
    let (mut plan, error) = match &template {
        Some(template) => template.plan(binding, &copies, view, &mut remembered.refusal)?,
        None => (Plan::idle(), None),
    };
    let reported = binding::with_status(binding, &copies, error.as_deref(), view.now());
    let write = Write::new_status(binding, &binding.status, &reported.status);
    let notices = || events::of(binding, reported.status.as_ref());
    (plan.writes).extend(write.map(|write| write.with_notices(notices())));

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
