//! Names the set of objects that one watch follows and one cache holds.

use std::fmt;
use std::sync::Arc;

use flotilla_api::{CustomResourceDefinition, keys};

use crate::object::Managers;
use crate::{Failure, Kind, Object, Query, Site, Typed};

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
        Self::all(&Site::Hub, kind)
    }

    /// Every object of a kind on any server.
    pub fn all(site: &Site, kind: &Kind) -> Self {
        Self::new(site, kind, Scope::All)
    }

    fn new(site: &Site, kind: &Kind, scope: Scope) -> Self {
        let (site, kind) = (site.clone(), kind.clone());
        Self { site, kind, scope }
    }

    /// Every object of a type on the hub, in both scopes where it has two.
    pub fn of<T: Typed>() -> impl Iterator<Item = Self> {
        T::kinds().iter().map(Self::hub)
    }

    /// The objects of a type in one namespace of the hub.
    pub fn within<T: Typed>(namespace: &str) -> Self {
        let scope = Scope::Namespace(namespace.into());
        Self::new(&Site::Hub, T::kind_in(namespace), scope)
    }

    /// The copies of a kind in a member.
    pub fn copies(site: &Site, kind: &Kind) -> Self {
        Self::new(site, kind, Scope::Managed)
    }

    /// The outlines of the hub's CustomResourceDefinitions.
    pub fn definitions() -> Self {
        let kind = CustomResourceDefinition::kind_in("");
        Self::new(&Site::Hub, kind, Scope::Outline)
    }

    /// One object of a type on the hub.
    pub fn named<T: Typed>(namespace: &str, name: &str) -> Self {
        let (kind, namespace, name) = (T::kind_in(namespace), namespace.into(), name.into());
        Self::new(&Site::Hub, kind, Scope::Named { namespace, name })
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

    /// The query that selects its objects on the server.
    pub fn query(&self) -> Query {
        let within = |namespace: &str| Query::new(&self.kind, namespace);
        match &self.scope {
            Scope::All | Scope::Outline => within(""),
            Scope::Namespace(namespace) => within(namespace),
            Scope::Named { namespace, name } => within(namespace).with_field("metadata.name", name),
            Scope::Managed => within("").labelled(&format!("{}=true", keys::MANAGED)),
        }
    }

    /// Reads one of its objects for a cache, without what no planner reads from there.
    pub fn decode(&self, json: &str) -> Result<Arc<Object>, Failure> {
        let is_outlined = match self.scope {
            Scope::Outline => true,
            Scope::Named { .. } => self.kind.is::<CustomResourceDefinition>(),
            _ => false,
        };
        let object = match is_outlined {
            true => Object::outlined(&self.kind, json, self.managers()),
            false => Object::trimmed(&self.kind, json, self.managers()),
        };
        object.map(Arc::new)
    }

    fn managers(&self) -> Managers {
        match (self.kind.group(), self.kind.name()) {
            _ if self.site != Site::Hub => Managers::Dropped,
            ("policy.karmada.io", _) => Managers::Names,
            (group, _) if group.ends_with(".karmada.io") => Managers::Dropped,
            // Whether a person chose a node port, a node or a storage class shows only in who owns it.
            ("", "Service" | "Pod" | "PersistentVolumeClaim" | "PersistentVolume") => {
                Managers::Whole
            }
            // So does whether a person wrote a value that is also its CRD's default.
            (group, _) if may_be_custom(group) => Managers::Whole,
            _ => Managers::Names,
        }
    }
}

/// Some CRDs are under `k8s.io` too, so only the built-in groups with many objects are told apart.
fn may_be_custom(group: &str) -> bool {
    const BUILT_IN: [&str; 5] = [
        "apiextensions.k8s.io",
        "coordination.k8s.io",
        "discovery.k8s.io",
        "networking.k8s.io",
        "rbac.authorization.k8s.io",
    ];
    group.contains('.') && !BUILT_IN.contains(&group)
}

impl fmt::Display for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.kind.plural(), self.site)
    }
}
