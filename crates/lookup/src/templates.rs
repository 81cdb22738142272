//! A template, and the bindings and Works that were made from it.

use std::sync::Arc;

use flotilla_api::{Dependency, ObjectId, ResourceBinding, ResourceRef, Work};
use flotilla_runtime::{Cause, Feed, Index, Keys, Kind, Lane, Object, Typed, Unknown, View};
use k8s_openapi::api::apps::v1::ControllerRevision;

use crate::versions::{hub_kind_as, hub_versions};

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

/// A user's object, in the version that its binding names. Starts the watch on its kind.
pub fn template(view: View<'_>, id: &ObjectId) -> Result<Template, Unknown> {
    template_of_kind(view, id, bound_kind(view, id)?)
}

/// The same in the version that [`hub_kind_as`] gives.
pub fn template_as(view: View<'_>, id: &ObjectId, api_version: &str) -> Result<Template, Unknown> {
    template_of_kind(
        view,
        id,
        hub_kind_as(view, &id.group, &id.kind, api_version)?,
    )
}

fn template_of_kind(
    view: View<'_>,
    id: &ObjectId,
    kind: Option<Kind>,
) -> Result<Template, Unknown> {
    let Some(kind) = kind else {
        return Ok(Template::KindMissing);
    };
    match view.object(&Feed::hub(&kind), &id.namespace, &id.name) {
        Ok(found) => Ok(found.map_or(Template::Absent, Template::Present)),
        Err(Unknown::Failed(failure)) if failure.cause == Cause::KindMissing => {
            Ok(Template::KindMissing)
        }
        Err(unknown) => Err(unknown),
    }
}

/// The version that a template's binding names.
fn bound_kind(view: View<'_>, id: &ObjectId) -> Result<Option<Kind>, Unknown> {
    let mut versions = hub_versions(view, &id.group, &id.kind)?;
    if versions.len() < 2 {
        return Ok(versions.pop());
    }
    let bindings = bindings(view.spec(), id)?;
    let named = bindings.first().map(|it| &*it.spec.resource.api_version);
    hub_kind_as(view, &id.group, &id.kind, named.unwrap_or_default())
}

/// The bindings that name a template. The first, the oldest, is the one that counts.
pub fn bindings(view: View<'_>, template: &ObjectId) -> Result<Vec<Arc<ResourceBinding>>, Unknown> {
    let feed = Feed::hub(ResourceBinding::kind_in(&template.namespace));
    let found = view.objects_by_index(&feed, OfTemplate(template))?;
    let mut bindings: Vec<Arc<ResourceBinding>> = found
        .iter()
        .map(|object| object.typed())
        .collect::<Result<_, _>>()?;
    bindings.sort_by_key(|binding| binding.metadata.creation_timestamp.clone());
    Ok(bindings)
}

/// The Works that Flotilla built from a template, in the order of their clusters' namespaces.
pub fn works(view: View<'_>, template: &ObjectId) -> Result<Vec<Arc<Work>>, Unknown> {
    view.by_index(OfTemplate(template))
}

/// The binding that an object is. One that names a template outside its own namespace would reach
/// into another tenant's, and so counts for nothing.
pub fn as_binding(object: &Object) -> Option<Arc<ResourceBinding>> {
    let binding = object.of_type::<ResourceBinding>();
    binding.filter(|it| it.spec.resource.namespace == object.namespace())
}

/// For a controller that has a key for each template with a binding.
pub fn key_of_binding(feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
    let binding = feed
        .is_whole()
        .then(|| object.of_type::<ResourceBinding>())??;
    Some((binding.spec.resource.id(), Lane::tenant(object.namespace())))
}

/// The Work that an object is, if it is in a cluster's namespace.
fn as_work(object: &Object) -> Option<Arc<Work>> {
    object.of_type::<Work>().filter(|it| it.cluster().is_some())
}

fn template_of(object: &Object) -> Option<ObjectId> {
    match as_work(object) {
        Some(work) => Some(work.origin()?.template.id()),
        None => Some(as_binding(object)?.spec.resource.id()),
    }
}

/// The bindings, Works and kept revisions of this template.
#[derive(Clone, Copy, Hash)]
pub struct OfTemplate<'a>(pub &'a ObjectId);

impl Index for OfTemplate<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        let template = match object.kind().is::<ControllerRevision>() {
            true => ResourceRef::kept_for(&object.meta()).map(|it| it.id()),
            false => template_of(object),
        };
        if let Some(template) = template {
            keys.add(OfTemplate(&template));
        }
    }
}

/// The bindings and Works of the templates of this kind.
#[derive(Clone, Copy, Hash)]
pub struct OfKind<'a> {
    pub group: &'a str,
    pub kind: &'a str,
}

impl Index for OfKind<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        if let Some(ObjectId { group, kind, .. }) = &template_of(object) {
            keys.add(OfKind { group, kind });
        }
    }
}

/// The bindings and Works that depend on this object. An empty name finds those that select
/// objects of its kind and namespace by label.
#[derive(Clone, Copy, Hash)]
pub struct Needs<'a>(pub &'a ObjectId);

impl Index for Needs<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        let mut add = |all: &[Dependency], namespace: &str| {
            for it in all.iter().filter(|it| it.namespace == namespace) {
                keys.add(Needs(&it.id()));
            }
        };
        if let Some(binding) = as_binding(object) {
            add(&binding.dependencies(), object.namespace());
        } else if let Some(work) = as_work(object)
            && let Some(origin) = work.origin()
        {
            add(&origin.needs, &origin.template.namespace);
            add(&origin.refers_to, &origin.template.namespace);
        }
    }
}
