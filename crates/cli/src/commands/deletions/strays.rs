//! `flotilla deletions strays`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::{Cluster, SyncMode, Uid, conditions, group_of, keys};
use flotilla_cluster::{StraySearch, identify};
use flotilla_runtime::{
    Action, Catalog, Cause, Connection, Object, Propagation, Read, Site, Target, Write,
    load_kubeconfig,
};

use crate::kinds::{self, Named};
use crate::{members, output};

const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla deletions strays cluster1
  flotilla deletions strays cluster1 --delete
  flotilla deletions strays cluster1 pvc/data -n shop --release")]
pub(crate) struct Args {
    /// The cluster to search
    cluster: String,
    /// Only this object, such as pvc/data
    #[arg(value_name = "TYPE/NAME")]
    object: Option<Named>,
    /// Only the copies in this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Delete them. One that holds data is deleted only when it is named
    #[arg(long, conflicts_with = "release")]
    delete: bool,
    /// Leave them running as the member's own, without Flotilla's markers
    #[arg(long)]
    release: bool,
    /// A kubeconfig for the member, which a Pull cluster needs [default: the hub's own credentials for it]
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: Option<PathBuf>,
}

pub(super) async fn run(hub: &Connection, hub_id: &str, args: Args) -> Result<()> {
    let member = connect(hub, &members::named(hub, &args.cluster).await?, &args).await?;
    let catalog = kinds::served(&member).await?;
    let search = StraySearch {
        hub,
        hub_id,
        member: &member,
        cluster: &args.cluster,
        caches: None,
        finds_released: true,
    };
    let strays = search
        .run(&catalog)
        .await
        .context("cannot search for strays")?;
    for (kind, failure) in &strays.unlisted {
        let plural = kind.plural();
        output::progress(format_args!("warning: cannot list {plural}: {failure}"));
    }
    let mut strays = strays.found;
    strays.retain(|it| {
        args.namespace
            .as_ref()
            .is_none_or(|only| it.namespace() == only)
    });
    if let Some(named) = &args.object {
        strays.retain(|it| named.names(&it.id(), &catalog));
        ensure!(
            !strays.is_empty(),
            "{named} is no stray in cluster {}",
            args.cluster
        );
        ensure!(
            strays.len() == 1,
            "{named} names {} strays: narrow it with -n, or with TYPE.GROUP",
            strays.len()
        );
    }
    if strays.is_empty() {
        output::progress("Every copy has its Work.");
        return Ok(());
    }
    if !args.delete && !args.release {
        let row =
            |it: &Arc<Object>| [it.kind().name(), it.namespace(), it.name()].map(String::from);
        return output::table(["KIND", "NAMESPACE", "NAME"], strays.iter().map(row));
    }

    let spares_data = args.delete && args.object.is_none();
    let owners = match spares_data {
        true => {
            (owners_of_data(&member, &catalog).await).context("cannot find out what holds data")?
        }
        false => BTreeSet::new(),
    };
    for stray in strays {
        let id = stray.id();
        if spares_data && (is_data(&stray) || owners.contains(stray.uid())) {
            let command = args.naming(&stray);
            output::result(format_args!(
                "{id} stays, as it holds data. To delete that too: {command}"
            ))?;
        } else {
            let done = settle(&member, stray, args.delete).await;
            let done = done.with_context(|| format!("cannot write {id}"))?;
            output::result(format_args!("{id} {done}"))?;
        }
    }
    Ok(())
}

impl Args {
    /// The command that deletes one stray, whatever it holds.
    fn naming(&self, stray: &Object) -> String {
        let kind = stray.kind();
        let type_ = format!("{}.{}", kind.plural(), kind.group());
        let (type_, name) = (type_.trim_end_matches('.'), stray.name());
        let mut command = format!("flotilla deletions strays {} {type_}/{name}", self.cluster);
        if !stray.namespace().is_empty() {
            command += &format!(" -n {}", stray.namespace());
        }
        if let Some(path) = &self.cluster_kubeconfig {
            command += &format!(" --cluster-kubeconfig {path:?}");
        }
        command + " --delete"
    }
}

