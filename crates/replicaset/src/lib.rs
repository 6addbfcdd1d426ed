//! Kubernetes' ReplicaSet controller. Add a [`ReplicaSetController`] to an [`oarsman_core::Manager`].
//!
//! ```
//! use futures::StreamExt;
//! use oarsman_backend_fake::FakeServer;
//! use oarsman_core::{ApiClient, Manager, Registry, ResourceType, WatchRequest};
//! use oarsman_replicaset::ReplicaSetController;
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let server = FakeServer::new();
//! let manager = Manager::new(server.clone()).clock(server.clock()).controller(ReplicaSetController::new());
//! tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
//!
//! let pods = server.watch(WatchRequest::new(&ResourceType::POD, "default")).await.unwrap();
//! let labels = json!({"app": "web"});
//! let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "nginx"}]}});
//! let spec = json!({"replicas": 3, "selector": {"matchLabels": labels}, "template": template});
//! let set = json!({"metadata": {"namespace": "default", "name": "web"}, "spec": spec});
//! server.create(&ResourceType::REPLICA_SET, set).unwrap();
//! pods.take(3).count().await;
//! assert_eq!(server.list(&ResourceType::POD).len(), 3);
//! # }
//! ```

mod controller;
mod decision;
mod differences;
mod explain;
mod hold;
mod metrics;
mod ranking;
mod set;
mod spread;
mod terminating;
mod workload;
mod writes;

pub use controller::ReplicaSetController;
