//! What every oarsman controller is made of: an API client trait, caches, the controller loop, events and leader
//! election.
//!
//! Learn two types first. [`ApiClient`] is the only way to a cluster, real or fake. [`Manager`] runs controllers on
//! one. Nothing here spawns a task or reads a global: a manager is one future, and it runs on paused time.
//!
//! ```
//! use oarsman_core::queue::{WorkQueue, default_limiter};
//! use oarsman_core::{Outcome, run_workers};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! // The controller loop alone: two workers, retries paced by the queue.
//! let queue = WorkQueue::new(default_limiter());
//! queue.add("default/web");
//! let sync = |key| {
//!     println!("syncing {key}");
//!     queue.shut_down();
//!     async { Outcome::done() }
//! };
//! run_workers(&queue, 2, std::future::pending(), sync).await;
//! assert!(queue.is_empty());
//! # }
//! ```

mod api;
#[allow(missing_docs, reason = "reachable only through `internal`")]
mod cache;
mod client;
mod clock;
mod election;
#[allow(missing_docs, reason = "reachable only through `internal`")]
mod events;
mod fence;
mod health;
#[doc(hidden)]
pub mod internal;
mod manager;
mod worker;

pub use api::{
    ApiClient, ApiError, Cause, EventStream, ListOptions, ObjectKey, PatchKind, Priority, Propagation, Reply, Request,
    ResourceType, Status, Subresource, Verb, WatchEvent, WatchEventKind, WatchRequest,
};
pub use bytes::Bytes;
pub use client::Client;
pub use clock::Clock;
pub use election::{InvalidTimings, LeaderElection};
pub use events::EventType;
pub use fence::{Fence, InFlight};
pub use futures::future::BoxFuture;
pub use health::Health;
pub use manager::{Controller, Manager, Runtime};
pub use oarsman_queue as queue;
pub use prometheus_client::registry::Registry;
pub use worker::{Outcome, run_workers};
