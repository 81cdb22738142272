//! An object from a server: compact JSON behind a parsed header, decoded on demand.

mod fields;
mod outline;
mod packing;
mod parts;
mod recent;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once, OnceLock};

use flotilla_api::{ObjectId, ObjectMeta, Revision, Uid};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::packing::Packer;
use self::packing::Text;
pub(crate) use self::parts::Managers;
use self::parts::Parts;
use self::recent::Decoded;
use crate::{Cause, Failure, Kind, Site, Target, Typed};

/// The objects that a read found.
pub type Answer = Result<Vec<Arc<Object>>, Failure>;

pub struct Object {
    kind: Kind,
    key: Arc<str>,
    uid: Uid,
    resource_version: Box<str>,
    generation: i64,
    terminating: bool,
    owned_fields: Option<Box<str>>,
    json: Text,
    /// Where in the JSON the metadata is.
    metadata: Range<usize>,
    spec_fingerprint: u64,
    /// Tells this object from every other that the process has read.
    serial: usize,
    /// Only for a type that stays decoded.
    decoded: OnceLock<Decoded>,
    revision: OnceLock<Box<Revision>>,
    warning: Once,
}

static SERIALS: AtomicUsize = AtomicUsize::new(0);

impl Object {
    /// Reads an object whole.
    pub fn whole(kind: &Kind, json: &str) -> Result<Self, Failure> {
        Self::trimmed(kind, json, Managers::Whole)
    }

    pub(crate) fn trimmed(kind: &Kind, json: &str, keep: Managers) -> Result<Self, Failure> {
        Self::parse(kind, json, keep).map_err(|error| undecodable(kind, &error))
    }

    /// Reads a CustomResourceDefinition without its schemas.
    pub(crate) fn outlined(kind: &Kind, json: &str, keep: Managers) -> Result<Self, Failure> {
        let json = outline::outline(json).map_err(|error| undecodable(kind, &error))?;
        Self::trimmed(kind, &json, keep)
    }

    /// Reads the answer to a request for `target`. Any other object is a failure.
    pub(crate) fn answering(target: &Target, body: &[u8]) -> Result<Arc<Self>, Failure> {
        let text = str::from_utf8(body).ok();
        let object = text.and_then(|text| Self::whole(&target.kind, text).ok());
        let is_it = |it: &Self| it.name() == target.name && it.namespace() == target.namespace;
        let object = object.filter(is_it);
        object.map(Arc::new).ok_or_else(Failure::garbled)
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
            spec_fingerprint: parts.spec_fingerprint(),
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            decoded: OnceLock::new(),
            revision: OnceLock::new(),
            warning: Once::new(),
        })
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// `namespace/name`.
    pub fn key(&self) -> &Arc<str> {
        &self.key
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        self.key.split_once('/').unwrap_or_default().0
    }

    pub fn name(&self) -> &str {
        self.key.split_once('/').unwrap_or_default().1
    }

    pub fn id(&self) -> ObjectId {
        self.kind.id(self.namespace(), self.name())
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

    /// Changes with everything but the status, the resource version and the managed fields.
    pub fn spec_fingerprint(&self) -> u64 {
        self.spec_fingerprint
    }

    /// Compresses it, for keeping in a cache.
    pub fn pack(&mut self, packer: &mut Packer) {
        packer.pack(&mut self.json);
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
        if let Some(known) = self.revision.get() {
            return Ok(known);
        }
        let revision = Revision::of(&self.value()?);
        Ok(self.revision.get_or_init(|| revision.into()))
    }

    /// The whole object as loose JSON. Fails for one nested deeper than 128 levels.
    pub fn value(&self) -> Result<Value, Failure> {
        self.decode()
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        serde_json::from_str(&self.json()).map_err(|error| undecodable(&self.kind, &error))
    }

    pub fn typed<T: Typed>(&self) -> Result<Arc<T>, Failure> {
        let known = (self.decoded.get().cloned()).or_else(|| recent::find(self.serial));
        if let Some(typed) = known.and_then(|any| any.downcast().ok()) {
            return Ok(typed);
        }
        let typed: Arc<T> = Arc::new(self.decode()?);
        if T::STAYS_DECODED {
            self.decoded.get_or_init(|| typed.clone());
        } else {
            recent::keep(self.serial, self.json.len(), typed.clone());
        }
        Ok(typed)
    }

    /// `None` if it is of another kind, or does not decode. That is logged once.
    pub fn of_type<T: Typed>(&self) -> Option<Arc<T>> {
        let warn = |failure: &Failure| {
            (self.warning).call_once(|| tracing::warn!("ignoring {}: {failure}", self.id()));
        };
        let typed = self.kind.is::<T>().then(|| self.typed())?;
        typed.inspect_err(warn).ok()
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        recent::forget(self.serial);
    }
}

/// Leaves out the content, which may be a Secret's.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.id(), self.resource_version)
    }
}

/// A decoder's message quotes the value that it tripped on, so only the position is told.
fn undecodable(kind: &Kind, error: &serde_json::Error) -> Failure {
    let (kind, byte) = (kind.name(), error.column());
    let message = format!("a {kind} cannot be decoded, near byte {byte}");
    Failure::new(Cause::Invalid, message)
}
