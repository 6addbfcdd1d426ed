//! No pod is counted twice or lost, and no finished Job has a running pod.

use std::collections::HashSet;

use super::draw::IGNORED;
use super::step::Step;
use crate::prelude::*;

#[derive(Clone, Default)]
pub struct Jobs {
    ever_listed: HashSet<String>,
    /// Jobs whose `completions` changed, so that an index may have been out of range for a while.
    resized: HashSet<String>,
}

impl Jobs {
    pub fn check(&mut self, step: &Step) -> Result<()> {
        let before = step.before;
        let after = step.after;
        let finished = |job: &Value| job.has("Complete") || job.has("Failed");
        if before["kind"] == "Job" && !after.is_null() {
            self.resized
                .extend((before["spec"]["completions"] != after["spec"]["completions"]).then(|| after.uid().into()));
            self.check_counting(step)?;
            if finished(after) && !finished(before) {
                for pod in step.store.pods_of(after) {
                    ensure!(pod.has_ended(), "finished while a pod runs");
                    // Upstream does not look at a finished Job's pods when it takes over.
                    ensure!(!pod.is_tracked(), "finished while a pod holds the finalizer");
                }
            }
        }
        ensure!(
            !(step.is_ours(&Verb::Create, POD) && finished(step.store.owner_of(after))),
            "a pod for a finished Job"
        );
        if before.is_tracked() && !after.is_tracked() && before.has_ended() {
            ensure!(
                self.is_accounted_for(before, step.store.owner_of(before)),
                "the pod lost its finalizer uncounted"
            );
        }
        Ok(())
    }

    /// A pod enters a list once, and a counter rises only as pods leave its list.
    fn check_counting(&mut self, step: &Step) -> Result<()> {
        let before = step.before;
        let after = step.after;
        for counter in ["succeeded", "failed"] {
            let [old, new] =
                [before, after].map(|job| job.items(&format!("/status/uncountedTerminatedPods/{counter}")));
            for uid in new.iter().filter(|uid| !old.contains(uid)) {
                ensure!(
                    self.ever_listed.insert(uid.text("").into()),
                    "pod {uid} is counted twice"
                );
            }
            let expected = match counter {
                "succeeded" if after["spec"]["completionMode"] == "Indexed" => continue,
                _ => old.iter().filter(|uid| !new.contains(uid)).count() as i64,
            };
            ensure!(
                after.count(counter) - before.count(counter) == expected,
                "{counter} did not rise by {expected}"
            );
        }
        Ok(())
    }

    fn is_accounted_for(&self, pod: &Value, job: &Value) -> bool {
        // Pods that were running when the Job succeeded or was deleted are let go, and may have ended since.
        let let_go =
            job.is_null() || job.is_deleted() || job.has("SuccessCriteriaMet") || self.resized.contains(job.uid());
        let in_set = |field: &str| {
            let mut runs = job["status"][field]
                .text("")
                .split(',')
                .map(|run| run.split('-').flat_map(str::parse::<u32>).collect::<Vec<_>>());
            runs.any(|run| {
                pod.index().is_some() && run.first().copied() <= pod.index() && pod.index() <= run.last().copied()
            })
        };
        let indexed_success =
            pod["status"]["phase"] == "Succeeded" && (in_set("completedIndexes") || in_set("failedIndexes"));
        self.ever_listed.contains(pod.uid())
            || is_mangled(pod, job)
            || let_go
            || is_ignored(pod, job)
            || indexed_success
    }
}

fn is_ignored(pod: &Value, job: &Value) -> bool {
    let exit_code = &pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"];
    let rule = &job["spec"]["podFailurePolicy"]["rules"][0];
    *exit_code == IGNORED && !rule["onExitCodes"].is_null()
        || pod.has("DisruptionTarget") && !rule["onPodConditions"].is_null()
}

fn is_mangled(pod: &Value, job: &Value) -> bool {
    pod["metadata"]["labels"]["app"].is_null() || job["spec"]["completionMode"] == "Indexed" && pod.index().is_none()
}
