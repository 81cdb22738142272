//! Runs a planner against a fixed set of objects, with no server.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{ObjectId, install, selector};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::lookup::CONVENTIONS;
use crate::{
    Answer, Catalog, Cause, Change, Controller, Demand, Failure, Feed, Hub, Kind, Load, Object,
    Plan, Read, Round, Selection, Site, Store, Target, TaskId, Unknown, Unwind, View,
};

/// The contents of a hub and its members, which caches and live reads alike are served from.
/// It starts as an initialised hub whose ID is `hub`.
#[derive(Clone)]
pub struct Fixture {
    pub now: Timestamp,
    /// Plans as the agent of this cluster.
    pub agent: Option<String>,
    pub load: Load,
    objects: BTreeMap<Target, Value>,
    catalog: Catalog,
    versions: u64,
}

/// A plan, and the caches that it was made from.
struct Planned {
    plan: Plan,
    store: Store,
    task: TaskId,
    feeds: Vec<Feed>,
}

impl Default for Fixture {
    fn default() -> Self {
        let now = Timestamp::constant(1_800_000_000, 0);
        let mut fixture = Self {
            now,
            agent: None,
            load: Load::Calm,
            objects: BTreeMap::new(),
            catalog: Catalog::default(),
            versions: 0,
        };
        for name in install::CRD_NAMES {
            let (plural, group) = name.split_once('.').unwrap_or_default();
            let names = json!({"plural": plural, "kind": plural});
            fixture.put(json!({
                "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
                "metadata": {"name": name},
                "spec": {"group": group, "names": names, "scope": "Cluster", "versions": []},
            }));
        }
        fixture.put(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system"}}),
        );
        fixture.put(json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"namespace": Hub::NAMESPACE, "name": Hub::NAME}, "data": {Hub::ID_KEY: "hub"},
        }));
        fixture
    }
}

impl Fixture {
    /// Adds or replaces an object on the hub.
    pub fn put(&mut self, object: Value) -> &mut Self {
        self.put_in(&Site::Hub, object)
    }

    /// Adds or replaces an object, and makes every server serve its kind. It gets a resource
    /// version and, unless it has one, the UID `uid-<name>`.
    pub fn put_in(&mut self, site: &Site, mut object: Value) -> &mut Self {
        let text = |pointer| {
            object
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
                .to_owned()
        };
        let (namespace, name, uid) = (
            text("/metadata/namespace"),
            text("/metadata/name"),
            text("/metadata/uid"),
        );
        let kind = self.serve(&text("/apiVersion"), &text("/kind"), !namespace.is_empty());
        self.versions += 1;
        object["metadata"]["resourceVersion"] = self.versions.to_string().into();
        if uid.is_empty() {
            object["metadata"]["uid"] = format!("uid-{name}").into();
        }
        self.objects
            .insert(Target::new(site.clone(), &kind, &namespace, &name), object);
        self
    }

    /// Makes every server serve a kind, under the plural that Kubernetes would give it.
    pub fn serve(&mut self, api_version: &str, name: &str, namespaced: bool) -> Kind {
        let lower = name.to_lowercase();
        let plural = match lower.strip_suffix('y') {
            Some(stem) => format!("{stem}ies"),
            None if lower.ends_with('s') => format!("{lower}es"),
            None => format!("{lower}s"),
        };
        let kind = Kind::new(api_version, name, &plural, namespaced);
        if !self.catalog.all().any(|served| *served == kind) {
            self.catalog.add(kind.clone());
        }
        kind
    }

    pub fn get(&self, target: &Target) -> Option<&Value> {
        self.objects.get(target)
    }

    pub fn remove(&mut self, target: &Target) -> Option<Value> {
        self.objects.remove(target)
    }

    /// The first plan for a key, once every read that it asks for has been answered.
    pub fn plan(&self, controller: impl Controller, key: &ObjectId) -> Result<Plan, Unknown> {
        Ok(self.planned(controller, key)?.plan)
    }

    /// Whether a key that has been planned is woken when an object on the hub is added or replaced.
    pub fn wakes(
        &self,
        controller: impl Controller,
        key: &ObjectId,
        object: Value,
    ) -> Result<bool, Unknown> {
        let Planned {
            store, task, feeds, ..
        } = self.planned(controller, key)?;
        let mut later = self.clone();
        later.put(object);
        for feed in feeds {
            later.supply(&store, &Demand::Feed(feed))?;
        }
        Ok(store.is_stale(task))
    }

