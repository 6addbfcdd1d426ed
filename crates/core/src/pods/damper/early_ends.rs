//! Pods that end, or stop counting, soon after they were created.
//!
//! A pod that ends early leaves a vacancy, and the pod that fills the vacancy takes over its record. So a node that takes
//! a hundred pods with it counts once for each, and not as a hundred in a row.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::damping::{Allowance, Damping, PodTrouble};
use super::goal::{Contribution, Goal, Places};
use crate::controller::Ownership;
use crate::object::{Str, Time, doubled};
use crate::pods::pod::{Phase, Pod};

/// A pod that has lasted this long clears the record of its place.
const EARLY: Duration = Duration::from_secs(30);
/// Early ends in a row, in one place, that cost nothing: a pod can meet a drain twice.
const FREE_ENDS: u32 = 2;
/// The delay doubles from here with each early end in any place, so that a small owner is slowed gently.
const GENTLE_START: Duration = Duration::from_millis(500);
/// It is at most this, doubling with each early end in the same place.
const STEEPEST_START: Duration = Duration::from_secs(15);
const LONGEST_DELAY: Duration = Duration::from_secs(60);

pub struct EarlyEnds<P> {
    /// By UID.
    open: BTreeMap<Str, NewPod<P>>,
    /// Young pods that need no more judging, by UID, with the time from which they are too old to end early.
    closed: BTreeMap<Str, Time>,
    /// When to drop the entries of `closed` that have run out.
    next_sweep: Time,
    vacancies: Vec<Vacancy<P>>,
    /// Early ends since no place last had a record.
    ends: u32,
}

struct NewPod<P> {
    name: Str,
    place: Option<P>,
    until: Time,
    was_ready: bool,
    /// Of the pods that had its place before it.
    record: Option<Record>,
}

struct Vacancy<P> {
    place: Option<P>,
    record: Record,
    /// When it may be filled.
    due: Time,
}

/// The early ends in a row in one place.
#[derive(Clone)]
struct Record {
    ends: u32,
    latest: Damping,
}

impl<P> Default for EarlyEnds<P> {
    fn default() -> Self {
        Self {
            open: BTreeMap::new(),
            closed: BTreeMap::new(),
            next_sweep: Time::default(),
            vacancies: Vec::new(),
            ends: 0,
        }
    }
}

impl<P: Ord> EarlyEnds<P> {
    pub fn learn(&mut self, goal: &impl Goal<P>, pods: &Ownership<Pod>, now: Time) {
        self.forget_the_old(now);
        // All are admitted before any is judged, so that no pod takes over the record of one that it ran beside.
        if !pods.created.is_empty() {
            // Its metadata alone may not tell its place.
            let cached: HashMap<_, _> = pods.news.iter().map(|pod| (&pod.meta.uid, pod)).collect();
            for pod in &pods.created {
                self.admit(goal, cached.get(&pod.meta.uid).unwrap_or(&pod), now + EARLY, now);
            }
        }
        for pod in pods.news.iter().chain(&pods.release) {
            let until = pod.meta.created.min(now) + EARLY;
            if now < until {
                // Another controller, which a shadow watches, fills a vacancy whether or not it is due.
                self.admit(goal, pod, until, now + LONGEST_DELAY);
            }
        }
        for pod in &pods.news {
            self.judge(goal, pod, now);
        }
        self.judge_the_missing(pods, now);
        if self.records().next().is_none() {
            self.ends = 0;
        }
    }

    /// Whatever becomes of these pods counts for nothing.
    pub fn pass_over(&mut self, pods: &[Arc<Pod>], now: Time) {
        for pod in pods {
            self.close(&pod.meta.uid, now);
        }
    }

    pub fn keep_places(&mut self, goal: &impl Goal<P>) {
        self.vacancies
            .retain(|vacancy| vacancy.place.as_ref().is_some_and(|place| goal.wants(place)));
    }

    pub fn forget(&mut self, place: &P) {
        self.vacancies.retain(|vacancy| vacancy.place.as_ref() != Some(place));
        self.open.retain(|_, new_pod| new_pod.place.as_ref() != Some(place));
    }

    /// Keeps those with the longest records.
    pub fn keep_vacancies(&mut self, missing: usize) {
        self.vacancies.sort_by_key(|vacancy| u32::MAX - vacancy.record.ends);
        self.vacancies.truncate(missing);
    }

    pub fn allowance(&self, missing: usize, now: Time) -> Allowance {
        let waiting = self
            .vacancies
            .iter()
            .map(|vacancy| vacancy.due)
            .filter(|due| now < *due);
        Allowance {
            pods: missing.saturating_sub(waiting.clone().count()),
            more_at: waiting.min(),
        }
    }

    pub fn delay_of(&self, place: &P) -> Option<(Damping, Time)> {
        let vacancy = self
            .vacancies
            .iter()
            .find(|vacancy| vacancy.place.as_ref() == Some(place))?;
        Some((vacancy.record.latest.clone(), vacancy.due))
    }

    pub fn damping(&self) -> Option<Damping> {
        let longest = self.records().max_by_key(|record| record.ends)?;
        longest.slows().then(|| longest.latest.clone())
    }

    pub fn next_recovery(&self) -> Option<Time> {
        let slowed = self
            .open
            .values()
            .filter(|new_pod| new_pod.record.as_ref().is_some_and(Record::slows));
        slowed.map(|new_pod| new_pod.until).min()
    }

