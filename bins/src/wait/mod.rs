//! `oarsman wait`: follows workloads by watch until all are done, or one is not going to be. It writes nothing.

mod verdict;

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::join_all;
use indicatif::{ProgressBar, ProgressStyle};
use oarsman_core::controller::{ExplainerWatches, Explanation};
use oarsman_core::object::format_duration;
use oarsman_core::{Clock, ResourceType};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use self::verdict::{Judge, Verdict, title};
use crate::cli::{Format, WaitArgs};
use crate::explain::answers;
use crate::workloads::{Id, Workloads};
use crate::{LinkedController, plain, print, print_lines};

/// How often the caches are looked at. That makes no request.
const TICK: Duration = Duration::from_millis(250);
/// Who is in charge is only a remark, and the server may be down.
const LAST_READS: Duration = Duration::from_secs(5);

type Found = BTreeMap<Id, Explanation>;

/// Tells on standard error how the workloads are getting on.
struct Progress {
    /// `None` in a log.
    spinner: Option<ProgressBar>,
    told: BTreeMap<Id, String>,
}

pub async fn wait(args: &WaitArgs, linked: &[LinkedController]) -> Result<ExitCode> {
    let started = Instant::now();
    let (workloads, watches) = Workloads::list(&args.workloads, linked).await?;
    let mut found = workloads.explain(Clock::system().now())?;
    let missing = workloads.missing(&found).await;
    if !missing.is_empty() {
        bail!("{}", missing.join(". "));
    }
    if workloads.choice.is_of_any_kind {
        // A CronJob's runs are no part of a release.
        let is_run = |one: &Explanation| {
            one.controlled_by
                .as_ref()
                .is_some_and(|owner| owner.is_a(&ResourceType::CRON_JOB))
        };
        found.retain(|_, one| !is_run(one));
    }
    if found.is_empty() {
        bail!(
            "there is no workload to wait for: there {}",
            workloads.choice.nothing_matches()
        );
    }

    let mut progress = Progress::new()?;
    tokio::spawn(join_all(watches.into_iter().map(ExplainerWatches::run)));
    let following = follow(&workloads, &mut found, args.stuck_after, &mut progress);
    let verdict = match timeout(args.timeout.saturating_sub(started.elapsed()), following).await {
        Ok(verdict) => verdict?,
        Err(_) if workloads.is_current() => {
            Verdict::Failed(format!("timed out after {}", format_duration(args.timeout)))
        }
        Err(_) => Verdict::Failed(format!(
            "timed out after {}, and what is said above may be old, since the watches are not current",
            format_duration(args.timeout)
        )),
    };
    drop(progress);
    report(&workloads, found, args.workloads.output).await;
    match verdict {
        Verdict::Done => Ok(ExitCode::SUCCESS),
        Verdict::Failed(why) => {
            eprintln!("{}", plain(&format!("Gave up: {why}.")));
            Ok(ExitCode::FAILURE)
        }
    }
}

/// `found` is fresh from a list, and is kept at the latest that is known.
async fn follow(
    workloads: &Workloads,
    found: &mut Found,
    stuck_after: Duration,
    progress: &mut Progress,
) -> Result<Verdict> {
    let awaited: Vec<_> = found.keys().cloned().collect();
    let mut judge = Judge::new(awaited.clone(), stuck_after, Clock::system().now());
    loop {
        if let Some(verdict) = judge.judge(found, Clock::system().now()) {
            return Ok(verdict);
        }
        progress.show(found);
        sleep(TICK).await;
        while !workloads.is_current() {
            sleep(TICK).await;
        }
        *found = workloads.explain(Clock::system().now())?;
        found.retain(|id, _| awaited.binary_search(id).is_ok());
    }
}

async fn report(workloads: &Workloads, found: Found, format: Format) {
    let now = Clock::system().now();
    let plain_answers = crate::explain::answer::without_controllers(&found);
    let answers = timeout(LAST_READS, answers(workloads, found, now))
        .await
        .unwrap_or(plain_answers);
    if format == Format::Json {
        return print(&format!("{:#}\n", json!(answers)));
    }
    let (done, others): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.explanation.done);
    print_lines(done.into_iter().flat_map(|answer| answer.summary()));
    print_lines(others.into_iter().flat_map(|answer| answer.text(now)));
}

impl Progress {
    fn new() -> Result<Self> {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}")?;
        let spinner = std::io::stderr()
            .is_terminal()
            .then(|| ProgressBar::new_spinner().with_style(style));
        Ok(Self {
            spinner,
            told: BTreeMap::new(),
        })
    }

    fn show(&mut self, found: &Found) {
        let mut pending = found.iter().filter(|(_, explanation)| !explanation.done);
        let line = |id: &Id, explanation: &Explanation| {
            let cause = explanation.causes.first().map(|cause| format!("; {cause}"));
            plain(&format!(
                "{}: {}{}",
                title(id),
                explanation.state,
                cause.unwrap_or_default()
            ))
        };
        if let Some(spinner) = &self.spinner {
            let done = found.len() - pending.clone().count();
            let first = pending.next().map(|(id, explanation)| line(id, explanation));
            spinner.set_message(format!("{done} of {} done. {}", found.len(), first.unwrap_or_default()));
            return spinner.tick();
        }
        for (id, explanation) in pending {
            let line = line(id, explanation);
            if self.told.get(id) != Some(&line) {
                eprintln!("{line}");
                self.told.insert(id.clone(), line);
            }
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(spinner) = &self.spinner {
            spinner.finish_and_clear();
        }
    }
}
