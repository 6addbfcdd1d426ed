//! Why pods are not ready, as far as the pods themselves tell.

use std::sync::Arc;
use std::time::Duration;

use super::pod::{Crash, Phase, Pod};
use crate::controller::runtime::trouble::{Lead, StuckReason, Trouble};
use crate::object::{Str, Time};

/// A pod that reports no obstacle has this long to get ready, or to go once its deletion time has come.
const PATIENCE: Duration = Duration::from_secs(300);
/// Further causes are left out.
const MOST_CAUSES: usize = 5;
/// Of the pods that do not tell their cause, this many are looked into. The others are taken to be like the last.
const MOST_LEADS: usize = 3;

/// Pods that agree in this are told of together.
#[derive(PartialEq)]
struct Symptom<'a> {
    reason: StuckReason,
    phase: Phase,
    exit: Option<(&'a Str, i32)>,
}

/// The causes among the `pods` that a workload waits for. Those that are ready, or have ended, have none.
pub fn troubles<'a>(pods: impl IntoIterator<Item = &'a Arc<Pod>>) -> Vec<Trouble> {
    let mut groups: Vec<(Symptom, Vec<&Pod>)> = Vec::new();
    for pod in pods {
        let Some(reason) = reason_of(pod) else { continue };
        let symptom = Symptom {
            reason,
            phase: pod.phase,
            exit: crash_behind(pod, reason).map(|crash| (&crash.container, crash.code)),
        };
        match groups.iter().position(|(known, _)| *known == symptom) {
            Some(position) => groups[position].1.push(pod),
            None if groups.len() < MOST_CAUSES => groups.push((symptom, vec![pod])),
            None => {}
        }
    }
    let mut troubles = Vec::new();
    for (symptom, mut pods) in groups {
        for looked_into in 1..=MOST_LEADS {
            let Some(oldest) = (0..pods.len()).min_by_key(|position| (since(pods[*position]), pods[*position].name()))
            else {
                break;
            };
            let pod = pods.swap_remove(oldest);
            let mut trouble = describe(pod, symptom.reason);
            trouble.pods.push(pod.meta.key.name.clone());
            if looked_into == MOST_LEADS || trouble.lead.is_none() || symptom.exit.is_some() {
                trouble.pods.extend(pods.drain(..).map(|pod| pod.meta.key.name.clone()));
            }
            troubles.push(trouble);
        }
    }
    troubles
}

/// Whether a pod that was not ready still is not, for another cause. Its owner's counts do not show that.
pub fn has_other_trouble(old: &Pod, new: &Pod) -> bool {
    matches!((reason_of(old), reason_of(new)), (Some(old), Some(new)) if old != new)
}

fn reason_of(pod: &Pod) -> Option<StuckReason> {
    if pod.is_terminating() {
        return Some(StuckReason::Terminating);
    }
    if pod.ready || pod.is_terminal() || pod.pending.as_ref().is_some_and(|pending| pending.gated) {
        return None;
    }
    let word = pod.explanation.as_deref().and_then(|text| text.split(':').next());
    let crash = pod.last_crash.as_deref().filter(|crash| crash.is_down);
    Some(match (word.unwrap_or_default(), crash) {
        ("Unschedulable" | "SchedulerError", _) => StuckReason::Unschedulable,
        (word, _) if word.contains("Image") => StuckReason::ImagePull,
        (_, Some(crash)) if crash.is_out_of_memory() => StuckReason::OutOfMemory,
        (_, Some(_)) | ("CrashLoopBackOff", _) => StuckReason::CrashLoop,
        _ if pod.is_stuck() => StuckReason::ContainerConfig,
        _ => StuckReason::NotReady,
    })
}

fn crash_behind(pod: &Pod, reason: StuckReason) -> Option<&Crash> {
    let has_crashed = matches!(reason, StuckReason::OutOfMemory | StuckReason::CrashLoop);
    pod.last_crash.as_deref().filter(|_| has_crashed)
}

fn since(pod: &Pod) -> Time {
    let unready = pod.ready_changed.unwrap_or_default().max(pod.meta.created);
    pod.meta.deleted.unwrap_or(unready)
}

fn describe(pod: &Pod, reason: StuckReason) -> Trouble {
    if let Some(crash) = crash_behind(pod, reason) {
        let key = &pod.meta.key;
        let logs = format!(
            "kubectl logs {} -n {} -c {}",
            key.name(),
            key.namespace(),
            crash.container
        );
        let mut trouble = Trouble::new(reason, crash.to_string()).mended_by(logs);
        trouble.lead = (reason == StuckReason::CrashLoop).then(|| Lead::Pod(pod.meta.uid.clone()));
        return trouble;
    }
    let mut trouble = Trouble::new(reason, pod.explanation.as_deref().unwrap_or_default());
    if matches!(reason, StuckReason::NotReady | StuckReason::Terminating) {
        trouble.message = match (reason, &pod.last_crash) {
            (StuckReason::Terminating, _) => "still there long after its deletion; its node may be lost".into(),
            (_, Some(crash)) => format!("not ready, and {crash}"),
            (_, None) => format!("{:?} and not ready, and nothing says why", pod.phase),
        };
        trouble.stuck_from = Some(since(pod) + PATIENCE);
        trouble.is_reported = false;
    }
    trouble.lead = match reason {
        StuckReason::NotReady | StuckReason::CrashLoop if pod.node.is_some() => Some(Lead::Pod(pod.meta.uid.clone())),
        StuckReason::NotReady | StuckReason::Unschedulable if pod.claims.iter().next().is_some() => {
            Some(Lead::Claims(pod.claims.clone()))
        }
        _ => None,
    };
    trouble
}
