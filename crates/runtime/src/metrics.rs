//! What the process counts about itself. Every label has a small, fixed set of values.

use std::collections::BTreeMap;
use std::time::Duration;

use flotilla_client::PANICS;
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::{Failure, Site, Write};

type Labels<const N: usize> = [(&'static str, &'static str); N];
type Depths = BTreeMap<&'static str, i64>;

pub struct Metrics {
    registry: Registry,
    depth: Family<Labels<1>, Gauge>,
    seconds: Family<Labels<1>, Histogram>,
    errors: Family<Labels<1>, Counter>,
    writes: Family<Labels<3>, Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        let seconds: Family<_, _> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9)));
        let (depth, errors, writes) = (Family::default(), Family::default(), Family::default());
        let mut registry = Registry::with_prefix("flotilla");
        registry.register("queue_depth", "Keys that wait for a worker", depth.clone());
        registry.register(
            "reconcile_duration_seconds",
            "Time to plan one key and make its writes",
            seconds.clone(),
        );
        registry.register(
            "reconcile_errors",
            "Reconciles that failed, lost races aside",
            errors.clone(),
        );
        registry.register(
            "writes",
            "Writes to the hub and the members, events aside",
            writes.clone(),
        );
        let help = "Planners and long-lived tasks that panicked, and were started again";
        registry.register("panics", help, PANICS.clone());
        Self {
            registry,
            depth,
            seconds,
            errors,
            writes,
        }
    }
}

impl Metrics {
    /// These and the caller's own, in the OpenMetrics text format.
    pub fn render(&self, more: &Registry) -> String {
        let mut text = String::new();
        encode_registry(&mut text, &self.registry)
            .and_then(|()| encode(&mut text, more))
            .expect("writing to a String cannot fail");
        text
    }

    /// `shown` is what the last call was given.
    pub(crate) fn queued(&self, depths: &Depths, shown: &mut Depths) {
        for (controller, depth) in depths {
            if shown.insert(controller, *depth) != Some(*depth) {
                let labels = [("controller", *controller)];
                self.depth.get_or_create(&labels).set(*depth);
            }
        }
    }

    pub(crate) fn reconciled(
        &self,
        controller: &'static str,
        took: Duration,
        failure: Option<&Failure>,
    ) {
        let labels = [("controller", controller)];
        self.seconds
            .get_or_create(&labels)
            .observe(took.as_secs_f64());
        let failed = failure.is_some_and(|failure| failure.cause != crate::Cause::Conflict);
        self.errors.get_or_create(&labels).inc_by(failed.into());
    }

    pub(crate) fn wrote(&self, write: &Write, succeeded: bool) {
        let server = if write.target.site == Site::Hub {
            "hub"
        } else {
            "member"
        };
        let result = if succeeded { "ok" } else { "error" };
        self.writes
            .get_or_create(&[
                ("server", server),
                ("verb", write.action.verb()),
                ("result", result),
            ])
            .inc();
    }
}
