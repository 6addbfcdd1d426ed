//! One scenario's namespace: acting in it, and waiting for what should follow.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::StreamExt;
use futures::future::try_join_all;
use oarsman_backend_fake::{Exchange, Fate, Fault, FaultHandle, Faults, Kubelet, PodScript, PodState};
use oarsman_core::{
    ApiClient, ApiError, Client, Clock, ObjectKey, Propagation, Request, ResourceType, Subresource, Verb,
    WatchEventKind, WatchRequest,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use crate::objects::resource_of;
use crate::{Launch, Object, Process, Program, Stage, View};

/// Generous, since it only bounds how long a failing scenario takes.
const PATIENCE: u64 = 60;
const WATCHED: [ResourceType; 11] = [
    ResourceType::DAEMON_SET,
    ResourceType::DEPLOYMENT,
    ResourceType::CRON_JOB,
    ResourceType::POD,
    ResourceType::JOB,
    ResourceType::STATEFUL_SET,
    ResourceType::REPLICA_SET,
    ResourceType::CONTROLLER_REVISION,
    ResourceType::PERSISTENT_VOLUME_CLAIM,
    ResourceType::RESOURCE_QUOTA,
    ResourceType::EVENT,
];

type Script = Box<dyn FnMut(&Value) -> PodScript + Send>;

pub struct World<'a> {
    pub client: Client,
    pub clock: Clock,
    /// Between the controllers and the server.
    pub faults: Faults,
    pub namespace: String,
    stage: &'a dyn Stage,
    view: RefCell<View>,
    /// The last version seen of each kind.
    versions: RefCell<HashMap<String, u64>>,
    changed: Notify,
    script: Arc<Mutex<Script>>,
    processes: RefCell<Vec<Box<dyn Process>>>,
    launched: Cell<bool>,
    expects_refused_status: Cell<bool>,
}

