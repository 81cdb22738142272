//! The hub and its members: what they store, how they answer requests, and what their watches tell.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use flotilla_api::{install, selector};
use flotilla_lookup::Hub;
use flotilla_runtime::{
    Action, Answer, Catalog, Cause, FIELD_MANAGER, Failure, Feed, Kind, Load, Object, Propagation,
    Query, Read, Site, Target,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::managers::Conflicts;
use crate::metadata::{Cascade, finalizers, is_terminating};
use crate::schema;
use crate::stored::Stored;
use crate::writes::{Writer, check_preconditions};

/// The field manager of the writes that name none.
const USER: &str = "kubectl";

static NAMESPACES: LazyLock<Kind> =
    LazyLock::new(|| Kind::new("v1", "Namespace", "namespaces", false));

/// The API servers of a fleet. A clone shares every object with the original.
#[derive(Clone)]
pub struct Model {
    /// The virtual clock.
    pub now: Timestamp,
    /// A plan for a single key is made as by the agent of this cluster.
    pub agent: Option<String>,
    /// A plan for a single key is told that this much is queueing.
    pub load: Load,
    /// The last resource version. All servers share the counter, which no client can tell.
    version: u64,
    /// The kinds that every server serves.
    catalog: Arc<Catalog>,
    objects: BTreeMap<Target, Arc<Stored>>,
    /// The namespaces that exist because an object was put there.
    implied_namespaces: BTreeSet<Target>,
    events: Vec<Event>,
}

/// Something that a watch learns of.
#[derive(Clone)]
pub enum Event {
    Changed(Arc<Change>),
    /// The server went back to a backup, so its watches must list again.
    Restored(Site),
}

pub struct Change {
    pub target: Target,
    pub before: Option<Arc<Stored>>,
    /// For a deletion, the last state at the version of the deletion.
    pub after: Arc<Stored>,
    pub is_deletion: bool,
}

/// All that one server held at some moment.
#[derive(Clone)]
pub struct Backup {
    site: Site,
    objects: Vec<(Target, Arc<Stored>)>,
}

/// The answer to a write: the object as it then is, unless it is gone.
pub type Response = Result<Option<Arc<Object>>, Failure>;

/// A hub after `flotilla init`, whose ID is `hub`.
impl Default for Model {
    fn default() -> Self {
        let mut model = Self::empty(Timestamp::constant(1_800_000_000, 0));
        for name in install::CRD_NAMES {
            let (plural, group) = name.split_once('.').unwrap_or_default();
            let names = json!({"plural": plural, "kind": plural});
            model.put(json!({
                "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
                "metadata": {"name": name},
                "spec": {"group": group, "names": names, "scope": "Cluster", "versions": []},
            }));
        }
        model.put(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system"}}),
        );
        model.put(json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"namespace": Hub::NAMESPACE, "name": Hub::NAME}, "data": {Hub::ID_KEY: "hub"},
        }));
        model
    }
}

/// Setting up. These store objects as they are given, which no request could.
impl Model {
    pub fn empty(now: Timestamp) -> Self {
        Self {
            now,
            agent: None,
            load: Load::default(),
            version: 0,
            catalog: Arc::default(),
            objects: BTreeMap::new(),
            implied_namespaces: BTreeSet::new(),
            events: Vec::new(),
        }
    }

    pub fn set_catalog(&mut self, catalog: Catalog) {
        self.catalog = Arc::new(catalog);
    }

    /// Makes every server serve a kind. One that is new gets the usual plural.
    pub fn serve(&mut self, api_version: &str, name: &str, namespaced: bool) -> Kind {
        let kind = Kind::new(api_version, name, &schema::plural(name), namespaced);
        if !self.catalog.all().any(|served| *served == kind) {
            Arc::make_mut(&mut self.catalog).add(kind.clone());
        }
        kind
    }

