//! The events that wait to be sent. Namespaces take turns, and when it is full the longest line gives up a place.

use std::collections::VecDeque;

use crate::object::Str;

const CAPACITY: usize = 1000;

pub(super) struct Outbox<E> {
    /// None is empty. The first event of the first line is the one being sent.
    lines: VecDeque<(Str, VecDeque<E>)>,
    len: usize,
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
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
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
        // Of equally long lines this is the last, so the event being sent stays.
        if let Some((_, longest)) = self.lines.iter_mut().max_by_key(|(_, line)| line.len()) {
            longest.pop_back();
        }
        self.lines.retain(|(_, line)| !line.is_empty());
        Loss::One
    }

    pub fn next(&self) -> Option<&E> {
        self.lines.front()?.1.front()
    }

    /// Removes the [`next`](Self::next) event, and gives another namespace its turn.
    pub fn advance(&mut self) {
        let Some((namespace, mut line)) = self.lines.pop_front() else {
            return;
        };
        line.pop_front();
        self.len -= 1;
        if !line.is_empty() {
            self.lines.push_back((namespace, line));
        }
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
        outbox.advance();
        assert_eq!((outbox.next(), outbox.len), (Some(&"news"), CAPACITY - 1));
    }
}