impl<'a> World<'a> {
    pub async fn new(stage: &'a dyn Stage, namespace: &str) -> Result<Self> {
        let world = Self {
            client: stage.client(),
            clock: stage.clock(),
            faults: Faults::new(),
            namespace: namespace.into(),
            stage,
            view: RefCell::default(),
            versions: RefCell::default(),
            changed: Notify::new(),
            script: Arc::new(Mutex::new(Box::new(|_| Fate::Manual.into()))),
            processes: RefCell::default(),
            launched: Cell::new(false),
            expects_refused_status: Cell::new(false),
        };
        world
            .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}))
            .await?;
        Ok(world)
    }

    /// Runs `body` while the watches and the kubelet run.
    pub async fn alongside<T>(&self, body: impl Future<Output = Result<T>>) -> Result<T> {
        let script = self.script.clone();
        let kubelet = Kubelet::new(self.client.clone(), self.clock)
            .namespace(&self.namespace)
            .run(move |pod| script.lock()(pod));
        tokio::select! {
            biased;
            result = try_join_all(WATCHED.map(|resource| self.mirror(resource))) => Err(result.err().unwrap_or(anyhow!("the watches ended"))),
            () = kubelet => bail!("the kubelet ended"),
            result = body => result.map_err(|error| anyhow!("{error:#}\n{}", self.view.borrow())),
        }
    }

    async fn mirror(&self, resource: ResourceType) -> Result<()> {
        let kind = resource.kind().to_owned();
        // The namespace is empty, and "0" would not show a change that is undone before the watch opens.
        let list: Value = self
            .client
            .call(Request::list(
                &resource,
                &self.namespace,
                oarsman_core::ListOptions::default(),
            ))
            .await?;
        let mut version = list.text("/metadata/resourceVersion").to_owned();
        self.versions.borrow_mut().insert(kind.clone(), version.parse()?);
        self.changed.notify_waiters();
        loop {
            let Ok(mut events) = self
                .client
                .watch(WatchRequest::new(&resource, &self.namespace).since(&version))
                .await
            else {
                sleep(Duration::from_millis(200)).await;
                continue;
            };
            while let Some(event) = events.next().await {
                let event = match event {
                    Err(error @ ApiError::Expired(_)) => {
                        return Err(error).context("the scenario's own watch fell behind");
                    }
                    Err(_) => break,
                    Ok(event) => event,
                };
                let object: Value = serde_json::from_slice(&event.object)?;
                version = object.text("/metadata/resourceVersion").to_owned();
                self.versions.borrow_mut().insert(kind.clone(), version.parse()?);
                let view = &mut *self.view.borrow_mut();
                let id = (kind.clone(), object.name().to_owned());
                match event.kind {
                    WatchEventKind::Bookmark => continue,
                    WatchEventKind::Deleted => view.objects.remove(&id),
                    _ => view.objects.insert(id, object.clone()),
                };
                match kind.as_str() {
                    "Pod" => view.pod_history.push(object),
                    _ if object.name() == "w" => view.history.push(object),
                    "ReplicaSet" => view.set_history.push(object),
                    _ => {}
                }
                self.changed.notify_waiters();
            }
        }
    }

    pub async fn launch(&self, program: Program) -> Result<()> {
        let process = self
            .stage
            .launch(Launch {
                program,
                namespace: self.namespace.clone(),
                faults: self.faults.clone(),
            })
            .await?;
        self.processes.borrow_mut().push(process);
        self.launched.set(true);
        Ok(())
    }

    /// Kills every controller.
    pub fn kill(&self) {
        self.processes.borrow_mut().clear();
    }

    /// Kills the one that was launched last.
    pub fn kill_newest(&self) {
        self.processes.borrow_mut().pop();
    }

    pub async fn restart(&self) -> Result<()> {
        self.kill();
        self.launch(Program::Subject).await
    }

    /// For scenarios that run their own controllers, or none.
    pub fn launch_nothing(&self) {
        self.launched.set(true);
    }

    /// Decides the fate of the pods that appear from now on.
    pub fn kubelet<S: Into<PodScript>>(&self, mut script: impl FnMut(&Value) -> S + Send + 'static) {
        *self.script.lock() = Box::new(move |pod| script(pod).into());
    }

    /// From now on a deleted pod keeps running until `finish_stopping`.
    pub fn slow_stopping(&self, fate: Fate) {
        let mut script = PodScript::from(fate);
        script.stop = Duration::from_secs(3600);
        self.kubelet(move |_| script);
    }

    pub fn key(&self, object: &Value) -> ObjectKey {
        ObjectKey::new(
            if resource_of(object).is_namespaced() {
                &*self.namespace
            } else {
                ""
            },
            object.name(),
        )
    }

    /// Sends a request, and waits until the view shows its result.
    pub async fn send(&self, request: Request) -> Result<Value> {
        let kind = request.resource.kind().to_owned();
        let shown = WATCHED.contains(&request.resource) && request.verb != Verb::Delete;
        self.until("the watches are open", |_| {
            !shown || self.versions.borrow().len() == WATCHED.len()
        })
        .await?;
        let what = format!("{:?} {kind} {}", request.verb, request.key.name());
        let reply: Value = self.client.call(request).await.context(what)?;
        let version = reply.text("/metadata/resourceVersion").parse().unwrap_or(0);
        self.until("our own write is seen", |_| {
            !shown || self.versions.borrow()[&kind] >= version
        })
        .await?;
        Ok(reply)
    }

    pub async fn create(&self, object: Value) -> Result<Value> {
        self.send(Request::create(
            &resource_of(&object),
            &self.key(&object),
            object.to_string(),
        ))
        .await
    }

    /// Creates the workload, and starts the subject unless something has been started.
    pub async fn start(&self, workload: Value) -> Result<Value> {
        if !self.launched.get() {
            self.restart().await?;
        }
        self.create(workload).await
    }

    pub async fn patch(&self, object: &Value, patch: Value) -> Result<Value> {
        self.send(Request::merge_patch(&resource_of(object), &self.key(object), &patch))
            .await
    }

    pub async fn patch_status(&self, object: &Value, status: Value) -> Result<Value> {
        self.send(
            Request::merge_patch(&resource_of(object), &self.key(object), &json!({"status": status}))
                .on(Subresource::Status),
        )
        .await
    }

    pub async fn annotate_namespace(&self, annotations: Value) -> Result<Value> {
        let namespace = crate::objects::object(&ResourceType::NAMESPACE, &self.namespace, json!({}));
        self.patch(&namespace, json!({"metadata": {"annotations": annotations}}))
            .await
    }

    /// Changes the spec of the workload under test.
    pub async fn edit(&self, spec: Value) -> Result<Value> {
        self.patch(&self.read(|view| view.w().clone()), json!({"spec": spec}))
            .await
    }

    /// Scales the workload under test through `/scale`.
    pub async fn scale(&self, replicas: u32) -> Result<Value> {
        let workload = self.read(|view| view.w().clone());
        let patch = json!({"spec": {"replicas": replicas}});
        self.send(Request::merge_patch(&resource_of(&workload), &self.key(&workload), &patch).on(Subresource::Scale))
            .await
    }

    pub async fn delete(&self, object: &Value) -> Result<()> {
        self.delete_with(object, Propagation::Background).await
    }

    pub async fn delete_with(&self, object: &Value, propagation: Propagation) -> Result<()> {
        let resource = resource_of(object);
        self.send(Request::delete(&resource, &self.key(object), object.uid(), propagation))
            .await?;
        let seen = |now: &Value| now.uid() != object.uid() || now.is_deleted();
        self.until("our own delete is seen", |view| {
            seen(view.get(resource.kind(), object.name()))
        })
        .await
    }

    /// Reports a pod's state, as its kubelet would.
    pub async fn report(&self, pod: &Value, state: PodState) -> Result<()> {
        self.send(state.request(pod, self.clock.now())).await.map(drop)
    }

    pub async fn report_all(&self, pods: &[Value], state: PodState) -> Result<()> {
        let reports = futures::stream::iter(pods)
            .map(|pod| self.report(pod, state))
            .buffered(16);
        reports.collect::<Vec<_>>().await.into_iter().collect()
    }

    /// Ends a deleted pod in `state`, and lets it go.
    pub async fn finish_stopping(&self, pod: &Value, state: PodState) -> Result<()> {
        self.report(pod, state).await?;
        match self
            .client
            .send(Request::new(
                Verb::Delete,
                &ResourceType::POD,
                &self.key(pod),
                r#"{"gracePeriodSeconds":0}"#,
            ))
            .await
        {
            Ok(_) | Err(ApiError::NotFound(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Makes up the nodes `<namespace>-0` and so on, of the group that is named after the namespace.
    pub async fn add_nodes(&self, count: usize) -> Result<Vec<Value>> {
        let mut nodes = Vec::new();
        for number in 0..count {
            let node = self
                .create(crate::objects::node(
                    &format!("{}-{number}", self.namespace),
                    &self.namespace,
                ))
                .await?;
            // Admission has tainted it as not ready.
            nodes.push(self.patch(&node, json!({"spec": {"taints": null}})).await?);
        }
        Ok(nodes)
    }

    /// Sets the namespace's limit on pods, and waits until it bites.
    pub async fn limit_pods(&self, pods: u32) -> Result<()> {
        let quota = crate::objects::quota(pods);
        let limit = pods.to_string();
        if self.read(|view| view.get("ResourceQuota", "q").is_null()) {
            self.create(quota).await?
        } else {
            self.patch(&quota, quota.clone()).await?
        };
        let counted = |status: &Value| status["hard"]["pods"] == limit && !status["used"]["pods"].is_null();
        self.until("the quota is in force", |view| {
            counted(&view.get("ResourceQuota", "q")["status"])
        })
        .await
    }

    /// Refuses the controllers' requests for which `matches` holds.
    pub fn refuse(&self, matches: impl Fn(&Request) -> bool + Send + 'static) -> FaultHandle {
        self.faults.inject(move |request| {
            matches(request).then(|| Fault::Refuse(ApiError::new(403, "Forbidden", "denied by policy")))
        })
    }

    pub fn refuse_pod_patches(&self) -> FaultHandle {
        self.refuse(|request| request.resource == ResourceType::POD && matches!(request.verb, Verb::Patch(_)))
    }

    /// The controllers' writes to one resource so far.
    pub fn writes(&self, resource: &ResourceType) -> Vec<Exchange> {
        self.faults
            .log()
            .into_iter()
            .filter(|one| one.request.is_write() && one.request.resource == *resource)
            .collect()
    }

    pub fn kube_client(&self) -> kube::Client {
        self.stage.kube_client()
    }

    pub fn read<T>(&self, look: impl FnOnce(&View) -> T) -> T {
        look(&self.view.borrow())
    }

    pub async fn until(&self, what: &str, holds: impl Fn(&View) -> bool) -> Result<()> {
        self.within(PATIENCE, what, holds).await
    }

    pub async fn within(&self, seconds: u64, what: &str, holds: impl Fn(&View) -> bool) -> Result<()> {
        ensure!(self.comes_true(seconds, holds).await, "timed out: {what}");
        Ok(())
    }

    /// Fails if `holds` is false at any time in the next `seconds`.
    pub async fn stays(&self, seconds: u64, what: &str, holds: impl Fn(&View) -> bool) -> Result<()> {
        ensure!(
            !self.comes_true(seconds, |view| !holds(view)).await,
            "did not hold: {what}"
        );
        Ok(())
    }

    async fn comes_true(&self, seconds: u64, holds: impl Fn(&View) -> bool) -> bool {
        let deadline = Instant::now() + Duration::from_secs(seconds);
        loop {
            let changed = self.changed.notified();
            let activity = self.faults.activity();
            if self.read(&holds) {
                return true;
            }
            tokio::select! {
                biased;
                () = sleep_until(deadline) => return self.read(&holds),
                () = changed => {}
                () = activity => {}
            }
        }
    }

    /// Waits until these fields of the workload's status have these values. An omitted counter is 0.
    pub async fn status(&self, expected: Value) -> Result<()> {
        let fields = expected.as_object().context("not an object")?;
        let same = |actual: &Value, expected: &Value| actual == expected || actual.is_null() && *expected == 0;
        self.until(&format!("status {expected}"), |view| {
            fields
                .iter()
                .all(|(field, value)| same(&view.w()["status"][field], value))
        })
        .await
    }

    /// Waits for a true condition, and returns its message.
    pub async fn condition(&self, kind: &str, reason: &str) -> Result<String> {
        let message = |view: &View| {
            view.w()
                .condition(kind)
                .filter(|one| one["reason"] == reason)
                .map(|one| one.text("/message").to_owned())
        };
        self.until(&format!("condition {kind} with reason {reason}"), |view| {
            message(view).is_some()
        })
        .await?;
        Ok(self.read(message).unwrap_or_default())
    }

    /// Waits until exactly `count` pods are active, and returns them by name.
    pub async fn active(&self, count: usize) -> Result<Vec<Value>> {
        self.until(&format!("{count} active pods"), |view| view.active().count() == count)
            .await?;
        Ok(self.read(|view| view.active().cloned().collect()))
    }

    /// Waits for the active pod of this name.
    pub async fn pod(&self, name: &str) -> Result<Value> {
        self.until(&format!("pod {name}"), |view| {
            !view.pod(name).is_null() && view.pod(name).is_active()
        })
        .await?;
        Ok(self.read(|view| view.pod(name).clone()))
    }

    /// Waits for an event whose message contains `words`, in any case.
    pub async fn event(&self, reason: &str, words: &str) -> Result<()> {
        let matches = |event: &Value| {
            event["reason"] == reason && event.text("/message").to_lowercase().contains(&words.to_lowercase())
        };
        self.until(&format!("event {reason}: {words}"), |view| {
            view.all("Event").any(matches)
        })
        .await
    }

    pub async fn no_finalizers(&self) -> Result<()> {
        self.until("no pod holds the finalizer", |view| {
            !view.pods().any(Object::is_tracked)
        })
        .await
    }

    /// The newest process's metrics.
    pub async fn metrics(&self) -> Result<String> {
        let process = self.processes.borrow_mut().pop().context("nothing is running")?;
        let text = process.metrics().await;
        self.processes.borrow_mut().push(process);
        text
    }

    /// Waits until the newest process has a sample of `name` with this value. A sync is counted once it has ended.
    pub async fn metric(&self, name: &str, value: u32) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(5);
        let mut scrapes = tokio::time::interval(Duration::from_millis(50));
        let family = name.split('{').next().unwrap_or_default();
        loop {
            scrapes.tick().await;
            let text = self.metrics().await?;
            let samples: Vec<_> = text.lines().filter(|line| line.starts_with(family)).collect();
            if samples.contains(&format!("{name} {value}").as_str()) {
                return Ok(());
            }
            ensure!(Instant::now() < deadline, "metric {name} is not {value}: {samples:?}");
        }
    }

    /// For scenarios about servers that refuse a valid status. Any other fails on such a refusal.
    pub fn expect_refused_status(&self) {
        self.expects_refused_status.set(true);
    }

    pub(crate) fn check_status_writes(&self) -> Result<()> {
        if self.expects_refused_status.get() {
            return Ok(());
        }
        let refused = |one: Exchange| {
            one.error.filter(|error| {
                matches!(error, ApiError::Invalid(_)) && one.request.subresource == Some(Subresource::Status)
            })
        };
        self.faults
            .log()
            .into_iter()
            .find_map(refused)
            .map_or(Ok(()), |error| Err(anyhow!("a status write was refused: {error}")))
    }
}
