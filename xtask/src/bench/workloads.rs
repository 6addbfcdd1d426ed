//! What is measured.

pub mod applications;

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use oarsman_backend_fake::{Fate, Kubelet, PodState};
use oarsman_core::object::Time;
use oarsman_core::{
    ApiClient, Client, Clock, ObjectKey, Propagation, Request, ResourceType, WatchEventKind, WatchRequest,
};
use oarsman_scenarios::Object;
use oarsman_scenarios::objects::{self, merged, named, resource_of};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::server_load;
use super::subject::{Audit, Binaries, Limit, Sample, Setup, Subject, Who};
use crate::cluster::Cluster;

pub const FAST: Limit = Limit(5000, 5000);
const SLOW: Limit = Limit(20, 30);
/// Time enough for a standby to start.
pub const STANDING_BY: Duration = Duration::from_secs(8);

pub struct Workload {
    pub name: &'static str,
    pub pods: u32,
    limit: Limit,
    shape: Shape,
}

enum Shape {
    /// From the pod's success to `Complete`; the median of this many Jobs.
    Latency(u32),
    /// From creating these until all are complete or ready.
    Run(fn() -> Vec<Value>),
    /// From starting the controller, with these settled, until it creates a pod for a new set.
    Takeover(fn() -> Vec<Value>),
    /// From SIGTERM to the leader, with these settled, until its standby creates a pod for a new set.
    Failover(fn() -> Vec<Value>),
    /// From changing the template of these settled Deployments until all have rolled out.
    Rollout(fn() -> Vec<Value>),
    /// From a slot that this many CronJobs share until the last has its Job.
    Slot(u32),
}

pub const WORKLOADS: [Workload; 14] = [
    Workload {
        name: "One-pod Job, pod succeeded to Complete",
        pods: 3,
        limit: FAST,
        shape: Shape::Latency(3),
    },
    run("Job in waves, 200 by 10", 200, FAST, || {
        vec![job("w", json!({"completions": 200, "parallelism": 10}))]
    }),
    run("Indexed Job, 2,000 by 100", 2000, FAST, || vec![indexed_job(2000, 100)]),
    run("500 one-pod Jobs", 500, FAST, || many(500, |name| job(name, json!({})))),
    run("100 one-pod Jobs at 20 requests/s", 100, SLOW, || {
        many(100, |name| job(name, json!({})))
    }),
    run("100 ReplicaSets of 20", 2000, FAST, || {
        many(100, |name| replica_set(name, 20))
    }),
    run("One ReplicaSet of 200 at 20 requests/s", 200, SLOW, || {
        vec![replica_set("w", 200)]
    }),
    run("OrderedReady StatefulSet of 200", 200, FAST, || {
        vec![merged(objects::stateful_set(200, json!({})), everyday("w"))]
    }),
    Workload {
        name: "Deployment of 100, rolled one pod at a time",
        pods: 100,
        limit: FAST,
        shape: Shape::Rollout(|| vec![deployment("w", 100, objects::rolling(1, 0))]),
    },
    Workload {
        name: "200 Deployments of 5, rolled at once",
        pods: 1000,
        limit: FAST,
        shape: Shape::Rollout(|| many(200, |name| deployment(name, 5, json!({})))),
    },
    Workload {
        name: "500 CronJobs due at once, until the last Job",
        pods: 500,
        limit: FAST,
        shape: Shape::Slot(500),
    },
    Workload {
        name: "Taking over 10,000 settled pods",
        pods: 10_000,
        limit: FAST,
        shape: Shape::Takeover(|| many(100, |name| replica_set(name, 100))),
    },
    Workload {
        name: "SIGTERM to the standby's first pod, at 10,000 pods",
        pods: 10_000,
        limit: FAST,
        shape: Shape::Failover(|| many(100, |name| replica_set(name, 100))),
    },
    Workload {
        name: "Empty cluster",
        pods: 0,
        limit: FAST,
        shape: Shape::Takeover(Vec::new),
    },
];

const fn run(name: &'static str, pods: u32, limit: Limit, objects: fn() -> Vec<Value>) -> Workload {
    Workload {
        name,
        pods,
        limit,
        shape: Shape::Run(objects),
    }
}

pub fn many(count: u32, object: fn(&str) -> Value) -> Vec<Value> {
    (0..count).map(|number| object(&format!("w{number}"))).collect()
}

