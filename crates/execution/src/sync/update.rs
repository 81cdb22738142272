//! A copy that exists: whether it needs an apply, and what that must leave as it is.

use std::sync::Arc;

use flotilla_api::{conditions, digest_of_json, keys, may_be_ignored};
use flotilla_interpreter::Interpreter;
use flotilla_runtime::{Object, Target};
use serde_json::Value;

use super::baseline::is_from_this_manifest;
use super::delivery::{Delivery, State, Step, Stop};
use super::ownership::check_ownership;
use super::shrinking::{check_ordinals, check_shrinking};
use super::writing::{Existing, write};
use super::{adoption, defaults};
use crate::autoscaler::Count;
use crate::drift::{self, Change, ContentDigest, Repairs};
use crate::markers::{self, Markers};
use crate::wait::Wait;

/// How an object in the member relates to the manifest.
struct Found<'a> {
    live: &'a Arc<Object>,
    /// `live`, decoded.
    value: Value,
    markers: Markers,
    /// Under `drift: Report`, the digests of the manifest and of the one that was last applied.
    content: Option<(ContentDigest, Option<ContentDigest>)>,
    /// It was last written from this very manifest.
    is_current: bool,
    /// It has this revision under `drift: Report`, so what was changed in the member stays.
    keeps_drift: bool,
}

impl<'a> Found<'a> {
    fn new(delivery: Delivery<'_>, live: &'a Arc<Object>, markers: Markers) -> Result<Self, Stop> {
        let content = delivery.content()?;
        let earlier = markers.get(keys::CONTENT).and_then(ContentDigest::parse);
        let is_same_revision = |content: &ContentDigest| {
            markers.names_hub(&delivery.member.hub)
                && earlier.iter().any(|it| it.is_revision_of(content))
        };
        let keeps_drift = (content.iter())
            .any(|content| has_reached(delivery, live, &markers) || is_same_revision(content));
        let is_current = is_from_this_manifest(delivery, &markers, live)
            && (content.iter()).all(|it| markers.get(keys::CONTENT) == Some(&it.to_string()));
        Ok(Self {
            live,
            value: live.value().map_err(Wait::Failed)?,
            markers,
            content: content.map(|content| (content, earlier)),
            is_current,
            keeps_drift,
        })
    }
}

pub(super) fn update(
    delivery: Delivery<'_>,
    target: &Target,
    live: Arc<Object>,
    repairs: &mut Repairs,
) -> Result<Step, Stop> {
    let (markers, hub) = (Markers::of(&live), &delivery.member.hub);
    if live.is_terminating() {
        return Err(Wait::Terminating(target.clone()).into());
    }
    check_ownership(delivery, target, &live, &markers)?;
    if !delivery.is_standby()
        && let Some(write) = markers::take_back(&target.site, &live, &markers, hub)
    {
        return Ok(write.into());
    }
    let found = Found::new(delivery, &live, markers)?;
    let is_ours = found.markers.names_hub(hub);
    let is_adopted = !is_ours && !found.keeps_drift;
    let mut body = delivery.wanted();
    if is_adopted {
        check_ordinals(delivery, &body, &found.value)?;
        if !delivery.is_standby()
            && let Some(write) = adoption::take_fields(&target.site, &live, delivery.manifest)
        {
            return Ok(write.into());
        }
    }

    let interpreter = delivery.interpreter()?;
    let retains = retain(delivery, &found, &interpreter, &mut body)?;
    let mut left = delivery.ignored();
    let verb = if is_adopted { "adopted" } else { "updated" };
    let mut why = format!("{verb} {target}");
    if found.is_current || found.keeps_drift {
        let marked = marked_like(delivery, &body, &found.markers);
        let comparison = drift::compare(&marked, &found.value, &left);
        let (kept, to_repair) = sort_changes(delivery, &found, comparison.changes);
        match to_repair.iter().min_by_key(|change| change.is_ours) {
            _ if !found.is_current => {}
            None => {
                let is_secret = live.id().is("", "Secret");
                return Ok(Step::Rest(match drift::list(&kept, is_secret) {
                    None if !comparison.is_shared => State::InSync(live.clone()),
                    drift => State::Shared(live.clone(), drift),
                }));
            }
            Some(change) if may_repair(delivery, target, &live, change, repairs) => {
                why = format!("repaired {target}: {change}");
            }
            Some(_) => return Ok(Step::Rest(State::Contested(live.clone()))),
        }
        // A new share must arrive, since another cluster may be giving up its replicas.
        let rescaled = match &found.content {
            Some((now, Some(then))) => now.rescaled_fields(then, delivery.manifest, &interpreter),
            _ => Vec::new(),
        };
        for change in kept.iter().filter(|it| !rescaled.contains(&it.atom())) {
            left.add(&change.atom());
        }
    }
    // A value that was read from the member must not overwrite a later one. Nor may an adoption
    // take what someone else has taken meanwhile.
    let needs_version =
        left.leave(&mut body, &found.value) || retains || found.keeps_drift || is_adopted;
    check_shrinking(delivery, &body, &found.value, &interpreter)?;
    if !body["spec"]["ordinals"]["start"].is_null() {
        check_ordinals(delivery, &body, &found.value)?;
    }
    if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.insert("uid".to_owned(), live.uid().as_str().into());
        if needs_version {
            metadata.insert("resourceVersion".to_owned(), live.resource_version().into());
        }
    }
    let created_by_us = is_ours && found.markers.get(keys::CREATED).is_some();
    let existing = Some(Existing {
        object: found.live,
        value: &found.value,
        left: &left,
    });
    write(delivery, target.clone(), body, existing, created_by_us, why)
}

