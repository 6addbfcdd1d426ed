//! The StatefulSet controller's settings and wiring.

use std::sync::Arc;
use std::time::Duration;

use oarsman_core::internal::{
    Cache, Change, Driver, Environment, Explanation, Membership, Pass, Permission, Pod, Pods, Service, Setup, Snapshot,
    Synced, Time, Workload, list,
};
use oarsman_core::queue::default_limiter;
use oarsman_core::{ApiError, BoxFuture, Client, Controller, ObjectKey, ResourceType};
use serde_json::json;

use crate::apply::Apply;
use crate::claims::Claim;
use crate::explain::explain;
use crate::failures::Failures;
use crate::gauges::{Gauges, Series};
use crate::history::{Known, settle};
use crate::plan::plan;
use crate::revision::{Revision, expired, history};
use crate::roster::Roster;
use crate::set::{Management, Spec, StatefulSet, Status, ordinal_of, split_ordinal};
use crate::status::{set_failure, urgency};

/// A sync passes over every pod, so a large Parallel set's events are batched: this long for each replica.
const BATCH_PER_POD: Duration = Duration::from_micros(100);

/// Keeps each StatefulSet's pods, claims and revisions.
#[derive(Clone, Debug)]
#[must_use]
pub struct StatefulSetController {
    workers: usize,
}

impl StatefulSetController {
    /// A controller with five workers.
    pub fn new() -> Self {
        Self { workers: 5 }
    }

    /// How many sets are synced at once.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers }
    }
}

impl Default for StatefulSetController {
    fn default() -> Self {
        Self::new()
    }
}

impl Controller for StatefulSetController {}

impl Setup for StatefulSetController {
    fn name(&self) -> String {
        "statefulset".into()
    }

    fn permissions(&self) -> Vec<Permission> {
        // Admission asks for `delete` on an object whose owners change, and for `update` on a new owner's finalizers.
        let verbs = &["get", "list", "watch", "create", "patch", "delete"];
        let mut permissions = Permission::for_workload(Sets::RESOURCE);
        permissions.extend([
            Permission::on(ResourceType::CONTROLLER_REVISION, verbs),
            Permission::on(ResourceType::PERSISTENT_VOLUME_CLAIM, verbs),
            Permission { subresource: Some("finalizers"), ..Permission::on(ResourceType::POD, &["update"]) },
            Permission {
                optional: Some("a default that the server adds to a template is told from an edit by reading a pod"),
                ..Permission::on(ResourceType::POD_TEMPLATE, &["create"])
            },
        ]);
        permissions
    }

    fn install(self: Box<Self>, env: &mut Environment) -> Arc<dyn Service> {
        let (revisions, claims) =
            (env.cache(ResourceType::CONTROLLER_REVISION), env.cache(ResourceType::PERSISTENT_VOLUME_CLAIM));
        let sets = env.cache(Sets::RESOURCE);
        let workload = Sets { revisions, claims, gauges: env.shared(|env| Gauges::register(env.registry)) };
        let driver = Driver::install(env, workload, sets, self.workers, default_limiter());
        subscribe(&driver, &env.pods());
        driver
    }

    fn explain<'a>(
        &'a self,
        client: &'a Client,
        key: &'a ObjectKey,
        now: Time,
    ) -> BoxFuture<'a, Result<Explanation, ApiError>> {
        Box::pin(async move {
            let snapshot = Snapshot::read(client, key).await?;
            let revisions = list(client, &ResourceType::CONTROLLER_REVISION, key.namespace(), None).await?;
            let claims = list(client, &ResourceType::PERSISTENT_VOLUME_CLAIM, key.namespace(), None).await?;
            explain(client, snapshot, revisions, &claims, now).await
        })
    }
}

/// Wakes a set for objects that it needs by name, whoever owns them.
fn subscribe(driver: &Arc<Driver<Sets>>, pods: &Cache<Pod>) {
    let [for_claims, for_revisions, for_pods] = [(); 3].map(|()| driver.clone());
    driver.workload.claims.subscribe(move |change| {
        // Both the template's name and the set's may contain dashes.
        let key = &change.object().meta.key;
        let stem = split_ordinal(key.name()).map_or("", |(stem, _)| stem);
        stem.match_indices('-').for_each(|(at, _)| for_claims.wake(&key.sibling(&stem[at + 1..])));
    });
    let wake_namesake = |driver: &Driver<Sets>, key: &ObjectKey| {
        key.name().rsplit_once('-').inspect(|(set, _)| driver.wake(&key.sibling(*set)));
    };
    driver.workload.revisions.subscribe(move |change| {
        if matches!(change, Change::Removed(_)) || change.object().meta.controller.is_none() {
            wake_namesake(&for_revisions, &change.object().meta.key);
        }
    });
    pods.subscribe(move |change| {
        if let Change::Removed(pod) = change {
            wake_namesake(&for_pods, &pod.meta.key);
        }
    });
}

