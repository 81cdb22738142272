//! The facts about the hub that every controller looks up in the same way.

use std::sync::Arc;

use flotilla_api::{
    Definition, KindRules, ObjectId, ResourceBinding, ResourceInterpreterCustomization, ScalePaths,
    Uid, Work, group_of, install,
};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use crate::{
    Cause, Failure, Feed, Kind, Live, Object, Read, Site, Tag, Target, Typed, Unknown, View,
};

/// Who this hub is.
#[derive(Clone, Debug, PartialEq)]
pub struct Hub {
    /// Names the hub on its copies. It survives a restore.
    pub id: String,
    /// The UID of `kube-system`. It changes when objects are restored into a new API server.
    /// Empty in an agent, which may not read it and decides nothing by it.
    pub api_server_uid: Uid,
    /// Whether writes to members are stopped.
    pub paused: bool,
}

impl Hub {
    /// The namespace and name of the ConfigMap that holds the keys below.
    pub const NAMESPACE: &str = "karmada-system";
    pub const NAME: &str = "flotilla-hub";
    pub const ID_KEY: &str = "id";
    pub const PAUSED_KEY: &str = "paused";
    /// The UID of `kube-system` in the API server that last held the ConfigMap.
    pub const API_SERVER_KEY: &str = "apiServer";
}

/// What the cache holds under a template's name.
#[derive(Clone, Debug)]
pub enum Template {
    Present(Arc<Object>),
    Absent,
    /// The hub does not serve the kind, which says nothing about the object.
    KindMissing,
}

impl Template {
    pub fn present(self) -> Option<Arc<Object>> {
        match self {
            Self::Present(object) => Some(object),
            Self::Absent | Self::KindMissing => None,
        }
    }
}

impl View<'_> {
    pub fn hub(self) -> Result<Hub, Unknown> {
        let settings = self.object(
            &Feed::within::<ConfigMap>(Hub::NAMESPACE),
            Hub::NAMESPACE,
            Hub::NAME,
        )?;
        let settings = settings
            .map(|object| object.typed::<ConfigMap>())
            .transpose()?;
        let setting = |key| settings.as_ref()?.data.as_ref()?.get(key);
        let system = match self.agent() {
            Some(_) => Some(Uid::default()),
            None => self
                .spec()
                .object(&Feed::hub(Namespace::kind_in("")), "", "kube-system")?
                .map(|system| system.uid().clone()),
        };
        let (Some(id), Some(api_server_uid)) = (setting(Hub::ID_KEY), system) else {
            let message = "the hub has no ID in ConfigMap karmada-system/flotilla-hub: run `flotilla init --hub-id ID` with the ID that its copies carry";
            return Err(Failure::new(Cause::Other, message).into());
        };
        let has_moved = self.agent().is_none()
            && setting(Hub::API_SERVER_KEY).is_some_and(|uid| uid != api_server_uid.as_str());
        let paused = has_moved || setting(Hub::PAUSED_KEY).is_some_and(|value| value == "true");
        Ok(Hub {
            id: id.clone(),
            api_server_uid,
            paused,
        })
    }

    /// A user's object, in the version that its binding names. Starts the watch on its kind.
    pub fn template(self, id: &ObjectId) -> Result<Template, Unknown> {
        self.template_of_kind(id, self.bound_kind(id)?)
    }

    /// The same in the version that [`View::hub_kind_as`] gives.
    pub fn template_as(self, id: &ObjectId, api_version: &str) -> Result<Template, Unknown> {
        self.template_of_kind(id, self.hub_kind_as(&id.group, &id.kind, api_version)?)
    }

    fn template_of_kind(self, id: &ObjectId, kind: Option<Kind>) -> Result<Template, Unknown> {
        let Some(kind) = kind else {
            return Ok(Template::KindMissing);
        };
        match self.object(&Feed::hub(&kind), &id.namespace, &id.name) {
            Ok(found) => Ok(found.map_or(Template::Absent, Template::Present)),
            Err(Unknown::Failed(failure)) if failure.cause == Cause::KindMissing => {
                Ok(Template::KindMissing)
            }
            Err(unknown) => Err(unknown),
        }
    }

    /// The bindings that name a template. The first, the oldest, is the one that counts.
    pub fn bindings(self, template: &ObjectId) -> Result<Vec<Arc<ResourceBinding>>, Unknown> {
        let feed = Feed::hub(ResourceBinding::kind_in(&template.namespace));
        let found = self.objects_tagged(&feed, Tag::Template(template))?;
        let mut bindings: Vec<Arc<ResourceBinding>> = found
            .iter()
            .map(|object| object.typed())
            .collect::<Result<_, _>>()?;
        bindings.sort_by_key(|binding| binding.metadata.creation_timestamp.clone());
        Ok(bindings)
    }

    /// The Works that Flotilla built from a template, in the order of their clusters' namespaces.
    pub fn works(self, template: &ObjectId) -> Result<Vec<Arc<Work>>, Unknown> {
        self.tagged(Tag::Template(template))
    }

    /// The scripts and the definition that say what one version of a kind means.
    pub fn rules(self, api_version: &str, kind: &str) -> Result<KindRules, Unknown> {
        let tag = Tag::Defines {
            group: group_of(api_version),
            kind,
        };
        let mut scripts = self
            .spec()
            .tagged::<ResourceInterpreterCustomization>(tag)?;
        scripts.retain(|script| script.spec.target.api_version == api_version);
        let outline = match self.agent() {
            Some(cluster) => self.definition_in(Site::member(cluster), api_version, kind)?,
            None => self.spec().objects_tagged(&Feed::definitions(), tag)?.pop(),
        };
        let definition = outline
            .map(|object| definition(&object, api_version))
            .transpose()?;
        Ok(KindRules {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            scripts,
            definition,
        })
    }

    /// An agent may not read users' CRDs on the hub. Its member has them too, or takes no copy.
    fn definition_in(
        self,
        site: Site,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<Arc<Object>>, Unknown> {
        let Some(kind) = self.served(&site, api_version, kind)? else {
            return Ok(None);
        };
        let feed = Feed {
            site,
            ..Feed::definitions()
        };
        let name = format!("{}.{}", kind.plural(), kind.group());
        self.spec().object(&feed, "", &name)
    }

    /// Whether the cache shows all of Flotilla's CRDs, and none terminating.
    pub fn is_installed(self) -> Result<bool, Unknown> {
        if self.agent().is_some() {
            return is_each_there(|name| {
                let feed = Feed::named::<CustomResourceDefinition>("", name);
                self.spec().object(&feed, "", name)
            });
        }
        let ours = (self.spec()).objects_tagged(&Feed::definitions(), Tag::Installed)?;
        Ok(ours.len() == install::CRD_NAMES.len() && !ours.iter().any(|it| it.is_terminating()))
    }

    /// The same by a live read, for a removal or a change that a CRD's deletion could have caused.
    pub fn is_installed_live(self) -> Result<bool, Unknown> {
        if self.agent().is_some() {
            return is_each_there(|name| {
                match self.live(&Target::hub::<CustomResourceDefinition>("", name))? {
                    Live::Found(crd) => Ok(Some(crd)),
                    Live::Absent | Live::KindMissing => Ok(None),
                }
            });
        }
        let kind = CustomResourceDefinition::kind_in("").clone();
        let found = self.answer(Read::List {
            site: Site::Hub,
            kind,
            namespace: String::new(),
        })?;
        Ok(are_all_there(&found))
    }
}

