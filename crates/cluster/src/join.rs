//! Joins a member in Push mode: a service account there, and its token in a Secret on the hub.

mod account;
mod changes;
mod checks;

use flotilla_api::names::{CLUSTER_NAMESPACE, InvalidClusterName};
use flotilla_api::{Cluster, Uid, keys};
use flotilla_runtime::{Action, Connection, Failure, Object, Site, Target, Write};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Config;
use serde_json::{Value, json};

use self::account::Token;
use self::changes::Changes;

/// Where a member is. What is not given stays as it is on a cluster that has joined before.
#[derive(Clone, Debug, Default)]
pub struct Location {
    pub provider: Option<String>,
    pub region: Option<String>,
    pub zones: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Joined {
    New,
    /// It had joined before, and now has a new token.
    Renewed,
}

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error(transparent)]
    Name(#[from] InvalidClusterName),
    #[error(
        "{0:?} cannot be a provider, region or zone: use up to 63 letters, digits, '-', '_' or '.'"
    )]
    Location(String),
    #[error(
        "the member's kubeconfig sets tls-server-name to {0:?}, which a Cluster cannot express: use a server address that the certificate names"
    )]
    ServerName(String),
    #[error(
        "the member's kubeconfig leads to the hub itself, which cannot be a member: check --cluster-kubeconfig and --cluster-context"
    )]
    IsTheHub,
    #[error(
        "the name {0} is taken by another cluster: choose another, or delete that Cluster first"
    )]
    NameTaken(String),
    #[error("this cluster has already joined as {0}: use that name, or delete that Cluster first")]
    OtherName(String),
    #[error("Cluster {0} is being deleted: join again once it is gone")]
    Leaving(String),
    #[error(
        "Secret {CLUSTER_NAMESPACE}/{name} holds the credentials of Cluster {owner}: choose another name"
    )]
    SecretTaken { name: String, owner: String },
    #[error(
        "the member issued no token for its service account: its kube-controller-manager must run the serviceaccount-token controller"
    )]
    NoToken,
    #[error("cannot {action}: {failure}")]
    Request { action: String, failure: Failure },
    #[error("{cause}; these could not be removed again, so delete them or join again: {}", objects.join(", "))]
    LeftBehind {
        cause: Box<JoinError>,
        objects: Vec<String>,
    },
}

impl JoinError {
    fn during(action: impl Into<String>) -> impl FnOnce(Failure) -> Self {
        |failure| Self::Request {
            action: action.into(),
            failure,
        }
    }
}

/// Checks all that it can before its first write, and undoes its writes if a later one fails.
pub async fn join(
    hub: &Connection,
    hub_id: &str,
    name: &str,
    member: Config,
    location: &Location,
) -> Result<Joined, JoinError> {
    checks::input(name, &member, location)?;
    let connection = connect(name, member.clone())?;
    let id = checks::identity(hub, &connection).await?;
    let existing = checks::vacancy(hub, name, &id, &endpoint(&member)).await?;
    let joining = Joining {
        hub,
        hub_id,
        name,
        member: &connection,
        config: &member,
        spec: spec(name, &id, &member, location),
    };
    if existing.is_none() {
        changes::perform(
            hub,
            Write::new(joining.target(), Action::DryRun(joining.cluster())),
        )
        .await?;
    }

    let mut changes = Changes::default();
    match joining.carry_out(existing.as_ref(), &mut changes).await {
        Ok(token) => {
            account::revoke_others(&connection, name, hub_id, &token).await?;
            Ok(existing.map_or(Joined::New, |_| Joined::Renewed))
        }
        Err(cause) => Err(changes.undo(cause).await),
    }
}

struct Joining<'a> {
    hub: &'a Connection,
    hub_id: &'a str,
    name: &'a str,
    member: &'a Connection,
    config: &'a Config,
    /// As a merge patch: null takes a field out.
    spec: Value,
}

impl Joining<'_> {
    async fn carry_out(
        &self,
        existing: Option<&Cluster>,
        changes: &mut Changes,
    ) -> Result<Token, JoinError> {
        let token = account::issue(self.member, self.name, self.hub_id, changes).await?;
        self.try_out(&token).await?;
        changes.ensure_namespace(self.hub).await?;
        let cluster = match existing {
            Some(existing) => {
                let patch = json!({"metadata": {"uid": existing.metadata.uid}, "spec": self.spec});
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
        Ok(token)
    }

    /// Connects as the hub will. A gateway in front of the member may know no service accounts.
    async fn try_out(&self, token: &Token) -> Result<(), JoinError> {
        let mut config = self.config.clone();
        config.auth_info = Default::default();
        config.auth_info.token = Some(token.value.clone());
        let answer = connect(self.name, config)?.get("/api").await;
        answer.map(drop).map_err(JoinError::during(
            "use the new token at the kubeconfig's server address",
        ))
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
            "data": {"token": token.bytes(), "caBundle": ByteString(authority(self.config).into_bytes())},
        });
        changes
            .ensure(
                self.hub,
                Target::hub::<Secret>(CLUSTER_NAMESPACE, self.name),
                secret,
            )
            .await
    }

    fn target(&self) -> Target {
        Target::hub::<Cluster>("", self.name)
    }

    fn cluster(&self) -> Value {
        let mut spec = self.spec.clone();
        if let Some(fields) = spec.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        changes::named(&self.target(), json!({"spec": spec}))
    }
}

fn connect(name: &str, config: Config) -> Result<Connection, JoinError> {
    Connection::new(Site::member(name), config)
        .map_err(JoinError::during("use the member's kubeconfig"))
}

fn spec(name: &str, id: &Uid, member: &Config, location: &Location) -> Value {
    let mut spec = json!({
        "id": id,
        "syncMode": "Push",
        "apiEndpoint": endpoint(member),
        "secretRef": {"namespace": CLUSTER_NAMESPACE, "name": name},
        "insecureSkipTLSVerification": member.accept_invalid_certs.then_some(true),
        "proxyURL": member.proxy_url.as_ref().map(|url| url.to_string().trim_end_matches('/').to_owned()),
    });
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
    spec
}

fn endpoint(member: &Config) -> String {
    member
        .cluster_url
        .to_string()
        .trim_end_matches('/')
        .to_owned()
}

/// The authorities that the kubeconfig trusts, as PEM. Empty if it trusts the system's.
fn authority(member: &Config) -> String {
    let certificates = member.root_cert.iter().flatten();
    let blocks: Vec<_> = certificates
        .map(|der| pem::Pem::new("CERTIFICATE", der.as_slice()))
        .collect();
    pem::encode_many_config(
        &blocks,
        pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF),
    )
}
