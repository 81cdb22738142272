//! Names the set of objects that one watch follows and one cache holds.

use std::fmt;
use std::sync::Arc;

use flotilla_api::keys;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use crate::kind::escape;
use crate::{Failure, Kind, Object, Site, Typed};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Feed {
    pub site: Site,
    pub kind: Kind,
    pub scope: Scope,
}

/// Which of a kind's objects a feed holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    All,
    Namespace(Arc<str>),
    /// Those labelled as copies.
    Managed,
    /// All CustomResourceDefinitions, without their schemas.
    Outline,
}

impl Feed {
    /// Every object of a kind on the hub.
    pub fn hub(kind: &Kind) -> Self {
        Self {
            site: Site::Hub,
            kind: kind.clone(),
            scope: Scope::All,
        }
    }

    /// Every object of a type on the hub, in both scopes where it has two.
    pub fn of<T: Typed>() -> impl Iterator<Item = Self> {
        T::kinds().iter().map(Self::hub)
    }

    /// The objects of a type in one namespace of the hub.
    pub fn within<T: Typed>(namespace: &str) -> Self {
        let kind = T::kind_in(namespace).clone();
        Self {
            site: Site::Hub,
            kind,
            scope: Scope::Namespace(namespace.into()),
        }
    }

    /// The copies of a kind in a member.
    pub fn copies(site: &Site, kind: &Kind) -> Self {
        Self {
            site: site.clone(),
            kind: kind.clone(),
            scope: Scope::Managed,
        }
    }

    pub fn definitions() -> Self {
        let kind = CustomResourceDefinition::kind_in("").clone();
        Self {
            site: Site::Hub,
            kind,
            scope: Scope::Outline,
        }
    }

    /// Whether this holds every object of a kind on the hub, in full.
    pub fn is_whole(&self) -> bool {
        self.site == Site::Hub && self.scope == Scope::All
    }

    pub fn admits(&self, object: &Object) -> bool {
        match &self.scope {
            Scope::All | Scope::Outline => true,
            Scope::Namespace(namespace) => object.namespace() == &**namespace,
            Scope::Managed => object
                .labels()
                .get(keys::MANAGED)
                .is_some_and(|value| value == "true"),
        }
    }

    /// The URL of the collection, ready for further parameters.
    pub(crate) fn url(&self) -> Result<String, Failure> {
        Ok(match &self.scope {
            Scope::All | Scope::Outline => format!("{}?", self.kind.path("")?),
            Scope::Namespace(namespace) => format!("{}?", self.kind.path(namespace)?),
            Scope::Managed => {
                let selector = escape(&format!("{}=true", keys::MANAGED));
                format!("{}?labelSelector={selector}&", self.kind.path("")?)
            }
        })
    }
}

impl fmt::Display for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.kind.plural(), self.site)
    }
}
