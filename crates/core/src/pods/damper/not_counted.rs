//! Creates whose pod never counted, as when a webhook rewrites its labels. Only probes follow, until one counts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::damping::{Allowance, Damping, PodTrouble};
use super::goal::{Contribution, Goal};
use crate::controller::Ownership;
use crate::object::{Time, doubled};
use crate::pods::pod::Pod;

const FIRST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct NotCounted(Option<Streak>);

/// Syncs in a row that created pods, of which none counted.
struct Streak {
    syncs: u32,
    /// What was wrong with the latest pod.
    cause: String,
    next_probe: Time,
}

impl NotCounted {
    /// Judges the pods that were created since the last plan, and returns those that do not count.
    pub fn learn<P>(&mut self, goal: &impl Goal<P>, pods: &Ownership<Pod>, now: Time) -> Vec<Arc<Pod>> {
        if pods.created.is_empty() {
            return Vec::new();
        }
        let members: HashMap<_, _> = pods
            .news
            .iter()
            .chain(&pods.adopt)
            .map(|pod| (&pod.meta.uid, pod))
            .collect();
        let mut uncounted = Vec::new();
        let mut cause = None;
        for created in &pods.created {
            let member = members.get(&created.meta.uid).copied();
            let flaw = match (goal.contribution(member.unwrap_or(created)), member) {
                (Contribution::Never(flaw), _) => flaw,
                (_, None) => "has lost its labels or its owner reference",
                (_, Some(_)) => continue,
            };
            cause = Some(format!(
                "pod {} {flaw}; a mutating webhook may have changed it",
                created.name()
            ));
            uncounted.push(created.clone());
        }
        let syncs_before = self.0.take().map_or(0, |streak| streak.syncs);
        if let Some(cause) = cause
            && uncounted.len() == pods.created.len()
        {
            let interval = match syncs_before {
                0 => Duration::ZERO,
                more => doubled(FIRST_INTERVAL, more - 1, LONGEST_INTERVAL),
            };
            self.0 = Some(Streak {
                syncs: syncs_before.saturating_add(1),
                cause,
                next_probe: now + interval,
            });
        }
        uncounted
    }

    pub fn allowance(&self, now: Time) -> Allowance {
        match &self.0 {
            None => Allowance::ANY,
            Some(streak) if now < streak.next_probe => Allowance::none_until(streak.next_probe),
            Some(_) => Allowance::up_to(1),
        }
    }

    pub fn delay(&self) -> Option<(Damping, Time)> {
        Some((self.damping()?, self.0.as_ref()?.next_probe))
    }

    pub fn damping(&self) -> Option<Damping> {
        let streak = self.0.as_ref()?;
        Some(Damping::new(PodTrouble::NotCounted, &streak.cause))
    }
}
