//! The state machine against a model that is written with lists and an eager timer.

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestCaseResult};

use super::*;

const KEYS: u8 = 8;

#[derive(Clone, Debug)]
enum Step {
    Add(u8, Priority),
    AddAfter(u8, Priority, u64),
    Take,
    Done(u8),
    Advance(u64),
    ShutDown,
}

/// With one group and no ageing, it is first in, first out.
#[derive(Default)]
struct Model {
    groups: u8,
    ageing: Option<u64>,
    /// In the order in which they came.
    waiting: Vec<Entry>,
    working: Vec<u8>,
    again: Vec<Entry>,
    /// Each with the time at which it is due.
    timers: Vec<Entry>,
    /// The groups that have a waiting key, each with whether an old key may have its next turn.
    turns: Vec<(u8, bool)>,
    closed: bool,
}

#[derive(Clone, Copy)]
struct Entry {
    key: u8,
    priority: Priority,
    time: u64,
}

impl Model {
    fn add(&mut self, mut entry: Entry) {
        if self.closed {
            return;
        }
        if self.ageing.is_none() {
            entry.priority = Priority::Fresh;
        }
        if let Some(known) = self
            .waiting
            .iter_mut()
            .chain(&mut self.again)
            .find(|known| known.key == entry.key)
        {
            known.priority = known.priority.min(entry.priority);
        } else if self.working.contains(&entry.key) {
            self.again.push(entry);
        } else {
            self.line_up(entry);
        }
    }

    fn add_timer(&mut self, mut entry: Entry) {
        if let Some(position) = self.timers.iter().position(|timer| timer.key == entry.key) {
            entry.priority = entry.priority.min(self.timers[position].priority);
            if self.timers[position].time <= entry.time {
                self.timers[position].priority = entry.priority;
                return;
            }
            self.timers.remove(position);
        }
        self.timers.push(entry);
    }

    fn line_up(&mut self, entry: Entry) {
        let group = entry.key % self.groups;
        if self.turns.iter().all(|turn| turn.0 != group) {
            self.turns.push((group, false));
        }
        self.waiting.push(entry);
    }

    fn take(&mut self, now: u64) -> Option<u8> {
        if self.turns.is_empty() {
            return None;
        }
        let (group, is_turn_of_the_old) = self.turns.remove(0);
        let own: Vec<_> = self
            .waiting
            .iter()
            .filter(|entry| entry.key % self.groups == group)
            .collect();
        let urgent = own.iter().min_by_key(|entry| entry.priority)?;
        let is_old = |entry: &Entry| self.ageing.is_some_and(|ageing| now - entry.time >= ageing);
        let old = own
            .iter()
            .find(|entry| is_turn_of_the_old && entry.priority > urgent.priority && is_old(entry));
        let key = old.unwrap_or(urgent).key;
        if own.len() > 1 {
            self.turns.push((group, old.is_none()));
        }
        self.waiting.retain(|entry| entry.key != key);
        self.working.push(key);
        Some(key)
    }

    fn done(&mut self, key: u8, now: u64) {
        self.working.retain(|other| *other != key);
        if let Some(position) = self.again.iter().position(|entry| entry.key == key) {
            let entry = self.again.remove(position);
            self.line_up(Entry { time: now, ..entry });
        }
    }

    fn advance_to(&mut self, now: u64) {
        self.timers.sort_by_key(|timer| timer.time);
        let due: Vec<_> = self.timers.extract_if(.., |timer| timer.time <= now).collect();
        for timer in due {
            self.add(timer);
        }
    }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let priority = || prop::sample::select(&[Priority::Fresh, Priority::Retry, Priority::Backlog][..]);
    let step = prop_oneof![
        60 => (0..KEYS, priority()).prop_map(|(key, priority)| Step::Add(key, priority)),
        40 => (0..KEYS, priority(), 1..6u64).prop_map(|(key, priority, delay)| Step::AddAfter(key, priority, delay)),
        40 => Just(Step::Take),
        60 => (0..KEYS).prop_map(Step::Done),
        30 => (1..4u64).prop_map(Step::Advance),
        1 => Just(Step::ShutDown),
    ];
    prop::collection::vec(step, 0..120)
}

fn compare(mut state: State<u8>, mut model: Model, steps: Vec<Step>) -> TestCaseResult {
    let start = Instant::now();
    let at = |seconds| start + Duration::from_secs(seconds);
    let mut now = 0;
    let drain = vec![Step::Take; usize::from(KEYS) + 1];
    for step in steps.into_iter().chain(drain) {
        match step {
            Step::Add(key, priority) => {
                state.add(key, priority, at(now));
                model.add(Entry {
                    key,
                    priority,
                    time: now,
                });
            }
            Step::AddAfter(key, priority, delay) => {
                let time = now + delay;
                state.promote(at(now));
                state.add_at(key, priority, at(time));
                model.add_timer(Entry { key, priority, time });
            }
            Step::Take => {
                prop_assert_eq!(state.take(at(now), |_| true).map(|taken| taken.0), model.take(now));
                prop_assert_eq!(state.len(), model.waiting.len());
            }
            Step::Done(key) if model.working.contains(&key) => {
                state.done(&key, at(now));
                model.done(key, now);
            }
            Step::Done(_) => {}
            Step::Advance(seconds) => {
                now += seconds;
                model.advance_to(now);
            }
            Step::ShutDown => {
                state.shut_down(at(now));
                model.closed = true;
            }
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]

    #[test]
    fn a_plain_queue_is_first_in_first_out_whatever_the_priorities(steps in steps()) {
        compare(State::new(), Model { groups: 1, ..Model::default() }, steps)?;
    }

    #[test]
    fn groups_and_priorities_hand_out_what_the_model_does(
        steps in steps(),
        groups in 1..4u8,
        ageing in prop::option::of(0..6u64),
    ) {
        let mut state = State::new();
        state.group_of = Some(Box::new(move |key: &u8| u64::from(key % groups)));
        state.ageing = ageing.map(Duration::from_secs);
        compare(state, Model { groups, ageing, ..Model::default() }, steps)?;
    }
}
