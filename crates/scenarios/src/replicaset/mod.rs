//! ReplicaSet scenarios. A name in backticks is the upstream test, and a number the upstream report, that one restates.

mod basics;
mod faults;
mod real_clusters;
mod scale_down;
mod storms;

pub fn all() -> Vec<crate::Scenario> {
    [
        basics::all(),
        scale_down::all(),
        faults::all(),
        storms::all(),
        real_clusters::all(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
