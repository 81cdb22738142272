//! What runs in the members, as far as the hub's Works tell.

use std::collections::BTreeMap;
use std::rc::Rc;

use flotilla_api::{ObjectId, Share, Work, keys};
use flotilla_runtime::{Kind, Typed};
use serde_json::Value;

/// One object in one cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) cluster: String,
    pub(crate) object: ObjectId,
}

#[derive(Clone)]
pub(crate) struct Copy {
    pub(crate) manifest: Rc<Value>,
    pub(crate) share: Option<Share>,
    /// The replicas that it runs in place of those that the hub asks for.
    pub(crate) autoscaled: Option<i32>,
    /// `None` for the manifest of a person's own Work.
    pub(crate) template: Option<ObjectId>,
    pub(crate) is_overridden: bool,
    /// JSON pointers to the fields that are left to the member.
    ignored: Vec<String>,
    /// The member runs an earlier manifest than this one, which the hub no longer has.
    pub(crate) is_outdated: bool,
}

pub(crate) type Copies = BTreeMap<Place, Copy>;

impl Copy {
    /// `None` unless it is a workload. An override may set other replicas than the share.
    pub(crate) fn replicas(&self) -> Option<i32> {
        let written = self.manifest["spec"]["replicas"].as_i64();
        let written = written.and_then(|count| count.try_into().ok());
        let share = self.share?.replicas;
        Some(self.autoscaled.or(written).unwrap_or(share))
    }

    /// This copy as it turns out where another already runs, whose ignored fields stay.
    pub(crate) fn written_over(&self, running: Option<&Self>) -> Self {
        let mut copy = self.clone();
        if let Some(running) = running {
            for pointer in &self.ignored {
                keep(Rc::make_mut(&mut copy.manifest), &running.manifest, pointer);
            }
        }
        copy
    }
}

/// Gives a manifest the value that runs at `pointer`, if both have the field that encloses it.
fn keep(manifest: &mut Value, running: &Value, pointer: &str) -> Option<()> {
    let (parent, name) = pointer.rsplit_once('/')?;
    running.pointer(parent)?;
    let name = name.replace("~1", "/").replace("~0", "~");
    match (manifest.pointer_mut(parent)?, running.pointer(pointer)) {
        (Value::Object(fields), Some(kept)) => drop(fields.insert(name, kept.clone())),
        (Value::Object(fields), None) => drop(fields.remove(&name)),
        (list, kept) => *list.get_mut(name.parse::<usize>().ok()?)? = kept?.clone(),
    }
    Some(())
}

pub(crate) fn works() -> &'static Kind {
    &Work::kinds()[0]
}

/// One for each manifest, in their order.
pub(crate) fn places_of(work: &Work) -> impl Iterator<Item = Place> {
    work.spec.workload.manifests.iter().map(|manifest| Place {
        cluster: work.cluster().unwrap_or_default().to_owned(),
        object: ObjectId::of_manifest(manifest),
    })
}

pub(crate) fn copies_of(work: &Work) -> Vec<(Place, Copy)> {
    let mut annotations = work.metadata.annotations.iter().flatten();
    let is_overridden = annotations
        .any(|(key, _)| key == keys::APPLIED_OVERRIDES || key == keys::APPLIED_CLUSTER_OVERRIDES);
    let template = work.origin().map(|origin| origin.template.id());
    let copy = |manifest: &Value| Copy {
        manifest: Rc::new(manifest.clone()),
        share: work.origin().and_then(|origin| origin.share),
        autoscaled: None,
        template: template.clone(),
        is_overridden,
        ignored: (work.origin().map(|origin| origin.ignore_fields.clone())).unwrap_or_default(),
        is_outdated: false,
    };
    let copies = work.spec.workload.manifests.iter().map(copy);
    places_of(work).zip(copies).collect()
}
