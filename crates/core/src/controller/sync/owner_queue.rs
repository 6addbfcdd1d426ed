//! A controller's owners, and the queue of those that are to be synced.

use std::sync::Arc;
use std::time::Duration;

use oarsman_queue::{Priority, RateLimiter, WorkQueue};

use crate::cache::{Cache, Cached, Watched};
use crate::controller::runtime::environment::Environment;
use crate::controller::runtime::term::Term;
use crate::object::{ObjectKey, ResourceType};

/// Retries and the backlog give way to fresh changes for this long, and then get every other turn.
const AGEING: Duration = Duration::from_secs(10);

/// The first step towards a [`SyncLoop`](crate::controller::SyncLoop).
#[non_exhaustive]
pub struct OwnerQueue<O> {
    /// The objects to sync. Every change to one wakes it.
    pub owners: Cache<O>,
    /// For changes to anything else.
    pub waker: OwnerWaker,
}

/// Queues owners by name, for changes to objects that they depend on.
#[derive(Clone)]
pub struct OwnerWaker {
    owners: Arc<dyn Watched>,
    pub(crate) queue: WorkQueue<ObjectKey>,
    term: Term,
}

impl<O: Cached> OwnerQueue<O> {
    /// Asks for the cache of `resource`, and for a queue under the controller's name. `limiter` paces the retries.
    pub fn new(env: &mut Environment, resource: &ResourceType, limiter: impl RateLimiter<ObjectKey>) -> Self {
        let queue = env.queue(&env.name.clone(), limiter).with_priorities(AGEING);
        let owners = env.cache(resource);
        let waker = OwnerWaker {
            owners: owners.watched(),
            queue,
            term: env.term.clone(),
        };
        Self { owners, waker }
    }
}

impl OwnerWaker {
    /// Queues the owner of this name, if there is one.
    pub fn wake(&self, key: &ObjectKey) {
        self.wake_as(key, Priority::Fresh);
    }

    /// The same, behind all fresh changes. For a reason that concerns many owners at once.
    pub fn wake_as_backlog(&self, key: &ObjectKey) {
        self.wake_as(key, Priority::Backlog);
    }

    fn wake_as(&self, key: &ObjectKey, priority: Priority) {
        if self.term.is_planning() && self.owners.contains(key) {
            self.queue.add_as(key.clone(), priority);
        }
    }
}
