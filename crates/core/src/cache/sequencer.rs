//! Puts the events of several watches into the order in which the server stored them.
//!
//! Each watch has its own connection, so a child's event can overtake the change to its owner that caused it. A
//! controller does not mind. `shadow` does, since it asks what was known just before each write. The order is that of
//! the resource versions, which one etcd draws from a single counter.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::encoded::Encoded;
use crate::api::{ApiError, EventStream, WatchEvent};
use crate::object::{Decoder, Version};

/// How long an event waits for earlier ones from other watches.
const DELAY: Duration = Duration::from_millis(500);
/// The longest that an event waits, beyond that, for another watch to open again.
const LONGEST_REOPENING: Duration = Duration::from_secs(5);
/// A watch is not read while this many of its events wait.
const MOST_WAITING: usize = 10_000;

#[derive(Clone, Default)]
pub(crate) struct Sequencer(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    lanes_opened: u64,
    /// The version of each lane's first waiting event.
    heads: BTreeMap<u64, Version>,
    /// Watches that have ended, and have not been opened again.
    lanes_closed: usize,
    last_reopening: Option<Instant>,
}

/// One watch.
struct Lane {
    sequencer: Sequencer,
    number: u64,
    /// `None` once it has ended.
    source: Option<EventStream>,
    waiting: VecDeque<Delayed>,
    decoder: Decoder,
}

/// What keeps an event that is due from going out.
enum Obstacle {
    EarlierEvent,
    ReopeningUntil(Instant),
    Nothing,
}

struct Delayed {
    event: Result<WatchEvent, ApiError>,
    version: Version,
    due: Instant,
}

impl Sequencer {
    /// The same events, each after those with a lower version in the other streams of this sequencer.
    pub fn order(&self, events: EventStream) -> EventStream {
        let mut state = self.0.state.lock();
        state.lanes_opened += 1;
        if state.lanes_closed > 0 {
            state.lanes_closed -= 1;
            state.last_reopening = Some(Instant::now());
            self.0.changed.notify_waiters();
        }
        let lane = Lane {
            sequencer: self.clone(),
            number: state.lanes_opened,
            source: Some(events),
            waiting: VecDeque::new(),
            decoder: Decoder::default(),
        };
        stream::unfold(lane, |mut lane| async { Some((lane.next().await?, lane)) }).boxed()
    }

    async fn turn_of(&self, version: Version, due: Instant) {
        sleep_until(due).await;
        loop {
            let changed = self.0.changed.notified();
            let obstacle = self.0.state.lock().obstacle(version, due + LONGEST_REOPENING);
            match obstacle {
                Obstacle::EarlierEvent => changed.await,
                Obstacle::ReopeningUntil(time) => drop(timeout_at(time, changed).await),
                Obstacle::Nothing => break,
            }
        }
        // Whoever the last event woke runs first.
        tokio::task::yield_now().await;
    }
}

impl State {
    /// A watch that has ended gets until `deadline` to open again, and to bring what it has missed.
    fn obstacle(&self, version: Version, deadline: Instant) -> Obstacle {
        if self.heads.values().any(|head| *head < version) {
            return Obstacle::EarlierEvent;
        }
        let caught_up = if self.lanes_closed > 0 {
            Some(deadline)
        } else {
            self.last_reopening.map(|reopened| deadline.min(reopened + DELAY))
        };
        match caught_up {
            Some(time) if Instant::now() < time => Obstacle::ReopeningUntil(time),
            _ => Obstacle::Nothing,
        }
    }
}

impl Lane {
    async fn next(&mut self) -> Option<Result<WatchEvent, ApiError>> {
        loop {
            let has_room = self.waiting.len() < MOST_WAITING;
            let arrival = match (self.waiting.front(), &mut self.source) {
                (None, None) => return None,
                (None, Some(source)) => source.next().await,
                (Some(head), Some(source)) if has_room => tokio::select! {
                    biased;
                    arrival = source.next() => arrival,
                    () = self.sequencer.turn_of(head.version, head.due) => return self.release(),
                },
                (Some(head), _) => {
                    self.sequencer.turn_of(head.version, head.due).await;
                    return self.release();
                }
            };
            match arrival {
                Some(event) => self.delay(event),
                None => self.source = None,
            }
        }
    }

    fn delay(&mut self, event: Result<WatchEvent, ApiError>) {
        let meta = event
            .as_ref()
            .ok()
            .and_then(|event| Encoded::of(&event.object).ok()?.meta(&mut self.decoder).ok());
        self.waiting.push_back(Delayed {
            event,
            version: meta.map(|meta| meta.version).unwrap_or_default(),
            due: Instant::now() + DELAY,
        });
        if self.waiting.len() == 1 {
            self.show_head();
        }
    }

    fn release(&mut self) -> Option<Result<WatchEvent, ApiError>> {
        let head = self.waiting.pop_front()?;
        self.show_head();
        Some(head.event)
    }

    fn show_head(&self) {
        let shared = &self.sequencer.0;
        match self.waiting.front() {
            Some(head) => shared.state.lock().heads.insert(self.number, head.version),
            None => shared.state.lock().heads.remove(&self.number),
        };
        shared.changed.notify_waiters();
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        self.waiting.clear();
        self.sequencer.0.state.lock().lanes_closed += 1;
        self.show_head();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tokio::time::sleep;

    use super::*;
    use crate::api::WatchEventKind;

    /// A watch that stays open, and whose events arrive these many milliseconds apart.
    fn watch(events: &'static [(u64, u32)]) -> EventStream {
        let arrive = |(pause, version): &(u64, u32)| {
            let object = json!({"metadata": {"name": "a", "resourceVersion": version.to_string()}});
            let pause = Duration::from_millis(*pause);
            async move {
                sleep(pause).await;
                Ok(WatchEvent {
                    kind: WatchEventKind::Modified,
                    object: object.to_string().into(),
                })
            }
        };
        stream::iter(events).then(arrive).chain(stream::pending()).boxed()
    }

    async fn merged_versions(first: EventStream, second: EventStream, count: usize) -> Vec<Value> {
        let version = |event: Result<WatchEvent, ApiError>| {
            let object: Value = serde_json::from_slice(&event.unwrap().object).unwrap();
            object["metadata"]["resourceVersion"].clone()
        };
        stream::select(first, second).take(count).map(version).collect().await
    }

    #[tokio::test(start_paused = true)]
    async fn an_event_that_was_overtaken_still_comes_first() {
        let sequencer = Sequencer::default();
        let quick = sequencer.order(watch(&[(0, 2), (10, 4)]));
        let slow = sequencer.order(watch(&[(300, 1), (10, 3), (0, 5)]));
        assert_eq!(merged_versions(quick, slow, 5).await, ["1", "2", "3", "4", "5"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_is_slow_to_open_again_keeps_its_place() {
        let sequencer = Sequencer::default();
        let steady = sequencer.order(watch(&[(0, 2)]));
        drop(sequencer.order(watch(&[])));
        let reopened = stream::once(async move {
            sleep(Duration::from_secs(3)).await;
            sequencer.order(watch(&[(100, 1)]))
        });
        assert_eq!(merged_versions(steady, reopened.flatten().boxed(), 2).await, ["1", "2"]);
    }
}
