//! An object as the caches hold it: compact JSON behind a parsed header.

use std::any::Any;
use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use flotilla_api::{ObjectId, Uid, digest};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::{fingerprint, tags};
use crate::{Cause, FIELD_MANAGER, Failure, Feed, Kind, Scope, Site, Target, Typed};

pub struct Object {
    kind: Kind,
    /// `namespace/name`, shared with the cache's maps.
    pub(super) key: Arc<str>,
    uid: Uid,
    resource_version: Box<str>,
    generation: i64,
    terminating: bool,
    owned_fields: Option<Box<str>>,
    json: Box<str>,
    /// Changes when anything in [`super::Facet::Spec`] does.
    pub(super) spec_print: u64,
    pub(super) tags: Box<[u64]>,
    /// Tells this object from every other that the process has read.
    serial: usize,
    resident: OnceLock<Decoded>,
}

type Decoded = Arc<dyn Any + Send + Sync>;

const RECENT_SLOTS: usize = 128;
static SERIALS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// An object that has just changed is read by several planners, several times each.
    static RECENT: RefCell<[Option<(usize, Decoded)>; RECENT_SLOTS]> = const { RefCell::new([const { None }; RECENT_SLOTS]) };
}

type Fields<'a> = BTreeMap<Cow<'a, str>, &'a RawValue>;

#[derive(Serialize, Deserialize)]
struct Manager<'a> {
    #[serde(default)]
    manager: Cow<'a, str>,
    #[serde(default)]
    operation: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    subresource: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    time: Option<Cow<'a, str>>,
    #[serde(borrow, default, rename = "fieldsV1", skip_serializing)]
    fields: Option<&'a RawValue>,
}

/// How much of `managedFields`, which is half of most objects, is kept.
#[derive(Clone, Copy, PartialEq)]
enum Managers {
    Whole,
    /// Who wrote, and when.
    Names,
    Dropped,
}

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
        let mut top: Fields = serde_json::from_str(json)?;
        let mut meta: Fields = field(&top, "metadata")?;
        let managers: Vec<Manager> = field(&meta, "managedFields")?;
        let owned_fields = managers
            .iter()
            .find(|m| {
                m.manager == FIELD_MANAGER && m.operation == "Apply" && m.subresource.is_none()
            })
            .and_then(|ours| ours.fields)
            .map(|fields| serde_json::from_str::<Value>(fields.get()))
            .transpose()?
            .map(|fields| digest(&fields).into());
        let names = to_raw_value(&managers)?;
        match keep {
            Managers::Names if !managers.is_empty() => meta.insert("managedFields".into(), &names),
            Managers::Dropped => meta.remove("managedFields"),
            _ => None,
        };

        let (namespace, name): (String, String) =
            (field(&meta, "namespace")?, field(&meta, "name")?);
        let generation = field(&meta, "generation")?;
        let spec_print = fingerprint((
            raw_except(&meta, &["resourceVersion", "managedFields"]),
            raw_except(&top, &["metadata", "status", "apiVersion", "kind"]),
        ));
        // The items of a list of a built-in kind come without these two.
        let (api_version, kind_name) = (
            to_raw_value(kind.api_version())?,
            to_raw_value(kind.name())?,
        );
        let metadata = to_raw_value(&meta)?;
        top.insert("apiVersion".into(), &api_version);
        top.insert("kind".into(), &kind_name);
        top.insert("metadata".into(), &metadata);
        Ok(Self {
            kind: kind.clone(),
            key: format!("{namespace}/{name}").into(),
            uid: field(&meta, "uid")?,
            resource_version: field(&meta, "resourceVersion")?,
            generation,
            terminating: field::<Option<&RawValue>>(&meta, "deletionTimestamp")?.is_some(),
            owned_fields,
            json: serde_json::to_string(&top)?.as_str().into(),
            spec_print,
            tags: Box::default(),
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            resident: OnceLock::new(),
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

    /// A digest of the set of fields that Flotilla owns by server-side apply.
    pub fn owned_fields(&self) -> Option<&str> {
        self.owned_fields.as_deref()
    }

    pub fn json(&self) -> &str {
        &self.json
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
        #[derive(Deserialize)]
        struct Envelope<M> {
            metadata: M,
        }
        self.decode::<Envelope<M>>()
            .map(|envelope| envelope.metadata)
            .unwrap_or_default()
    }

    /// The whole object as loose JSON. Fails for one nested deeper than 128 levels.
    pub fn value(&self) -> Result<Value, Failure> {
        self.decode()
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        serde_json::from_str(&self.json).map_err(|error| undecodable(&self.kind, &error))
    }

    pub fn typed<T: Typed>(&self) -> Result<Arc<T>, Failure> {
        let slot = self.serial % RECENT_SLOTS;
        let recent = || {
            RECENT.with_borrow(|recent| {
                recent[slot]
                    .clone()
                    .filter(|(serial, _)| *serial == self.serial)
            })
        };
        let known = self.resident.get().cloned().or_else(|| Some(recent()?.1));
        if let Some(typed) = known.and_then(|any| any.downcast().ok()) {
            return Ok(typed);
        }
        let typed: Arc<T> = Arc::new(self.decode()?);
        if T::RESIDENT {
            self.resident.get_or_init(|| typed.clone());
        } else {
            RECENT.with_borrow_mut(|recent| recent[slot] = Some((self.serial, typed.clone())));
        }
        Ok(typed)
    }
}

/// Leaves out the content, which may be a Secret's.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.id(), self.resource_version)
    }
}

fn field<'a, T: Default + Deserialize<'a>>(
    fields: &Fields<'a>,
    name: &str,
) -> serde_json::Result<T> {
    let value: Option<Option<T>> = fields
        .get(name)
        .map(|raw| serde_json::from_str(raw.get()))
        .transpose()?;
    Ok(value.flatten().unwrap_or_default())
}

fn raw_except<'a>(fields: &'a Fields<'a>, left_out: &[&str]) -> Vec<(&'a str, &'a str)> {
    let pairs = fields.iter().map(|(name, raw)| (name.as_ref(), raw.get()));
    pairs.filter(|(name, _)| !left_out.contains(name)).collect()
}

/// A CustomResourceDefinition without its schemas, and without the annotations that repeat them.
fn outline(json: &str) -> serde_json::Result<String> {
    let mut top: Fields = serde_json::from_str(json)?;
    let (mut meta, mut spec): (Fields, Fields) = (field(&top, "metadata")?, field(&top, "spec")?);
    let mut versions: Vec<Fields> = field(&spec, "versions")?;
    for version in &mut versions {
        version.remove("schema");
    }
    meta.remove("annotations");
    let versions = to_raw_value(&versions)?;
    spec.insert("versions".into(), &versions);
    let (meta, spec) = (to_raw_value(&meta)?, to_raw_value(&spec)?);
    top.insert("metadata".into(), &meta);
    top.insert("spec".into(), &spec);
    serde_json::to_string(&top)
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
