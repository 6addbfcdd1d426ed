//! Sending many requests in one sync. Each success widens the batch by one, so it doubles with each round trip, and a
//! slow request holds up no other.

use futures::StreamExt;
use futures::future::{Join, Ready, join, ready};
use futures::stream::FuturesUnordered;

use super::context::SyncContext;
use super::dispatcher::LONGEST_BACKLOG;
use crate::api::Backlog;

/// The most children that one sync should create or delete.
pub const BURST: usize = 500;

/// How many requests go out at once before any has succeeded, if they need no slow start.
const FIRST_WIDTH: usize = 16;
const WIDEST: usize = 256;
/// A batch adds to its namespace's waiting requests only up to here, which leaves room for new syncs.
const BATCH_BACKLOG: usize = LONGEST_BACKLOG / 2;

/// What [`SyncContext::slow_start`] achieved.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Started<E> {
    /// How many actions succeeded.
    pub succeeded: usize,
    /// The first failure.
    pub error: Option<E>,
}

impl<E> Started<E> {
    /// The first failure, if there was one.
    pub fn into_result(self) -> Result<(), E> {
        self.error.map_or(Ok(()), Err)
    }
}

/// Batches.
impl SyncContext<'_> {
    /// Runs one action, and two more for each that succeeds, so that a lasting refusal costs one request. None is
    /// started after a failure.
    ///
    /// After 0, 1, 3, 7, … have been started, `allowance` is told how many have succeeded, and says how many more may.
    /// At 0 the rest are dropped.
    pub async fn slow_start<E, F: Future<Output = Result<(), E>>>(
        &self,
        actions: Vec<F>,
        allowance: impl FnMut(usize) -> usize,
    ) -> Started<E> {
        slow_start(self.batch(actions), allowance).await
    }

    /// Runs `actions`, many at once, and returns their results in their order.
    ///
    /// Once one has failed and a request has run out of time, the rest would only wait as long. They are dropped, so
    /// there are fewer results, of which at least one is an error.
    pub async fn send_all<T, E, F: Future<Output = Result<T, E>>>(&self, actions: Vec<F>) -> Vec<Result<T, E>> {
        let timeouts_before = self.tally.lock().timeouts;
        let mut batch = self.batch(actions);
        let mut results = Vec::new();
        loop {
            let width = FIRST_WIDTH + self.tally.lock().successes;
            match batch.next(width).await {
                Event::Room => batch.start_one(),
                Event::Ended(position, result) => {
                    if result.is_err() && self.tally.lock().timeouts > timeouts_before {
                        batch.drop_unstarted();
                    }
                    results.push((position, result));
                }
                Event::Finished => break,
            }
        }
        in_order(results)
    }

    fn batch<F: Future>(&self, actions: Vec<F>) -> Batch<'_, F> {
        Batch::new(actions, self.client().backlog(), self.owner.key.namespace())
    }
}

async fn slow_start<E, F: Future<Output = Result<(), E>>>(
    mut batch: Batch<'_, F>,
    mut allowance: impl FnMut(usize) -> usize,
) -> Started<E> {
    let mut outcome = Started {
        succeeded: 0,
        error: None,
    };
    // How many may start before `allowance` is asked again.
    let mut granted = 0;
    let mut width = 1;
    loop {
        match batch.next(width).await {
            Event::Room if granted > 0 => {
                granted -= 1;
                batch.start_one();
            }
            Event::Room => match allowance(outcome.succeeded) {
                0 => batch.drop_unstarted(),
                allowed if allowed <= batch.running.len() => width = allowed,
                allowed => granted = (allowed - batch.running.len()).min(batch.started + 1),
            },
            Event::Ended(_, Ok(())) => {
                outcome.succeeded += 1;
                width = 1 + outcome.succeeded;
            }
            Event::Ended(_, Err(error)) => {
                outcome.error.get_or_insert(error);
                batch.drop_unstarted();
            }
            Event::Finished => return outcome,
        }
    }
}

enum Event<T> {
    /// Another action may start.
    Room,
    /// With the action's position.
    Ended(usize, T),
    Finished,
}

struct Batch<'a, F: Future> {
    unstarted: std::vec::IntoIter<F>,
    started: usize,
    /// Each with its position.
    running: FuturesUnordered<Join<Ready<usize>, F>>,
    backlog: &'a Backlog,
    namespace: &'a str,
}

impl<'a, F: Future> Batch<'a, F> {
    fn new(actions: Vec<F>, backlog: &'a Backlog, namespace: &'a str) -> Self {
        Self {
            unstarted: actions.into_iter(),
            started: 0,
            running: FuturesUnordered::new(),
            backlog,
            namespace,
        }
    }

    /// `width` is how many may run at once.
    async fn next(&mut self, width: usize) -> Event<F::Output> {
        let has_room = self.unstarted.len() > 0 && self.running.len() < width.min(WIDEST);
        if self.running.is_empty() {
            return if has_room { Event::Room } else { Event::Finished };
        }
        // The actions come first, so that a new one has joined the backlog before that is measured.
        tokio::select! {
            biased;
            (position, result) = self.running.select_next_some() => Event::Ended(position, result),
            () = self.backlog.falls_below(self.namespace, BATCH_BACKLOG), if has_room => Event::Room,
        }
    }

    fn start_one(&mut self) {
        if let Some(action) = self.unstarted.next() {
            self.running.push(join(ready(self.started), action));
            self.started += 1;
        }
    }

    fn drop_unstarted(&mut self) {
        self.unstarted = Vec::new().into_iter();
    }
}

fn in_order<T>(mut results: Vec<(usize, T)>) -> Vec<T> {
    results.sort_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::time::Duration;

    use tokio::time::{Instant, sleep};

    use super::*;

    /// Runs `total` actions, each of which takes the seconds that `fate` says and then succeeds or fails. Returns the
    /// second at which each was started, and how many succeeded.
    async fn run(total: usize, allowed: usize, fate: fn(usize) -> (u64, Result<(), ()>)) -> (Vec<u64>, usize) {
        let begin = Instant::now();
        let starts = RefCell::new(Vec::new());
        let action = async |position| {
            starts.borrow_mut().push(begin.elapsed().as_secs());
            let (seconds, result) = fate(position);
            sleep(Duration::from_secs(seconds)).await;
            result
        };
        let backlog = Backlog::default();
        let batch = Batch::new((0..total).map(&action).collect(), &backlog, "a");
        let outcome = slow_start(batch, |succeeded| allowed - succeeded).await;
        (starts.take(), outcome.succeeded)
    }

    #[tokio::test(start_paused = true)]
    async fn the_width_doubles_with_each_round_trip() {
        assert_eq!(run(9, 99, |_| (1, Ok(()))).await, (vec![0, 1, 1, 2, 2, 2, 2, 3, 3], 9));
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_request_holds_up_no_other() {
        let fate = |position| (if position == 1 { 60 } else { 1 }, Ok(()));
        assert_eq!(run(9, 99, fate).await, (vec![0, 1, 1, 2, 2, 3, 3, 3, 3], 9));
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_or_the_allowance_ends_it() {
        assert_eq!(run(20, 99, |_| (1, Err(()))).await, (vec![0], 0));
        let fate = |position| if position == 3 { (1, Err(())) } else { (2, Ok(())) };
        assert_eq!(run(20, 99, fate).await, (vec![0, 2, 2, 4, 4, 4, 4], 6));
        assert_eq!(run(20, 4, |_| (1, Ok(()))).await, (vec![0, 1, 1, 2], 4));
    }
}
