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
use super::lease::{Lease, LeaseClient, RELEASED_SECONDS, Record};
use super::readiness::Readiness;
use super::standby::{Standby, Step};
use crate::api::{ApiError, Clock, Fence, Random};
use crate::events::{EventType, Recorder, Subject};
use crate::object::{ResourceType, Version};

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

impl Candidate {
    /// Waits until the Lease is ours, and opens the fences. Returns `None` if `stop` comes first.
    ///
    /// A claim that has been sent is seen through, so that the caller can release what it won. `standing_by` is called
    /// whenever another holder is found, and says whether this process is ready to take over.
    pub async fn acquire(&self, stop: &CancellationToken, standing_by: &(dyn Fn() -> bool + Sync)) -> Option<Tenure> {
        self.metrics.leading.get_or_create(&self.label()).set(0);
        let mut standby = Standby::new(&self.election.identity, self.election.renew_deadline);
        let mut step = Step::Read;
        while !stop.is_cancelled() {
            step = match step {
                Step::Claim(lease) => match self.claim(lease, &standby).await {
                    Ok(tenure) => return Some(tenure),
                    Err(error) => standby.claim_failed(error),
                },
                other => stop
                    .run_until_cancelled(self.stand_by(other, &mut standby, standing_by))
                    .await
                    .unwrap_or(Step::Read),
            };
        }
        if !standby.has_claim_in_doubt() {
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
            lease.spec.lease_duration_seconds = RELEASED_SECONDS;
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

    /// Takes any step but a claim, and returns the next.
    async fn stand_by(&self, step: Step, standby: &mut Standby, standing_by: &(dyn Fn() -> bool + Sync)) -> Step {
        let lease = &self.leases.key;
        let mut pause = self.jittered_retry_period();
        match step {
            Step::Claim(_) => return step,
            Step::Read => return standby.read(self.leases.read().await, Instant::now()),
            Step::Watch {
                version,
                expires,
                new_holder,
            } => {
                if let Some(holder) = new_holder {
                    info!(%lease, holder, "standing by");
                }
                if standing_by() {
                    self.readiness.set_ready();
                } else {
                    self.readiness.set_unready("is listing objects");
                    pause /= 10;
                }
                let _ = timeout_at(expires.min(Instant::now() + pause), self.leases.changed_since(version)).await;
            }
            Step::AwaitFormerHolder(until) => {
                self.readiness
                    .set_unready("waits for any holder of its missing Lease to stop");
                sleep_until(until.min(Instant::now() + pause)).await;
            }
            Step::GiveWay => sleep(pause / 20).await,
            Step::Retry { new_error } => {
                if let Some(error) = new_error {
                    warn!(%lease, %error, "cannot take part in leader election; trying again");
                }
                self.readiness.set_unready("cannot reach its Lease");
                sleep(self.election.retry_period).await;
            }
        }
        Step::Read
    }

    async fn claim(&self, lease: Option<Box<Lease>>, standby: &Standby) -> Result<Tenure, ApiError> {
        let mut versions = None;
        let mut tenure = if let Some(mut lease) = lease {
            versions = LastVersions::take_from(&mut lease);
            lease.spec = self.renewed(&lease.spec).claimed_by(&self.election.identity);
            self.begin_tenure(self.leases.update(&lease)).await?
        } else {
            let record = Record {
                lease_transitions: 0,
                ..self.renewed(&Record::default()).claimed_by(&self.election.identity)
            };
            self.begin_tenure(self.leases.create(&record)).await?
        };
        tenure.handed_over = versions.filter(|_| standby.has_just_seen_a_leader(Instant::now()));
        self.open_fences(&tenure);
        self.metrics.leading.get_or_create(&self.label()).set(1);
        self.announce(&tenure, "became leader");
        Ok(tenure)
    }

    fn renewed(&self, record: &Record) -> Record {
        let lease_duration_seconds = self.election.lease_duration.as_secs_f64().ceil() as i32;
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
        match self.leases.read().await? {
            // Standbys leave a missing Lease alone for as long as we may work.
            None => self.begin_tenure(self.leases.create(&lease.spec)).await.map(Some),
            Some(mut stored) if stored.spec.holder_identity == self.election.identity => {
                change(&mut stored);
                self.begin_tenure(self.leases.update(&stored)).await.map(Some)
            }
            Some(_) => Ok(None),
        }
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

impl Tenure {
    pub fn version(&self) -> Version {
        Version::parse(&self.lease.metadata.resource_version)
    }
}
