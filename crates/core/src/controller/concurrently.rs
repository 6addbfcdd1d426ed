//! A few futures at a time, outside a sync.

use futures::{StreamExt, stream};

const AT_ONCE: usize = 16;

/// Runs `actions`, up to 16 at a time, and returns their results in their order. In a sync, use
/// [`SyncContext::send_all`](super::SyncContext::send_all).
pub async fn concurrently<F: Future>(actions: Vec<F>) -> Vec<F::Output> {
    stream::iter(actions).buffered(AT_ONCE).collect().await
}
