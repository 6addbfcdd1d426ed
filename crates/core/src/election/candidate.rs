//! One controller's part in an election: taking the Lease, keeping it and giving it up.
//!
//! The fences are open only while the Lease was renewed less than the renew deadline ago, and others wait longer than
//! that before they take it.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::LeaderElection;
use super::hand_over::LastVersions;
use super::lease::{Lease, LeaseClient, Record};
use super::readiness::Readiness;
use crate::api::{ApiError, Clock, Fence, Random, Request};
use crate::events::{EventType, Recorder, Subject};
use crate::object::{ResourceType, Version, seconds};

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
        registry.register(
            "leader_election_slowpath",
            "Renewals that had to read the Lease",
            metrics.slow_path.clone(),
        );
        metrics
    }
}

pub(crate) struct Candidate {
    pub leases: LeaseClient,
    pub election: LeaderElection,
    pub metrics: ElectionMetrics,
    pub clock: Clock,
    pub random: Random,
    pub recorder: Recorder,
    pub work: Fence,
    pub events: Fence,
    pub readiness: Readiness,
}

/// The Lease as we last wrote it, and how long that lets us work.
pub(crate) struct Tenure {
    lease: Lease,
    deadline: Instant,
    /// From a leader that was seen to step down just now.
    pub handed_over: Option<LastVersions>,
}

/// Another holder's record, and when we first saw it. Expiry runs on our own clock, never on its `renewTime`.
struct Sighting {
    record: Record,
    since: Instant,
}

enum Availability {
    /// It can be created, or this version of it can be taken.
    Free(Option<Box<Lease>>),
    Held {
        version: String,
        expires: Instant,
    },
    /// The Lease has been deleted, and its holder may not know yet.
    Vanished,
}

impl Candidate {
    /// Waits until the Lease is ours, and opens the fences. Returns `None` if `stop` comes first.
    ///
    /// A claim that has been sent is seen through, so that the caller can release what it won. `standing_by` is called
    /// whenever another holder is found, and says whether this process is ready to take over.
    pub async fn acquire(&self, stop: &CancellationToken, standing_by: &(dyn Fn() -> bool + Sync)) -> Option<Tenure> {
        self.metrics.leading.get_or_create(&self.label()).set(0);
        let mut sighting = None;
        let mut last_error = None;
        let mut claim_in_doubt = false;
        while let Some(mut free) = stop
            .run_until_cancelled(self.until_free(&mut sighting, &mut last_error, standing_by))
            .await
        {
            let versions = free.as_deref_mut().and_then(LastVersions::take_from);
            match self.claim(free.as_deref()).await {
                Ok(mut tenure) => {
                    if sighting.is_some_and(|seen: Sighting| Instant::now() < seen.expires()) {
                        tenure.handed_over = versions;
                    }
                    self.open_fences(&tenure);
                    self.metrics.leading.get_or_create(&self.label()).set(1);
                    self.announce(&tenure, "became leader");
                    return Some(tenure);
                }
                Err(error) => {
                    claim_in_doubt |= error.may_have_applied();
                    stop.run_until_cancelled(self.pause_after(error, &mut last_error)).await;
                }
            }
        }
        if !claim_in_doubt {
            return None;
        }
        let lease = self.read_own().await.ok()??;
        Some(Tenure {
            lease,
            deadline: Instant::now() + self.election.renew_deadline,
            handed_over: None,
        })
    }