pub struct Sets {
    revisions: Cache<Revision>,
    claims: Cache<Claim>,
    gauges: Gauges,
}

#[derive(Default)]
pub struct Memory {
    template: Option<Known>,
    failures: Failures,
    series: Option<Series>,
}

impl Workload for Sets {
    type Spec = Spec;
    type Status = Status;
    type Memory = Memory;

    const RESOURCE: ResourceType = ResourceType::STATEFUL_SET;

    fn membership(set: &StatefulSet, pod: &Pod) -> Membership {
        let named = split_ordinal(pod.name()).is_some_and(|(stem, _)| stem == set.meta.name());
        match ordinal_of(pod) {
            _ if !named || !set.spec.selector.matches(&pod.meta.labels) => Membership::Stranger,
            Some(_) => Membership::Member,
            None => Membership::Ignored,
        }
    }

    fn reads_settled_pods(_: &StatefulSet) -> bool {
        true
    }

    fn longest_batch(set: &StatefulSet) -> Duration {
        match set.spec.pod_management_policy {
            Management::OrderedReady => Duration::ZERO,
            Management::Parallel => {
                BATCH_PER_POD * set.spec.replicas.max(set.status.replicas).clamp(0, 5000).unsigned_abs()
            }
        }
    }

    async fn sync(&self, pass: &Pass<'_>, set: &StatefulSet, pods: Pods, memory: &mut Memory) -> Synced {
        self.try_sync(pass, set, &pods, memory).await.unwrap_or_else(Synced::from)
    }
}

impl Sets {
    async fn try_sync(
        &self,
        pass: &Pass<'_>,
        set: &StatefulSet,
        pods: &Pods,
        memory: &mut Memory,
    ) -> Result<Synced, ApiError> {
        let history =
            history(set, [self.revisions.owned_by(&set.meta.uid), self.revisions.orphans(&set.meta.key)].concat());
        let adoptable = |revision: &&Arc<Revision>| {
            revision.meta.controller.is_none() && revision.meta.deleted.or(set.meta.deleted).is_none()
        };
        let orphans: Vec<_> = history.iter().filter(adoptable).cloned().collect();
        pass.adopt(&self.revisions, &orphans, &json!({})).await?;
        let revisions = settle(pass, &self.revisions, set, &history, &pods.members, &mut memory.template).await?;

        memory.failures.observe(set, &revisions.update.name, pods, pass.now);
        let roster = Roster::new(set, &revisions, &pods.members, pass.now);
        let owned = self.claims.owned_by(&set.meta.uid);
        let plan = plan(&roster, &|name| self.claims.get(&set.meta.key.sibling(name)), &owned, &memory.failures);
        self.gauges.update(&mut memory.series, &roster);
        if let Some(complaint) = set.spec.ordinal_overflow() {
            pass.warn_once("FailedCreate", &complaint);
        }
        plan.complaints.iter().for_each(|complaint| pass.warn_once("InvalidAnnotation", complaint));
        for claim in &plan.conflicts {
            // Word for word, misspelling included, since alerts may match on upstream's text.
            let conflict = "has a conflicting OwnerReference that acts as a manging controller, the retention policy is ignored for this claim";
            pass.warn_once("ConflictingController", &format!("PersistentVolumeClaim {claim} {conflict}"));
        }

        let mut status = plan.status.clone();
        let setback = Apply { pass, set, claims: &self.claims }.run(&plan, &mut status).await.err();

        set_failure(&mut status, &roster, &mut memory.failures, setback.as_ref());
        let written = pass.write_status(&mut set.status.clone(), &status, urgency(set, &status)).await;
        let trimmed = self.trim(pass, &expired(set, &history, &revisions, &pods.members)).await;
        let error = setback.map(|setback| setback.error).or(written.and(trimmed).err().map(Into::into));
        Ok(Synced { error, wake_at: plan.wake_at, hold: plan.hold.map(|hold| hold.to_string()) })
    }

    async fn trim(&self, pass: &Pass<'_>, expired: &[Arc<Revision>]) -> Result<(), ApiError> {
        for revision in expired {
            pass.delete(&self.revisions, &revision.meta).await?;
        }
        Ok(())
    }
}
