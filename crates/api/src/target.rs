//! Where an object lives: on which server, and under which kind and name.

use std::fmt;
use std::sync::Arc;

use displaydoc::Display;

use crate::{Kind, ObjectId, Typed};

/// An API server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
pub enum Site {
    #[displaydoc("the hub")]
    Hub,
    #[displaydoc("cluster {0}")]
    Member(Arc<str>),
}

impl Site {
    pub fn member(cluster: &str) -> Self {
        Self::Member(cluster.into())
    }
}

/// One object on one server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    pub site: Site,
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Target {
    pub fn new(site: Site, kind: &Kind, namespace: &str, name: &str) -> Self {
        let namespace = if kind.is_namespaced() { namespace } else { "" };
        Self {
            site,
            kind: kind.clone(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    /// An object of a known type on the hub.
    pub fn hub<T: Typed>(namespace: &str, name: &str) -> Self {
        Self::new(Site::Hub, T::kind_in(namespace), namespace, name)
    }

    /// Where this hub object lives.
    pub fn of<T: Typed>(object: &T) -> Self {
        let meta = object.meta();
        Self::hub::<T>(
            meta.namespace.as_deref().unwrap_or_default(),
            meta.name.as_deref().unwrap_or_default(),
        )
    }

    pub fn id(&self) -> ObjectId {
        self.kind.id(&self.namespace, &self.name)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.site {
            Site::Hub => self.id().fmt(f),
            member => write!(f, "{} in {member}", self.id()),
        }
    }
}
