//! One namespace's troubles, and what they do to a bystander in another. The tests play them on the fake, and the
//! benchmark on a real server.

mod tenant;

use std::time::Duration;

use anyhow::Result;
use futures::future::{LocalBoxFuture, try_join_all};
use oarsman_core::{Client, Clock, ResourceType};
use serde_json::{Value, json};
use tokio::time::{Instant, interval, sleep_until};

pub use self::tenant::Tenant;
use crate::objects::{job, parallel_set, quota, replica_set};

const SECOND: Duration = Duration::from_secs(1);
/// The seconds after the trouble has begun at which a bystander arrives: before and after the first timeouts.
const ARRIVALS: [u32; 3] = [2, 7, 13];
pub const QUOTA: u32 = 10;
/// One a second.
pub const ENDINGS: u32 = 60;

/// An API server with controllers running.
pub trait Venue {
    fn client(&self) -> Client;
    fn clock(&self) -> Clock;
    /// The CPU time that the server has used so far, if it is a process of its own.
    fn server_cpu(&self) -> Result<Duration> {
        Ok(Duration::ZERO)
    }
    /// Returns once the webhook is in force.
    fn install(&self, webhook: Webhook, namespaces: Vec<String>) -> LocalBoxFuture<'_, Result<()>>;
}

/// An admission webhook on pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Webhook {
    /// It fails the request after 10 s.
    Hangs(Operation),
    /// It admits a create after 2 s.
    Slow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    Update,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    HangingDeletes,
    HangingUpdates,
    HangingCreates,
    TwentyHangingNamespaces,
    FloodOfJobs,
    SlowReplicaSets,
    SlowStatefulSets,
    SlowSetAndSlowJobs,
    FullQuota,
}

#[derive(Debug, Default)]
pub struct Figures {
    /// The slowest of any bystander's three workloads.
    pub bystander: Duration,
    /// What the server used during that time.
    pub server_cpu: Duration,
    /// How long each troubled namespace took to get its own pods, where it can.
    pub own: Vec<Duration>,
    /// Under a quota, the pods created.
    pub admitted: usize,
}

impl Trouble {
    pub const ALL: [Self; 9] = [
        Self::HangingDeletes,
        Self::HangingUpdates,
        Self::HangingCreates,
        Self::TwentyHangingNamespaces,
        Self::FloodOfJobs,
        Self::SlowReplicaSets,
        Self::SlowStatefulSets,
        Self::SlowSetAndSlowJobs,
        Self::FullQuota,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::HangingDeletes => "Deletes hang while two sets of 100 scale to 0",
            Self::HangingUpdates => "Pod updates hang while two Jobs of 100 finish",
            Self::HangingCreates => "Creates hang for 30 small workloads",
            Self::TwentyHangingNamespaces => "Creates hang for 30 small workloads in each of 20 namespaces",
            Self::FloodOfJobs => "3,000 Jobs are submitted at once",
            Self::SlowReplicaSets => "Five ReplicaSets of 300 start behind a 2 s webhook",
            Self::SlowStatefulSets => "Five Parallel StatefulSets of 300 start behind a 2 s webhook",
            Self::SlowSetAndSlowJobs => "A set of 500, and elsewhere 200 Jobs, start behind a 2 s webhook",
            Self::FullQuota => "500 Jobs wait for a quota of 10 pods, and one pod ends each second",
        }
    }

    pub async fn play(self, venue: &dyn Venue) -> Result<Figures> {
        let troubled = Tenant::new(venue, "troubled").await?;
        match self {
            Self::HangingDeletes => hanging_deletes(venue, troubled).await,
            Self::HangingUpdates => hanging_updates(venue, troubled).await,
            Self::HangingCreates => hanging_creates(venue, vec![troubled]).await,
            Self::TwentyHangingNamespaces => {
                let mut tenants = vec![troubled];
                for number in 1..20 {
                    tenants.push(Tenant::new(venue, &format!("troubled-{number}")).await?);
                }
                hanging_creates(venue, tenants).await
            }
            Self::FloodOfJobs => {
                let troubled = troubled.with_kubelet();
                troubled.create_all(3000, &job(json!({}))).await?;
                beside_bystanders(venue, async { Ok(Vec::new()) }).await
            }
            Self::SlowReplicaSets => slow_creates(venue, vec![(troubled, 5, replica_set(300, json!({})))]).await,
            Self::SlowStatefulSets => slow_creates(venue, vec![(troubled, 5, parallel_set(300, json!({})))]).await,
            Self::SlowSetAndSlowJobs => {
                let set = (troubled, 1, replica_set(500, json!({})));
                let jobs = (Tenant::new(venue, "elsewhere").await?, 200, job(json!({})));
                slow_creates(venue, vec![set, jobs]).await
            }
            Self::FullQuota => full_quota(venue, troubled).await,
        }
    }
}

