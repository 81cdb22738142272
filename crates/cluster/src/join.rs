//! Joins a member in Push mode: a service account there, and its token in a Secret on the hub.

pub(crate) mod account;
mod changes;
mod checks;
mod error;
pub(crate) mod pull;
mod route;

use std::collections::BTreeMap;

use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_api::{Cluster, Uid, keys};
use flotilla_runtime::{Action, Cause, Connection, Failure, Object, Site, Target, Write};
use k8s_openapi::api::core::v1::Secret;
use kube::Config;
use serde_json::{Value, json};

use self::account::Token;
use self::changes::Changes;
pub use self::checks::identify;
pub use self::error::JoinError;
pub use self::route::Route;
use self::route::Way;

#[derive(Clone, Default)]
pub struct JoinOptions {
    pub location: Location,
    pub route: Route,
    /// Check everything, and write nothing.
    pub dry_run: bool,
}

/// Where a member is. What is not given stays as it is on a cluster that has joined before.
#[derive(Clone, Debug, Default)]
pub struct Location {
    pub provider: Option<String>,
    pub region: Option<String>,
    pub zones: Option<Vec<String>>,
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Joined {
    New,
    /// It had joined before, and now has a new token.
    Renewed,
}

#[derive(Debug)]
pub struct Outcome {
    pub joined: Joined,
    /// The address, and the proxy if any, that the hub connects to.
    pub route: String,
    /// Why that route, which was given for the hub, does not work from here.
    pub untried: Option<Failure>,
    /// In a dry run, what would be written, and whether it exists already.
    pub writes: Vec<(Target, bool)>,
}

/// Checks all that it can before its first write, and undoes its writes if a later one fails.
pub async fn join(
    hub: &Connection,
    hub_id: &str,
    name: &str,
    member: Config,
    options: &JoinOptions,
) -> Result<Outcome, JoinError> {
    checks::input(name, &options.location)?;
    let first = Way::new(&member, &options.route, None)?;
    let connection = connect(name, member.clone())?;
    let id = checks::identity(hub, &connection).await?;
    let existing = checks::vacancy(hub, name, &id, &first.endpoint).await?;
    let mut way = Way::new(&member, &options.route, existing.as_ref())?;
    let stored = changes::find(hub, &Target::hub::<Secret>(CLUSTER_NAMESPACE, name)).await?;
    let stored: Option<Secret> = stored.and_then(|secret| secret.decode().ok());
    if way.keeps_the_proxy {
        way.keep_login(stored.clone());
    }
    let joining = Joining {
        hub,
        hub_id,
        name,
        id: &id,
        member: &connection,
        way: &way,
        location: &options.location,
    };
    if existing.is_none() {
        let check = Action::DryRun(joining.cluster());
        changes::perform(hub, Write::new(joining.target(), check)).await?;
    }
    let mut outcome = Outcome {
        joined: existing.as_ref().map_or(Joined::New, |_| Joined::Renewed),
        route: way.to_string(),
        untried: None,
        writes: Vec::new(),
    };
    if options.dry_run {
        outcome.writes = joining.rehearse().await?;
        return Ok(outcome);
    }

    let mut changes = Changes::default();
    match joining.carry_out(existing.as_ref(), &mut changes).await {
        Ok((token, untried)) => {
            account::revoke_others(&connection, name, hub_id, stored.as_ref(), Some(&token))
                .await?;
            Ok(Outcome { untried, ..outcome })
        }
        Err(cause) => Err(changes.undo(cause).await),
    }
}

struct Joining<'a> {
    hub: &'a Connection,
    hub_id: &'a str,
    name: &'a str,
    id: &'a Uid,
    member: &'a Connection,
    way: &'a Way,
    location: &'a Location,
}

