//! A copy that exists: whether it needs an apply, and what that must leave as it is.

use std::sync::Arc;

use flotilla_api::{
    Drift, DriftReport, Work, conditions, digest, digest_of_json, keys, may_be_ignored,
};
use flotilla_interpreter::{Interpreter, first_ordinal, may_hold_data};
use flotilla_runtime::{Action, Object, Target, Unknown};
use serde_json::Value;

use super::writing::Existing;
use super::{Copy, State, Step, Stop, defaults, is_ahead};
use crate::adoption;
use crate::autoscaler::Count;
use crate::drift::{self, Change, Content, LeftFields, Repairs};
use crate::markers::{self, Markers};
use crate::wait::Wait;

/// What a report keeps of the fields that Flotilla owns in a copy, while those are all that it
/// answers for. Ignoring fewer fields makes it answer for more, and so does a default that its
/// author has since written.
pub(crate) fn baseline(work: &Work, copy: &Object) -> Option<String> {
    let owned = copy.owned_fields()?;
    let owned = match ignored_pointers(work) {
        [] => owned.to_owned(),
        ignored => digest(&(owned, ignored)),
    };
    let manifest = (work.spec.workload.manifests.iter())
        .find(|it| it["kind"] == copy.kind().name() && it["metadata"]["name"] == copy.name());
    let unseen = manifest.map_or(Vec::new(), |it| drift::unseen_changes(it, copy));
    let unwritten = work.hub_defaults().unwritten;
    Some(match unseen.is_empty() && unwritten.is_empty() {
        true => owned,
        false => digest(&(owned, unseen, unwritten)),
    })
}

pub(crate) fn reports_drift(work: &Work) -> bool {
    work.origin()
        .is_some_and(|origin| origin.drift == Drift::Report)
}

fn ignored_pointers(work: &Work) -> &[String] {
    work.origin().map_or(&[], |origin| &origin.ignore_fields)
}

