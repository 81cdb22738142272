//! A hub that exists only in memory: freshly initialised, with the Clusters among the files.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_api::{Cluster, group_of, install};
use flotilla_lookup::Hub;
use flotilla_runtime::{Catalog, Failure, Feed, Kind, Target};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace as NamespaceObject};
use serde_json::{Value, json};

use crate::edit::{self, ASSUMED_STATUS};
use crate::input::text_at;
use crate::snapshot::{Snapshot, target_of};
use crate::{Error, Manifest, Namespace, Preview, Request, Source, Verb, kinds, preview, run};

/// Plans against a fleet of the Clusters among the manifests, which runs nothing yet. To plan a
/// deletion, it first applies the rest.
pub fn preview_offline(request: &Request) -> Result<Preview, Error> {
    let (mut hub, mut notes) = Offline::of(request)?;
    let mut request = request.clone();
    request.manifests.retain(|manifest| !is_cluster(manifest));
    if request.verb == Verb::Delete {
        hub = hub.after(&request)?;
    }
    let mut preview = preview(&hub, &request)?;
    preview.notes.append(&mut notes);
    Ok(preview)
}

pub(crate) struct Offline {
    catalog: Catalog,
    pub(crate) objects: BTreeMap<Target, Value>,
}

impl Source for Offline {
    fn catalog(&self) -> Result<Catalog, Failure> {
        Ok(self.catalog.clone())
    }

    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Value>, Failure> {
        let is_listed =
            |at: &Target| at.kind == *kind && (namespace.is_empty() || at.namespace == namespace);
        let listed = self.objects.iter().filter(|(at, _)| is_listed(at));
        Ok(listed.map(|(_, object)| object.clone()).collect())
    }
}

impl Offline {
    /// With notes on what had to be assumed.
    pub(crate) fn of(request: &Request) -> Result<(Self, Vec<String>), Error> {
        let ours: Vec<Value> = install::crds().iter().map(|crd| json!(crd)).collect();
        let (catalog, mut notes) = catalog(&ours, &request.manifests);
        let mut hub = Self {
            catalog,
            objects: BTreeMap::new(),
        };
        for definition in ours {
            hub.put(
                target_of(&Feed::definitions().kind, &definition),
                definition,
            );
        }
        hub.put(
            Target::hub::<ConfigMap>(Hub::NAMESPACE, Hub::NAME),
            json!({"data": {Hub::ID_KEY: "offline"}}),
        );
        for name in existing_namespaces(request) {
            let labels = json!({"kubernetes.io/metadata.name": name});
            let at = Target::hub::<NamespaceObject>("", name);
            hub.put(at, json!({"metadata": {"labels": labels}}));
        }

        let edits = edit::edits(&Snapshot::of(&hub)?, &applying(request))?;
        let clusters = edits
            .all
            .into_iter()
            .filter(|it| it.target.kind.is::<Cluster>());
        let clusters: Vec<_> = clusters
            .filter_map(|it| Some((it.target, it.after?)))
            .collect();
        if clusters.is_empty() {
            return Err(Error::NoClusters);
        }
        clusters.into_iter().for_each(|(at, it)| hub.put(at, it));
        notes.extend(
            edits
                .notes
                .into_iter()
                .filter(|it| it == ASSUMED_STATUS)
                .take(1),
        );
        Ok((hub, notes))
    }

    /// The hub once the manifests are applied and everything has come to rest.
    pub(crate) fn after(&self, request: &Request) -> Result<Self, Error> {
        let snapshot = Snapshot::of(self)?;
        let edits = edit::edits(&snapshot, &applying(request))?;
        let outcome = run::settle(&snapshot, &edits, request.now)?;
        let mut objects = self.objects.clone();
        let loaded = outcome.hub.all();
        objects.extend(loaded.map(|(at, stored)| (at.clone(), stored.value.clone())));
        Ok(Self {
            catalog: edits.catalog,
            objects,
        })
    }

    fn put(&mut self, at: Target, mut object: Value) {
        let uid = format!("{}-{}", at.kind.plural(), at.name);
        let namespace = at.kind.is_namespaced().then_some(&at.namespace);
        let identity = json!({
            "apiVersion": at.kind.api_version(), "kind": at.kind.name(),
            "metadata": {"namespace": namespace, "name": at.name, "uid": uid, "resourceVersion": "1"},
        });
        json_patch::merge(&mut object, &identity);
        self.objects.insert(at, object);
    }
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
    let used = manifests().map(|it| text_at(&it.value, "/metadata/namespace"));
    let mut names: BTreeSet<&str> = used.chain([usual.as_str()]).collect();
    for defined in manifests().filter(|it| it.is("", "Namespace")) {
        names.remove(text_at(&defined.value, "/metadata/name"));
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
    kinds::extend(
        &mut known,
        kinds::definitions(manifests).flat_map(kinds::defined_by),
    );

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
                || !text_at(&manifest.value, "/metadata/namespace").is_empty();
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
