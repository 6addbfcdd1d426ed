//! Kubernetes' CronJob controller. Add a [`CronJobController`] to an [`oarsman_core::Manager`].
//!
//! A *slot* is an instant that a schedule names. Each gets one Job, whose name is made from the slot.
//!
//! ```
//! use futures::StreamExt;
//! use oarsman_backend_fake::FakeServer;
//! use oarsman_core::{ApiClient, Manager, Registry, ResourceType, WatchRequest};
//! use oarsman_cronjob::CronJobController;
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let server = FakeServer::new();
//! let controller = CronJobController::new().default_zone("Europe/Berlin".parse().unwrap());
//! let manager = Manager::new(server.clone()).clock(server.clock()).controller(controller);
//! tokio::spawn(manager.build(&mut Registry::default()).run(std::future::pending()));
//!
//! let mut jobs = server.watch(WatchRequest::new(&ResourceType::JOB, "default")).await.unwrap();
//! let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "busybox"}]});
//! let spec = json!({"schedule": "30 2 * * *", "jobTemplate": {"spec": {"template": {"spec": pod}}}});
//! let cron_job = json!({"metadata": {"namespace": "default", "name": "backup"}, "spec": spec});
//! server.create(&ResourceType::CRON_JOB, cron_job).unwrap();
//! while server.list(&ResourceType::JOB).is_empty() {
//!     jobs.next().await;
//! }
//! assert_eq!(server.clock().now().to_string(), "2030-01-01T01:30:00Z");
//! # }
//! ```

mod controller;
mod cron_job;
mod decision;
mod differences;
mod due;
mod edits;
mod events;
mod explain;
mod hold;
mod job;
mod metrics;
mod record;
mod timing;
mod ttl;
mod workload;
mod writes;

pub use controller::CronJobController;
