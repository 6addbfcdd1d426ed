//! Kubernetes' Job controller. Add a [`JobController`] to an [`oarsman_core::Manager`].
//!
//! ```
//! use futures::StreamExt;
//! use oarsman_backend_fake::{FakeServer, Fate, Kubelet};
//! use oarsman_core::{ApiClient, Manager, Registry, ResourceType, WatchRequest};
//! use oarsman_job::JobController;
//! use serde_json::{Value, json};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let server = FakeServer::new();
//! tokio::spawn(Kubelet::new(server.clone(), server.clock()).run(|_| Fate::Succeed.into()));
//! let manager = Manager::new(server.clone()).clock(server.clock()).controller(JobController::new());
//! tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
//!
//! let mut jobs = server.watch(WatchRequest::new(&ResourceType::JOB, "default")).await.unwrap();
//! let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "busybox"}]});
//! let metadata = json!({"namespace": "default", "name": "pi"});
//! let job = json!({"metadata": metadata, "spec": {"completions": 3, "template": {"spec": pod}}});
//! let mut job = server.create(&ResourceType::JOB, job).unwrap();
//! while job["status"]["completionTime"].is_null() {
//!     job = serde_json::from_slice::<Value>(&jobs.next().await.unwrap().unwrap().object).unwrap();
//! }
//! assert_eq!(job["status"]["succeeded"], 3);
//! # }
//! ```

mod accounting;
mod controller;
mod crashes;
mod decision;
mod differences;
mod draft;
mod explain;
mod goal;
mod hand_back;
mod hold;
mod index_names;
mod indexes;
mod job;
mod memory;
mod metrics;
mod older_server;
mod outcome;
mod pending;
mod policy;
mod scaling;
mod status;
mod terminating;
mod tracking;
mod verdict;
mod workload;
mod writes;

pub use controller::JobController;
pub use hand_back::remove_conditions;
