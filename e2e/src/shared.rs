//! The three-member fleets that the tests of a process share, and the guards that lend them.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use kube::api::DeleteParams;
use kube::core::Request;
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use serde_json::{Value, json};

use crate::wait::{self, DEADLINE, poll};
use crate::{Fleet, FleetOptions};

/// Exclusive tests mostly wait, so two run at once. Shared tests all use the first fleet.
static BERTHS: [Berth; 2] = [const {
    Berth {
        turn: RwLock::new(()),
        current: Mutex::new(None),
    }
}; 2];

struct Berth {
    turn: RwLock<()>,
    /// A failed start is kept, so that each test does not wait for it again.
    current: Mutex<Option<Result<Arc<Lent>, String>>>,
}

/// Waits for a berth that no one is using. The first is tried last, as shared tests need it.
fn free_berth() -> (&'static Berth, RwLockWriteGuard<'static, ()>) {
    let mut berths = BERTHS.iter().rev().cycle();
    let free = berths
        .find_map(|berth| Some((berth, berth.turn.try_write_for(Duration::from_millis(20))?)));
    let (berth, turn) = free.expect("a cycle has no end");
    berth.current.lock().take_if(|started| {
        started
            .as_ref()
            .is_ok_and(|lent| lent.was_shared.load(Ordering::Relaxed))
    });
    (berth, turn)
}

struct Lent {
    fleet: Fleet,
    settings: Value,
    /// Shared tests may leave stalled workloads behind, which an exclusive one would trip over.
    was_shared: AtomicBool,
    /// Of finished tests. They may still be terminating.
    deleted_namespaces: Mutex<Vec<String>>,
}

/// The fleet, beside other tests. Dropping it deletes the namespaces that this test made.
pub struct Shared {
    lent: Arc<Lent>,
    _turn: RwLockReadGuard<'static, ()>,
}

/// The fleet, alone. Dropping it puts the fleet back as it was, or else has a new one started.
pub struct Exclusive {
    berth: &'static Berth,
    lent: Arc<Lent>,
    _turn: RwLockWriteGuard<'static, ()>,
}

impl Fleet {
    /// For a test that keeps to its own namespaces. A test takes one guard at most.
    pub fn shared() -> Shared {
        let turn = BERTHS[0].turn.read();
        let lent = Lent::current(&BERTHS[0]);
        lent.was_shared.store(true, Ordering::Relaxed);
        Shared { lent, _turn: turn }
    }

    /// A turn with no fleet, for a test that starts servers of its own.
    pub fn alone() -> impl Drop {
        free_berth().1
    }

    /// For a test that kills, freezes, counts, or changes what every namespace depends on.
    pub fn exclusive() -> Exclusive {
        let (berth, turn) = free_berth();
        Exclusive {
            berth,
            lent: Lent::current(berth),
            _turn: turn,
        }
    }
}

impl Exclusive {
    /// Waits until the namespaces of earlier tests have left the hub, and their Works with them.
    /// For a test that counts writes or copies.
    pub fn wait_for_earlier_tests(&self) -> Result<()> {
        let deleted = self.lent.deleted_namespaces.lock();
        deleted
            .iter()
            .try_for_each(|name| poll(DEADLINE, || self.hub().absent("namespace", name)))?;
        poll(DEADLINE, || {
            for work in self.hub().list("works.work.karmada.io")? {
                let text = work["spec"].to_string();
                let is_leftover = deleted.iter().any(|name| text.contains(name));
                ensure!(
                    !is_leftover,
                    "the Work {} remains",
                    work["metadata"]["name"]
                );
            }
            Ok(())
        })
    }
}

impl Lent {
    fn current(berth: &Berth) -> Arc<Self> {
        let mut current = berth.current.lock();
        match current.get_or_insert_with(|| Self::start().map_err(|error| format!("{error:#}"))) {
            Ok(lent) => {
                lent.fleet.attend();
                lent.clone()
            }
            Err(error) => panic!("the shared fleet did not start: {error}"),
        }
    }

    fn start() -> Result<Arc<Self>> {
        let fleet = Fleet::start(&FleetOptions::members(3))?;
        Ok(Arc::new(Self {
            settings: settings(&fleet)?,
            was_shared: AtomicBool::new(false),
            fleet,
            deleted_namespaces: Mutex::default(),
        }))
    }

    fn delete_namespaces(&self) -> Result<()> {
        for name in wait::take_namespaces() {
            let request =
                Request::new("/api/v1/namespaces").delete(&name, &DeleteParams::default())?;
            self.fleet.hub().send(request)?;
            self.deleted_namespaces.lock().push(name);
        }
        Ok(())
    }

    /// It does not wait for a Cluster to turn Ready again: a new fleet is quicker.
    fn put_back(&self) -> Result<()> {
        let fleet = &self.fleet;
        ensure!(
            !fleet.is_spoiled() && !std::thread::panicking(),
            "its state is unknown"
        );
        for cluster in std::iter::once(fleet.hub()).chain(fleet.members()) {
            cluster.start()?;
            cluster.thaw()?;
        }
        ensure!(
            settings(fleet)? == self.settings,
            "its fleet-wide objects have changed"
        );
        fleet.ensure_controller()?;
        fleet.clusters_are_ready()?;
        self.delete_namespaces()
    }
}

/// The objects that decide how Flotilla treats every namespace, and the members' nodes.
fn settings(fleet: &Fleet) -> Result<Value> {
    let hub = fleet.hub();
    let mut objects = Vec::new();
    for crd in hub.list("customresourcedefinitions")? {
        let spec = &crd["spec"];
        let group = spec["group"].as_str().unwrap_or_default();
        if group.ends_with("karmada.io") || group.ends_with("flotilla.dev") {
            if let (Some(name), true) =
                (crd["metadata"]["name"].as_str(), spec["scope"] == "Cluster")
            {
                objects.extend(hub.list(name)?);
            }
            objects.push(crd);
        }
    }
    for kind in ["configmaps", "secrets"] {
        for namespace in ["karmada-system", "karmada-cluster"] {
            objects.extend(hub.ns(namespace).list(kind)?);
        }
    }
    for member in fleet.members() {
        objects.extend(member.list("nodes")?);
    }
    // Bindings follow from templates, and those of earlier tests may still be going.
    objects.retain(|object| object["kind"] != "ClusterResourceBinding");
    let essence = |object: &Value| {
        let metadata = ["uid", "labels", "annotations", "deletionTimestamp"];
        json!([
            metadata.map(|field| &object["metadata"][field]),
            object["spec"],
            object["data"]
        ])
    };
    Ok(objects.iter().map(essence).collect())
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Err(error) = self.lent.delete_namespaces() {
            eprintln!("cannot delete the test's namespaces: {error:#}");
        }
    }
}

impl Drop for Exclusive {
    fn drop(&mut self) {
        if let Err(error) = self.lent.put_back() {
            eprintln!("the next test gets a new fleet: {error:#}");
            *self.berth.current.lock() = None;
        }
    }
}

impl Deref for Shared {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.lent.fleet
    }
}

impl Deref for Exclusive {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.lent.fleet
    }
}
