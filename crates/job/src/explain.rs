//! A plan in plain words.

use oarsman_core::internal::{Explanation, Snapshot, Time, count, first_reason, name_some};

use crate::controller::Jobs;
use crate::hold::Hold;
use crate::job::{BUILT_IN, Options};
use crate::memory::Memory;
use crate::plan::{finish, plan};

pub fn explain(snapshot: Snapshot<Jobs>, refusal: Option<String>, now: Time) -> Explanation {
    let Snapshot { owner: job, pods, adoptions: mut next } = snapshot;
    let status = &job.status;
    if let Some(last) = status.final_condition() {
        return Explanation { state: format!("{}: {}", last.kind, last.message), ..Explanation::default() };
    }
    let (mut memory, options) = (Memory::default(), Options::of(&job));
    memory.observe(&job, &pods, now);
    let mut plan = plan(&job, &pods.members, &memory, &options, now);

    let goal = job.spec.completions.map(|completions| format!(" of {completions}")).unwrap_or_default();
    let state =
        format!("{}{goal} succeeded, {} failed, {} active", status.succeeded, status.failed, plan.status.active);
    let deletions = [
        (&plan.scaling.remove, "without counting a failure"),
        (&plan.timed_out, "for staying Pending"),
        (&plan.stop, "since the Job is over"),
    ];
    for (pods, why) in deletions.into_iter().filter(|(pods, _)| !pods.is_empty()) {
        next.push(format!("delete {} {why}", name_some(pods)));
    }
    next.extend(
        (!plan.scaling.create.is_empty()).then(|| format!("create {}", count(plan.scaling.create.len(), "pod"))),
    );
    next.extend(
        (!plan.recorded.untrack.is_empty()).then(|| format!("count and release {}", name_some(&plan.recorded.untrack))),
    );
    if let Some(verdict) = &plan.verdict {
        finish(&job, verdict, memory.status_limits, &mut plan.status, now);
        let news = [verdict.outcome.interim(), verdict.outcome.terminal()].into_iter();
        let news = news.filter(|kind| {
            plan.status.conditions.get_true(kind).is_some() && status.conditions.get_true(kind).is_none()
        });
        next.extend(news.map(|kind| format!("mark the Job {kind}: {}", verdict.message)));
    }

    let active: Vec<_> = pods.members.iter().filter(|pod| pod.is_active()).cloned().collect();
    let running = || format!("waiting for {} to finish{}", name_some(&active), first_reason(&active));
    let refused = refusal.filter(|_| !plan.scaling.create.is_empty());
    let refused = refused.map(|message| format!("waiting for the API server to stop refusing: {message}"));
    let mut warnings = options.complaints;
    warnings.extend(
        (job.spec.manager() != BUILT_IN)
            .then(|| format!("Only a controller for {} acts on this Job", job.spec.manager())),
    );
    let backs_off =
        matches!(plan.hold, Some(Hold::BackOff { .. })) || status.failed > 0 && !plan.scaling.create.is_empty();
    let caveat = match (backs_off, options.pending_timeout.is_some() && !memory.ungated.is_empty()) {
        _ if refused.is_some() => Some("Only a running controller knows when it tries again"),
        (true, _) => Some(
            "The back-off is worked out from the pods that remain; a running controller may have seen more failures",
        ),
        (_, true) => Some(
            "Only a running controller knows how much of a pod's time in Pending went to scheduling gates or init containers",
        ),
        _ => None,
    };
    Explanation {
        state,
        next,
        waiting: refused.or(plan.hold.as_ref().map(Hold::to_string)).or((!active.is_empty()).then(running)),
        until: plan.wake_at,
        caveat: caveat.map(str::to_owned),
        warnings,
    }
}
