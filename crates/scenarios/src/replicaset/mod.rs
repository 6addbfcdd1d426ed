//! ReplicaSet scenarios. A name in backticks is the upstream test, and a number the upstream report, that one restates.

mod basics;
mod faults;
mod storms;

pub fn all() -> Vec<crate::Scenario> {
    [basics::all(), faults::all(), storms::all()].into_iter().flatten().collect()
}
