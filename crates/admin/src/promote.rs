//! Makes templates of what runs in a member, and has the hub adopt it in place.

mod dry_run;
mod options;
mod policy;
mod source;

use anyhow::{Context, Result, ensure};
use flotilla_api::{Cluster, ObjectId, SkippedNamespaces};
use flotilla_client::{Action, Connection, Target, Write};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;

pub use self::options::Options;
use self::policy::Policy;
use self::source::{Item, Source};
use crate::bindings::explain_command;
use crate::hub::Fleet;
use crate::notice::{Notice, Notify};
use crate::{builtin, members, objects, wait};

pub enum Planned<'a> {
    /// The hub manages the object already.
    Nothing(ObjectId),
    Adoption(Box<Plan<'a>>),
}

pub struct Plan<'a> {
    pub object: ObjectId,
    fleet: &'a Fleet,
    cluster: Cluster,
    member: Connection,
    /// The object's namespace, if the hub lacks it.
    namespace: Option<Target>,
    policy: Policy,
    /// The dependencies, and then the object.
    items: Vec<Item>,
}

/// Fails unless dry runs show that adopting would change nothing in the member.
pub async fn plan<'a>(
    fleet: &'a Fleet,
    options: &Options,
    notify: Notify<'_>,
) -> Result<Planned<'a>> {
    let (hub, name) = (&fleet.hub, &options.cluster);
    let cluster = members::named(hub, name).await?;
    let member = members::reach(hub, &cluster, options.kubeconfig.as_ref()).await?;
    let source = Source::new(fleet, &member, notify).await?;
    let item = source.object(&options.object, &options.namespace).await?;
    let object = item.target.id();
    let is_propagated =
        !object.is("", "Namespace") && !SkippedNamespaces::default().covers(&object.namespace);
    ensure!(
        is_propagated,
        "{object} cannot be promoted: a namespace reaches members without a policy, and what is in kube-* or in Flotilla's own namespaces is never propagated"
    );
    let mut items = match options.dependencies {
        true => source.dependencies(&item).await?,
        false => Vec::new(),
    };
    let policy = Policy::new(hub, &cluster, &item, &items, options).await?;
    if item.is_on_hub && !policy.exists {
        ensure!(
            item.is_managed,
            "the hub has {object} already: to manage the one in cluster {name} too, add that cluster to its policy, with conflictResolution: Overwrite"
        );
        return Ok(Planned::Nothing(object));
    }
    items.push(item);

    let namespace = Target::hub::<Namespace>("", &object.namespace);
    let on_hub = match object.namespace.as_str() {
        "" => None,
        _ => objects::find(hub, &namespace).await?,
    };
    let namespace = Some(namespace).filter(|it| !it.name.is_empty() && on_hub.is_none());
    dry_run::check_cluster(&cluster, &object.namespace, on_hub.as_deref())?;
    dry_run::check(hub, &member, &cluster, &items, namespace.is_none()).await?;
    Ok(Planned::Adoption(Box::new(Plan {
        object,
        fleet,
        cluster,
        member,
        namespace,
        policy,
        items,
    })))
}

impl Plan<'_> {
    /// What is created on the hub, in order.
    pub fn creates(&self) -> Vec<Target> {
        let policy = (!self.policy.exists).then(|| Target::of(&self.policy.object));
        let templates = self.items.iter().filter(|item| !item.is_on_hub);
        let first = self.namespace.clone().into_iter().chain(policy);
        let templates = templates.map(|item| item.target.clone());
        first.chain(templates).collect()
    }

    /// Returns once the member's objects carry the hub's ID.
    pub async fn apply(&self, notify: Notify<'_>) -> Result<()> {
        let hub = &self.fleet.hub;
        let create = |Write { target, action, .. }: Write| async move {
            let written = objects::write(hub, &target, action).await;
            written.context("run this again once the cause is gone")?;
            notify(Notice::Done(format!("Created {target}.")));
            anyhow::Ok(())
        };
        if let Some(namespace) = &self.namespace {
            let body = builtin::whole(namespace, json!({}));
            create(Write::new(namespace.clone(), Action::Create(body))).await?;
            // Only now can the hub show which defaults it fills in.
            dry_run::check(hub, &self.member, &self.cluster, &self.items, true).await?;
        }
        // The policy is in force before any template exists, so no broader one can claim it.
        if !self.policy.exists {
            create(Write::create(&self.policy.object)).await?;
        }
        self.policy.await_controller(hub).await?;
        for item in &self.items {
            if !item.is_on_hub {
                let action = Action::Create(item.template.clone());
                create(Write::new(item.target.clone(), action)).await?;
            }
        }
        for item in &self.items {
            if !item.is_on_hub || item.target.id() == self.object {
                self.await_adoption(item).await?;
            }
        }
        Ok(())
    }

    async fn await_adoption(&self, item: &Item) -> Result<()> {
        let target = item.live.target(self.member.site());
        let explain = explain_command(&target.id());
        let what = format!("{target} to be adopted: `{explain}` says why it is not");
        wait::until(&what, || async {
            let found = objects::find(&self.member, &target).await?;
            let owner = found.and_then(|live| objects::hub_id_of(&live));
            Ok(owner.filter(|id| *id == self.fleet.hub_id).map(drop))
        })
        .await
    }
}
