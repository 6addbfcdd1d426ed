//! No namespace can slow another: the controllers at 100 requests a second, with exact timing on the paused clock.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::LocalBoxFuture;
use oarsman_backend_fake::{FakeServer, Fault, FaultHandle, Faults};
use oarsman_core::{ApiError, Client, Clock, Registry, Request, ResourceType, Verb};
use oarsman_scenarios::Object;
use oarsman_scenarios::neighbourhood::paced_manager;
use oarsman_scenarios::objects::{job, named, quota, replica_set};
use oarsman_scenarios::tenants::{ENDINGS, Figures, Operation, QUOTA, Tenant, Trouble, Venue, Webhook};
use parking_lot::Mutex;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Fake {
    server: FakeServer,
    faults: Faults,
    webhooks: RefCell<Vec<FaultHandle>>,
    controllers: JoinSet<()>,
}

impl Fake {
    fn running() -> Self {
        let mut fake = Self::default();
        fake.start();
        fake
    }

    fn start(&mut self) {
        let manager = paced_manager(self.faults.wrap(self.server.clone())).unwrap();
        let runtime = manager.clock(self.clock()).seed(1).build(&mut Registry::default());
        self.controllers.spawn(runtime.run(std::future::pending()));
    }

    fn failures(&self, is_meant: fn(&ApiError) -> bool) -> usize {
        let log = self.faults.log();
        log.iter()
            .filter(|one| one.error.as_ref().is_some_and(is_meant))
            .count()
    }
}

impl Venue for Fake {
    fn client(&self) -> Client {
        Client::new(self.server.clone())
    }

    fn clock(&self) -> Clock {
        self.server.clock()
    }

    fn install(&self, webhook: Webhook, namespaces: Vec<String>) -> LocalBoxFuture<'_, Result<()>> {
        let (operation, fault) = match webhook {
            Webhook::Hangs(operation) => (operation, Fault::Hang(10 * SECOND)),
            Webhook::Slow => (Operation::Create, Fault::Hold(2 * SECOND)),
        };
        let applies = move |request: &Request| {
            let has_verb = match operation {
                Operation::Create => request.verb == Verb::Create,
                Operation::Update => matches!(request.verb, Verb::Patch(_)),
                Operation::Delete => request.verb == Verb::Delete,
            };
            let is_there = namespaces.iter().any(|namespace| namespace == request.key.namespace());
            has_verb && is_there && request.resource == ResourceType::POD
        };
        let handle = self
            .faults
            .inject(move |request| applies(request).then(|| fault.clone()));
        self.webhooks.borrow_mut().push(handle);
        Box::pin(async { Ok(()) })
    }
}

/// Plays the trouble, and checks that the bystanders are served within 2 s and the troubled within 25 s.
async fn check(trouble: Trouble) -> (Fake, Figures) {
    let fake = Fake::running();
    let figures = trouble.play(&fake).await.unwrap();
    assert!(figures.bystander <= 2 * SECOND, "{figures:?}");
    assert!(figures.own.iter().all(|took| *took <= 25 * SECOND), "{figures:?}");
    (fake, figures)
}

#[tokio::test(start_paused = true)]
async fn hanging_deletes_hold_up_no_neighbour_and_their_batch_ends_at_a_timeout() {
    let (fake, _) = check(Trouble::HangingDeletes).await;
    sleep(8 * SECOND).await;
    // Each set has had two syncs of 16 deletes. A webhook is called before anything is stored, so none is in doubt.
    assert_eq!(fake.failures(ApiError::ran_out_of_time), 64);
    let reads = fake
        .faults
        .log()
        .into_iter()
        .filter(|one| one.request.verb == Verb::Get);
    assert_eq!(reads.filter(|one| one.request.resource == ResourceType::POD).count(), 0);
}

#[tokio::test(start_paused = true)]
async fn hanging_updates_hold_up_no_neighbour() {
    check(Trouble::HangingUpdates).await;
}

