//! What the lower loop asks of a controller. A `Workload` and the reconciler are both built on this.

use std::time::Duration;

use super::context::SyncContext;
use super::synced::Synced;
use crate::cache::Cached;
use crate::controller::runtime::standing::Standing;

/// Syncs one kind of owner, in whatever way it likes. Most controllers want a [`Workload`](crate::controller::Workload).
///
/// An owner has one sync at a time. None begins until the caches are current, and show all that was written for that
/// owner through [`SyncContext::track`].
pub trait Syncer: Send + Sync + Sized + 'static {
    /// An owner, as its cache holds it.
    type Owner: Cached;
    /// What is kept about one owner, for as long as that is [active](Standing::Active).
    type State: Default + Send + Sync + 'static;

    /// Makes one sync.
    fn sync(
        &self,
        context: &SyncContext,
        owner: &Self::Owner,
        state: &Self::State,
    ) -> impl Future<Output = Synced> + Send;

    /// Forgets what may not hold once another leader has acted.
    fn term_ended(_state: &Self::State) {}

    /// Whether this change of an owner calls for a sync.
    fn is_news(&self, _old: &Self::Owner, _new: &Self::Owner) -> bool {
        true
    }

    /// Whether the owner is synced at all.
    fn standing(&self, _owner: &Self::Owner) -> Standing {
        Standing::Active
    }

    /// Called in place of a sync for a [finished](Standing::Finished) owner, once the caches show every write for it.
    fn finished(&self, _owner: &Self::Owner) {}

    /// The longest that changes wait for each other when they come fast.
    fn longest_batch(_owner: &Self::Owner) -> Duration {
        Duration::ZERO
    }
}
