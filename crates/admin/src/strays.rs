//! Finds, deletes or releases strays: this hub's copies in a member for which it has no Work.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::{SyncMode, Uid, conditions, group_of, keys};
use flotilla_client::{Catalog, Connection, Object, Target};
use flotilla_cluster::StraySearch;
use flotilla_interpreter::DATA_KINDS;

use crate::hub::{Fleet, Kubeconfig};
use crate::kinds::{self, ObjectName};
use crate::notice::{Notice, Notify};
use crate::{members, objects};

#[derive(Clone, Debug)]
pub struct Options {
    pub cluster: String,
    /// For the member. Without one, the hub's own credentials are used.
    pub kubeconfig: Option<Kubeconfig>,
    pub namespace: Option<String>,
    pub object: Option<ObjectName>,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Leave,
    /// One that holds data is deleted only when it is named.
    Delete,
    /// Leave it running as the member's own, without Flotilla's markers.
    Release,
}

pub struct Plan {
    pub strays: Vec<Stray>,
    member: Connection,
}

/// Its metadata, and what is to be done with it.
pub struct Stray(pub Arc<Object>, pub Action);

pub async fn plan(fleet: &Fleet, options: &Options, notify: Notify<'_>) -> Result<Plan> {
    let (Fleet { hub, hub_id }, cluster) = (fleet, &options.cluster);
    let member = connect(hub, options).await?;
    let catalog = kinds::served(&member).await?;
    let search = StraySearch {
        hub,
        hub_id,
        member: &member,
        cluster,
        caches: None,
        finds_released: true,
    };
    let searched = search.run(&catalog).await;
    let searched = searched.context("cannot search for strays")?;
    for (kind, failure) in &searched.unlisted {
        let plural = kind.plural();
        notify(Notice::Warning(format!("cannot list {plural}: {failure}")));
    }
    let mut found = searched.found;
    if let Some(namespace) = &options.namespace {
        found.retain(|it| it.namespace() == namespace);
    }
    let mut spared = BTreeSet::new();
    if let Some(named) = &options.object {
        found.retain(|it| named.names(&it.id(), &catalog));
        let count = found.len();
        ensure!(count > 0, "{named} is no stray in cluster {cluster}");
        ensure!(
            count == 1,
            "{named} names {count} strays: narrow it with -n, or with TYPE.GROUP"
        );
    } else if options.action == Action::Delete && !found.is_empty() {
        let holders = holders_of_data(&member, &catalog).await;
        spared = holders.context("cannot find out what holds data")?;
    }
    let stray = |object: Arc<Object>| match spared.contains(object.uid()) {
        true => Stray(object, Action::Leave),
        false => Stray(object, options.action),
    };
    let strays = found.into_iter().map(stray).collect();
    Ok(Plan { strays, member })
}

impl Plan {
    /// Carries out one stray's action. False if there is none, or if a Work has written the object
    /// since it was found.
    pub async fn apply(&self, Stray(object, action): &Stray) -> Result<bool> {
        let site = self.member.site();
        let writer = |it: &Object| {
            let stamp = objects::annotation(it, keys::WORK_STAMP);
            (it.uid().clone(), objects::hub_id_of(it), stamp)
        };
        let change = |latest: &Object| {
            Ok(match action {
                _ if writer(latest) != writer(object) => None,
                Action::Leave => None,
                Action::Delete => Some(objects::deletion(site, latest)),
                Action::Release => flotilla_execution::release(site, latest),
            })
        };
        objects::edit(&self.member, &object.target(site), change).await
    }
}

async fn connect(hub: &Connection, options: &Options) -> Result<Connection> {
    let (name, kubeconfig) = (&options.cluster, options.kubeconfig.as_ref());
    let cluster = members::named(hub, name).await?;
    if kubeconfig.is_none() && cluster.spec.sync_mode == SyncMode::Pull {
        let reported = conditions::find(cluster.conditions(), conditions::STRAYS);
        let reported = reported.map_or("no strays", |it| &it.message);
        bail!(
            "the hub has no way into the Pull cluster {name}: pass --cluster-kubeconfig. Its agent reports: {reported}"
        );
    }
    // In another member, every copy that this one lacks would look like a stray.
    if kubeconfig.is_some() && cluster.spec.id.is_empty() && options.action != Action::Leave {
        let join = members::join_command(name);
        bail!("Cluster {name} has no spec.id to check the kubeconfig by: run `{join}` first");
    }
    members::reach(hub, &cluster, kubeconfig).await
}

/// Every object of a kind that holds data, and whatever would take one with it, however far removed.
async fn holders_of_data(member: &Connection, catalog: &Catalog) -> Result<BTreeSet<Uid>> {
    let mut unvisited = Vec::new();
    for (group, kind) in DATA_KINDS {
        let Some(kind) = catalog.versions(group, kind).first() else {
            bail!("the member's discovery lacks {kind}");
        };
        unvisited.extend(objects::metadata(member, kind, "").await?);
    }
    let mut holders: BTreeSet<Uid> = unvisited.iter().map(|it| it.uid().clone()).collect();
    while let Some(object) = unvisited.pop() {
        for owner in object.meta().owner_references.unwrap_or_default() {
            let kinds = catalog.versions(group_of(&owner.api_version), &owner.kind);
            if let (true, Some(kind)) = (holders.insert(Uid(owner.uid)), kinds.first()) {
                let at = Target::new(member.site().clone(), kind, object.namespace(), &owner.name);
                unvisited.extend(objects::find(member, &at).await?);
            }
        }
    }
    Ok(holders)
}
