//! Kubernetes' DaemonSet controller. Add a [`DaemonSetController`] to an [`oarsman_core::Manager`].
//!
//! ```
//! use futures::StreamExt;
//! use oarsman_backend_fake::FakeServer;
//! use oarsman_core::{ApiClient, Manager, Registry, ResourceType, WatchRequest};
//! use oarsman_daemonset::DaemonSetController;
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let server = FakeServer::new();
//! let manager = Manager::new(server.clone()).clock(server.clock()).controller(DaemonSetController::new());
//! tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
//!
//! let mut pods = server.watch(WatchRequest::new(&ResourceType::POD, "default")).await.unwrap();
//! let labels = json!({"app": "agent"});
//! let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "agent", "image": "agent"}]}});
//! let spec = json!({"selector": {"matchLabels": labels}, "template": template});
//! let set = json!({"metadata": {"namespace": "default", "name": "agent"}, "spec": spec});
//! server.create(&ResourceType::DAEMON_SET, set).unwrap();
//! server.create(&ResourceType::NODE, json!({"metadata": {"name": "a"}})).unwrap();
//! pods.next().await;
//! assert_eq!(server.list(&ResourceType::POD).len(), 1);
//! # }
//! ```

mod controller;
mod decision;
mod differences;
mod draft;
mod explain;
mod goal;
mod hold;
mod node_pods;
mod node_table;
mod placement;
mod rollout;
mod set;
mod target;
mod work;
mod workload;
mod writes;

pub use controller::{DaemonSetController, remove_conditions};
