//! A typed work queue with client-go's contract. It knows nothing of Kubernetes.
//!
//! Learn [`WorkQueue`] and [`Item`] first. A key waits at most once, never has two workers, and runs once more if
//! it is added while in progress. Dropping the item replaces client-go's `Done`. A queue is first in, first out,
//! unless it is given [groups](WorkQueue::with_groups) or [priorities](WorkQueue::with_priorities).
//!
//! ```
//! use oarsman_queue::{WorkQueue, default_limiter};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let queue = WorkQueue::new(default_limiter());
//! queue.add("default/web");
//! queue.add("default/web"); // already waiting
//!
//! let mut attempts = 0;
//! while let Some(item) = queue.get().await {
//!     attempts += 1;
//!     if attempts < 3 {
//!         queue.add_rate_limited(*item.key()); // again after 5 ms, then after 10 ms
//!     } else {
//!         queue.forget(item.key());
//!         queue.shut_down();
//!     }
//! }
//! assert_eq!(attempts, 3);
//! # }
//! ```

mod limiter;
mod metrics;
mod order;
mod queue;
mod state;
mod turns;

pub use limiter::{Exponential, MaxOf, RateLimiter, TokenBucket, default_limiter};
pub use metrics::QueueMetrics;
pub use order::Priority;
pub use queue::{Item, WorkQueue};
pub use turns::Turns;

/// What a queue needs of its keys. Implemented for every type that qualifies.
pub trait Key: Clone + Eq + std::hash::Hash + Send + 'static {}

impl<K: Clone + Eq + std::hash::Hash + Send + 'static> Key for K {}
