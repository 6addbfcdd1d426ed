//! A seed that plays one history of edits to a CronJob twice, with and without restarts. The same slots must run.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use oarsman_backend_fake::{FakeServer, Kubelet};
use oarsman_core::{ApiClient, ObjectKey, Registry};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::draw::pick;
use super::{Coverage, Report};
use crate::cron_job::{CRON_JOB, JOB, dated_edit};
use crate::fake_stage::paced_manager;
use crate::prelude::*;

const SECOND: Duration = Duration::from_secs(1);
const MINUTES: u32 = 20;
const SCHEDULES: [&str; 5] = [
    "* * * * *",
    "*/2 * * * *",
    "1-59/2 * * * *",
    "*/3 * * * *",
    "*/7 * * * *",
];

pub async fn run(seed: u64) -> Report {
    let mut log = String::new();
    let compare = async {
        let steady = play(seed, None).await?;
        let restarted = play(seed, Some(Rng::with_seed(!seed))).await?;
        log = format!("without restarts: {steady:?}\nwith restarts: {restarted:?}\n");
        ensure!(steady == restarted, "restarts change which slots run");
        Ok(())
    };
    let outcome = compare.await;
    Report {
        coverage: Coverage::from([("checked:same-slots".into(), 1)]),
        log,
        outcome,
    }
}

/// Returns the names of the Jobs that were created.
async fn play(seed: u64, restarts: Option<Rng>) -> Result<Vec<String>> {
    let server = FakeServer::seeded(seed);
    let created = Arc::new(Mutex::new(Vec::new()));
    let names = created.clone();
    server.on_write(move |write| {
        if write.resource == *JOB && write.verb == Verb::Create {
            names.lock().push(write.key.name().to_owned());
        }
    });
    tokio::select! {
        biased;
        result = edit(&server, Rng::with_seed(seed)) => result?,
        result = run_controllers(&server, restarts) => result?,
        () = Kubelet::new(server.clone(), server.clock()).run(|_| Fate::Succeed.into()) => {}
    }
    Ok(created.lock().clone())
}

/// An outage lasts 5 s at most.
async fn run_controllers(server: &FakeServer, mut restarts: Option<Rng>) -> Result<()> {
    loop {
        let manager = paced_manager(server.as_manager("oarsman"))?.clock(server.clock());
        let running = manager.build(&mut Registry::default()).run(std::future::pending());
        let Some(rng) = &mut restarts else {
            running.await;
            return Ok(());
        };
        let _ = timeout(SECOND * rng.u32(1..20), running).await;
        sleep(SECOND * rng.u32(..=5)).await;
    }
}

/// One edit a minute. None comes so soon after a slot that an outage could hide the slot until then.
async fn edit(server: &FakeServer, mut rng: Rng) -> Result<()> {
    let key = ObjectKey::new("c", "w");
    let start = Instant::now();
    let object = cron_job(
        pick(&mut rng, &SCHEDULES),
        json!({"successfulJobsHistoryLimit": rng.u32(..2)}),
    );
    server.send(Request::create(CRON_JOB, &key, object.to_string())).await?;
    for minute in 0..MINUTES {
        let (second, spec) = match rng.u32(..4) {
            0 => (rng.u32(10..50), json!({"suspend": rng.bool()})),
            1 => (rng.u32(10..60), json!({"failedJobsHistoryLimit": minute})),
            _ => (
                pick(&mut rng, &[10, 30, 57, 59]),
                json!({"schedule": pick(&mut rng, &SCHEDULES)}),
            ),
        };
        sleep_until(start + SECOND * (60 * minute + second)).await;
        server.send(dated_edit(&key, &spec)).await?;
    }
    sleep_until(start + SECOND * (60 * MINUTES + 30)).await;
    Ok(())
}
