//! `flotilla controller`: runs the controllers against a hub.

mod census;
pub(super) mod endpoints;
pub(super) mod listen;
mod roles;
mod stopwatch;

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use clap::Parser;
use flotilla_cluster::Delivery;
use flotilla_runtime::{Connection, Election, Engine, Fence};

use self::endpoints::{Endpoints, Term};
use self::roles::Roles;
use crate::hub::{self, Access, Dispatch};
use crate::logging::Logging;
use crate::{signals, workload_controllers};

#[derive(Parser)]
#[command(after_help = "Examples:
  flotilla controller --kubeconfig hub.yaml --listen :8080
  flotilla controller --controllers execution --log-format json")]
pub(crate) struct Args {
    /// Act only while holding a Lease, so that several replicas can run
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true", value_name = "BOOL")]
    leader_elect: bool,
    /// Serve /healthz, /readyz and /metrics on this address, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// Run `flotilla pause` first, as after restoring the hub from a backup
    #[arg(long)]
    paused: bool,
    #[command(flatten)]
    roles: Roles,
    #[command(flatten)]
    logging: Logging,
}

pub(super) async fn run(access: &Access, args: Args) -> Result<()> {
    let stop = signals::stop_requested()?;
    tokio::pin!(stop);
    let endpoints = Arc::new(Endpoints::counting(args.roles.census()));
    let hub = tokio::select! {
        prepared = prepare(access, &args, &endpoints) => prepared?,
        () = &mut stop => return Ok(()),
    };
    let election = args
        .leader_elect
        .then(|| Election::new(&hub, args.roles.names()));
    let term = |fence, led: Vec<&'static str>| {
        let roles = match args.leader_elect {
            true => args.roles.only(&led),
            false => args.roles.clone(),
        };
        term(&hub, roles, args.leader_elect, &endpoints, fence)
    };
    tokio::select! {
        () = lead_until(stop, election, &endpoints, term) => {}
        never = endpoints.keep_asking(&hub) => match never {},
    }
    Ok(())
}

/// Runs one term after another until `stop`, and then releases the Lease if there is one.
pub(super) async fn lead_until<T: Future<Output = Infallible>>(
    stop: impl Future<Output = ()>,
    election: Option<Election>,
    endpoints: &Endpoints,
    term: impl Fn(Fence, Vec<&'static str>) -> T,
) {
    let work = async {
        match &election {
            Some(election) => {
                endpoints.stand_by();
                election.lead(term).await
            }
            None => term(Fence::open(), Vec::new()).await,
        }
    };
    tokio::select! {
        never = work => match never {},
        () = stop => {}
    }
    if let Some(election) = election {
        election.release().await;
    }
    tracing::info!("stopped");
}

/// All that can fail comes before the first log line, so that a failure is one line.
async fn prepare(access: &Access, args: &Args, endpoints: &Arc<Endpoints>) -> Result<Connection> {
    let (hub, id) = access.connect_installed().await?;
    let listener = match &args.listen {
        Some(address) => Some(listen::bind(address).await?),
        None => None,
    };
    if args.paused {
        hub::set_dispatch(&hub, Dispatch::Paused).await?;
    }
    args.logging.start(None)?;
    tracing::info!(
        "flotilla {} runs {} for hub {id}",
        env!("CARGO_PKG_VERSION"),
        args.roles.names().join(", ")
    );
    if args.paused {
        tracing::info!("paused: nothing is written to any member until `flotilla resume`");
    }
    if let Some(listener) = listener {
        tokio::spawn(endpoints.clone().serve(listener));
    }
    tokio::spawn(warn_of_workload_controllers(hub.clone()));
    Ok(hub)
}

async fn warn_of_workload_controllers(hub: Connection) {
    if let Some(evidence) = workload_controllers::traces(&hub).await {
        tracing::warn!("{}", workload_controllers::warning(&evidence));
    }
}

/// Every controller with its defaults, logging to a file, for a fleet in this process.
pub(crate) fn embedded(hub: Connection, log: std::fs::File) -> Result<impl Future<Output = ()>> {
    let args = Args::try_parse_from(["controller"])?;
    args.logging.start(Some(log))?;
    Ok(async move {
        match term(
            &hub,
            args.roles,
            false,
            &Endpoints::default(),
            Fence::open(),
        )
        .await {}
    })
}

/// One term of leadership. Nothing of it is left for the next.
async fn term(
    hub: &Connection,
    roles: Roles,
    is_elected: bool,
    endpoints: &Endpoints,
    fence: Fence,
) -> Infallible {
    let monitor = roles.monitor();
    let mut controllers = roles.controllers();
    controllers.extend(monitor.as_ref().map(|monitor| monitor.controller()));
    controllers.extend(endpoints.observer().filter(|_| roles.census().bindings));
    controllers.push(Arc::new(Delivery {
        roles: roles.names(),
        is_elected,
    }));
    let engine = Engine::new(hub, controllers, endpoints.metrics.clone(), fence.clone());
    let (store, sites) = (engine.store().clone(), engine.sites().clone());
    let _leading = endpoints.lead(Term {
        store: store.clone(),
        fence,
        roles: roles.names(),
        census: roles.census(),
    });
    let monitor = async {
        match monitor {
            Some(monitor) => monitor.run(store, sites).await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        never = engine.run() => never,
        never = monitor => never,
    }
}
