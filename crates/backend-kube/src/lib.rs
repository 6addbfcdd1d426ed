//! oarsman's [`ApiClient`](oarsman_core::ApiClient) over a real API server.
//!
//! [`KubeBackend`] puts a deadline on every request and an idle limit on watches, lets namespaces take turns, honours
//! `Retry-After`, and repeats only requests that are safe to repeat.
//!
//! This runs the Job controller inside a program that has its own client, registry and shutdown signal:
//!
//! ```
//! use oarsman_backend_kube::{KubeBackend, RequestLimit};
//! use oarsman_core::{Manager, Registry};
//! use oarsman_job::JobController;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let mut config = kube::Config::new("http://127.0.0.1:0".parse()?);
//! # let (mut registry, shutdown) = (Registry::default(), async {});
//! config.default_retry = false; // kube would otherwise repeat a POST after a 504
//! let client = kube::Client::try_from(config)?;
//!
//! let backend = KubeBackend::from_client(client).with_limit(RequestLimit::new(100.0, 200)?);
//! let jobs = JobController::new().managed_by("example.com/jobs");
//! Manager::new(backend).controller(jobs).build(&mut registry).run(shutdown).await;
//! # Ok(()) }
//! ```

mod backend;
mod credentials;
mod fenced_body;
mod gate;
mod limit;
mod metrics;
mod paced;
mod pool;
mod proxy;
mod retry;
mod slow_namespaces;
mod source;
mod warnings;
mod watch;
mod wire;

pub use backend::KubeBackend;
pub use limit::{InvalidLimit, RequestLimit};
pub use paced::Paced;
pub use source::{ConnectError, Source};
