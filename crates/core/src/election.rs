//! Leader election on a Lease.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tracing::{info, warn};

use crate::internal::{Random, Recorder, Str, Subject, seconds};
use crate::{
    ApiClient, ApiError, Client, Clock, EventType, Fence, ObjectKey, Priority, Request, ResourceType, WatchRequest,
};

const LEASE: &ResourceType = &ResourceType::LEASE;

/// Settings for leader election. Each controller takes the Lease `<prefix>-<controller>`.
#[derive(Clone, Debug)]
#[must_use]
pub struct LeaderElection {
    identity: String,
    namespace: String,
    prefix: String,
    lease_duration: Duration,
    renew_deadline: Duration,
    retry_period: Duration,
}

/// Timings under which two leaders could overlap, or one could not renew in time.
#[derive(Debug, thiserror::Error)]
#[error("must satisfy lease duration > renew deadline > 1.2 × retry period > 0")]
#[non_exhaustive]
pub struct InvalidTimings;

impl LeaderElection {
    /// Upstream's timings, with Leases `oarsman-…` in `kube-system`. No two processes may share an `identity`.
    pub fn new(identity: impl Into<String>) -> Self {
        Self {
            identity: identity.into(),
            namespace: "kube-system".into(),
            prefix: "oarsman".into(),
            lease_duration: Duration::from_secs(15),
            renew_deadline: Duration::from_secs(10),
            retry_period: Duration::from_secs(2),
        }
    }

    /// Where the Leases live, and how their names begin.
    pub fn leases(self, namespace: impl Into<String>, prefix: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), prefix: prefix.into(), ..self }
    }

    /// How long others wait for a silent leader, how long it keeps working unrenewed, and how often all try.
    pub fn timings(
        self,
        lease_duration: Duration,
        renew_deadline: Duration,
        retry_period: Duration,
    ) -> Result<Self, InvalidTimings> {
        let ordered =
            lease_duration > renew_deadline && renew_deadline.as_secs_f64() > 1.2 * retry_period.as_secs_f64();
        if !ordered || retry_period.is_zero() || lease_duration >= seconds(i32::MAX) {
            return Err(InvalidTimings);
        }
        Ok(Self { lease_duration, renew_deadline, retry_period, ..self })
    }

    #[doc(hidden)]
    pub fn lease_for(&self, suffix: &str) -> ObjectKey {
        ObjectKey::new(&*self.namespace, format!("{}-{suffix}", self.prefix))
    }
}

