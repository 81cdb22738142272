//! Brings one manifest to its member: the next write, or the state that it rests in.

use std::sync::Arc;

use flotilla_api::{Cluster, Role, Work, conditions, keys};
use flotilla_interpreter::Interpreter;
use flotilla_runtime::{
    Action, Cause, Feed, Kind, Live, Object, Scope, Site, Target, Typed, Unknown, View, Write,
};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::{Value, json};

use crate::drift::{self, Repairs};
use crate::markers::{self, Markers, Stamp, annotation_of};
use crate::member::Member;
use crate::wait::Wait;
use crate::{adoption, epoch};

/// One manifest of a Work, on its way to a member.
#[derive(Clone, Copy)]
pub(crate) struct Copy<'a> {
    pub(crate) work: &'a Work,
    pub(crate) member: &'a Member,
    pub(crate) manifest: &'a Value,
    pub(crate) ordinal: usize,
    pub(crate) view: View<'a>,
}

pub(crate) enum Step {
    Write(Box<Write>),
    Rest(State),
}

pub(crate) enum State {
    InSync(Arc<Object>),
    /// Applied, and changed since by a writer that is being left alone for a while.
    Contested(Arc<Object>),
    /// A Job that ran to its end and was then cleaned up. It is not run again.
    Finished,
    /// A namespace that the member has anyway, which is all that its contents need.
    Theirs,
    /// With this hub's copy as it stands, if there is one.
    Waiting(Wait, Option<Arc<Object>>),
}

/// Ends the search for a next write early.
enum Stop {
    Wait(Wait),
    Unknown,
}

impl From<Unknown> for Stop {
    fn from(unknown: Unknown) -> Self {
        match unknown {
            Unknown::Pending => Self::Unknown,
            Unknown::Failed(failure) => Self::Wait(Wait::Failed(failure)),
        }
    }
}

impl From<Wait> for Stop {
    fn from(wait: Wait) -> Self {
        Self::Wait(wait)
    }
}

/// The apiVersion, kind, namespace and name of a manifest.
pub(crate) fn identity(manifest: &Value) -> Option<[&str; 4]> {
    let text = |pointer| {
        manifest
            .pointer(pointer)
            .and_then(Value::as_str)
            .filter(|text| !text.is_empty())
    };
    let namespace = text("/metadata/namespace").unwrap_or("default");
    Some([
        text("/apiVersion")?,
        text("/kind")?,
        namespace,
        text("/metadata/name")?,
    ])
}

/// Whether the copy was written by a later Work than this, which only a restored hub explains.
pub(crate) fn is_ahead(markers: &Markers, work: &Work) -> Option<Stamp> {
    let stamp = markers.stamp()?;
    // Edits can bring a restored Work's generation level again, which accepts nothing.
    let was_ahead =
        work.report().and_then(|report| report.ahead.as_deref()) == Some(&stamp.to_string());
    (was_ahead || stamp.is_ahead_of(&Stamp::of(work))).then_some(stamp)
}

/// Holds back a write to a copy that is ahead, until a person has accepted the hub's version.
pub(crate) fn hub_behind(
    markers: &Markers,
    work: &Work,
    view: View<'_>,
) -> Result<Option<Wait>, Unknown> {
    let Some(stamp) = is_ahead(markers, work) else {
        return Ok(None);
    };
    if annotation_of(&work.metadata, keys::ACCEPTED) == Some(&stamp.to_string()) {
        return Ok(None);
    }
    let at = Target::of(work);
    match view.live_get::<Work>(&at.namespace, &at.name)? {
        Some(live) if Stamp::of(&live) == Stamp::of(work) => Ok(Some(Wait::HubBehind(Some(stamp)))),
        // It is only the cache that is behind.
        _ => Err(Unknown::Pending),
    }
}

/// Namespaces are watched whoever made them, since copies wait for them.
fn feed(site: &Site, kind: &Kind) -> Feed {
    let scope = if kind.is::<Namespace>() {
        Scope::All
    } else {
        Scope::Managed
    };
    Feed {
        scope,
        ..Feed::copies(site, kind)
    }
}

