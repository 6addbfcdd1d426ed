//! A scheduler and kubelet that run no containers, and report what a script says.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::future::{AbortHandle, abortable};
use futures::stream::FuturesUnordered;
use oarsman_core::cache::Cached;
use oarsman_core::object::{Decoder, Str};
use oarsman_core::pods::Pod;
use oarsman_core::{
    ApiClient, ApiError, Client, Clock, EventStream, ListOptions, Request, ResourceType, Subresource, Verb, WatchEvent,
    WatchEventKind, WatchRequest,
};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore};
use tokio::time::sleep;

use crate::json::text;
use crate::pod_state::Target;
use crate::resize::{self, Verdict};
use crate::{PodState, rules};

const NODE: &str = "scripted";
const IN_FLIGHT: usize = 16;
const RETRY: Duration = Duration::from_millis(200);

/// What becomes of a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate {
    /// It becomes ready and stays so.
    Ready,
    /// It runs and never becomes ready.
    Unready,
    /// It succeeds.
    Succeed,
    /// Its containers exit with this code. Unless its `restartPolicy` is `Never` they restart, again and again.
    Fail(i32),
    /// The kubelet refuses it.
    Reject,
    /// It stays Pending, since its image cannot be pulled.
    Pending,
    /// Its status is left to the test. The kubelet only stops it when it is deleted.
    Manual,
    /// It is ready while it runs, and is then evicted.
    Evict,
}

/// A pod's fate and its timing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PodScript {
    /// What becomes of it.
    pub fate: Fate,
    /// From creation until it starts, or is rejected.
    pub start: Duration,
    /// From its start until it becomes ready or ends.
    pub run: Duration,
    /// From its deletion until it has stopped.
    pub stop: Duration,
    /// How often its containers crash and restart first. Ignored if its `restartPolicy` is `Never`.
    pub crashes: u32,
    /// What becomes of a new size. The answer takes as long as `start`, and a restart as long as `run`.
    pub resize: Verdict,
}

impl From<Fate> for PodScript {
    /// Everything happens at once.
    fn from(fate: Fate) -> Self {
        Self {
            fate,
            start: Duration::ZERO,
            run: Duration::ZERO,
            stop: Duration::ZERO,
            crashes: 0,
            resize: Verdict::Applied,
        }
    }
}

/// Binds pods to the node that they are pinned to, or else to one that does not exist, and plays their lives through the API.
#[derive(Debug)]
pub struct Kubelet {
    client: Client,
    clock: Clock,
    namespace: String,
    binds_for_any_scheduler: bool,
    in_flight: Semaphore,
}

struct Life {
    news: Arc<News>,
    gone: AbortHandle,
    generation: i64,
}

/// What the watch has shown of a pod.
#[derive(Default)]
struct News {
    deleted: Notify,
    edited: Notify,
    /// Someone else may end it, as by an eviction, and no later report must bring it back to life.
    ended: AtomicBool,
}

impl Kubelet {
    /// A kubelet for the pods of every namespace.
    pub fn new(client: impl ApiClient, clock: Clock) -> Self {
        Self {
            client: Client::new(client),
            clock,
            namespace: String::new(),
            binds_for_any_scheduler: false,
            in_flight: Semaphore::new(IN_FLIGHT),
        }
    }

