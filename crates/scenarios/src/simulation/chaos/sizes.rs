//! A seed in which a StatefulSet and a DaemonSet are resized in place, and claims are grown.

use std::time::Duration;

use fastrand::Rng;
use oarsman_backend_fake::{PodScript, Verdict};
use oarsman_core::{ObjectKey, Subresource};
use tokio::time::{Instant, sleep};

use super::{Chaos, SECOND, key_of};
use crate::prelude::*;
use crate::simulation::draw::pick;
use crate::simulation::size_invariants::{self, SIZED};
use crate::sizes::{CLAIM_SIZE, IN_PLACE, claims_in, requested, sized, storage_class};
use crate::statefulset::partition;

const STATEFUL_SET: &ResourceType = &ResourceType::STATEFUL_SET;
const DAEMON_SET: &ResourceType = &ResourceType::DAEMON_SET;
const STEPS: u32 = 30;

pub fn script(rng: &mut Rng) -> PodScript {
    let mut script = PodScript::from(Fate::Ready);
    script.start = Duration::from_millis(pick(rng, &[0, 100, 3000]));
    script.run = SECOND * rng.u32(..4);
    script.resize = match rng.u32(..12) {
        0 => Verdict::Deferred,
        1 => Verdict::Infeasible,
        _ => Verdict::Applied,
    };
    script
}

impl Chaos {
    pub(super) async fn run_sizes(&mut self) -> Result<()> {
        let requests = self.break_requests();
        let class = storage_class(SIZED, true);
        self.server.create(&resource_of(&class), class)?;
        for number in 0..3 {
            self.server
                .create(&ResourceType::NODE, node(&format!("{SIZED}-{number}"), SIZED))?;
        }
        let policy = pick(&mut self.rng, &["NotRequired", "RestartContainer"]);
        let spec = merged(sized("1Gi", policy), json!({"revisionHistoryLimit": self.rng.u32(..2)}));
        let management = json!({"podManagementPolicy": pick(&mut self.rng, &["OrderedReady", "Parallel"])});
        let daemons =
            json!({"selector": {"matchLabels": {"app": "d"}}, "template": {"metadata": {"labels": {"app": "d"}}}});
        for workload in [
            stateful_set(3, merged(merged(spec.clone(), management), claims_in(SIZED))),
            daemon_set(SIZED, merged(spec, daemons)),
        ] {
            let metadata = json!({"metadata": {"namespace": SIZED, "annotations": {IN_PLACE: "true"}}});
            self.server
                .create(&resource_of(&workload), merged(workload, metadata))?;
        }
        for _ in 0..STEPS {
            let longest = pick(&mut self.rng, &[3, 300, 4000, 20_000]);
            sleep(Duration::from_millis(self.rng.u64(..longest))).await;
            self.end_application_stalls(Instant::now());
            let done = self.act_on_sizes(policy);
            self.checker.lock().note(done);
        }
        drop(requests);
        self.end_application_stalls(Instant::now() + SECOND * 60);
        self.edit_sized(STATEFUL_SET, &json!({"spec": partition(0)}));
        sleep(SECOND * 600).await;
        self.play_driver();
        self.converge().await?;
        size_invariants::check_converged(&self.server)
    }

    fn act_on_sizes(&mut self, policy: &str) -> &'static str {
        let kind = pick(&mut self.rng, &[STATEFUL_SET, DAEMON_SET]);
        let watched = pick(&mut self.rng, &[POD, POD, kind, CLAIM, REVISION]);
        let rng = &mut self.rng;
        let (name, kind, edit) = match rng.u32(..60) {
            0..8 => return self.lag_beside_a_rollout(watched),
            8..14 => return self.play_driver(),
            14..22 => {
                let size = json!({CLAIM_SIZE: pick(rng, &["1Gi", "2Gi", "3Gi"])});
                ("edit:claim-size", STATEFUL_SET, annotated(json!({}), size))
            }
            22..26 => ("edit:partition", STATEFUL_SET, json!({"spec": partition(rng.u32(..4))})),
            26 => ("edit:opt-out", kind, annotated(json!({}), json!({IN_PLACE: null}))),
            _ => (
                "edit:resize",
                kind,
                json!({"spec": sized(pick(rng, &["1Gi", "2Gi", "3Gi"]), policy)}),
            ),
        };
        self.edit_sized(kind, &edit);
        name
    }

    fn edit_sized(&self, kind: &ResourceType, edit: &Value) {
        self.send(&Request::merge_patch(kind, &ObjectKey::new(SIZED, "w"), edit));
    }

    fn play_driver(&self) -> &'static str {
        for claim in self.server.list(CLAIM) {
            let status = json!({"status": {"phase": "Bound", "capacity": {"storage": requested(&claim)}}});
            self.send(&Request::merge_patch(CLAIM, &key_of(&claim), &status).on(Subresource::Status));
        }
        "edit:bind"
    }
}
