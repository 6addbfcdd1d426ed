//! When a probe that nobody has touched shows that upstream's controller is off.

use std::time::Duration;

use tokio::time::Instant;

/// How long after the control an upstream that is on may still touch the probe.
const AFTER_CONTROL: Duration = Duration::from_secs(3);
/// The same, if its flags say that it is off. A pod can show those late.
const AFTER_CONTROL_WITH_FLAGS: Duration = Duration::from_secs(1);
/// The same, if this leader may have been too slow for that before.
const AFTER_CONTRADICTION: Duration = Duration::from_secs(60);
const WITHOUT_CONTROL: Duration = Duration::from_secs(10);

pub(super) struct Silence {
    pub since: Instant,
    pub control_answered: Option<Instant>,
    pub follows_a_contradiction: bool,
}

/// What else is known of upstream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outlook {
    FlagsSayOff,
    /// It may be listing a large cluster, which can take any time.
    Leads,
    NoLiveLeader,
}

impl Silence {
    pub fn is_proof(&self, outlook: Outlook, now: Instant) -> bool {
        match (self.control_answered, outlook) {
            (Some(answered), Outlook::FlagsSayOff) => now >= answered + AFTER_CONTROL_WITH_FLAGS,
            (Some(answered), _) if self.follows_a_contradiction => now >= answered + AFTER_CONTRADICTION,
            (Some(answered), _) => now >= answered + AFTER_CONTROL,
            (None, Outlook::Leads) => false,
            (None, _) => now >= self.since + WITHOUT_CONTROL,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_live_leader_must_have_answered_the_control_unless_its_flags_say_off() {
        let since = Instant::now();
        let at = |seconds| since + Duration::from_secs(seconds);
        for (answered, outlook, proof_from) in [
            (Some(20), Outlook::Leads, Some(23)),
            (Some(0), Outlook::FlagsSayOff, Some(1)),
            (Some(0), Outlook::NoLiveLeader, Some(3)),
            (None, Outlook::NoLiveLeader, Some(10)),
            (None, Outlook::FlagsSayOff, Some(10)),
            (None, Outlook::Leads, None),
        ] {
            let silence = Silence {
                since,
                control_answered: answered.map(at),
                follows_a_contradiction: false,
            };
            assert_eq!(
                (0..600).find(|second| silence.is_proof(outlook, at(*second))),
                proof_from
            );
        }
    }
}
