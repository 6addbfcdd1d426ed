//! Where requests wait until they may be sent: for a token of their budget, and for room among those in flight.
//!
//! A request gets both at the same moment, so it never holds one while it waits for the other.

mod line;
#[cfg(test)]
mod tests;
mod window;

use std::sync::{Arc, Weak};

use oarsman_core::object::Str;
use oarsman_core::{ApiError, Fence, Priority, Request};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use self::line::Line;
use self::window::{Ending, Slot, Window};
use crate::RequestLimit;
use crate::limit::Bucket;

/// One budget's way in. Clones share the budget.
#[derive(Clone)]
pub(crate) struct Gate {
    shared: Arc<Shared>,
    /// Its address names the budget.
    bucket: Arc<Option<Bucket>>,
}

/// The right to have one request in flight, until it is dropped.
pub(crate) struct Pass {
    shared: Arc<Shared>,
    /// `None` for an urgent request, which takes no room.
    slot: Option<Slot>,
    ending: Ending,
}

#[derive(Default)]
struct Shared(Mutex<State>);

#[derive(Default)]
struct State {
    window: Window,
    /// With the one whose turn it is in front.
    budgets: Vec<Budget>,
    /// When a timer will next look at the lines.
    alarm: Option<Instant>,
}

struct Budget {
    bucket: Weak<Option<Bucket>>,
    line: Line<Waiter>,
}

struct Waiter {
    namespace: Str,
    fence: Option<Fence>,
    /// Dropped unused if the fence has closed.
    answer: oneshot::Sender<Pass>,
}

/// What a budget can do now.
enum Step {
    Admit(Waiter),
    NoTokenUntil(Instant),
    Nothing,
}

impl Gate {
    /// Without a request limit.
    pub fn new() -> Self {
        Self::with_budget(Arc::default(), None)
    }

    /// A budget of its own, and the same room for requests in flight.
    pub fn with_limit(&self, limit: RequestLimit) -> Self {
        Self::with_budget(self.shared.clone(), Some(Bucket::new(limit)))
    }

    fn with_budget(shared: Arc<Shared>, bucket: Option<Bucket>) -> Self {
        let bucket = Arc::new(bucket);
        {
            let budgets = &mut shared.0.lock().budgets;
            budgets.retain(|budget| budget.bucket.strong_count() > 0);
            budgets.push(Budget {
                bucket: Arc::downgrade(&bucket),
                line: Line::new(),
            });
        }
        Self { shared, bucket }
    }

    pub async fn admit(&self, request: &Request) -> Result<Pass, ApiError> {
        if request.priority == Priority::Urgent {
            return Ok(self.shared.pass(None));
        }
        let mut answer = self.line_up(request);
        self.shared.dispatch();
        if let Ok(pass) = answer.try_recv() {
            return Ok(pass);
        }
        request.check_fence()?;
        let _waiting = request.begin_waiting();
        answer.await.map_err(|_| ApiError::Fenced)
    }

    fn line_up(&self, request: &Request) -> oneshot::Receiver<Pass> {
        let (answer, receiver) = oneshot::channel();
        let namespace = Str::from(request.key.namespace());
        let waiter = Waiter {
            namespace: namespace.clone(),
            fence: request.fence.clone(),
            answer,
        };
        let mut state = self.shared.0.lock();
        let is_ours = |budget: &&mut Budget| budget.bucket.as_ptr() == Arc::as_ptr(&self.bucket);
        if let Some(budget) = state.budgets.iter_mut().find(is_ours) {
            match request.priority {
                Priority::Background => budget.line.push_event(waiter),
                _ => budget.line.push_work(namespace, waiter),
            }
        }
        receiver
    }
}

impl Shared {
    /// Lets through every request that may go now.
    fn dispatch(self: &Arc<Self>) {
        let now = Instant::now();
        let mut state = self.0.lock();
        let (admitted, next_chance) = state.admit_all(now);
        if let Some(time) = next_chance
            && state.alarm.is_none_or(|alarm| alarm <= now || time < alarm)
            && let Ok(runtime) = Handle::try_current()
        {
            state.alarm = Some(time);
            let shared = self.clone();
            runtime.spawn(async move {
                sleep_until(time).await;
                shared.dispatch();
            });
        }
        // A pass that nobody takes is dropped, which needs the lock.
        drop(state);
        for (waiter, slot) in admitted {
            let _ = waiter.answer.send(self.pass(Some(slot)));
        }
    }

    fn pass(self: &Arc<Self>, slot: Option<Slot>) -> Pass {
        Pass {
            shared: self.clone(),
            slot,
            ending: Ending::Other,
        }
    }
}

impl State {
    /// Also returns when one of those that stay behind may be able to go, other than by a reply.
    fn admit_all(&mut self, now: Instant) -> (Vec<(Waiter, Slot)>, Option<Instant>) {
        self.window.advance_to(now);
        let mut admitted = Vec::new();
        let mut next_chance = None;
        let mut position = 0;
        while let Some(budget) = self.budgets.get_mut(position) {
            let chance = match budget.step(&self.window, now) {
                Step::Admit(waiter) => {
                    let slot = self.window.begin(waiter.namespace.clone(), now);
                    admitted.push((waiter, slot));
                    self.budgets[position..].rotate_left(1);
                    continue;
                }
                Step::NoTokenUntil(time) => Some(time),
                Step::Nothing if budget.line.is_empty() => None,
                Step::Nothing => self.window.next_change(),
            };
            next_chance = next_chance.into_iter().chain(chance).min();
            position += 1;
        }
        (admitted, next_chance)
    }
}

impl Budget {
    fn step(&mut self, window: &Window, now: Instant) -> Step {
        while window.has_any_room(now)
            && let Some(next) = self.line.next(|namespace| window.has_room_for(namespace, now))
        {
            if self.line.peek(&next).is_some_and(Waiter::has_given_up) {
                self.line.take(&next);
                continue;
            }
            if let Some(Some(bucket)) = self.bucket.upgrade().as_deref()
                && let Err(wait) = bucket.take()
            {
                // Each wake-up costs more than its request, so a line with no neighbour to be fair to moves in batches.
                let followers = self.line.len_if_of_one_namespace().map_or(0, |length| length - 1);
                return Step::NoTokenUntil(now + wait + bucket.time_to_gather(followers));
            }
            return self.line.take(&next).map_or(Step::Nothing, Step::Admit);
        }
        Step::Nothing
    }
}

impl Waiter {
    fn has_given_up(&self) -> bool {
        self.answer.is_closed() || self.fence.as_ref().is_some_and(|fence| !fence.is_open())
    }
}

impl Pass {
    /// Tells the window how the request ended: with this error, or well.
    pub fn finish(mut self, error: Option<&ApiError>) {
        self.ending = match error {
            None => Ending::Success,
            Some(ApiError::Throttled(_)) => Ending::Overload,
            Some(error) if error.ran_out_of_time() => Ending::Timeout,
            Some(_) => Ending::Other,
        };
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        if let Some(slot) = self.slot.take() {
            self.shared.0.lock().window.end(slot, self.ending, Instant::now());
            self.shared.dispatch();
        }
    }
}