    /// Renews until the Lease is lost; then closes the fences and says why.
    pub async fn keep(&self, tenure: &mut Tenure) -> &'static str {
        let why = loop {
            let deadline = tenure.deadline;
            let renewal = async {
                sleep(self.election.retry_period).await;
                self.update_own(&tenure.lease, |lease| lease.spec = self.renewed(&lease.spec))
                    .await
            };
            tokio::select! {
                biased;
                () = sleep_until(deadline) => break "the Lease was not renewed in time",
                renewal = renewal => match renewal {
                    Ok(Some(renewed)) => *tenure = renewed,
                    Ok(None) => break "the Lease is no longer ours",
                    Err(error) => warn!(lease = %self.leases.key, %error, "cannot renew the Lease"),
                },
            }
            self.open_fences(tenure);
        };
        self.work.close();
        self.events.close();
        why
    }

    /// Frees the Lease for a standby. Call it after the last write.
    pub async fn release(&self, tenure: Tenure, versions: Option<LastVersions>) {
        let freed = |lease: &mut Lease| {
            lease.spec.holder_identity.clear();
            lease.spec.lease_duration_seconds = 1;
            lease.spec.acquire_time = Some(self.now());
            lease.spec.renew_time = Some(self.now());
            if let Some(versions) = &versions {
                versions.leave_on(lease);
            }
        };
        let release = async {
            self.announce(&tenure, "stopped leading");
            let _ = timeout(self.election.retry_period / 10, self.recorder.flushed()).await;
            self.work.seal();
            self.events.seal();
            self.update_own(&tenure.lease, freed).await
        };
        if !matches!(timeout_at(tenure.deadline, release).await, Ok(Ok(_))) {
            warn!(lease = %self.leases.key, "cannot release the Lease; a standby will wait for it to expire");
        }
        self.metrics.leading.get_or_create(&self.label()).set(0);
    }

    /// Stands by until the Lease can be claimed, and returns it if it exists.
    async fn until_free(
        &self,
        sighting: &mut Option<Sighting>,
        last_error: &mut Option<ApiError>,
        standing_by: &(dyn Fn() -> bool + Sync),
    ) -> Option<Box<Lease>> {
        loop {
            let mut pause = self.jittered_retry_period();
            let holder_before = sighting.as_ref().map(|seen| seen.record.holder_identity.clone());
            let found = self
                .leases
                .read()
                .await
                .map(|lease| availability(&self.election.identity, lease, sighting));
            if let Some(holder) = sighting.as_ref().map(|seen| &seen.record.holder_identity)
                && Some(holder) != holder_before.as_ref()
            {
                info!(lease = %self.leases.key, holder, "standing by");
            }
            match found {
                Ok(Availability::Free(lease)) => return lease,
                Ok(Availability::Held { version, expires }) => {
                    *last_error = None;
                    if standing_by() {
                        self.readiness.set_ready();
                    } else {
                        self.readiness.set_unready("is listing objects");
                        pause /= 10;
                    }
                    let _ = timeout_at(expires.min(Instant::now() + pause), self.leases.changed_since(version)).await;
                }
                Ok(Availability::Vanished) => sleep(pause).await,
                Err(error) => self.pause_after(error, last_error).await,
            }
        }
    }

    async fn pause_after(&self, error: ApiError, last_error: &mut Option<ApiError>) {
        if matches!(error, ApiError::Conflict(_) | ApiError::AlreadyExists(_)) {
            // Another candidate was quicker.
            return sleep(self.jittered_retry_period() / 20).await;
        }
        if last_error.as_ref() != Some(&error) {
            warn!(lease = %self.leases.key, %error, "cannot take part in leader election; trying again");
        }
        *last_error = Some(error);
        self.readiness.set_unready("cannot reach its Lease");
        sleep(self.election.retry_period).await;
    }

    async fn claim(&self, lease: Option<&Lease>) -> Result<Tenure, ApiError> {
        let before = lease.map(|lease| lease.spec.clone()).unwrap_or_default();
        let mut record = self.renewed(&before);
        record.holder_identity.clone_from(&self.election.identity);
        record.acquire_time.clone_from(&record.renew_time);
        let Some(lease) = lease else {
            return self.begin_tenure(self.leases.create(&record)).await;
        };
        if before.holder_identity != self.election.identity {
            record.lease_transitions = before.lease_transitions.saturating_add(1);
        }
        let mut claimed = lease.clone();
        claimed.spec = record;
        self.begin_tenure(self.leases.update(&claimed)).await
    }

    /// The server may still store a write after its sender has died. While writes are slow, standbys are therefore
    /// asked to wait until the last one that we may send has ended.
    fn renewed(&self, record: &Record) -> Record {
        let mut duration = self.election.lease_duration;
        if self.work.has_slow_writes() {
            duration = duration.max(self.election.renew_deadline + Request::WRITE_LIFETIME);
        }
        let lease_duration_seconds = duration.as_secs_f64().ceil() as i32;
        Record {
            lease_duration_seconds,
            renew_time: Some(self.now()),
            ..record.clone()
        }
    }

    /// Changes the Lease if it is still ours.
    async fn update_own(&self, remembered: &Lease, change: impl Fn(&mut Lease)) -> Result<Option<Tenure>, ApiError> {
        let mut lease = remembered.clone();
        change(&mut lease);
        match self.begin_tenure(self.leases.update(&lease)).await {
            Err(ApiError::Conflict(_) | ApiError::NotFound(_)) => {}
            other => return other.map(Some),
        }
        self.metrics.slow_path.get_or_create(&self.label()).inc();
        let Some(mut lease) = self.read_own().await? else {
            return Ok(None);
        };
        change(&mut lease);
        self.begin_tenure(self.leases.update(&lease)).await.map(Some)
    }

    async fn read_own(&self) -> Result<Option<Lease>, ApiError> {
        Ok(self
            .leases
            .read()
            .await?
            .filter(|lease| lease.spec.holder_identity == self.election.identity))
    }

    async fn begin_tenure(&self, write: impl Future<Output = Result<Lease, ApiError>>) -> Result<Tenure, ApiError> {
        // Counted from before the send: others may start their count at any moment after it.
        let deadline = Instant::now() + self.election.renew_deadline;
        Ok(Tenure {
            lease: write.await?,
            deadline,
            handed_over: None,
        })
    }

    fn open_fences(&self, tenure: &Tenure) {
        self.work.open(Some(tenure.deadline));
        self.events.open(Some(tenure.deadline));
    }

    fn announce(&self, tenure: &Tenure, what: &str) {
        let subject = Subject {
            resource: ResourceType::LEASE,
            key: self.leases.key.clone(),
            uid: tenure.lease.metadata.uid.clone(),
            version: tenure.lease.metadata.resource_version.clone(),
        };
        let identity = &self.election.identity;
        info!(lease = %self.leases.key, identity, "{what}");
        self.recorder.record(
            subject,
            EventType::Normal,
            "LeaderElection",
            format!("{identity} {what}"),
        );
    }

    fn jittered_retry_period(&self) -> Duration {
        self.election.retry_period.mul_f64(1.0 + 1.2 * self.random.fraction())
    }

    fn now(&self) -> String {
        self.clock.now().to_micro_string()
    }

    fn label(&self) -> [(&'static str, String); 1] {
        [("name", self.leases.key.name().to_owned())]
    }
}

