//! The ports on loopback that stand for pods' ports, and the cluster's DNS names for them.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_sandbox::Port;
use serde_json::Value;

use super::json::{items, text};
use crate::block_on;

const PROBE_DEADLINE: Duration = Duration::from_secs(10);

pub(super) struct Network {
    listeners: Vec<Listener>,
    /// From `HOST:PORT`.
    routes: Vec<(String, SocketAddr)>,
}

struct Listener {
    pod: Value,
    name: Value,
    number: Value,
    port: Port,
}

impl Network {
    pub(super) fn new(pods: &[Value], services: &[Value]) -> Result<Self> {
        let mut network = Self {
            listeners: Vec::new(),
            routes: Vec::new(),
        };
        for pod in pods {
            for port in items(&pod["spec"]["containers"][0]["ports"]) {
                network.listeners.push(Listener {
                    pod: pod["metadata"]["name"].clone(),
                    name: port["name"].clone(),
                    number: port["containerPort"].clone(),
                    port: Port::reserve()?,
                });
            }
        }
        for service in services {
            network.route(service, pods)?;
        }
        Ok(network)
    }

    /// A Service's name leads to the first of its pods, and `POD.SERVICE` to that pod.
    fn route(&mut self, service: &Value, pods: &[Value]) -> Result<()> {
        let (metadata, spec) = (&service["metadata"], &service["spec"]);
        let host = format!(
            "{}.{}.svc",
            text(&metadata["name"]),
            text(&metadata["namespace"])
        );
        let selector = spec["selector"].as_object().context("it has no selector")?;
        let is_selected = |pod: &&Value| {
            let labels = &pod["metadata"]["labels"];
            selector.iter().all(|(key, value)| labels[key] == *value)
        };
        for pod in pods.iter().filter(is_selected) {
            for port in items(&spec["ports"]) {
                let address = self.address(pod, &port["targetPort"])?;
                let route = format!("{host}:{}", port["port"]);
                if pod["spec"]["subdomain"] == metadata["name"] {
                    let hostname = text(&pod["spec"]["hostname"]);
                    self.routes.push((format!("{hostname}.{route}"), address));
                }
                self.routes.push((route, address));
            }
        }
        Ok(())
    }

    fn listeners_of<'a>(&'a self, pod: &'a Value) -> impl Iterator<Item = &'a Listener> {
        let name = &pod["metadata"]["name"];
        self.listeners
            .iter()
            .filter(move |listener| listener.pod == *name)
    }

    fn address(&self, pod: &Value, port: &Value) -> Result<SocketAddr> {
        self.listeners_of(pod)
            .find(|listener| listener.name == *port || listener.number == *port)
            .map(|listener| listener.port.address())
            .with_context(|| format!("{} has no port {port}", pod["metadata"]["name"]))
    }

    pub(super) fn resolve(&self, text: &str) -> String {
        self.routes
            .iter()
            .fold(text.to_owned(), |text, (route, address)| {
                text.replace(&format!("//{route}"), &format!("//{address}"))
            })
    }

    /// An argument of the pod's, with nothing in it that listens or connects beyond loopback.
    pub(super) fn confine(&self, pod: &Value, argument: &str) -> Result<String> {
        let mut argument = self
            .resolve(argument)
            .replace("--bind-address=0.0.0.0", "--bind-address=127.0.0.1");
        for Listener { number, port, .. } in self.listeners_of(pod) {
            let address = port.address();
            argument = argument
                .replace(&format!("//0.0.0.0:{number}"), &format!("//{address}"))
                .replace(
                    &format!("--listen=:{number}"),
                    &format!("--listen={address}"),
                )
                .replace(
                    &format!("--secure-port={number}"),
                    &format!("--secure-port={}", address.port()),
                );
        }
        ensure!(
            !["0.0.0.0", "=:", ".svc:"]
                .iter()
                .any(|rest| argument.contains(rest)),
            "{argument} names an address that no pod or Service declares"
        );
        Ok(argument)
    }

    /// Like a kubelet, it brings no credentials and verifies no certificate.
    pub(super) fn get(&self, pod: &Value, probe: &Value) -> Result<()> {
        let scheme = text(&probe["scheme"]).to_lowercase();
        let address = self.address(pod, &probe["port"])?;
        let mut config = kube::Config::new(format!("{scheme}://{address}").parse()?);
        config.root_cert = Some(Vec::new());
        config.accept_invalid_certs = true;
        config.default_retry = false;
        let request = http::Request::get(text(&probe["path"])).body(Vec::new())?;
        block_on(async {
            let client = kube::Client::try_from(config)?;
            tokio::time::timeout(PROBE_DEADLINE, client.request_text(request)).await??;
            anyhow::Ok(())
        })
    }
}
