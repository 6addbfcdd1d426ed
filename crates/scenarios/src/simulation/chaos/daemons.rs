//! A seed for a DaemonSet. The nodes `fixed-…` never change, and the others come, go, are tainted and reject pods.

use std::time::Duration;

use fastrand::Rng;
use oarsman_backend_fake::PodScript;
use oarsman_core::ObjectKey;
use tokio::time::{Instant, sleep};

use super::{Chaos, SECOND, key_of};
use crate::prelude::*;
use crate::simulation::draw::pick;

pub const DAEMONS: &str = "daemons";
const SET: &ResourceType = &ResourceType::DAEMON_SET;
const NODE: &ResourceType = &ResourceType::NODE;
const CHANGING: [&str; 3] = ["a", "b", "rejecting"];
const STEPS: u32 = 30;

pub fn script(rng: &mut Rng, pod: &Value) -> PodScript {
    let mut script = PodScript::from(match pod.image() {
        _ if node_of(pod) == "rejecting" => Fate::Reject,
        "broken" => Fate::Unready,
        _ => Fate::Ready,
    });
    script.run = SECOND * rng.u32(..4);
    script.stop = SECOND * rng.u32(..4);
    script
}

fn any_daemon_set(rng: &mut Rng) -> Value {
    let strategy = if rng.bool() {
        updating(0, rng.u32(1..3))
    } else {
        updating(rng.u32(1..3), 0)
    };
    let rest = json!({"revisionHistoryLimit": rng.u32(..3), "minReadySeconds": pick(rng, &[0, 0, 5])});
    let options = json!({"oarsman/max-updating": pick(rng, &[None, None, Some("1")])});
    annotated(daemon_set(DAEMONS, merged(strategy, rest)), options)
}

impl Chaos {
    pub(super) async fn run_daemons(&mut self) -> Result<()> {
        let requests = self.break_requests();
        for number in 0..4 {
            self.server.create(NODE, node(&format!("fixed-{number}"), DAEMONS))?;
        }
        let set = any_daemon_set(&mut self.rng);
        self.send(&Request::create(SET, &ObjectKey::new(DAEMONS, "w"), set.to_string()));
        for _ in 0..STEPS {
            let longest = pick(&mut self.rng, &[5, 300, 4000, 20_000]);
            sleep(Duration::from_millis(self.rng.u64(..longest))).await;
            self.end_application_stalls(Instant::now());
            let done = self.act_on_daemons();
            self.checker.lock().note(done);
        }
        drop(requests);
        self.end_application_stalls(Instant::now() + SECOND * 60);
        self.remove_node("rejecting");
        self.edit_daemon_set(&image("v1"));
        self.converge().await
    }

    fn act_on_daemons(&mut self) -> &'static str {
        let watched = pick(&mut self.rng, &[POD, NODE, SET, REVISION]);
        let name = pick(&mut self.rng, &CHANGING);
        let key = ObjectKey::new("", name);
        let pods = self.server.list(POD);
        let pod = pods.iter().find(|pod| node_of(pod) == name);
        match (self.rng.u32(..14), pod) {
            (0..2, _) => self.lag_beside_a_rollout(watched),
            (2, _) => {
                self.server.compact();
                self.faults.break_watches(watched, ApiError::no_reply("injected"));
                "fault:expired-watch"
            }
            (3..6, _) => {
                self.send(&Request::create(NODE, &key, node(name, DAEMONS).to_string()));
                "edit:add-node"
            }
            (6, _) => {
                self.remove_node(name);
                "edit:remove-node"
            }
            (7..9, _) => {
                let effect = pick(&mut self.rng, &["NoSchedule", "NoExecute", "PreferNoSchedule"]);
                let taints = json!({"spec": {"taints": [{"key": "k", "effect": effect}]}});
                self.send(&Request::merge_patch(NODE, &key, &taints));
                "edit:taint"
            }
            (9, Some(pod)) => {
                self.send(&PodState::Evicted.request(pod, self.server.clock().now()));
                "fault:eviction"
            }
            _ => {
                let next = pick(&mut self.rng, &["v1", "v2", "v3", "broken"]);
                self.edit_daemon_set(&image(next));
                "edit:roll"
            }
        }
    }

    /// With its bound pods, as the pod garbage collector would.
    fn remove_node(&self, name: &str) {
        self.send(&Request::new(Verb::Delete, NODE, &ObjectKey::new("", name), ""));
        for pod in self
            .server
            .list(POD)
            .iter()
            .filter(|pod| pod["spec"]["nodeName"] == name)
        {
            self.send(&Request::new(
                Verb::Delete,
                POD,
                &key_of(pod),
                r#"{"gracePeriodSeconds":0}"#,
            ));
        }
    }

    fn edit_daemon_set(&self, spec: &Value) {
        self.send(&Request::merge_patch(
            SET,
            &ObjectKey::new(DAEMONS, "w"),
            &json!({"spec": spec}),
        ));
    }
}
