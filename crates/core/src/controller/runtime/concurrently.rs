//! Running many futures in one task.

use futures::stream::FuturesUnordered;
use futures::{StreamExt, stream};

const AT_ONCE: usize = 16;

/// Runs `actions`, up to 16 at a time, and returns their results in their order.
pub async fn concurrently<F: Future>(actions: Vec<F>) -> Vec<F::Output> {
    stream::iter(actions).buffered(AT_ONCE).collect().await
}

/// Unlike `join_all`, this polls only the futures that were woken. A manager is one task with dozens of idle ones.
pub(crate) fn run_all<F: Future<Output = ()>>(futures: impl IntoIterator<Item = F>) -> impl Future<Output = ()> {
    FuturesUnordered::from_iter(futures).collect()
}
