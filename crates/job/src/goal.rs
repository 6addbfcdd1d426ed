//! What the damper needs to know of a Job's pods. Failures that count have the Job's own back-off, so it sees to the rest.

use oarsman_core::pods::{Goal, Phase, Places, Pod, Worth};

use crate::job::Spec;
use crate::tracking::JobPod;

impl Goal for Spec {
    fn recipe(&self) -> u64 {
        self.template.fingerprint()
    }

    fn worth(&self, pod: &Pod) -> Worth {
        if !self.selector.matches(&pod.meta.labels) {
            return Worth::UNSELECTED;
        }
        if !self.recognises(pod) {
            return Worth::Nothing("lacks a valid completion index");
        }
        // A pod without the finalizer runs like any other, but nothing counts its end.
        if !pod.is_tracked() && !pod.is_active() {
            return Worth::Nothing("ended without the tracking finalizer");
        }
        if pod.phase != Phase::Succeeded && !self.counts_as_failed(pod) {
            return Worth::Counts;
        }
        if self.excuses(pod) { Worth::Lost } else { Worth::Done }
    }

    fn places(&self) -> Places {
        Places::WithOwnBackOff
    }
}