impl Copy<'_> {
    pub(crate) fn step(self, repairs: &mut Repairs) -> Result<Step, Unknown> {
        let mut ours = None;
        match self.next(&mut ours, repairs) {
            Ok(step) => Ok(step),
            Err(Stop::Wait(wait)) => Ok(Step::Rest(State::Waiting(wait, ours))),
            Err(Stop::Unknown) => Err(Unknown::Pending),
        }
    }

    fn next(self, ours: &mut Option<Arc<Object>>, repairs: &mut Repairs) -> Result<Step, Stop> {
        let Self {
            work, member, view, ..
        } = self;
        let target = self.target()?;
        let cached = view.object(
            &feed(&target.site, &target.kind),
            &target.namespace,
            &target.name,
        )?;
        if cached
            .as_deref()
            .is_some_and(|found| self.is_a_namespace_of_its_own(found))
        {
            return Ok(Step::Rest(State::Theirs));
        }
        let cached = cached
            .map(|copy| (Markers::of(&copy), copy))
            .filter(|(markers, _)| markers.names_hub(&member.hub));
        *ours = cached.as_ref().map(|(_, copy)| copy.clone());
        if let Some((markers, copy)) = cached
            && self.is_untouched(&markers, &copy, &target)
        {
            return Ok(Step::Rest(State::InSync(copy)));
        }
        if ours.is_none() && self.has_finished()? {
            return Ok(Step::Rest(State::Finished));
        }
        self.check_outcomes(&target)?;
        if work.spec.suspend_dispatching {
            return Err(Wait::Suspended.into());
        }
        if let Some(wait) = member.embargo(view)? {
            // A copy that is ahead says so now, so that one acceptance covers it and its cluster.
            let own = ours
                .as_deref()
                .map(|copy| hub_behind(&Markers::of(copy), work, view));
            return Err(own.transpose()?.flatten().unwrap_or(wait).into());
        }
        // The cache holds only what carries our label, so it cannot see a conflict.
        match view.live(&target)? {
            Live::Found(live) => self.update(&target, live, repairs),
            Live::Absent => self.create(target, repairs),
            Live::KindMissing => Err(self.kind_missing().into()),
        }
    }

    fn target(self) -> Result<Target, Stop> {
        let [api_version, kind, namespace, name] =
            identity(self.manifest).ok_or(Wait::MalformedManifest)?;
        let kind = self
            .view
            .served(&self.member.site, api_version, kind)?
            .ok_or_else(|| self.kind_missing())?;
        Ok(Target::new(
            self.member.site.clone(),
            &kind,
            namespace,
            name,
        ))
    }

    fn is_a_namespace_of_its_own(self, found: &Object) -> bool {
        if self
            .work
            .origin()
            .is_none_or(|origin| origin.role != Role::Namespace)
            || found.is_terminating()
        {
            return false;
        }
        let markers = Markers::of(found);
        let is_to_be_taken = markers.get(keys::HUB).is_none() && self.may_take(found, &markers);
        !markers.names_hub(&self.member.hub) && !is_to_be_taken
    }

    /// Whether an object that names no hub may be written.
    fn may_take(self, found: &Object, markers: &Markers) -> bool {
        // `kubectl replace` wipes the markers of the very object that was written last.
        let was_ours = self
            .work
            .report()
            .is_some_and(|report| report.copy_uid == *found.uid());
        was_ours || self.may_overwrite() || markers.is_karmadas_copy_for(self.work)
    }

    fn kind_missing(self) -> Wait {
        let [api_version, kind, ..] = identity(self.manifest)
            .unwrap_or_default()
            .map(str::to_owned);
        Wait::KindMissing { api_version, kind }
    }

    fn is_from_this_manifest(self, markers: &Markers, copy: &Object) -> bool {
        markers.is_from(&self.member.hub, self.work, self.manifest)
            && !copy.is_terminating()
            && copy.owned_fields().is_some()
            && is_ahead(markers, self.work).is_none()
    }

    /// Whoever changes one of our fields takes it over, so an unchanged set of fields means
    /// unchanged values, whatever a mutating webhook made of them.
    fn is_untouched(self, markers: &Markers, copy: &Object, target: &Target) -> bool {
        let applied = self.view.outcomes().iter().rev().find_map(|outcome| {
            let is_apply =
                outcome.write.target == *target && matches!(outcome.write.action, Action::Apply(_));
            outcome
                .result
                .as_ref()
                .ok()
                .filter(|_| is_apply)?
                .as_ref()?
                .owned_fields()
        });
        let reported = || Some(self.work.report()?.owned_fields.get(self.ordinal)?.as_str());
        self.is_from_this_manifest(markers, copy)
            && copy.owned_fields() == applied.or_else(reported)
    }

    fn has_finished(self) -> Result<bool, Unknown> {
        let Some(origin) = self
            .work
            .origin()
            .filter(|origin| origin.template.id().is("batch", "Job"))
        else {
            return Ok(false);
        };
        let is_this_job = self
            .work
            .report()
            .is_some_and(|report| report.template_uid == origin.template.uid);
        let status = self
            .work
            .status
            .as_ref()
            .and_then(|status| status.manifest_statuses.first()?.status.as_ref());
        Ok(is_this_job && self.interpreter()?.is_finished(&json!({"status": status})))
    }

    /// Turns a write of this round that was refused, or a dry run that passed, into a wait.
    fn check_outcomes(self, target: &Target) -> Result<(), Stop> {
        let applied = conditions::find(self.work.conditions(), conditions::APPLIED);
        let mut accepted = self.work.current_report().is_some()
            && applied.is_some_and(|applied| applied.reason == conditions::DRY_RUN_ACCEPTED);
        for outcome in self
            .view
            .outcomes()
            .iter()
            .filter(|outcome| outcome.write.target == *target)
        {
            match &outcome.result {
                Ok(_) => accepted |= matches!(outcome.write.action, Action::DryRun(_)),
                Err(failure) if failure.cause == Cause::Conflict => {}
                Err(failure) => {
                    if failure.cause == Cause::NamespaceMissing {
                        self.await_namespace(target)?;
                    }
                    return Err(Wait::Failed(failure.clone()).into());
                }
            }
        }
        if accepted && self.is_standby() {
            Err(Wait::DryRunAccepted.into())
        } else {
            Ok(())
        }
    }

    /// Reads the namespace's copy, so that its arrival cuts the backoff short.
    fn await_namespace(self, target: &Target) -> Result<(), Unknown> {
        let kind = Namespace::kind_in("");
        self.view
            .object(&feed(&target.site, kind), "", &target.namespace)
            .map(drop)
    }

    fn create(self, target: Target, repairs: &mut Repairs) -> Result<Step, Stop> {
        let Self {
            work, member, view, ..
        } = self;
        let Some(report) = work.report().filter(|report| !report.copy_uid.is_empty()) else {
            let why = format!("created {target}");
            return Ok(self.apply(target, self.manifest.clone(), true, why));
        };
        // A copy that is gone looks the same after drift and after a restore of the hub.
        let cluster = view
            .live_get::<Cluster>("", member.cluster.name())?
            .ok_or(Stop::Unknown)?;
        if epoch::lead_of_member(&cluster, &member.hub, view)?.is_some() {
            view.get::<Cluster>("", cluster.name())?;
            return Err(Wait::HubBehind(None).into());
        }
        let complaint = || format!("{target} is deleted again and again by someone in the member");
        if !repairs.admit(report.copy_uid.as_str(), view.now(), complaint) {
            return Err(Wait::Other(complaint()).into());
        }
        let why = format!("created {target} again: it was deleted in the member");
        Ok(self.apply(target, self.manifest.clone(), true, why))
    }

    fn update(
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
        let is_ours = markers.names_hub(&self.member.hub);
        if let Some(write) =
            adoption::take_fields(&target.site, &live).filter(|_| !is_ours && !self.is_standby())
        {
            return Ok(Step::Write(Box::new(write)));
        }

        let (mut body, current) = (self.manifest.clone(), live.value().map_err(Wait::Failed)?);
        let interpreter = self.interpreter()?;
        let retains = interpreter.retains(&body);
        if retains {
            interpreter
                .retain(&mut body, &current)
                .map_err(|error| Wait::Other(error.to_string()))?;
        }
        let why = if !is_ours {
            format!("adopted {target}")
        } else if !self.is_from_this_manifest(&markers, &live) {
            format!("updated {target}")
        } else {
            let mut marked = body.clone();
            markers::mark(
                &mut marked,
                self.manifest,
                &self.member.hub,
                self.work,
                false,
            );
            marked["metadata"]["annotations"][keys::WORK_STAMP] =
                markers.get(keys::WORK_STAMP).into();
            let Some(change) = drift::find(&marked, &current) else {
                return Ok(Step::Rest(State::InSync(live)));
            };
            if !repairs.admit(live.resource_version(), self.view.now(), || {
                format!("{change} again and again")
            }) {
                return Ok(Step::Rest(State::Contested(live)));
            }
            format!("repaired {target}: {change}")
        };
        if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.insert("uid".to_owned(), live.uid().as_str().into());
            // A retained value must not overwrite a later one.
            metadata.extend(
                retains.then(|| ("resourceVersion".to_owned(), live.resource_version().into())),
            );
        }
        Ok(self.apply(
            target.clone(),
            body,
            is_ours && markers.get(keys::CREATED).is_some(),
            why,
        ))
    }

    fn check_ownership(
        self,
        target: &Target,
        live: &Object,
        markers: &Markers,
    ) -> Result<(), Stop> {
        let Self {
            work, member, view, ..
        } = self;
        match markers.get(keys::HUB) {
            Some(hub) if hub != member.hub.id => {
                Err(Wait::OtherHub(target.clone(), hub.to_owned()).into())
            }
            Some(_) => {
                let other = markers
                    .get(keys::WORK_NAME)
                    .filter(|name| Some(*name) != work.metadata.name.as_deref());
                if let Some(name) = other
                    && let Some(other) =
                        view.spec().get::<Work>(&Target::of(work).namespace, name)?
                    && markers.is_written_by(&other)
                {
                    return Err(Wait::OtherWork(target.clone(), name.to_owned()).into());
                }
                hub_behind(markers, work, view)?.map_or(Ok(()), |wait| Err(wait.into()))
            }
            None if self.may_take(live, markers) => Ok(()),
            None => Err(Wait::Unmanaged(target.clone()).into()),
        }
    }

    fn may_overwrite(self) -> bool {
        let on_manifest =
            self.manifest["metadata"]["annotations"][keys::CONFLICT_RESOLUTION].as_str();
        on_manifest.or(annotation_of(
            &self.work.metadata,
            keys::CONFLICT_RESOLUTION,
        )) == Some("overwrite")
    }

    fn is_standby(self) -> bool {
        self.work.origin().is_some_and(|origin| origin.standby)
    }

    fn interpreter(self) -> Result<Interpreter, Unknown> {
        let [api_version, kind, ..] = identity(self.manifest).unwrap_or_default();
        self.view.rules(api_version, kind).map(Interpreter::new)
    }

    fn apply(self, target: Target, mut body: Value, created_by_us: bool, why: String) -> Step {
        markers::mark(
            &mut body,
            self.manifest,
            &self.member.hub,
            self.work,
            created_by_us,
        );
        let write = if self.is_standby() {
            Write::new(target, Action::DryRun(body))
        } else {
            Write::new(target, Action::Apply(body)).because(why)
        };
        Step::Write(Box::new(write))
    }
}
