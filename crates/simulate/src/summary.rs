//! How each workload ended, and the line that a person wants to read about it before a release.

use std::time::Duration;

use oarsman_backend_fake::FakeServer;
use oarsman_core::controller::{Explanation, Explanations, ToExplain};
use oarsman_core::object::{Time, format_duration, plural};
use oarsman_core::{ApiError, Client, Controller};

use crate::cron_runs::CronRuns;
use crate::kind::Kind;
use crate::run::{Figures, Named, Runs, Standing, Workload};
use crate::timeline::{Timeline, Tracked};
use crate::workload_state::WorkloadState;

/// How those end that have not settled.
pub struct Unsettled {
    pub workloads: Standing,
    pub cron_jobs: Standing,
    /// A run that has got no further for this long is stuck, even if time ran out.
    pub patience: Duration,
}

pub async fn sum_up(
    controller: &dyn Controller,
    server: &FakeServer,
    timeline: &Timeline,
    unsettled: &Unsettled,
) -> Result<Vec<Workload>, ApiError> {
    let Some(kind) = Kind::named(&controller.name()) else {
        return Ok(Vec::new());
    };
    let now = server.clock().now();
    let of_kind = || timeline.workloads.iter().filter(|((other, _), _)| *other == kind);
    let mut explanations = Explanations::new();
    if kind != Kind::CronJob && of_kind().any(|(_, tracked)| tracked.state.standing(kind).is_none()) {
        let client = Client::new(server.clone());
        explanations = controller.explain(&client, &ToExplain::All, now).await?;
    }
    let mut workloads = Vec::new();
    for ((_, key), tracked) in of_kind() {
        let (standing, reason) = if let Some(runs) = &tracked.runs {
            judge_runs(runs, unsettled, now)
        } else {
            let standing = tracked.state.standing(kind).unwrap_or(unsettled.workloads);
            let why = explanations.remove(key).unwrap_or_default();
            (standing, reason(standing, &tracked.state, why))
        };
        let stored = server.get(&kind.resource(), key).unwrap_or_default();
        workloads.push(Workload {
            name: Named {
                kind: kind.resource().kind().into(),
                key: key.clone(),
            },
            answer: tracked
                .edit
                .answer(kind, &tracked.state, tracked.pods.fewest_since_edit),
            standing,
            reason,
            counts: tracked.state.counts(),
            figures: figures(tracked),
            runs: tracked.runs.as_ref().map(CronRuns::runs),
            summary: summary(tracked, standing),
            status: serde_json::value::to_raw_value(&stored["status"])?,
        });
    }
    Ok(workloads)
}

/// The end of the time can fall into a run, which is no fault if an earlier one was complete. A stuck run is one.
fn judge_runs(runs: &CronRuns, unsettled: &Unsettled, now: Time) -> (Standing, Option<String>) {
    let mut if_unsettled = unsettled.cron_jobs;
    if now.since(runs.progressed) > unsettled.patience {
        if_unsettled = Standing::Stuck;
    }
    let is_stuck = runs.active > 0 && if_unsettled == Standing::Stuck;
    match runs.standing(now) {
        Some((standing, reason)) if !(is_stuck && standing.is_good()) => (standing, reason),
        _ => (
            if_unsettled,
            Some(format!("{} did not end", plural(runs.active, "run"))),
        ),
    }
}

fn reason(standing: Standing, state: &WorkloadState, mut why: Explanation) -> Option<String> {
    if standing.is_good() {
        return None;
    }
    if standing == Standing::Failed {
        return Some(state.last_word().into());
    }
    // The last warning then says whose Job it is.
    if state.names_a_manager()
        && let Some(foreign) = why.warnings.pop()
    {
        return Some(foreign);
    }
    let next = why.next.first().map(|next| format!("about to {next}"));
    Some(why.waiting.or(next).unwrap_or(why.state))
}

fn figures(tracked: &Tracked) -> Figures {
    let mut figures = tracked.pods.figures;
    if tracked.runs.is_some() {
        figures.took = None;
    }
    figures
}

fn summary(tracked: &Tracked, standing: Standing) -> String {
    let figures = figures(tracked);
    let mut parts = Vec::new();
    if let Some(runs) = &tracked.runs {
        parts.push(runs_in_words(runs.runs()));
    }
    if let Some(took) = figures.took {
        // The milliseconds are the fake server's latency.
        parts.push(format!("took {}", format_duration(Duration::from_secs(took.as_secs()))));
    }
    let mut most = format!("at most {} at once", plural(figures.most_pods, "pod"));
    if figures.most_with_stopping > figures.most_pods {
        most += &format!(" ({} with those stopping)", figures.most_with_stopping);
    }
    parts.push(most);
    if let Some(fewest) = figures.fewest_available {
        parts.push(format!("at least {fewest} available during a rollout"));
    }
    if tracked.has_passed_progress_deadline {
        parts.push("passed its progress deadline".into());
    }
    if standing == Standing::Ready {
        parts.extend(tracked.state.why_outdated());
        parts.extend(
            tracked
                .state
                .selects_no_node()
                .then(|| "it selects none of the nodes".into()),
        );
    }
    parts.join("; ")
}

fn runs_in_words(runs: Runs) -> String {
    if runs.started + runs.skips == 0 {
        return "no run was due, or it is suspended".into();
    }
    format!(
        "{}, {}, {}",
        plural(runs.started, "run"),
        plural(runs.overlaps, "overlap"),
        plural(runs.skips, "skip")
    )
}
