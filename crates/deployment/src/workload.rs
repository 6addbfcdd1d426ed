//! The Deployment controller on core's loop: its caches, and the steps of a sync.

use std::collections::HashMap;

use oarsman_core::ResourceType;
use oarsman_core::cache::{Cache, Change};
use oarsman_core::controller::{Explanation, Forecast, PlanOf, Sent, Settled, Trouble, View, Watches, Workload};
use oarsman_core::object::Time;
use oarsman_core::pods::Pod;

use crate::decision::{self, Decision, Memory, Snapshot};
use crate::deployment::{Deployment, Spec, Status};
use crate::set::{self, ReplicaSet};
use crate::{differences, explain, status, writes};

pub struct Deployments {
    sets: Cache<ReplicaSet>,
    pods: Cache<Pod>,
}

impl Deployments {
    pub fn new(watches: &mut Watches<Self>) -> Self {
        let sets = watches.children(&ResourceType::REPLICA_SET, set::membership);
        watches.compare_writes(&sets, differences::describe);
        let pods = watches.env.cache(&ResourceType::POD);
        wake_on_pods(watches, &sets, &pods);
        Self { sets, pods }
    }
}

/// No set's status counts the terminating pods that `Recreate` waits for, or says why a pod is not ready.
fn wake_on_pods(watches: &Watches<Deployments>, sets: &Cache<ReplicaSet>, pods: &Cache<Pod>) {
    let waker = watches.waker();
    let deployments = watches.owners.clone();
    let sets = sets.clone();
    let owners = move |pod: &Pod| {
        let set = sets.get(&pod.meta.key.sibling(pod.meta.controller.as_ref()?.name.clone()))?;
        let deployment = deployments.get(&set.meta.key.sibling(set.meta.controller.as_ref()?.name.clone()))?;
        Some((set, deployment))
    };
    pods.subscribe(move |change| {
        let (pod, has_ended) = match change {
            Change::Removed(pod) => (pod, true),
            Change::Updated { old, new } if new.is_terminal() || old.meta.controller != new.meta.controller => {
                (old, true)
            }
            Change::Updated { old, new } if oarsman_core::pods::has_other_trouble(old, new) => (new, false),
            Change::Updated { .. } | Change::Added(_) => return,
        };
        if let Some((set, deployment)) = owners(pod)
            && (!has_ended || set.spec.replicas == 0 && deployment.spec.is_recreate())
        {
            waker.wake(&deployment.meta.key);
        }
    });
}

impl Workload for Deployments {
    type Spec = Spec;
    type Status = Status;
    type Snapshot = Snapshot;
    type Decision = Decision;
    type Memory = Memory;

    const SELECTOR_CAN_CHANGE: bool = false;

    fn resource() -> ResourceType {
        ResourceType::DEPLOYMENT
    }

    fn observe(&self, deployment: &Deployment, view: &View) -> Snapshot {
        let sets = view.children(&self.sets, Settled::Read);
        let mut pods = HashMap::new();
        for set in sets.iter() {
            let is_stopping = deployment.spec.is_recreate() && set.spec.replicas == 0;
            if is_stopping || set.status.available_replicas < set.spec.replicas {
                let mut awaited = self.pods.owned_by(&set.meta.uid);
                awaited.retain(|pod| !pod.is_terminal());
                pods.insert(set.meta.uid.clone(), awaited);
            }
        }
        Snapshot { sets, pods }
    }

    fn plan(deployment: &Deployment, snapshot: &Snapshot, memory: &mut Memory, now: Time) -> PlanOf<Self> {
        writes::plan(deployment, decision::decide(deployment, snapshot, memory, now), now)
    }

    fn explain(deployment: &Deployment, _: &Snapshot, plan: &PlanOf<Self>, _: Time) -> Explanation {
        explain::explain(deployment, &plan.decision, &plan.status)
    }

    fn troubles(deployment: &Deployment, snapshot: &Snapshot, plan: &PlanOf<Self>, _: Time) -> Vec<Trouble> {
        explain::troubles(deployment, snapshot, &plan.decision, &plan.status)
    }

    fn fold(deployment: &Deployment, plan: &mut PlanOf<Self>, sent: &mut [Sent], memory: &mut Memory, now: Time) {
        writes::fold(deployment, plan, sent, memory, now);
    }

    fn is_mere_progress(_: &Deployment, stored: &Status, new: &Status) -> bool {
        status::is_mere_progress(stored, new)
    }

    fn compare(deployment: &Deployment, _: &Snapshot, plan: &PlanOf<Self>, forecast: &mut Forecast, _: Time) {
        differences::compare(deployment, &plan.decision, &plan.status, forecast);
    }
}
