//! How long a change to a child may wait for others before its owner is synced.

use std::time::Duration;

use tokio::time::Instant;

/// Events that an owner can have in about a second and still count as quiet.
const QUIET: f64 = 4.0;
const WINDOW_PER_EVENT: Duration = Duration::from_millis(10);
/// The finest step of tokio's timers.
const TICK: Duration = Duration::from_millis(1);

/// For [`Workload::longest_batch`](crate::controller::Workload::longest_batch): `per_child` for each of `children`, up to `longest`.
pub fn batch_for(children: i32, per_child: Duration, longest: Duration) -> Duration {
    per_child.saturating_mul(children.max(0).unsigned_abs()).min(longest)
}

#[derive(Default)]
pub(crate) struct Pacer {
    /// Recent events, each fading with a time constant of one second.
    heat: f64,
    last_event: Option<Instant>,
    last_sync: Option<Instant>,
}

impl Pacer {
    /// Counts an event and returns its wait. The window opens with the last sync, so a slow sync adds no idle time.
    pub fn event(&mut self, now: Instant, longest: Duration) -> Duration {
        let quiet_for = now - self.last_event.replace(now).unwrap_or(now);
        self.heat = self.heat * (-quiet_for.as_secs_f64()).exp() + 1.0;
        let window = WINDOW_PER_EVENT.mul_f64((self.heat - QUIET).max(0.0)).min(longest);
        let wait = self.last_sync.map(|last| window.saturating_sub(now - last));
        wait.filter(|wait| *wait >= TICK).unwrap_or_default()
    }

    pub fn sync_started(&mut self, now: Instant) {
        self.last_sync = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quiet_owner_syncs_at_once_and_a_busy_one_in_batches() {
        let mut pacer = Pacer::default();
        let now = Instant::now();
        let longest = Duration::from_secs(1);
        pacer.sync_started(now);
        let waits: Vec<_> = (0..200).map(|_| pacer.event(now, longest).as_millis()).collect();
        assert_eq!((waits[3], waits[13], waits[199]), (0, 100, 1000));
        pacer.sync_started(now + longest * 10);
        assert_eq!(pacer.event(now + longest * 10, longest), Duration::ZERO);
    }
}
