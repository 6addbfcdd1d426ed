//! An in-memory Kubernetes API server on tokio's clock, for tests that take milliseconds on paused time.
//!
//! [`FakeServer`] keeps resource versions, finalizers, graceful deletion, garbage collection and pod quota, and refuses
//! what a real server refuses of the six workload kinds. Any custom resource works without registration.
//! [`Kubelet`] and [`Faults`] work on any [`ApiClient`](oarsman_core::ApiClient), a real one included.
//! [`Case`] is a table harness for reconcilers. With the feature `kube`, `FakeServer::kube_client` serves kube-rs programs.
//!
//! ```
//! use oarsman_backend_fake::FakeServer;
//! use oarsman_core::{ApiClient, ApiError, ObjectKey, Request, ResourceType};
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let server = FakeServer::new();
//! let (widgets, key) = (ResourceType::namespaced("example.com/v1", "Widget", "widgets"), ObjectKey::new("default", "w"));
//! server.create(&widgets, json!({"metadata": {"namespace": "default", "name": "w"}})).unwrap();
//!
//! let stale = json!({"metadata": {"resourceVersion": "1"}, "spec": {"size": 2}});
//! let refusal = server.send(Request::merge_patch(&widgets, &key, &stale)).await;
//! assert!(matches!(refusal, Err(ApiError::Conflict(_))));
//! # }
//! ```

mod case;
mod faults;
#[cfg(feature = "kube")]
mod http_front;
mod json;
mod kubelet;
mod pod_state;
mod resize;
mod rules;
mod server;

pub use case::{ABSENT, Case, Expect, Given, uid_of};
pub use faults::{Exchange, Fault, FaultHandle, Faults, Faulty};
pub use kubelet::{Fate, Kubelet, PodScript};
pub use pod_state::PodState;
pub use resize::Verdict;
pub use server::{Backup, FakeServer, Write, enforces_limit};
