//! A seed for a Deployment and a CronJob. Its steps are longer, so that several slots fall among the faults.

use std::time::Duration;

use fastrand::Rng;
use oarsman_backend_fake::{FakeServer, PodScript};
use oarsman_core::ObjectKey;
use tokio::time::{Instant, sleep};

use super::{Chaos, SECOND, key_of};
use crate::prelude::*;
use crate::simulation::deployment_invariants::progressing;
use crate::simulation::draw::pick;

pub const DEPLOYMENTS: &str = "d";
pub const CRON_JOBS: &str = "c";
const STEPS: u32 = 25;

/// The image of the last rollout but one. Its pods fail as those of `broken` do.
const HOPELESS: &str = "broken-for-good";

/// An available pod stays so, so that whatever takes availability away is a controller's doing.
pub fn script(rng: &mut Rng, pod: &Value) -> PodScript {
    let is_of_job = pod.text("/metadata/namespace") == CRON_JOBS;
    let mut script = PodScript::from(match pod.image() {
        _ if is_of_job => Fate::Succeed,
        "broken" | HOPELESS => Fate::Pending,
        _ => Fate::Ready,
    });
    script.run = SECOND
        * if is_of_job {
            pick(rng, &[2, 20, 100])
        } else {
            rng.u32(..4)
        };
    script.stop = SECOND * rng.u32(..4);
    script
}

/// Makes broken pods ready and unready in turn, too briefly for them to get available.
async fn flap_broken_pods(server: FakeServer) {
    for state in [PodState::Ready, PodState::Unready].into_iter().cycle() {
        sleep(SECOND * 3).await;
        for pod in server.list(POD) {
            if pod.image().starts_with("broken") && pod.is_active() {
                let _ = server.handle(&state.request(&pod, server.clock().now()));
            }
        }
    }
}

fn any_deployment(rng: &mut Rng) -> Value {
    let strategy = match rng.u32(..5) {
        0 => json!({"strategy": {"type": "Recreate"}}),
        1 => json!({}),
        2 => rolling(0, rng.u32(1..3)),
        _ => rolling(rng.u32(1..3), rng.u32(..2)),
    };
    let rest = json!({"revisionHistoryLimit": rng.u32(..3), "progressDeadlineSeconds": 30, "minReadySeconds": pick(rng, &[0, 0, 15])});
    deployment(rng.u32(1..6), merged(strategy, rest))
}

fn any_cron_job(rng: &mut Rng) -> Value {
    let spec = json!({
        "concurrencyPolicy": pick(rng, &["Allow", "Forbid", "Replace"]),
        "startingDeadlineSeconds": pick(rng, &[None, None, Some(5), Some(40)]),
        "successfulJobsHistoryLimit": rng.u32(..2),
        "jobTemplate": {"spec": {"ttlSecondsAfterFinished": pick(rng, &[None, Some(0)])}},
    });
    cron_job("* * * * *", spec)
}

impl Chaos {
    pub(super) async fn run_applications(&mut self) -> Result<()> {
        let requests = self.break_requests();
        let objects = [
            (DEPLOYMENTS, any_deployment(&mut self.rng)),
            (CRON_JOBS, any_cron_job(&mut self.rng)),
        ];
        let flaps = objects[0].1["spec"]["minReadySeconds"] != 0;
        let flapping = flaps.then(|| tokio::spawn(flap_broken_pods(self.server.clone())));
        for (namespace, object) in objects {
            let key = ObjectKey::new(namespace, "w");
            self.server
                .handle(&Request::create(&resource_of(&object), &key, object.to_string()))?;
        }
        let webhook_from = self.rng.u32(..3 * STEPS);
        let mut _webhook = None;
        for step in 0..STEPS {
            if step == webhook_from {
                _webhook = Some(self.faults.inject(crate::webhook::set_hostname));
            }
            let longest = pick(&mut self.rng, &[5, 300, 8000, 50_000]);
            sleep(Duration::from_millis(self.rng.u64(..longest))).await;
            self.end_application_stalls(Instant::now());
            let done = self.act_on_applications().await;
            self.checker.lock().note(done);
        }
        drop(requests);
        self.end_application_stalls(Instant::now() + SECOND * 60);
        self.edit_deployment(&merged(image(HOPELESS), json!({"paused": false, "replicas": 3})));
        self.edit_cron_job(&json!({"suspend": false}));
        // Every slot so far is then dealt with, and the run ends between two.
        let into_minute = self.server.clock().now().unix_seconds() % 60;
        sleep(SECOND * (230 - into_minute as u32)).await;
        self.edit_cron_job(&json!({"suspend": true}));
        for deployment in self.server.list(&ResourceType::DEPLOYMENT) {
            let condition = progressing(&deployment);
            ensure!(
                condition["reason"] == "ProgressDeadlineExceeded",
                "no verdict: {condition}"
            );
        }
        if let Some(task) = flapping {
            task.abort();
        }
        self.edit_deployment(&image("v1"));
        self.converge().await?;
        self.checker.lock().check_slots()
    }

