//! An object as the caches hold it: compact JSON behind a parsed header.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use flotilla_api::{ObjectId, Revision, Uid};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::packing::Text;
use super::recent::{self, Decoded};
use super::tags;
use super::wire::{Managers, Parts, outline};
use crate::{Cause, Failure, Feed, Kind, Scope, Site, Target, Typed};

pub struct Object {
    kind: Kind,
    /// `namespace/name`, shared with the cache's maps.
    pub(super) key: Arc<str>,
    uid: Uid,
    resource_version: Box<str>,
    generation: i64,
    terminating: bool,
    owned_fields: Option<Box<str>>,
    pub(super) json: Text,
    /// Where in the JSON the metadata is.
    metadata: Range<usize>,
    /// Changes when anything in [`super::Facet::Spec`] does.
    pub(super) spec_print: u64,
    pub(super) tags: Box<[u64]>,
    /// Tells this object from every other that the process has read.
    pub(super) serial: usize,
    resident: OnceLock<Decoded>,
    revision: OnceLock<Box<Revision>>,
}

static SERIALS: AtomicUsize = AtomicUsize::new(0);

impl Object {
    /// Reads an object for a cache, without what no planner reads from there.
    pub fn for_cache(feed: &Feed, json: &str) -> Result<Self, Failure> {
        let is_ours = feed.kind.group().ends_with(".karmada.io");
        let managers = match (&feed.site, feed.kind.group(), feed.kind.name()) {
            // Whether a person chose a node port, a node or a storage class shows only in who owns it.
            (Site::Hub, "", "Service" | "Pod" | "PersistentVolumeClaim" | "PersistentVolume") => {
                Managers::Whole
            }
            (Site::Hub, "policy.karmada.io", _) => Managers::Names,
            // So does whether a person wrote a value that is also its CRD's default.
            (Site::Hub, group, _) if !is_ours && may_be_custom(group) => Managers::Whole,
            (Site::Hub, ..) if !is_ours => Managers::Names,
            _ => Managers::Dropped,
        };
        let is_outlined = match feed.scope {
            Scope::Outline => true,
            Scope::Named { .. } => feed.kind == Feed::definitions().kind,
            _ => false,
        };
        let parsed = if is_outlined {
            outline(json).and_then(|json| Self::parse(&feed.kind, &json, managers))
        } else {
            Self::parse(&feed.kind, json, managers)
        };
        let mut object = parsed.map_err(|error| undecodable(&feed.kind, &error))?;
        if feed.site == Site::Hub {
            tags::index(&mut object);
        }
        Ok(object)
    }

    /// Reads an object whole.
    pub fn whole(kind: &Kind, json: &str) -> Result<Self, Failure> {
        Self::parse(kind, json, Managers::Whole).map_err(|error| undecodable(kind, &error))
    }

    fn parse(kind: &Kind, json: &str, keep: Managers) -> serde_json::Result<Self> {
        let parts = Parts::of(json)?;
        let meta = &parts.metadata;
        let (namespace, name): (String, String) = (meta.get("namespace")?, meta.get("name")?);
        let (json, metadata) = parts.join(kind, keep)?;
        Ok(Self {
            kind: kind.clone(),
            key: [namespace, name].join("/").into(),
            uid: meta.get("uid")?,
            resource_version: meta.get("resourceVersion")?,
            generation: meta.get("generation")?,
            terminating: (meta.get::<Option<&RawValue>>("deletionTimestamp")?).is_some(),
            owned_fields: parts.owned_fields()?.map(Into::into),
            json: Text::Plain(json.into()),
            metadata,
            spec_print: parts.spec_print(),
            tags: Box::default(),
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            resident: OnceLock::new(),
            revision: OnceLock::new(),
        })
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        self.key
            .split_once('/')
            .map_or("", |(namespace, _)| namespace)
    }

    pub fn name(&self) -> &str {
        self.key.split_once('/').map_or("", |(_, name)| name)
    }

    pub fn id(&self) -> ObjectId {
        ObjectId::new(
            self.kind.group(),
            self.kind.name(),
            self.namespace(),
            self.name(),
        )
    }

    pub fn target(&self, site: &Site) -> Target {
        Target::new(site.clone(), &self.kind, self.namespace(), self.name())
    }

    pub fn uid(&self) -> &Uid {
        &self.uid
    }

    pub fn resource_version(&self) -> &str {
        &self.resource_version
    }

    /// The resource version as a number, which it is on every server backed by etcd.
    pub fn sequence(&self) -> Option<u64> {
        self.resource_version.parse().ok()
    }

    pub fn generation(&self) -> i64 {
        self.generation
    }

    pub fn is_terminating(&self) -> bool {
        self.terminating
    }

    /// A digest of the set of fields that Flotilla owns.
    pub fn owned_fields(&self) -> Option<&str> {
        self.owned_fields.as_deref()
    }

    pub fn json(&self) -> Cow<'_, str> {
        self.json.get()
    }

    pub fn meta(&self) -> ObjectMeta {
        self.metadata()
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        #[derive(Default, Deserialize)]
        struct Labelled {
            labels: Option<BTreeMap<String, String>>,
        }
        self.metadata::<Labelled>().labels.unwrap_or_default()
    }

    /// The server validates metadata, so it decodes whatever the rest of the object holds.
    fn metadata<M: Default + DeserializeOwned>(&self) -> M {
        serde_json::from_str(&self.json()[self.metadata.clone()]).unwrap_or_default()
    }

    /// The revision of a template. It fails as [`Object::value`] does.
    pub fn revision(&self) -> Result<&Revision, Failure> {
        match self.revision.get() {
            Some(known) => Ok(known),
            None => {
                let revision = Revision::of(&self.value()?);
                Ok(self.revision.get_or_init(|| revision.into()))
            }
        }
    }

    /// The whole object as loose JSON. Fails for one nested deeper than 128 levels.
    pub fn value(&self) -> Result<Value, Failure> {
        self.decode()
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        serde_json::from_str(&self.json()).map_err(|error| undecodable(&self.kind, &error))
    }

    pub fn typed<T: Typed>(&self) -> Result<Arc<T>, Failure> {
        let known = (self.resident.get().cloned()).or_else(|| recent::find(self.serial));
        if let Some(typed) = known.and_then(|any| any.downcast().ok()) {
            return Ok(typed);
        }
        let typed: Arc<T> = Arc::new(self.decode()?);
        if T::RESIDENT {
            self.resident.get_or_init(|| typed.clone());
        } else {
            recent::keep(self.serial, self.json.len(), typed.clone());
        }
        Ok(typed)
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

/// Leaves out the content, which may be a Secret's.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.id(), self.resource_version)
    }
}

/// A decoder's message quotes the value that it tripped on, so only the position is told.
fn undecodable(kind: &Kind, error: &serde_json::Error) -> Failure {
    let message = format!(
        "a {} cannot be decoded, near byte {}",
        kind.name(),
        error.column()
    );
    Failure::new(Cause::Invalid, message)
}
