//! Chooses how a copy is written: by server-side apply or, where that cannot express it, whole.
//!
//! A member that refuses an apply is asked again as its author would have asked, by a create or by
//! an update of the version that was read. So the refusal that is reported is the member's own.

use flotilla_api::{digest, keys, remove_field};
use flotilla_runtime::{Action, Attempt, Cause, Failure, Object, Outcome, Target, Write};
use serde_json::Value;

use super::{Copy, Step, Stop, defaults, replacement};
use crate::drift::{self, Blame, LeftFields, Merge};
use crate::markers;
use crate::wait::Wait;

/// No object has this version. A server ignores it when an apply creates the object, and answers
/// with a conflict if someone else has made one since the live read.
const ONLY_IF_ABSENT: &str = "9223372036854775807";
/// A server reports a repeated key, unknown fields and invalid values one after the other.
const MOST_REFUSALS: usize = 5;

/// The object that a write is to change.
#[derive(Clone, Copy)]
pub(super) struct Existing<'a> {
    pub(super) object: &'a Object,
    pub(super) value: &'a Value,
    pub(super) left: &'a LeftFields,
}

/// The writes to a copy that were refused in this round, unless one has passed since.
pub(super) struct Refusals<'a>(Vec<(&'a Write, &'a Failure)>);

impl<'a> Refusals<'a> {
    pub(super) fn of(outcomes: &'a [Outcome], target: &Target) -> Self {
        let mut refusals = Vec::new();
        for Outcome { write, result } in outcomes.iter().filter(|it| it.write.target == *target) {
            let is_a_rehearsal =
                matches!(write.action, Action::DryRunCreate(_)) && write.attempt == Attempt::First;
            match result {
                _ if is_a_rehearsal => {}
                Ok(_) => refusals.clear(),
                Err(failure) if failure.cause == Cause::Conflict => {}
                Err(failure) => refusals.push((write, failure)),
            }
        }
        Self(refusals)
    }

    pub(super) fn last(&self) -> Option<&'a Failure> {
        self.0.last().map(|(_, failure)| *failure)
    }

    /// Whether the last one may be about how the object was sent, and says something new.
    pub(super) fn leave_a_way(&self) -> bool {
        self.0.split_last().is_none_or(|((write, last), earlier)| {
            matches!(
                last.cause,
                Cause::Other | Cause::Invalid | Cause::InvalidField
            ) && !matches!(write.action, Action::Patch(_))
                && self.0.len() < MOST_REFUSALS
                && earlier.iter().all(|(_, failure)| failure != last)
        })
    }

    fn blame(&self) -> Blame {
        Blame::of(self.0.iter().map(|(_, failure)| *failure))
    }
}

