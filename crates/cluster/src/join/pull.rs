//! Joins a member in Pull mode: an account on the hub, and an agent in the member that holds its token.

mod credential;
mod grants;
mod manifests;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use flotilla_api::names::{CLUSTER_NAMESPACE, execution_namespace};
use flotilla_api::{Cluster, SyncMode, Uid, keys};
use flotilla_runtime::{Action, Connection, Object, Target, Write};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::Config;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use self::credential::Destination;
use self::manifests::Installation;
pub use self::manifests::agent_manifests;
use super::changes::{find, named, perform};
use super::{JoinError, JoinOptions, Joined, Location, Outcome, account, checks, connect};

const NAMESPACE_DEADLINE: Duration = Duration::from_secs(60);

/// An object to apply, without its type and name.
type Part = (Target, Value);

#[derive(Clone, Debug, Default)]
pub struct AgentOptions {
    /// Unless given, an agent that is installed keeps its own.
    pub image: Option<String>,
    /// The hub's address as the agent reaches it. Unless given, an agent keeps its own too.
    pub hub_server: Option<String>,
    /// Write the agent's kubeconfig to this file, and nothing to the member.
    pub kubeconfig: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum PullError {
    #[error(transparent)]
    Join(#[from] JoinError),
    #[error(
        "the agent needs the hub's address as a URL such as https://host:6443, with no user or query: pass --hub-server"
    )]
    HubServer,
    #[error("the cluster runs the agent of another hub, {0:?}: unjoin it there first")]
    OtherAgent(String),
    #[error("{0} is still terminating: `kubectl describe` says what holds it")]
    Terminating(String),
    #[error(
        "the hub issued no token for the agent: its kube-controller-manager must run the serviceaccount-token controller"
    )]
    NoToken,
    #[error("{0:?} exists and is not an agent's kubeconfig: name another file")]
    Occupied(PathBuf),
    #[error("cannot write {0:?}: {1}")]
    File(PathBuf, std::io::Error),
}

/// Checks all that it can before its first write. Every write is safe to repeat, and an earlier
/// token is revoked last, so a join that breaks off stops no agent.
pub async fn join_pull(
    (hub, hub_config): (&Connection, &Config),
    hub_id: &str,
    name: &str,
    member: Option<Config>,
    options: &JoinOptions,
    agent: &AgentOptions,
) -> Result<Outcome, PullError> {
    checks::input(name, &options.location)?;
    let member = member.map(|config| connect(name, config)).transpose()?;
    let id = match &member {
        Some(member) => Some(checks::identity(hub, member).await?),
        None => None,
    };
    let clusters = hub.all::<Cluster>(|_| true).await;
    let clusters = clusters.map_err(JoinError::during("list the hub's clusters"))?;
    let existing = vacancy(clusters, name, id.as_ref())?;
    let file = agent
        .kubeconfig
        .as_deref()
        .map(Destination::open)
        .transpose()?;
    let installation = match member.as_ref().filter(|_| file.is_none()) {
        Some(member) => Some(Installation::inspect(member, hub_id, name).await?),
        None => None,
    };
    let earlier = match (&file, &installation) {
        (Some(file), _) => file.server.as_deref(),
        (None, installation) => installation.as_ref().and_then(|it| it.server.as_deref()),
    };
    let server = credential::server(hub_config, agent.hub_server.as_deref().or(earlier))?;
    let target = Target::hub::<Cluster>("", name);
    let mut cluster = patch(id.as_ref(), &options.location);
    let mut outcome = Outcome {
        joined: existing.as_ref().map_or(Joined::New, |_| Joined::Renewed),
        route: server.clone(),
        untried: None,
        writes: Vec::new(),
    };
    let action = match &existing {
        Some(existing) => {
            cluster["metadata"]["uid"] = json!(existing.metadata.uid);
            Action::Patch(cluster)
        }
        None => {
            let cluster = named(&target, cluster);
            perform(
                hub,
                Write::new(target.clone(), Action::DryRun(cluster.clone())),
            )
            .await?;
            Action::Create(cluster)
        }
    };
    if options.dry_run {
        let mut parts = grants::identity(name);
        parts.insert(0, (target, Value::Null));
        for (target, _) in parts {
            let exists = find(hub, &target).await?.is_some();
            outcome.writes.push((target, exists));
        }
        if let Some(installation) = &installation {
            outcome.writes.extend(installation.rehearse().await?);
        }
        return Ok(outcome);
    }

    ensure_execution_namespace(hub, name).await?;
    let cluster = perform(hub, Write::new(target, action)).await?;
    let owner = json!({"apiVersion": cluster.kind().api_version(), "kind": "Cluster", "name": name, "uid": cluster.uid()});
    for (target, mut body) in grants::identity(name) {
        body["metadata"]["ownerReferences"] = json!([owner]);
        apply(hub, (target, body)).await?;
    }
    let credential = credential::issue(hub, name, hub_config, &server).await?;
    if let Some(file) = file {
        file.write(&credential)?;
    }
    if let Some(installation) = installation {
        installation
            .carry_out(agent.image.as_deref(), &credential)
            .await?;
    }
    credential::revoke_all_but(hub, name, Some(&credential)).await?;
    let was_pushed = existing.is_some_and(|it| it.spec.sync_mode == SyncMode::Push);
    if let Some(member) = &member {
        revoke_push(hub, hub_id, &cluster, member, was_pushed).await?;
    }
    Ok(outcome)
}

