//! Keeps a template's revisions on the hub, so that a cluster can be rendered at any of them.
//!
//! They are ControllerRevisions in `karmada-system`, whatever the template's namespace. Nothing
//! there is propagated, and no tenant can read or write it. A revision of a Secret has its content
//! in a Secret of the same name, which the ControllerRevision owns.
//!
//! The rollout's [`Record`] is one more ControllerRevision. Since the data of one cannot be changed,
//! each state of the record is created under the next number, and the earlier ones are then deleted.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use flotilla_api::names::SYSTEM_NAMESPACE;
use flotilla_api::{ObjectId, ResourceRef, digest, keys, packing};
use flotilla_lookup as lookup;
use flotilla_runtime::{Action, Failure, Feed, Object, Outcome, Site, Unknown, View, Write};
use k8s_openapi::ByteString;
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::inputs::Inputs;
use super::record::Record;

const SECRET_TYPE: &str = "flotilla.dev/revision";
const SECRET_KEY: &str = "inputs";
const RECORD: &str = "record-";

#[derive(Deserialize)]
struct Stored<T> {
    data: T,
}

/// The `data` of a revision.
#[derive(Serialize, Deserialize)]
struct Content {
    /// `None` if they are in the Secret.
    inputs: Option<Inputs>,
}

pub struct Store<'a> {
    view: View<'a>,
    /// What the names of this template's revisions begin with.
    prefix: String,
    /// By revision.
    kept: BTreeMap<String, Arc<Object>>,
    decoded: RefCell<BTreeMap<String, Option<Rc<Inputs>>>>,
    /// The states of the record, by number.
    records: BTreeMap<u64, Arc<Object>>,
    /// The last of them.
    pub record: Option<Record>,
}

impl<'a> Store<'a> {
    pub fn open(owner: &ObjectId, view: View<'a>) -> Result<Self, Unknown> {
        let feed = Feed::within::<ControllerRevision>(SYSTEM_NAMESPACE);
        let prefix = digest(&[&owner.group, &owner.kind, &owner.namespace, &owner.name]) + "-";
        let found = view.objects_by_index(&feed, lookup::OfTemplate(owner))?;
        let (mut kept, mut records) = (BTreeMap::new(), BTreeMap::new());
        for object in found {
            let Some(name) = object.name().strip_prefix(&prefix).map(str::to_owned) else {
                continue;
            };
            match name.strip_prefix(RECORD).and_then(|it| it.parse().ok()) {
                Some(number) => records.insert(number, object),
                None => kept.insert(name, object),
            };
        }
        let last = records.values().next_back();
        let record = last.and_then(|it| it.decode::<Stored<Record>>().ok());
        Ok(Self {
            view,
            prefix,
            kept,
            decoded: RefCell::default(),
            records,
            record: record.map(|stored| stored.data),
        })
    }

    /// `None` for a revision that is not kept, or that cannot be decoded.
    pub fn get(&self, revision: &str) -> Result<Option<Rc<Inputs>>, Unknown> {
        if let Some(known) = self.decoded.borrow().get(revision) {
            return Ok(known.clone());
        }
        let stored =
            (self.kept.get(revision)).and_then(|object| object.decode::<Stored<Content>>().ok());
        let inputs = match stored.map(|stored| stored.data.inputs) {
            Some(None) => self.secret(revision)?.and_then(|secret| {
                let stored = &secret.data.as_ref()?.get(SECRET_KEY)?.0;
                serde_json::from_slice(packing::gunzip(stored).as_ref().unwrap_or(stored)).ok()
            }),
            found => found.flatten(),
        };
        let inputs = inputs.map(Rc::new);
        (self.decoded.borrow_mut()).insert(revision.to_owned(), inputs.clone());
        Ok(inputs)
    }

    /// Orders revisions by when they were first kept.
    pub fn kept_at(&self, revision: &str) -> Option<u64> {
        self.kept.get(revision)?.sequence()
    }

    fn secret(&self, revision: &str) -> Result<Option<Arc<Secret>>, Unknown> {
        let feed = Feed::within::<Secret>(SYSTEM_NAMESPACE);
        let found = (self.view).object(&feed, SYSTEM_NAMESPACE, &self.name(revision))?;
        Ok(found.and_then(|object| object.typed().ok()))
    }