    fn records(&self) -> impl Iterator<Item = &Record> {
        let inherited = self.open.values().filter_map(|new_pod| new_pod.record.as_ref());
        self.vacancies.iter().map(|vacancy| &vacancy.record).chain(inherited)
    }

    fn forget_the_old(&mut self, now: Time) {
        self.open.retain(|_, new_pod| now < new_pod.until);
        if now >= self.next_sweep {
            self.closed.retain(|_, until| now < *until);
            self.next_sweep = now + EARLY / 3;
        }
    }

    /// Follows the pod `until` then, unless it has been followed before. It fills a vacancy that is due by `due_by`.
    fn admit(&mut self, goal: &impl Goal<P>, pod: &Pod, until: Time, due_by: Time) {
        let uid = &pod.meta.uid;
        if self.open.contains_key(uid) || self.closed.contains_key(uid) {
            return;
        }
        let place = goal.place_of(pod);
        let filled = self
            .vacancies
            .iter()
            .position(|vacancy| vacancy.place == place && (place.is_some() || vacancy.due <= due_by));
        let new_pod = NewPod {
            name: pod.meta.key.name.clone(),
            place,
            until,
            was_ready: false,
            record: filled.map(|position| self.vacancies.swap_remove(position).record),
        };
        self.open.insert(uid.clone(), new_pod);
    }

    fn judge(&mut self, goal: &impl Goal<P>, pod: &Pod, now: Time) {
        let uid = &pod.meta.uid;
        let Some(new_pod) = self.open.get_mut(uid) else { return };
        new_pod.was_ready |= pod.ready;
        let has_another_schedule = match goal.places() {
            Places::Interchangeable => pod.is_rejected(),
            Places::Fixed => pod.has_failed_by_itself() && !new_pod.was_ready,
            Places::WithOwnBackOff => false,
        };
        match goal.contribution(pod) {
            Contribution::Counts => {}
            Contribution::Done => drop(self.close(uid, now)),
            Contribution::Lost if has_another_schedule => self.hand_on(uid, now),
            Contribution::Lost => self.count_early_end(uid, PodTrouble::ShortLived, &how_it_ended(pod), now),
            Contribution::Never(flaw) => self.count_early_end(uid, PodTrouble::NotCounted, flaw, now),
        }
    }

    /// A pod that has gone, or has stopped being a member, may show in no other way.
    fn judge_the_missing(&mut self, pods: &Ownership<Pod>, now: Time) {
        let mut missing: Vec<_> = pods.gone.iter().chain(&pods.release).chain(&pods.abandon).collect();
        missing.retain(|pod| self.open.contains_key(&pod.meta.uid));
        if missing.is_empty() {
            return;
        }
        let members: HashSet<_> = pods.members.iter().map(|pod| &pod.meta.uid).collect();
        let departed: HashSet<_> = pods.news.iter().map(|pod| &pod.meta.uid).collect();
        for uid in missing
            .iter()
            .map(|pod| &pod.meta.uid)
            .filter(|uid| !members.contains(uid))
        {
            if departed.contains(uid) {
                self.count_early_end(uid, PodTrouble::ShortLived, "was deleted", now);
            } else {
                let what_happened = "has lost its labels or its owner reference";
                self.count_early_end(uid, PodTrouble::NotCounted, what_happened, now);
            }
        }
    }

    /// `what_happened` follows the pod's name in a sentence.
    pub fn count_early_end(&mut self, uid: &Str, trouble: PodTrouble, what_happened: &str, now: Time) {
        let Some(new_pod) = self.close(uid, now) else { return };
        self.ends = self.ends.saturating_add(1);
        let record = Record {
            ends: new_pod.record.map_or(0, |record| record.ends).saturating_add(1),
            latest: Damping::new(trouble, format!("pod {} {what_happened}", new_pod.name)),
        };
        self.vacancies.push(Vacancy {
            place: new_pod.place,
            due: now + self.delay(&record),
            record,
        });
    }

    /// Stops following the pod. The place keeps the record that it had.
    fn hand_on(&mut self, uid: &Str, now: Time) {
        if let Some(NewPod {
            place,
            record: Some(record),
            ..
        }) = self.close(uid, now)
        {
            self.vacancies.push(Vacancy {
                place,
                record,
                due: now,
            });
        }
    }

    fn close(&mut self, uid: &Str, now: Time) -> Option<NewPod<P>> {
        self.closed.insert(uid.clone(), now + EARLY);
        self.open.remove(uid)
    }

    fn delay(&self, record: &Record) -> Duration {
        if !record.slows() {
            return Duration::ZERO;
        }
        let by_all_places = doubled(GENTLE_START, self.ends.saturating_sub(FREE_ENDS + 1), LONGEST_DELAY);
        let by_this_place = doubled(STEEPEST_START, record.ends - FREE_ENDS - 1, LONGEST_DELAY);
        by_all_places.min(by_this_place)
    }
}

impl Record {
    fn slows(&self) -> bool {
        self.ends > FREE_ENDS
    }
}

fn how_it_ended(pod: &Pod) -> String {
    match (pod.phase, &pod.explanation, pod.exits.first()) {
        (Phase::Failed, Some(why), _) => format!("failed: {why}"),
        _ if pod.meta.deleted.is_some() => "was deleted".into(),
        (Phase::Failed, None, Some((container, code))) => format!("failed: container {container} exited with {code}"),
        (Phase::Failed, None, None) => "failed".into(),
        _ => "ended".into(),
    }
}
