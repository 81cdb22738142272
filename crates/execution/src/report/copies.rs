//! What a Work's status says of each copy: its own status, and its health.

use flotilla_api::{Health, ManifestIdentifier, ManifestStatus, Reason, WorkStatus, drop_nulls};
use flotilla_interpreter::Error;
use flotilla_lookup as lookup;
use flotilla_runtime::{Object, Unknown, View};

use crate::diagnosis::is_an_idle_job;
use crate::sync::State;

#[derive(Default)]
pub(super) struct Copies {
    pub(super) statuses: Vec<ManifestStatus>,
    /// Why a script could not read one of them.
    pub(super) script_failure: Option<(Reason, String)>,
}

impl Copies {
    pub(super) fn read(
        states: &[State],
        before: &WorkStatus,
        view: View<'_>,
    ) -> Result<Self, Unknown> {
        let mut copies = Self::default();
        for (ordinal, state) in (0..).zip(states) {
            if let Some(copy) = state.copy() {
                copies.add(copy, ordinal, view)?;
            } else if matches!(state, State::Finished) {
                copies.statuses.extend(entry(before, ordinal).cloned());
            }
        }
        Ok(copies)
    }

    fn add(&mut self, copy: &Object, ordinal: i64, view: View<'_>) -> Result<(), Unknown> {
        let (kind, object) = (copy.kind(), copy.value()?);
        let interpreter = lookup::interpreter(view, kind)?;
        let mut fail =
            |reason, error: Error| self.script_failure = Some((reason, error.to_string()));
        let status = interpreter.reflect_status(&object);
        let status = status.map_err(|error| fail(Reason::ReflectStatusFailed, error));
        let health = interpreter.health(&object);
        let health = health.map_err(|error| fail(Reason::InterpretHealthFailed, error));
        let mut status = status.unwrap_or_default();
        status.iter_mut().for_each(drop_nulls);
        let version = kind.api_version().rsplit('/').next();
        self.statuses.push(ManifestStatus {
            identifier: ManifestIdentifier {
                ordinal,
                group: kind.group().to_owned(),
                version: version.unwrap_or_default().to_owned(),
                kind: kind.name().to_owned(),
                resource: kind.plural().to_owned(),
                namespace: copy.namespace().to_owned(),
                name: copy.name().to_owned(),
            },
            status,
            health: health.unwrap_or_default(),
        });
        Ok(())
    }

    pub(super) fn first_unhealthy<'a>(&self, states: &'a [State]) -> Option<&'a Object> {
        self.statuses.iter().find_map(|status| {
            let ordinal = usize::try_from(status.identifier.ordinal).ok()?;
            let copy = states.get(ordinal)?.copy()?;
            (status.health != Health::Healthy || is_an_idle_job(copy)).then_some(copy)
        })
    }
}

pub(super) fn entry(status: &WorkStatus, ordinal: i64) -> Option<&ManifestStatus> {
    let mut all = status.manifest_statuses.iter();
    all.find(|it| it.identifier.ordinal == ordinal)
}
