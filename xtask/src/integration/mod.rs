//! `cargo xtask integration`.

mod applications;
mod chart;
mod commands;
mod containers;
mod database;
mod dry_runs;
mod edits;
mod encodings;
mod failover;
mod flow;
mod production;
mod proxy;
mod restore;
mod shadow;
mod sizes;
mod stage;
mod static_pod;
mod switching;
mod untouched;
mod waiting;

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use futures::{StreamExt, stream};
use oarsman_scenarios::{Need, Scenario};
use tokio::time::Instant;

use self::stage::RealStage;
use crate::cluster::{self, Cluster, Extras, Flavour, Plane, new_folder};
use crate::tools::{KUBERNETES_VERSION, Profile, Programs, build};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    cluster: cluster::Options,
    /// Whose controllers to test. Upstream must fail exactly the scenarios that are marked
    #[arg(long, default_value = "oarsman")]
    subject: Subject,
    /// With upstream as the subject, run `oarsman shadow` beside each scenario, and fail on what it cannot explain
    #[arg(long)]
    shadow: bool,
    /// Also run the scenarios that take minutes
    #[arg(long)]
    slow: bool,
    /// Test the binaries in this folder, such as an older release, to see a new check fail
    #[arg(long, value_name = "FOLDER")]
    binaries: Option<PathBuf>,
    /// Also upgrade from this oarsman binary, such as the last release, under load
    #[arg(long, value_name = "BINARY")]
    upgrade_from: Option<PathBuf>,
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
    ensure!(
        !options.shadow || options.subject == Subject::Upstream,
        "--shadow needs --subject upstream"
    );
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
    let of_all_six: Vec<_> = scenarios
        .extract_if(.., |one| one.needs.contains(&Need::AllSix))
        .collect();
    let plain = scenarios;

    let run = Run {
        options,
        binaries,
        folder,
        upstream,
        tally,
    };
    let on_other_clusters = async {
        run.with_all_six(&of_all_six).await?;
        run.with_gates(&gated, &ungated).await?;
        run.beside_upstream().await
    };
    let on_plain_cluster = on_plain_cluster(&run, &plain);
    match options.cluster.cluster {
        // The checks mostly wait, so two control planes get through them in half the time.
        Flavour::Local => {
            let (plain, others) = tokio::join!(biased; on_plain_cluster, on_other_clusters);
            plain.and(others)
        }
        Flavour::Kind => {
            run.on_untouched_cluster().await?;
            on_other_clusters.await?;
            on_plain_cluster.await
        }
    }
}

async fn on_plain_cluster(run: &Run<'_>, plain: &[Scenario]) -> Result<()> {
    let Run { options, tally, .. } = run;
    let (mut cluster, stage) = run.set_up("plain", Extras::Helpers).await?;
    if options.subject == Subject::Upstream {
        return run.scenarios(plain, &cluster, &stage).await;
    }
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
    if options.cluster.kubernetes_version == KUBERNETES_VERSION && options.cluster.cluster == Flavour::Local {
        tally
            .check("simulate::its_table_is_the_servers", "", crate::schema::check(&cluster))
            .await;
    }
    if run.upstream.is_some() {
        tally
            .check(
                "commands::switching_over_and_back",
                "",
                commands::switching(&cluster, &stage),
            )
            .await;
    }
    let (scenarios, (), (), (), ()) = tokio::join!(
        biased;
        run.scenarios(plain, &cluster, &stage),
        failover::side_by_side(&stage, tally),
        tally.check("waiting::a_release_is_waited_for_with_the_view_role", "", waiting::release(&cluster, &stage)),
        production::side_by_side(&cluster, &stage, tally),
        tally.check("database::the_example_operator_keeps_a_database", "", database::run(&cluster, &stage)),
    );
    scenarios?;
    if let Some(released) = &options.upgrade_from {
        let check = failover::upgrade(&stage, released);
        tally.check("failover::an_upgrade", "", check).await;
    }
    production::alone(&cluster, &stage, tally).await;
    checks_of_the_plane(&mut cluster, &stage, tally).await;
    Ok(())
}

