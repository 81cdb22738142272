//! The `/healthz`, `/readyz` and `/metrics` of a controller or an agent.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use flotilla_client::{Connection, Fence};
use flotilla_lookup::Hub;
use flotilla_runtime::{Controller, Metrics, Store, Target};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::census::take_census;
use crate::propagation_time::PropagationTime;
use crate::roles::Role;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// As often as a leader renews its Lease, so that `/readyz` knows of an outage as soon as that does.
const PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// As long as a leader goes on without a renewal.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Endpoints {
    pub(crate) metrics: Arc<Metrics>,
    /// An agent has no roles, and probes the hub only while it leads.
    is_a_controller: bool,
    propagation_time: Option<PropagationTime>,
    leadership: watch::Sender<Leadership>,
    /// Why the hub gave no proper answer when it was last asked.
    hub_error: watch::Sender<Option<String>>,
}

#[derive(Clone, Default)]
enum Leadership {
    #[default]
    Starting,
    StandingBy,
    Leading(Term),
}

/// What a leader runs.
#[derive(Clone)]
struct Term {
    store: Arc<Store>,
    fence: Fence,
    roles: Vec<Role>,
}

/// The process stands by again when this is dropped.
pub(crate) struct Leading<'a>(&'a Endpoints);

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        self.0.stand_by();
    }
}

/// Forgets the last probe when it is dropped, since an agent that stands by probes no more.
struct Probing<'a>(&'a Endpoints);

impl Drop for Probing<'_> {
    fn drop(&mut self) {
        self.0.hub_error.send_replace(None);
    }
}

impl Endpoints {
    pub(crate) fn of_controller(roles: &[Role]) -> Self {
        Self {
            is_a_controller: true,
            propagation_time: roles.contains(&Role::Status).then(PropagationTime::default),
            ..Self::default()
        }
    }

    /// What must run beside the controllers for the sake of a metric.
    pub(crate) fn observer(&self) -> Option<Arc<dyn Controller>> {
        Some(Arc::new(self.propagation_time.clone()?))
    }

    /// Caches outlive their server, and so does a term. Only a read shows that the hub is there,
    /// that its storage works, and that it knows this process's credentials.
    pub(crate) async fn keep_probing(&self, hub: &Connection) -> Infallible {
        let _probing = Probing(self);
        let settings = Target::hub::<ConfigMap>(Hub::NAMESPACE, Hub::NAME);
        loop {
            let error = match timeout(PROBE_TIMEOUT, hub.find(&settings)).await {
                Ok(answer) => answer.err().map(|failure| failure.to_string()),
                Err(_) => Some(format!("no answer within {PROBE_TIMEOUT:?}")),
            };
            self.hub_error.send_replace(error);
            sleep(PROBE_INTERVAL).await;
        }
    }

    fn scrape(&self) -> String {
        let mut registry = Registry::with_prefix("flotilla");
        let is_reachable = self.hub_error.borrow().is_none();
        let term = match self.leadership.borrow().clone() {
            Leadership::Leading(term) if is_reachable && term.fence.is_open() => Some(term),
            _ => None,
        };
        let gauge = |holds: bool| ConstGauge::new(i64::from(holds));
        let help = "Whether this process runs roles, and can write to the hub";
        registry.register("leader", help, gauge(term.is_some()));
        if self.is_a_controller {
            let help = "Whether the hub answered this process's last read";
            registry.register("hub_reachable", help, gauge(is_reachable));
            let roles: Family<_, Gauge> = Family::default();
            for role in Role::ALL {
                let leads = term.as_ref().is_some_and(|term| term.roles.contains(&role));
                let labels = [("role", role.name())];
                roles.get_or_create(&labels).set(leads.into());
            }
            registry.register("role_leader", "Whether it does so for this role", roles);
        }
        if let Some(PropagationTime(seconds)) = &self.propagation_time {
            let help = "Time from a template's change until a member reports it applied";
            registry.register("propagation_duration_seconds", help, seconds.clone());
        }
        if let Some(term) = term {
            take_census(&term.roles, &term.store, Timestamp::now(), &mut registry);
        }
        self.metrics.render(&registry)
    }

    pub(crate) fn start_over(&self) {
        self.leadership.send_replace(Leadership::Starting);
    }

    pub(crate) fn stand_by(&self) {
        self.leadership.send_replace(Leadership::StandingBy);
    }

    pub(crate) fn lead(&self, store: &Arc<Store>, fence: &Fence, roles: &[Role]) -> Leading<'_> {
        let (store, fence, roles) = (store.clone(), fence.clone(), roles.to_vec());
        let term = Term {
            store,
            fence,
            roles,
        };
        self.leadership.send_replace(Leadership::Leading(term));
        Leading(self)
    }

    /// Answers on `listener` from now on, in a task of its own.
    pub(crate) fn serve(self, listener: Option<TcpListener>) -> Arc<Self> {
        let endpoints = Arc::new(self);
        let routes = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .with_state(endpoints.clone());
        if let Some(listener) = listener {
            // It never ends: axum waits out an error of the socket.
            tokio::spawn(axum::serve(listener, routes).into_future());
        }
        endpoints
    }
}

/// A replica that stands by is ready, or a rolling update would never get past it.
async fn readiness(State(endpoints): State<Arc<Endpoints>>) -> impl IntoResponse {
    let leadership = endpoints.leadership.borrow().clone();
    let error = endpoints.hub_error.borrow().clone();
    let problem = match (leadership, error) {
        (_, Some(error)) => format!("the hub cannot be read: {error}\n"),
        (Leadership::StandingBy, _) => return (StatusCode::OK, "ok: standing by\n".to_owned()),
        (Leadership::Leading(term), _) if !term.fence.is_open() => {
            "the Lease cannot be renewed\n".to_owned()
        }
        (Leadership::Leading(term), _) if term.store.caches.is_synced() => {
            return (StatusCode::OK, "ok\n".to_owned());
        }
        _ => "the hub's objects are not loaded\n".to_owned(),
    };
    (StatusCode::SERVICE_UNAVAILABLE, problem)
}

async fn metrics(State(endpoints): State<Arc<Endpoints>>) -> impl IntoResponse {
    // It decodes every binding, which must not hold up the renewal of the Lease.
    let text = tokio::task::spawn_blocking(move || endpoints.scrape()).await;
    text.map(|text| ([(header::CONTENT_TYPE, OPEN_METRICS)], text))
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}
