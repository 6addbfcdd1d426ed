//! Waiting, during a rehearsal, until some work has gone unanswered for long enough to take upstream to be off.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::evidence::{Evidence, Telling};
use crate::controller::caches_in_use::CachesInUse;
use crate::controller::rehearsal::Understudy;
use crate::object::ObjectKey;

/// How long work waits for upstream.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// This long before the end of that, the caches are proven current. A stalled watch makes done work look undone.
const PROOF: Duration = Duration::from_secs(3);
/// Time enough to plan whatever that proof has brought in.
const REPLANNING: Duration = Duration::from_millis(1200);
const TICK: Duration = Duration::from_millis(200);
/// Looking for chores passes over a whole cache.
const CHORE_SPACING: Duration = Duration::from_secs(2);

/// Returns the object that has waited.
pub(super) async fn until_unanswered(
    understudy: &dyn Understudy,
    caches: &CachesInUse,
    evidence: &Evidence,
    telling: impl Fn() -> Telling,
) -> ObjectKey {
    // Upstream can no more work through an outage than we can, so only the time after one counts.
    let mut in_step_since = Instant::now();
    let mut chores_due = Instant::now();
    let mut proven_at = None;
    loop {
        sleep(TICK).await;
        if !understudy.is_in_step() {
            in_step_since = Instant::now();
        }
        if Instant::now() >= chores_due {
            evidence.set_chores(understudy.chores());
            chores_due = Instant::now() + CHORE_SPACING;
        }
        let Some((since, waiting)) = evidence.longest_wait(telling()) else {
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
                caches.refresh().await;
                proven_at = Some(Instant::now());
                chores_due = Instant::now();
            }
        }
    }
}
