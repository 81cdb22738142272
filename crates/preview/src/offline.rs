//! A hub that exists only in memory: freshly initialised, with the Clusters among the files.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use flotilla_api::{Cluster, group_of, install};
use flotilla_interpreter::Json;
use flotilla_lookup::Hub;
use flotilla_model::Model;
use flotilla_runtime::{Catalog, Kind};
use serde_json::{Value, json};

use crate::edit::{self, ASSUMED_STATUS};
use crate::snapshot::Snapshot;
use crate::{Error, Manifest, Namespace, Preview, Request, Verb, kinds, preview, run};

/// Plans against a fleet of the Clusters among the manifests, which runs nothing yet. To plan a
/// deletion, it first applies the rest.
pub fn preview_offline(request: &Request) -> Result<Preview, Error> {
    let (mut hub, mut notes) = new_hub(request)?;
    let mut request = request.clone();
    request.manifests.retain(|manifest| !is_cluster(manifest));
    if request.verb == Verb::Delete {
        hub = applied(hub, &request)?;
    }
    let mut preview = preview(&hub, &request)?;
    preview.notes.append(&mut notes);
    Ok(preview)
}

/// A hub with the Clusters among the manifests, and notes on what had to be assumed.
pub(crate) fn new_hub(request: &Request) -> Result<(Model, Vec<String>), Error> {
    static OURS: LazyLock<Vec<Value>> =
        LazyLock::new(|| install::crds().iter().map(|crd| json!(crd)).collect());
    let (catalog, mut notes) = catalog(&OURS, &request.manifests);
    let mut hub = Model::empty(request.now);
    hub.set_catalog(catalog);
    for definition in OURS.iter() {
        hub.put(definition.clone());
    }
    hub.put(json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"namespace": Hub::NAMESPACE, "name": Hub::NAME}, "data": {Hub::ID_KEY: "offline"},
    }));
    for name in existing_namespaces(request) {
        let metadata = json!({"name": name, "labels": {"kubernetes.io/metadata.name": name}});
        hub.put(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    }

    let mut edits = edit::edits(&Snapshot::of(&hub)?, &applying(request))?;
    edits.all.retain(|edit| edit.target.kind.is::<Cluster>());
    if edits.all.is_empty() {
        return Err(Error::NoClusters);
    }
    for cluster in edits.all.into_iter().filter_map(|edit| edit.after) {
        hub.put(cluster);
    }
    notes.extend(edits.notes.into_iter().find(|it| it == ASSUMED_STATUS));
    Ok((hub, notes))
}

/// A hub once the manifests are applied and everything has come to rest.
pub(crate) fn applied(mut hub: Model, request: &Request) -> Result<Model, Error> {
    let snapshot = Snapshot::of(&hub)?;
    let edits = edit::edits(&snapshot, &applying(request))?;
    let outcome = run::settle(&snapshot, &edits, request.now)?;
    for (at, stored) in outcome.hub.all() {
        hub.preload(at.clone(), stored.clone());
    }
    hub.set_catalog(edits.catalog);
    Ok(hub)
}

fn applying(request: &Request) -> Request {
    Request {
        verb: Verb::Apply,
        ..request.clone()
    }
}

fn is_cluster(manifest: &Manifest) -> bool {
    manifest.is("cluster.karmada.io", "Cluster")
}

/// A namespace that the files use and do not define is taken to be on the hub.
fn existing_namespaces(request: &Request) -> BTreeSet<&str> {
    let (Namespace::Default(usual) | Namespace::Required(usual)) = &request.namespace;
    let manifests = || request.manifests.iter();
    let used = manifests().map(|it| it.value.text("/metadata/namespace"));
    let mut names: BTreeSet<&str> = used.chain([usual.as_str()]).collect();
    for defined in manifests().filter(|it| it.is("", "Namespace")) {
        names.remove(defined.value.text("/metadata/name"));
    }
    names.remove("");
    names.extend(["default", "kube-system", Hub::NAMESPACE]);
    names
}

/// Every known kind, preferring the versions that the files use; and a guess at the rest of theirs.
fn catalog(ours: &[Value], manifests: &[Manifest]) -> (Catalog, Vec<String>) {
    let mut known: Catalog = kinds::built_in().collect();
    kinds::extend(&mut known, ours.iter().flat_map(kinds::defined_by));
    let closed_groups: BTreeSet<String> = known.all().map(|it| it.group().to_owned()).collect();
    let defined = kinds::definitions(manifests).flat_map(kinds::defined_by);
    kinds::extend(&mut known, defined);

    let (mut catalog, mut notes) = (Catalog::default(), Vec::new());
    for manifest in manifests {
        let (api_version, name) = (manifest.api_version(), manifest.kind());
        let group = group_of(api_version);
        let is_near = |closed: &String| strsim::osa_distance(closed, group) <= 1;
        let may_be_custom = group.contains('.')
            && !closed_groups.iter().any(is_near)
            && known.versions(group, name).is_empty();
        if let Some(kind) = kinds::find(&known, api_version, name) {
            kinds::extend(&mut catalog, [kind.clone()]);
        } else if may_be_custom && kinds::find(&catalog, api_version, name).is_none() {
            let is_namespaced = !name.starts_with("Cluster")
                || !manifest.value.text("/metadata/namespace").is_empty();
            let plural = format!("{}s", name.to_lowercase());
            catalog.add(Kind::new(api_version, name, &plural, is_namespaced));
            notes.push(format!(
                "The files have no CustomResourceDefinition for {name}, so its fields are not checked and its scope is a guess."
            ));
        }
    }
    kinds::extend(&mut catalog, known.all().cloned());
    (catalog, notes)
}
