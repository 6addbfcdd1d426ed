//! Kubernetes' StatefulSet controller. Add a [`StatefulSetController`] to an [`oarsman_core::Manager`].
//!
//! ```
//! use futures::StreamExt;
//! use oarsman_backend_fake::{FakeServer, Fate, Kubelet};
//! use oarsman_core::{ApiClient, Manager, ObjectKey, Registry, ResourceType, WatchRequest};
//! use oarsman_statefulset::StatefulSetController;
//! use serde_json::{Value, json};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let server = FakeServer::new();
//! tokio::spawn(Kubelet::new(server.clone(), server.clock()).run(|_| Fate::Ready.into()));
//! let manager = Manager::new(server.clone()).clock(server.clock()).controller(StatefulSetController::new());
//! tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
//!
//! let mut sets = server.watch(WatchRequest::new(&ResourceType::STATEFUL_SET, "default")).await.unwrap();
//! let labels = json!({"app": "db"});
//! let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "db", "image": "postgres"}]}});
//! let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template});
//! let set = json!({"metadata": {"namespace": "default", "name": "db"}, "spec": spec});
//! let mut set = server.create(&ResourceType::STATEFUL_SET, set).unwrap();
//! while set["status"]["readyReplicas"] != 2 {
//!     set = serde_json::from_slice::<Value>(&sets.next().await.unwrap().unwrap().object).unwrap();
//! }
//! assert!(server.get(&ResourceType::POD, &ObjectKey::new("default", "db-1")).is_some());
//! # }
//! ```

mod assisting;
mod claims;
mod controller;
mod draft;

mod decision;
mod differences;
mod explain;
mod gauges;
mod goal;
mod growth;
mod hand_back;
mod history;
mod hold;
mod ordinals;
mod partition;
mod resizing;
mod retention;
mod revision;
mod set;
mod sharing;
mod status;
mod step;
mod update;
mod work;
mod workload;
mod writes;

pub use controller::StatefulSetController;
pub use hand_back::remove_conditions;
