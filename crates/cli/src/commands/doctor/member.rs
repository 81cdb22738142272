//! The checks of one member: what the hub holds about it, then what it says itself.

use anyhow::{Context, Result};
use flotilla_api::conditions::{
    self, DELETIONS_HELD, HUB_BEHIND, NO_RESTORE_PROTECTION, READY, STRAYS, WRITES_REFUSED,
};
use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_api::{Cluster, SyncMode};
use flotilla_runtime::{Cause, Connection, MemberAccess, Site, Target};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Secret;

use super::{Check, Finding, Verdict, credentials, installation};
use crate::leases;
use crate::members::{self, Patience};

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

pub(super) async fn check_all(
    hub: &Connection,
    clusters: &[Cluster],
    patience: Patience,
) -> Vec<Check> {
    let mut each = Vec::new();
    for cluster in clusters {
        each.push(check(hub, cluster, patience));
    }
    let checked = stream::iter(each).buffer_unordered(members::AT_ONCE);
    let mut checks: Vec<Check> = checked.concat().await;
    checks.sort_by(|a, b| a.cluster.cmp(&b.cluster));
    checks
}

async fn check(hub: &Connection, cluster: &Cluster, patience: Patience) -> Vec<Check> {
    let mut found = vec![("status", Ok(status(cluster)))];
    for (name, type_) in [("strays", STRAYS), ("restores", NO_RESTORE_PROTECTION)] {
        let raised = conditions::find(cluster.conditions(), type_).filter(|it| it.status == "True");
        found.extend(raised.map(|it| (name, Ok((Verdict::Warning, it.message.clone())))));
    }
    match cluster.spec.sync_mode {
        SyncMode::Pull => found.push(("agent", agent(hub, cluster).await)),
        SyncMode::Push => found.extend(push(hub, cluster, patience).await),
    }
    let check = |(name, found)| Check::new(Some(cluster.name()), name, found);
    found.into_iter().map(check).collect()
}

fn status(cluster: &Cluster) -> Finding {
    let all = cluster.conditions();
    let Some(ready) = conditions::find(all, READY) else {
        let message = "no controller or agent has reported on it";
        return (Verdict::Failed, message.to_owned());
    };
    if !cluster.is_ready() {
        return (Verdict::Failed, format!("not Ready: {}", ready.message));
    }
    let mut stops = [HUB_BEHIND, WRITES_REFUSED]
        .into_iter()
        .filter_map(|it| conditions::find(all, it));
    if let Some(stop) = stops.find(|it| it.status == "True") {
        return (Verdict::Failed, format!("gets no writes: {}", stop.message));
    }
    match conditions::find(all, DELETIONS_HELD).filter(|it| it.status == "True") {
        Some(condition) => (Verdict::Warning, condition.message.clone()),
        None => (Verdict::Ok, "Ready".to_owned()),
    }
}

async fn agent(hub: &Connection, cluster: &Cluster) -> Result<Finding> {
    let (target, asked) = (
        Target::hub::<Lease>(CLUSTER_NAMESPACE, cluster.name()),
        Timestamp::now(),
    );
    let found = hub.find(&target).await.context("cannot read its Lease")?;
    let lease = found.map(|lease| lease.decode::<Lease>()).transpose()?;
    Ok(
        match lease
            .as_ref()
            .and_then(|lease| leases::holder(lease, asked))
        {
            Some(_) => (Verdict::Ok, "it renews its Lease".to_owned()),
            None => {
                let message = "no agent renews its Lease: check that `flotilla agent` runs there and reaches the hub";
                (Verdict::Failed, message.to_owned())
            }
        },
    )
}

async fn push(
    hub: &Connection,
    cluster: &Cluster,
    patience: Patience,
) -> Vec<(&'static str, Result<Finding>)> {
    let secret = match members::secret(hub, cluster).await {
        Ok(secret) => secret,
        Err(error) => return vec![("connection", Err(error))],
    };
    let member = MemberAccess::new(&cluster.spec, secret.as_ref())
        .and_then(|access| access.connect(&Site::member(cluster.name())));
    let member = match member {
        Ok(member) => member,
        Err(failure) => {
            let message = format!("{failure}: run `flotilla join` again");
            return vec![("connection", Ok((Verdict::Failed, message)))];
        }
    };
    // A lack of permissions may be why its identity cannot be read.
    let unchecked = member.expecting("");
    let (connection, permissions) = tokio::join!(
        patience.within(connection(&member)),
        patience.within(permissions(&unchecked))
    );
    let is_reached = matches!(connection, Ok((Verdict::Ok, _)))
        || matches!(permissions, Ok((Verdict::Failed, _)));
    let mut found = vec![("connection", connection)];
    found.extend(is_reached.then_some(("permissions", permissions)));

    let now = Timestamp::now();
    let token = credentials::token(key(secret.as_ref(), "token"), now);
    let certificate = if cluster.spec.insecure_skip_tls_verification {
        let message = "it is not verified, as spec.insecureSkipTLSVerification is set";
        (Verdict::Warning, message.to_owned())
    } else {
        credentials::authority(key(secret.as_ref(), "caBundle"), now)
    };
    found.extend([("token", Ok(token)), ("certificate", Ok(certificate))]);
    found
}

fn key<'a>(secret: Option<&'a Secret>, key: &str) -> &'a [u8] {
    let value = secret.and_then(|secret| secret.data.as_ref()?.get(key));
    value.map_or(&[], |value| &value.0)
}

async fn connection(member: &Connection) -> Result<Finding> {
    match member.identify().await {
        // Where the Cluster has a `spec.id`, the connection compares it, and fails in other ways.
        Ok(_) => {}
        Err(failure) if matches!(failure.cause, Cause::Forbidden | Cause::NotFound) => {}
        Err(failure) if failure.cause == Cause::Unauthorized => {
            let message = "it refuses the hub's token: run `flotilla join` again";
            return Ok((Verdict::Failed, message.to_owned()));
        }
        Err(failure) => return Ok((Verdict::Failed, failure.to_string())),
    }
    let version = installation::version(member).await?;
    Ok((Verdict::Ok, format!("Kubernetes {version} answers")))
}

async fn permissions(member: &Connection) -> Result<Finding> {
    if may(member, "*", "*", "*").await? {
        return Ok((Verdict::Ok, "the hub may manage every kind".to_owned()));
    }
    let mut refused = Vec::new();
    for (verb, resource) in NEEDED {
        if !may(member, verb, "", resource).await? {
            refused.push(format!("{verb} {resource}"));
        }
    }
    Ok(if refused.is_empty() {
        let message = "the hub's role is limited, so kinds outside it cannot be placed there";
        (Verdict::Warning, message.to_owned())
    } else {
        let refused = refused.join(", ");
        let message = format!("the hub may not {refused}: run `flotilla join` again");
        (Verdict::Failed, message)
    })
}

async fn may(member: &Connection, verb: &str, group: &str, resource: &str) -> Result<bool> {
    let mut review = SelfSubjectAccessReview::default();
    review.spec.resource_attributes = Some(ResourceAttributes {
        verb: Some(verb.to_owned()),
        group: Some(group.to_owned()),
        resource: Some(resource.to_owned()),
        ..ResourceAttributes::default()
    });
    let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    let answer = member.ask(path, serde_json::to_vec(&review)?).await;
    let answer: SelfSubjectAccessReview =
        serde_json::from_slice(&answer.context("cannot ask what the hub may do")?)?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}
