//! Kinds as servers serve them, and the Rust types of those that Flotilla reads.

use std::any::TypeId;
use std::sync::{Arc, LazyLock};

use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::{coordination::v1::Lease, core::v1 as core, scheduling::v1::PriorityClass};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::{NamespaceResourceScope, Resource};
use serde::{Serialize, de::DeserializeOwned};

/// One version of a kind, as a server serves it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind(Arc<Served>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Served {
    name: String,
    api_version: String,
    plural: String,
    namespaced: bool,
}

impl Kind {
    pub fn new(api_version: &str, name: &str, plural: &str, namespaced: bool) -> Self {
        Self(Arc::new(Served {
            name: name.to_owned(),
            api_version: api_version.to_owned(),
            plural: plural.to_owned(),
            namespaced,
        }))
    }

    /// One of Kubernetes' own, which needs no discovery.
    pub fn of<T: Resource<Scope: 'static>>() -> Self {
        let namespaced = TypeId::of::<T::Scope>() == TypeId::of::<NamespaceResourceScope>();
        Self::new(T::API_VERSION, T::KIND, T::URL_PATH_SEGMENT, namespaced)
    }

    #[must_use]
    pub fn in_version(&self, api_version: &str) -> Self {
        Self::new(
            api_version,
            self.name(),
            self.plural(),
            self.is_namespaced(),
        )
    }

    pub fn api_version(&self) -> &str {
        &self.0.api_version
    }

    pub fn group(&self) -> &str {
        crate::group_of(&self.0.api_version)
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn plural(&self) -> &str {
        &self.0.plural
    }

    pub fn is_namespaced(&self) -> bool {
        self.0.namespaced
    }

    pub fn id(&self, namespace: &str, name: &str) -> crate::ObjectId {
        crate::ObjectId::new(self.group(), self.name(), namespace, name)
    }

    /// Whether `T` is the type of this kind's objects.
    pub fn is<T: Typed>(&self) -> bool {
        T::kinds().contains(self)
    }

    /// Whether its objects may hold a Secret's values, which no message may quote.
    pub fn may_hold_secrets(&self) -> bool {
        self.is::<core::Secret>() || self.is::<crate::Work>()
    }
}

/// A Rust type for the objects of a kind, or of a namespaced kind and its cluster-scoped twin.
pub trait Typed:
    kube::Resource<DynamicType = ()>
    + Clone
    + PartialEq
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// True for kinds whose objects are few and read often. Others are decoded on each read.
    const STAYS_DECODED: bool;

    /// The kind, then its cluster-scoped twin if it has one.
    fn kinds() -> &'static [Kind];

    /// The kind that holds the objects of this namespace, or those of none.
    fn kind_in(namespace: &str) -> &'static Kind {
        let kinds = Self::kinds();
        &kinds[if namespace.is_empty() {
            kinds.len() - 1
        } else {
            0
        }]
    }
}

fn kinds_of<T: kube::Resource<DynamicType = ()>>(scope: Scopes) -> Vec<Kind> {
    let (version, name, plural) = (T::api_version(&()), T::kind(&()), T::plural(&()));
    let mut kinds = vec![Kind::new(
        &version,
        &name,
        &plural,
        scope != Scopes::Cluster,
    )];
    if scope == Scopes::Both {
        let (name, plural) = (format!("Cluster{name}"), format!("cluster{plural}"));
        kinds.push(Kind::new(&version, &name, &plural, false));
    }
    kinds
}

#[derive(Clone, Copy, PartialEq)]
enum Scopes {
    Namespaced,
    Cluster,
    Both,
}

macro_rules! typed {
    ($($type:ty: $scopes:ident, stays_decoded = $stays_decoded:literal;)*) => {$(
        impl Typed for $type {
            const STAYS_DECODED: bool = $stays_decoded;

            fn kinds() -> &'static [Kind] {
                static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| kinds_of::<$type>(Scopes::$scopes));
                &KINDS
            }
        }
    )*};
}

typed! {
    crate::Cluster: Cluster, stays_decoded = true;
    crate::ClusterTaintPolicy: Cluster, stays_decoded = true;
    crate::OverridePolicy: Both, stays_decoded = true;
    crate::PropagationPolicy: Both, stays_decoded = true;
    crate::ResourceBinding: Both, stays_decoded = false;
    crate::ResourceInterpreterCustomization: Cluster, stays_decoded = true;
    crate::Work: Namespaced, stays_decoded = false;
    crate::WorkloadRebalancer: Cluster, stays_decoded = false;
    core::ConfigMap: Namespaced, stays_decoded = true;
    core::Event: Namespaced, stays_decoded = false;
    core::Namespace: Cluster, stays_decoded = true;
    core::Secret: Namespaced, stays_decoded = false;
    ControllerRevision: Namespaced, stays_decoded = false;
    CustomResourceDefinition: Cluster, stays_decoded = true;
    Lease: Namespaced, stays_decoded = true;
    PriorityClass: Cluster, stays_decoded = true;
}