    /// Serves this namespace alone.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            ..self
        }
    }

    /// Binds the pods that name another scheduler too.
    pub fn for_any_scheduler(self) -> Self {
        Self {
            binds_for_any_scheduler: true,
            ..self
        }
    }

    /// Asks `script` once about each pod, given as JSON, and plays the answer. Never returns.
    ///
    /// A pod behind scheduling gates, or for another scheduler and without a node, is not started.
    pub async fn run(self, mut script: impl FnMut(&Value) -> PodScript + Send) {
        let mut lives = HashMap::<Str, Life>::new();
        let mut running = FuturesUnordered::new();
        let mut decoder = Decoder::default();
        let mut events = std::pin::pin!(self.events());
        loop {
            let event = tokio::select! {
                biased;
                Some(_) = running.next() => continue,
                Some(event) = events.next() => event,
            };
            let Ok(pod) = Pod::decode(&event.object, &mut decoder) else {
                continue;
            };
            let uid = &pod.meta.uid;
            let deleted = pod.meta.deleted.is_some();
            if event.kind == WatchEventKind::Deleted {
                if let Some(life) = lives.remove(uid) {
                    life.gone.abort();
                }
                continue;
            }
            let gated = pod.pending.as_ref().is_some_and(|pending| pending.gated);
            if !lives.contains_key(uid) && (deleted || !gated && !pod.is_terminal()) {
                let json = serde_json::from_slice(&event.object).unwrap_or_default();
                let news = Arc::<News>::default();
                let (life, gone) = abortable(self.live(Resident::new(&json, &pod, script(&json), news.clone())));
                running.push(life);
                lives.insert(
                    uid.clone(),
                    Life {
                        news,
                        gone,
                        generation: pod.meta.generation,
                    },
                );
            }
            if let Some(Life { news, generation, .. }) = lives.get_mut(uid) {
                news.ended.store(pod.is_terminal(), Ordering::Relaxed);
                if deleted {
                    news.deleted.notify_one();
                } else if std::mem::replace(generation, pod.meta.generation) != pod.meta.generation {
                    news.edited.notify_one();
                }
            }
        }
    }

    /// Every pod, then every change, through any number of broken watches.
    fn events(&self) -> impl futures::Stream<Item = WatchEvent> + Send {
        let watches = futures::stream::iter(0_u64..).then(move |attempt| async move {
            if attempt > 0 {
                sleep(RETRY).await;
            }
            futures::stream::iter(self.list_and_watch().await).flatten()
        });
        watches
            .flatten()
            .filter_map(|event| async { event.ok().filter(|event| event.kind != WatchEventKind::Bookmark) })
    }

    /// A watch without a version would do both, but a server on an older etcd lets that time out.
    async fn list_and_watch(&self) -> Result<EventStream, ApiError> {
        #[derive(serde::Deserialize)]
        struct List<'a> {
            metadata: Value,
            #[serde(borrow)]
            items: Vec<&'a RawValue>,
        }
        let body = self
            .client
            .send(Request::list(
                &ResourceType::POD,
                &self.namespace,
                ListOptions::default(),
            ))
            .await?;
        let List { metadata, items } = serde_json::from_slice(&body)?;
        let added = |item: &RawValue| {
            Ok(WatchEvent {
                kind: WatchEventKind::Added,
                object: body.slice_ref(item.get().as_bytes()),
            })
        };
        let existing: Vec<_> = items.into_iter().map(added).collect();
        let changes = WatchRequest::new(&ResourceType::POD, &self.namespace).since(text(&metadata, "/resourceVersion"));
        Ok(futures::stream::iter(existing)
            .chain(self.client.watch(changes).await?)
            .boxed())
    }

    async fn live(&self, mut pod: Resident) {
        let news = pod.news.clone();
        tokio::select! {
            biased;
            () = news.deleted.notified() => {}
            () = async { self.play(&mut pod).await; self.follow_size(&pod).await } => {}
        }
        let current = || self.send(Request::get(&ResourceType::POD, &pod.target.key));
        let running = |json: &[u8]| Pod::decode(json, &mut Decoder::default()).is_ok_and(|pod| !pod.is_terminal());
        if !pod.ended && !pod.script.stop.is_zero() {
            sleep(pod.script.stop).await;
        }
        // The test may have ended it by hand.
        if !pod.ended && current().await.is_some_and(|json| running(&json)) {
            self.report(&mut pod, PodState::Failed(143)).await;
        }
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.target.uid}});
        self.send(Request::new(
            Verb::Delete,
            &ResourceType::POD,
            &pod.target.key,
            options.to_string(),
        ))
        .await;
    }

    async fn play(&self, pod: &mut Resident) {
        let PodScript {
            fate,
            start,
            run,
            crashes,
            ..
        } = pod.script;
        match &pod.placement {
            Placement::Elsewhere(_) if !self.binds_for_any_scheduler => return,
            Placement::Unbound(node) | Placement::Elsewhere(node) => {
                let key = &pod.target.key;
                let uid = &pod.target.uid;
                let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": key.name(), "uid": uid}, "target": {"name": node}});
                self.send(Request::create(&ResourceType::POD, key, binding.to_string()).on(Subresource::Binding))
                    .await;
            }
            Placement::Bound => {}
        }
        if !start.is_zero() {
            sleep(start).await;
        }
        let (meanwhile, last) = match fate {
            Fate::Manual => return,
            Fate::Reject => return self.report(pod, PodState::Rejected).await,
            Fate::Pending => return self.report(pod, PodState::PullingImage).await,
            Fate::Unready => return self.report(pod, PodState::Unready).await,
            Fate::Fail(_) if pod.restarts => return self.crash(pod, u32::MAX).await,
            Fate::Ready => (PodState::Unready, PodState::Ready),
            Fate::Evict => (PodState::Ready, PodState::Evicted),
            Fate::Succeed => (PodState::Ready, PodState::Succeeded),
            Fate::Fail(code) => (PodState::Ready, PodState::Failed(code)),
        };
        if pod.restarts {
            self.crash(pod, crashes).await;
        }
        if !run.is_zero() {
            self.report(pod, meanwhile).await;
            sleep(run).await;
        }
        self.report(pod, last).await;
    }

    /// Never returns.
    async fn follow_size(&self, pod: &Resident) {
        let PodScript { start, run, resize, .. } = pod.script;
        loop {
            pod.news.edited.notified().await;
            sleep(start).await;
            let answer = |json: &mut Value| resize::answer(json, resize, self.clock.now());
            if self.edit_status(pod, answer).await == Some(true) {
                sleep(run).await;
                self.edit_status(pod, |json| resize::set_ready(json, "True", self.clock.now()))
                    .await;
            }
        }
    }

    /// `None` if the pod has ended or gone.
    async fn edit_status<T>(&self, pod: &Resident, edit: impl Fn(&mut Value) -> T) -> Option<T> {
        let key = &pod.target.key;
        loop {
            let mut json: Value =
                serde_json::from_slice(&self.send(Request::get(&ResourceType::POD, key)).await?).ok()?;
            if json["metadata"]["uid"] != pod.target.uid || rules::is_terminal(&json) {
                return None;
            }
            let result = edit(&mut json);
            let patch =
                json!({"metadata": {"resourceVersion": json["metadata"]["resourceVersion"]}, "status": json["status"]});
            let request = Request::merge_patch(&ResourceType::POD, key, &patch).on(Subresource::Status);
            if self.send(request).await.is_some() {
                return Some(result);
            }
            sleep(RETRY).await;
        }
    }

    async fn crash(&self, pod: &mut Resident, times: u32) {
        let mut back_off = Duration::from_secs(10);
        for restarts in 0..times {
            self.report(pod, PodState::Restarted(restarts)).await;
            sleep(pod.script.run.saturating_add(back_off)).await;
            back_off = (back_off * 2).min(Duration::from_secs(300));
        }
        pod.target.restarts = times;
    }

    async fn report(&self, pod: &mut Resident, state: PodState) {
        pod.ended = pod.news.ended.load(Ordering::Relaxed);
        if !pod.ended {
            self.send(pod.target.report(state, self.clock.now())).await;
            pod.ended = state.is_terminal();
        }
    }

    /// Outlasts an outage. A refusal means that the pod has moved on.
    async fn send(&self, request: Request) -> Option<bytes::Bytes> {
        let _slot = self.in_flight.acquire().await;
        loop {
            match self.client.send(request.clone()).await {
                Err(error) if error.is_outage() || matches!(error, ApiError::Throttled(_)) => sleep(RETRY).await,
                other => return other.ok(),
            }
        }
    }
}

