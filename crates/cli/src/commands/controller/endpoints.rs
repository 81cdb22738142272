//! The `/healthz`, `/readyz` and `/metrics` of a controller or an agent.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use flotilla_runtime::{Controller, Metrics, Store};
use jiff::Timestamp;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::census::Census;
use super::stopwatch::Stopwatch;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Default)]
pub(crate) struct Endpoints {
    pub(crate) metrics: Arc<Metrics>,
    census: Census,
    stopwatch: Option<Stopwatch>,
    standing: watch::Sender<Standing>,
}

#[derive(Clone, Default)]
enum Standing {
    #[default]
    Starting,
    Following,
    Leading(Arc<Store>),
}

/// The process stands by again when this is dropped.
pub(crate) struct Leading<'a>(&'a Endpoints);

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        self.0.stand_by();
    }
}

/// As in Kubernetes' own flags, `:8080` means every interface.
pub(crate) async fn bind(address: &str) -> Result<TcpListener> {
    let host = if address.starts_with(':') {
        "0.0.0.0"
    } else {
        ""
    };
    let bound = TcpListener::bind(format!("{host}{address}")).await;
    bound
        .with_context(|| format!("--listen needs a free HOST:PORT, and {address:?} cannot be used"))
}

impl Endpoints {
    pub(super) fn counting(census: Census) -> Self {
        Self {
            census,
            stopwatch: census.bindings.then(Stopwatch::default),
            ..Self::default()
        }
    }

    /// What must run beside the controllers for the sake of a metric.
    pub(super) fn observer(&self) -> Option<Arc<dyn Controller>> {
        Some(Arc::new(self.stopwatch.clone()?))
    }

    fn scrape(&self) -> String {
        let mut registry = Registry::with_prefix("flotilla");
        let standing = self.standing.borrow().clone();
        let leads = ConstGauge::new(i64::from(matches!(standing, Standing::Leading(_))));
        registry.register("leader", "Whether this process runs its roles", leads);
        if let Some(Stopwatch(seconds)) = &self.stopwatch {
            let help = "Time from a template's change until a member reports it applied";
            registry.register("propagation_duration_seconds", help, seconds.clone());
        }
        if let Standing::Leading(store) = standing {
            self.census.take(&store, Timestamp::now(), &mut registry);
        }
        self.metrics.render(&registry)
    }

    pub(crate) fn start_over(&self) {
        self.standing.send_replace(Standing::Starting);
    }

    pub(crate) fn stand_by(&self) {
        self.standing.send_replace(Standing::Following);
    }

    pub(crate) fn lead(&self, store: &Arc<Store>) -> Leading<'_> {
        self.standing.send_replace(Standing::Leading(store.clone()));
        Leading(self)
    }

    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener) {
        let routes = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics));
        if let Err(error) = axum::serve(listener, routes.with_state(self)).await {
            tracing::error!("stopped serving /healthz, /readyz and /metrics: {error}");
        }
    }
}

/// A replica that stands by is ready, or a rolling update would never get past it.
async fn readiness(State(endpoints): State<Arc<Endpoints>>) -> impl IntoResponse {
    let standing = endpoints.standing.borrow().clone();
    match standing {
        Standing::Following => (StatusCode::OK, "ok: standing by\n"),
        Standing::Leading(store) if store.is_synced() => (StatusCode::OK, "ok\n"),
        _ => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the hub's objects are not loaded\n",
        ),
    }
}

async fn metrics(State(endpoints): State<Arc<Endpoints>>) -> impl IntoResponse {
    // It decodes every binding, which must not hold up the renewal of the Lease.
    let text = tokio::task::spawn_blocking(move || endpoints.scrape()).await;
    text.map(|text| ([(header::CONTENT_TYPE, OPEN_METRICS)], text))
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}
