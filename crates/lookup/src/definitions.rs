//! What CustomResourceDefinitions and interpreter customizations say about a kind.

use std::sync::Arc;

use flotilla_api::{
    CustomResourceDefinition, Definition, KindRules,
    ResourceInterpreterCustomization as Customization, ScalePaths, group_of,
};
use flotilla_interpreter::Interpreter;
use flotilla_runtime::{Failure, Feed, Index, Keys, Kind, Object, Site, Unknown, View};
use serde::Deserialize;
use serde_json::Value;

/// The CustomResourceDefinition of this kind, and the customizations that target it.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Defines<'a> {
    group: &'a str,
    kind: &'a str,
}

impl Index for Defines<'_> {
    fn keys(object: &Object, keys: &mut Keys) {
        if let Some(script) = object.of_type::<Customization>() {
            let target = &script.spec.target;
            let (group, kind) = (group_of(&target.api_version), &target.kind);
            keys.add(Defines { group, kind });
        } else if let Some(definition) = object.of_type::<CustomResourceDefinition>() {
            let (group, kind) = (&definition.spec.group, &definition.spec.names.kind);
            keys.add(Defines { group, kind });
        }
    }
}

/// What a kind means, by its present [`rules`].
pub fn interpreter(view: View<'_>, kind: &Kind) -> Result<Interpreter, Unknown> {
    rules(view, kind.api_version(), kind.name()).map(Interpreter::new)
}

/// The scripts and the definition that say what one version of a kind means.
pub fn rules(view: View<'_>, api_version: &str, kind: &str) -> Result<KindRules, Unknown> {
    let group = group_of(api_version);
    let mut scripts = (view.spec()).by_index::<Customization>(Defines { group, kind })?;
    scripts.retain(|script| script.spec.target.api_version == api_version);
    let outline = match view.agent() {
        Some(cluster) => outline_in(view, Site::member(cluster), api_version, kind)?,
        None => outline(view, group, kind)?,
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
fn outline_in(
    view: View<'_>,
    site: Site,
    api_version: &str,
    kind: &str,
) -> Result<Option<Arc<Object>>, Unknown> {
    let Some(kind) = view.served(&site, api_version, kind)? else {
        return Ok(None);
    };
    let feed = Feed {
        site,
        ..Feed::definitions()
    };
    let name = format!("{}.{}", kind.plural(), kind.group());
    view.spec().object(&feed, "", &name)
}

/// Whether the versions of a kind differ in nothing but their `apiVersion`.
pub fn converts_by_renaming(view: View<'_>, kind: &Kind) -> Result<bool, Unknown> {
    let Some(outline) = outline(view, kind.group(), kind.name())? else {
        return Ok(false);
    };
    let conversion = &outline.typed::<CustomResourceDefinition>()?.spec.conversion;
    Ok(conversion.as_ref().is_none_or(|it| it.strategy == "None"))
}

/// The parts of a custom kind's schema on the hub that lead to a `default`. Null if none do.
pub fn schema_defaults(view: View<'_>, kind: &Kind) -> Result<Value, Unknown> {
    #[derive(Deserialize)]
    struct Outline {
        spec: Spec,
    }
    #[derive(Deserialize)]
    struct Spec {
        versions: Vec<Version>,
    }
    #[derive(Deserialize)]
    struct Version {
        name: String,
        #[serde(default)]
        defaults: Value,
    }
    let Some(outline) = outline(view, kind.group(), kind.name())? else {
        return Ok(Value::Null);
    };
    let name = kind.api_version().rsplit('/').next();
    let mut versions = outline.decode::<Outline>()?.spec.versions.into_iter();
    let version = versions.find(|it| Some(it.name.as_str()) == name);
    Ok(version.map(|it| it.defaults).unwrap_or_default())
}

/// A custom kind's definition on the hub, without its schemas.
pub(crate) fn outline(
    view: View<'_>,
    group: &str,
    kind: &str,
) -> Result<Option<Arc<Object>>, Unknown> {
    let found = (view.spec()).objects_by_index(&Feed::definitions(), Defines { group, kind });
    Ok(found?.pop())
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
