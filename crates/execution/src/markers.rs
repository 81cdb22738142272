//! The labels and annotations that say whose a copy is and what it was written from.

use displaydoc::Display;
use flotilla_api::{Claim, ObjectMeta, Released, Uid, Work, digest_of_json, keys};
use flotilla_lookup::Hub;
use flotilla_runtime::{Object, Site, Write};
use serde_json::{Map, Value};

/// Names the Work that last wrote a copy, as `uid/generation/creation time`.
#[derive(Clone, Debug, PartialEq, Display)]
#[displaydoc("{work}/{generation}/{created}")]
pub(crate) struct Stamp {
    pub(crate) work: Uid,
    generation: i64,
    created: i64,
}

impl Stamp {
    pub(crate) fn of(work: &Work) -> Self {
        let meta = &work.metadata;
        Self {
            work: Uid(meta.uid.clone().unwrap_or_default()),
            generation: meta.generation.unwrap_or_default(),
            created: meta
                .creation_timestamp
                .as_ref()
                .map_or(0, |time| time.0.as_second()),
        }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('/');
        let work = parts.next()?.into();
        Some(Self {
            work,
            generation: parts.next()?.parse().ok()?,
            created: parts.next()?.parse().ok()?,
        })
    }

    pub(crate) fn is_ahead_of(&self, other: &Self) -> bool {
        if self.work == other.work {
            self.generation > other.generation
        } else {
            self.created > other.created
        }
    }
}

/// The markers of an object in a member.
pub(crate) struct Markers(ObjectMeta);

impl Markers {
    pub(crate) fn of(object: &Object) -> Self {
        Self(object.meta())
    }

    pub(crate) fn get(&self, annotation: &str) -> Option<&str> {
        annotation_of(&self.0, annotation)
    }

    pub(crate) fn stamp(&self) -> Option<Stamp> {
        Stamp::parse(self.get(keys::WORK_STAMP)?)
    }

    pub(crate) fn names_hub(&self, hub: &Hub) -> bool {
        self.get(keys::HUB) == Some(&hub.id)
    }

    pub(crate) fn is_written_by(&self, work: &Work) -> bool {
        self.stamp()
            .is_some_and(|stamp| stamp.work == Stamp::of(work).work)
    }

    /// Whether this very Work wrote this very manifest.
    pub(crate) fn is_from(&self, hub: &Hub, work: &Work, manifest: &Value) -> bool {
        self.names_hub(hub)
            && self.is_written_by(work)
            && self.get(keys::MANIFEST_HASH) == Some(&digest_of_json(manifest))
    }

    /// The mark of an object that this hub released, and that no hub has had since.
    pub(crate) fn released_by(&self, hub: &Hub) -> Option<Released> {
        Released::read(&self.0, &hub.id).filter(|_| self.get(keys::HUB).is_none())
    }

    /// Whether Karmada left it here for a Work of this name.
    pub(crate) fn is_karmadas_copy_for(&self, work: &Work) -> bool {
        let is_managed = self
            .0
            .labels
            .as_ref()
            .is_some_and(|labels| labels.contains_key(keys::MANAGED));
        is_managed && self.get(keys::WORK_NAME) == work.metadata.name.as_deref()
    }
}

pub(crate) fn annotation_of<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.annotations.as_ref()?.get(key).map(String::as_str)
}

/// Adds the markers to `body`, which is `manifest` with whatever the member retains.
pub(crate) fn mark(
    body: &mut Value,
    manifest: &Value,
    hub: &Hub,
    work: &Work,
    created_by_us: bool,
) {
    let meta = &work.metadata;
    let id = meta.labels.as_ref().and_then(|it| it.get(keys::WORK_ID));
    let labels = [
        (keys::MANAGED, Some("true".to_owned())),
        (keys::WORK_ID, id.or(meta.uid.as_ref()).cloned()),
    ];
    let annotations = [
        (keys::HUB, Some(hub.id.clone())),
        (keys::WORK_NAMESPACE, meta.namespace.clone()),
        (keys::WORK_NAME, meta.name.clone()),
        (keys::WORK_STAMP, Some(Stamp::of(work).to_string())),
        (keys::MANIFEST_HASH, Some(digest_of_json(manifest))),
        (keys::CREATED, created_by_us.then(|| "true".to_owned())),
    ];
    for (field, markers) in [("labels", &labels[..]), ("annotations", &annotations[..])] {
        let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) else {
            return;
        };
        let mut map = match metadata.remove(field) {
            Some(Value::Object(map)) => map,
            _ => Map::new(),
        };
        for (key, value) in markers {
            map.extend(value.clone().map(|it| ((*key).to_owned(), it.into())));
        }
        metadata.insert(field.to_owned(), map.into());
    }
}

/// Sets an annotation of a body that is marked already.
pub(crate) fn annotate(body: &mut Value, key: &str, value: Option<&str>) {
    if let Some(Value::Object(annotations)) = body.pointer_mut("/metadata/annotations") {
        annotations.extend(value.map(|value| (key.to_owned(), value.into())));
    }
}

/// Removes every marker from a copy and leaves it running.
pub fn release(site: &Site, copy: &Object) -> Option<Write> {
    let before = copy.meta();
    Write::metadata(site, copy, &before, &unmarked(&before))
}

/// Like [`release`], and leaves one label by which this hub may take the copy back.
pub fn release_for_now(site: &Site, copy: &Object, hub_id: &str) -> Option<Write> {
    let before = copy.meta();
    let created = annotation_of(&before, keys::CREATED).is_some();
    let mut after = unmarked(&before);
    Released { created }.write(&mut after, hub_id);
    Write::metadata(site, copy, &before, &after)
}

/// Makes an object that this hub released its copy again. An apply could not remove the label.
pub(crate) fn take_back(
    site: &Site,
    object: &Object,
    markers: &Markers,
    hub: &Hub,
) -> Option<Write> {
    let Released { created } = markers.released_by(hub)?;
    let mut after = markers.0.clone();
    after.labels.as_mut()?.remove(keys::RELEASED);
    let annotations = after.annotations.get_or_insert_default();
    annotations.insert(keys::HUB.to_owned(), hub.id.clone());
    annotations.extend(created.then(|| (keys::CREATED.to_owned(), "true".to_owned())));
    let target = object.target(site);
    let why = format!("took back {target}, which this hub had released");
    Some(Write::metadata(site, object, &markers.0, &after)?.because(why))
}

fn unmarked(copy: &ObjectMeta) -> ObjectMeta {
    let mut after = copy.clone();
    Claim::erase(&mut after);
    // An absent map would take with it what another writer adds meanwhile.
    let labels = after.labels.get_or_insert_default();
    labels.retain(|key, _| !keys::COPY_LABELS.contains(&key.as_str()));
    let is_marker =
        |key: &str| keys::COPY_ANNOTATIONS.contains(&key) || key == keys::CONFLICT_RESOLUTION;
    let annotations = after.annotations.get_or_insert_default();
    annotations.retain(|key, _| !is_marker(key));
    after
}
