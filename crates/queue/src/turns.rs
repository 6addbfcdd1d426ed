//! The one fair queue: groups that take turns.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

/// A line `L` for each group `G` that has something waiting. A group that has been served goes to the back.
///
/// ```
/// use std::collections::VecDeque;
///
/// let mut turns = oarsman_queue::Turns::<&str, VecDeque<u32>>::default();
/// turns.line_of("busy").extend([1, 2, 3]);
/// turns.line_of("quiet").push_back(4);
/// let mut served = Vec::new();
/// while let Some(group) = turns.next_where(|_, _| true).copied() {
///     served.extend(turns.serve(&group, VecDeque::pop_front, VecDeque::is_empty).flatten());
/// }
/// assert_eq!(served, [1, 4, 2, 3]);
/// ```
#[derive(Debug)]
pub struct Turns<G, L> {
    lines: HashMap<G, L>,
    /// Exactly the groups of `lines`, with the one whose turn it is in front.
    order: VecDeque<G>,
}

impl<G, L> Default for Turns<G, L> {
    fn default() -> Self {
        Self {
            lines: HashMap::new(),
            order: VecDeque::new(),
        }
    }
}

impl<G: Clone + Eq + Hash, L: Default> Turns<G, L> {
    /// The line to add to. A group that had none gets the last turn.
    pub fn line_of(&mut self, group: G) -> &mut L {
        self.lines.entry(group).or_insert_with_key(|group| {
            self.order.push_back(group.clone());
            L::default()
        })
    }

    /// The group's line, if it has something waiting.
    pub fn get(&self, group: &G) -> Option<&L> {
        self.lines.get(group)
    }

    /// The groups that have something waiting, in the order of their turns.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&G, &L)> {
        self.order.iter().map(|group| (group, &self.lines[group]))
    }

    /// The first group that `is_open`. One that is passed over keeps its turn.
    pub fn next_where(&self, is_open: impl Fn(&G, &L) -> bool) -> Option<&G> {
        self.iter()
            .find(|(group, line)| is_open(group, line))
            .map(|(group, _)| group)
    }

    /// Lets `take` take from the group's line. The group then goes to the back or, if its line `is_empty`, leaves.
    pub fn serve<T>(
        &mut self,
        group: &G,
        take: impl FnOnce(&mut L) -> T,
        is_empty: impl FnOnce(&L) -> bool,
    ) -> Option<T> {
        let position = self.order.iter().position(|other| other == group)?;
        let line = self.lines.get_mut(group)?;
        let taken = take(line);
        let served = self.order.remove(position)?;
        if is_empty(line) {
            self.lines.remove(group);
        } else {
            self.order.push_back(served);
        }
        Some(taken)
    }
}