impl Copy<'_> {
    /// The manifest without the hub's defaults that no one wrote.
    pub(super) fn wanted(self) -> Value {
        let mut wanted = self.manifest.clone();
        for pointer in self.work.hub_defaults().unwritten {
            remove_field(&mut wanted, &pointer);
        }
        wanted
    }

    /// Adds the markers, and takes out the hub's defaults that the member has refused.
    pub(super) fn finish(
        self,
        body: &mut Value,
        refusals: &Refusals<'_>,
        created_by_us: bool,
    ) -> Result<(), Stop> {
        let (manifest, hub) = (self.manifest, &self.member.hub);
        markers::mark(body, manifest, hub, self.work, created_by_us);
        let content = self.content()?.map(|content| content.to_string());
        markers::annotate(body, keys::CONTENT, content.as_deref());
        if refusals.last().is_some() {
            let blame = refusals.blame();
            for pointer in defaults::of(self.work, manifest).unsure {
                if blame.covers(&pointer) && body.pointer(&pointer) == manifest.pointer(&pointer) {
                    remove_field(body, &pointer);
                }
            }
        }
        Ok(())
    }

    pub(super) fn write(
        self,
        target: Target,
        mut body: Value,
        existing: Option<Existing<'_>>,
        created_by_us: bool,
        why: String,
    ) -> Result<Step, Stop> {
        let refusals = Refusals::of(self.view.outcomes(), &target);
        self.finish(&mut body, &refusals, created_by_us)?;
        let Some(refusal) = refusals.last() else {
            let action = self.first_attempt(body, existing);
            return Ok(self.step_of(Write::new(target, action), why));
        };
        let action = match existing {
            None if self.is_standby() => Action::DryRunCreate(body),
            None => Action::Create(body),
            // That a new copy would be taken says nothing of a field that this one refuses.
            Some(_) if self.is_standby() && refusal.cause == Cause::InvalidField => {
                return self.give_up(&target, &refusals, refusal);
            }
            Some(old) if self.is_standby() => {
                replacement::rehearsal(&target, anonymous(body), old.object)?.action
            }
            Some(existing) => {
                let mut merged = self.merged(&body, existing, &refusals.blame());
                if refusal.cause == Cause::InvalidField {
                    match self.admitted(&target, body)? {
                        Admitted::Ask(probe) => return Ok(Step::Write(probe)),
                        Admitted::As(new) => keep_as_admitted(&mut merged, &new, existing.value),
                        Admitted::Unknown => {}
                    }
                }
                Action::Replace(merged)
            }
        };
        if refusals.0.iter().any(|(write, _)| write.action == action) {
            return self.give_up(&target, &refusals, refusal);
        }
        Ok(self.step_of(Write::new(target, action).attempt(Attempt::Fallback), why))
    }

    pub(super) fn give_up(
        self,
        target: &Target,
        refusals: &Refusals<'_>,
        last: &Failure,
    ) -> Result<Step, Stop> {
        match last.cause {
            Cause::InvalidField => return self.after_refusal(target, refusals, last),
            Cause::NamespaceMissing => self.await_namespace(target)?,
            _ => {}
        }
        Err(Wait::Failed(last.clone()).into())
    }

    fn step_of(self, write: Write, why: String) -> Step {
        Step::Write(Box::new(match self.is_standby() {
            true => write,
            false => write.because(why),
        }))
    }

    fn first_attempt(self, mut body: Value, existing: Option<Existing<'_>>) -> Action {
        if existing.is_none() {
            body["metadata"]["resourceVersion"] = ONLY_IF_ABSENT.into();
        }
        let is_beyond_an_apply = |it: &Existing<'_>| {
            drift::has_unapplied_fields(it.value)
                || (self.is_custom() && drift::empties_a_field(&body, it.value))
        };
        match existing.filter(is_beyond_an_apply) {
            _ if self.is_standby() => Action::DryRun(body),
            Some(existing) => Action::Replace(self.merged(&body, existing, &Blame::default())),
            None => Action::Apply(body),
        }
    }

    fn is_custom(self) -> bool {
        (self.work.origin()).is_some_and(|origin| origin.template.definition_uid.is_some())
    }

    fn merged(self, body: &Value, existing: Existing<'_>, blame: &Blame) -> Value {
        let is_custom = self.is_custom();
        Merge { is_custom, blame }.object(body, existing.value, existing.left)
    }

    /// What the member would make of a new copy. Only under another name does a dry run show it.
    fn admitted(self, target: &Target, body: Value) -> Result<Admitted, Stop> {
        let name = format!("flotilla-{}", &digest(&target.name)[..10]);
        let elsewhere = Target::new(target.site.clone(), &target.kind, &target.namespace, &name);
        let mut outcomes = self.view.outcomes().iter();
        Ok(
            match outcomes
                .find(|it| it.write.target == elsewhere)
                .map(|it| &it.result)
            {
                Some(Ok(Some(new))) => Admitted::As(new.value().map_err(Wait::Failed)?),
                Some(_) => Admitted::Unknown,
                None => {
                    let mut body = anonymous(body);
                    body["metadata"]["name"] = name.into();
                    let probe = Write::new(elsewhere, Action::DryRunCreate(body));
                    Admitted::Ask(Box::new(probe.attempt(Attempt::Probe)))
                }
            },
        )
    }
}

enum Admitted {
    Ask(Box<Write>),
    As(Value),
    Unknown,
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