/// Those that only a local control plane, or only kind, can run.
async fn checks_of_the_plane(cluster: &mut Cluster, stage: &RealStage, tally: &Tally<'_>) {
    match &mut cluster.plane {
        Plane::Local(local) => {
            tally
                .check(
                    "failover::an_api_server_restart",
                    "",
                    failover::server_restart(local, stage),
                )
                .await;
            let check = waiting::server_restart(local, stage, &cluster.kubeconfig);
            tally
                .check("waiting::an_api_server_restart_is_outlasted", "", check)
                .await;
            let check = restore::run(local, stage);
            tally
                .check("restore::a_restore_of_etcd_needs_no_restart", "", check)
                .await;
        }
        Plane::Kind(kind) => {
            let name = kind.name.clone();
            tally
                .check(sizes::CONTAINER, "", sizes::container(cluster, stage))
                .await;
            tally
                .check(
                    "containers::deploy_runs_real_workloads",
                    "",
                    containers::run(cluster, &name),
                )
                .await;
            tally
                .check(
                    "chart::the_whole_switch_runs_each_job_once",
                    "",
                    chart::run(cluster, stage, &name),
                )
                .await;
        }
    }
}

/// What every part of a run needs.
struct Run<'a> {
    options: &'a Options,
    binaries: &'a Path,
    folder: &'a Path,
    upstream: Option<Programs>,
    tally: &'a Tally<'a>,
}

