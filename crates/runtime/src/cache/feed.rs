//! Names the set of objects that one watch follows and one cache holds.

use std::fmt;
use std::sync::Arc;

use flotilla_api::{Cluster, Work, keys, names};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use crate::kind::escape;
use crate::{Failure, Hub, Kind, Object, Site, Typed};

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
    /// One object, for a reader that may see no other. A CustomResourceDefinition is outlined.
    Named {
        namespace: Arc<str>,
        name: Arc<str>,
    },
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

    /// One object of a type on the hub.
    pub(crate) fn named<T: Typed>(namespace: &str, name: &str) -> Self {
        let scope = Scope::Named {
            namespace: namespace.into(),
            name: name.into(),
        };
        Self {
            scope,
            ..Self::hub(T::kind_in(namespace))
        }
    }

    /// The part of this feed that the agent of a cluster may read, and is all that it needs.
    pub(crate) fn for_agent(&self, cluster: &str) -> Self {
        match &self.kind {
            _ if self.site != Site::Hub => self.clone(),
            kind if kind.is::<Work>() => Self::within::<Work>(&names::execution_namespace(cluster)),
            kind if kind.is::<Cluster>() => Self::named::<Cluster>("", cluster),
            kind if kind.is::<ConfigMap>() => Self::named::<ConfigMap>(Hub::NAMESPACE, Hub::NAME),
            _ => self.clone(),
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
            Scope::Named { namespace, name } => {
                object.namespace() == &**namespace && object.name() == &**name
            }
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
            Scope::Named { namespace, name } => {
                let selector = escape(&format!("metadata.name={name}"));
                format!("{}?fieldSelector={selector}&", self.kind.path(namespace)?)
            }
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