/// A template that makes pods of about 4 KB as served.
pub fn everyday(app: &str) -> Value {
    let env: Vec<_> = (0..10)
        .map(|n| json!({"name": format!("SETTING_NUMBER_{n}"), "value": format!("service-{n}.team.svc.cluster.local")}))
        .collect();
    let container = json!({
        "name": "main", "image": "registry.example.com/team/service:1.2.3", "args": ["--config=/etc/service/config.yaml"], "env": env,
        "ports": [{"name": "http", "containerPort": 8080}], "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
    });
    let labels = json!({"app": app, "app.kubernetes.io/part-of": "benchmark", "app.kubernetes.io/version": "1.2.3"});
    json!({"spec": {"template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}}})
}

pub fn job(name: &str, spec: Value) -> Value {
    named(merged(objects::job(spec), everyday(name)), name)
}

pub fn indexed_job(completions: u32, parallelism: u32) -> Value {
    job(
        "w",
        json!({"completionMode": "Indexed", "completions": completions, "parallelism": parallelism}),
    )
}

pub fn replica_set(name: &str, replicas: u32) -> Value {
    named(
        merged(
            objects::replica_set(replicas, json!({"selector": {"matchLabels": {"app": name}}})),
            everyday(name),
        ),
        name,
    )
}

pub fn deployment(name: &str, replicas: u32, spec: Value) -> Value {
    merged(replica_set(name, replicas), json!({"kind": "Deployment", "spec": spec}))
}

impl Workload {
    fn setup(&self) -> Setup {
        match self.shape {
            Shape::Rollout(_) | Shape::Slot(_) => Setup {
                controllers: "job,statefulset,replicaset,deployment,cronjob",
                ..self.limit.into()
            },
            Shape::Failover(_) => Setup {
                leader_elect: true,
                ..self.limit.into()
            },
            _ => self.limit.into(),
        }
    }

    pub async fn prepare(&self, cluster: &Cluster, binaries: &Binaries) -> Result<()> {
        let client = Client::new(cluster.admin.clone());
        create(
            &client,
            "",
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "canary"}}),
        )
        .await?;
        if let Shape::Takeover(objects) | Shape::Failover(objects) | Shape::Rollout(objects) = self.shape {
            let alone = Setup {
                leader_elect: false,
                ..self.setup()
            };
            let _running = (
                Subject::start(binaries, Who::Oarsman, &cluster.kubeconfig, alone)?,
                kubelet(&client, Clock::system()),
            );
            run_to_end(&client, objects()).await?;
        }
        Ok(())
    }

    pub async fn measure(&self, cluster: &Cluster, binaries: &Binaries, who: Who) -> Result<Sample> {
        let client = Client::new(cluster.admin.clone());
        let audit = Audit::from_now(&cluster.folder);
        let start = || Subject::start(binaries, who, &cluster.folder.join("measured.kubeconfig"), self.setup());
        let starting = server_load::during(cluster, until_first_action(&client, "canary", start));
        let ((mut subject, first_action), busy_at_start) = starting.await?;
        let mut cpu_before = Duration::ZERO;
        let mut slot = Time::default();
        if let Shape::Slot(count) = self.shape {
            slot = applications::schedule(&client, many(count, |name| job(name, json!({})))).await?;
        }
        if !matches!(self.shape, Shape::Takeover(_) | Shape::Failover(_)) {
            // Start-up is over, and the request budget full again.
            sleep(Duration::from_secs(1)).await;
            cpu_before = subject.cpu()?;
        }
        let (wall, server_busy) = match self.shape {
            Shape::Takeover(_) => (first_action, busy_at_start),
            Shape::Failover(_) => {
                let leader = std::mem::replace(&mut subject, start()?);
                sleep(STANDING_BY).await;
                server_load::during(cluster, fail_over(&client, &leader)).await?
            }
            Shape::Rollout(objects) => {
                let _kubelet = kubelet(&client, Clock::system());
                server_load::during(cluster, applications::roll(&client, &objects())).await?
            }
            Shape::Slot(count) => {
                let _kubelet = kubelet(&client, Clock::system());
                applications::lateness(cluster, slot, count as usize).await?
            }
            Shape::Latency(jobs) => latency(cluster, jobs).await?,
            Shape::Run(objects) => {
                let _kubelet = kubelet(&client, Clock::system());
                server_load::during(cluster, run_to_end(&client, objects())).await?
            }
        };
        let writes = audit.finish().await?;
        Ok(Sample {
            wall,
            server_busy,
            cpu: subject.cpu()? - cpu_before,
            peak_kib: subject.peak_kib()?,
            writes,
        })
    }
}

/// Finishes the pods of the namespace `default` at once, until dropped.
pub fn kubelet(client: &Client, clock: Clock) -> JoinSet<()> {
    let script = |pod: &Value| {
        if pod["spec"]["restartPolicy"] == "Never" {
            Fate::Succeed
        } else {
            Fate::Ready
        }
        .into()
    };
    JoinSet::from_iter([Kubelet::new(client.clone(), clock).namespace("default").run(script)])
}

