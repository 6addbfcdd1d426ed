//! The requests that wait for one budget. Namespaces take turns, and events give way to real work.

use std::collections::{HashMap, VecDeque};

use oarsman_core::object::Str;

/// While the budget is short, one request in this many may be an event.
const EVENT_SHARE: u32 = 20;

pub(super) struct Line<T> {
    /// None is empty.
    by_namespace: HashMap<Str, VecDeque<T>>,
    /// Exactly those namespaces, with the one whose turn it is in front.
    turns: VecDeque<Str>,
    events: VecDeque<T>,
    served_since_event: u32,
}

/// Whose request is next.
#[derive(Clone, Copy)]
pub(super) enum Turn {
    Event,
    /// A position among the namespaces.
    Work(usize),
}

impl<T> Line<T> {
    pub fn new() -> Self {
        Self {
            by_namespace: HashMap::new(),
            turns: VecDeque::new(),
            events: VecDeque::new(),
            served_since_event: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.turns.is_empty() && self.events.is_empty()
    }

    /// How many requests other than events wait, if there are some and all are of one namespace.
    pub fn len_if_of_one_namespace(&self) -> Option<usize> {
        if self.turns.len() > 1 {
            return None;
        }
        self.by_namespace.get(self.turns.front()?).map(VecDeque::len)
    }

    pub fn push_work(&mut self, namespace: Str, request: T) {
        let own = self.by_namespace.entry(namespace.clone()).or_default();
        if own.is_empty() {
            self.turns.push_back(namespace);
        }
        own.push_back(request);
    }

    pub fn push_event(&mut self, request: T) {
        self.events.push_back(request);
    }

    /// A namespace without room is passed over, and keeps its turn. Events need no room of their namespace's: they are
    /// sent one at a time, so one that waited would hold up all.
    pub fn next_turn(&self, has_room: impl Fn(&str) -> bool) -> Option<Turn> {
        let event = (!self.events.is_empty()).then_some(Turn::Event);
        if event.is_some() && self.served_since_event >= EVENT_SHARE - 1 {
            return event;
        }
        let work = self.turns.iter().position(|namespace| has_room(namespace));
        work.map(Turn::Work).or(event)
    }

    pub fn peek(&self, turn: Turn) -> Option<&T> {
        match turn {
            Turn::Event => self.events.front(),
            Turn::Work(position) => self.by_namespace.get(self.turns.get(position)?)?.front(),
        }
    }

    pub fn take(&mut self, turn: Turn) -> Option<T> {
        let Turn::Work(position) = turn else {
            self.served_since_event = 0;
            return self.events.pop_front();
        };
        self.served_since_event = self.served_since_event.saturating_add(1);
        let namespace = self.turns.remove(position)?;
        let own = self.by_namespace.get_mut(&namespace)?;
        let request = own.pop_front();
        if own.is_empty() {
            self.by_namespace.remove(&namespace);
        } else {
            self.turns.push_back(namespace);
        }
        request
    }
}
