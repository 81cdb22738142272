//! What a join is told.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use flotilla_api::selector::{is_label_key, is_label_value};
use flotilla_api::{SelectorError, SyncMode, names};
use http::Uri;
use kube::Config;
use serde_json::{Value, json};

#[derive(Clone, Default)]
pub struct Options {
    /// The name that the cluster has in the fleet.
    pub name: String,
    /// An administrator's access to the member. Pull mode can do without.
    pub member: Option<Config>,
    /// Unless given, the mode that the cluster has, or Push.
    pub mode: Option<SyncMode>,
    pub location: Location,
    /// For Push mode.
    pub route: RouteOptions,
    /// For Pull mode.
    pub agent: AgentOptions,
}

/// Where a member is. What is not given stays as it is on a cluster that has joined before.
#[derive(Clone, Debug, Default)]
pub struct Location {
    pub provider: Option<String>,
    pub region: Option<String>,
    pub zones: Option<Vec<String>>,
    pub labels: BTreeMap<String, String>,
}

/// What is given stays until it is given again. An empty value goes back to the kubeconfig's.
#[derive(Clone, Default)]
pub struct RouteOptions {
    pub endpoint: Option<String>,
    /// A URL, or `none`.
    pub proxy: Option<String>,
    /// The `proxy-url` of the member's kubeconfig.
    pub kubeconfig_proxy: Option<Uri>,
}

/// What is not given stays as it is in an agent that is installed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentOptions {
    pub image: Option<String>,
    /// The hub's address as the agent reaches it.
    pub hub_server: Option<String>,
    /// Write the agent's kubeconfig to this file, and nothing to the member.
    pub kubeconfig: Option<PathBuf>,
}

impl Options {
    pub(super) fn check(&self, mode: SyncMode) -> Result<()> {
        names::validate_cluster_name(&self.name)?;
        ensure!(
            mode == SyncMode::Pull || self.agent == AgentOptions::default(),
            "--hub-server, --agent-image and --agent-kubeconfig need --mode pull"
        );
        ensure!(
            mode == SyncMode::Push || (self.route.endpoint.is_none() && self.route.proxy.is_none()),
            "the hub does not connect to a Pull cluster: drop --cluster-api-endpoint and --cluster-proxy-url"
        );
        self.location.check()
    }
}

impl Location {
    fn check(&self) -> Result<()> {
        let zones = self.zones.iter().flatten();
        for place in self.provider.iter().chain(&self.region).chain(zones) {
            ensure!(
                is_label_value(place),
                "{place:?} cannot be a provider, region or zone: use up to 63 letters, digits, '-', '_' or '.'"
            );
        }
        for (key, value) in self.labels.clone() {
            ensure!(is_label_key(&key), SelectorError::Key(key));
            ensure!(is_label_value(&value), SelectorError::Value(value));
        }
        Ok(())
    }

    /// Adds itself to a merge patch of the Cluster, in which null takes a field out.
    pub(super) fn add_to(&self, cluster: &mut Value) {
        cluster["metadata"]["labels"] = json!(self.labels);
        let spec = &mut cluster["spec"];
        for (field, value) in [("provider", &self.provider), ("region", &self.region)] {
            if let Some(value) = value {
                spec[field] = json!(value);
            }
        }
        if let Some(zones) = &self.zones {
            (spec["zones"], spec["zone"]) = (json!(zones), Value::Null);
        }
    }
}
