//! What a reflector does next. No I/O, and no clock.
//!
//! A cache is current only while its watches follow each other with no gap. After a gap it is current again once it has
//! reached a version that the server named later: by a list, or by a watch that has caught up.
//!
//! | Cache | Catches up by |
//! |---|---|
//! | Fewer than 500 objects | A list |
//! | Larger | A watch that repeats the cache's last event. If the server sends another in its place, etcd was restored, and the cache lists. It also lists if it has had no event since its last list, or has not caught up in 4 s |
//! | Any, once the Lease is lost | A list |

use std::time::Duration;

use crate::api::{ApiError, WatchRequest};

/// How far from its set length a watch may end, and still count as having run out.
const TOLERANCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Listing,
    /// Watching until the cache is where the server is now.
    CatchingUp,
    Following,
}

/// Why a phase ended before it was done.
#[derive(Debug)]
pub(super) enum Interruption {
    RefreshWanted,
    /// A watch cannot make the cache current, or not as quickly.
    ListWanted,
    /// The server does not have the history that the cache has followed, as after etcd is restored from a backup.
    OtherHistory,
    Failed(ApiError),
}

impl Phase {
    pub fn after(self, end: &Result<(), Interruption>) -> Self {
        let Err(interruption) = end else {
            return Self::Following;
        };
        let needs_list = match interruption {
            Interruption::RefreshWanted => false,
            Interruption::ListWanted | Interruption::OtherHistory => true,
            Interruption::Failed(error) => is_unresumable(error) || matches!(error, ApiError::Undecodable(_)),
        };
        if needs_list || self == Self::Listing {
            Self::Listing
        } else {
            Self::CatchingUp
        }
    }
}

impl Interruption {
    /// Whether the cache may have missed something, and so is not current.
    pub fn is_gap(&self) -> bool {
        matches!(self, Self::OtherHistory | Self::Failed(_))
    }
}

impl From<ApiError> for Interruption {
    fn from(error: ApiError) -> Self {
        Self::Failed(error)
    }
}

/// Judges a watch that has ended with no error. A server that is stopping, or that finds us too slow, ends one early.
/// One seems to end late if this process was frozen.
pub(super) fn ended_after(length: Duration) -> Result<(), Interruption> {
    if length.abs_diff(WatchRequest::LENGTH) <= TOLERANCE {
        return Ok(());
    }
    Err(ApiError::no_reply("the watch did not end at its set time").into())
}

/// Whether the version is too old for the server or, after its storage was restored, too new.
pub(super) fn is_unresumable(error: &ApiError) -> bool {
    matches!(error, ApiError::Expired(_))
        || error
            .status()
            .is_some_and(|status| status.message.contains("Too large resource version"))
}

#[cfg(test)]
mod tests {
    use super::Phase::{CatchingUp, Following, Listing};
    use super::*;

    fn failure(code: u16) -> Interruption {
        ApiError::new(code, "", "no").into()
    }

    #[test]
    fn only_a_phase_that_is_done_leads_to_following() {
        for phase in [Listing, CatchingUp, Following] {
            assert_eq!(phase.after(&Ok(())), Following);
        }
        for (phase, interruption, next, is_gap) in [
            (Following, Interruption::RefreshWanted, CatchingUp, false),
            (Following, failure(0), CatchingUp, true),
            (Following, failure(403), CatchingUp, true),
            (Following, failure(429), CatchingUp, true),
            (Following, failure(410), Listing, true),
            (Following, ApiError::Undecodable("garbled".into()).into(), Listing, true),
            (CatchingUp, failure(500), CatchingUp, true),
            (CatchingUp, Interruption::ListWanted, Listing, false),
            (CatchingUp, Interruption::OtherHistory, Listing, true),
            (Listing, Interruption::RefreshWanted, Listing, false),
            (Listing, failure(500), Listing, true),
        ] {
            let case = format!("{phase:?} {interruption:?}");
            assert_eq!(interruption.is_gap(), is_gap, "{case}");
            assert_eq!(phase.after(&Err(interruption)), next, "{case}");
        }
    }

    #[test]
    fn a_watch_that_ends_early_or_late_leaves_a_gap() {
        let has_gap = |seconds| ended_after(Duration::from_secs(seconds)).is_err_and(|end| end.is_gap());
        assert_eq!([0, 20, 25, 26, 60].map(has_gap), [true, true, false, false, true]);
    }
}