/// Gives `body` the values that are the member's to choose, an autoscaler's count among them.
/// Returns whether there may be any.
fn retain(
    delivery: Delivery<'_>,
    found: &Found<'_>,
    interpreter: &Interpreter,
    body: &mut Value,
) -> Result<bool, Stop> {
    let Delivery { work, view, .. } = delivery;
    let retains = interpreter.retains(body);
    if retains {
        interpreter.retain(body, &found.value)?;
    }
    let count = Count::of(work, found.live, [&*body, &found.value], interpreter, view);
    let count = count.map_or(Ok(None), |it| it.to_write(found.is_current))?;
    if let Some(count) = count {
        interpreter.revise_replicas(body, count)?;
    }
    Ok(retains || count.is_some())
}

/// The changes that stay in the member, and those that are to be repaired.
fn sort_changes<'a>(
    delivery: Delivery<'_>,
    found: &Found<'_>,
    changes: Vec<Change<'a>>,
) -> (Vec<Change<'a>>, Vec<Change<'a>>) {
    // The member may have refused these, and then has its own default or no such field.
    let unsure = defaults::of(delivery.work, delivery.manifest).unsure;
    (changes.into_iter())
        .filter(|change| change.has_an_author() || !unsure.contains(&change.pointer()))
        .filter(|change| !found.keeps_drift || !change.is_ours)
        .partition(|change| found.keeps_drift && may_be_ignored(&change.atom()))
}

fn may_repair(
    delivery: Delivery<'_>,
    target: &Target,
    live: &Object,
    change: &Change<'_>,
    repairs: &mut Repairs,
) -> bool {
    let last = delivery.view.outcomes_of(target).next_back();
    let complaint = || format!("{change} again and again");
    // A write that was refused, or lost a race, is still the same repair.
    last.is_some_and(|it| it.result.is_err())
        || repairs.allow(live.resource_version(), delivery.view.now(), complaint)
}

/// Whether this very manifest was applied to the copy, by whichever Work.
fn has_reached(delivery: Delivery<'_>, live: &Object, markers: &Markers) -> bool {
    if markers.names_hub(&delivery.member.hub) {
        return markers.get(keys::MANIFEST_HASH) == Some(&digest_of_json(delivery.manifest));
    }
    // `kubectl replace` wipes the markers.
    let report = delivery.work.current_report();
    report.is_some_and(|report| report.copy_uid == *live.uid())
        && conditions::is_true(delivery.work.conditions(), conditions::APPLIED)
}

/// `body` with our markers, and the stamp of whichever generation of the Work wrote the copy.
fn marked_like(delivery: Delivery<'_>, body: &Value, markers: &Markers) -> Value {
    let (mut marked, hub) = (body.clone(), &delivery.member.hub);
    markers::mark(&mut marked, delivery.manifest, hub, delivery.work, false);
    markers::annotate(&mut marked, keys::WORK_STAMP, markers.get(keys::WORK_STAMP));
    marked
}
