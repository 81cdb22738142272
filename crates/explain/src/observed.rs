//! The answers that the servers have given so far, and the reads that are still lacking.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flotilla_api::ResourceBinding;
use flotilla_runtime::{
    Answer, Cause, Failure, Kind, Object, Query, Read, Site, Target, Typed, Unknown,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};

use crate::error::Error;

pub struct Observed {
    pub now: Timestamp,
    /// A member that cannot be reached answers with a failure.
    pub answers: BTreeMap<Read, Answer>,
}

/// What the hub said of some objects. `None` if the user may not read them, or has yet to.
pub(crate) type Visible<T> = Option<T>;

/// Gathers the reads that are lacking, so that all up to the next [`Reader::wait`] are made at once.
pub(crate) struct Reader<'a> {
    observed: &'a Observed,
    lacking: RefCell<BTreeSet<Read>>,
    hidden: RefCell<BTreeSet<String>>,
    failure: RefCell<Option<Failure>>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(observed: &'a Observed) -> Self {
        Self {
            observed,
            lacking: RefCell::default(),
            hidden: RefCell::default(),
            failure: RefCell::default(),
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.observed.now
    }

    pub(crate) fn ask(&self, read: Read) -> Result<Vec<Arc<Object>>, Unknown> {
        match self.observed.answers.get(&read) {
            Some(answer) => Ok(answer.clone()?),
            None => {
                self.lacking.borrow_mut().insert(read);
                Err(Unknown::Pending)
            }
        }
    }

    /// Passes once all that was asked for is answered, and the hub has failed at none of it.
    pub(crate) fn wait(&self) -> Result<(), Error> {
        match (self.failure.take(), self.lacking.take()) {
            (Some(failure), _) if failure.cause == Cause::KindMissing => Err(Error::NotInstalled),
            (Some(failure), _) => Err(failure.into()),
            (None, lacking) if lacking.is_empty() => Ok(()),
            (None, lacking) => Err(Error::Needs(lacking.into_iter().collect())),
        }
    }

    /// The object that is being explained, which must exist and be readable.
    pub(crate) fn subject(&self, target: &Target) -> Result<Arc<Object>, Error> {
        let found = self.get(target);
        self.wait()?;
        found
            .ok_or_else(|| self.refusal(target))?
            .ok_or_else(|| Error::NotFound(target.id()))
    }

    /// Why an object is not [`Visible`].
    pub(crate) fn refusal(&self, target: &Target) -> Error {
        match self.ask(Read::Get(target.clone())) {
            Err(Unknown::Failed(failure)) => failure.into(),
            _ => Error::NotFound(target.id()),
        }
    }

    pub(crate) fn get(&self, target: &Target) -> Visible<Option<Arc<Object>>> {
        Some(self.hub(Read::Get(target.clone()), &target.kind)?.pop())
    }

    /// A binding that bears on another, if there is one to be seen.
    pub(crate) fn binding(&self, namespace: &str, name: &str) -> Option<Arc<ResourceBinding>> {
        let found = self.get(&Target::hub::<ResourceBinding>(namespace, name));
        found??.typed().ok()
    }

    /// The objects of one namespace or, given none, the cluster-scoped ones.
    pub(crate) fn list<T: Typed>(&self, namespace: &str) -> Visible<Vec<Arc<Object>>> {
        self.select(Query::of::<T>(namespace))
    }

    pub(crate) fn select(&self, query: Query) -> Visible<Vec<Arc<Object>>> {
        let kind = query.kind.clone();
        self.hub(Read::Select(Site::Hub, query, None), &kind)
    }

    /// The plurals of the kinds that the user was refused.
    pub(crate) fn hidden(&self) -> Vec<String> {
        self.hidden.borrow().iter().cloned().collect()
    }

    fn hub(&self, read: Read, kind: &Kind) -> Visible<Vec<Arc<Object>>> {
        match self.ask(read) {
            Ok(found) => return Some(found),
            Err(Unknown::Pending) => {}
            Err(Unknown::Failed(failure)) => match failure.cause {
                Cause::NotFound | Cause::NamespaceMissing => return Some(Vec::new()),
                Cause::Forbidden => {
                    self.hidden.borrow_mut().insert(kind.plural().to_owned());
                }
                _ => *self.failure.borrow_mut() = Some(failure),
            },
        }
        None
    }
}

/// An object that does not decode is one that the controllers ignore too.
pub(crate) fn typed<T: Typed>(objects: &[Arc<Object>]) -> Vec<Arc<T>> {
    objects.iter().filter_map(|it| it.typed().ok()).collect()
}

/// When an object was last changed, its status aside.
pub(crate) fn edited_at(meta: &ObjectMeta) -> Option<Timestamp> {
    let edited = written_at(meta, |entry| !is_of_status(entry));
    let ends = [&meta.creation_timestamp, &meta.deletion_timestamp];
    let ends = ends.into_iter().flatten().map(|time| time.0);
    ends.chain(edited).max()
}

pub(crate) fn reported_at(meta: &ObjectMeta) -> Option<Timestamp> {
    written_at(meta, is_of_status)
}

pub(crate) fn written_at(
    meta: &ObjectMeta,
    counts: impl Fn(&ManagedFieldsEntry) -> bool,
) -> Option<Timestamp> {
    let entries = meta.managed_fields.iter().flatten().filter(|it| counts(it));
    entries.filter_map(|it| Some(it.time.as_ref()?.0)).max()
}

fn is_of_status(entry: &ManagedFieldsEntry) -> bool {
    entry.subresource.as_deref() == Some("status")
}