/// Whether the candidate `identity` may claim the Lease as it was just read.
fn availability(identity: &str, lease: Option<Lease>, sighting: &mut Option<Sighting>) -> Availability {
    let Some(lease) = lease else {
        let Some(seen) = sighting else {
            return Availability::Free(None);
        };
        // The holder may have renewed since we last looked, so its time runs from now.
        if seen.record.renew_time.take().is_some() {
            seen.since = Instant::now();
        }
        return if Instant::now() < seen.expires() {
            Availability::Vanished
        } else {
            Availability::Free(None)
        };
    };
    let holder = &lease.spec.holder_identity;
    if holder.is_empty() || holder == identity {
        return Availability::Free(Some(Box::new(lease)));
    }
    sighting.take_if(|seen| seen.record != lease.spec);
    let seen = sighting.get_or_insert_with(|| Sighting {
        record: lease.spec.clone(),
        since: Instant::now(),
    });
    if Instant::now() < seen.expires() {
        return Availability::Held {
            version: lease.metadata.resource_version,
            expires: seen.expires(),
        };
    }
    Availability::Free(Some(Box::new(lease)))
}

impl Tenure {
    pub fn version(&self) -> Version {
        Version::parse(&self.lease.metadata.resource_version)
    }
}

impl Sighting {
    fn expires(&self) -> Instant {
        self.since + seconds(self.record.lease_duration_seconds)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::time::advance;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn lease(holder: &str, renewed: &str) -> Option<Lease> {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed});
        serde_json::from_value(json!({"metadata": {"uid": "u", "resourceVersion": "1"}, "spec": spec})).ok()
    }

    fn is_free(lease: Option<Lease>, sighting: &mut Option<Sighting>) -> bool {
        matches!(availability("us", lease, sighting), Availability::Free(_))
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_that_is_missing_released_or_our_own_is_free_at_once() {
        for lease in [None, lease("", "t"), lease("us", "t")] {
            assert!(is_free(lease, &mut None));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_expires_by_our_clock_from_when_we_last_saw_it_change() {
        let mut sighting = None;
        assert!(!is_free(lease("them", "1970-01-01T00:00:00Z"), &mut sighting));
        advance(14 * SECOND).await;
        assert!(!is_free(lease("them", "1970-01-01T00:00:01Z"), &mut sighting));
        advance(14 * SECOND).await;
        assert!(!is_free(lease("them", "1970-01-01T00:00:01Z"), &mut sighting));
        advance(SECOND).await;
        assert!(is_free(lease("them", "1970-01-01T00:00:01Z"), &mut sighting));
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_that_vanishes_stays_held_for_its_whole_duration() {
        let mut sighting = None;
        assert!(!is_free(lease("them", "t"), &mut sighting));
        advance(14 * SECOND).await;
        assert!(!is_free(None, &mut sighting));
        advance(14 * SECOND).await;
        assert!(!is_free(None, &mut sighting));
        advance(SECOND).await;
        assert!(is_free(None, &mut sighting));
    }
}
