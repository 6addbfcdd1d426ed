//! A cluster of settled ReplicaSets that makes up its lists and events, so that it needs 16 bytes for a pod.
//!
//! Of writes it takes only those to a set's status. Every other kind of object is an empty fake server's.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::{StreamExt, stream};
use oarsman_backend_fake::FakeServer;
use oarsman_core::{
    ApiClient, ApiError, BoxFuture, EventStream, ListOptions, Request, ResourceType, Verb, WatchEvent, WatchEventKind,
    WatchRequest,
};
use oarsman_scenarios::objects::merged;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout};

use super::objects::{PODS_PER_SET, PodState, pod, set_number, settled_set};
use crate::protobuf::{envelope, field, message};

const PATIENCE: Duration = Duration::from_secs(300);

/// A changed object with its version, or `None` if there is none yet.
type NextChange = Result<Option<(u64, Bytes)>, ApiError>;

/// Clones are the same cluster.
#[derive(Clone)]
pub struct MadeUpCluster(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    changed: Notify,
    other_kinds: FakeServer,
}

#[derive(Default)]
struct State {
    version: u64,
    pods: Vec<PodState>,
    /// Each with the pod's number, by version.
    pod_changes: Vec<(usize, PodState)>,
    /// A watch of pods from before this version has expired.
    oldest_version: u64,
    /// The sets that have been written to, by number.
    written_sets: HashMap<usize, Value>,
    /// Each with its version.
    set_changes: Vec<(u64, Bytes)>,
    /// The set whose write is waited for.
    awaited: Option<(usize, oneshot::Sender<Instant>)>,
    unprovoked_writes: usize,
}

impl MadeUpCluster {
    pub fn new(sets: usize) -> Self {
        let settled = PodState {
            version: 1,
            is_ready: true,
            restarts: 0,
        };
        let state = State {
            version: 1,
            pods: vec![settled; sets * PODS_PER_SET],
            ..State::default()
        };
        Self(Arc::new(Shared {
            state: Mutex::new(state),
            changed: Notify::new(),
            other_kinds: FakeServer::new(),
        }))
    }

    /// Changes the readiness of one of the set's pods, and returns the time until the set's status is written.
    pub async fn provoke_write(&self, set: usize) -> Result<Duration> {
        let (sender, written) = oneshot::channel();
        let started = Instant::now();
        self.change(|state| {
            state.awaited = Some((set, sender));
            state.change_pod(set * PODS_PER_SET, |pod| pod.is_ready = !pod.is_ready);
        });
        let written = timeout(PATIENCE, written).await.context("no status was written")?;
        Ok(written? - started)
    }

    /// Each restart is an event that wakes a set and needs no write. The sets take turns, so the more there are, the
    /// fewer events share a sync.
    pub fn restart_containers(&self, count: usize) {
        self.change(|state| {
            let sets = state.sets();
            for turn in 0..count {
                let number = turn % sets * PODS_PER_SET + turn / sets % PODS_PER_SET;
                state.change_pod(number, |pod| pod.restarts += 1);
            }
        });
    }

    pub fn change_all_pods_and_expire_watches(&self) {
        self.change(|state| {
            state.version += 1;
            state.oldest_version = state.version;
            state.pod_changes.clear();
            for pod in &mut state.pods {
                pod.version = state.version;
                pod.restarts += 1;
            }
        });
    }

    pub fn unprovoked_writes(&self) -> usize {
        self.0.state.lock().unprovoked_writes
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.0.state.lock());
        self.0.changed.notify_waiters();
        result
    }

    /// The events after `since`, each of which `first_after` gives with its version.
    fn follow(&self, since: u64, first_after: fn(&State, u64) -> NextChange) -> EventStream {
        let next = move |(cluster, since): (Self, u64)| async move {
            let (version, object) = loop {
                let changed = cluster.0.changed.notified();
                if let Some(found) = first_after(&cluster.0.state.lock(), since)? {
                    break found;
                }
                changed.await;
            };
            let kind = WatchEventKind::Modified;
            Ok(Some((WatchEvent { kind, object }, (cluster, version))))
        };
        stream::try_unfold((self.clone(), since), next).boxed()
    }
}

