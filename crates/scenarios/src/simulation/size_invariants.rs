//! No claim shrinks, no pod that could be resized is replaced, and only a marked pod has a size that its revision has not.

use std::collections::HashSet;

use oarsman_backend_fake::FakeServer;

use super::step::Step;
use crate::prelude::*;
use crate::sizes::{CLAIM_SIZE, IN_PLACE, MARK, requested};

/// The namespace. Its sizes are all of one digit and one unit, so that they compare as text.
pub const SIZED: &str = "sized";

#[derive(Clone, Default)]
pub struct Sizes {
    /// The UIDs of the pods that a kubelet has not resized, and of the workloads that have opted out.
    excused: HashSet<String>,
}

fn limits(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]["resources"]["limits"]
}

fn is_marked(pod: &Value) -> bool {
    !pod["metadata"]["labels"][MARK].is_null()
}

impl Sizes {
    pub fn check(&mut self, step: &Step, notes: &mut Vec<&'static str>) -> Result<()> {
        let Step {
            before, after, store, ..
        } = step;
        if step.write.key.namespace() != SIZED || before.is_null() {
            return Ok(());
        }
        let has_opted_out =
            !after["spec"]["template"].is_null() && after["metadata"]["annotations"][IN_PLACE].is_null();
        if has_opted_out || after.has("PodResizePending") {
            self.excused.insert(after.uid().into());
        }
        if step.write.resource == *CLAIM {
            notes.push("checked:claim-size");
            ensure!(requested(before) <= requested(after), "the claim shrinks");
        }
        let owner = store.owner_of(before);
        if step.is_ours(&Verb::Delete, POD) {
            let is_excused = self.excused.contains(before.uid()) || self.excused.contains(owner.uid());
            ensure!(is_excused, "a pod that could be resized is replaced");
        }
        if after["kind"] != "Pod" || is_marked(after) {
            return Ok(());
        }
        let hash = after.text("/metadata/labels/controller-revision-hash");
        let mut revisions = store.0.values().filter(|one| one["kind"] == "ControllerRevision");
        if let Some(revision) = revisions.find(|one| one.name().ends_with(hash)) {
            notes.push("checked:label-and-size");
            let template = &revision["data"]["spec"]["template"];
            ensure!(limits(template) == limits(after), "its size belies its label");
        }
        Ok(())
    }
}

pub fn check_converged(server: &FakeServer) -> Result<()> {
    let sets = [ResourceType::STATEFUL_SET, ResourceType::DAEMON_SET].map(|kind| server.list(&kind).remove(0));
    for pod in server
        .list(POD)
        .iter()
        .filter(|pod| pod["metadata"]["namespace"] == SIZED)
    {
        let set = &sets[usize::from(pod["metadata"]["labels"]["app"] == "d")];
        let sizes = [
            limits(pod),
            &pod["status"]["containerStatuses"][0]["resources"]["limits"],
        ];
        let is_updated = sizes == [limits(&set["spec"]["template"]); 2] && !is_marked(pod);
        ensure!(is_updated, "pod {} has not reached its size", pod.name());
    }
    let asked = sets[0]["metadata"]["annotations"][CLAIM_SIZE]
        .as_str()
        .unwrap_or_default();
    ensure!(
        server.list(CLAIM).iter().all(|claim| requested(claim) >= asked),
        "a claim has not grown"
    );
    Ok(())
}