struct Resident {
    target: Target,
    script: PodScript,
    placement: Placement,
    restarts: bool,
    ended: bool,
    news: Arc<News>,
}

enum Placement {
    Bound,
    /// With the node that it gets.
    Unbound(Str),
    /// Likewise, if it names another scheduler.
    Elsewhere(Str),
}

impl Resident {
    fn new(json: &Value, pod: &Pod, script: PodScript, news: Arc<News>) -> Self {
        let node = pod.pinned_node.clone().unwrap_or(NODE.into());
        let placement = match (&pod.node, text(json, "/spec/schedulerName")) {
            (Some(_), _) => Placement::Bound,
            (None, "default-scheduler") => Placement::Unbound(node),
            (None, _) => Placement::Elsewhere(node),
        };
        let restarts = text(json, "/spec/restartPolicy") != "Never";
        Self {
            target: Target::of(json),
            script,
            placement,
            restarts,
            ended: pod.is_terminal(),
            news,
        }
    }
}

#[cfg(test)]
mod tests {
    use oarsman_core::ObjectKey;

    use super::*;
    use crate::FakeServer;

    #[tokio::test(start_paused = true)]
    async fn a_pod_that_was_evicted_before_it_started_stays_failed() {
        let server = FakeServer::new();
        let spec = json!({"nodeName": NODE, "containers": [{"name": "main", "image": "i"}]});
        let pod = json!({"metadata": {"namespace": "a", "name": "p"}, "spec": spec});
        let pod = server.create(&ResourceType::POD, pod).unwrap();
        let script = |_: &Value| PodScript {
            start: Duration::from_secs(2),
            ..Fate::Ready.into()
        };
        tokio::spawn(Kubelet::new(server.clone(), server.clock()).run(script));
        sleep(Duration::from_secs(1)).await;
        server
            .send(PodState::Evicted.request(&pod, server.clock().now()))
            .await
            .unwrap();
        sleep(Duration::from_secs(5)).await;
        assert_eq!(
            server.get(&ResourceType::POD, &ObjectKey::new("a", "p")).unwrap()["status"]["phase"],
            "Failed"
        );
    }
}