    /// Adds or replaces an object on the hub. See [`Model::put_in`].
    pub fn put(&mut self, object: Value) -> &mut Self {
        self.put_in(&Site::Hub, object)
    }

    /// Adds or replaces an object, and serves its kind. Unless it has a UID, it gets `uid-<name>`.
    pub fn put_in(&mut self, site: &Site, mut object: Value) -> &mut Self {
        let text = |pointer| {
            object
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or("")
        };
        let (namespace, name) = (text("/metadata/namespace"), text("/metadata/name"));
        let kind = self.serve(text("/apiVersion"), text("/kind"), !namespace.is_empty());
        let target = Target::new(site.clone(), &kind, namespace, name);
        if text("/metadata/uid").is_empty() {
            object["metadata"]["uid"] = format!("uid-{}", target.name).into();
        }
        self.put_at(&target, object);
        self
    }

    /// Adds or replaces an object, and changes only its resource version.
    pub fn put_at(&mut self, target: &Target, object: Value) {
        self.implied_namespaces.insert(namespace_of(target));
        self.store(target, object, false);
    }

    /// Takes in an object that existed all along, at its own version and with no watch event.
    pub fn preload(&mut self, target: Target, stored: Arc<Stored>) {
        let version = stored.value["metadata"]["resourceVersion"].as_str();
        let version = version.and_then(|text| text.parse().ok());
        self.version = self.version.max(version.unwrap_or_default());
        self.implied_namespaces.insert(namespace_of(&target));
        self.objects.insert(target, stored);
    }

    /// Removes an object whatever its finalizers.
    pub fn remove(&mut self, target: &Target) -> Option<Value> {
        let last = self.get(target)?.clone();
        self.store(target, last.clone(), true);
        Some(last)
    }

    pub fn backup(&self, site: &Site) -> Backup {
        let objects = self.all().filter(|(target, _)| target.site == *site);
        Backup {
            site: site.clone(),
            objects: objects.map(|(at, it)| (at.clone(), it.clone())).collect(),
        }
    }

    /// Takes a server back to a backup. Its objects keep their UIDs and resource versions.
    pub fn restore(&mut self, Backup { site, objects }: &Backup) {
        self.objects.retain(|target, _| target.site != *site);
        self.objects.extend(objects.iter().cloned());
        self.events.push(Event::Restored(site.clone()));
    }
}

/// Reading.
impl Model {
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn get(&self, target: &Target) -> Option<&Value> {
        self.objects.get(target).map(|stored| &stored.value)
    }

    pub fn stored(&self, target: &Target) -> Result<&Arc<Stored>, Failure> {
        let found = self.objects.get(target);
        found.ok_or_else(|| Failure::new(Cause::NotFound, "not found"))
    }

    pub fn list<'a>(
        &'a self,
        site: &'a Site,
        kind: &'a Kind,
    ) -> impl Iterator<Item = (&'a Target, &'a Arc<Stored>)> {
        let from = self
            .objects
            .range(Target::new(site.clone(), kind, "", "")..);
        from.take_while(move |(target, _)| target.site == *site && target.kind == *kind)
    }

    /// Every object of every server.
    pub fn all(&self) -> impl Iterator<Item = (&Target, &Arc<Stored>)> {
        self.objects.iter()
    }

    /// All that has happened on the servers, the oldest first.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The changes to the objects of one name, the latest first.
    pub fn history<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = &'a Change> {
        self.events.iter().rev().filter_map(move |it| match it {
            Event::Changed(change) if change.target == *target => Some(&**change),
            _ => None,
        })
    }

    pub fn read(&self, read: &Read) -> Answer {
        let is_in =
            |at: &Target, namespace: &str| namespace.is_empty() || at.namespace == namespace;
        match read {
            Read::Get(target) => Ok(vec![self.stored(target)?.whole(&target.kind)?]),
            Read::List(site, query) => (self.list(site, &query.kind))
                .filter(|(at, it)| is_in(at, &query.namespace) && selects(query, &it.value))
                .map(|(_, stored)| stored.metadata(&query.kind))
                .collect(),
            Read::Select(site, query, limit) => (self.list(site, &query.kind))
                .filter(|(at, it)| is_in(at, &query.namespace) && selects(query, &it.value))
                .take(limit.unwrap_or(usize::MAX))
                .map(|(_, stored)| stored.whole(&query.kind))
                .collect(),
        }
    }
}

