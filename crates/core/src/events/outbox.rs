//! The events that wait to be sent. Namespaces take turns, and when it is full the longest line gives up a place.

use std::collections::VecDeque;

use oarsman_queue::Turns;

use crate::object::Str;

const CAPACITY: usize = 1000;
/// More than the namespaces whose requests may hang at once.
const MOST_AT_ONCE: usize = 40;

pub(super) struct Outbox<E> {
    lines: Turns<Str, VecDeque<E>>,
    len: usize,
    /// The namespaces of which an event is being sent. One at a time keeps each namespace's events in order.
    sending: Vec<Str>,
}

/// Whether taking an event in cost one, be it that or another.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Loss {
    None,
    One,
}

impl<E> Outbox<E> {
    pub fn new() -> Self {
        Self {
            lines: Turns::default(),
            len: 0,
            sending: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0 && self.sending.is_empty()
    }

    pub fn push(&mut self, namespace: &Str, event: E) -> Loss {
        self.lines.line_of(namespace.clone()).push_back(event);
        if self.len < CAPACITY {
            self.len += 1;
            return Loss::None;
        }
        if let Some((longest, _)) = self.lines.iter().max_by_key(|(_, line)| line.len()) {
            self.lines
                .serve(&longest.clone(), VecDeque::pop_back, VecDeque::is_empty);
        }
        Loss::One
    }

    /// The next event of the namespace whose turn it is. Call [`sent`](Self::sent) when it has been dealt with.
    pub fn take(&mut self) -> Option<(Str, E)> {
        if self.sending.len() == MOST_AT_ONCE {
            return None;
        }
        let namespace = self.lines.next_where(|name, _| !self.sending.contains(name))?.clone();
        let event = self
            .lines
            .serve(&namespace, VecDeque::pop_front, VecDeque::is_empty)??;
        self.len -= 1;
        self.sending.push(namespace.clone());
        Some((namespace, event))
    }

    pub fn sent(&mut self, namespace: &Str) {
        self.sending.retain(|other| other != namespace);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_in_one_namespace_neither_delays_nor_displaces_anothers_event() {
        let mut outbox = Outbox::new();
        for _ in 0..CAPACITY {
            assert_eq!(outbox.push(&"busy".into(), "flood"), Loss::None);
        }
        assert_eq!(outbox.push(&"quiet".into(), "news"), Loss::One);
        assert_eq!(outbox.push(&"busy".into(), "flood"), Loss::One);
        let taken = [outbox.take(), outbox.take(), outbox.take()];
        assert_eq!(
            taken.map(|one| one.map(|(_, event)| event)),
            [Some("news"), Some("flood"), None]
        );
        outbox.sent(&"busy".into());
        assert!(outbox.take().is_some());
    }
}