/// An agent may read CRDs only by name. All are asked for before any answer is awaited.
fn is_each_there(
    read: impl Fn(&str) -> Result<Option<Arc<Object>>, Unknown>,
) -> Result<bool, Unknown> {
    let mut found = Vec::new();
    for answer in install::CRD_NAMES.map(read) {
        found.extend(answer?);
    }
    Ok(are_all_there(&found))
}

fn are_all_there(definitions: &[Arc<Object>]) -> bool {
    let is_there = |name: &&str| {
        definitions
            .iter()
            .any(|crd| crd.name() == *name && !crd.is_terminating())
    };
    install::CRD_NAMES.iter().all(is_there)
}

fn definition(outline: &Object, api_version: &str) -> Result<Definition, Failure> {
    let crd = outline.typed::<CustomResourceDefinition>()?;
    let version = api_version.rsplit('/').next();
    let served = crd
        .spec
        .versions
        .iter()
        .find(|served| Some(served.name.as_str()) == version);
    let subresources = served.and_then(|served| served.subresources.as_ref());
    let scale = subresources
        .and_then(|all| all.scale.as_ref())
        .map(|scale| ScalePaths {
            spec_replicas: scale.spec_replicas_path.clone(),
            status_replicas: scale.status_replicas_path.clone(),
        });
    let has_status = subresources.is_some_and(|all| all.status.is_some());
    let status = served.and_then(|served| {
        let schema = served.schema.as_ref()?.open_api_v3_schema.as_ref()?;
        schema.properties.as_ref()?.get("status")
    });
    let fields = status.and_then(|status| status.properties.as_ref());
    Ok(Definition {
        uid: outline.uid().clone(),
        scale,
        has_status,
        required_status: (status.and_then(|it| it.required.clone())).unwrap_or_default(),
        takes_conditions: fields.is_some_and(|fields| fields.contains_key("conditions")),
    })
}
