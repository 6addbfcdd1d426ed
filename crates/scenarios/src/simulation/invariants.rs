//! What must hold after every write, and at the end. None of this shares code with the controllers.

use std::collections::HashMap;
use std::fmt::Write as _;

use oarsman_backend_fake::Write;

use super::Coverage;
use super::claim_invariants::Claims;
use super::cron_invariants::SlotLog;
use super::daemon_invariants::{self, Daemons};
use super::deployment_invariants::Rollouts;
use super::job_invariants::Jobs;
use super::set_invariants::{Sets, ordinal, partition};
use super::size_invariants::Sizes;
use super::step::{Step, Store};
use crate::prelude::*;

#[derive(Default)]
pub struct Checker {
    pub violation: Option<anyhow::Error>,
    pub coverage: Coverage,
    pub log: String,
    pub history: History,
}

/// What the invariants remember of the writes so far. A restore takes it back along with the server's storage.
#[derive(Clone, Default)]
pub struct History {
    pub sets: Sets,
    claims: Claims,
    jobs: Jobs,
    pub rollouts: Rollouts,
    daemons: Daemons,
    sizes: Sizes,
    slots: SlotLog,
    store: Store,
    /// By a workload's UID, the most pods that it has asked for since the controller last wrote its status.
    wanted: HashMap<String, i64>,
}

impl Checker {
    pub fn note(&mut self, what: &str) {
        *self.coverage.entry(what.into()).or_default() += 1;
    }

    pub fn observe(&mut self, write: &Write) {
        let before = write.before.as_ref().unwrap_or(&Value::Null);
        let after = write.after.as_ref().unwrap_or(&Value::Null);
        if write.resource == ResourceType::EVENT {
            self.note(&format!("event:{}", after.text("/reason")));
            if after["reason"] != "MissSchedule" {
                return;
            }
        }
        let time = write.time.since(oarsman_core::object::Time::default()).as_millis() % 100_000_000;
        let change = oarsman_core::object::merge_diff(before, after);
        let _ = writeln!(
            self.log,
            "{time} {} {:?} {} {} {change}",
            write.user,
            write.verb,
            write.resource.kind(),
            write.key
        );
        self.note_policies(before, after);

        let mut notes = Vec::new();
        let checked = self.history.check(write, &mut notes);
        for note in notes {
            self.note(note);
        }
        if let (Err(error), None) = (checked, &self.violation) {
            let _ = writeln!(self.log, "VIOLATION: {error}");
            self.violation =
                Some(error.context(format!("{:?} of {} {}", write.verb, write.resource.kind(), write.key)));
        }
    }

    fn note_policies(&mut self, before: &Value, after: &Value) {
        let spec = &after["spec"];
        if before.is_null() && !spec["template"].is_null() {
            let present = ["backoffLimitPerIndex", "podFailurePolicy", "successPolicy"]
                .into_iter()
                .filter(|field| !spec[field].is_null());
            let chosen =
                ["/completionMode", "/podManagementPolicy", "/updateStrategy/type"].map(|pointer| spec.text(pointer));
            let derived = [
                ("work-queue", after["kind"] == "Job" && spec["completions"].is_null()),
                (
                    "partition",
                    spec["updateStrategy"]["rollingUpdate"]["partition"].as_i64() > Some(0),
                ),
                ("podReplacementPolicy", spec["podReplacementPolicy"] == "Failed"),
                (
                    "maxUnavailable",
                    !spec["updateStrategy"]["rollingUpdate"]["maxUnavailable"].is_null(),
                ),
            ];
            let all = present
                .chain(chosen)
                .chain(derived.into_iter().filter(|one| one.1).map(|one| one.0));
            for name in all.filter(|name| !name.is_empty()) {
                self.note(&format!("policy:{name}"));
            }
        }
        for last in ["Complete", "Failed"]
            .iter()
            .filter(|kind| !before.has(kind))
            .filter_map(|kind| after.condition(kind))
        {
            self.note(&format!("verdict:{}", last.text("/reason")));
        }
    }

    pub fn check_slots(&mut self) -> Result<()> {
        if self.history.slots.check_none_is_lost()? > 0 {
            self.note("checked:missed-slot");
        }
        Ok(())
    }

