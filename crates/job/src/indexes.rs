//! Sets of completion indexes, in the form `0,1,3-5,7`.

use std::fmt;
use std::ops::Range;

/// Ascending runs that neither touch nor overlap, so the cost follows the text, not the number of indexes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct IndexSet(Vec<Range<u32>>);

impl IndexSet {
    /// Skips what cannot be parsed and cuts off everything from `limit` up.
    pub fn parse(text: &str, limit: u32) -> Self {
        let run = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            Some(first.parse().ok()?..last.parse::<u32>().ok()?.saturating_add(1).min(limit))
        };
        Self::of_runs(text.split(',').filter_map(run).collect())
    }

    pub fn with(&self, indexes: impl IntoIterator<Item = u32>) -> Self {
        Self::of_runs(
            self.0
                .iter()
                .cloned()
                .chain(indexes.into_iter().map(|index| index..index.saturating_add(1)))
                .collect(),
        )
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::of_runs([&self.0[..], &other.0].concat())
    }

    pub fn contains(&self, index: u32) -> bool {
        self.0
            .get(self.0.partition_point(|run| run.end <= index))
            .is_some_and(|run| run.start <= index)
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(ExactSizeIterator::len).sum()
    }

    pub fn overlap(&self, other: &Self) -> usize {
        self.len() + other.len() - self.union(other).len()
    }

    /// The indexes below `limit` that are not in the set, ascending.
    pub fn gaps(&self, limit: u32) -> impl Iterator<Item = u32> {
        let starts = std::iter::once(0).chain(self.0.iter().map(|run| run.end));
        let ends = self.0.iter().map(|run| run.start).chain([limit]);
        starts.zip(ends).flat_map(move |(start, end)| start..end.min(limit))
    }

    fn of_runs(mut runs: Vec<Range<u32>>) -> Self {
        runs.retain(|run| !run.is_empty());
        runs.sort_by_key(|run| run.start);
        runs.dedup_by(|next, run| {
            let joins = next.start <= run.end;
            if joins {
                run.end = run.end.max(next.end);
            }
            joins
        });
        Self(runs)
    }
}

impl fmt::Display for IndexSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, run) in self.0.iter().enumerate() {
            let comma = if position == 0 { "" } else { "," };
            let first = run.start;
            let last = run.end - 1;
            match run.len() {
                1 => write!(f, "{comma}{first}")?,
                2 => write!(f, "{comma}{first},{last}")?,
                _ => write!(f, "{comma}{first}-{last}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_leniently_and_written_as_upstream_writes_it() {
        for (text, limit, written) in [
            ("0-1,3,4,5,7", 9, "0,1,3-5,7"),
            ("x,2-,4,1", 9, "1,4"),
            ("0-8,20", 3, "0-2"),
            ("5-3,4294967295", 9, ""),
            ("", 9, ""),
        ] {
            assert_eq!(IndexSet::parse(text, limit).to_string(), written);
        }
    }

    #[test]
    fn gaps_are_the_indexes_still_to_run() {
        let set = IndexSet::parse("0,1,4", 9).with([5, 7]);
        assert_eq!(set.gaps(9).collect::<Vec<_>>(), [2, 3, 6, 8]);
        assert_eq!(
            (
                set.len(),
                set.contains(5),
                set.contains(6),
                set.overlap(&IndexSet::parse("1-4", 9))
            ),
            (5, true, false, 2)
        );
    }
}
