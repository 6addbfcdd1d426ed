//! The events that wait to be sent. Namespaces take turns, and when it is full the longest line gives up a place.

use std::collections::VecDeque;

use crate::object::Str;

const CAPACITY: usize = 1000;
/// More than the namespaces whose requests may hang at once.
const MOST_AT_ONCE: usize = 40;

pub(super) struct Outbox<E> {
    /// None is empty.
    lines: VecDeque<(Str, VecDeque<E>)>,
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
            lines: VecDeque::new(),
            len: 0,
            sending: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0 && self.sending.is_empty()
    }

    pub fn push(&mut self, namespace: &Str, event: E) -> Loss {
        match self.lines.iter_mut().find(|(name, _)| name == namespace) {
            Some((_, line)) => line.push_back(event),
            None => self.lines.push_back((namespace.clone(), VecDeque::from([event]))),
        }
        if self.len < CAPACITY {
            self.len += 1;
            return Loss::None;
        }
        if let Some((_, longest)) = self.lines.iter_mut().max_by_key(|(_, line)| line.len()) {
            longest.pop_back();
        }
        self.lines.retain(|(_, line)| !line.is_empty());
        Loss::One
    }

    /// The next event of the namespace whose turn it is. Call [`sent`](Self::sent) when it has been dealt with.
    pub fn take(&mut self) -> Option<(Str, E)> {
        if self.sending.len() == MOST_AT_ONCE {
            return None;
        }
        let position = self.lines.iter().position(|(name, _)| !self.sending.contains(name))?;
        let (namespace, mut line) = self.lines.remove(position)?;
        let event = line.pop_front()?;
        self.len -= 1;
        self.sending.push(namespace.clone());
        if !line.is_empty() {
            self.lines.push_back((namespace.clone(), line));
        }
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
            [Some("flood"), Some("news"), None]
        );
        outbox.sent(&"busy".into());
        assert!(outbox.take().is_some());
    }
}
