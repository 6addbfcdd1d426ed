//! Times in which the controllers cannot reach the server, while others go on changing what it stores.

use std::time::Duration;

use oarsman_core::ObjectKey;
use tokio::time::{Instant, sleep};

use super::{Chaos, SECOND};
use crate::prelude::*;
use crate::simulation::draw::{KINDS, pick};

impl Chaos {
    /// Afterwards the watches of `late` replay slowly.
    pub(super) async fn outage(&mut self, late: &ResourceType) -> &'static str {
        let outage = self.faults.outage();
        self.flap();
        for _ in 0..self.rng.u32(..4) {
            let (resource, namespace) = pick(&mut self.rng, &KINDS);
            self.edit(&resource, namespace);
        }
        self.end_outage(outage, late).await;
        "fault:outage"
    }

    /// The invariants make no allowance for this replay, since no sync may run on it.
    pub(super) async fn end_outage(&mut self, outage: FaultHandle, late: &ResourceType) {
        sleep(Duration::from_millis(self.rng.u64(100..14_000))).await;
        let replay = self.faults.slow_watches(late, SECOND / 4);
        drop(outage);
        sleep(SECOND * 3).await;
        drop(replay);
    }

    /// Edits are made and acted on, and then undone from a backup. Before the controllers can reach the server again,
    /// others have pushed its version past the one that their caches are at.
    pub(super) async fn restore(&mut self) -> &'static str {
        self.end_stalls(Instant::now() + SECOND * 60);
        let backup = self.server.backup();
        let history = self.checker.lock().history.clone();
        for (resource, namespace) in &KINDS {
            self.edit(resource, namespace);
        }
        sleep(Duration::from_millis(self.rng.u64(..5000))).await;
        let outage = self.faults.outage();
        // Requests that are on their way still land.
        sleep(SECOND * 2).await;
        let reached = self.server.version();
        self.server.restore(backup);
        self.checker.lock().history = history;
        let config_maps = ResourceType::namespaced("v1", "ConfigMap", "configmaps");
        while self.server.version() <= reached {
            let filler = json!({"metadata": {"generateName": "filler-"}});
            self.send(&Request::create(
                &config_maps,
                &ObjectKey::new("others", ""),
                filler.to_string(),
            ));
        }
        self.restart_kubelet.notify_one();
        sleep(Duration::from_millis(self.rng.u64(..14_000))).await;
        drop(outage);
        "fault:restore"
    }
}