impl Run<'_> {
    async fn set_up(&self, name: &str, extras: Extras) -> Result<(Cluster, RealStage)> {
        let cluster = Cluster::start(&self.options.cluster, &self.folder.join(name), extras).await?;
        let mut stage = RealStage::new(
            &cluster,
            self.binaries,
            self.upstream.clone(),
            self.options.subject,
            extras,
        )
        .await?;
        if self.options.shadow {
            stage.afterword = shadow::UNTIL_JUDGED;
        }
        Ok((cluster, stage))
    }

    async fn with_gates(&self, gated: &[Scenario], ungated: &[Scenario]) -> Result<()> {
        let Options { cluster, subject, .. } = self.options;
        let serves_policies = cluster.cluster == Flavour::Local && !cluster.kubernetes_version.starts_with("1.33");
        let checks_helm = serves_policies && *subject == Subject::Oarsman && self.tally.wants(sizes::HELM);
        if checks_helm || !gated.is_empty() {
            let (cluster, stage) = self.set_up("gated", Extras::Gates).await?;
            let helm = async {
                if checks_helm {
                    self.tally.check(sizes::HELM, "", sizes::helm(&cluster, &stage)).await;
                }
            };
            tokio::join!(biased; self.scenarios(gated, &cluster, &stage), helm).0?;
        }
        if !ungated.is_empty() {
            let (cluster, stage) = self.set_up("ungated", Extras::OldGates).await?;
            self.scenarios(ungated, &cluster, &stage).await?;
        }
        Ok(())
    }

    /// On a cluster where all six of upstream's controllers are off from the start.
    async fn with_all_six(&self, scenarios: &[Scenario]) -> Result<()> {
        let checks = match self.options.cluster.cluster {
            Flavour::Local => &applications::CHECKS[..],
            Flavour::Kind => &static_pod::CHECKS,
        };
        let mut has_checks = self.options.subject == Subject::Oarsman
            && checks
                .iter()
                .chain(&[edits::CHECK, dry_runs::CHECK])
                .any(|name| self.tally.wants(name));
        if scenarios.is_empty() && !has_checks {
            return Ok(());
        }
        let (cluster, stage) = self.set_up("six", Extras::AllSix).await?;
        if has_checks && let Plane::Kind(kind) = &cluster.plane {
            static_pod::run(&cluster, &kind.name, self.tally).await;
            has_checks = false;
        }
        let checks = async {
            if has_checks {
                applications::run(&cluster, &stage, self.tally).await;
                self.tally
                    .check(dry_runs::CHECK, "", dry_runs::run(&cluster, &stage))
                    .await;
                let count = if self.options.slow { 1200 } else { 120 };
                self.tally
                    .check(edits::CHECK, "", edits::run(&cluster, &stage, count))
                    .await;
            }
        };
        tokio::join!(biased; self.scenarios(scenarios, &cluster, &stage), checks).0
    }

    async fn on_untouched_cluster(&self) -> Result<()> {
        if self.options.subject == Subject::Oarsman && untouched::CHECKS.iter().any(|name| self.tally.wants(name)) {
            let (cluster, stage) = self.set_up("untouched", Extras::Untouched).await?;
            if let Plane::Kind(kind) = &cluster.plane {
                untouched::run(&cluster, &stage, &kind.name, self.tally).await;
            }
        }
        Ok(())
    }

    async fn beside_upstream(&self) -> Result<()> {
        let is_wanted = switching::CHECKS.iter().any(|name| self.tally.wants(name));
        if let Some(programs) = &self.upstream
            && is_wanted
            && self.options.subject == Subject::Oarsman
            && self.options.cluster.cluster == Flavour::Local
        {
            let (cluster, stage) = self.set_up("switching", Extras::Helpers).await?;
            switching::run(&cluster, &stage, programs, self.tally, self.options.slow).await;
        }
        Ok(())
    }

    async fn scenarios(&self, scenarios: &[Scenario], cluster: &Cluster, stage: &RealStage) -> Result<()> {
        let mut read_only = None;
        if self.options.shadow {
            read_only = Some(cluster.read_only().await?);
        }
        let run = async |(number, scenario): (usize, &Scenario)| {
            let words = scenario.name.replace("::", "-").replace('_', "-");
            let namespace = format!("{words:.50}-{number}");
            if self.options.subject == Subject::Oarsman {
                return self
                    .tally
                    .check(&scenario.name, "", scenario.run(stage, &namespace))
                    .await;
            }
            let note = scenario
                .upstream_fails
                .map(|(_, reason)| format!(", fails as marked: {reason}"));
            let check = async {
                match &read_only {
                    Some(kubeconfig) => shadow::beside(scenario, stage, kubeconfig, &namespace).await,
                    None => scenario.run_upstream(stage, &namespace).await,
                }
            };
            self.tally.check(&scenario.name, &note.unwrap_or_default(), check).await;
        };
        stream::iter(scenarios.iter().enumerate())
            .for_each_concurrent(self.options.jobs.max(1), run)
            .await;
        Ok(())
    }
}

fn obstacle(scenario: &Scenario, options: &Options, upstream: Option<&Programs>) -> Option<String> {
    if options.shadow && scenario.name.starts_with("contract::") {
        return Some("it runs no controller to compare with".into());
    }
    scenario.needs.iter().find_map(|need| match need {
        Need::Slow if !options.slow => Some("it takes minutes; pass --slow".into()),
        Need::Fake(why) => Some(format!("it runs on the fake alone, since {why}")),
        Need::OldGates if !options.cluster.kubernetes_version.starts_with("1.33") => Some("it needs 1.33".into()),
        Need::Gates | Need::OldGates if options.cluster.cluster == Flavour::Kind => {
            Some("it needs feature gates; pass --cluster local".into())
        }
        Need::MadeUpNodes if options.cluster.cluster == Flavour::Kind => {
            Some("its nodes have no kubelet; pass --cluster local".into())
        }
        Need::Oarsman if options.subject == Subject::Upstream => Some("it is about oarsman alone".into()),
        Need::Upstream if upstream.is_none() => {
            Some("it needs kube-controller-manager, or micromamba to install that".into())
        }
        Need::Modern if options.cluster.kubernetes_version.starts_with("1.33") => Some("it needs 1.34".into()),
        _ => None,
    })
}