/// Writing, by the rules of a real server.
impl Model {
    /// Makes a write of Flotilla's.
    pub fn perform(&mut self, target: &Target, action: &Action) -> Response {
        self.perform_as(FIELD_MANAGER, target, action)
    }

    pub fn perform_as(&mut self, manager: &str, target: &Target, action: &Action) -> Response {
        let object = self.rehearse(manager, target, action);
        let stored = match (action, object) {
            (Action::DryRunCreate(_), Err(failure)) if failure.cause == Cause::Conflict => None,
            (Action::DryRun(_) | Action::DryRunCreate(_), object) => Some(Stored::new(object?)),
            (Action::Delete { .. }, object) => {
                let answer = self.commit(target, object?);
                Some(answer).filter(|_| self.objects.contains_key(target))
            }
            (_, object) => Some(self.commit(target, object?)),
        };
        stored.map(|it| it.whole(&target.kind)).transpose()
    }

    /// The object as a write would leave it. Nothing is stored.
    pub fn rehearse(
        &self,
        manager: &str,
        target: &Target,
        action: &Action,
    ) -> Result<Value, Failure> {
        let writer = self.writer(manager, target);
        let live = || self.stored(target).map(|stored| &stored.value);
        match action {
            Action::Create(body) | Action::DryRunCreate(body) => {
                self.check_namespace(target)?;
                let object = writer.create(body.clone())?;
                match self.get(target) {
                    Some(_) => Err(Failure::new(Cause::Conflict, "it already exists")),
                    None => Ok(object),
                }
            }
            Action::Replace(body) => writer.replace(live()?, body.clone()),
            Action::Patch(patch) => writer.patch(live()?, patch),
            Action::PatchStatus(patch) => writer.patch_status(live()?, patch),
            Action::Apply(body) | Action::DryRun(body) => {
                self.applied(writer, body.clone(), Conflicts::Force)
            }
            Action::Delete {
                uid,
                resource_version,
                propagation,
            } => {
                let named = json!({"uid": uid, "resourceVersion": resource_version});
                check_preconditions(live()?, &named)?;
                let cascade = match propagation {
                    Propagation::Background => Cascade::Background,
                    Propagation::Foreground => Cascade::Foreground,
                };
                Ok(writer.delete(live()?, cascade))
            }
        }
    }

    /// `kubectl create`.
    pub fn create(&mut self, target: &Target, object: Value) -> Result<Arc<Stored>, Failure> {
        let object = self.rehearse(USER, target, &Action::Create(object))?;
        Ok(self.commit(target, object))
    }

    /// `kubectl apply --server-side`.
    pub fn apply(
        &mut self,
        manager: &str,
        target: &Target,
        object: Value,
        conflicts: Conflicts,
    ) -> Result<Arc<Stored>, Failure> {
        let object = self.applied(self.writer(manager, target), object, conflicts)?;
        Ok(self.commit(target, object))
    }

    /// Changes an object, its status included, if it exists.
    pub fn edit(&mut self, target: &Target, change: impl FnOnce(&mut Value)) {
        self.edit_as(USER, target, change);
    }

    pub fn edit_as(&mut self, manager: &str, target: &Target, change: impl FnOnce(&mut Value)) {
        let Some(live) = self.get(target) else { return };
        let mut object = live.clone();
        change(&mut object);
        if object != *live {
            let object = self.writer(manager, target).edit(live, object);
            self.commit(target, object);
        }
    }

