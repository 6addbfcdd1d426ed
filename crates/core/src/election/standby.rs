//! A candidate that does not lead, as a state machine: what it has read of the Lease goes in, and its next step comes out.

use std::time::Duration;

use tokio::time::Instant;

use super::lease::{Lease, RELEASED_SECONDS, Record};
use crate::api::ApiError;
use crate::object::seconds;

pub(super) struct Standby {
    identity: String,
    /// How long a leader works without a renewal.
    renew_deadline: Duration,
    missing_since: Option<Instant>,

    sighting: Option<Sighting>,
    last_error: Option<ApiError>,
    has_claim_in_doubt: bool,
}

/// Another holder's record, and when we first saw it. Expiry runs on our own clock, never on its `renewTime`.
struct Sighting {
    record: Record,
    since: Instant,
}

/// A `Read` follows each of the waits.
#[derive(Debug)]
pub(super) enum Step {
    Read,
    /// Take this version of the Lease, or create it.
    Claim(Option<Box<Lease>>),
    /// Wait for the Lease to change, or to expire.
    Watch {
        version: String,
        expires: Instant,
        new_holder: Option<String>,
    },
    /// The Lease is missing. If it has been deleted, its holder may not know yet.
    AwaitFormerHolder(Instant),
    /// Another candidate was quicker.
    GiveWay,
    /// The server cannot be asked. The error is left out if it is the same as the last.
    Retry {
        new_error: Option<ApiError>,
    },
}

impl Standby {
    pub fn new(identity: &str, renew_deadline: Duration) -> Self {
        Self {
            identity: identity.into(),
            renew_deadline,
            missing_since: None,
            sighting: None,
            last_error: None,
            has_claim_in_doubt: false,
        }
    }

    pub fn read(&mut self, reply: Result<Option<Lease>, ApiError>, now: Instant) -> Step {
        match reply {
            Ok(Some(lease)) => self.found(lease, now),
            Ok(None) => self.missing(now),
            Err(error) => self.failed(error),
        }
    }

    pub fn claim_failed(&mut self, error: ApiError) -> Step {
        self.has_claim_in_doubt |= error.may_have_applied();
        self.failed(error)
    }

    /// Whether the Lease may be ours although no claim has been answered.
    pub fn has_claim_in_doubt(&self) -> bool {
        self.has_claim_in_doubt
    }

    /// Whether the last holder was alive so lately that no other can have led since.
    pub fn has_just_seen_a_leader(&self, now: Instant) -> bool {
        self.sighting.as_ref().is_some_and(|seen| now < seen.expires())
    }

    fn found(&mut self, lease: Lease, now: Instant) -> Step {
        self.missing_since = None;
        let holder = &lease.spec.holder_identity;
        // Anyone can clear the holder, and the leader may not know yet.
        let is_released = holder.is_empty() && lease.spec.lease_duration_seconds <= RELEASED_SECONDS;
        if is_released || *holder == self.identity {
            return Step::Claim(Some(Box::new(lease)));
        }
        let is_new = self
            .sighting
            .as_ref()
            .is_none_or(|seen| seen.record.holder_identity != *holder);
        self.sighting.take_if(|seen| seen.record != lease.spec);
        let seen = self.sighting.get_or_insert_with(|| Sighting {
            record: lease.spec.clone(),
            since: now,
        });
        if now >= seen.expires() {
            return Step::Claim(Some(Box::new(lease)));
        }
        self.last_error = None;
        Step::Watch {
            expires: seen.expires(),
            new_holder: is_new.then(|| holder.clone()),
            version: lease.metadata.resource_version,
        }
    }

    fn missing(&mut self, now: Instant) -> Step {
        // A leader that there may be renews it, or stops, in this time.
        let until = *self.missing_since.get_or_insert(now) + self.renew_deadline;
        if now < until {
            Step::AwaitFormerHolder(until)
        } else {
            Step::Claim(None)
        }
    }

    fn failed(&mut self, error: ApiError) -> Step {
        if matches!(error, ApiError::Conflict(_) | ApiError::AlreadyExists(_)) {
            return Step::GiveWay;
        }
        let earlier = self.last_error.replace(error.clone());
        Step::Retry {
            new_error: (earlier.as_ref() != Some(&error)).then_some(error),
        }
    }
}

impl Sighting {
    fn expires(&self) -> Instant {
        self.since + seconds(self.record.lease_duration_seconds)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lease(holder: &str, renewed: &str) -> Option<Lease> {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed});
        serde_json::from_value(json!({"metadata": {"uid": "u", "resourceVersion": "1"}, "spec": spec})).ok()
    }

    /// Whether each of these reads, made at that second, leads to a claim.
    fn claims<const N: usize>(reads: [(i32, Option<Lease>); N]) -> [bool; N] {
        let start = Instant::now();
        let mut standby = Standby::new("us", seconds(10));
        reads.map(|(second, lease)| matches!(standby.read(Ok(lease), start + seconds(second)), Step::Claim(_)))
    }

    #[test]
    fn only_a_lease_that_was_released_or_is_our_own_is_claimed_at_once() {
        let mut released = lease("", "t");
        released.as_mut().unwrap().spec.lease_duration_seconds = RELEASED_SECONDS;
        for lease in [released, lease("us", "t")] {
            assert_eq!(claims([(0, lease)]), [true]);
        }
        assert_eq!(claims([(0, lease("", "t")), (15, lease("", "t"))]), [false, true]);
    }

    #[test]
    fn a_lease_expires_by_our_clock_from_when_we_last_saw_it_change() {
        let renewed = lease("them", "1970-01-01T00:00:01Z");
        let reads = [
            (0, lease("them", "1970-01-01T00:00:00Z")),
            (14, renewed.clone()),
            (28, renewed.clone()),
            (29, renewed),
        ];
        assert_eq!(claims(reads), [false, false, false, true]);
    }

    #[test]
    fn a_missing_lease_is_claimed_once_any_holder_must_have_stopped() {
        assert_eq!(claims([(0, None), (9, None), (10, None)]), [false, false, true]);
        assert_eq!(
            claims([(0, None), (2, lease("them", "t")), (14, None), (23, None), (24, None)]),
            [false, false, false, false, true]
        );
    }

    #[test]
    fn a_release_is_a_hand_over_only_just_after_the_leader_was_seen() {
        let start = Instant::now();
        let mut standby = Standby::new("us", seconds(10));
        assert!(!standby.has_just_seen_a_leader(start));
        standby.read(Ok(lease("them", "t")), start);
        assert_eq!(
            [14, 15].map(|second| standby.has_just_seen_a_leader(start + seconds(second))),
            [true, false]
        );
    }

    #[test]
    fn only_a_claim_with_no_clear_answer_is_in_doubt_and_an_error_is_told_once() {
        let mut standby = Standby::new("us", seconds(10));
        assert!(matches!(
            standby.claim_failed(ApiError::new(409, "Conflict", "")),
            Step::GiveWay
        ));
        assert!(!standby.has_claim_in_doubt());
        let timeout = ApiError::new(504, "Timeout", "");
        assert!(matches!(
            standby.claim_failed(timeout.clone()),
            Step::Retry { new_error: Some(_) }
        ));
        assert!(matches!(
            standby.read(Err(timeout), Instant::now()),
            Step::Retry { new_error: None }
        ));
        assert!(standby.has_claim_in_doubt());
    }
}
