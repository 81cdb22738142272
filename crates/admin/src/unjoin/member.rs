//! Removes what Flotilla has left in a member: its markers, its Lease, and the hub's account.

use anyhow::{Context, Result, anyhow, bail};
use flotilla_api::{Cluster, SyncMode, keys, names};
use flotilla_client::{Cause, Connection, Feed, MemberAccess, Object, Site, Write};
use k8s_openapi::api::coordination::v1::Lease;

use super::options::Options;
use super::record::Record;
use crate::hub::Fleet;
use crate::notice::{Notice, Notify};
use crate::push_account::Account;
use crate::{kinds, members, objects};

pub(super) struct Member {
    pub(super) connection: Connection,
    pub(super) account: Account,
    /// Otherwise the connection acts as the very account that is to be deleted.
    is_administrator: bool,
}

impl Member {
    /// `None`, after a warning, where the unjoin may go on without the member.
    pub(super) async fn reach(
        fleet: &Fleet,
        record: &Record,
        has_cluster: bool,
        options: &Options,
        notify: Notify<'_>,
    ) -> Result<Option<Self>> {
        let (cluster, stored) = (&record.cluster, record.credentials.as_ref());
        let (name, site) = (cluster.name(), Site::member(cluster.name()));
        let connection = match &options.kubeconfig {
            Some(own) => Connection::new(site, own.load().await.context("--cluster-kubeconfig")?),
            None if cluster.spec.sync_mode == SyncMode::Pull => {
                let why = anyhow!("the hub has no way into a Pull cluster");
                notify(leftovers(name, &why));
                return Ok(None);
            }
            None => MemberAccess::new(&cluster.spec, stored).and_then(|it| it.connect(&site)),
        };
        let is_administrator = options.kubeconfig.is_some();
        let reached = async {
            let connection = connection?;
            let id = connection.identify().await?;
            let account = Account::find(&connection, cluster, stored, &fleet.hub_id).await?;
            anyhow::Ok((connection, id, account))
        };
        // An earlier run may have stopped right after it revoked this token.
        let is_revoked = |error: &anyhow::Error| {
            let cause = objects::cause_of(error);
            let is_refused = matches!(cause, Some(Cause::Unauthorized | Cause::Forbidden));
            is_refused && !has_cluster && !is_administrator
        };
        let (connection, id, account) = match reached.await {
            Ok(reached) => reached,
            Err(error) if options.force || is_revoked(&error) => {
                notify(leftovers(name, &error));
                return Ok(None);
            }
            Err(error) => bail!(
                "{error:#}; name a --cluster-kubeconfig that works, or pass --force to leave the member as it is"
            ),
        };
        members::check_identity(cluster, &id)?;
        let is_this_member = |it: &Cluster| it.spec.id == id.as_str() && it.name() != name;
        let others = objects::all(&fleet.hub, is_this_member).await?;
        if let Some(other) = others.first().map(Cluster::name) {
            bail!("this member is in the fleet as {other}: unjoin it by that name");
        }
        Ok(Some(Self {
            connection,
            account,
            is_administrator,
        }))
    }

    /// The account goes last, since this may be acting as it.
    pub(super) async fn clean(
        &self,
        hub_id: &str,
        cluster: &str,
        notify: Notify<'_>,
    ) -> Result<()> {
        let (member, site) = (&self.connection, self.connection.site());
        let catalog = kinds::served(member).await?;
        let feeds: Vec<Feed> = catalog.stored().map(|it| Feed::copies(site, it)).collect();
        let cleanup = |object: &Object| Ok(cleanup(object, site, hub_id, cluster));
        for feed in feeds {
            match member.list_metadata(&feed.query()).await {
                Ok(marked) => {
                    for object in marked {
                        if cleanup(&object)?.is_some() {
                            objects::edit(member, &object.target(site), cleanup).await?;
                        }
                    }
                }
                Err(failure) if failure.cause == Cause::Unreachable => return Err(failure.into()),
                Err(failure) => notify(Notice::Warning(format!(
                    "{feed} may keep their markers: {failure}"
                ))),
            }
        }
        let deleted = match self.is_administrator {
            true => objects::delete(member, &self.account.objects).await,
            false => self.account.delete_itself(member).await,
        };
        deleted.context("cannot delete the hub's service account")
    }
}

/// Deletes this hub's Lease, or releases a copy that the controller could not: one that had no
/// Work, or was out of its reach.
fn cleanup(object: &Object, site: &Site, hub_id: &str, cluster: &str) -> Option<Write> {
    objects::hub_id_of(object).filter(|id| id == hub_id)?;
    match objects::annotation(object, keys::WORK_NAMESPACE) {
        Some(home) if home == names::execution_namespace(cluster) => {
            flotilla_execution::release_for_now(site, object, hub_id)
        }
        None if object.kind().is::<Lease>() => Some(objects::deletion(site, object)),
        _ => None,
    }
}

pub(super) fn leftovers(cluster: &str, why: &anyhow::Error) -> Notice {
    Notice::Warning(format!(
        "the member may keep what Flotilla put there ({why:#}). `flotilla unjoin {cluster} --cluster-kubeconfig FILE` removes that, now or later."
    ))
}
