//! `flotilla promote`: makes templates of what runs in a member, and has the hub adopt it in place.

mod gather;
mod policy;
mod rehearsal;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use flotilla_api::{Cluster, SkippedNamespaces, SyncMode};
use flotilla_cluster::identify;
use flotilla_runtime::{Action, Connection, Site, Target, Write, load_kubeconfig};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;

use self::gather::{Item, Source};
use self::policy::Policy;
use crate::hub::{self, Access};
use crate::kinds::Subject;
use crate::{members, namespaces, output, wait};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flotilla promote deploy web -C eu-1 -n shop --dry-run
  flotilla promote clusterrole/reader -C eu-1")]
pub(crate) struct Args {
    #[command(flatten)]
    subject: Subject,
    /// The cluster that the object runs in
    #[arg(short = 'C', long, value_name = "NAME")]
    cluster: String,
    #[command(flatten)]
    namespace: namespaces::Namespace,
    /// Also promote the ConfigMaps, Secrets and other objects that it refers to
    #[arg(short, long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    dependencies: bool,
    /// The name of the policy to create [default: the object's, and a hash]
    #[arg(long, value_name = "NAME")]
    policy_name: Option<String>,
    /// A kubeconfig for the member, which a Pull cluster needs [default: the hub's own credentials]
    #[arg(long, value_name = "FILE")]
    cluster_kubeconfig: Option<PathBuf>,
    /// The context to use in that kubeconfig or, without one, in KUBECONFIG
    #[arg(long, value_name = "NAME")]
    cluster_context: Option<String>,
    /// Check everything, and only say what would be created
    #[arg(long)]
    dry_run: bool,
}

pub(super) async fn run(access: &Access, args: Args) -> Result<()> {
    let named = args.subject.named()?;
    let (hub, hub_id) = access.connect_installed().await?;
    let cluster = members::named(&hub, &args.cluster).await?;
    let member = connect(&hub, &cluster, &args).await?;
    let source = Source::new(&hub, &hub_id, &member).await?;
    let object = source
        .object(&named, &args.namespace.or_default(&hub))
        .await?;
    let (id, name) = (object.target.id(), cluster.name());
    ensure!(
        !id.is("", "Namespace") && !SkippedNamespaces::default().covers(&id.namespace),
        "{id} cannot be promoted: namespaces reach members with no policy, and kube-* and Flotilla's own never do"
    );
    let mut items = Vec::new();
    if args.dependencies {
        items = source.dependencies(&object).await?;
    }
    let policy = Policy::new(&hub, &cluster, &object, &items, &args).await?;
    if object.is_on_hub && !policy.exists {
        ensure!(
            object.is_managed,
            "the hub has {id} already: to manage the one in cluster {name} too, add that cluster to its policy, with conflictResolution: Overwrite"
        );
        return output::result(format_args!(
            "{id} in cluster {name} is managed by the hub already."
        ));
    }
    items.push(object);

    let space = Target::hub::<Namespace>("", &id.namespace);
    let found = if id.namespace.is_empty() {
        None
    } else {
        hub.find(&space).await?
    };
    let lacks_namespace = found.is_none() && !id.namespace.is_empty();
    rehearsal::check_cluster(&cluster, &id.namespace, found.as_deref())?;
    rehearsal::check(&hub, &member, &cluster, &items, !lacks_namespace).await?;

    let creator = Creator {
        hub: &hub,
        dry_run: args.dry_run,
    };
    if lacks_namespace {
        let body =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": space.name}});
        creator
            .create(Write::new(space, Action::Create(body)))
            .await?;
        if !args.dry_run {
            rehearsal::check(&hub, &member, &cluster, &items, true).await?;
        }
    }
    // The policy is in force before any template exists, so no broader one can claim it.
    if !policy.exists {
        creator.create(Write::create(&policy.object)).await?;
    }
    if !args.dry_run {
        policy.await_controller(&hub).await?;
    }
    for item in &items {
        if !item.is_on_hub {
            let action = Action::Create(item.template.clone());
            creator
                .create(Write::new(item.target.clone(), action))
                .await?;
        }
    }
    if args.dry_run {
        return output::result(format_args!(
            "{id} in cluster {name} would be adopted as it runs. Nothing was written."
        ));
    }
    for item in &items {
        if !item.is_on_hub || item.target.id() == id {
            await_adoption(&member, &hub_id, item).await?;
        }
    }
    output::result(format_args!(
        "{id} in cluster {name} is managed by the hub now."
    ))
}

async fn connect(hub: &Connection, cluster: &Cluster, args: &Args) -> Result<Connection> {
    let name = cluster.name();
    if args.cluster_kubeconfig.is_none() && args.cluster_context.is_none() {
        ensure!(
            cluster.spec.sync_mode == SyncMode::Push,
            "the hub has no way into a Pull cluster: pass --cluster-kubeconfig"
        );
        return members::connect(hub, cluster).await;
    }
    let config = load_kubeconfig(
        args.cluster_kubeconfig.as_deref(),
        args.cluster_context.as_deref(),
    );
    let member = Connection::new(
        Site::member(name),
        config.await.context("--cluster-kubeconfig")?,
    )?;
    ensure!(
        cluster.spec.id.is_empty() || cluster.spec.id == identify(&member).await?.as_str(),
        "the kubeconfig leads to another cluster than {name}: check --cluster-kubeconfig and --cluster-context"
    );
    Ok(member)
}

struct Creator<'a> {
    hub: &'a Connection,
    dry_run: bool,
}

impl Creator<'_> {
    async fn create(&self, write: Write) -> Result<()> {
        if self.dry_run {
            return output::result(format_args!("Would create {}.", write.target));
        }
        let written = hub::perform(self.hub, &write).await;
        written.context("run this again once the cause is gone")?;
        output::result(format_args!("Created {}.", write.target))
    }
}

async fn await_adoption(member: &Connection, hub_id: &str, item: &Item) -> Result<()> {
    let target = item.live.target(member.site());
    let what = format!("{target} to be adopted: the conditions of its binding say why it is not");
    wait::until(&what, || async {
        let found = member.find(&target).await?;
        Ok(found
            .filter(|live| gather::hub_of(live).as_deref() == Some(hub_id))
            .map(drop))
    })
    .await
}