impl ApiClient for MadeUpCluster {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Bytes, ApiError>> {
        Box::pin(async move {
            let is_of_pods = request.resource == ResourceType::POD;
            let is_of_sets = request.resource == ResourceType::REPLICA_SET;
            match &request.verb {
                Verb::List(options) if is_of_pods => Ok(self.0.state.lock().list_pods(options)),
                Verb::List(options) if is_of_sets => Ok(self.0.state.lock().list_sets(options)),
                Verb::Patch(_) if is_of_sets => self.change(|state| state.patch_set(&request)),
                _ => {
                    self.0.state.lock().unprovoked_writes += usize::from(request.is_write());
                    self.0.other_kinds.send(request).await
                }
            }
        })
    }

    fn watch(&self, request: WatchRequest) -> BoxFuture<'_, Result<EventStream, ApiError>> {
        let since = request.since.as_ref().and_then(|since| since.parse().ok()).unwrap_or(0);
        Box::pin(async move {
            if request.resource == ResourceType::POD {
                Ok(self.follow(since, State::pod_change_after))
            } else if request.resource == ResourceType::REPLICA_SET {
                Ok(self.follow(since, State::set_change_after))
            } else {
                self.0.other_kinds.watch(request).await
            }
        })
    }
}

impl State {
    fn sets(&self) -> usize {
        self.pods.len() / PODS_PER_SET
    }

    fn set(&self, number: usize) -> Value {
        let written = self.written_sets.get(&number).cloned();
        written.unwrap_or_else(|| settled_set(number))
    }

    fn change_pod(&mut self, number: usize, change: impl FnOnce(&mut PodState)) {
        self.version += 1;
        let pod = &mut self.pods[number];
        pod.version = self.version;
        change(pod);
        self.pod_changes.push((number, *pod));
    }

    fn pod_change_after(&self, since: u64) -> NextChange {
        if since < self.oldest_version {
            return Err(ApiError::new(410, "Expired", "too old resource version"));
        }
        let position = self.pod_changes.partition_point(|(_, state)| state.version <= since);
        let Some(&(number, state)) = self.pod_changes.get(position) else {
            return Ok(None);
        };
        Ok(Some((
            state.version,
            envelope(&pod(number, self.pods.len(), state)).into(),
        )))
    }

    fn set_change_after(&self, since: u64) -> NextChange {
        Ok(self.set_changes.iter().find(|(version, _)| *version > since).cloned())
    }

    fn list_pods(&self, options: &ListOptions) -> Bytes {
        let (numbers, next) = page(options, self.pods.len());
        let mut list = message(1, &[field(2, self.version.to_string()), field(3, next)]);
        for number in numbers {
            list.extend(field(2, pod(number, self.pods.len(), self.pods[number])));
        }
        envelope(&list).into()
    }

    fn list_sets(&self, options: &ListOptions) -> Bytes {
        let (numbers, next) = page(options, self.sets());
        let items: Vec<_> = numbers.map(|number| self.set(number)).collect();
        let metadata = json!({"resourceVersion": self.version.to_string(), "continue": next});
        json!({"metadata": metadata, "items": items}).to_string().into()
    }

    /// Like a server with that feature off, it drops `terminatingReplicas`.
    fn patch_set(&mut self, request: &Request) -> Result<Bytes, ApiError> {
        let arrived = Instant::now();
        let number = set_number(request.key.name()).ok_or_else(|| ApiError::new(404, "NotFound", "no such set"))?;
        if request.dry_run {
            return Ok(self.set(number).to_string().into());
        }
        self.version += 1;
        let patched = merged(self.set(number), serde_json::from_slice(&request.body)?);
        let version = self.version.to_string();
        let by_server = json!({"metadata": {"resourceVersion": version}, "status": {"terminatingReplicas": null}});
        let set = merged(patched, by_server);
        let json = Bytes::from(set.to_string());
        self.written_sets.insert(number, set);
        self.set_changes.push((self.version, json.clone()));
        match self.awaited.take_if(|(awaited, _)| *awaited == number) {
            Some((_, written)) => drop(written.send(arrived)),
            None => self.unprovoked_writes += 1,
        }
        Ok(json)
    }
}

/// The numbers on one page of `total` objects, and the token of the next page, which is empty after the last.
fn page(options: &ListOptions, total: usize) -> (Range<usize>, String) {
    let token = options.continue_token.as_ref();
    let start = token.and_then(|token| token.parse().ok()).unwrap_or(0);
    let end = options.limit.map_or(total, |limit| total.min(start + limit as usize));
    let next = if end < total { end.to_string() } else { String::new() };
    (start..end, next)
}
