//! What Flotilla has left in a member: markers, the epoch's Lease, and the hub's account.

use std::sync::Arc;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use flotilla_api::{Cluster, SyncMode, keys, names};
use flotilla_cluster::{Account, identify};
use flotilla_runtime::{
    Cause, Connection, Failure, Feed, MemberAccess, Object, Site, load_kubeconfig,
};
use k8s_openapi::api::coordination::v1::Lease;

use super::Args;
use super::record::Record;
use crate::{kinds, output};

const ATTEMPTS: usize = 10;

pub(super) struct Member {
    pub(super) connection: Connection,
    is_administrator: bool,
    name: String,
    hub_id: String,
    account: Account,
}

impl Member {
    /// `None`, after a warning, where the unjoin may go on without the member.
    pub(super) async fn reach(
        hub: &Connection,
        hub_id: &str,
        record: &Record,
        has_cluster: bool,
        args: &Args,
    ) -> Result<Option<Self>> {
        let (name, spec) = (record.cluster.name(), &record.cluster.spec);
        let site = Site::member(name);
        let is_administrator = args.names_a_kubeconfig();
        let connection = if is_administrator {
            let config = load_kubeconfig(
                args.cluster_kubeconfig.as_deref(),
                args.cluster_context.as_deref(),
            );
            Connection::new(site, config.await.context("--cluster-kubeconfig")?)
        } else if spec.sync_mode == SyncMode::Pull {
            warn_of_leftovers(name, &anyhow!("the hub has no way into a Pull cluster"));
            return Ok(None);
        } else {
            MemberAccess::new(spec, record.credentials.as_ref()).and_then(|it| it.connect(&site))
        };
        let stored = record.credentials.as_ref();
        let seen = async {
            let connection = connection?;
            let id = identify(&connection).await?;
            let account = Account::find(&connection, &record.cluster, stored, hub_id).await?;
            Ok::<_, Failure>((connection, id, account))
        };
        let (connection, id, account) = match seen.await {
            Ok(seen) => seen,
            Err(failure) => {
                // An earlier run may have stopped right after it revoked this token.
                let is_revoked = matches!(failure.cause, Cause::Unauthorized | Cause::Forbidden);
                ensure!(
                    args.force || (is_revoked && !has_cluster && !is_administrator),
                    "{failure}; name a --cluster-kubeconfig that works, or pass --force to leave the member as it is"
                );
                warn_of_leftovers(name, &failure.into());
                return Ok(None);
            }
        };
        ensure!(
            spec.id.is_empty() || spec.id == id.as_str(),
            "the kubeconfig leads to another cluster than {name}: check --cluster-kubeconfig and --cluster-context"
        );
        let is_this_member = |it: &Cluster| it.spec.id == id.as_str() && it.name() != name;
        let others = hub.all(is_this_member).await;
        if let Some(other) = others.context("cannot list the clusters")?.first() {
            bail!(
                "this member is in the fleet as {}: unjoin it by that name",
                other.name()
            );
        }
        Ok(Some(Self {
            connection,
            is_administrator,
            name: name.to_owned(),
            hub_id: hub_id.to_owned(),
            account,
        }))
    }

    pub(super) fn print_removals(&self) -> Result<()> {
        let site = self.connection.site();
        output::result(format_args!(
            "  Flotilla's markers on whatever stays, and its Lease, in {site}"
        ))?;
        for object in self.account.objects() {
            output::result(format_args!("  {}", object.target(site)))?;
        }
        if self.account.is_shared {
            output::result(
                "The service account stays, since another hub or Karmada has a token for it.",
            )?;
        }
        Ok(())
    }

    /// The account goes last, since this may be acting as it.
    pub(super) async fn clean(&self) -> Result<()> {
        let member = &self.connection;
        let catalog = kinds::served(member).await?;
        let feeds: Vec<Feed> = catalog
            .stored()
            .map(|kind| Feed::copies(member.site(), kind))
            .collect();
        for feed in feeds {
            match member.glance(&feed).await {
                Ok(objects) => {
                    for object in objects {
                        self.clear(object).await?;
                    }
                }
                Err(failure) if failure.cause == Cause::Unreachable => return Err(failure.into()),
                Err(failure) => output::progress(format_args!(
                    "warning: {feed} may keep their markers: {failure}"
                )),
            }
        }
        let deleted = if self.is_administrator {
            self.account.delete(member).await
        } else {
            self.account.delete_itself(member).await
        };
        deleted.context("cannot delete the hub's service account")
    }

    /// The controller has released the copies that had a Work and that it could reach.
    async fn clear(&self, mut object: Arc<Object>) -> Result<()> {
        let (member, target) = (&self.connection, object.target(self.connection.site()));
        for _ in 0..ATTEMPTS {
            let notes = object.meta().annotations.unwrap_or_default();
            if notes.get(keys::HUB) != Some(&self.hub_id) {
                return Ok(());
            }
            let home = notes.get(keys::WORK_NAMESPACE);
            if home.is_none() && object.kind().is::<Lease>() {
                return member
                    .delete(&object)
                    .await
                    .with_context(|| format!("cannot delete {target}"));
            }
            let is_ours = home == Some(&names::execution_namespace(&self.name));
            let Some(write) =
                flotilla_execution::release_for_now(member.site(), &object, &self.hub_id)
                    .filter(|_| is_ours)
            else {
                return Ok(());
            };
            match member.perform(&write).await {
                Err(failure) if matches!(failure.cause, Cause::Conflict | Cause::NotFound) => {}
                written => {
                    return written
                        .map(drop)
                        .with_context(|| format!("cannot release {target}"));
                }
            }
            match member.find(&target).await? {
                Some(latest) => object = latest,
                None => return Ok(()),
            }
        }
        bail!("{target} keeps changing")
    }
}

pub(super) fn warn_of_leftovers(name: &str, why: &Error) {
    output::progress(format_args!(
        "warning: the member may keep what Flotilla put there ({why:#}). `flotilla unjoin {name} --cluster-kubeconfig FILE` removes that, also later."
    ));
}
