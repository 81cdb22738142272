//! Where an object lives: the server, the kind and the path.

use std::fmt;
use std::sync::{Arc, LazyLock};

use flotilla_api as api;
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::{coordination::v1::Lease, core::v1 as core, scheduling::v1::PriorityClass};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Cause, Failure};

/// An API server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Site {
    Hub,
    Member(Arc<str>),
}

impl Site {
    pub fn member(cluster: &str) -> Self {
        Self::Member(cluster.into())
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hub => f.write_str("the hub"),
            Self::Member(name) => write!(f, "cluster {name}"),
        }
    }
}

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

    pub fn api_version(&self) -> &str {
        &self.0.api_version
    }

    pub fn group(&self) -> &str {
        api::group_of(&self.0.api_version)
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

    /// Whether `T` is the type of this kind's objects.
    pub fn is<T: Typed>(&self) -> bool {
        T::kinds().contains(self)
    }

    /// The path of the collection, in one namespace or, given none, in all.
    pub(crate) fn path(&self, namespace: &str) -> Result<String, Failure> {
        let mut path = String::from(if self.group().is_empty() {
            "/api"
        } else {
            "/apis"
        });
        for part in self.api_version().split('/') {
            push_segment(&mut path, part)?;
        }
        if self.is_namespaced() && !namespace.is_empty() {
            path.push_str("/namespaces");
            push_segment(&mut path, namespace)?;
        }
        push_segment(&mut path, self.plural())?;
        Ok(path)
    }
}

/// Servers decode a path before they split it, so no escape makes these part of a name.
fn push_segment(path: &mut String, segment: &str) -> Result<(), Failure> {
    if matches!(segment, "" | "." | "..") || segment.contains('/') {
        return Err(Failure::new(
            Cause::Invalid,
            format!("{segment:?} is not a valid name"),
        ));
    }
    path.push('/');
    path.push_str(&escape(segment));
    Ok(())
}

pub(crate) fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED).to_string()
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

    pub fn id(&self) -> api::ObjectId {
        api::ObjectId::new(
            self.kind.group(),
            self.kind.name(),
            &self.namespace,
            &self.name,
        )
    }

    pub(crate) fn path(&self) -> Result<String, Failure> {
        let mut path = self.kind.path(&self.namespace)?;
        push_segment(&mut path, &self.name)?;
        Ok(path)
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
    /// Few objects that are read often stay decoded. The rest are decoded on each read.
    const RESIDENT: bool;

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
    ($($type:ty: $scopes:ident, resident = $resident:literal;)*) => {$(
        impl Typed for $type {
            const RESIDENT: bool = $resident;

            fn kinds() -> &'static [Kind] {
                static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| kinds_of::<$type>(Scopes::$scopes));
                &KINDS
            }
        }
    )*};
}

typed! {
    api::Cluster: Cluster, resident = true;
    api::ClusterTaintPolicy: Cluster, resident = true;
    api::OverridePolicy: Both, resident = true;
    api::PropagationPolicy: Both, resident = true;
    api::ResourceBinding: Both, resident = false;
    api::ResourceInterpreterCustomization: Cluster, resident = true;
    api::Work: Namespaced, resident = false;
    api::WorkloadRebalancer: Cluster, resident = false;
    core::ConfigMap: Namespaced, resident = true;
    core::Event: Namespaced, resident = false;
    core::Namespace: Cluster, resident = true;
    core::Secret: Namespaced, resident = false;
    ControllerRevision: Namespaced, resident = false;
    CustomResourceDefinition: Cluster, resident = true;
    Lease: Namespaced, resident = true;
    PriorityClass: Cluster, resident = true;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(name: &str) -> Result<String, Failure> {
        let roles = Kind::new("rbac.authorization.k8s.io/v1", "Role", "roles", true);
        Target::new(Site::Hub, &roles, "shop", name).path()
    }

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        assert_eq!(
            path("a:b?watch=1#c d").unwrap(),
            "/apis/rbac.authorization.k8s.io/v1/namespaces/shop/roles/a%3Ab%3Fwatch%3D1%23c%20d"
        );
        for name in ["", ".", "..", "a/status"] {
            assert_eq!(path(name).unwrap_err().cause, Cause::Invalid, "{name:?}");
        }
    }

    #[test]
    fn an_object_without_a_namespace_is_of_the_cluster_scoped_twin() {
        let target = Target::hub::<api::ResourceBinding>("", "x");
        assert_eq!(
            target.path().unwrap(),
            "/apis/work.karmada.io/v1alpha2/clusterresourcebindings/x"
        );
    }
}
