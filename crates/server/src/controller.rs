//! The controller: runs some or all of the roles against a hub.

use std::convert::Infallible;
use std::sync::Arc;

use flotilla_client::{Connection, Fence};
use flotilla_cluster::{Monitor, Process};
use flotilla_lookup::{CONVENTIONS, Unwind};
use flotilla_runtime::{Election, Engine, Store};
use jiff::Timestamp;
use tokio::net::TcpListener;

use crate::endpoints::Endpoints;
use crate::leadership::lead_until;
use crate::roles::{self, Role, Settings};

pub struct Options {
    /// In the order of [`Role::ALL`], each once.
    pub roles: Vec<Role>,
    pub settings: Settings,
    /// Act only while holding a Lease, so that several replicas can run.
    pub leader_elect: bool,
}

/// Runs until `stop`. Health and metrics are served on `listener`.
pub async fn run(
    hub: &Connection,
    options: &Options,
    listener: Option<TcpListener>,
    stop: impl Future<Output = ()>,
) {
    let endpoints = Endpoints::of_controller(&options.roles).serve(listener);
    let election = (options.leader_elect).then(|| Election::new(hub, roles::names(&options.roles)));
    let term = |fence, won: Vec<&'static str>| {
        let mut roles = options.roles.clone();
        roles.retain(|role| !options.leader_elect || won.contains(&role.name()));
        term(hub, roles, options, &endpoints, fence)
    };
    tokio::select! {
        () = lead_until(stop, election, &endpoints, term) => {}
        never = endpoints.keep_probing(hub) => match never {},
    }
}

/// One term of leadership. Nothing of it is left for the next.
async fn term(
    hub: &Connection,
    roles: Vec<Role>,
    options: &Options,
    endpoints: &Endpoints,
    fence: Fence,
) -> Infallible {
    let settings = &options.settings;
    let monitor = (roles.contains(&Role::Cluster)).then(|| Monitor::new(settings.cluster));
    let mut controllers = Vec::new();
    for role in &roles {
        controllers.extend(role.controllers(settings));
    }
    controllers.push(Arc::new(Unwind));
    controllers.extend(monitor.as_ref().map(Monitor::controller));
    if roles.contains(&Role::Status) {
        controllers.extend(endpoints.observer());
    }
    let process = Process {
        roles: roles::names(&roles),
        is_elected: options.leader_elect,
    };
    controllers.push(Arc::new(process.delivering_controller()));
    let store = Store::new(&CONVENTIONS, controllers, Timestamp::now());
    let engine = Engine::new(store, hub, endpoints.metrics.clone(), fence.clone());
    let (store, sites) = (engine.store().clone(), engine.sites().clone());
    let _leading = endpoints.lead(&store, &fence, &roles);
    match monitor {
        None => engine.run().await,
        Some(monitor) => tokio::select! {
            never = engine.run() => never,
            never = monitor.run(store, sites) => never,
        },
    }
}