/// Runs `trouble`, which gives [`Figures::own`], while bystanders arrive.
async fn beside_bystanders(venue: &dyn Venue, trouble: impl Future<Output = Result<Vec<Duration>>>) -> Result<Figures> {
    let start = Instant::now();
    let arrive = async |second: u32| {
        let tenant = Tenant::new(venue, &format!("bystander-{second}")).await?.with_kubelet();
        sleep_until(start + second * SECOND).await;
        let before = venue.server_cpu()?;
        let wait = tenant.run_small_workloads().await?;
        Ok((wait, venue.server_cpu()?.saturating_sub(before)))
    };
    let (own, waits) = tokio::try_join!(biased; trouble, try_join_all(ARRIVALS.map(arrive)))?;
    let (bystander, server_cpu) = waits.into_iter().max().unwrap_or_default();
    Ok(Figures {
        bystander,
        server_cpu,
        own,
        admitted: 0,
    })
}

async fn hanging_deletes(venue: &dyn Venue, tenant: Tenant) -> Result<Figures> {
    let sets = tenant.create_all(2, &replica_set(100, json!({}))).await?;
    tenant.until_all_have_pods(&sets).await?;
    venue
        .install(Webhook::Hangs(Operation::Delete), vec![tenant.namespace.clone()])
        .await?;
    for set in &sets {
        tenant.edit(set, json!({"replicas": 0})).await?;
    }
    beside_bystanders(venue, async { Ok(Vec::new()) }).await
}

async fn hanging_updates(venue: &dyn Venue, tenant: Tenant) -> Result<Figures> {
    let jobs = tenant
        .create_all(2, &job(json!({"completions": 100, "parallelism": 100})))
        .await?;
    tenant.until_all_have_pods(&jobs).await?;
    venue
        .install(Webhook::Hangs(Operation::Update), vec![tenant.namespace.clone()])
        .await?;
    let _finishing = tenant.with_kubelet();
    beside_bystanders(venue, async { Ok(Vec::new()) }).await
}

async fn hanging_creates(venue: &dyn Venue, tenants: Vec<Tenant>) -> Result<Figures> {
    let namespaces = tenants.iter().map(|tenant| tenant.namespace.clone()).collect();
    venue.install(Webhook::Hangs(Operation::Create), namespaces).await?;
    for tenant in &tenants {
        for workload in Tenant::small_workloads() {
            tenant.create_all(10, &workload).await?;
        }
    }
    beside_bystanders(venue, async { Ok(Vec::new()) }).await
}

/// Each tenant starts that many of its workload.
async fn slow_creates(venue: &dyn Venue, starts: Vec<(Tenant, u32, Value)>) -> Result<Figures> {
    let namespaces = starts.iter().map(|(tenant, ..)| tenant.namespace.clone()).collect();
    venue.install(Webhook::Slow, namespaces).await?;
    let begin = Instant::now();
    let start = async |(tenant, count, workload): &(Tenant, u32, Value)| {
        let workloads = tenant.create_all(*count, workload).await?;
        tenant.until_all_have_pods(&workloads).await?;
        anyhow::Ok(begin.elapsed())
    };
    beside_bystanders(venue, try_join_all(starts.iter().map(&start))).await
}

async fn full_quota(venue: &dyn Venue, tenant: Tenant) -> Result<Figures> {
    let limit = tenant.create(&quota(QUOTA)).await?;
    tenant.until(&limit, |quota| !quota["status"]["used"].is_null()).await?;
    tenant.create_all(500, &job(json!({}))).await?;
    let end_pods = async {
        let mut ticks = interval(SECOND);
        for _ in 0..ENDINGS {
            ticks.tick().await;
            tenant.finish_a_pod().await?;
        }
        // Time for the last place to be refilled.
        ticks.tick().await;
        ticks.tick().await;
        Ok(Vec::new())
    };
    let figures = beside_bystanders(venue, end_pods).await?;
    let pods = tenant.list(&ResourceType::POD).await?;
    Ok(Figures {
        admitted: pods.len(),
        ..figures
    })
}
