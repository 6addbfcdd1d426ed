//! Sends the writes of one stage. Each success widens the batch by one, so it doubles with each round trip, and a slow
//! request holds up no other.

use std::collections::VecDeque;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::sender::{OwnerFound, Sender};
use super::sent::Sent;
use super::stages::OnFailure;
use super::view::View;
use super::words;
use super::write::{Change, Write};
use crate::api::Backlog;
use crate::controller::runtime::forecast::Action;
use crate::controller::sync::dispatcher::LONGEST_BACKLOG;

/// How many requests go out at once before any has succeeded, if they need no slow start.
const FIRST_WIDTH: usize = 16;
const WIDEST: usize = 256;
/// A batch adds to its namespace's waiting requests only up to here, which leaves room for new syncs.
const BATCH_BACKLOG: usize = LONGEST_BACKLOG / 2;

type IsWasting<'a> = &'a (dyn Fn(&View) -> bool + Sync);

impl Sender<'_> {
    /// Returns what became of those that were tried, in their order.
    pub async fn send_all(&self, writes: Vec<Write>, on_failure: OnFailure, is_wasting: IsWasting<'_>) -> Vec<Sent> {
        let starts_slowly = writes
            .iter()
            .any(|write| matches!(write.change, Change::CreateGenerated { .. }));
        let (successes_before, timeouts_before) = {
            let tally = self.tally.lock();
            (tally.successes, tally.timeouts)
        };
        let width = || match self.tally.lock().successes {
            successes if starts_slowly => 1 + successes - successes_before,
            successes => FIRST_WIDTH + successes,
        };
        let may_start = |write: &Write| {
            let is_worth_sending = {
                let tally = self.tally.lock();
                let is_refused = |write: &Write| {
                    (write.action == Action::Create || on_failure != OnFailure::GoOn) && tally.has_refused(write)
                };
                // Once a request has run out of time, the rest would only wait as long.
                tally.timeouts == timeouts_before
                    && tally.owner != OwnerFound::Changed
                    && !write.sequence().any(is_refused)
            };
            is_worth_sending && self.may_create(write, is_wasting)
        };
        let backlog = self.context.client().backlog();
        let namespace = self.context.owner.key.namespace();
        let results = run_widening(writes, backlog, namespace, width, may_start, |write| {
            self.send_sequence(write)
        })
        .await;

        let sent: Vec<Sent> = results.into_iter().flatten().collect();
        for line in words::done(sent.iter().filter(|one| one.error.is_none()).map(|one| &one.write)) {
            self.context.log(line);
        }
        sent
    }

    /// Whether the creates in this sequence, if it has any, are still worth sending.
    fn may_create(&self, write: &Write, is_wasting: IsWasting<'_>) -> bool {
        if write.sequence().all(|write| write.action != Action::Create) {
            return true;
        }
        let mut tally = self.tally.lock();
        if tally.has_stopped_creating {
            return false;
        }
        let started = tally.creates_started;
        // Looking at what became of the first ones costs a pass over them, so that is done after 1, 3, 7, ….
        let is_time_to_look = (started + 1).is_power_of_two();
        if started > 0 && (self.context.holds_up_others() || is_time_to_look && is_wasting(&self.view())) {
            tally.has_stopped_creating = true;
            self.context.again();
            return false;
        }
        tally.creates_started += 1;
        true
    }

    fn view(&self) -> View<'_> {
        View::new(self.context.connections.resource(), self.context.owner, self.state)
    }
}

/// Runs up to `width` items at once, and passes over those that may not start when their turn comes.
async fn run_widening<T, F: Future>(
    items: Vec<T>,
    backlog: &Backlog,
    namespace: &str,
    width: impl Fn() -> usize,
    may_start: impl Fn(&T) -> bool,
    run: impl Fn(T) -> F,
) -> Vec<F::Output> {
    let mut unstarted: VecDeque<_> = items.into_iter().enumerate().collect();
    let mut running = FuturesUnordered::new();
    let mut results = Vec::new();
    while !unstarted.is_empty() || !running.is_empty() {
        if !running.is_empty() {
            let has_room = !unstarted.is_empty() && running.len() < width().min(WIDEST);
            // The running come first, so that a new one has joined the backlog before that is measured.
            tokio::select! {
                biased;
                ended = running.select_next_some() => {
                    results.push(ended);
                    continue;
                }
                () = backlog.falls_below(namespace, BATCH_BACKLOG), if has_room => {}
            }
        }
        if let Some((position, item)) = unstarted.pop_front()
            && may_start(&item)
        {
            let run = &run;
            running.push(async move { (position, run(item).await) });
        }
    }
    results.sort_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};
    use std::time::Duration;

    use tokio::time::{Instant, sleep};

    use super::*;

    /// Starts `total` items slowly, each of which takes the seconds that `fate` says and then succeeds or fails. Returns
    /// the second at which each was started, and how many succeeded.
    async fn run(total: usize, fate: fn(usize) -> (u64, Result<(), ()>)) -> (Vec<u64>, usize) {
        let begin = Instant::now();
        let starts = RefCell::new(Vec::new());
        let successes = Cell::new(0);
        let has_failed = Cell::new(false);
        let run = async |position| {
            starts.borrow_mut().push(begin.elapsed().as_secs());
            let (seconds, result) = fate(position);
            sleep(Duration::from_secs(seconds)).await;
            match result {
                Ok(()) => successes.set(successes.get() + 1),
                Err(()) => has_failed.set(true),
            }
        };
        let items = (0..total).collect();
        run_widening(
            items,
            &Backlog::default(),
            "a",
            || 1 + successes.get(),
            |_| !has_failed.get(),
            &run,
        )
        .await;
        (starts.take(), successes.get())
    }

    #[tokio::test(start_paused = true)]
    async fn the_width_doubles_with_each_round_trip() {
        assert_eq!(run(9, |_| (1, Ok(()))).await, (vec![0, 1, 1, 2, 2, 2, 2, 3, 3], 9));
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_request_holds_up_no_other() {
        let fate = |position| (if position == 1 { 60 } else { 1 }, Ok(()));
        assert_eq!(run(9, fate).await, (vec![0, 1, 1, 2, 2, 3, 3, 3, 3], 9));
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_ends_it() {
        assert_eq!(run(20, |_| (1, Err(()))).await, (vec![0], 0));
        let fate = |position| if position == 3 { (1, Err(())) } else { (2, Ok(())) };
        assert_eq!(run(20, fate).await, (vec![0, 2, 2, 4, 4, 4, 4], 6));
    }
}