pub async fn create(client: &Client, namespace: &str, object: &Value) -> Result<Value> {
    Ok(client
        .call(Request::create(
            &resource_of(object),
            &ObjectKey::new(namespace, object.name()),
            object.to_string(),
        ))
        .await?)
}

/// The first object to change after `version` for which `wanted` holds.
pub async fn next(
    client: &Client,
    resource: &ResourceType,
    namespace: &str,
    version: &str,
    mut wanted: impl FnMut(&Value) -> bool,
) -> Result<Value> {
    let mut version = version.to_owned();
    let wait = async {
        loop {
            let mut events = client
                .watch(WatchRequest::new(resource, namespace).since(&version))
                .await?;
            while let Some(event) = events.try_next().await? {
                let object: Value = serde_json::from_slice(&event.object)?;
                version = object.text("/metadata/resourceVersion").to_owned();
                if event.kind != WatchEventKind::Bookmark && wanted(&object) {
                    return Ok(object);
                }
            }
        }
    };
    timeout(Duration::from_secs(1200), wait)
        .await
        .context("the workload did not finish")?
}

/// Creates a one-pod set, calls `start`, and measures the time until the pod appears.
pub async fn until_first_action<T>(
    client: &Client,
    namespace: &str,
    start: impl FnOnce() -> Result<T>,
) -> Result<(T, Duration)> {
    let set = create(client, namespace, &replica_set("canary", 1)).await?;
    let started = Instant::now();
    let subject = start()?;
    let is_ours = |pod: &Value| pod.controller().is_some_and(|owner| owner["uid"] == set.uid());
    next(
        client,
        &ResourceType::POD,
        namespace,
        set.text("/metadata/resourceVersion"),
        is_ours,
    )
    .await?;
    let elapsed = started.elapsed();
    client
        .send(Request::delete(
            &ResourceType::REPLICA_SET,
            &ObjectKey::new(namespace, "canary"),
            set.uid(),
            Propagation::Background,
        ))
        .await?;
    Ok((subject, elapsed))
}

/// From SIGTERM to `leader` until its standby creates a pod for a new set.
pub async fn fail_over(client: &Client, leader: &Subject) -> Result<Duration> {
    let signalled = Instant::now();
    leader.terminate()?;
    until_first_action(client, "canary", || Ok(())).await?;
    Ok(signalled.elapsed())
}

pub async fn version_of(client: &Client, resource: &ResourceType) -> Result<String> {
    let options = oarsman_core::ListOptions::default();
    let list: Value = client.call(Request::list(resource, "default", options)).await?;
    Ok(list.text("/metadata/resourceVersion").into())
}

pub async fn run_to_end(client: &Client, objects: Vec<Value>) -> Result<Duration> {
    let Some(resource) = objects.first().map(resource_of) else {
        return Ok(Duration::ZERO);
    };
    let version = version_of(client, &resource).await?;
    let started = Instant::now();
    let mut done = HashSet::new();
    let all_done = |object: &Value| {
        let ready = object["spec"]["replicas"] == object.count("readyReplicas");
        let is_on_every_node =
            object.count("numberReady") > 0 && object.count("numberReady") == object.count("desiredNumberScheduled");
        if ready || is_on_every_node || object.has("Complete") {
            done.insert(object.name().to_owned());
        }
        done.len() == objects.len()
    };
    let creates = stream::iter(&objects)
        .map(|object| create(client, "default", object))
        .buffer_unordered(8)
        .try_collect::<Vec<_>>();
    tokio::try_join!(biased; next(client, &resource, "default", &version, all_done), creates)?;
    Ok(started.elapsed())
}

/// The median time, and how busy the server was during it.
async fn latency(cluster: &Cluster, jobs: u32) -> Result<(Duration, f64)> {
    let client = &Client::new(cluster.admin.clone());
    let mut times = Vec::new();
    for job in many(jobs, |name| job(name, json!({}))) {
        let created = create(client, "default", &job).await?;
        let version = created.text("/metadata/resourceVersion");
        let pod = next(client, &ResourceType::POD, "default", version, |pod| {
            pod["metadata"]["labels"]["app"] == job.name()
        })
        .await?;
        // The pod runs for a while, so that no batching window is still open.
        sleep(Duration::from_millis(1500)).await;
        let complete = next(client, &ResourceType::JOB, "default", version, |one| {
            one.name() == job.name() && one.has("Complete")
        });
        let succeed = async {
            Ok(client
                .send(PodState::Succeeded.request(&pod, Clock::system().now()))
                .await?)
        };
        let timed = async {
            let started = Instant::now();
            tokio::try_join!(biased; complete, succeed)?;
            Ok(started.elapsed())
        };
        times.push(server_load::during(cluster, timed).await?);
    }
    times.sort_by_key(|(time, _)| *time);
    Ok(times[times.len() / 2])
}
