//! Plans the status of one template and of its bindings.

mod events;

use std::sync::Arc;

use flotilla_api::{ObjectId, ResourceBinding, conditions};
use flotilla_lookup as lookup;
use flotilla_runtime::{Controller, Feed, Lane, Memo, News, Object, Plan, Unknown, View, Write};

use crate::copies::Copies;
use crate::refusal::Refusal;
use crate::template::Template;
use crate::{aggregate, binding};

pub(crate) struct Status;

impl Controller for Status {
    fn name(&self) -> &'static str {
        "status"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<ResourceBinding>().collect()
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        lookup::key_of_binding(feed, object)
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
        let bindings = lookup::bindings(view, key)?;
        let Some((first, others)) = bindings.split_first() else {
            return Ok(Plan::gone());
        };
        if first.metadata.deletion_timestamp.is_some() {
            return Ok(Plan::idle());
        }
        let mut plan = memo.with(|refusal| report(first, view, refusal))?;
        plan.writes.extend(ignore(others, first, view));
        Ok(plan)
    }
}

fn report(
    binding: &ResourceBinding,
    view: View<'_>,
    refusal: &mut Option<Refusal>,
) -> Result<Plan, Unknown> {
    let is_first_pass = view.outcomes().is_empty();
    // Until it is fully applied there is nothing to take back, and so no urgent news. The Works
    // need then not be read before a write may be made. But a failure to render ends `FullyApplied`
    // while the template still reads as finished.
    let may_be_urgent = conditions::is_true(binding.conditions(), conditions::FULLY_APPLIED)
        || conditions::is_false(binding.conditions(), conditions::RENDERED);
    if is_first_pass && !may_be_urgent && !view.may_report_at_all() {
        return Ok(Plan::idle());
    }
    let template = Template::of(binding, view)?;
    let copies = Copies::of(binding, template.as_ref(), view)?;
    let aggregate = (template.as_ref())
        .map(|template| aggregate::plan(template, binding, &copies, view, refusal))
        .transpose()?;
    let reported = binding::with_status(binding, &copies, aggregate.as_ref(), view.now());
    let (mut plan, is_urgent) =
        aggregate.map_or((Plan::idle(), false), |it| (it.plan, it.is_urgent));
    let news = copies.news();
    // Only the template's status is urgent. The binding's can wait for the news that will follow.
    if is_urgent && is_first_pass && !plan.writes.is_empty() && news != News::Urgent {
        return Ok(plan);
    }
    let write = Write::new_status(binding, &binding.status, &reported.status);
    let notices = || events::of(binding, reported.status.as_ref());
    (plan.writes).extend(write.map(|write| write.with_notices(notices())));
    if !plan.writes.is_empty() && !view.may_report(news) {
        plan.writes.clear();
        // A warning about a write that has been tried will not be given again.
        plan.warnings.retain(|_| !is_first_pass);
    }
    Ok(plan)
}

fn ignore(others: &[Arc<ResourceBinding>], first: &ResourceBinding, view: View<'_>) -> Vec<Write> {
    let tell = |other: &Arc<ResourceBinding>| {
        Write::status(&**other, &binding::as_ignored(other, first, view.now()))
    };
    others.iter().filter_map(tell).collect()
}
