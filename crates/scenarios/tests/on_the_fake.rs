//! Every scenario that needs no real server, in paused time. `SCENARIO=words` runs those with `words` in their name.

use oarsman_scenarios::{FakeStage, Need};

fn check(area: &str) {
    let filter = std::env::var("SCENARIO").unwrap_or_default();
    let mut scenarios = oarsman_scenarios::all();
    scenarios.retain(|one| {
        one.name.starts_with(area) && !one.needs.contains(&Need::Upstream) && !one.needs.contains(&Need::OldGates)
    });
    assert!(!scenarios.is_empty());
    let failures = scenarios.iter().filter(|one| one.name.contains(&filter)).filter_map(|scenario| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let result = runtime.block_on(async { scenario.run(&FakeStage::default(), "test").await });
        result.err().map(|error| format!("{}: {error:#}\n", scenario.name))
    });
    let failures: String = failures.collect();
    assert!(failures.is_empty(), "\n{failures}");
}

#[test]
fn the_fake_keeps_the_contract() {
    check("contract::");
}

#[test]
fn job_scenarios_pass() {
    check("job::");
}

#[test]
fn replicaset_scenarios_pass() {
    check("replicaset::");
}

#[test]
fn statefulset_scenarios_pass() {
    check("statefulset::");
}

#[test]
fn reconciler_scenarios_pass() {
    check("reconciler::");
}