impl Joining<'_> {
    /// The role is tried on the member, since only an administrator may create it.
    async fn rehearse(&self) -> Result<Vec<(Target, bool)>, JoinError> {
        let [(account, _), (role, rules), (binding, _)] =
            account::objects(self.member.site(), CLUSTER_NAMESPACE, self.name);
        let check = Action::DryRun(changes::named(&role, rules));
        changes::perform(self.member, Write::new(role.clone(), check)).await?;
        let mut writes = Vec::new();
        for target in [account, role, binding, self.secret(), self.target()] {
            let server = if target.site == Site::Hub {
                self.hub
            } else {
                self.member
            };
            let exists = changes::find(server, &target).await?.is_some();
            writes.push((target, exists));
        }
        Ok(writes)
    }

    async fn carry_out(
        &self,
        existing: Option<&Cluster>,
        changes: &mut Changes,
    ) -> Result<(Token, Option<Failure>), JoinError> {
        let token = account::issue(self.member, self.name, self.hub_id, changes).await?;
        let untried = self.try_out(&token, existing).await?;
        changes.ensure_namespace(self.hub).await?;
        let cluster = match existing {
            Some(existing) => {
                let mut patch = self.patch();
                patch["metadata"]["uid"] = json!(existing.metadata.uid);
                changes::perform(self.hub, Write::new(self.target(), Action::Patch(patch))).await?
            }
            None => {
                // The Secret comes first, so that the Cluster is never seen without it.
                self.store(&token, None, changes).await?;
                changes
                    .create(self.hub, self.target(), self.cluster())
                    .await?
            }
        };
        self.store(&token, Some(&cluster), changes).await?;
        Ok((token, untried))
    }

    /// Connects as the hub will. A gateway in front of the member may know no service accounts.
    async fn try_out(
        &self,
        token: &Token,
        existing: Option<&Cluster>,
    ) -> Result<Option<Failure>, JoinError> {
        let action = format!("use the new token at {}", self.way);
        let connection = self.way.connect(self.member.site(), token, existing);
        let connection = connection.map_err(JoinError::during(&action))?;
        match identify(&connection).await {
            Ok(id) if id == *self.id => Ok(None),
            Ok(_) => Err(JoinError::ElsewhereAt(self.way.to_string())),
            Err(failure)
                if failure.cause == Cause::Unreachable && self.way.is_for_the_hub_alone =>
            {
                Ok(Some(failure))
            }
            Err(failure) => Err(JoinError::Request { action, failure }),
        }
    }

    async fn store(
        &self,
        token: &Token,
        owner: Option<&Object>,
        changes: &mut Changes,
    ) -> Result<(), JoinError> {
        let owners = owner.map(|cluster| {
            json!({"apiVersion": cluster.kind().api_version(), "kind": "Cluster", "name": self.name, "uid": cluster.uid(), "controller": true})
        });
        let secret = json!({
            "metadata": {"labels": {keys::SYSTEM: "true"}, "ownerReferences": Vec::from_iter(owners)},
            "data": self.way.secret_data(token),
        });
        changes.ensure(self.hub, self.secret(), secret).await
    }

    fn target(&self) -> Target {
        Target::hub::<Cluster>("", self.name)
    }

    fn secret(&self) -> Target {
        Target::hub::<Secret>(CLUSTER_NAMESPACE, self.name)
    }

    fn cluster(&self) -> Value {
        changes::named(&self.target(), self.patch())
    }

    /// The Cluster as a merge patch: null takes a field out.
    fn patch(&self) -> Value {
        let location = self.location;
        let mut cluster = self.way.patch();
        cluster["metadata"]["labels"] = json!(location.labels);
        let spec = &mut cluster["spec"];
        spec["id"] = json!(self.id);
        spec["syncMode"] = "Push".into();
        spec["secretRef"] = json!({"namespace": CLUSTER_NAMESPACE, "name": self.name});
        for (field, value) in [
            ("provider", &location.provider),
            ("region", &location.region),
        ] {
            if let Some(value) = value {
                spec[field] = value.as_str().into();
            }
        }
        if let Some(zones) = &location.zones {
            spec["zones"] = json!(zones);
            spec["zone"] = Value::Null;
        }
        cluster
    }
}

fn connect(name: &str, config: Config) -> Result<Connection, JoinError> {
    Connection::new(Site::member(name), config)
        .map_err(JoinError::during("use the member's kubeconfig"))
}
