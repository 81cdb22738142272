//! What the hub holds. Each list is read once, when first needed, and serves every run.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use flotilla_api::{DataReport, ObjectId, Work};
use flotilla_model::{Model, Stored};
use flotilla_runtime::{Catalog, Cause, Failure, Kind, Site, Target, Write};
use serde_json::Value;

use crate::Error;

/// A hub that can be read, and that nothing here can change.
pub trait Source {
    fn catalog(&self) -> Result<Catalog, Failure>;

    /// A kind's objects in one namespace or, given none, in all.
    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Value>, Failure>;

    /// What a server would store for a write by `manager`. `None` if there is no server to ask,
    /// or nothing would be stored.
    fn rehearse(&self, _write: &Write, _manager: &str) -> Result<Option<Value>, Failure> {
        Ok(None)
    }

    /// What a member would lose if a copy shrank to `replicas` or, given none, were deleted. `None`
    /// if it cannot be asked.
    fn data_of(&self, _work: &Work, _replicas: Option<i32>) -> Option<DataReport> {
        None
    }
}

impl Source for Model {
    fn catalog(&self) -> Result<Catalog, Failure> {
        Ok(Catalog::clone(self.catalog()))
    }

    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Value>, Failure> {
        let all = self.list(&Site::Hub, kind);
        let listed = all.filter(|(at, _)| namespace.is_empty() || at.namespace == namespace);
        Ok(listed.map(|(_, stored)| stored.value.clone()).collect())
    }
}

pub(crate) type Listing = Rc<BTreeMap<Target, Arc<Stored>>>;

pub(crate) struct Snapshot<'a> {
    pub(crate) source: &'a dyn Source,
    pub(crate) catalog: Catalog,
    lists: RefCell<BTreeMap<(Kind, String), Listing>>,
}

impl<'a> Snapshot<'a> {
    pub(crate) fn of(source: &'a dyn Source) -> Result<Self, Error> {
        let catalog = source.catalog().map_err(|failure| Error::Unreadable {
            what: "the list of kinds".to_owned(),
            failure,
        })?;
        Ok(Self {
            source,
            catalog,
            lists: RefCell::default(),
        })
    }

    /// Holds at least the objects of `namespace`.
    pub(crate) fn list(&self, kind: &Kind, namespace: &str) -> Result<Listing, Error> {
        let mut lists = self.lists.borrow_mut();
        let key = |namespace: &str| (kind.clone(), namespace.to_owned());
        if let Some(known) = lists.get(&key("")).or_else(|| lists.get(&key(namespace))) {
            return Ok(known.clone());
        }
        let objects = match self.source.list(kind, namespace) {
            Ok(objects) => objects,
            Err(failure) if failure.cause == Cause::KindMissing => Vec::new(),
            Err(failure) => {
                let what = kind.plural().to_owned();
                return Err(Error::Unreadable { what, failure });
            }
        };
        let entry = |object: Value| {
            let id = ObjectId::of_manifest(&object);
            let target = Target::new(Site::Hub, kind, &id.namespace, &id.name);
            (target, Stored::new(object))
        };
        let listing: Listing = Rc::new(objects.into_iter().map(entry).collect());
        lists.insert(key(namespace), listing.clone());
        Ok(listing)
    }

    pub(crate) fn get(&self, target: &Target) -> Result<Option<Arc<Stored>>, Error> {
        let listing = self.list(&target.kind, &target.namespace)?;
        Ok(listing.get(target).cloned())
    }
}