/// Revokes a cluster's agent and, given its member, removes what `join` installed there. What a
/// chart installed stays, and so do namespaces.
pub async fn remove_agent(
    hub: &Connection,
    hub_id: &str,
    name: &str,
    member: Option<&Connection>,
) -> Result<(), JoinError> {
    credential::revoke_all_but(hub, name, None).await?;
    let mut targets: Vec<Target> = grants::identity(name)
        .into_iter()
        .map(|part| part.0)
        .collect();
    targets.push(Target::hub::<Lease>(CLUSTER_NAMESPACE, name));
    for target in targets {
        if let Some(object) = find(hub, &target).await? {
            delete(hub, &object).await?;
        }
    }
    if let Some(member) = member {
        for object in manifests::installed(member, hub_id, name).await? {
            delete(member, &object).await?;
        }
    }
    Ok(())
}

/// The Cluster that has this name, if it may be this member's. A member whose administrator is
/// elsewhere has no known ID.
fn vacancy(
    clusters: Vec<Cluster>,
    name: &str,
    id: Option<&Uid>,
) -> Result<Option<Cluster>, JoinError> {
    let is_this_member = |cluster: &Cluster| id.is_some_and(|id| cluster.spec.id == id.as_str());
    let may_be = |cluster: &Cluster| {
        cluster.spec.sync_mode == SyncMode::Pull && (id.is_none() || cluster.spec.id.is_empty())
    };
    let mut existing = None;
    for cluster in clusters {
        if cluster.name() == name {
            existing = Some(cluster);
        } else if is_this_member(&cluster) {
            return Err(JoinError::OtherName(cluster.name().into()));
        }
    }
    match existing {
        Some(it) if it.metadata.deletion_timestamp.is_some() => {
            Err(JoinError::Leaving(name.into()))
        }
        Some(it) if !is_this_member(&it) && !may_be(&it) => Err(JoinError::NameTaken(name.into())),
        existing => Ok(existing),
    }
}

/// The Cluster as a merge patch: null takes a field out.
fn patch(id: Option<&Uid>, location: &Location) -> Value {
    let mut spec =
        json!({"syncMode": "Pull", "apiEndpoint": null, "proxyURL": null, "secretRef": null});
    let given = [
        ("id", json!(id)),
        ("provider", json!(location.provider)),
        ("region", json!(location.region)),
        ("zones", json!(location.zones)),
    ];
    for (field, value) in given.into_iter().filter(|(_, value)| !value.is_null()) {
        spec[field] = value;
    }
    if location.zones.is_some() {
        spec["zone"] = Value::Null;
    }
    json!({"metadata": {"labels": location.labels}, "spec": spec})
}

/// No controller need be running. The namespace of a Cluster that has just left may still be there.
async fn ensure_execution_namespace(hub: &Connection, name: &str) -> Result<(), PullError> {
    let target = Target::hub::<Namespace>("", &execution_namespace(name));
    let deadline = Instant::now() + NAMESPACE_DEADLINE;
    while find(hub, &target)
        .await?
        .is_some_and(|found| found.is_terminating())
    {
        if Instant::now() > deadline {
            return Err(PullError::Terminating(target.to_string()));
        }
        sleep(Duration::from_millis(250)).await;
    }
    let body = json!({"metadata": {"labels": {keys::SYSTEM: "true"}}});
    apply(hub, (target, body)).await?;
    Ok(())
}

/// The hub keeps no way into a cluster that has gone over to Pull mode. Its Secret goes last, and
/// so tells a later join that this has yet to be done.
async fn revoke_push(
    hub: &Connection,
    hub_id: &str,
    cluster: &Object,
    member: &Connection,
    was_pushed: bool,
) -> Result<(), JoinError> {
    let name = cluster.name();
    let secret = find(hub, &Target::hub::<Secret>(CLUSTER_NAMESPACE, name)).await?;
    let owners = secret.as_ref().and_then(|it| it.meta().owner_references);
    let mut owners = owners.into_iter().flatten();
    let is_left_over = owners.any(|owner| owner.uid == cluster.uid().as_str());
    if !was_pushed && !is_left_over {
        return Ok(());
    }
    let stored: Option<Secret> = secret.as_ref().and_then(|it| it.decode().ok());
    account::revoke_others(member, name, hub_id, stored.as_ref(), None).await?;
    if let Some(secret) = secret {
        delete(hub, &secret).await?;
    }
    Ok(())
}

async fn apply(server: &Connection, (target, body): Part) -> Result<Arc<Object>, JoinError> {
    let body = named(&target, body);
    perform(server, Write::new(target, Action::Apply(body))).await
}

async fn delete(server: &Connection, object: &Object) -> Result<(), JoinError> {
    let action = format!("delete {}", object.target(server.site()));
    server
        .delete(object)
        .await
        .map_err(JoinError::during(action))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Joins as `a`, beside one Cluster.
    fn check((name, mode, known): (&str, &str, &str), id: Option<&str>, expected: &str) {
        let spec = serde_json::from_value(json!({"syncMode": mode, "id": known})).unwrap();
        let id = id.map(Uid::from);
        let outcome = match vacancy(vec![Cluster::new(name, spec)], "a", id.as_ref()) {
            Ok(existing) => existing.map_or("new", |_| "again").to_owned(),
            Err(error) => error.to_string(),
        };
        assert!(
            outcome.contains(expected),
            "{name} {mode} {known}: {outcome}"
        );
    }

    #[test]
    fn a_name_is_taken_unless_it_may_be_this_members() {
        check(("b", "Pull", ""), None, "new");
        check(("a", "Pull", "x"), None, "again");
        check(("a", "Pull", ""), Some("x"), "again");
        check(("a", "Push", "x"), Some("x"), "again");
        check(("a", "Push", "x"), None, "is taken");
        check(("a", "Pull", "y"), Some("x"), "is taken");
        check(("b", "Push", "x"), Some("x"), "already joined as b");
    }
}