    pub fn check_converged(&self) -> Result<()> {
        for object in self.history.store.0.values() {
            let what = format!("{} {}: {}", object["kind"], object.name(), object["status"]);
            let spec = &object["spec"];
            ensure!(!object.is_tracked(), "the tracking finalizer remains on {what}");
            ensure!(!object.is_deleted(), "still terminating: {what}");
            match object.text("/kind") {
                "Job" => ensure!(object.has("Complete") || object.has("Failed"), "unfinished: {what}"),
                "DaemonSet" => daemon_invariants::check_converged(object, &self.history.store)?,
                "CronJob" => ensure!(object.items("/status/active").is_empty(), "still active: {what}"),
                "Deployment" => {
                    let counts = ["replicas", "updatedReplicas", "availableReplicas"].map(|field| object.count(field));
                    let progress = object
                        .condition("Progressing")
                        .map(|condition| condition.text("/reason"));
                    ensure!(
                        counts.iter().all(|count| spec["replicas"] == *count)
                            && progress == Some("NewReplicaSetAvailable"),
                        "not rolled out: {what}"
                    );
                }
                kind @ ("StatefulSet" | "ReplicaSet") => {
                    let pods: Vec<_> = self
                        .history
                        .store
                        .pods_of(object)
                        .filter(|pod| pod.is_active())
                        .collect();
                    let counts = [
                        pods.len() as i64,
                        object.count("replicas"),
                        object.count("readyReplicas"),
                    ];
                    ensure!(
                        counts.iter().all(|count| spec["replicas"] == *count) && !object.has("ReplicaFailure"),
                        "not at its replicas: {what}"
                    );
                    let is_held = |pod: &Value| ordinal(pod) < partition(object);
                    let updated = pods
                        .iter()
                        .all(|pod| pod.image() == spec["template"].image() || is_held(pod));
                    ensure!(
                        updated || kind == "ReplicaSet" || spec["updateStrategy"]["type"] == "OnDelete",
                        "not rolled out: {what}"
                    );
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl History {
    fn check(&mut self, write: &Write, notes: &mut Vec<&'static str>) -> Result<()> {
        let step = Step {
            write,
            before: write.before.as_ref().unwrap_or(&Value::Null),
            after: write.after.as_ref().unwrap_or(&Value::Null),
            store: &self.store,
        };
        let checked = check_surplus(&step, &mut self.wanted)
            .and(self.jobs.check(&step))
            .and(self.sets.check(&step, notes))
            .and(self.claims.check(&step, notes))
            .and(self.rollouts.check(&step, notes))
            .and(self.daemons.check(&step, self.rollouts.pods_lag_until, notes))
            .and(self.sizes.check(&step, notes))
            .and(self.slots.check(&step, notes));
        if let Some(object) = &write.before {
            self.store.0.remove(object.uid());
        }
        if let Some(object) = &write.after {
            self.store.0.insert(object.uid().into(), object.clone());
        }
        checked
    }
}

/// The bound is what the workload wants now. An edit may be on its way to the controller, so an earlier spec counts
/// too, but only until a status write, whose lock proves that the controller has seen the present one.
fn check_surplus(step: &Step, wanted: &mut HashMap<String, i64>) -> Result<()> {
    if let Some(now) = pods_wanted(step.after) {
        let bound = wanted.entry(step.after.uid().into()).or_default();
        let has_seen_it = &*step.write.user == "oarsman" && step.write.subresource.is_some();
        *bound = if has_seen_it { now } else { now.max(*bound) };
    }
    let owner = step.store.owner_of(step.after);
    if step.is_ours(&Verb::Create, POD) && ["Job", "ReplicaSet"].contains(&owner.text("/kind")) {
        let active: Vec<_> = step.store.pods_of(owner).filter(|pod| pod.is_active()).collect();
        ensure!((active.len() as i64) < wanted[owner.uid()], "a surplus pod");
        ensure!(
            active
                .iter()
                .all(|pod| pod.index().is_none() || pod.index() != step.after.index()),
            "a second pod for one index"
        );
    }
    Ok(())
}

fn pods_wanted(workload: &Value) -> Option<i64> {
    let spec = &workload["spec"];
    if workload["kind"] != "Job" {
        return spec["replicas"].as_i64();
    }
    if spec["suspend"] == true {
        return Some(0);
    }
    // An Indexed Job that has shrunk still counts the indexes that it has lost.
    let succeeded = if spec["completionMode"] == "Indexed" {
        0
    } else {
        workload.count("succeeded")
    };
    let remaining = spec["completions"].as_i64().map(|completions| completions - succeeded);
    spec["parallelism"].as_i64().into_iter().chain(remaining).min()
}
