//! What the damper needs to know of a Job's pods. Failures that count have the Job's own back-off, so it sees to the rest.

use oarsman_core::pods::{Contribution, Goal, Phase, Places, Pod};

use crate::job::Spec;
use crate::tracking::JobPod;

impl Goal for Spec {
    fn template_hash(&self) -> u64 {
        self.template.fingerprint()
    }

    fn contribution(&self, pod: &Pod) -> Contribution {
        if !self.selector.matches(&pod.meta.labels) {
            return Contribution::UNSELECTED;
        }
        if !self.recognises(pod) {
            return Contribution::Never("lacks a valid completion index");
        }
        // A pod without the finalizer runs like any other, but nothing counts its end.
        if !pod.is_tracked() && !pod.is_active() {
            return Contribution::Never("ended without the tracking finalizer");
        }
        if pod.phase != Phase::Succeeded && !self.counts_as_failed(pod) {
            return Contribution::Counts;
        }
        if self.excuses(pod) {
            Contribution::Lost
        } else {
            Contribution::Done
        }
    }

    fn places(&self) -> Places {
        Places::WithOwnBackOff
    }
}
