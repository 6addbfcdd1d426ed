//! What oarsman notes on a set, with writes that it makes anyway. These are labels, since annotations are copied between
//! a Deployment and its sets.

use crate::annotations::ALTERED;
use crate::set::ReplicaSet;
use crate::template::Identity;

/// The template that the set stands for, a hyphen, and the highest generation that our last write could give it.
pub const TEMPLATE: &str = "oarsman/template";
/// The revision that the set had when it was last known to work.
pub const WORKED: &str = "oarsman/worked";

/// The value of [`TEMPLATE`] for a write to a set of this generation, which is 0 for its create.
pub fn template_label(template: Identity, generation: i64) -> String {
    format!("{:016x}-{}", template.0, generation.saturating_add(1))
}

/// The template that the set stands for, whatever admission has made of its own under our writes. One that has changed
/// since may have been edited on purpose, and stands for nothing but itself.
pub fn stands_for(set: &ReplicaSet) -> Option<Identity> {
    let (template, generation) = set.meta.labels.get(TEMPLATE)?.split_once('-')?;
    let template = u64::from_str_radix(template, 16).ok()?;
    is_unedited_since(set, generation.parse().ok()?).then_some(Identity(template))
}

/// Once a set is known to be altered, a later generation tells nothing.
pub fn is_unedited_since(set: &ReplicaSet, generation: i64) -> bool {
    set.meta.generation <= generation || set.annotations.get(ALTERED).is_some()
}

pub fn is_labelled(set: &ReplicaSet) -> bool {
    set.meta.labels.get(TEMPLATE).is_some()
}

pub fn worked_as(set: &ReplicaSet) -> Option<i64> {
    set.meta.labels.get(WORKED)?.parse().ok()
}
