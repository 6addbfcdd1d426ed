//! The gauge that names the namespaces whose requests are slow. It has at most ten series.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;
use tokio::time::Instant;

const SLOW: Duration = Duration::from_secs(1);
/// Longer than the time between a Job's retries, and between scrapes.
const REMEMBERED: Duration = Duration::from_secs(300);
const MOST: usize = 10;

#[derive(Clone, Debug, Default)]
pub(crate) struct SlowNamespaces(Arc<Mutex<Vec<SlowRequest>>>);

/// A namespace's latest.
#[derive(Debug)]
struct SlowRequest {
    namespace: String,
    took: Duration,
    ended: Instant,
}

impl SlowNamespaces {
    pub fn observe(&self, namespace: &str, took: Duration) {
        // The label is written unescaped, and only an embedder could ask for a namespace that is no DNS label.
        let is_label = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
        if took < SLOW || namespace.is_empty() || !namespace.bytes().all(is_label) {
            return;
        }
        let mut slowest = self.0.lock();
        slowest.retain(|request| request.namespace != namespace && request.is_recent());
        slowest.push(SlowRequest {
            namespace: namespace.to_owned(),
            took,
            ended: Instant::now(),
        });
        slowest.sort_by_key(|request| std::cmp::Reverse(request.took));
        slowest.truncate(MOST);
    }
}

impl SlowRequest {
    fn is_recent(&self) -> bool {
        self.ended.elapsed() < REMEMBERED
    }
}

impl Collector for SlowNamespaces {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let mut family = encoder.encode_descriptor(
            "oarsman_slow_request_seconds",
            "The latest request that took over a second, in the ten slowest namespaces of the last five minutes.",
            None,
            MetricType::Gauge,
        )?;
        for request in self.0.lock().iter().filter(|request| request.is_recent()) {
            let labels = [("workload_namespace", request.namespace.as_str())];
            ConstGauge::new(request.took.as_secs_f64()).encode(family.encode_family(&labels)?)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use prometheus_client::registry::Registry;

    use super::*;

    fn series(slow: &SlowNamespaces) -> Vec<String> {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(slow.clone()));
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        text.lines()
            .filter(|line| !line.starts_with('#'))
            .map(Into::into)
            .collect()
    }

    #[tokio::test(start_paused = true)]
    async fn the_ten_slowest_are_named_for_five_minutes() {
        let slow = SlowNamespaces::default();
        slow.observe("quick", SLOW / 2);
        slow.observe("a\"b", SLOW);
        assert_eq!(series(&slow), [""; 0]);
        for number in 1..=30 {
            slow.observe(&format!("n{number}"), SLOW * number);
        }
        let named = series(&slow);
        assert_eq!(named.len(), 10);
        assert_eq!(
            named[0],
            "oarsman_slow_request_seconds{workload_namespace=\"n30\"} 30.0"
        );
        tokio::time::advance(REMEMBERED).await;
        assert_eq!(series(&slow), [""; 0]);
    }
}
