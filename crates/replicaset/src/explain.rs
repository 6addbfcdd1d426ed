//! A plan in plain words.

use std::sync::Arc;

use oarsman_core::internal::{Explanation, Pod, Snapshot, Time, count, first_reason, name_some};

use crate::controller::Sets;
use crate::plan::{Hold, plan};
use crate::rejections::Rejections;
use crate::set::{PODS_REJECTED, REPLICA_FAILURE};

pub fn explain(snapshot: Snapshot<Sets>, related: Vec<Arc<Pod>>, now: Time) -> Explanation {
    let Snapshot { owner: set, pods, adoptions: mut next } = snapshot;
    let mut memory = Rejections::default();
    memory.observe(&set, &pods, now);
    let plan = plan(&set, &pods.members, || related, &memory, now);
    let refusal = memory.allowance(now).err().filter(|_| plan.create > 0);

    next.extend((plan.create > 0 && refusal.is_none()).then(|| format!("create {}", count(plan.create, "pod"))));
    next.extend((!plan.delete.is_empty()).then(|| format!("delete {}", name_some(&plan.delete))));
    next.extend((!plan.prune.is_empty()).then(|| format!("delete the failed {}", name_some(&plan.prune))));
    let unready: Vec<_> = pods.members.iter().filter(|pod| pod.is_active() && !pod.ready).cloned().collect();
    let unready = (!unready.is_empty())
        .then(|| format!("waiting for {} to become ready{}", name_some(&unready), first_reason(&unready)));
    let failure = set.status.conditions.get_true(REPLICA_FAILURE).filter(|failure| failure.reason != PODS_REJECTED);
    let refused = failure.map(|failure| format!("waiting for the API server to stop refusing: {}", failure.message));
    let caveat = match (&plan.hold, &refused) {
        (Some(Hold::Rejected(_)), _) => {
            Some("Only a running oarsman knows when the next probe is due; upstream replaces each pod at once")
        }
        (_, Some(_)) => Some("Only a running controller knows when it tries again"),
        _ => None,
    };
    Explanation {
        state: format!(
            "{} of {} ready, {} available",
            plan.status.ready_replicas, set.spec.replicas, plan.status.available_replicas
        ),
        next,
        waiting: refused.or(plan.hold.map(|hold| hold.to_string())).or(unready),
        until: plan.wake_at.into_iter().chain(refusal.map(|refusal| refusal.next_probe)).min(),
        caveat: caveat.map(str::to_owned),
        warnings: plan.complaints,
    }
}
