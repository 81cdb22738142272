//! Chooses how a copy is written: by server-side apply or, where that cannot express it, whole.
//!
//! A member that refuses an apply is asked again as its author would have asked, by a create or by
//! an update of the version that was read. So the refusal that is reported is the member's own.

use flotilla_api::{digest, remove_field};
use flotilla_runtime::{Action, Attempt, Cause, Failure, Object, Target, Write};
use serde_json::Value;

use super::body::complete;
use super::delivery::{Delivery, Step, Stop};
use super::refusals::Refusals;
use super::replacement::{self, after_refusal};
use crate::drift::{self, MemberFields, Merge, RefusedFields};
use crate::wait::Wait;

/// No object has this version. A server ignores it when an apply creates the object, and answers
/// with a conflict if someone else has made one since the live read.
const ONLY_IF_ABSENT: &str = "9223372036854775807";

/// The object that a write is to change.
#[derive(Clone, Copy)]
pub(super) struct Existing<'a> {
    pub(super) object: &'a Object,
    pub(super) value: &'a Value,
    pub(super) left: &'a MemberFields,
}

pub(super) fn write(
    delivery: Delivery<'_>,
    target: Target,
    mut body: Value,
    existing: Option<Existing<'_>>,
    created_by_us: bool,
    why: String,
) -> Result<Step, Stop> {
    let refusals = Refusals::of(delivery.view, &target);
    complete(delivery, &mut body, &refusals, created_by_us)?;
    let why = if delivery.is_standby() { "" } else { &why };
    let Some(refusal) = refusals.last() else {
        let action = first_attempt(delivery, body, existing);
        return Ok(Write::new(target, action).because(why).into());
    };
    let action = match existing {
        None if delivery.is_standby() => Action::DryRunCreate(body),
        None => Action::Create(body),
        // That a new copy would be taken says nothing of a field that this one refuses.
        Some(_) if delivery.is_standby() && refusal.cause == Cause::InvalidField => {
            return after_last_attempt(delivery, &target, &refusals, refusal);
        }
        Some(old) if delivery.is_standby() => {
            replacement::dry_run_of_creation(&target, anonymous(body), old.object)?.action
        }
        Some(existing) => {
            let mut merged = merged(delivery, &body, existing, &refusals.fields());
            if refusal.cause == Cause::InvalidField {
                // What the member would make of a new copy shows only under another name.
                let probe = dry_run_elsewhere(&target, body);
                let tried = delivery.view.outcomes_of(&probe.target).next();
                match tried.map(|tried| &tried.result) {
                    None => return Ok(probe.into()),
                    Some(Ok(Some(new))) => {
                        let new = new.value().map_err(Wait::Failed)?;
                        keep_as_admitted(&mut merged, &new, existing.value);
                    }
                    Some(_) => {}
                }
            }
            Action::Replace(merged)
        }
    };
    if refusals.include(&action) {
        return after_last_attempt(delivery, &target, &refusals, refusal);
    }
    let write = Write::new(target, action).attempt(Attempt::Fallback);
    Ok(write.because(why).into())
}

pub(super) fn after_last_attempt(
    delivery: Delivery<'_>,
    target: &Target,
    refusals: &Refusals<'_>,
    last: &Failure,
) -> Result<Step, Stop> {
    match last.cause {
        Cause::InvalidField => return after_refusal(delivery, target, refusals, last),
        Cause::NamespaceMissing => delivery.await_namespace(target)?,
        _ => {}
    }
    Err(Wait::Failed(last.clone()).into())
}

fn first_attempt(
    delivery: Delivery<'_>,
    mut body: Value,
    existing: Option<Existing<'_>>,
) -> Action {
    if existing.is_none() {
        body["metadata"]["resourceVersion"] = ONLY_IF_ABSENT.into();
    }
    let is_beyond_an_apply = |it: &Existing<'_>| {
        drift::has_unapplied_fields(it.value)
            || (delivery.is_custom() && drift::empties_a_field(&body, it.value))
    };
    match existing.filter(is_beyond_an_apply) {
        _ if delivery.is_standby() => Action::DryRun(body),
        Some(existing) => {
            Action::Replace(merged(delivery, &body, existing, &RefusedFields::default()))
        }
        None => Action::Apply(body),
    }
}

fn merged(
    delivery: Delivery<'_>,
    body: &Value,
    existing: Existing<'_>,
    refused: &RefusedFields,
) -> Value {
    let is_custom = delivery.is_custom();
    Merge { is_custom, refused }.object(body, existing.value, existing.left)
}

fn dry_run_elsewhere(target: &Target, body: Value) -> Write {
    let name = format!("flotilla-{}", &digest(&target.name)[..10]);
    let elsewhere = Target::new(target.site.clone(), &target.kind, &target.namespace, &name);
    let mut body = anonymous(body);
    body["metadata"]["name"] = name.into();
    Write::new(elsewhere, Action::DryRunCreate(body)).attempt(Attempt::Probe)
}

/// The metadata is always Flotilla's to write, and names another object in `new`.
fn keep_as_admitted(merged: &mut Value, new: &Value, live: &Value) {
    let metadata = merged["metadata"].take();
    drift::keep_as_admitted(merged, new, live);
    merged["metadata"] = metadata;
}

/// A body without what ties it to the object that exists.
fn anonymous(mut body: Value) -> Value {
    remove_field(&mut body, "/metadata/uid");
    remove_field(&mut body, "/metadata/resourceVersion");
    body
}
