//! The controller of a template's Works.

use flotilla_api::{ObjectId, Reason, ResourceBinding, Work};
use flotilla_copies::{Copy, Desired, Observed};
use flotilla_lookup as lookup;
use flotilla_runtime::{Controller, Feed, Indexer, Lane, Memo, Object, Plan, Unknown, View};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;

use crate::decide::removal::RemovalRequest;
use crate::decide::targets;
use crate::finalizer;
use crate::gate::approve::Gate;
use crate::gate::{left_data, surplus};
use crate::index::{OfPolicy, Tenant};
use crate::observe::flaps::Deletions;
use crate::observe::template::{self, TemplateState};
use crate::output::Output;
use crate::placement;
use crate::render::successor;
use crate::settings::Settings;

pub(crate) struct Works(pub(crate) Settings);

impl Controller for Works {
    fn name(&self) -> &'static str {
        "binding"
    }

    fn sources(&self) -> Vec<Feed> {
        Feed::of::<ResourceBinding>()
            .chain(Feed::of::<Work>())
            .chain(Feed::of::<Namespace>())
            .collect()
    }

    fn indexes(&self) -> Vec<Indexer> {
        vec![Indexer::of::<OfPolicy>(), Indexer::of::<Tenant>()]
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        let template = if feed.kind.is::<Work>() {
            object.typed::<Work>().ok()?.origin()?.template.id()
        } else if feed.kind.is::<ResourceBinding>() {
            object.typed::<ResourceBinding>().ok()?.spec.resource.id()
        } else if feed.is_whole() && feed.kind.is::<Namespace>() {
            object.id()
        } else {
            return None;
        };
        // A namespace's contents wait for it, so it has workers of its own.
        let mut lane = Lane::of(&template);
        if template.is_namespace() {
            lane.pool = "namespaces".into();
        }
        Some((template, lane))
    }

    fn plan(&self, key: &ObjectId, view: View<'_>, memo: &mut Memo) -> Result<Plan, Unknown> {
        let seen = Observed::read(key, view)?;
        memo.with(|(deletions, since): &mut (Deletions, Option<Timestamp>)| {
            deletions.observe(seen.template.as_deref().map(Object::uid), view.now());
            let desired = targets::desired(&seen, &self.0.skipped_namespaces, view)?;
            let (desired, mut out) = (desired.as_ref(), Output::default());
            let living = handle_earlier_templates(&seen, desired, deletions, view, &mut out)?;
            if let Some(desired) = desired {
                let flaps = deletions.flaps(&seen);
                placement::plan(desired, &living, flaps, &self.0, *since, view, &mut out)?;
            } else {
                for copy in living {
                    if let Some(request) = RemovalRequest::for_deleted_binding(copy, &seen, view)? {
                        Gate::new(&seen, view).remove(&request, &mut out)?;
                    }
                }
            }
            *since = out.change_waits_since;
            finish(&seen, desired, deletions, view, out)
        })
    }
}

/// Deals with each copy whose template or cluster is gone. Returns the others.
fn handle_earlier_templates<'a>(
    seen: &'a Observed,
    desired: Option<&Desired<'_>>,
    deletions: &mut Deletions,
    view: View<'_>,
    out: &mut Output,
) -> Result<Vec<&'a Copy>, Unknown> {
    let mut living = Vec::new();
    for copy in &seen.copies {
        if copy.is_surplus() {
            out.write(surplus::discard(copy, view)?);
            continue;
        }
        match template::state(copy, seen, deletions, view)? {
            TemplateState::Alive => living.push(copy),
            TemplateState::CacheIsBehind => {}
            TemplateState::Adopting(heir) => out.write(successor::adopt(copy, heir, seen)),
            TemplateState::Gone(reason, hold, flaps) => {
                let mut request = RemovalRequest::for_deleted_template(copy, reason, seen, view)?;
                (request.hold, request.flaps) = (hold, flaps);
                successor::try_first(&mut request, seen, desired, view, out)?;
                Gate::new(seen, view).remove(&request, out)?;
            }
        }
    }
    Ok(living)
}

/// Adds the writes that concern the template as a whole, and says when to look again.
fn finish(
    seen: &Observed,
    desired: Option<&Desired<'_>>,
    deletions: &Deletions,
    view: View<'_>,
    out: Output,
) -> Result<Plan, Unknown> {
    let (mut plan, mut notes, now) = (out.plan, out.notes, view.now());
    if let Some((message, until)) = deletions.flapping(seen, now) {
        plan.recheck_at(until);
        notes.set(Reason::DeletedAndRecreated, message);
    }
    // It goes first, since a successor may be scheduled as soon as a Work has gone.
    (plan.writes).splice(..0, left_data::record(&out.left_data, seen, view)?);
    notes.take_refusals(&mut plan.writes, view);
    // What a terminating binding proves must be on its Works before it goes.
    if plan.writes.is_empty() {
        plan.writes = finalizer::release_bindings(seen, view)?;
        notes.publish(seen, desired.is_some(), now, &mut plan);
    }
    let is_idle = plan.writes.is_empty() && plan.recheck.is_none() && !out.awaits_reports;
    if is_idle && desired.is_some_and(|desired| is_steady(seen, desired)) {
        view.disregard_status::<Work>(lookup::OfTemplate(&seen.id));
    }
    let is_a_namespace = seen.id.is_namespace() && seen.template.is_some();
    if seen.bindings.is_empty() && seen.copies.is_empty() && !is_a_namespace {
        match deletions.forgotten_at(now) {
            Some(time) => plan.recheck_at(time),
            None => plan.gone = plan.recheck.is_none(),
        }
    }
    Ok(plan)
}

/// Whether no report from a member could change the plan: every copy is where it is wanted, at its
/// final share, with nothing left of a move, a rollout, a predecessor or an earlier dependency.
fn is_steady(seen: &Observed, desired: &Desired<'_>) -> bool {
    let needs = (desired.binding.map(ResourceBinding::dependencies)).unwrap_or_default();
    let is_settled = |copy: &Copy| {
        let (origin, target) = (&copy.origin, desired.targets.get(&copy.cluster_name));
        target.is_some_and(|target| target.replicas == origin.share.map(|it| it.replicas))
            && copy.is_of(desired.template)
            && origin.needs == needs
            && origin.staged.is_none()
            && origin.carried_replicas.is_none()
            && copy.mark.is_none()
            && !(origin.standby || origin.adopted || copy.work.is_terminating())
    };
    (desired.binding).is_none_or(|binding| binding.spec.extensions().rollout.is_none())
        && seen.copies.len() == desired.targets.len()
        && seen.copies.iter().all(is_settled)
}
