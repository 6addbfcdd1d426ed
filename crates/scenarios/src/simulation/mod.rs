//! Seeded fault simulation: random workloads, edits and faults on the fake, with invariants checked after every write.

mod assisted;
mod chaos;
mod claim_invariants;
mod cron_invariants;
mod daemon_invariants;
mod deployment_invariants;
mod draw;
mod invariants;
mod job_invariants;
mod neighbours;
mod restarts;
mod set_invariants;
mod silence;
mod size_invariants;
mod step;
mod storms;
mod two_actors;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};

/// How often each fault, edit, policy and verdict occurred.
pub type Coverage = BTreeMap<String, u64>;

/// What a run of many seeds must have met at least once.
const EXPECTED: &str = "fault:refused fault:lost-reply fault:lost-request fault:delay fault:crash fault:lagging-watch \
    fault:dropped-watch fault:expired-watch fault:eviction fault:pod-deletion fault:quota fault:hang \
    edit:scale edit:roll edit:suspend edit:delete edit:recreate edit:retention edit:squeeze edit:abandon \
    policy:Indexed policy:work-queue policy:backoffLimitPerIndex policy:podFailurePolicy policy:successPolicy \
    policy:podReplacementPolicy policy:OrderedReady policy:Parallel policy:maxUnavailable policy:OnDelete policy:Recreate \
    verdict:CompletionsReached verdict:SuccessPolicy verdict:BackoffLimitExceeded verdict:DeadlineExceeded \
    verdict:PodFailurePolicy verdict:FailedIndexes verdict:MaxFailedIndexesExceeded \
    event:PendingTimeout event:ReplacedStuckPod event:PodsRejected event:FailedRemoveFinalizer \
    fault:mangling-webhook fault:evicting-node policy:partition checked:silence checked:partition \
    checked:healthy-namespace checked:rollout-budget checked:claim-deletion checked:failed-pod-deletion \
    checked:holds checked:surge checked:unavailability checked:recreate checked:run checked:forbid checked:missed-slot \
    checked:claim-owner checked:claim-owners-deletion fault:slow-watch fault:outage fault:restore edit:flap \
    edit:pause edit:expire-jobs edit:outage checked:two-actors checked:rollout-verdict \
    checked:same-slots checked:one-daemon checked:daemon-budget checked:claim-size checked:label-and-size \
    event:SuccessfulResize event:FailedResize event:GrowingClaim checked:assistant";

pub struct Report {
    pub coverage: Coverage,
    /// Every write, one a line.
    pub log: String,
    pub outcome: Result<()>,
}

pub fn run_seed(seed: u64) -> Result<Report> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()?;
    if seed % 9 == 8 {
        return Ok(runtime.block_on(two_actors::run(seed)));
    }
    if seed % 31 == 30 {
        return Ok(runtime.block_on(assisted::run(seed)));
    }
    if seed % 23 == 22 {
        return Ok(runtime.block_on(restarts::run(seed)));
    }
    Ok(runtime.block_on(chaos::run(seed)))
}

/// Runs the seeds on every core, and fails if one does or if something never occurred.
pub fn run_seeds(seeds: Range<u64>) -> Result<Coverage> {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let mut reports = Vec::new();
        for seed in
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| seeds.contains(seed))
        {
            let Report { coverage, outcome, .. } = run_seed(seed)?;
            let outcome = outcome.inspect_err(|_| next.store(seeds.end, Ordering::Relaxed));
            outcome
                .with_context(|| format!("seed {seed} failed; replay it with `cargo xtask soak --replay {seed}`"))?;
            reports.extend(coverage);
        }
        anyhow::Ok(reports)
    };
    let mut total = Coverage::new();
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..std::thread::available_parallelism().map_or(1, usize::from))
            .map(|_| scope.spawn(work))
            .collect();
        threads.into_iter().try_for_each(|thread| {
            let counts = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            for (what, count) in counts {
                *total.entry(what).or_default() += count;
            }
            anyhow::Ok(())
        })
    })?;
    let missing: Vec<_> = EXPECTED
        .split_whitespace()
        .filter(|what| !total.contains_key(*what))
        .collect();
    ensure!(missing.is_empty(), "these never occurred: {missing:?}");
    Ok(total)
}
