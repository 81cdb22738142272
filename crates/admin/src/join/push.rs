//! Joins a member in Push mode: a service account there, and its token in a Secret on the hub.

use anyhow::{Context, Result, bail};
use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_api::{Cluster, Uid, keys};
use flotilla_client::{Cause, Connection, Object, Target};
use k8s_openapi::api::core::v1::Secret;
use kube::Config;
use serde_json::{Value, json};

use super::options::Options;
use super::route::Route;
use super::undo::Created;
use super::vacancy::{self, Identity};
use crate::builtin::{self, Manifest};
use crate::hub::Fleet;
use crate::notice::{Notice, Notify};
use crate::tokens::{self, Token};
use crate::{agent, members, objects, push_account};

pub(super) struct Join<'a> {
    fleet: &'a Fleet,
    options: &'a Options,
    member: Connection,
    member_id: Uid,
    existing: Option<Cluster>,
    /// The hub's Secret from an earlier join.
    stored: Option<Secret>,
    pub(super) route: Route,
}

impl<'a> Join<'a> {
    pub(super) async fn plan(
        fleet: &'a Fleet,
        options: &'a Options,
        member: Connection,
        config: &Config,
    ) -> Result<Self> {
        let (hub, name) = (&fleet.hub, &options.name);
        let endpoint = &Route::new(config, &options.route, None, None)?.endpoint;
        let member_id = vacancy::member_id(hub, &member).await?;
        let identity = Identity::Push {
            id: &member_id,
            endpoint,
        };
        let existing = vacancy::existing(members::chosen(hub, &[]).await?, name, identity)?;
        let stored = objects::get(hub, CLUSTER_NAMESPACE, name).await?;
        let route = Route::new(config, &options.route, existing.as_ref(), stored.as_ref())?;
        let join = Self {
            fleet,
            options,
            member,
            member_id,
            existing,
            stored,
            route,
        };
        if join.existing.is_none() {
            objects::dry_run(hub, &join.cluster(), join.cluster_patch()).await?;
        }
        // Only an administrator may create the role.
        let [_, (role, rules), _] = join.account();
        objects::dry_run(&join.member, &role, rules).await?;
        Ok(join)
    }

    pub(super) fn targets(&self) -> Vec<Target> {
        let in_member = self.account().into_iter().map(|(target, _)| target);
        in_member.chain([self.secret(), self.cluster()]).collect()
    }

    /// The earlier token is revoked only once the new one works and is stored.
    pub(super) async fn apply(&self, notify: Notify<'_>) -> Result<()> {
        let (fleet, member, name) = (self.fleet, &self.member, &self.options.name);
        let mut created = Created::default();
        let token = match self.write(&mut created, notify).await {
            Ok(token) => token,
            Err(error) => return Err(created.undo(error).await),
        };
        let stored = self.stored.as_ref();
        push_account::revoke(member, name, &fleet.hub_id, stored, Some(&token)).await?;
        // Whatever its mode was, since a change of mode may have broken off here.
        if self.existing.is_some() {
            let removed = agent::remove(fleet, name, Some(member)).await;
            removed.context("the cluster has new credentials, but an agent that it had may be left: run this again")?;
        }
        Ok(())
    }

    async fn write(&self, created: &mut Created, notify: Notify<'_>) -> Result<Token> {
        let hub = &self.fleet.hub;
        let token = self.issue_token(created).await?;
        self.try_token(&token, notify).await?;
        ensure_namespace(hub, created).await?;
        let (target, mut patch) = (self.cluster(), self.cluster_patch());
        let cluster = match &self.existing {
            Some(existing) => {
                patch["metadata"]["uid"] = json!(existing.metadata.uid);
                objects::patch(hub, &target, patch).await?
            }
            None => {
                // The Secret comes first, so that the Cluster is never seen without it.
                self.store(&token, None, created).await?;
                created.create(hub, &target, patch).await?
            }
        };
        self.store(&token, Some(&cluster), created).await?;
        Ok(token)
    }

    async fn issue_token(&self, created: &mut Created) -> Result<Token> {
        let (member, account) = (&self.member, self.account());
        let (secret, mut request) = tokens::request(&account[0].0);
        request["metadata"]["labels"] = json!({keys::SYSTEM: "true"});
        request["metadata"]["annotations"][keys::HUB] = json!(self.fleet.hub_id);
        ensure_namespace(member, created).await?;
        for (target, body) in account {
            created.ensure(member, &target, body).await?;
        }
        created.create(member, &secret, request).await?;
        tokens::issued(member, &secret).await
    }

    /// Connects as the hub will. A gateway in front of the member may know no service accounts.
    async fn try_token(&self, token: &Token, notify: Notify<'_>) -> Result<()> {
        let (route, name) = (&self.route, &self.options.name);
        let what = format!("cannot use the new token at {route}");
        let connection = route.connect(self.member.site(), token, self.existing.as_ref());
        let connection = connection.context(what.clone())?;
        match connection.identify().await {
            Ok(id) if id == self.member_id => {}
            Ok(_) => bail!(
                "{route} leads to another cluster than the member's kubeconfig does: check the address"
            ),
            Err(failure) if failure.cause == Cause::Unreachable && route.is_for_the_hub_alone => {
                notify(Notice::Warning(format!(
                    "{route} does not work from here ({failure}); `kubectl get cluster {name}` shows whether it does from the hub"
                )));
            }
            Err(failure) => return Err(failure).context(what),
        }
        Ok(())
    }

    async fn store(
        &self,
        token: &Token,
        owner: Option<&Object>,
        created: &mut Created,
    ) -> Result<()> {
        let owner = owner.map(|cluster| {
            let mut reference = builtin::owner_reference(cluster);
            reference["controller"] = true.into();
            reference
        });
        let secret = json!({
            "metadata": {"labels": {keys::SYSTEM: "true"}, "ownerReferences": Vec::from_iter(owner)},
            "data": self.route.secret_data(token),
        });
        let (hub, target) = (&self.fleet.hub, self.secret());
        created.ensure(hub, &target, secret).await
    }

    fn account(&self) -> [Manifest; 3] {
        push_account::manifests(self.member.site(), CLUSTER_NAMESPACE, &self.options.name)
    }

    fn cluster(&self) -> Target {
        Target::hub::<Cluster>("", &self.options.name)
    }

    fn secret(&self) -> Target {
        Target::hub::<Secret>(CLUSTER_NAMESPACE, &self.options.name)
    }

    fn cluster_patch(&self) -> Value {
        let mut cluster = self.route.patch();
        self.options.location.add_to(&mut cluster);
        let spec = &mut cluster["spec"];
        spec["id"] = json!(self.member_id);
        spec["syncMode"] = "Push".into();
        spec["secretRef"] = json!({"namespace": CLUSTER_NAMESPACE, "name": self.options.name});
        cluster
    }
}

async fn ensure_namespace(server: &Connection, created: &mut Created) -> Result<()> {
    let (target, body) = builtin::system_namespace(server.site(), CLUSTER_NAMESPACE);
    created.ensure(server, &target, body).await
}
