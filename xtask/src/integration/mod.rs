//! `cargo xtask integration`.

mod commands;
mod containers;
mod encodings;
mod failover;
mod production;
mod proxy;
mod stage;

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use futures::{StreamExt, stream};
use oarsman_scenarios::{Need, Scenario};
use tokio::time::Instant;

use self::stage::RealStage;
use crate::cluster::{self, Cluster, Extras, Flavour, Plane, new_folder};
use crate::tools::{Profile, Programs, build};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    cluster: cluster::Options,
    /// Whose controllers to test. Upstream must fail exactly the scenarios that are marked
    #[arg(long, default_value = "oarsman")]
    subject: Subject,
    /// Also run the scenarios that take minutes
    #[arg(long)]
    slow: bool,
    /// Test the binaries in this folder, such as an older release, to see a new check fail
    #[arg(long, value_name = "FOLDER")]
    binaries: Option<PathBuf>,
    /// Scenarios that run at once
    #[arg(long, default_value_t = 12)]
    jobs: usize,
    /// Run only those whose name contains one of these
    filters: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Subject {
    Oarsman,
    Upstream,
}

/// Runs the checks that the filters select, and counts the results.
struct Tally<'a> {
    filters: &'a [String],
    results: RefCell<Results>,
}

#[derive(Default)]
struct Results {
    passed: usize,
    failed: usize,
    skipped: usize,
}

impl Tally<'_> {
    fn wants(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    async fn check(&self, name: &str, note: &str, check: impl Future<Output = Result<()>>) {
        if !self.wants(name) {
            return;
        }
        let started = Instant::now();
        let result = check.await;
        let results = &mut *self.results.borrow_mut();
        if result.is_ok() {
            results.passed += 1;
        } else {
            results.failed += 1;
        }
        match result {
            Ok(()) => println!("ok    {name} ({}s){note}", started.elapsed().as_secs()),
            Err(error) => println!("FAIL  {name}: {error:#}"),
        }
    }

    fn skip(&self, name: &str, why: &str) {
        self.results.borrow_mut().skipped += 1;
        println!("skip  {name}: {why}");
    }
}

pub async fn run(options: &Options) -> Result<()> {
    let binaries = options.binaries.clone().map_or_else(|| build(Profile::Debug), Ok)?;
    let folder = new_folder("integration")?;
    let tally = Tally {
        filters: &options.filters,
        results: RefCell::default(),
    };
    let outcome = run_in(options, &binaries, &folder, &tally).await;
    let Results {
        passed,
        failed,
        skipped,
    } = tally.results.take();
    println!("{passed} passed, {failed} failed, {skipped} skipped");
    outcome.map_err(|error| error.context(format!("the logs are in {}", folder.display())))?;
    ensure!(failed == 0, "the logs are in {}", folder.display());
    ensure!(passed > 0, "nothing was run");
    Ok(std::fs::remove_dir_all(folder)?)
}

