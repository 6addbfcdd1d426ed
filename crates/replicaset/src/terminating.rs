//! Whether the server serves `status.terminatingReplicas`.
//!
//! A server with that feature off drops the field, so writing it alone would cost every settled set a useless request.
//! A set that has the field proves that it is served. Otherwise one dry run asks, again after each server restart.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use oarsman_core::cache::Cache;
use oarsman_core::controller::{Environment, OwnerWaker, Service, Term};
use oarsman_core::{ApiError, BoxFuture, Client, Request, ResourceType, Subresource};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Notify;

use crate::set::{ReplicaSet, Status};

const RETRY: Duration = Duration::from_secs(10);

pub struct TerminatingField {
    is_served: AtomicBool,
    reconnected: Notify,
    sets: Cache<ReplicaSet>,
    waker: OwnerWaker,
    client: Client,
    term: Term,
}

impl TerminatingField {
    pub fn follow(env: &Environment, sets: &Cache<ReplicaSet>, waker: OwnerWaker) -> Arc<Self> {
        let field = Arc::new(Self {
            is_served: false.into(),
            reconnected: Notify::new(),
            sets: sets.clone(),
            waker,
            client: env.client.clone(),
            term: env.term.clone(),
        });
        let on_change = field.clone();
        sets.subscribe(move |change| on_change.learn_from(&change.object().status));
        // The server may have restarted with other feature gates.
        let on_reconnect = field.clone();
        sets.on_reconnect(move || on_reconnect.reconnected.notify_one());
        field
    }

    pub fn is_served(&self) -> bool {
        self.is_served.load(Ordering::Relaxed)
    }

    /// The first status that has the field wakes the sets that lack it.
    fn learn_from(&self, status: &Status) {
        if status.terminating_replicas.is_none() || self.is_served.swap(true, Ordering::Relaxed) {
            return;
        }
        for set in self.sets.all() {
            if set.status.terminating_replicas.is_none() {
                self.waker.wake_as_backlog(&set.meta.key);
            }
        }
    }

    async fn ask_after_each_restart(&self) {
        while !self.is_served() {
            match self.ask().await {
                Ok(()) => self.reconnected.notified().await,
                Err(_) => tokio::time::sleep(RETRY).await,
            }
        }
        std::future::pending::<()>().await;
    }

    /// A set that has work to do writes the field anyway, so only a settled one is a reason to ask.
    async fn ask(&self) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Reply {
            status: Status,
        }
        let sets = self.sets.all();
        let Some(set) = sets
            .iter()
            .find(|set| set.status.observed_generation == set.meta.generation)
        else {
            return Ok(());
        };
        let patch = json!({"status": {"terminatingReplicas": 0}});
        let request = Request::merge_patch(&ResourceType::REPLICA_SET, &set.meta.key, &patch).on(Subresource::Status);
        let reply: Reply = self.client.call(request.as_dry_run()).await?;
        self.learn_from(&reply.status);
        Ok(())
    }
}

impl Service for TerminatingField {
    fn serve(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            tokio::select! {
                biased;
                () = self.term.ending() => {}
                () = self.ask_after_each_restart() => {}
            }
        })
    }
}
