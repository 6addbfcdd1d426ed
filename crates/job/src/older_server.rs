//! Status that older API servers refuse, and what is written in its place.
//!
//! oarsman has no feature gates and does not ask for the server's version. It writes the newest form, and falls back
//! for a Job once the server has refused that. The next plan keeps to those limits.

use oarsman_core::ApiError;

/// What the server has refused in one Job's status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StatusLimits {
    /// Before 1.34, a resumed Job's `startTime` may not change, and a finished Job must have one.
    pub fixed_start_time: bool,
    /// Without the gates for `managedBy` and `podReplacementPolicy`, only a Job with a success policy may have
    /// `SuccessCriteriaMet`.
    pub no_interim_success: bool,
}

impl StatusLimits {
    /// Learns from a refused status write. Returns whether the next one will differ.
    pub fn learn(&mut self, refusal: &ApiError) -> bool {
        let ApiError::Invalid(status) = refusal else {
            return false;
        };
        let before = *self;
        self.fixed_start_time |= status.message.contains("status.startTime");
        self.no_interim_success |= status.message.contains("cannot set SuccessCriteriaMet");
        *self != before
    }
}
