//! A read as a value, and how it is made.

use std::sync::Arc;

use crate::call::Call;
use crate::{
    Answer, Cause, Connection, Failure, Kind, Object, Query, Site, Subject, Target, Typed, path,
};

/// A question for a server, which no cache of this process answers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Read {
    Get(Target),
    /// The metadata of all the objects that a query selects.
    List(Site, Query),
    /// Whole objects, in one request: at most so many or, given no limit, those in the server's
    /// cache, which may be a moment behind. It may miss some, so it proves no absence.
    Select(Site, Query, Option<usize>),
}

impl Read {
    /// The metadata of a kind's objects in one namespace or, given none, in all.
    pub fn list(site: &Site, kind: &Kind, namespace: &str) -> Self {
        Self::List(site.clone(), Query::new(kind, namespace))
    }

    pub fn site(&self) -> &Site {
        match self {
            Self::Get(Target { site, .. }) | Self::List(site, _) | Self::Select(site, ..) => site,
        }
    }

    /// The kind that it reads, and the namespace.
    pub fn place(&self) -> (&Kind, &str) {
        match self {
            Self::Get(target) => (&target.kind, &target.namespace),
            Self::List(_, query) | Self::Select(_, query, _) => (&query.kind, &query.namespace),
        }
    }
}

impl Connection {
    pub async fn read(&self, read: &Read) -> Answer {
        match read {
            Read::Get(target) => {
                let call = Call::get(path::object(target)?, Subject::Object(target));
                Ok(vec![Object::answering(target, &self.call(&call).await?)?])
            }
            Read::List(_, query) => self.list_metadata(query).await,
            Read::Select(_, query, limit) => self.sample(query, *limit).await,
        }
    }

    /// The object, or `None` if the server says that it does not exist.
    pub async fn find(&self, target: &Target) -> Result<Option<Arc<Object>>, Failure> {
        match self.read(&Read::Get(target.clone())).await {
            Ok(mut found) => Ok(found.pop()),
            Err(failure) if matches!(failure.cause, Cause::NotFound | Cause::NamespaceMissing) => {
                Ok(None)
            }
            Err(failure) => Err(failure),
        }
    }

    /// Like [`Connection::find`], for an object of a known type.
    pub async fn find_typed<T: Typed>(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<T>, Failure> {
        let target = Target::new(self.site().clone(), T::kind_in(namespace), namespace, name);
        let found = self.find(&target).await?;
        found.map(|object| object.decode()).transpose()
    }
}
