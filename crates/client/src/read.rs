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
    /// The metadata of a kind's objects in one namespace or, given none, in all.
    List {
        site: Site,
        kind: Kind,
        namespace: String,
    },
    Select(Selection),
}

impl Read {
    pub fn site(&self) -> &Site {
        match self {
            Self::Get(target) => &target.site,
            Self::List { site, .. } => site,
            Self::Select(selection) => &selection.site,
        }
    }
}

/// Whole objects of a kind, in one request. It may miss some, so it proves no absence.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selection {
    pub site: Site,
    pub kind: Kind,
    /// Empty for all.
    pub namespace: String,
    /// A label selector, in the API's syntax.
    pub labels: String,
    /// A field selector: `path=value` pairs, separated by commas.
    pub fields: String,
    /// With none, the server answers from its cache, which may be a moment behind.
    pub limit: Option<usize>,
}

impl Selection {
    pub fn all(site: &Site, kind: &Kind, namespace: &str) -> Self {
        Self {
            site: site.clone(),
            kind: kind.clone(),
            namespace: namespace.to_owned(),
            labels: String::new(),
            fields: String::new(),
            limit: None,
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
            Read::Select(selection) => {
                let query = Query {
                    fields: selection.fields.clone(),
                    ..Query::new(&selection.kind, &selection.namespace).labelled(&selection.labels)
                };
                self.sample(&query, selection.limit).await
            }
            Read::List {
                kind, namespace, ..
            } => self.list_metadata(&Query::new(kind, namespace)).await,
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
