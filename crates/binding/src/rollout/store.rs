//! Keeps a template's revisions on the hub, so that a cluster can be rendered at any of them.
//!
//! They are ControllerRevisions in `karmada-system`, whatever the template's namespace. Nothing
//! there is propagated, and no tenant can read it or put words in its mouth. What a Secret was is
//! in a Secret of the same name, which the ControllerRevision owns.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use flotilla_api::names::SYSTEM_NAMESPACE;
use flotilla_api::{ObjectId, ResourceRef, digest, keys};
use flotilla_runtime::{
    Action, Failure, Feed, Object, Propagation, Site, Tag, Unknown, View, Write,
};
use k8s_openapi::ByteString;
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::inputs::Inputs;

const SECRET_TYPE: &str = "flotilla.dev/revision";
const SECRET_KEY: &str = "inputs";

/// The `data` of a ControllerRevision.
#[derive(Serialize, Deserialize)]
struct Record {
    /// `None` if they are in the Secret.
    inputs: Option<Inputs>,
}

pub(super) struct Store<'a> {
    view: View<'a>,
    /// What the names of this template's revisions begin with.
    prefix: String,
    /// By revision.
    kept: BTreeMap<String, Arc<Object>>,
    decoded: RefCell<BTreeMap<String, Option<Rc<Inputs>>>>,
}

impl<'a> Store<'a> {
    pub(super) fn open(owner: &ObjectId, view: View<'a>) -> Result<Self, Unknown> {
        let feed = Feed::within::<ControllerRevision>(SYSTEM_NAMESPACE);
        let prefix = digest(&[&owner.group, &owner.kind, &owner.namespace, &owner.name]) + "-";
        let found = view.objects_tagged(&feed, Tag::Template(owner))?;
        let by_revision = |object: Arc<Object>| {
            let revision = object.name().strip_prefix(&prefix)?.to_owned();
            Some((revision, object))
        };
        let kept = found.into_iter().filter_map(by_revision).collect();
        Ok(Self {
            view,
            prefix,
            kept,
            decoded: RefCell::default(),
        })
    }

    /// `None` for a revision that is not kept, or that someone has spoilt.
    pub(super) fn get(&self, revision: &str) -> Result<Option<Rc<Inputs>>, Unknown> {
        if let Some(known) = self.decoded.borrow().get(revision) {
            return Ok(known.clone());
        }
        #[derive(Deserialize)]
        struct Stored {
            data: Record,
        }
        let stored = (self.kept.get(revision)).and_then(|object| object.decode::<Stored>().ok());
        let inputs = match stored.map(|stored| stored.data.inputs) {
            Some(None) => self.secret(revision)?.and_then(|secret| {
                serde_json::from_slice(&secret.data.as_ref()?.get(SECRET_KEY)?.0).ok()
            }),
            found => found.flatten(),
        };
        let inputs = inputs.map(Rc::new);
        (self.decoded.borrow_mut()).insert(revision.to_owned(), inputs.clone());
        Ok(inputs)
    }

    /// Orders revisions by when they were first kept.
    pub(super) fn kept_at(&self, revision: &str) -> Option<u64> {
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

    /// The next write towards keeping `inputs` for `owner`. `None` once they are kept.
    pub(super) fn keep(
        &self,
        inputs: &Inputs,
        owner: &ResourceRef,
    ) -> Result<Option<Write>, Unknown> {
        let mut metadata = ObjectMeta {
            namespace: Some(SYSTEM_NAMESPACE.to_owned()),
            name: Some(self.name(&inputs.revision)),
            ..ObjectMeta::default()
        };
        let Some(record) = self.kept.get(&inputs.revision) else {
            let kept_for = (keys::KEPT_FOR.to_owned(), json!(owner).to_string());
            metadata.annotations = Some([kept_for].into());
            let inputs = (!inputs.is_secret()).then(|| inputs.clone());
            return Ok(Some(Write::create(&ControllerRevision {
                metadata,
                data: Some(RawExtension(json!(Record { inputs }))),
                ..ControllerRevision::default()
            })));
        };
        if !inputs.is_secret() || self.secret(&inputs.revision)?.is_some() {
            return Ok(None);
        }
        metadata.owner_references = Some(vec![OwnerReference {
            api_version: record.kind().api_version().to_owned(),
            kind: record.kind().name().to_owned(),
            name: record.name().to_owned(),
            uid: record.uid().to_string(),
            ..OwnerReference::default()
        }]);
        let content = ByteString(json!(inputs).to_string().into_bytes());
        Ok(Some(Write::create(&Secret {
            metadata,
            type_: Some(SECRET_TYPE.to_owned()),
            immutable: Some(true),
            data: Some([(SECRET_KEY.to_owned(), content)].into()),
            ..Secret::default()
        })))
    }

    /// Why the hub has just turned one of these writes down, if that will not pass by itself.
    pub(super) fn refusal(&self, writes: &[Write]) -> Option<&'a Failure> {
        let tried = self.view.outcomes().iter();
        tried
            .filter(|tried| {
                writes
                    .iter()
                    .any(|write| write.target == tried.write.target)
            })
            .filter_map(|tried| tried.result.as_ref().err())
            .find(|failure| !failure.is_routine())
    }

    /// Deletes all but these revisions and those of their dependencies.
    pub(super) fn delete_all_but(&self, wanted: &[Rc<Inputs>]) -> Vec<Write> {
        let is_wanted = |revision: &String| {
            wanted.iter().any(|inputs| {
                inputs.revision == *revision
                    || inputs.pins.iter().any(|pin| pin.revision == *revision)
            })
        };
        let delete = |object: &Arc<Object>| {
            let action = Action::Delete {
                uid: object.uid().clone(),
                resource_version: None,
                propagation: Propagation::Background,
            };
            Write::new(object.target(&Site::Hub), action)
        };
        let unwanted = self
            .kept
            .iter()
            .filter(|(revision, _)| !is_wanted(revision));
        unwanted.map(|(_, object)| delete(object)).collect()
    }
}