async fn connect(hub: &Connection, cluster: &Cluster, args: &Args) -> Result<Connection> {
    let name = cluster.name();
    let Some(path) = &args.cluster_kubeconfig else {
        ensure!(
            cluster.spec.sync_mode == SyncMode::Push,
            "the hub has no way into the Pull cluster {name}: pass --cluster-kubeconfig. Its agent reports: {}",
            conditions::find(cluster.conditions(), conditions::STRAYS)
                .map_or("no strays", |it| &it.message)
        );
        return members::connect(hub, cluster).await;
    };
    let config = load_kubeconfig(Some(path), None).await;
    let member = Connection::new(Site::member(name), config.context("--cluster-kubeconfig")?)?;
    // In another member, every copy that this one lacks would look like a stray.
    if cluster.spec.id.is_empty() {
        ensure!(
            !args.delete && !args.release,
            "Cluster {name} has no spec.id to check the kubeconfig by: run `flotilla join {name} --cluster-kubeconfig {path:?}` first"
        );
    } else {
        ensure!(
            identify(&member).await?.as_str() == cluster.spec.id,
            "the kubeconfig leads to another cluster than {name}: check --cluster-kubeconfig"
        );
    }
    Ok(member)
}

fn is_data(object: &Object) -> bool {
    matches!(
        (object.kind().group(), object.kind().name()),
        (
            "",
            "PersistentVolumeClaim" | "PersistentVolume" | "Namespace"
        ) | ("apiextensions.k8s.io", "CustomResourceDefinition")
    )
}

/// Whatever would take a claim, a volume, a namespace or a CRD with it, however far removed.
async fn owners_of_data(member: &Connection, catalog: &Catalog) -> Result<BTreeSet<Uid>> {
    let mut owned = Vec::new();
    for (group, kind) in [
        ("", "PersistentVolumeClaim"),
        ("", "PersistentVolume"),
        ("", "Namespace"),
        ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ] {
        let kind = catalog.versions(group, kind).first();
        let list = Read::List {
            site: member.site().clone(),
            kind: kind
                .context("the member's discovery is incomplete")?
                .clone(),
            namespace: String::new(),
        };
        owned.extend(member.read(&list).await?);
    }
    let mut owners = BTreeSet::new();
    while let Some(object) = owned.pop() {
        for owner in object.meta().owner_references.unwrap_or_default() {
            let kind = catalog
                .versions(group_of(&owner.api_version), &owner.kind)
                .first();
            if let (true, Some(kind)) = (owners.insert(Uid(owner.uid)), kind) {
                let at = Target::new(member.site().clone(), kind, object.namespace(), &owner.name);
                owned.extend(member.find(&at).await?);
            }
        }
    }
    Ok(owners)
}

/// Deletes or releases a stray, unless a Work has written it since it was found. Says which.
async fn settle(
    member: &Connection,
    mut stray: Arc<Object>,
    deletes: bool,
) -> Result<&'static str> {
    let writer = |it: &Object| {
        let mut notes = it.meta().annotations.unwrap_or_default();
        (
            it.uid().clone(),
            notes.remove(keys::HUB),
            notes.remove(keys::WORK_STAMP),
        )
    };
    let (target, found_as) = (stray.target(member.site()), writer(&stray));
    for _ in 0..ATTEMPTS {
        let deletion = Action::Delete {
            uid: stray.uid().clone(),
            resource_version: Some(stray.resource_version().to_owned()),
            propagation: Propagation::Background,
        };
        let write = match deletes {
            true => Write::new(target.clone(), deletion),
            false => {
                flotilla_execution::release(member.site(), &stray).context("it has no markers")?
            }
        };
        match member.perform(&write).await {
            Ok(_) => return Ok(if deletes { "deleted" } else { "released" }),
            Err(failure) if matches!(failure.cause, Cause::Conflict | Cause::NotFound) => {}
            Err(failure) => return Err(failure.into()),
        }
        match member.find(&target).await? {
            Some(latest) if writer(&latest) == found_as => stray = latest,
            _ => return Ok("is passed over: it changed meanwhile"),
        }
    }
    bail!("it keeps changing: try again")
}
