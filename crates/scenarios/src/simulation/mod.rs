//! Seeded fault simulation: random workloads, edits and faults on the fake, with invariants checked after every write.
//!
//! A seed draws a Job, a StatefulSet and a ReplicaSet with random policies and annotations. Thirty steps follow: scaling,
//! rolling, suspending, deleting and recreating; evictions, pod deletions and quotas; a webhook that spoils pods, and a node
//! that evicts them; watches that lag or replay slowly, each by itself, or are dropped or expire; outages with edits in them;
//! and a restore from a backup. The fake collects garbage, after a background, foreground or orphaning deletion.
//! Meanwhile up to 30% of requests are refused, lost, left without a reply, delayed, or preceded by a crash. Two traps that
//! chance rarely sets come last: a Job whose deletion shows late while patches of its pods fail, and a scale-down under a
//! quota that just fits. In one seed of seven, each crash is instead a hand-over to a warm standby. In one of 12, 16 more
//! Jobs crowd a slow namespace. In one of five, the cache of pods is too large to list at once, and catches up by its watch.
//!
//! After every write, invariants that share no code with the controllers check that:
//!
//! - no pod is surplus to the spec that the controller is known to have seen, counted twice, or freed of its finalizer uncounted;
//! - no finished Job has a running pod or one with the finalizer, and no status write is invalid;
//! - ordered sets create and delete in order, and rollouts keep within their budget;
//! - a pod below a partition returns on the revision that it had;
//! - a claim gets an owner, or loses its pod to us, only if the stored set called for that when the write was sent;
//! - pods that do not help are created at a falling rate.
//!
//! Two more checks have namespaces of their own. A healthy one must be served within seconds while others hang. A workload
//! whose writes keep failing, or that holds back for a minute, must say why in an event or a condition, and in `explain`.
//!
//! Every fourth seed draws a Deployment and a CronJob instead, with pauses, flapping pods and a mutating webhook. No resize may
//! exceed the surge or the unavailability, and `Recreate` may not mix versions. A verdict must be about the observed template, and
//! a rollout that gains nothing must get one. No slot may run twice, and each that does not run must be named in an event.
//! Every 23rd seed plays one history of edits to a CronJob with and without restarts, and the same slots must run.
//!
//! Every eleventh draws a DaemonSet on nodes that come, go, are tainted and reject pods. No node may get a second pod, no new pod
//! may be restarted, and no ready one may go beyond the budget.
//!
//! Every ninth seed runs two live actors on Jobs and ReplicaSets, and lands writes up to 40 s late. No index or one-pod Job
//! may get a second pod while its first exists, and one that lands later must be deleted.
//!
//! Every 31st runs two assistants that crash and lag. They may make only the writes that an annotation asks for, and must make all of those.
//!
//! A controller can only act on what its caches have shown, so the order rules allow for any earlier spec, and the budget
//! is checked only for pods that it must have seen ready. Once the faults stop, everything must converge within a virtual
//! hour, no tracking finalizer may remain, and the next hour must pass without a request. Its only help is the deletion of
//! an ended pod that blocks an ordered scale-down.
//!
//! A run prints how often each fault, edit, policy and verdict occurred, and fails if one never did. A failure prints its
//! seed; `cargo xtask soak --replay SEED` prints every write, the same in every process.
//!
//! To test the simulation itself, put in a bug and check that the soak fails:
//!
//! | Bug | Where |
//! |---|---|
//! | No retry of an abandoned pod | `core/src/controller/plan/abandoned.rs`: drop the `add_rate_limited` in `free_or_retry` |
//! | No live read | `core/src/controller/plan/sender.rs`: let `confirm` always succeed |
//! | No wait for our own writes | `core/src/controller/sync/sync_loop.rs`: ignore `poll_cache_behind` |
//! | Creates before a scale-down's deletes | `statefulset/src/writes.rs`: move the stage of `condemned` after the steps |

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
