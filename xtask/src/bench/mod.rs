//! `cargo xtask bench`: oarsman and upstream side by side.

mod churn;
mod daemons;
mod growth;
mod million;
mod neighbours;
mod report;
mod server_load;
mod subject;
mod workloads;

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use oarsman_scenarios::tenants::Trouble;

use self::subject::{Baseline, Sample, Who};
use self::workloads::WORKLOADS;
use crate::cluster::{self, Cluster, Extras, new_folder};
use crate::tools::{KUBERNETES_VERSION, Profile, Programs, build};

#[derive(Args)]
pub struct Options {
    /// Runs of each workload for each controller
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Also draw the ratios into this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
    /// Compare with this oarsman binary, such as the last release, in place of upstream
    #[arg(long, value_name = "BINARY")]
    baseline: Option<PathBuf>,
    /// Measure this oarsman binary, and build none
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Run only the workloads whose name contains one of these; `neighbours`, `daemons`, `growth`, `million` and `churn` name whole parts
    filters: Vec<String>,
}

pub async fn run(options: &Options) -> Result<()> {
    let wanted = |name: &str| options.filters.is_empty() || options.filters.iter().any(|filter| name.contains(filter));
    let programs = subject::Binaries {
        oarsman: match &options.binary {
            Some(binary) => binary.clone(),
            None => build(Profile::Release)?.join("oarsman"),
        },
        baseline: match &options.baseline {
            Some(binary) => Baseline::Oarsman(binary.clone()),
            None => Baseline::Upstream(Programs::of_version(KUBERNETES_VERSION)?),
        },
    };
    let folder = new_folder("bench")?;
    let mut rows = Vec::new();
    let local = cluster::Options::local();
    for (number, workload) in WORKLOADS
        .iter()
        .enumerate()
        .filter(|(_, workload)| wanted(workload.name))
    {
        let mut samples: [Vec<Sample>; 2] = Default::default();
        for (round, who) in (1..=options.rounds).flat_map(|round| [(round, Who::Baseline), (round, Who::Oarsman)]) {
            let cluster =
                Cluster::start(&local, &folder.join(format!("{number}-{round}-{who:?}")), Extras::Audit).await?;
            workload.prepare(&cluster, &programs).await?;
            let sample = workload.measure(&cluster, &programs, who).await?;
            eprintln!(
                "[{}/{}] {}, round {round}, {who:?}: {sample}",
                number + 1,
                WORKLOADS.len(),
                workload.name
            );
            samples[who as usize].push(sample);
        }
        rows.push(report::Row::new(workload, &samples));
    }
    if let Some(path) = &options.chart {
        std::fs::write(path, report::chart(&rows))?;
    }
    for trouble in Trouble::ALL {
        if wanted("neighbours") || wanted(trouble.name()) {
            rows.push(neighbours::row(trouble, &programs, &folder, options.rounds).await?);
        }
    }
    if !rows.is_empty() {
        print!("{}", report::table(&rows, programs.baseline.name()));
    }
    if wanted("daemons") && options.baseline.is_none() {
        daemons::run(&programs, &folder, options.rounds).await?;
    }
    if wanted("growth") {
        growth::run(&programs.oarsman, &folder).await?;
    }
    if wanted("million") {
        million::run(&programs.oarsman, &folder).await?;
    }
    if wanted("churn") {
        churn::run(&programs.oarsman, &folder).await?;
    }
    Ok(std::fs::remove_dir_all(folder)?)
}
