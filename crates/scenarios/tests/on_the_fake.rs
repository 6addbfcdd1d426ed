//! Each scenario that needs no real server, as a test of its own in paused time.

use std::process::ExitCode;

use libtest_mimic::{Arguments, Failed, Trial};
use oarsman_scenarios::{FakeStage, Need, Scenario};

fn main() -> ExitCode {
    let needs_real_server = |scenario: &Scenario| {
        scenario
            .needs
            .iter()
            .any(|need| matches!(need, Need::Upstream | Need::OldGates))
    };
    let scenarios = oarsman_scenarios::all()
        .into_iter()
        .filter(|scenario| !needs_real_server(scenario));
    let trials = scenarios
        .map(|scenario| Trial::test(scenario.name.clone(), move || run(&scenario)))
        .collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn run(scenario: &Scenario) -> Result<(), Failed> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()?;
    let result = runtime.block_on(async { scenario.run(&FakeStage::default(), "test").await });
    result.map_err(|error| format!("{error:#}").into())
}
