//! The framework that oarsman's controllers are written on, and that yours can be.
//!
//! Learn three types first. [`ApiClient`] is the only way to a cluster, real or fake. A [`Manager`] runs controllers
//! on one. A [`Workload`](controller::Workload) holds one controller's rules. Nothing here spawns a task or reads a
//! global: a manager is one future, and it runs on paused time.
//!
//! The layers, each of which uses only those above it:
//!
//! | Layer | Holds |
//! |---|---|
//! | [`object`] | Metadata, times, selectors, conditions and templates |
//! | `api` | [`ApiClient`], [`Request`], [`ApiError`], the typed [`Client`] and the [`Clock`] |
//! | [`cache`] | Local copies of a resource |
//! | [`events`] | The recorder |
//! | `election` | [`LeaderElection`] |
//! | [`controller`] | The manager, the loop and its ledger, plans and their executor |
//! | [`pods`] | The slim pod, and creating and deleting pods |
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
pub mod cache;
pub mod controller;
mod election;
pub mod events;
#[cfg(any(test, feature = "fixture"))]
pub mod fixture;
pub mod object;
pub mod pods;

pub use api::{
    ApiClient, ApiError, Cause, Client, Clock, ErrorClass, EventStream, Fence, ListOptions, PatchKind, Priority,
    Propagation, Random, Reply, Request, Status, Subresource, Verb, Waiting, WatchEvent, WatchEventKind, WatchRequest,
};
pub use bytes::Bytes;
pub use controller::runtime::contract::Controller;
pub use controller::runtime::health::Health;
pub use controller::runtime::manager::{Manager, Runtime};
pub use controller::sync::worker::{Outcome, run_workers};
pub use election::{InvalidTimings, LeaderElection};
pub use events::EventType;
pub use futures::future::BoxFuture;
#[cfg(feature = "cron")]
pub use oarsman_cron as cron;
pub use oarsman_queue as queue;
pub use object::{ObjectKey, ResourceType};
pub use prometheus_client::registry::Registry;