    async fn act_on_applications(&mut self) -> &'static str {
        let kinds = [
            ResourceType::POD,
            ResourceType::REPLICA_SET,
            ResourceType::DEPLOYMENT,
            ResourceType::JOB,
            ResourceType::CRON_JOB,
        ];
        let watched = pick(&mut self.rng, &kinds);
        match self.rng.u32(..17) {
            0..2 => self.lag_beside_a_rollout(&watched),
            2 => {
                self.server.compact();
                self.faults.break_watches(&watched, ApiError::no_reply("injected"));
                "fault:expired-watch"
            }
            3 => self.lose_status_and_crash().await,
            4 | 5 => self.expire_jobs(),
            16 => self.outage_of_applications(&watched).await,
            6 => {
                let suspend = self.rng.u32(..3) == 0;
                self.edit_cron_job(&json!({"suspend": suspend}));
                "edit:suspend"
            }
            7 => {
                let paused = self.rng.u32(..3) == 0;
                self.edit_deployment(&json!({"paused": paused}));
                "edit:pause"
            }
            8..10 => {
                let replicas = self.rng.u32(..7);
                self.edit_deployment(&json!({"replicas": replicas}));
                "edit:scale"
            }
            _ => {
                let next = pick(&mut self.rng, &["v1", "v2", "v3", "broken"]);
                self.edit_deployment(&image(next));
                "edit:roll"
            }
        }
    }

    async fn outage_of_applications(&mut self, late: &ResourceType) -> &'static str {
        let outage = self.faults.outage();
        let next = pick(&mut self.rng, &["v1", "v2", "v3"]);
        self.edit_deployment(&image(next));
        self.end_outage(outage, late).await;
        "fault:outage"
    }

    pub(super) fn lag_beside_a_rollout(&mut self, watched: &ResourceType) -> &'static str {
        if watched == POD {
            self.checker.lock().history.rollouts.pods_lag_until = Some(self.server.clock().now() + SECOND * 3600);
        }
        self.lag(watched)
    }

    pub(super) fn end_application_stalls(&mut self, by: Instant) {
        let were_pods_stalled = self.checker.lock().history.sets.pod_stalls > 0;
        self.end_stalls(by);
        let mut checker = self.checker.lock();
        if were_pods_stalled && checker.history.sets.pod_stalls == 0 {
            checker.history.rollouts.pods_lag_until = Some(self.server.clock().now() + SECOND);
        }
    }

    /// The worst case for a slot: its Job is never recorded, and has gone by the time of the next leader.
    async fn lose_status_and_crash(&mut self) -> &'static str {
        let _refusal = self.faults.inject(|request| {
            let body = String::from_utf8_lossy(&request.body);
            let records_a_run = request.resource == ResourceType::CRON_JOB && body.contains("lastScheduleTime");
            records_a_run.then(|| Fault::Refuse(ApiError::new(500, "", "injected")))
        });
        sleep(SECOND * 60).await;
        self.expire_jobs();
        self.crash.notify_one();
        sleep(SECOND / 100).await;
        "edit:outage"
    }

    /// As upstream's controller for `ttlSecondsAfterFinished` does.
    fn expire_jobs(&self) -> &'static str {
        for job in self.server.list(&ResourceType::JOB) {
            if job["spec"]["ttlSecondsAfterFinished"] == 0 && job.has("Complete") {
                let request = Request::delete(&ResourceType::JOB, &key_of(&job), job.uid(), Propagation::Background);
                self.send(&request);
            }
        }
        "edit:expire-jobs"
    }

    fn edit_deployment(&self, spec: &Value) {
        let key = ObjectKey::new(DEPLOYMENTS, "w");
        self.send(&Request::merge_patch(
            &ResourceType::DEPLOYMENT,
            &key,
            &json!({"spec": spec}),
        ));
    }

    fn edit_cron_job(&self, spec: &Value) {
        let key = ObjectKey::new(CRON_JOBS, "w");
        self.send(&Request::merge_patch(
            &ResourceType::CRON_JOB,
            &key,
            &json!({"spec": spec}),
        ));
    }
}