    fn planned(&self, controller: impl Controller, key: &ObjectId) -> Result<Planned, Unknown> {
        let mut store = Store::with(
            &CONVENTIONS,
            vec![Arc::new(controller)],
            Timestamp::UNIX_EPOCH,
        );
        store.agent.clone_from(&self.agent);
        let (task, mut feeds) = (store.seed(0, key.clone()), Vec::new());
        let round = Round::start(&store, task).ok_or(Unknown::Pending)?;
        let mut round = round.under(self.load);
        loop {
            let (plan, reads) = round.pass(&store, self.now);
            let demands = store.take_demands();
            if reads.is_empty() && demands.is_empty() {
                return plan.map(|plan| Planned {
                    plan,
                    store,
                    task,
                    feeds,
                });
            }
            for demand in demands {
                self.supply(&store, &demand)?;
                if let Demand::Feed(feed) = demand {
                    feeds.push(feed);
                }
            }
            for read in reads {
                let answer = self.read(&read);
                round.answer(read, answer);
            }
        }
    }

    /// What a function of a view comes to, once every read that it asks for has been answered.
    pub fn look<T>(&self, look: impl Fn(View<'_>) -> Result<T, Unknown>) -> Result<T, Unknown> {
        // A view belongs to a task, and a task to a controller. This one never plans.
        let store = Store::with(&CONVENTIONS, vec![Arc::new(Unwind)], Timestamp::UNIX_EPOCH);
        let task = store.seed(0, ObjectId::default());
        let round = Round::start(&store, task).ok_or(Unknown::Pending)?;
        let mut round = round.under(self.load);
        loop {
            let (result, reads) = round.look(&store, self.now, &look);
            let demands = store.take_demands();
            if !matches!(result, Err(Unknown::Pending)) || (reads.is_empty() && demands.is_empty())
            {
                return result;
            }
            for demand in demands {
                self.supply(&store, &demand)?;
            }
            for read in reads {
                let answer = self.read(&read);
                round.answer(read, answer);
            }
        }
    }

    fn supply(&self, store: &Store, demand: &Demand) -> Result<(), Failure> {
        match demand {
            Demand::Catalog(site) => store.set_catalog(site, Ok(self.catalog.clone())),
            Demand::Feed(feed) => {
                store.apply(feed, Change::ListStarted);
                for json in
                    self.matching(|target| target.site == feed.site && target.kind == feed.kind)
                {
                    let object = feed.decode(&json)?;
                    if feed.admits(&object) {
                        store.apply(feed, Change::Listed(object));
                    }
                }
                store.apply(
                    feed,
                    Change::ListEnded {
                        version: self.versions,
                    },
                );
            }
        }
        Ok(())
    }

    /// The answer that a server with these contents would give.
    pub fn read(&self, read: &Read) -> Answer {
        let (kind, found): (_, Vec<String>) = match read {
            Read::Get(target) => {
                let found = self
                    .get(target)
                    .ok_or_else(|| Failure::new(Cause::NotFound, "not found"))?;
                (&target.kind, vec![found.to_string()])
            }
            Read::Select(selection) => {
                let all = self.objects.iter();
                let found = all.filter(|(target, object)| selects(selection, target, object));
                let found = found.take(selection.limit.unwrap_or(usize::MAX));
                (
                    &selection.kind,
                    found.map(|(_, it)| it.to_string()).collect(),
                )
            }
            Read::List {
                site,
                kind,
                namespace,
            } => {
                let is_listed = |target: &Target| {
                    target.site == *site
                        && target.kind == *kind
                        && (namespace.is_empty() || target.namespace == *namespace)
                };
                (kind, self.matching(is_listed))
            }
        };
        found
            .iter()
            .map(|json| Object::whole(kind, json).map(Arc::new))
            .collect()
    }

    fn matching(&self, wanted: impl Fn(&Target) -> bool) -> Vec<String> {
        self.objects
            .iter()
            .filter(|(target, _)| wanted(target))
            .map(|(_, json)| json.to_string())
            .collect()
    }
}

fn selects(selection: &Selection, target: &Target, object: &Value) -> bool {
    let labels = serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default();
    let has_labels = selection.labels.is_empty()
        || selector::parse(&selection.labels).and_then(|it| selector::matches(&it, &labels))
            == Ok(true);
    let mut fields = selection
        .fields
        .split(',')
        .filter_map(|it| it.split_once('='));
    target.site == selection.site
        && target.kind == selection.kind
        && (selection.namespace.is_empty() || target.namespace == selection.namespace)
        && has_labels
        && fields.all(|(path, value)| *path.split('.').fold(object, |at, key| &at[key]) == value)
}