    /// `kubectl delete`, if the object exists. What a garbage collector would then do is left to
    /// the caller.
    pub fn delete(&mut self, target: &Target, cascade: Cascade) {
        if let Some(live) = self.get(target) {
            let object = self.writer(USER, target).delete(live, cascade);
            self.commit(target, object);
        }
    }

    fn applied(&self, by: Writer<'_>, body: Value, conflicts: Conflicts) -> Result<Value, Failure> {
        let live = self.get(by.target);
        let object = by.apply(live, body, conflicts)?;
        if live.is_none() {
            self.check_namespace(by.target)?;
        }
        Ok(object)
    }

    fn writer<'a>(&self, manager: &'a str, target: &'a Target) -> Writer<'a> {
        Writer {
            target,
            manager,
            now: self.now,
            status_is_apart: self.has_status_subresource(target),
            next_uid: self.version + 1,
        }
    }

    /// Every kind has one, unless its CustomResourceDefinition is here and says otherwise.
    fn has_status_subresource(&self, Target { site, kind, .. }: &Target) -> bool {
        let name = format!("{}.{}", kind.plural(), kind.group());
        let at = Target::new(site.clone(), &Feed::definitions().kind, "", &name);
        let versions = self
            .get(&at)
            .and_then(|it| it["spec"]["versions"].as_array());
        let version = kind.api_version().rsplit('/').next();
        let mut versions = versions.into_iter().flatten();
        let served = versions.find(|it| it["name"].as_str() == version);
        served.is_none_or(|it| it["subresources"]["status"].is_object())
    }

    /// Whether an object may be created in its namespace.
    fn check_namespace(&self, target: &Target) -> Result<(), Failure> {
        let namespace = namespace_of(target);
        let name = namespace.name.as_str();
        match self.get(&namespace) {
            Some(found) if is_terminating(found) => {
                let message = format!("namespace {name} is being terminated");
                Err(Failure::new(Cause::Forbidden, message))
            }
            None if !matches!(name, "" | "default" | "kube-system")
                && !self.implied_namespaces.contains(&namespace) =>
            {
                let message = format!("namespaces {name:?} not found");
                Err(Failure::new(Cause::NamespaceMissing, message))
            }
            _ => Ok(()),
        }
    }

    /// Stores what a write came to, unless that changes nothing or ends a deletion.
    fn commit(&mut self, target: &Target, object: Value) -> Arc<Stored> {
        match self.objects.get(target) {
            Some(live) if is_terminating(&object) && finalizers(&object).is_empty() => {
                self.store(target, live.value.clone(), true);
                // A real server, too, answers with the version that the write started from.
                Stored::new(object)
            }
            Some(live) if live.value == object => live.clone(),
            _ => self.store(target, object, false),
        }
    }

    fn store(&mut self, target: &Target, mut object: Value, is_deletion: bool) -> Arc<Stored> {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let after = Stored::new(object);
        let before = match is_deletion {
            true => self.objects.remove(target),
            false => self.objects.insert(target.clone(), after.clone()),
        };
        self.events.push(Event::Changed(Arc::new(Change {
            target: target.clone(),
            before,
            after: after.clone(),
            is_deletion,
        })));
        after
    }
}

fn namespace_of(target: &Target) -> Target {
    Target::new(target.site.clone(), &NAMESPACES, "", &target.namespace)
}

fn selects(query: &Query, object: &Value) -> bool {
    let has_labels = || {
        let labels = object["metadata"]["labels"].clone();
        let labels = serde_json::from_value(labels).unwrap_or_default();
        selector::parse(&query.labels).and_then(|it| selector::matches(&it, &labels))
    };
    let terms = query.fields.split(',');
    let mut fields = terms.filter_map(|it| it.split_once('='));
    (query.labels.is_empty() || has_labels() == Ok(true))
        && fields.all(|(path, value)| *path.split('.').fold(object, |at, key| &at[key]) == value)
}
