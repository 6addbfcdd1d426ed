//! Waiting, during a dry run, until some work has gone unanswered for long enough to take upstream to be off.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::evidence::{Evidence, UndoneWork};
use oarsman_core::controller::Guarded;
use oarsman_core::object::ObjectKey;

/// How long work waits for upstream.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// This long before the end of that, the caches are proven current. A stalled watch makes done work look undone.
const PROOF: Duration = Duration::from_secs(3);
/// Time enough to plan whatever that proof has brought in.
const REPLANNING: Duration = Duration::from_millis(1200);
const TICK: Duration = Duration::from_millis(200);
/// Looking for abandoned children passes over a whole cache.
const ABANDONED_SPACING: Duration = Duration::from_secs(2);

/// Returns the object that has waited.
pub(super) async fn until_unanswered(
    controller: &Guarded,
    evidence: &Evidence,
    undone_work: impl Fn() -> UndoneWork,
) -> ObjectKey {
    // Upstream can no more work through an outage than we can, so only the time after one counts.
    let mut in_step_since = Instant::now();
    let mut abandoned_due = Instant::now();
    let mut proven_at = None;
    loop {
        sleep(TICK).await;
        if !controller.planner.is_in_step() {
            in_step_since = Instant::now();
        }
        if Instant::now() >= abandoned_due {
            evidence.set_abandoned(controller.planner.abandoned_children());
            abandoned_due = Instant::now() + ABANDONED_SPACING;
        }
        let Some((since, waiting)) = evidence.longest_wait(undone_work()) else {
            continue;
        };
        let due = since.max(in_step_since) + PATIENCE;
        if Instant::now() < due - PROOF {
            continue;
        }
        match proven_at.filter(|proven_at| *proven_at >= due - PROOF) {
            Some(proven_at) if Instant::now() >= due.max(proven_at + REPLANNING) => return waiting,
            Some(_) => {}
            None => {
                controller.refresh_caches().await;
                proven_at = Some(Instant::now());
                abandoned_due = Instant::now();
            }
        }
    }
}
