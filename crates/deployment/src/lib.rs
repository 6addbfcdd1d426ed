//! Kubernetes' Deployment controller. Add a [`DeploymentController`] to an [`oarsman_core::Manager`].
//!
//! It makes and resizes ReplicaSets ("sets"). Their pods come from a ReplicaSet controller, ours or upstream's.
//!
//! ```
//! use futures::StreamExt;
//! use oarsman_backend_fake::FakeServer;
//! use oarsman_core::{ApiClient, Manager, Registry, ResourceType, WatchRequest};
//! use oarsman_deployment::DeploymentController;
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let server = FakeServer::new();
//! let manager = Manager::new(server.clone()).clock(server.clock()).controller(DeploymentController::new());
//! tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
//!
//! let mut sets = server.watch(WatchRequest::new(&ResourceType::REPLICA_SET, "default")).await.unwrap();
//! let labels = json!({"app": "web"});
//! let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "nginx"}]}});
//! let spec = json!({"replicas": 3, "selector": {"matchLabels": labels}, "template": template});
//! let deployment = json!({"metadata": {"namespace": "default", "name": "web"}, "spec": spec});
//! server.create(&ResourceType::DEPLOYMENT, deployment).unwrap();
//! sets.next().await;
//! assert_eq!(server.list(&ResourceType::REPLICA_SET)[0]["spec"]["replicas"], 3);
//! # }
//! ```

mod annotations;
mod conditions;
mod controller;
mod decision;
mod deployment;
mod differences;
mod explain;
mod history;
mod hold;
mod labels;
mod progress;
mod scaling;
mod set;
mod set_changes;
mod sets;
mod status;
mod strategy;
mod template;
mod workload;
mod writes;

pub use controller::DeploymentController;
