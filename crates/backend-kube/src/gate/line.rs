//! The requests that wait for one budget. Namespaces take turns, and events give way to real work.

use std::collections::VecDeque;

use oarsman_core::object::Str;
use oarsman_core::queue::Turns;

/// While the budget is short, one request in this many may be an event.
const EVENT_SHARE: u32 = 20;

pub(super) struct Line<T> {
    by_namespace: Turns<Str, VecDeque<T>>,
    events: VecDeque<T>,
    served_since_event: u32,
}

/// Whose request is next.
pub(super) enum Next {
    Event,
    WorkOf(Str),
}

impl<T> Line<T> {
    pub fn new() -> Self {
        Self {
            by_namespace: Turns::default(),
            events: VecDeque::new(),
            served_since_event: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_namespace.iter().len() == 0 && self.events.is_empty()
    }

    pub fn push_work(&mut self, namespace: Str, request: T) {
        self.by_namespace.line_of(namespace).push_back(request);
    }

    pub fn push_event(&mut self, request: T) {
        self.events.push_back(request);
    }

    /// How many requests other than events wait, if there are some and all are of one namespace.
    pub fn len_if_of_one_namespace(&self) -> Option<usize> {
        let mut namespaces = self.by_namespace.iter();
        let (_, requests) = namespaces.next()?;
        (namespaces.len() == 0).then_some(requests.len())
    }

    /// A namespace without room is passed over, and keeps its turn. Events need no room of their namespace's: they are
    /// sent one at a time, so one that waited would hold up all.
    pub fn next(&self, has_room: impl Fn(&str) -> bool) -> Option<Next> {
        let event = (!self.events.is_empty()).then_some(Next::Event);
        if event.is_some() && self.served_since_event >= EVENT_SHARE - 1 {
            return event;
        }
        let namespace = self.by_namespace.next_where(|namespace, _| has_room(namespace));
        namespace.cloned().map(Next::WorkOf).or(event)
    }

    pub fn peek(&self, next: &Next) -> Option<&T> {
        match next {
            Next::Event => self.events.front(),
            Next::WorkOf(namespace) => self.by_namespace.get(namespace)?.front(),
        }
    }

    pub fn take(&mut self, next: &Next) -> Option<T> {
        let Next::WorkOf(namespace) = next else {
            self.served_since_event = 0;
            return self.events.pop_front();
        };
        self.served_since_event = self.served_since_event.saturating_add(1);
        self.by_namespace
            .serve(namespace, VecDeque::pop_front, VecDeque::is_empty)?
    }
}
