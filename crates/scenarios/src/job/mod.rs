//! Job scenarios. A name in backticks is the upstream test, and a number the upstream report, that one restates.

mod accounting;
mod basics;
mod extras;
mod failures;
mod older_servers;
mod orphans;
mod policies;
mod suspension;

pub fn all() -> Vec<crate::Scenario> {
    [
        basics::all(),
        failures::all(),
        policies::all(),
        accounting::all(),
        orphans::all(),
        suspension::all(),
        extras::all(),
        older_servers::all(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
