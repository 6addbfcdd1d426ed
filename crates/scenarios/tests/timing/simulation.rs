//! A few hundred seeds of the fault simulation. `cargo xtask soak` runs more.

use std::process::Command;

use oarsman_scenarios::simulation::{run_seed, run_seeds};

#[test]
fn the_invariants_hold_under_faults() {
    let coverage = run_seeds(0..300).unwrap();
    assert!(coverage["fault:crash"] > 100, "{coverage:?}");
}

/// In 5049 a set is made again while the cache still shows the last one's revision.
/// In 6437 a status write hides a failure that lasts. In 7319 a pod gets ready while its set's shrinking is on its way.
/// In 11270 a write's event is lost in a gap of the watch. In 17498 a pod is resized before it starts, and that is deferred.
#[test]
fn seeds_that_found_rare_faults_pass() {
    for seed in [5049, 6437, 7319, 11270, 17498] {
        run_seed(seed).unwrap().outcome.unwrap();
    }
}

#[test]
fn another_process_replays_the_same_writes() {
    let logs = (1..=8).map(|seed| run_seed(seed).unwrap().log).collect::<String>();
    if std::env::var_os("PRINT_WRITES").is_some() {
        return print!("{logs}");
    }
    let mut again = Command::new(std::env::current_exe().unwrap());
    let output = again
        .args([
            "--exact",
            "simulation::another_process_replays_the_same_writes",
            "--nocapture",
        ])
        .env("PRINT_WRITES", "1")
        .output()
        .unwrap();
    assert!(logs.lines().count() > 500 && String::from_utf8_lossy(&output.stdout).contains(&logs));
}
