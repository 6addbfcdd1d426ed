//! The floors of an Indexed Job's [derived names](Names): one for each unfinished index that has lost a pod.
//!
//! One floor for all would let an index's name depend on how the others have fared.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use oarsman_core::object::Names;
use oarsman_core::pods::Pod;

use crate::accounting::Tally;
use crate::job::Job;

/// Such as `3:1,7:2`. The prefix `oarsman/` would make it look like a misspelt option.
pub const INDEX_FLOORS: &str = "oarsman-index-name-floors";
/// Beyond this many, an index uses a name again once its pod has gone.
const MOST_FLOORS: usize = 1000;

#[derive(Clone, Default, PartialEq)]
pub struct IndexFloors(BTreeMap<u32, u32>);

pub fn prefix(job: &Job, index: u32) -> String {
    let suffix = format!("-{index}-");
    job.meta
        .name()
        .chars()
        .take(Names::LONGEST_PREFIX - suffix.len())
        .chain(suffix.chars())
        .collect()
}

impl IndexFloors {
    pub fn stored(job: &Job) -> Self {
        let entry = |text: &str| {
            let (index, floor) = text.split_once(':')?;
            Some((index.parse().ok()?, floor.parse().ok()?))
        };
        let entries = job.annotations.get(INDEX_FLOORS).unwrap_or_default().split(',');
        Self(entries.filter_map(entry).take(MOST_FLOORS).collect())
    }

    /// Over the names of the `lost` pods.
    pub fn raised<'a>(mut self, job: &Job, tally: &Tally, lost: impl Iterator<Item = &'a Arc<Pod>>) -> Self {
        self.0.retain(|index, _| !tally.is_over(*index));
        let mut lost: Vec<_> = lost
            .filter_map(|pod| Some((job.spec.index_of(pod)?, pod.name())))
            .collect();
        lost.retain(|(index, _)| !tally.is_over(*index));
        lost.sort_unstable();
        let names: HashSet<_> = lost.iter().map(|(_, name)| *name).collect();
        for (index, _) in lost {
            let series = Names::new(&job.meta.uid, &prefix(job, index), "");
            let floor = self.of(index);
            let raised = (floor..u32::MAX)
                .find(|number| !names.contains(&*series.nth(*number)))
                .unwrap_or(floor);
            if raised > floor && (floor > 0 || self.0.len() < MOST_FLOORS) {
                self.0.insert(index, raised);
            }
        }
        self
    }

    pub fn of(&self, index: u32) -> u32 {
        self.0.get(&index).copied().unwrap_or(0)
    }

    pub fn annotation(&self) -> Option<String> {
        let entries: Vec<_> = self.0.iter().map(|(index, floor)| format!("{index}:{floor}")).collect();
        (!entries.is_empty()).then(|| entries.join(","))
    }
}
