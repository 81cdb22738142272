//! Joins a member in Pull mode: an account on the hub, and an agent in the member that holds its token.

use anyhow::Result;
use flotilla_api::names::{CLUSTER_NAMESPACE, execution_namespace};
use flotilla_api::{Cluster, SyncMode};
use flotilla_client::{Action, Connection, Object, Site, Target};
use k8s_openapi::api::core::v1::Secret;
use kube::Config;
use serde_json::{Value, json};

use super::options::Options;
use super::vacancy::{self, Identity};
use crate::agent::kubeconfig::{self, Credential, File};
use crate::agent::manifests::Installation;
use crate::agent::{self, grants};
use crate::hub::{self, Fleet};
use crate::{builtin, members, objects, push_account, tokens};

pub(super) struct Join<'a> {
    fleet: &'a Fleet,
    options: &'a Options,
    hub_config: &'a Config,
    member: Option<Connection>,
    existing: Option<Cluster>,
    /// A merge patch, in which null takes a field out.
    cluster_patch: Value,
    /// Where the agent's kubeconfig goes: to a file or, without one, into the member.
    file: Option<File>,
    installation: Option<Installation<'a>>,
    pub(super) hub_address: String,
}

impl<'a> Join<'a> {
    pub(super) async fn plan(
        fleet: &'a Fleet,
        options: &'a Options,
        member: Option<Connection>,
        hub_config: &'a Config,
    ) -> Result<Self> {
        let (hub, name, agent) = (&fleet.hub, &options.name, &options.agent);
        let mut cluster_patch = json!({"spec": {"syncMode": "Pull", "apiEndpoint": null, "proxyURL": null, "secretRef": null}});
        options.location.add_to(&mut cluster_patch);
        let mut id = None;
        if let Some(member) = &member {
            cluster_patch["spec"]["id"] = json!(id.insert(vacancy::member_id(hub, member).await?));
        }
        let all = members::chosen(hub, &[]).await?;
        let existing = vacancy::existing(all, name, Identity::Pull(id.as_ref()))?;
        let file = agent.kubeconfig.as_deref().map(File::open).transpose()?;
        let installation = match member.clone().filter(|_| file.is_none()) {
            Some(member) => Some(Installation::inspect(member, &fleet.hub_id, name).await?),
            None => None,
        };
        let earlier = match (&file, &installation) {
            (Some(file), _) => file.hub_address.as_deref(),
            (None, installed) => installed.as_ref().and_then(|it| it.hub_address.as_deref()),
        };
        let given = agent.hub_server.as_deref().or(earlier);
        let hub_address = kubeconfig::hub_address(hub_config, given)?;
        if existing.is_none() {
            let target = Target::hub::<Cluster>("", name);
            objects::dry_run(hub, &target, cluster_patch.clone()).await?;
        }
        Ok(Self {
            fleet,
            options,
            hub_config,
            member,
            existing,
            cluster_patch,
            file,
            installation,
            hub_address,
        })
    }

    pub(super) fn targets(&self) -> Vec<Target> {
        let name = &self.options.name;
        let mut manifests = grants::manifests(name);
        if let Some(installation) = &self.installation {
            manifests.extend(installation.manifests(None, None));
        }
        let mut targets = vec![Target::hub::<Cluster>("", name)];
        targets.extend(manifests.into_iter().map(|(target, _)| target));
        targets
    }

    /// Every write is safe to repeat, and an earlier token is revoked last, so a join that breaks
    /// off stops no agent.
    pub(super) async fn apply(mut self) -> Result<()> {
        let (hub, name) = (&self.fleet.hub, &self.options.name);
        // No controller need be running, so the namespace for the agent's account is made here.
        let (namespace, body) = builtin::system_namespace(&Site::Hub, &execution_namespace(name));
        hub::settled_namespace(hub, &namespace).await?;
        objects::apply(hub, &namespace, body).await?;
        let (target, mut patch) = (Target::hub::<Cluster>("", name), self.cluster_patch.take());
        let action = match &self.existing {
            Some(existing) => {
                patch["metadata"]["uid"] = json!(existing.metadata.uid);
                Action::Patch(patch)
            }
            None => Action::Create(builtin::whole(&target, patch)),
        };
        let cluster = objects::write(hub, &target, action).await?;
        for (target, mut body) in grants::manifests(name) {
            body["metadata"]["ownerReferences"] = json!([builtin::owner_reference(&cluster)]);
            objects::apply(hub, &target, body).await?;
        }
        let credential = self.issue_credential().await?;
        if let Some(file) = self.file.take() {
            file.write(&credential)?;
        }
        if let Some(installation) = &self.installation {
            let image = self.options.agent.image.as_deref();
            installation.apply(image, &credential).await?;
        }
        agent::revoke_tokens(hub, name, Some(&credential.secret)).await?;
        self.revoke_push_access(&cluster).await
    }

    async fn issue_credential(&self) -> Result<Credential> {
        let hub = &self.fleet.hub;
        let (secret, request) = tokens::request(&grants::account(&self.options.name));
        let request = objects::apply(hub, &secret, request).await?;
        match tokens::issued(hub, &secret).await {
            Ok(token) => Ok(Credential::new(self.hub_config, &self.hub_address, token)),
            Err(error) => objects::delete(hub, &[request]).await.and(Err(error)),
        }
    }

    /// The hub keeps no way into a cluster that has gone over to Pull mode. Its Secret goes last,
    /// and so tells a later join that this has yet to be done.
    async fn revoke_push_access(&self, cluster: &Object) -> Result<()> {
        let (Fleet { hub, hub_id }, name) = (self.fleet, cluster.name());
        let Some(member) = &self.member else {
            return Ok(());
        };
        let secret = objects::find(hub, &Target::hub::<Secret>(CLUSTER_NAMESPACE, name)).await?;
        let owners = secret.as_ref().and_then(|it| it.meta().owner_references);
        let mut owners = owners.into_iter().flatten();
        let is_left_over = owners.any(|it| it.uid == cluster.uid().as_str());
        let was_push =
            (self.existing.as_ref()).is_some_and(|it| it.spec.sync_mode == SyncMode::Push);
        if was_push || is_left_over {
            let stored: Option<Secret> = secret.as_ref().and_then(|it| it.decode().ok());
            push_account::revoke(member, name, hub_id, stored.as_ref(), None).await?;
            objects::delete(hub, secret.as_slice()).await?;
        }
        Ok(())
    }
}