impl Copy<'_> {
    pub(super) fn is_from_this_manifest(self, markers: &Markers, copy: &Object) -> bool {
        markers.is_from(&self.member.hub, self.work, self.manifest)
            && !copy.is_terminating()
            && copy.owned_fields().is_some()
            && is_ahead(markers, self.work).is_none()
            && (!reports_drift(self.work) || markers.get(keys::CONTENT).is_some())
    }

    /// The state of a cached copy of this manifest, if that shows it to be as it should.
    ///
    /// Whoever changes one of our fields takes it over, so an unchanged set of fields means
    /// unchanged values, whatever a mutating webhook made of them.
    pub(super) fn untouched(self, copy: &Arc<Object>, target: &Target) -> Option<State> {
        let applied = self.view.outcomes().iter().rev().find_map(|outcome| {
            let is_apply = outcome.write.target == *target
                && matches!(
                    outcome.write.action,
                    Action::Apply(_) | Action::Create(_) | Action::Replace(_)
                );
            let written = outcome.result.as_ref().ok().filter(|_| is_apply)?;
            baseline(self.work, written.as_ref()?)
        });
        let applied = applied.or_else(|| self.unreported.map(str::to_owned));
        // An apply that left drift in place proves nothing.
        let applied = applied.filter(|_| !reports_drift(self.work));
        let known =
            applied.or_else(|| self.work.report()?.owned_fields.get(self.ordinal).cloned())?;
        if !known.is_empty() {
            let is_same = baseline(self.work, copy) == Some(known);
            return is_same.then(|| State::InSync(copy.clone()));
        }
        let (wanted, current) = (self.wanted(), copy.value().ok()?);
        let comparison = drift::compare(&wanted, &current, &self.ignored());
        let is_same = comparison.changes.is_empty();
        is_same.then(|| State::Shared(copy.clone(), None))
    }

    pub(super) fn update(
        self,
        target: &Target,
        live: Arc<Object>,
        repairs: &mut Repairs,
    ) -> Result<Step, Stop> {
        let markers = Markers::of(&live);
        if live.is_terminating() {
            return Err(Wait::Terminating(target.clone()).into());
        }
        self.check_ownership(target, &live, &markers)?;
        if !self.is_standby()
            && let Some(write) = markers::take_back(&target.site, &live, &markers, &self.member.hub)
        {
            return Ok(Step::Write(Box::new(write)));
        }
        let is_ours = markers.names_hub(&self.member.hub);
        let content = self.content()?;
        let earlier = markers.get(keys::CONTENT).and_then(Content::parse);
        let keeps_drift = content.as_ref().is_some_and(|content| {
            self.has_reached(&live, &markers)
                || (is_ours
                    && earlier
                        .as_ref()
                        .is_some_and(|it| it.is_revision_of(content)))
        });
        let is_adopted = !is_ours && !keeps_drift;
        let (mut body, current) = (self.wanted(), live.value().map_err(Wait::Failed)?);
        if is_adopted {
            self.check_ordinals(&body, &current)?;
        }
        if is_adopted
            && !self.is_standby()
            && let Some(write) = adoption::take_fields(&target.site, &live, self.manifest)
        {
            return Ok(Step::Write(Box::new(write)));
        }

        let interpreter = self.interpreter()?;
        let retains = interpreter.retains(&body);
        if retains {
            interpreter
                .retain(&mut body, &current)
                .map_err(|error| Wait::Other(error.to_string()))?;
        }
        let is_current = self.is_from_this_manifest(&markers, &live)
            && (content.iter()).all(|it| markers.get(keys::CONTENT) == Some(&it.to_string()));
        let count = Count::of(self.work, &live, [&body, &current], &interpreter, self.view);
        let count = count.map_or(Ok(None), |it| it.to_write(is_current))?;
        if let Some(count) = count {
            self.scale(&mut body, count, &interpreter)?;
        }
        let retains = retains || count.is_some();
        let mut left = self.ignored();
        let mut why = format!(
            "{} {target}",
            if is_adopted { "adopted" } else { "updated" }
        );
        if is_current || keeps_drift {
            let marked = self.marked_like(&body, &markers);
            let comparison = drift::compare(&marked, &current, &left);
            // The member may have refused these, and then has its own default or no such field.
            let unsure = defaults::of(self.work, self.manifest).unsure;
            let (drifted, faults): (Vec<_>, Vec<_>) = (comparison.changes.into_iter())
                .filter(|change| change.has_an_author() || !unsure.contains(&change.pointer()))
                .filter(|change| !keeps_drift || !change.is_ours)
                .partition(|change| keeps_drift && may_be_ignored(&change.atom()));
            if is_current {
                let Some(fault) = faults.iter().min_by_key(|fault| fault.is_ours) else {
                    return Ok(Step::Rest(match listed(&drifted, &live) {
                        None if !comparison.is_shared => State::InSync(live),
                        drift => State::Shared(live, drift),
                    }));
                };
                let complaint = || format!("{fault} again and again");
                // A write that was refused, or lost a race, is still the same repair.
                let last = self
                    .view
                    .outcomes()
                    .iter()
                    .rfind(|it| it.write.target == *target);
                let is_under_way = last.is_some_and(|it| it.result.is_err());
                if !is_under_way
                    && !repairs.admit(live.resource_version(), self.view.now(), complaint)
                {
                    return Ok(Step::Rest(State::Contested(live)));
                }
                why = format!("repaired {target}: {fault}");
            }
            // A new share must arrive, since another cluster may be giving up its replicas.
            let rescaled = content
                .zip(earlier)
                .map(|(now, earlier)| now.rescaled_fields(&earlier, self.manifest, &interpreter))
                .unwrap_or_default();
            for change in drifted.iter().filter(|it| !rescaled.contains(&it.atom())) {
                left.add(&change.atom());
            }
        }
        // A value from the member, or drift that is being kept, must not overwrite a later one.
        // Nor may an adoption take what someone else has taken meanwhile.
        let is_bound = left.leave(&mut body, &current) || retains || keeps_drift || is_adopted;
        self.check_shrinking(&body, &current, &interpreter)?;
        if !body["spec"]["ordinals"]["start"].is_null() {
            self.check_ordinals(&body, &current)?;
        }
        if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.insert("uid".to_owned(), live.uid().as_str().into());
            metadata.extend(
                is_bound.then(|| ("resourceVersion".to_owned(), live.resource_version().into())),
            );
        }
        let created_by_us = is_ours && markers.get(keys::CREATED).is_some();
        let existing = Existing {
            object: &live,
            value: &current,
            left: &left,
        };
        self.write(target.clone(), body, Some(existing), created_by_us, why)
    }

    /// Adoption, a repair and a Work that was built again can all find more replicas than the gate
    /// knew of.
    fn check_shrinking(
        self,
        body: &Value,
        current: &Value,
        interpreter: &Interpreter,
    ) -> Result<(), Wait> {
        let Some(origin) = self.work.origin().filter(|it| it.share.is_some()) else {
            return Ok(());
        };
        // A built-in count that is left out reads as 1, and is not written.
        let is_written =
            origin.template.definition_uid.is_some() || !body["spec"]["replicas"].is_null();
        if !is_written || self.is_standby() || !may_hold_data(self.work) {
            return Ok(());
        }
        let [now, then] = [current, body].map(|it| interpreter.read_replicas(it).ok().flatten());
        match now.zip(then) {
            Some((now, then)) if then < now && origin.may_shrink_from < Some(now) => {
                Err(Wait::WouldShrink(now))
            }
            _ => Ok(()),
        }
    }

    /// Pods that get other numbers give up their claims, which takes the gate's approval.
    fn check_ordinals(self, body: &Value, current: &Value) -> Result<(), Wait> {
        let is_approved = (self.work.origin()).is_none_or(|it| it.may_shrink_from.is_some());
        let [now, then] = [current, body].map(first_ordinal);
        if now == then || is_approved || self.is_standby() || !may_hold_data(self.work) {
            return Ok(());
        }
        Err(Wait::Other(format!(
            "its pods are numbered from {now} there, and to number them from {then} would cost their \
             claims: give spec.ordinals.start one value on the hub and in the member"
        )))
    }

    /// Only under `drift: Report`.
    pub(super) fn content(self) -> Result<Option<Content>, Unknown> {
        if !reports_drift(self.work) {
            return Ok(None);
        }
        let (ignored, interpreter) = (ignored_pointers(self.work), self.interpreter()?);
        Ok(Some(Content::of(self.manifest, ignored, &interpreter)))
    }

    fn ignored(self) -> LeftFields {
        let mut ignored = LeftFields::default();
        for pointer in ignored_pointers(self.work) {
            ignored.add(pointer);
        }
        ignored
    }

    /// Whether this very manifest was applied to the copy, by whichever Work.
    fn has_reached(self, live: &Object, markers: &Markers) -> bool {
        if markers.names_hub(&self.member.hub) {
            return markers.get(keys::MANIFEST_HASH) == Some(&digest_of_json(self.manifest));
        }
        // `kubectl replace` wipes the markers.
        let report = self.work.current_report();
        report.is_some_and(|report| report.copy_uid == *live.uid())
            && conditions::is_true(self.work.conditions(), conditions::APPLIED)
    }

    /// `body` with our markers, and the stamp of whichever generation of the Work wrote the copy.
    fn marked_like(self, body: &Value, markers: &Markers) -> Value {
        let (mut marked, hub) = (body.clone(), &self.member.hub);
        markers::mark(&mut marked, self.manifest, hub, self.work, false);
        markers::annotate(&mut marked, keys::WORK_STAMP, markers.get(keys::WORK_STAMP));
        marked
    }
}

fn listed(drifted: &[Change<'_>], copy: &Object) -> Option<DriftReport> {
    drift::list(drifted, copy.id().is("", "Secret"))
}
