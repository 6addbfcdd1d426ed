//! A fake cluster in which oarsman has a neighbour: its own controllers again, playing kube-controller-manager.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::StreamExt;
use oarsman_backend_fake::{FakeServer, Fate, Faults, Kubelet, PodScript};
use oarsman_core::{ApiClient, Manager, ObjectKey, Registry, Request, ResourceType, Subresource, WatchRequest};
use oarsman_upstream::Survey;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, timeout_at};

use crate::Object;
pub use crate::fake_stage::{paced_manager, with_all_controllers};
use crate::objects::{job, merged, named, object, resource_of};

pub const NAMESPACE: &str = "a";
pub const UPSTREAM: &str = "kube-controller-manager";
const SECOND: Duration = Duration::from_secs(1);

pub struct Neighbourhood {
    pub server: FakeServer,
    /// The user behind each pod that was ever created, and the pod's name.
    creations: Arc<Mutex<Vec<(String, String)>>>,
    _kubelet: JoinSet<()>,
}

/// Dropping it kills the process.
pub type Running = JoinSet<()>;

impl Neighbourhood {
    /// Jobs' pods succeed after a second and others become ready, unless their image is `pending` or `rejected`.
    pub fn start() -> Self {
        let server = FakeServer::new();
        let creations = Arc::new(Mutex::new(Vec::new()));
        let log = creations.clone();
        server.on_write(move |write| {
            if write.resource == ResourceType::POD && write.before.is_none() && write.key.namespace() == NAMESPACE {
                log.lock().push((write.user.to_string(), write.key.name().to_owned()));
            }
        });
        let mut kubelet = JoinSet::new();
        kubelet.spawn(
            Kubelet::new(server.clone(), server.clock())
                .namespace(NAMESPACE)
                .run(|pod| {
                    let mut script = PodScript::from(match pod.image() {
                        "pending" => Fate::Pending,
                        "rejected" => Fate::Reject,
                        _ if pod["spec"]["restartPolicy"] == "Never" => Fate::Succeed,
                        _ => Fate::Ready,
                    });
                    script.start = SECOND / 10;
                    script.run = SECOND;
                    script
                }),
        );
        Self {
            server,
            creations,
            _kubelet: kubelet,
        }
    }

    /// Runs the three controllers under the name `manager`.
    pub fn controllers(&self, manager: &str) -> Running {
        self.controllers_behind(manager, &Faults::new())
    }

    pub fn controllers_behind(&self, manager: &str, faults: &Faults) -> Running {
        let manager = Manager::new(faults.wrap(self.server.as_manager(manager)))
            .clock(self.server.clock())
            .seed(99);
        let runtime = with_all_controllers(manager).build(&mut Registry::default());
        let mut running = JoinSet::new();
        running.spawn(runtime.run(std::future::pending()));
        let suspended = json!({"conditions": [{"type": "Suspended", "status": "True"}]});
        running.spawn(self.answer_probes(ResourceType::JOB, suspended));
        running.spawn(self.answer_probes(ResourceType::REPLICA_SET, json!({"replicas": 0})));
        running.spawn(self.answer_probes(ResourceType::STATEFUL_SET, json!({"updateRevision": "first"})));
        running
    }

