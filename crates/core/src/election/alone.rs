//! Leader election with no manager.

use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::{Candidate, ElectionMetrics, LeaderElection, LeaseClient, Readiness};
use crate::api::{Client, Clock, Fence, Random};
use crate::events::Recorder;

impl LeaderElection {
    /// Runs `work` while this process holds the Lease `<prefix>-<name>`. When `work` returns, it releases the Lease and
    /// returns the same.
    ///
    /// If the Lease is lost, `work` is dropped, and is called again once it has been won back. The client that `work` is
    /// given refuses to send from then on, even if the process was frozen. Other clients do not.
    pub async fn lead<T, Work: Future<Output = T>>(
        &self,
        name: &str,
        client: &Client,
        clock: Clock,
        mut work: impl FnMut(Client) -> Work,
    ) -> T {
        let events = Fence::closed();
        let candidate = Candidate {
            leases: LeaseClient {
                key: self.lease_for(name),
                client: client.clone(),
            },
            election: self.clone(),
            metrics: ElectionMetrics::register(&mut Registry::default()),
            clock,
            random: Random::from_entropy(),
            recorder: Recorder::new(name, client.fenced(&events), clock),
            work: Fence::closed(),
            events,
            readiness: Readiness::not_started(),
        };
        let never = CancellationToken::new();
        let mut send_events = std::pin::pin!(candidate.recorder.clone().run());
        loop {
            let Some(mut tenure) = candidate.acquire(&never, &|| true).await else {
                continue;
            };
            tokio::select! {
                biased;
                why = candidate.keep(&mut tenure) => warn!(lease = name, "stopped leading: {why}"),
                () = &mut send_events => {}
                result = work(client.fenced(&candidate.work)) => {
                    candidate.release(tenure, None).await;
                    return result;
                }
            }
        }
    }
}