#[derive(Clone, Default)]
pub(crate) struct ElectionMetrics {
    leading: Family<[(&'static str, String); 1], Gauge>,
    slow_path: Family<[(&'static str, String); 1], Counter>,
}

impl ElectionMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register(
            "leader_election_master_status",
            "1 while this process holds the Lease",
            metrics.leading.clone(),
        );
        registry.register("leader_election_slowpath", "Renewals that had to read the Lease", metrics.slow_path.clone());
        metrics
    }
}

pub(crate) struct Candidate {
    pub key: ObjectKey,
    pub election: LeaderElection,
    pub metrics: ElectionMetrics,
    pub client: Client,
    pub clock: Clock,
    pub random: Random,
    pub recorder: Recorder,
    pub fences: [Fence; 2],
    pub unready: Arc<Mutex<Option<&'static str>>>,
}

/// The Lease as we last wrote it, and how long that lets us work.
pub(crate) struct Tenure {
    lease: Lease,
    deadline: Instant,
}

#[derive(Clone, Deserialize)]
struct Lease {
    metadata: LeaseMeta,
    #[serde(default)]
    spec: Record,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LeaseMeta {
    uid: Str,
    resource_version: String,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    holder_identity: String,
    lease_duration_seconds: i32,
    renew_time: Option<String>,
    lease_transitions: i32,
}

/// A record, and when we first saw it. Expiry runs on our own clock, never on the holder's `renewTime`.
type Sighting = Option<(Record, Instant)>;

enum Attempt {
    Won(Tenure),
    Held {
        version: String,
        expires: Instant,
    },
    /// The Lease has been deleted, and its holder may not know yet.
    Vanished,
}

impl Candidate {
    /// Waits until the Lease is ours, and opens the fences.
    pub async fn acquire(&self) -> Tenure {
        let (mut sighting, mut failing) = (None, false);
        self.metrics.leading.get_or_create(&self.label()).set(0);
        loop {
            let pause = self.election.retry_period.mul_f64(1.0 + 1.2 * self.random.fraction());
            match self.attempt(&mut sighting).await {
                Ok(Attempt::Won(tenure)) => {
                    self.fences.iter().for_each(|fence| fence.open(Some(tenure.deadline)));
                    self.metrics.leading.get_or_create(&self.label()).set(1);
                    self.announce(&tenure, "became leader");
                    return tenure;
                }
                Ok(Attempt::Held { version, expires }) => {
                    (failing, *self.unready.lock()) = (false, None);
                    let _ = timeout_at(expires.min(Instant::now() + pause), self.changed_since(version)).await;
                }
                Ok(Attempt::Vanished) => sleep(pause).await,
                // Another candidate was quicker.
                Err(ApiError::Conflict(_) | ApiError::AlreadyExists(_)) => sleep(pause / 20).await,
                Err(error) => {
                    if !std::mem::replace(&mut failing, true) {
                        warn!(lease = %self.key, %error, "cannot take part in leader election; trying again");
                    }
                    *self.unready.lock() = Some("cannot reach its Lease");
                    sleep(self.election.retry_period).await;
                }
            }
        }
    }

    /// Renews until the Lease is lost; then closes the fences and says why.
    pub async fn keep(&self, tenure: &mut Tenure) -> &'static str {
        let why = loop {
            let deadline = tenure.deadline;
            let renewal = async {
                sleep(self.election.retry_period).await;
                self.renew(&tenure.lease).await
            };
            tokio::select! {
                biased;
                () = sleep_until(deadline) => break "the Lease was not renewed in time",
                renewal = renewal => match renewal {
                    Ok(Some(renewed)) => *tenure = renewed,
                    Ok(None) => break "the Lease is no longer ours",
                    Err(error) => warn!(lease = %self.key, %error, "cannot renew the Lease"),
                },
            }
            self.fences.iter().for_each(|fence| fence.open(Some(tenure.deadline)));
        };
        self.fences.iter().for_each(Fence::close);
        why
    }

    /// Frees the Lease for a standby. Call it after the last write.
    pub async fn release(&self, tenure: Tenure) {
        let now = self.clock.time().to_micro_string();
        let record = json!({"holderIdentity": "", "leaseDurationSeconds": 1, "acquireTime": now, "renewTime": now});
        let release = async {
            self.announce(&tenure, "stopped leading");
            let _ = timeout(self.election.retry_period / 10, self.recorder.flushed()).await;
            self.fences.iter().for_each(Fence::seal);
            self.update_own(&tenure.lease, record).await
        };
        if !matches!(timeout_at(tenure.deadline, release).await, Ok(Ok(_))) {
            warn!(lease = %self.key, "cannot release the Lease; a standby will wait for it to expire");
        }
        self.metrics.leading.get_or_create(&self.label()).set(0);
    }

    async fn attempt(&self, sighting: &mut Sighting) -> Result<Attempt, ApiError> {
        let (identity, now) = (&self.election.identity, self.clock.time().to_micro_string());
        let duration = self.election.lease_duration.as_secs_f64().ceil() as i32;
        let mut record = json!({
            "holderIdentity": identity, "leaseDurationSeconds": duration, "acquireTime": now, "renewTime": now,
        });
        let Some(lease) = self.read().await? else {
            if let Some((seen, since)) = sighting {
                // The holder may have renewed since we last looked, so its time runs from now.
                if seen.renew_time.take().is_some() {
                    *since = Instant::now();
                }
                if Instant::now() < *since + seconds(seen.lease_duration_seconds) {
                    return Ok(Attempt::Vanished);
                }
            }
            record["leaseTransitions"] = 0.into();
            let metadata = json!({"name": self.key.name(), "namespace": self.key.namespace()});
            let body =
                json!({"apiVersion": LEASE.api_version(), "kind": "Lease", "metadata": metadata, "spec": record});
            return self.write(Request::create(LEASE, &self.key, body.to_string())).await.map(Attempt::Won);
        };
        let holder = &lease.spec.holder_identity;
        if !holder.is_empty() && holder != identity {
            if sighting.as_ref().is_none_or(|(seen, _)| seen.holder_identity != *holder) {
                info!(lease = %self.key, holder, "standing by");
            }
            sighting.take_if(|(seen, _)| *seen != lease.spec);
            let (_, since) = sighting.get_or_insert_with(|| (lease.spec.clone(), Instant::now()));
            let expires = *since + seconds(lease.spec.lease_duration_seconds);
            if Instant::now() < expires {
                return Ok(Attempt::Held { version: lease.metadata.resource_version, expires });
            }
        }
        record["leaseTransitions"] = lease.spec.lease_transitions.saturating_add((holder != identity).into()).into();
        self.update(&lease, &record).await.map(Attempt::Won)
    }

    /// Completes when the Lease changes. If it cannot be watched, the caller's polling has to do.
    async fn changed_since(&self, version: String) {
        let request = WatchRequest { key: self.key.clone(), ..WatchRequest::new(LEASE, "").since(version) };
        if let Ok(mut events) = self.client.watch(request).await
            && let Some(Ok(_)) = events.next().await
        {
            return;
        }
        std::future::pending().await
    }

    async fn renew(&self, lease: &Lease) -> Result<Option<Tenure>, ApiError> {
        self.update_own(lease, json!({"renewTime": self.clock.time().to_micro_string()})).await
    }

    /// Updates the Lease if it is still ours.
    async fn update_own(&self, remembered: &Lease, record: Value) -> Result<Option<Tenure>, ApiError> {
        match self.update(remembered, &record).await {
            Err(ApiError::Conflict(_) | ApiError::NotFound(_)) => {}
            other => return other.map(Some),
        }
        self.metrics.slow_path.get_or_create(&self.label()).inc();
        match self.read().await? {
            Some(lease) if lease.spec.holder_identity == self.election.identity => {
                self.update(&lease, &record).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    async fn read(&self) -> Result<Option<Lease>, ApiError> {
        match self.client.call(Request::get(LEASE, &self.key).with_priority(Priority::Urgent)).await {
            Err(ApiError::NotFound(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    async fn update(&self, lease: &Lease, record: &Value) -> Result<Tenure, ApiError> {
        let patch = json!({"metadata": {"resourceVersion": lease.metadata.resource_version}, "spec": record});
        self.write(Request::merge_patch(LEASE, &self.key, &patch)).await
    }

    async fn write(&self, request: Request) -> Result<Tenure, ApiError> {
        // Counted from before the send: others may start their count at any moment after it.
        let deadline = Instant::now() + self.election.renew_deadline;
        Ok(Tenure { lease: self.client.call(request.with_priority(Priority::Urgent)).await?, deadline })
    }

    fn announce(&self, tenure: &Tenure, what: &str) {
        let LeaseMeta { uid, resource_version: version } = tenure.lease.metadata.clone();
        let subject = Subject { resource: LEASE.clone(), key: self.key.clone(), uid, version };
        info!(lease = %self.key, identity = self.election.identity, "{what}");
        self.recorder.record(
            subject,
            EventType::Normal,
            "LeaderElection",
            format!("{} {what}", self.election.identity),
        );
    }

    fn label(&self) -> [(&'static str, String); 1] {
        [("name", self.key.name().to_owned())]
    }
}