    /// Runs upstream's disruption controller, as it does once it has listed the cluster.
    pub fn other_controllers(&self) -> Running {
        let budgets = ResourceType::namespaced("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
        let mut running = JoinSet::new();
        running.spawn(self.answer_probes(budgets, json!({"expectedPods": 0})));
        running
    }

    /// Our own controllers leave probes alone, so this plays that part of upstream's.
    fn answer_probes(&self, kind: ResourceType, status: Value) -> impl Future<Output = ()> + use<> {
        let server = self.server.clone();
        async move {
            let Ok(mut changes) = server.watch(WatchRequest::new(&kind, "kube-system")).await else {
                return;
            };
            loop {
                for probe in server.list(&kind).iter().filter(|one| one.name().ends_with("-probe")) {
                    let key = ObjectKey::new("kube-system", probe.name());
                    let _ = server
                        .handle(&Request::merge_patch(&kind, &key, &json!({"status": status})).on(Subresource::Status));
                }
                if changes.next().await.is_none() {
                    return;
                }
            }
        }
    }

    /// Takes upstream's Lease for `identity`, and keeps renewing it.
    pub fn lead(&self, identity: &str) -> Running {
        let server = self.server.clone();
        let lease = Survey::lease();
        let metadata = json!({"namespace": lease.namespace()});
        let spec = json!({"holderIdentity": identity, "leaseDurationSeconds": 15, "acquireTime": server.clock().now()});
        // It exists already if another has led.
        let _ = server.create(
            &ResourceType::LEASE,
            object(&ResourceType::LEASE, lease.name(), json!({"metadata": metadata})),
        );
        let renew = move || {
            let patch = json!({"spec": merged(spec.clone(), json!({"renewTime": server.clock().now()}))});
            let _ = server.handle(&Request::merge_patch(&ResourceType::LEASE, &lease, &patch));
        };
        renew();
        let mut running = JoinSet::new();
        running.spawn(async move {
            let mut ticks = interval(2 * SECOND);
            loop {
                ticks.tick().await;
                renew();
            }
        });
        running
    }

    /// Replaces the pod that shows upstream's flags on `node`.
    pub fn show_flags(&self, node: &str, controllers: &str) -> Result<()> {
        let key = ObjectKey::new("kube-system", format!("{UPSTREAM}-{node}"));
        let _ = self.server.handle(&Request::new(
            oarsman_core::Verb::Delete,
            &ResourceType::POD,
            &key,
            r#"{"gracePeriodSeconds":0}"#,
        ));
        self.server
            .create(&ResourceType::POD, upstream_pod(node, controllers))?;
        Ok(())
    }

    pub fn create(&self, workload: Value) -> Result<Value> {
        let workload = merged(workload, json!({"metadata": {"namespace": NAMESPACE}}));
        Ok(self.server.create(&resource_of(&workload), workload)?)
    }

    pub fn edit(&self, workload: &Value, spec: Value) -> Result<()> {
        let key = ObjectKey::new(NAMESPACE, workload.name());
        self.server.handle(&Request::merge_patch(
            &resource_of(workload),
            &key,
            &json!({"spec": spec}),
        ))?;
        Ok(())
    }

    pub fn write_status(&self, manager: &str, workload: &Value, status: Value) -> Result<()> {
        let key = ObjectKey::new(NAMESPACE, workload.name());
        let request = Request::merge_patch(&resource_of(workload), &key, &json!({"status": status}));
        self.server
            .as_manager(manager)
            .handle(&request.on(Subresource::Status))?;
        Ok(())
    }

    /// Runs a one-pod Job to its end. Returns who created its only pod, and how long that took.
    pub async fn run_job(&self, name: &str) -> Result<(String, Duration)> {
        self.create(named(job(json!({})), name))?;
        let prefix = format!("{name}-");
        let waited = self
            .until(&ResourceType::POD, || !self.creators(&prefix).is_empty())
            .await?;
        let key = ObjectKey::new(NAMESPACE, name);
        let is_complete = || {
            self.server
                .get(&ResourceType::JOB, &key)
                .is_some_and(|job| job.has("Complete"))
        };
        self.until(&ResourceType::JOB, is_complete).await?;
        let mut creators = self.creators(&prefix);
        ensure!(creators.len() == 1, "Job {name} got pods from {creators:?}");
        Ok((creators.remove(0), waited))
    }

    /// Who has created pods whose names begin with `prefix`, in order.
    pub fn creators(&self, prefix: &str) -> Vec<String> {
        let creations = self.creations.lock();
        let matching = creations.iter().filter(|(_, pod)| pod.starts_with(prefix));
        matching.map(|(user, _)| user.clone()).collect()
    }

    /// Looks after each change to `resource`, for up to a minute. Returns how long it took.
    pub async fn until(&self, resource: &ResourceType, holds: impl Fn() -> bool) -> Result<Duration> {
        let start = Instant::now();
        let mut changes = self.server.watch(WatchRequest::new(resource, "")).await?;
        while !holds() {
            timeout_at(start + 60 * SECOND, changes.next()).await?;
        }
        Ok(start.elapsed())
    }
}

/// As a kubelet mirrors it from kubeadm's manifest.
pub fn upstream_pod(node: &str, controllers: &str) -> Value {
    let container =
        json!({"name": UPSTREAM, "image": UPSTREAM, "command": [UPSTREAM, format!("--controllers={controllers}")]});
    let metadata = json!({"namespace": "kube-system", "labels": {"component": UPSTREAM}});
    let pod = json!({"metadata": metadata, "spec": {"nodeName": node, "containers": [container]}});
    object(&ResourceType::POD, &format!("{UPSTREAM}-{node}"), pod)
}
