//! client-go's `rest_client_*` metrics, and ours on slow namespaces.

use std::time::Duration;

use http::Method;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::slow_namespaces::SlowNamespaces;

type Labels<const N: usize> = [(&'static str, String); N];

#[derive(Clone)]
pub(crate) struct Metrics {
    host: String,
    requests: Family<Labels<3>, Counter>,
    durations: Family<Labels<2>, Histogram>,
    waits: Family<Labels<2>, Histogram>,
    pub slow_namespaces: SlowNamespaces,
}

impl Metrics {
    pub fn register(registry: &mut Registry, host: &str) -> Self {
        let histogram: fn() -> Histogram =
            || Histogram::new([0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0]);
        let durations = Family::new_with_constructor(histogram);
        let waits = Family::new_with_constructor(histogram);
        let metrics = Self {
            host: host.into(),
            requests: Family::default(),
            durations,
            waits,
            slow_namespaces: SlowNamespaces::default(),
        };
        registry.register_collector(Box::new(metrics.slow_namespaces.clone()));
        registry.register(
            "rest_client_requests",
            "Requests by status code",
            metrics.requests.clone(),
        );
        registry.register(
            "rest_client_request_duration_seconds",
            "Time until the reply",
            metrics.durations.clone(),
        );
        registry.register(
            "rest_client_rate_limiter_duration_seconds",
            "Time spent waiting to send",
            metrics.waits.clone(),
        );
        metrics
    }

    pub fn observe(&self, method: &Method, code: Option<u16>, waited: Duration, took: Duration) {
        let host = ("host", self.host.clone());
        let code = code.map_or("<error>".into(), |code| code.to_string());
        self.requests
            .get_or_create(&[("code", code), ("method", method.to_string()), host.clone()])
            .inc();
        let labels = [("verb", method.to_string()), host];
        self.durations.get_or_create(&labels).observe(took.as_secs_f64());
        self.waits.get_or_create(&labels).observe(waited.as_secs_f64());
    }
}
