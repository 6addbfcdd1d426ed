//! What keeps a run within about a minute of CPU and 2 GiB: an estimate before it, and a count during it.
//!
//! Both are in units of *work*, which follow from the input alone, so that a run ends at the same point on any machine.
//! One unit is about what it costs to write a byte to the fake server.

use std::collections::BTreeMap;

use oarsman_backend_fake::FakeServer;

use crate::applier::Applier;
use crate::error::Error;
use crate::helm::Step;
use crate::kind::Kind;
use crate::manifest::Manifest;
use crate::outline::PodManagement;

pub const MOST_WORK: u64 = 1_000_000_000;
/// For each write, beyond its size.
pub const WRITE: u64 = 1_000;
/// For each pod of a workload whose status is written, since the sync before that has passed over them all.
pub const PASS_OVER_POD: u64 = 30;
/// For each failure of a pod or a container. No estimate foresees those, so a run that they make endless ends sooner.
pub const FAILURE: u64 = 20_000;
/// For each workload in each period of resync, which writes nothing.
pub const IDLE_SYNC: u64 = 500;

/// A pod is created, bound to a node, started and made ready.
const WRITES_PER_POD: u64 = 4;
/// What a pod has beyond its template, in bytes.
const POD_OVERHEAD: u64 = 800;

/// Takes every step on a server without controllers, to find bad input and input that is too large.
pub fn rehearse<'a>(steps: impl Iterator<Item = &'a Step<'a>>) -> Result<(), Error> {
    let server = FakeServer::new();
    let mut applier = Applier::default();
    let mut estimates = BTreeMap::new();
    let mut total: u64 = 0;
    for step in steps {
        let key = applier.take(&server, step)?;
        let (Step::Apply(manifest) | Step::Hook(manifest)) = step else {
            continue;
        };
        // A later manifest replaces the earlier one of its name. Whether that restarts its pods shows in the run.
        let estimate = least_work(manifest);
        let replaced = estimates.insert((&manifest.resource, key), estimate).unwrap_or(0);
        total = (total - replaced).saturating_add(estimate);
        if total > MOST_WORK {
            return Err(too_large(manifest, MOST_WORK - (total - estimate).min(MOST_WORK)));
        }
    }
    Ok(())
}

fn least_work(manifest: &Manifest) -> u64 {
    let (pods, _) = manifest.outline.spec.size();
    work_for(manifest, pods.max(0).unsigned_abs())
}

fn work_for(manifest: &Manifest, pods: u64) -> u64 {
    let mut per_pod = WRITES_PER_POD * (WRITE + POD_OVERHEAD + manifest.template_size);
    if is_ordered(manifest) {
        // It takes a step for each pod, and each step passes over the pods that it has by then.
        per_pod = per_pod.saturating_add(pods.saturating_mul(PASS_OVER_POD));
    }
    pods.saturating_mul(per_pod)
}

fn is_ordered(manifest: &Manifest) -> bool {
    manifest.kind == Some(Kind::StatefulSet)
        && manifest.outline.spec.pod_management_policy == PodManagement::OrderedReady
}

fn too_large(manifest: &Manifest, work_left: u64) -> Error {
    let (pods, field) = manifest.outline.spec.size();
    let fitting = (1..).take_while(|pods| work_for(manifest, *pods) <= work_left).count();
    let manner = if is_ordered(manifest) {
        " that start in order"
    } else {
        ""
    };
    let company = if work_left < MOST_WORK {
        " beside the rest of the input"
    } else {
        ""
    };
    let cause = format!(
        "{pods} pods are too many: with a template of {} bytes, at most {fitting} pods{manner} can be simulated{company}",
        manifest.template_size
    );
    manifest.fault(&format!("{}.{field}", manifest.spec_path()), &cause)
}