    fn name(&self, revision: &str) -> String {
        format!("{}{revision}", self.prefix)
    }

    fn create(&self, name: &str, data: &impl Serialize, owner: &ResourceRef) -> Write {
        let owner = ResourceRef {
            uid: Default::default(),
            resource_version: String::new(),
            ..owner.clone()
        };
        let kept_for = (keys::KEPT_FOR.to_owned(), json!(owner).to_string());
        Write::create(&ControllerRevision {
            metadata: ObjectMeta {
                annotations: Some([kept_for].into()),
                ..self.metadata(name)
            },
            data: Some(RawExtension(json!(data))),
            ..ControllerRevision::default()
        })
    }

    fn metadata(&self, name: &str) -> ObjectMeta {
        ObjectMeta {
            namespace: Some(SYSTEM_NAMESPACE.to_owned()),
            name: Some(self.name(name)),
            ..ObjectMeta::default()
        }
    }

    /// `None` if this is the record already.
    pub fn save(&self, record: &Record) -> Option<Write> {
        let last = self.records.keys().next_back();
        let name = format!("{RECORD}{}", last.map_or(1, |it| it.saturating_add(1)));
        (self.record.as_ref() != Some(record)).then(|| self.create(&name, record, &record.template))
    }

    /// The next write towards keeping `inputs` for `owner`. `None` once they are kept.
    pub fn keep(&self, inputs: &Inputs, owner: &ResourceRef) -> Result<Option<Write>, Unknown> {
        let Some(record) = self.kept.get(&inputs.revision) else {
            let content = Content {
                inputs: (!inputs.is_secret()).then(|| inputs.clone()),
            };
            return Ok(Some(self.create(&inputs.revision, &content, owner)));
        };
        if !inputs.is_secret() || self.secret(&inputs.revision)?.is_some() {
            return Ok(None);
        }
        let mut metadata = self.metadata(&inputs.revision);
        metadata.owner_references = Some(vec![OwnerReference {
            api_version: record.kind().api_version().to_owned(),
            kind: record.kind().name().to_owned(),
            name: record.name().to_owned(),
            uid: record.uid().to_string(),
            ..OwnerReference::default()
        }]);
        let content = ByteString(packing::gzip(json!(inputs).to_string().as_bytes()));
        Ok(Some(Write::create(&Secret {
            metadata,
            type_: Some(SECRET_TYPE.to_owned()),
            immutable: Some(true),
            data: Some([(SECRET_KEY.to_owned(), content)].into()),
            ..Secret::default()
        })))
    }

    /// Why the hub has just turned one of these writes down, if that will not pass by itself.
    pub fn refusal(&self, writes: &[Write]) -> Option<&'a Failure> {
        let is_one = |it: &&Outcome| writes.iter().any(|write| write.target == it.write.target);
        let tried = self.view.outcomes().iter().filter(is_one);
        (tried.filter_map(|it| it.result.as_ref().err())).find(|failure| !failure.is_routine())
    }

    pub fn has_record(&self) -> bool {
        !self.records.is_empty()
    }

    /// The next deletions. The last state of the record goes last, or an earlier one would count again.
    pub fn delete_all(&self) -> Vec<Write> {
        let mut writes = self.delete_all_but(&[]);
        if self.records.len() == 1 {
            writes.extend(self.records.values().map(delete));
        }
        writes
    }

    /// Deletes all but the record, these revisions and those of their dependencies.
    pub fn delete_all_but(&self, wanted: &[Rc<Inputs>]) -> Vec<Write> {
        let pinned = wanted.iter().flat_map(|it| &it.pins).map(|it| &it.revision);
        let wanted = BTreeSet::from_iter(wanted.iter().map(|it| &it.revision).chain(pinned));
        let unwanted = (self.kept.iter()).filter(|(revision, _)| !wanted.contains(revision));
        let outdated = self.records.values().rev().skip(1);
        let all = unwanted.map(|(_, object)| object).chain(outdated);
        all.map(delete).collect()
    }
}

fn delete(object: &Arc<Object>) -> Write {
    let action = Action::delete(object.uid().clone(), None);
    Write::new(object.target(&Site::Hub), action)
}
