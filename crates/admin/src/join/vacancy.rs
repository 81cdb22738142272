//! Keeps to one name for each member, and one member for each name.

use anyhow::{Context, Result, bail, ensure};
use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_api::{Cluster, SyncMode, Uid};
use flotilla_client::Connection;

/// What tells the member that is joining from others.
#[derive(Clone, Copy)]
pub(super) enum Identity<'a> {
    Push {
        id: &'a Uid,
        endpoint: &'a str,
    },
    /// A member whose administrator is elsewhere has no known ID.
    Pull(Option<&'a Uid>),
}

/// The UID of the member's `kube-system`, which becomes the Cluster's `spec.id`.
pub(super) async fn member_id(hub: &Connection, member: &Connection) -> Result<Uid> {
    let id = member.identify().await;
    let id = id.with_context(|| format!("cannot identify {}", member.site()))?;
    let hub_id = hub.identify().await.context("cannot identify the hub")?;
    ensure!(
        id != hub_id,
        "the member's kubeconfig leads to the hub itself, which cannot be a member: check --cluster-kubeconfig and --cluster-context"
    );
    Ok(id)
}

/// The Cluster that this member has already, if any. Fails unless the name is free for it.
pub(super) fn existing(
    all: Vec<Cluster>,
    name: &str,
    member: Identity<'_>,
) -> Result<Option<Cluster>> {
    let (mut named, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.name() == name);
    for other in &others {
        let (spec, owner) = (&other.spec, other.name());
        ensure!(
            !member.is(other),
            "this cluster has already joined as {owner}: use that name, or run `flotilla unjoin {owner}` first"
        );
        let mut secrets = spec.secret_ref.iter().chain(&spec.impersonator_secret_ref);
        let is_taken = secrets.any(|it| it.namespace == CLUSTER_NAMESPACE && it.name == name);
        if is_taken && matches!(member, Identity::Push { .. }) {
            bail!(
                "Secret {CLUSTER_NAMESPACE}/{name} holds the credentials of Cluster {owner}: choose another name"
            );
        }
    }
    match named.pop() {
        Some(it) if it.metadata.deletion_timestamp.is_some() => {
            bail!("Cluster {name} is being deleted: join again once it is gone")
        }
        Some(it) if !member.is(&it) && !member.may_be(&it) => {
            bail!(
                "the name {name} is taken by another cluster: choose another, or run `flotilla unjoin {name}` first"
            )
        }
        existing => Ok(existing),
    }
}

impl Identity<'_> {
    fn is(self, Cluster { spec, .. }: &Cluster) -> bool {
        match self {
            // A Cluster that a person wrote may have no ID.
            Self::Push { endpoint, .. } if spec.id.is_empty() => {
                spec.api_endpoint.trim_end_matches('/') == endpoint
            }
            Self::Push { id, .. } | Self::Pull(Some(id)) => spec.id == id.as_str(),
            Self::Pull(None) => false,
        }
    }

    /// Whether both are in Pull mode, and there are no two IDs to compare.
    fn may_be(self, Cluster { spec, .. }: &Cluster) -> bool {
        let is_unknown = matches!(self, Self::Pull(id) if id.is_none() || spec.id.is_empty());
        is_unknown && spec.sync_mode == SyncMode::Pull
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Joins as `a`, beside one Cluster.
    fn check(member: Identity<'_>, name: &str, spec: Value, expected: &str) {
        let cluster = Cluster::new(name, serde_json::from_value(spec.clone()).unwrap());
        let outcome = match existing(vec![cluster], "a", member) {
            Ok(existing) => existing.map_or("new", |_| "again").to_owned(),
            Err(error) => error.to_string(),
        };
        assert!(outcome.contains(expected), "{name} {spec}: {outcome}");
    }

    #[test]
    fn a_member_has_one_name_and_a_name_has_one_member() {
        let (id, endpoint) = (&Uid::from("id"), "https://a");
        let secret = json!({"namespace": CLUSTER_NAMESPACE, "name": "a"});
        for (name, mut spec, expected) in [
            ("b", json!({"id": "other"}), "new"),
            ("a", json!({"id": "id"}), "again"),
            ("a", json!({"apiEndpoint": "https://a/"}), "again"),
            (
                "a",
                json!({"id": "other", "apiEndpoint": endpoint}),
                "is taken",
            ),
            ("b", json!({"id": "id"}), "already joined as b"),
            (
                "b",
                json!({"id": "other", "secretRef": secret}),
                "credentials of Cluster b",
            ),
        ] {
            spec["syncMode"] = "Push".into();
            check(Identity::Push { id, endpoint }, name, spec, expected);
        }
    }

    #[test]
    fn in_pull_mode_a_name_is_taken_unless_it_may_be_this_members() {
        for (name, mode, known, id, expected) in [
            ("b", "Pull", "", None, "new"),
            ("a", "Pull", "x", None, "again"),
            ("a", "Pull", "", Some("x"), "again"),
            ("a", "Push", "x", Some("x"), "again"),
            ("a", "Push", "x", None, "is taken"),
            ("a", "Pull", "y", Some("x"), "is taken"),
            ("b", "Push", "x", Some("x"), "already joined as b"),
        ] {
            let (id, spec) = (id.map(Uid::from), json!({"syncMode": mode, "id": known}));
            check(Identity::Pull(id.as_ref()), name, spec, expected);
        }
    }
}