#[tokio::test(start_paused = true)]
async fn hanging_creates_hold_up_no_neighbour() {
    check(Trouble::HangingCreates).await;
}

#[tokio::test(start_paused = true)]
async fn twenty_hanging_namespaces_hold_up_no_neighbour() {
    check(Trouble::TwentyHangingNamespaces).await;
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_jobs_holds_up_no_neighbour_and_keeps_to_the_request_limit() {
    let start = Instant::now();
    let (fake, _) = check(Trouble::FloodOfJobs).await;
    let log = fake.faults.log();
    let sent = log
        .iter()
        .filter(|one| one.request.key.namespace() == "troubled")
        .count();
    let budget = 200.0 + 100.0 * start.elapsed().as_secs_f64();
    assert!((0.95 * budget..=budget).contains(&(sent as f64)), "{sent} of {budget}");
}

#[tokio::test(start_paused = true)]
async fn replica_sets_behind_a_slow_webhook_use_the_whole_budget() {
    check(Trouble::SlowReplicaSets).await;
}

#[tokio::test(start_paused = true)]
async fn stateful_sets_behind_a_slow_webhook_use_the_whole_budget() {
    check(Trouble::SlowStatefulSets).await;
}

#[tokio::test(start_paused = true)]
async fn a_large_set_and_many_jobs_behind_a_slow_webhook_do_not_wait_for_each_other() {
    check(Trouble::SlowSetAndSlowJobs).await;
}

#[tokio::test(start_paused = true)]
async fn every_place_in_a_quota_is_refilled_with_few_refusals() {
    let (fake, figures) = check(Trouble::FullQuota).await;
    assert_eq!(figures.admitted, (QUOTA + ENDINGS) as usize);
    let refusals = fake.failures(|error| error.class() == oarsman_core::ErrorClass::Quota);
    assert!(refusals < 600, "{refusals}");
}

#[tokio::test(start_paused = true)]
async fn owners_of_any_kind_get_a_quotas_room_oldest_first() {
    let fake = Fake::running();
    let tenant = Tenant::new(&fake, "a").await.unwrap();
    tenant.create(&quota(0)).await.unwrap();
    let workloads = [
        named(job(json!({})), "z"),
        named(replica_set(1, json!({})), "y"),
        named(job(json!({})), "x"),
    ];
    for workload in &workloads {
        tenant.create(workload).await.unwrap();
        sleep(10 * SECOND).await;
    }
    for (room, workload) in (1..).zip(&workloads) {
        tenant.edit(&quota(0), quota(room)["spec"].clone()).await.unwrap();
        sleep(SECOND).await;
        let pods = fake.server.list(&ResourceType::POD);
        assert!(pods.iter().any(|pod| pod.name().starts_with(workload.name())), "{room}");
    }
    assert_eq!(
        fake.failures(|error| error.class() == oarsman_core::ErrorClass::Quota),
        3
    );
}

#[tokio::test(start_paused = true)]
async fn a_fresh_change_goes_before_the_backlog_of_a_start() {
    let mut fake = Fake::default();
    let tenant = Tenant::new(&fake, "a").await.unwrap();
    // Each of these needs a status write, so the backlog lasts 98 s.
    tenant.create_all(10_000, &replica_set(0, json!({}))).await.unwrap();
    let first_pod = Arc::new(Mutex::new(None));
    let noted = first_pod.clone();
    fake.server.on_write(move |write| {
        if write.resource == ResourceType::POD {
            noted.lock().get_or_insert_with(Instant::now);
        }
    });
    fake.start();
    sleep(3 * SECOND).await;
    let created = Instant::now();
    tenant.create(&replica_set(1, json!({}))).await.unwrap();
    sleep(SECOND).await;
    let waited = first_pod.lock().map(|time| time - created);
    assert!(waited.is_some_and(|waited| waited < SECOND / 2), "{waited:?}");
}