async fn run_in(options: &Options, binaries: &Path, folder: &Path, tally: &Tally<'_>) -> Result<()> {
    let upstream = match Programs::of_version(&options.cluster.kubernetes_version) {
        Err(_) if options.cluster.cluster == Flavour::Kind && options.subject == Subject::Oarsman => None,
        programs => Some(programs?),
    };
    let mut scenarios = oarsman_scenarios::all();
    scenarios.retain(|one| tally.wants(&one.name));
    scenarios.retain(|one| {
        let Some(why) = obstacle(one, options, upstream.as_ref()) else {
            return true;
        };
        tally.skip(&one.name, &why);
        false
    });
    scenarios.sort_by_key(|scenario| !scenario.needs.contains(&Need::Slow));
    let gated: Vec<_> = scenarios
        .extract_if(.., |one| one.needs.contains(&Need::Gates))
        .collect();
    let ungated: Vec<_> = scenarios
        .extract_if(.., |one| one.needs.contains(&Need::OldGates))
        .collect();
    let plain = scenarios;

    let mut cluster = Cluster::start(&options.cluster, &folder.join("plain"), Extras::Helpers).await?;
    let stage = RealStage::new(&cluster, binaries, upstream.clone(), options.subject, Extras::Helpers).await?;
    if options.subject == Subject::Upstream {
        run_scenarios(&plain, &stage, options, tally).await;
    } else {
        tally
            .check(
                "commands::mistakes_get_one_plain_message",
                "",
                commands::mistakes(&cluster, &stage),
            )
            .await;
        tally
            .check("encodings::pods_read_alike", "", encodings::pods_read_alike(&stage))
            .await;
        if upstream.is_some() {
            tally
                .check(
                    "commands::switching_over_and_back",
                    "",
                    commands::switching(&cluster, &stage),
                )
                .await;
        }
        tokio::join!(
            biased;
            run_scenarios(&plain, &stage, options, tally),
            failover::side_by_side(&stage, tally),
            production::side_by_side(&cluster, &stage, tally),
        );
        production::alone(&cluster, &stage, tally).await;
        match &mut cluster.plane {
            Plane::Local(local) => {
                tally
                    .check(
                        "failover::an_api_server_restart",
                        "",
                        failover::server_restart(local, &stage),
                    )
                    .await;
            }
            Plane::Kind(kind) => {
                let name = kind.name.clone();
                tally
                    .check(
                        "containers::deploy_runs_real_workloads",
                        "",
                        containers::run(&cluster, &name),
                    )
                    .await;
            }
        }
    }
    drop(cluster);

    for (scenarios, name, extras) in [(gated, "gated", Extras::Gates), (ungated, "ungated", Extras::OldGates)] {
        if !scenarios.is_empty() {
            let cluster = Cluster::start(&options.cluster, &folder.join(name), extras).await?;
            let stage = RealStage::new(&cluster, binaries, upstream.clone(), options.subject, extras).await?;
            run_scenarios(&scenarios, &stage, options, tally).await;
        }
    }
    Ok(())
}

fn obstacle(scenario: &Scenario, options: &Options, upstream: Option<&Programs>) -> Option<String> {
    scenario.needs.iter().find_map(|need| match need {
        Need::Slow if !options.slow => Some("it takes minutes; pass --slow".into()),
        Need::Fake(why) => Some(format!("it runs on the fake alone, since {why}")),
        Need::OldGates if !options.cluster.kubernetes_version.starts_with("1.33") => Some("it needs 1.33".into()),
        Need::Gates | Need::OldGates if options.cluster.cluster == Flavour::Kind => {
            Some("it needs feature gates; pass --cluster local".into())
        }
        Need::Oarsman if options.subject == Subject::Upstream => Some("it is about oarsman alone".into()),
        Need::Upstream if upstream.is_none() => {
            Some("it needs kube-controller-manager, or micromamba to install that".into())
        }
        Need::Modern if options.cluster.kubernetes_version.starts_with("1.33") => Some("it needs 1.34".into()),
        _ => None,
    })
}

async fn run_scenarios(scenarios: &[Scenario], stage: &RealStage, options: &Options, tally: &Tally<'_>) {
    let run = async |(number, scenario): (usize, &Scenario)| {
        let words: String = scenario
            .name
            .replace("::", "-")
            .replace('_', "-")
            .chars()
            .take(50)
            .collect();
        let namespace = format!("{words}-{number}");
        match options.subject {
            Subject::Oarsman => tally.check(&scenario.name, "", scenario.run(stage, &namespace)).await,
            Subject::Upstream => {
                let note = scenario
                    .upstream_fails
                    .map(|(_, reason)| format!(", fails as marked: {reason}"))
                    .unwrap_or_default();
                tally
                    .check(&scenario.name, &note, scenario.run_upstream(stage, &namespace))
                    .await;
            }
        }
    };
    stream::iter(scenarios.iter().enumerate())
        .for_each_concurrent(options.jobs.max(1), run)
        .await;
}
