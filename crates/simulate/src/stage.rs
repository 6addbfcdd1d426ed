//! One run: applies each file once the one before has settled, and then lets the CronJobs have their slots.

use std::sync::Arc;
use std::time::Duration;

use oarsman_backend_fake::FakeServer;
use oarsman_core::object::Time;
use oarsman_core::{ObjectKey, Request, ResourceType};
use parking_lot::Mutex;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use crate::applier::Applier;
use crate::error::Error;
use crate::helm::{File, Step};
use crate::kind::{Kind, WorkloadId};
use crate::limits::MOST_WORK;
use crate::run::{Entry, Standing, What};
use crate::script::Script;
use crate::settings::Settings;
use crate::settling::{Awaited, Calm, Settling};
use crate::summary::Unsettled;
use crate::timeline::Timeline;

/// How many slots each CronJob gets, unless the settings limit the time.
const SLOTS: usize = 3;
/// Longer than any schedule needs for those.
const FOR_EVER: Duration = Duration::from_secs(1000 * 365 * 24 * 3600);
/// Time enough for a slot's Job to be created.
const MOMENT: Duration = Duration::from_millis(500);

pub struct Stage<'a> {
    pub server: &'a FakeServer,
    pub settings: &'a Settings,
    pub timeline: &'a Arc<Mutex<Timeline>>,
    pub script: &'a Mutex<Script>,
    pub settling: Settling<'a>,
    pub applier: Applier<'a>,
    pub start: Instant,
    pub omissions: Vec<String>,
}

impl<'a> Stage<'a> {
    pub async fn play(&mut self, files: &[(&File, Vec<Step<'a>>)]) -> Result<Unsettled, Error> {
        let mut calm = Calm::NothingMoves;
        let mut stoppers = JoinSet::new();
        for (position, (file, steps)) in files.iter().enumerate() {
            if calm == Calm::LimitReached {
                self.omissions
                    .push(format!("Not applied, since the run had ended: {}", file.name));
                continue;
            }
            if position + 1 == files.len() {
                self.script.lock().last_file_begins();
            }
            self.apply(file, steps).await?;
            if position + 1 == files.len() && self.settings.limit.is_none() {
                stoppers = self.stop_cron_jobs_in_time();
            }
            calm = self.settling.until_calm(&Awaited::Workloads).await;
            // The next file starts on a whole second, as the timeline shows it.
            let next_second = self.start + Duration::from_secs(self.start.elapsed().as_secs() + 1);
            sleep_until(next_second.min(self.settling.end)).await;
        }
        let unsettled = Unsettled {
            workloads: standing_after(calm),
            cron_jobs: standing_after(self.run_cron_jobs(stoppers).await),
            patience: self.settling.patience,
        };
        if self.timeline.lock().work > MOST_WORK {
            let pods = self.timeline.lock().pods_created;
            self.omissions.push(format!(
                "Stopped early, at the limit on work, after {pods} pods. Simulate fewer pods, or less time with --for"
            ));
        }
        Ok(unsettled)
    }

    async fn apply(&mut self, file: &File, steps: &[Step<'a>]) -> Result<(), Error> {
        self.timeline.lock().entries.push(Entry {
            time: self.start.elapsed(),
            what: What::Applied,
            workload: None,
            object: None,
            message: format!("apply {}", file.name),
        });
        for (position, step) in steps.iter().enumerate() {
            let key = self.take(step)?;
            if let Step::Apply(manifest) | Step::Hook(manifest) = step {
                self.settling.allow_for(manifest, self.settings);
            }
            if let Step::Hook(hook) = step
                && hook.kind == Some(Kind::Job)
                && !self.completes((Kind::Job, key)).await
            {
                let loss = if position + 1 < steps.len() {
                    ", and applies no more of it"
                } else {
                    ""
                };
                let hook = hook.title();
                self.omissions.push(format!(
                    "Helm fails {}{loss}, since the hook {hook} did not complete",
                    file.name
                ));
                break;
            }
        }
        Ok(())
    }

    fn take(&mut self, step: &Step<'a>) -> Result<ObjectKey, Error> {
        let Step::Apply(manifest) = step else {
            return self.applier.take(self.server, step);
        };
        let stored = || self.server.get(&manifest.resource, &manifest.key);
        let old = stored();
        let key = self.applier.take(self.server, step)?;
        if let (Some(kind), Some(old), Some(new)) = (manifest.kind, old, stored()) {
            self.timeline.lock().edited(&(kind, key.clone()), manifest, &old, &new);
        }
        Ok(key)
    }

    async fn completes(&self, job: WorkloadId) -> bool {
        self.settling.until_calm(&Awaited::Hook(job.clone())).await;
        let timeline = self.timeline.lock();
        let standing = timeline
            .workloads
            .get(&job)
            .and_then(|job| job.state.standing(Kind::Job));
        standing == Some(Standing::Complete)
    }

    /// Each of these tasks suspends one CronJob once that has had its slots.
    fn stop_cron_jobs_in_time(&self) -> JoinSet<()> {
        let now = self.server.clock().now();
        let mut stoppers = JoinSet::new();
        for (id, tracked) in &self.timeline.lock().workloads {
            let coming = tracked.runs.iter().flat_map(|runs| runs.coming(now));
            if let [.., last, next] = coming.take(SLOTS + 1).collect::<Vec<_>>()[..] {
                stoppers.spawn(stop_after(
                    self.server.clone(),
                    self.timeline.clone(),
                    id.clone(),
                    last,
                    next,
                ));
            }
        }
        stoppers
    }

    async fn run_cron_jobs(&mut self, stoppers: JoinSet<()>) -> Calm {
        let mut calm = Calm::LimitReached;
        if !self.timeline.lock().workloads.keys().any(|id| id.0 == Kind::CronJob) {
            return calm;
        }
        if self.settings.limit.is_some() {
            self.settling.until_limit().await;
        } else {
            self.settling.end = Instant::now() + FOR_EVER;
            tokio::select! {
                biased;
                () = self.settling.until_limit() => {}
                _ = stoppers.join_all() => {}
            }
            self.settling.end = Instant::now() + self.settings.time_allowed();
            calm = self.settling.until_calm(&Awaited::Runs).await;
        }
        // A slot at the very end has had no time to start.
        let until = self.server.clock().now() - MOMENT;
        for tracked in self.timeline.lock().workloads.values_mut() {
            if let Some(runs) = &mut tracked.runs {
                runs.count_slots(until);
            }
        }
        calm
    }
}

/// A `last` slot that is held back has until the `next` to start.
async fn stop_after(server: FakeServer, timeline: Arc<Mutex<Timeline>>, id: WorkloadId, last: Time, next: Time) {
    let clock = server.clock();
    sleep((last + MOMENT).since(clock.now())).await;
    let is_held_back = |timeline: &Timeline| {
        let runs = timeline.workloads.get(&id).and_then(|tracked| tracked.runs.as_ref());
        runs.is_some_and(|runs| runs.base < last && runs.active > 0)
    };
    if is_held_back(&timeline.lock()) {
        sleep((next - MOMENT).since(clock.now())).await;
    }
    let suspend = json!({"spec": {"suspend": true}});
    // It was valid before, and only this changes.
    let _ = server.handle(&Request::merge_patch(&ResourceType::CRON_JOB, &id.1, &suspend));
}

fn standing_after(calm: Calm) -> Standing {
    match calm {
        Calm::NothingMoves => Standing::Stuck,
        Calm::LimitReached => Standing::Unfinished,
    }
}
