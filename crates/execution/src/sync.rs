//! Brings one manifest to its member: the next write, or the state that it rests in.

pub(crate) mod defaults;
mod ownership;
pub(crate) mod replacement;
mod update;
mod writing;

use std::sync::Arc;

use flotilla_api::{Cluster, DriftReport, Work, conditions};
use flotilla_interpreter::Interpreter;
use flotilla_runtime::{
    Action, Attempt, Feed, Kind, Live, Object, Scope, Site, Target, Typed, Unknown, View, Write,
};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::{Value, json};

use crate::autoscaler;
use crate::drift::Repairs;
use crate::epoch;
use crate::markers::Markers;
use crate::member::Member;
use crate::wait::Wait;
pub(crate) use ownership::{hub_behind, is_ahead};
pub(crate) use update::{baseline, reports_drift};
use writing::Refusals;

/// One manifest of a Work, on its way to a member.
#[derive(Clone, Copy)]
pub(crate) struct Copy<'a> {
    pub(crate) work: &'a Work,
    pub(crate) member: &'a Member,
    pub(crate) manifest: &'a Value,
    pub(crate) ordinal: usize,
    /// The [`baseline`] of a copy that was found in sync, if the Work does not say so yet.
    pub(crate) unreported: Option<&'a str>,
    pub(crate) view: View<'a>,
}

pub(crate) enum Step {
    Write(Box<Write>),
    Rest(State),
}

pub(crate) enum State {
    InSync(Arc<Object>),
    /// Applied, and others own some of its fields, so their values must be compared. With those
    /// that differ, under `drift: Report`.
    Shared(Arc<Object>, Option<DriftReport>),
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
        let current = cached.filter(|(markers, copy)| self.is_from_this_manifest(markers, copy));
        if let Some((_, copy)) = &current
            && let Some(state) = self.untouched(copy, &target)
            && !autoscaler::is_overdue(work, view.now())
        {
            return Ok(Step::Rest(state));
        }
        if ours.is_none() && self.has_finished()? {
            return Ok(Step::Rest(State::Finished));
        }
        let refusals = Refusals::of(view.outcomes(), &target);
        if let Some(last) = refusals.last().filter(|_| !refusals.leave_a_way()) {
            return self.give_up(&target, &refusals, last);
        }
        if refusals.last().is_none() && self.has_passed_its_dry_run(&target) {
            return Err(Wait::DryRunAccepted.into());
        }
        // Reporting drift takes no write, so it goes on while writes are held.
        let hold = match self.hold(ours.as_deref())? {
            Some(wait) if current.is_none() || !reports_drift(work) => return Err(wait.into()),
            hold => hold,
        };
        // The cache holds only what carries our label, so it cannot see a conflict.
        let step = match view.live(&target)? {
            Live::Found(live) => self.update(&target, live, repairs)?,
            Live::Absent => self.create(target, repairs)?,
            Live::KindMissing => return Err(self.kind_missing().into()),
        };
        match (step, hold) {
            (Step::Write(_), Some(wait)) => Err(wait.into()),
            (step, _) => Ok(step),
        }
    }

    /// Why nothing may be written for now.
    fn hold(self, ours: Option<&Object>) -> Result<Option<Wait>, Unknown> {
        if self.work.spec.suspend_dispatching {
            return Ok(Some(Wait::Suspended));
        }
        let Some(wait) = self.member.embargo(self.view)? else {
            return Ok(None);
        };
        // A copy that is ahead says so now, so that one acceptance covers it and its cluster.
        let own = ours.map(|copy| hub_behind(&Markers::of(copy), self.work, self.view));
        Ok(own.transpose()?.flatten().or(Some(wait)))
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

    fn kind_missing(self) -> Wait {
        let [api_version, kind, ..] = identity(self.manifest)
            .unwrap_or_default()
            .map(str::to_owned);
        Wait::KindMissing { api_version, kind }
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

    fn has_passed_its_dry_run(self, target: &Target) -> bool {
        let applied = conditions::find(self.work.conditions(), conditions::APPLIED);
        let is_reported = self.work.current_report().is_some()
            && applied.is_some_and(|applied| applied.reason == conditions::DRY_RUN_ACCEPTED);
        let has_passed = self.view.outcomes().iter().any(|outcome| {
            let write = &outcome.write;
            write.target == *target
                && outcome.result.is_ok()
                && matches!(
                    (&write.action, write.attempt),
                    (Action::DryRun(_), _) | (Action::DryRunCreate(_), Attempt::Fallback)
                )
        });
        self.is_standby() && (is_reported || has_passed)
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
        let mut body = self.wanted();
        if let Some(count) = autoscaler::first_count(work) {
            self.scale(&mut body, count, &self.interpreter()?)?;
        }
        let Some(report) = work.report().filter(|report| !report.copy_uid.is_empty()) else {
            let why = format!("created {target}");
            return self.write(target, body, None, true, why);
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
        self.write(target, body, None, true, why)
    }

    fn scale(self, body: &mut Value, count: i32, interpreter: &Interpreter) -> Result<(), Wait> {
        (interpreter.revise_replicas(body, count)).map_err(|error| Wait::Other(error.to_string()))
    }

    fn is_standby(self) -> bool {
        self.work.origin().is_some_and(|origin| origin.standby)
    }

    fn interpreter(self) -> Result<Interpreter, Unknown> {
        let [api_version, kind, ..] = identity(self.manifest).unwrap_or_default();
        let rules = self.view.rules(api_version, kind)?;
        Ok(Interpreter::new(rules.pinned(self.work.pinned_scripts())))
    }
}
