//! Whether the server serves `status.terminatingReplicas`.
//!
//! A server with that feature off drops the field, so writing it alone would cost every settled set a useless request.
//! A set that has the field proves that it is served. Otherwise one dry run asks, again after each server restart.

use std::sync::atomic::{AtomicBool, Ordering};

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
    /// Notes that a set has the field. Returns whether that is news.
    pub fn mark_served(&self) -> bool {
        !self.served.swap(true, Ordering::Relaxed)
    }

    /// The server may have restarted with other feature gates.
    pub fn doubt(&self) {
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
        let reply: Reply = client.call(request.as_dry_run()).await.inspect_err(|_| self.doubt())?;
        Ok(reply.status.terminating_replicas.is_some())
    }
}
