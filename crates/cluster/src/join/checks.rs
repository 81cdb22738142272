//! What can be known to stop a join before anything is written.

use flotilla_api::names::{self, CLUSTER_NAMESPACE};
use flotilla_api::selector::{is_label_key, is_label_value};
use flotilla_api::{Cluster, SelectorError, Uid};
use flotilla_runtime::{Connection, Failure};

use super::{JoinError, Location};

pub(super) fn input(name: &str, location: &Location) -> Result<(), JoinError> {
    names::validate_cluster_name(name)?;
    let mut places = location
        .provider
        .iter()
        .chain(&location.region)
        .chain(location.zones.iter().flatten());
    if let Some(place) = places.find(|place| !is_label_value(place)) {
        return Err(JoinError::Location(place.clone()));
    }
    for (key, value) in &location.labels {
        if !is_label_key(key) {
            return Err(SelectorError::Key(key.clone()).into());
        }
        if !is_label_value(value) {
            return Err(SelectorError::Value(value.clone()).into());
        }
    }
    Ok(())
}

/// The UID of the member's `kube-system`, which tells it from every other cluster.
pub(super) async fn identity(hub: &Connection, member: &Connection) -> Result<Uid, JoinError> {
    let id = system_uid(member).await?;
    if id == system_uid(hub).await? {
        Err(JoinError::IsTheHub)
    } else {
        Ok(id)
    }
}

async fn system_uid(server: &Connection) -> Result<Uid, JoinError> {
    let action = format!("identify {}", server.site());
    identify(server).await.map_err(JoinError::during(action))
}

/// The UID of a server's `kube-system`, which is a Cluster's `spec.id`.
pub async fn identify(server: &Connection) -> Result<Uid, Failure> {
    server.identify().await
}

/// The Cluster that this member has already, if the name is free for it.
pub(super) async fn vacancy(
    hub: &Connection,
    name: &str,
    id: &Uid,
    endpoint: &str,
) -> Result<Option<Cluster>, JoinError> {
    let clusters = hub
        .all::<Cluster>(|_| true)
        .await
        .map_err(JoinError::during("list the hub's clusters"))?;
    among(clusters, name, id, endpoint)
}

fn among(
    mut clusters: Vec<Cluster>,
    name: &str,
    id: &Uid,
    endpoint: &str,
) -> Result<Option<Cluster>, JoinError> {
    // A Cluster that a person wrote may have no ID.
    let is_this_member = |cluster: &Cluster| match cluster.spec.id.as_str() {
        "" => cluster.spec.api_endpoint.trim_end_matches('/') == endpoint,
        known => known == id.as_str(),
    };
    let existing = clusters
        .extract_if(.., |cluster| cluster.name() == name)
        .next();
    for other in &clusters {
        if is_this_member(other) {
            return Err(JoinError::OtherName(other.name().into()));
        }
        let mut secrets = other
            .spec
            .secret_ref
            .iter()
            .chain(&other.spec.impersonator_secret_ref);
        if secrets.any(|secret| secret.namespace == CLUSTER_NAMESPACE && secret.name == name) {
            return Err(JoinError::SecretTaken {
                name: name.into(),
                owner: other.name().into(),
            });
        }
    }
    match existing {
        Some(cluster) if cluster.metadata.deletion_timestamp.is_some() => {
            Err(JoinError::Leaving(name.into()))
        }
        Some(cluster) if !is_this_member(&cluster) => Err(JoinError::NameTaken(name.into())),
        existing => Ok(existing),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Joins the member with ID `id` at `https://a` as `a`, beside one Cluster.
    fn check(name: &str, mut spec: Value, expected: &str) {
        spec["syncMode"] = "Push".into();
        let cluster = Cluster::new(name, serde_json::from_value(spec).unwrap());
        let outcome = match among(vec![cluster], "a", &"id".into(), "https://a") {
            Ok(existing) => existing.map_or("new", |_| "again").to_owned(),
            Err(error) => error.to_string(),
        };
        assert!(outcome.contains(expected), "{outcome}");
    }

    #[test]
    fn a_member_has_one_name_and_a_name_has_one_member() {
        check("b", json!({"id": "other"}), "new");
        check("a", json!({"id": "id"}), "again");
        check("a", json!({"apiEndpoint": "https://a/"}), "again");
        check(
            "a",
            json!({"id": "other", "apiEndpoint": "https://a"}),
            "is taken",
        );
        check("b", json!({"id": "id"}), "already joined as b");
        check(
            "b",
            json!({"id": "other", "secretRef": {"namespace": CLUSTER_NAMESPACE, "name": "a"}}),
            "credentials of Cluster b",
        );
    }
}
