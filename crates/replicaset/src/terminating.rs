//! Whether the server serves `status.terminatingReplicas`.
//!
//! A server with that feature off drops the field, so writing it alone would cost every settled set a useless request.
//! A set that has the field proves that it is served. Otherwise one dry run asks, again after each server restart.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use oarsman_core::cache::Cache;
use oarsman_core::controller::OwnerWaker;
use oarsman_core::{ApiError, Client, Request, ResourceType, Subresource};
use serde::Deserialize;
use serde_json::json;

use crate::set::{ReplicaSet, Status};

#[derive(Default)]
pub struct TerminatingField {
    served: AtomicBool,
    asked: AtomicBool,
}

impl TerminatingField {
    /// Wakes the sets that lack the field whenever the server may have begun to serve it.
    pub fn follow(sets: &Cache<ReplicaSet>, waker: &OwnerWaker) -> Arc<Self> {
        let field = Arc::new(Self::default());
        let all_sets = sets.clone();
        let waker = waker.clone();
        let wake_sets_without_it = move || {
            for set in all_sets.all() {
                if set.status.terminating_replicas.is_none() {
                    waker.wake_as_backlog(&set.meta.key);
                }
            }
        };

        let on_change = field.clone();
        let wake = wake_sets_without_it.clone();
        sets.subscribe(move |change| {
            if change.object().status.terminating_replicas.is_some() && !on_change.served.swap(true, Ordering::Relaxed)
            {
                wake();
            }
        });
        // The server may have restarted with other feature gates.
        let on_reconnect = field.clone();
        sets.on_reconnect(move || {
            on_reconnect.ask_again();
            wake_sets_without_it();
        });
        field
    }

    fn ask_again(&self) {
        self.asked.store(false, Ordering::Relaxed);
    }

    /// While one set asks, others are told no. They are woken if its write then shows the field.
    pub async fn is_served(&self, client: &Client, set: &ReplicaSet, count: i32) -> Result<bool, ApiError> {
        #[derive(Deserialize)]
        struct Reply {
            status: Status,
        }

        if self.served.load(Ordering::Relaxed) {
            return Ok(true);
        }
        if self.asked.swap(true, Ordering::Relaxed) {
            return Ok(false);
        }
        let patch = json!({"status": {"terminatingReplicas": count}});
        let request = Request::merge_patch(&ResourceType::REPLICA_SET, &set.meta.key, &patch).on(Subresource::Status);
        let reply: Reply = client
            .call(request.as_dry_run())
            .await
            .inspect_err(|_| self.ask_again())?;
        Ok(reply.status.terminating_replicas.is_some())
    }
}
