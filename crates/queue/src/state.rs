//! The queue as a plain state machine: no locks, no waiting, and time is an argument.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use crate::Key;

/// When a delayed key is due. The counter keeps keys with equal times in the order they came.
type Slot = (Instant, u64);

pub(crate) struct State<K> {
    /// Every key here is in `dirty` and not in `in_progress`.
    ready: VecDeque<K>,
    /// Keys that need work, with the time they were added.
    dirty: HashMap<K, Instant>,
    in_progress: HashMap<K, Instant>,
    /// The inverse of `slots`.
    delayed: BTreeMap<Slot, K>,
    slots: HashMap<K, Slot>,
    next_slot: u64,
    shutting_down: bool,
    pub adds: u64,
    pub retries: u64,
}

impl<K: Key> State<K> {
    pub fn new() -> Self {
        Self {
            ready: VecDeque::new(),
            dirty: HashMap::new(),
            in_progress: HashMap::new(),
            delayed: BTreeMap::new(),
            slots: HashMap::new(),
            next_slot: 0,
            shutting_down: false,
            adds: 0,
            retries: 0,
        }
    }

    /// Returns whether a worker has something new to take.
    pub fn add(&mut self, key: K, now: Instant) -> bool {
        self.promote(now) | self.mark_dirty(key, now)
    }

    /// Returns whether the next due time moved closer.
    pub fn add_at(&mut self, key: K, due: Instant) -> bool {
        if self.shutting_down {
            return false;
        }
        if let Some(slot) = self.slots.get(&key) {
            if slot.0 <= due {
                return false;
            }
            self.delayed.remove(slot);
        }
        let soonest = self.next_due().is_none_or(|next| due < next);
        self.next_slot += 1;
        self.slots.insert(key.clone(), (due, self.next_slot));
        self.delayed.insert((due, self.next_slot), key);
        soonest
    }

    /// Adds the delayed keys that are due, and returns whether any became ready.
    pub fn promote(&mut self, now: Instant) -> bool {
        let mut any = false;
        while let Some(entry) = self.delayed.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((due, _), key) = entry.remove_entry();
            self.slots.remove(&key);
            any |= self.mark_dirty(key, due);
        }
        any
    }

    /// The next key, and how long it waited.
    pub fn take(&mut self, now: Instant) -> Option<(K, Duration)> {
        self.promote(now);
        let key = self.ready.pop_front()?;
        let added = self.dirty.remove(&key).unwrap_or(now);
        self.in_progress.insert(key.clone(), now);
        Some((key, now - added))
    }

    /// Returns how long the key was in progress.
    pub fn done(&mut self, key: &K, now: Instant) -> Duration {
        self.promote(now);
        let started = self.in_progress.remove(key).unwrap_or(now);
        if self.dirty.contains_key(key) {
            self.ready.push_back(key.clone());
        }
        now - started
    }

    pub fn shut_down(&mut self, now: Instant) {
        self.promote(now);
        self.shutting_down = true;
        self.delayed.clear();
        self.slots.clear();
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.delayed.keys().next().map(|slot| slot.0)
    }

    pub fn len(&self) -> usize {
        self.ready.len()
    }

    /// No key will ever be handed out again.
    pub fn is_exhausted(&self) -> bool {
        self.shutting_down && self.dirty.is_empty()
    }

    pub fn is_drained(&self) -> bool {
        self.dirty.is_empty() && self.in_progress.is_empty()
    }

    pub fn work_ages(&self, now: Instant) -> impl Iterator<Item = Duration> {
        self.in_progress.values().map(move |started| now - *started)
    }

    fn mark_dirty(&mut self, key: K, now: Instant) -> bool {
        if self.shutting_down || self.dirty.contains_key(&key) {
            return false;
        }
        self.adds += 1;
        self.dirty.insert(key.clone(), now);
        let free = !self.in_progress.contains_key(&key);
        if free {
            self.ready.push_back(key);
        }
        free
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[derive(Clone, Debug)]
    enum Step {
        Add(u8),
        AddAfter(u8, u64),
        Take,
        Done(u8),
        Advance(u64),
        ShutDown,
    }

    /// The contract, written with lists and an eager timer.
    #[derive(Default)]
    struct Model {
        waiting: Vec<u8>,
        working: Vec<u8>,
        again: Vec<u8>,
        timers: Vec<(u64, u8)>,
        closed: bool,
    }

    impl Model {
        fn add(&mut self, key: u8) {
            let list = if self.working.contains(&key) {
                &mut self.again
            } else {
                &mut self.waiting
            };
            if !self.closed && !list.contains(&key) {
                list.push(key);
            }
        }
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            20 => (0..4u8).prop_map(Step::Add),
            20 => (0..4u8, 1..6u64).prop_map(|(key, delay)| Step::AddAfter(key, delay)),
            20 => Just(Step::Take),
            20 => (0..4u8).prop_map(Step::Done),
            15 => (1..4u64).prop_map(Step::Advance),
            1 => Just(Step::ShutDown),
        ]
    }

    proptest! {
            #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..Default::default() })]
            #[test]
            fn the_queue_hands_out_what_a_simple_model_does(steps in prop::collection::vec(step(), 0..80)) {
                let start = Instant::now();
                let at = |seconds| start + Duration::from_secs(seconds);
                let mut state = State::new();
                let mut model = Model::default();
                let mut now = 0;
                for step in steps {
                    match step {
                        Step::Add(key) => {
                            state.add(key, at(now));
                            model.add(key);
                        }
                        Step::AddAfter(key, delay) => {
                            state.promote(at(now));
                            state.add_at(key, at(now + delay));
                            if !model.timers.iter().any(|timer| timer.1 == key && timer.0 <= now + delay) {
                                model.timers.retain(|timer| timer.1 != key);
                                model.timers.push((now + delay, key));
                            }
                        }
                        Step::Take => {
                            let expected = (!model.waiting.is_empty()).then(|| model.waiting.remove(0));
                            model.working.extend(expected);
                            prop_assert_eq!(state.take(at(now)).map(|taken| taken.0), expected);
                        }
                        Step::Done(key) if model.working.contains(&key) => {
                            state.done(&key, at(now));
                            model.working.retain(|other| *other != key);
                            model.waiting.extend(model.again.extract_if(.., |other| *other == key));
                        }
                        Step::Done(_) => {}
                        Step::Advance(seconds) => {
                            now += seconds;
                            model.timers.sort_by_key(|timer| timer.0);
                            let due: Vec<_> = model.timers.extract_if(.., |timer| timer.0 <= now).collect();
    for timer in due {
    model.add(timer.1);
    }
                        }
                        Step::ShutDown => {
                            state.shut_down(at(now));
                            model.closed = true;
                        }
                    }
                }
                state.promote(at(now));
                prop_assert_eq!(Vec::from(state.ready), model.waiting);
            }
        }
}
