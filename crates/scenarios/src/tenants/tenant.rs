//! A namespace's user, who submits workloads and looks now and then at how they are doing.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use oarsman_backend_fake::{Fate, Kubelet, PodState};
use oarsman_core::{ApiClient, Client, Clock, ObjectKey, Request, ResourceType};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, interval};

use super::Venue;
use crate::Object;
use crate::objects::{job, merged, named, replica_set, resource_of, stateful_set};

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// Lists are costly, and time what takes many seconds.
const LIST_EVERY: Duration = Duration::from_millis(250);
/// A bystander that has waited this long is reported with this time.
const PATIENCE: Duration = Duration::from_secs(150);

pub struct Tenant {
    pub namespace: String,
    client: Client,
    clock: Clock,
    kubelet: JoinSet<()>,
}

impl Tenant {
    pub async fn new(venue: &dyn Venue, namespace: &str) -> Result<Self> {
        let tenant = Self {
            namespace: namespace.into(),
            client: venue.client(),
            clock: venue.clock(),
            kubelet: JoinSet::new(),
        };
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
        let request = Request::create(
            &resource_of(&object),
            &ObjectKey::new("", namespace),
            object.to_string(),
        );
        tenant.client.send(request).await?;
        Ok(tenant)
    }

    /// From now on, Jobs' pods succeed at once and others become ready.
    pub fn with_kubelet(mut self) -> Self {
        let fate = |pod: &Value| match pod.text("/spec/restartPolicy") {
            "Never" => Fate::Succeed.into(),
            _ => Fate::Ready.into(),
        };
        let kubelet = Kubelet::new(self.client.clone(), self.clock).namespace(&self.namespace);
        self.kubelet.spawn(kubelet.run(fate));
        self
    }

    /// A ReplicaSet of 3, a one-pod Job and an ordered StatefulSet of 3.
    pub fn small_workloads() -> [Value; 3] {
        [replica_set(3, json!({})), job(json!({})), stateful_set(3, json!({}))]
    }

    /// How long the slowest of the small workloads takes to be ready or complete.
    pub async fn run_small_workloads(&self) -> Result<Duration> {
        let start = Instant::now();
        let is_done =
            |now: &Value| now.count("readyReplicas") == 3 || now.has("Complete") || start.elapsed() > PATIENCE;
        let run = async |workload: Value| self.until(&self.create(&nth(&workload, 0)).await?, is_done).await;
        try_join_all(Self::small_workloads().map(&run)).await?;
        Ok(start.elapsed())
    }

    pub async fn create(&self, object: &Value) -> Result<Value> {
        let request = Request::create(&resource_of(object), &self.key(object), object.to_string());
        Ok(self.client.call(request).await?)
    }

    pub async fn create_all(&self, count: u32, workload: &Value) -> Result<Vec<Value>> {
        let create = async |number| self.create(&nth(workload, number)).await;
        stream::iter(0..count).map(&create).buffered(8).try_collect().await
    }

    pub async fn edit(&self, workload: &Value, spec: Value) -> Result<()> {
        let request = Request::merge_patch(&resource_of(workload), &self.key(workload), &json!({"spec": spec}));
        Ok(self.client.send(request).await.map(drop)?)
    }

    pub async fn list(&self, resource: &ResourceType) -> Result<Vec<Value>> {
        Ok(self.client.list(resource, &self.namespace, None).await?)
    }

    pub async fn finish_a_pod(&self) -> Result<()> {
        if let Some(pod) = self.list(&ResourceType::POD).await?.iter().find(|pod| pod.is_active()) {
            self.client
                .send(PodState::Succeeded.request(pod, self.clock.now()))
                .await?;
        }
        Ok(())
    }

    pub async fn until(&self, object: &Value, holds: impl Fn(&Value) -> bool) -> Result<()> {
        let start = Instant::now();
        let mut ticks = interval(LOOK_EVERY);
        loop {
            ticks.tick().await;
            if holds(
                &self
                    .client
                    .call(Request::get(&resource_of(object), &self.key(object)))
                    .await?,
            ) {
                return Ok(());
            }
            ensure!(start.elapsed() < 2 * PATIENCE, "{} got nowhere", object.name());
        }
    }

    /// Waits until the status of each of these, which are all that there are of one kind, counts all its pods.
    pub async fn until_all_have_pods(&self, workloads: &[Value]) -> Result<()> {
        let Some(resource) = workloads.first().map(resource_of) else {
            return Ok(());
        };
        let has_pods = |workload: &Value| {
            let spec = &workload["spec"];
            spec["replicas"] == workload.count("replicas") || spec["parallelism"] == workload.count("active")
        };
        let start = Instant::now();
        let mut ticks = interval(LIST_EVERY);
        loop {
            ticks.tick().await;
            if self.list(&resource).await?.iter().all(has_pods) {
                return Ok(());
            }
            ensure!(start.elapsed() < 2 * PATIENCE, "the {} got nowhere", resource.plural());
        }
    }

    fn key(&self, object: &Value) -> ObjectKey {
        ObjectKey::new(&*self.namespace, object.name())
    }
}

/// A copy with a name and labels of its own.
fn nth(workload: &Value, number: u32) -> Value {
    let name = format!("{}-{number}", workload.text("/kind").to_lowercase());
    let labels = json!({"app": name});
    let mut spec = json!({"template": {"metadata": {"labels": labels}}});
    if workload["kind"] != "Job" {
        spec["selector"] = json!({"matchLabels": labels});
    }
    named(merged(workload.clone(), json!({"spec": spec})), &name)
}
