//! The checks of one member: what the hub holds about it, then what it says itself.

use std::time::Duration;

use anyhow::{Context, Result};
use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_api::{Cluster, Problem, Reason, State, SyncMode};
use flotilla_client::{Cause, Connection, MemberAccess, Site};
use jiff::Timestamp;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use k8s_openapi::api::coordination::v1::Lease;

use super::check::{Check, Finding, Outcome, failed, ok, warning};
use super::{credentials, installation};
use crate::members::{self, join_command};
use crate::{leases, objects, wait};

/// What the hub needs in any member, whichever kinds are placed there.
const NEEDED: [(&str, &str); 7] = [
    ("watch", "nodes"),
    ("watch", "pods"),
    ("get", "namespaces"),
    ("watch", "namespaces"),
    ("create", "namespaces"),
    ("patch", "namespaces"),
    ("patch", "configmaps"),
];

pub(super) async fn check(hub: &Connection, cluster: &Cluster, timeout: Duration) -> Vec<Check> {
    let problems = State::of_cluster(cluster, Timestamp::now()).problems;
    let mut found = vec![("status", Ok(status(cluster, &problems)))];
    for (name, reason) in [
        ("strays", Reason::Strays),
        ("restores", Reason::NoRestoreProtection),
    ] {
        let problem = problems.iter().find(|it| it.reason == reason);
        found.extend(problem.map(|it| (name, Ok(warning(&it.message)))));
    }
    match cluster.spec.sync_mode {
        SyncMode::Pull => found.push(("agent", agent(hub, cluster).await)),
        SyncMode::Push => found.extend(push(hub, cluster, timeout).await),
    }
    let check = |(name, found)| Check::new(Some(cluster.name()), name, found);
    found.into_iter().map(check).collect()
}

/// A pause and a role without a leader are left to the hub's checks.
fn status(cluster: &Cluster, problems: &[Problem]) -> Finding {
    let message = |reason| Some(&problems.iter().find(|it| it.reason == reason)?.message);
    if let Some(readiness) = problems.first().filter(|_| !cluster.is_ready()) {
        return failed(format!("not Ready: {}", readiness.message));
    }
    match message(Reason::HubBehind).or(message(Reason::WritesRefused)) {
        Some(why) => failed(format!("gets no writes: {why}")),
        None => message(Reason::DeletionsHeld).map_or_else(|| ok("Ready"), warning),
    }
}

async fn agent(hub: &Connection, cluster: &Cluster) -> Result<Finding> {
    let asked = Timestamp::now();
    let lease = objects::get::<Lease>(hub, CLUSTER_NAMESPACE, cluster.name()).await?;
    let holder = lease.as_ref().and_then(|it| leases::holder(it, asked));
    Ok(match holder {
        Some(_) => ok("it renews its Lease"),
        None => failed(
            "no agent renews its Lease: check that `flotilla agent` runs there and reaches the hub",
        ),
    })
}

async fn push(
    hub: &Connection,
    cluster: &Cluster,
    timeout: Duration,
) -> Vec<(&'static str, Result<Finding>)> {
    let (name, join) = (cluster.name(), join_command(cluster.name()));
    let secret = match members::secret(hub, cluster).await {
        Ok(secret) => secret,
        Err(error) => return vec![("connection", Err(error))],
    };
    let member = MemberAccess::new(&cluster.spec, secret.as_ref())
        .and_then(|access| access.connect(&Site::member(name)));
    let member = match member {
        Ok(member) => member,
        Err(failure) => {
            return vec![("connection", Ok(failed(format!("{failure}: run `{join}`"))))];
        }
    };
    // A lack of permissions may be why its identity cannot be read.
    let unchecked = member.expecting("");
    let (connection, permissions) = tokio::join!(
        wait::within(timeout, connection(&member, &join)),
        wait::within(timeout, permissions(&unchecked, &join))
    );
    let is_reached = matches!(connection, Ok((Outcome::Ok, _)))
        || matches!(permissions, Ok((Outcome::Failed, _)));
    let mut found = vec![("connection", connection)];
    found.extend(is_reached.then_some(("permissions", permissions)));

    let now = Timestamp::now();
    let stored = |key| objects::secret_value(secret.as_ref(), key).unwrap_or_default();
    let token = credentials::token(name, stored("token"), now);
    let certificate = if cluster.spec.insecure_skip_tls_verification {
        warning("it is not verified, as spec.insecureSkipTLSVerification is set")
    } else {
        credentials::authority(name, stored("caBundle"), now)
    };
    found.extend([("token", Ok(token)), ("certificate", Ok(certificate))]);
    found
}

/// `join` is the command that renews the hub's access.
async fn connection(member: &Connection, join: &str) -> Result<Finding> {
    match member.identify().await {
        // Where the Cluster has a `spec.id`, the connection compares it, and fails in other ways.
        Ok(_) => {}
        Err(failure) if matches!(failure.cause, Cause::Forbidden | Cause::NotFound) => {}
        Err(failure) if failure.cause == Cause::Unauthorized => {
            return Ok(failed(format!("it refuses the hub's token: run `{join}`")));
        }
        Err(failure) => return Ok(failed(failure.to_string())),
    }
    let version = installation::version(member).await?;
    Ok(ok(format!("Kubernetes {version} answers")))
}

/// `join` is the command that renews the hub's access.
async fn permissions(member: &Connection, join: &str) -> Result<Finding> {
    if may(member, "*", "*", "*").await? {
        return Ok(ok("the hub may manage every kind"));
    }
    let mut refused = Vec::new();
    for (verb, resource) in NEEDED {
        if !may(member, verb, "", resource).await? {
            refused.push(format!("{verb} {resource}"));
        }
    }
    Ok(if refused.is_empty() {
        warning("the hub's role is limited, so kinds outside it cannot be placed there")
    } else {
        let refused = refused.join(", ");
        failed(format!("the hub may not {refused}: run `{join}`"))
    })
}

async fn may(member: &Connection, verb: &str, group: &str, resource: &str) -> Result<bool> {
    let mut review = SelfSubjectAccessReview::default();
    let asked = review.spec.resource_attributes.get_or_insert_default();
    asked.verb = Some(verb.to_owned());
    asked.group = Some(group.to_owned());
    asked.resource = Some(resource.to_owned());
    let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    let answer = member.ask(path, serde_json::to_vec(&review)?).await;
    let answer = answer.context("cannot ask what the hub may do")?;
    let answer: SelfSubjectAccessReview = serde_json::from_slice(&answer)?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}
