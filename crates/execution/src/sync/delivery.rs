//! One manifest of a Work on its way to a member, and the ways in which a step towards it can end.

use std::sync::Arc;

use flotilla_api::{Drift, DriftReport, Work, remove_field};
use flotilla_interpreter::Interpreter;
use flotilla_lookup as lookup;
use flotilla_runtime::{Feed, Kind, Object, Site, Target, Typed, Unknown, View, Write};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::Value;

use crate::drift::{ContentDigest, MemberFields};
use crate::member::Member;
use crate::wait::Wait;

#[derive(Clone, Copy)]
pub(crate) struct Delivery<'a> {
    pub(crate) work: &'a Work,
    pub(crate) member: &'a Member,
    pub(crate) manifest: &'a Value,
    pub(crate) ordinal: usize,
    /// The baseline of a copy that was found in sync, if the Work does not say so yet.
    pub(crate) unreported: Option<&'a str>,
    pub(crate) view: View<'a>,
}

pub(crate) enum Step {
    Write(Box<Write>),
    Rest(State),
}

impl From<Write> for Step {
    fn from(write: Write) -> Self {
        Self::Write(Box::new(write))
    }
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

impl State {
    pub(crate) fn copy(&self) -> Option<&Object> {
        match self {
            Self::InSync(copy) | Self::Shared(copy, _) | Self::Contested(copy) => Some(copy),
            Self::Waiting(_, copy) => copy.as_deref(),
            Self::Finished | Self::Theirs => None,
        }
    }

    pub(crate) fn wait(&self) -> Option<&Wait> {
        match self {
            Self::Waiting(wait, _) => Some(wait),
            _ => None,
        }
    }
}

/// Ends the search for a next write early.
pub(super) enum Stop {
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

impl From<flotilla_interpreter::Error> for Stop {
    fn from(error: flotilla_interpreter::Error) -> Self {
        Self::Wait(Wait::Other(error.to_string()))
    }
}

/// The apiVersion, kind, namespace and name of a manifest.
pub(crate) fn identity(manifest: &Value) -> Option<[&str; 4]> {
    let text = |pointer| (manifest.pointer(pointer)?.as_str()).filter(|text| !text.is_empty());
    let (api_version, kind) = (text("/apiVersion")?, text("/kind")?);
    let namespace = text("/metadata/namespace").unwrap_or("default");
    Some([api_version, kind, namespace, text("/metadata/name")?])
}

/// Namespaces are watched whoever made them, since copies wait for them.
pub(super) fn feed(site: &Site, kind: &Kind) -> Feed {
    match kind.is::<Namespace>() {
        true => Feed::all(site, kind),
        false => Feed::copies(site, kind),
    }
}

pub(crate) fn reports_drift(work: &Work) -> bool {
    work.origin()
        .is_some_and(|origin| origin.drift == Drift::Report)
}

pub(super) fn ignored_pointers(work: &Work) -> &[String] {
    work.origin().map_or(&[], |origin| &origin.ignore_fields)
}

impl Delivery<'_> {
    pub(super) fn target(self) -> Result<Target, Stop> {
        let [api_version, kind, namespace, name] =
            identity(self.manifest).ok_or(Wait::MalformedManifest)?;
        let site = self.member.site.clone();
        let served = self.view.served(&site, api_version, kind)?;
        let kind = served.ok_or_else(|| self.kind_missing())?;
        Ok(Target::new(site, &kind, namespace, name))
    }

    pub(super) fn kind_missing(self) -> Wait {
        let identity = identity(self.manifest).unwrap_or_default();
        let [api_version, kind, ..] = identity.map(str::to_owned);
        Wait::KindMissing { api_version, kind }
    }

    /// Reads the namespace's copy, so that its arrival cuts the backoff short.
    pub(super) fn await_namespace(self, target: &Target) -> Result<(), Unknown> {
        let namespaces = feed(&target.site, Namespace::kind_in(""));
        (self.view.object(&namespaces, "", &target.namespace)).map(drop)
    }

    pub(super) fn is_standby(self) -> bool {
        self.work.origin().is_some_and(|origin| origin.standby)
    }

    pub(super) fn interpreter(self) -> Result<Interpreter, Unknown> {
        let [api_version, kind, ..] = identity(self.manifest).unwrap_or_default();
        let rules = lookup::rules(self.view, api_version, kind)?;
        Ok(Interpreter::new(rules.pinned(self.work.pinned_scripts())))
    }

    /// The manifest without the hub's defaults that no one wrote.
    pub(super) fn wanted(self) -> Value {
        let mut wanted = self.manifest.clone();
        for pointer in self.work.hub_defaults().unwritten {
            remove_field(&mut wanted, &pointer);
        }
        wanted
    }

    pub(super) fn is_custom(self) -> bool {
        (self.work.origin()).is_some_and(|origin| origin.template.is_custom())
    }

    /// Only under `drift: Report`.
    pub(super) fn content(self) -> Result<Option<ContentDigest>, Unknown> {
        if !reports_drift(self.work) {
            return Ok(None);
        }
        let (ignored, interpreter) = (ignored_pointers(self.work), self.interpreter()?);
        let content = ContentDigest::of(self.manifest, ignored, &interpreter);
        Ok(Some(content))
    }

    pub(super) fn ignored(self) -> MemberFields {
        let mut ignored = MemberFields::default();
        for pointer in ignored_pointers(self.work) {
            ignored.add(pointer);
        }
        ignored
    }
}
