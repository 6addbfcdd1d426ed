//! Pods that end, or stop counting, soon after they were created.
//!
//! Each new pod is on trial for a while. One that fails it leaves a vacancy, and the pod that fills the vacancy takes
//! over its record. So a node that takes a hundred pods with it counts once for each, and not as a hundred in a row.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::goal::{Goal, Places, Worth};
use super::waste::{Allowance, Damping, Waste};
use crate::controller::Ownership;
use crate::object::{Str, Time, doubled};
use crate::pods::pod::{Phase, Pod};

const TRIAL: Duration = Duration::from_secs(30);
/// Early ends in a row, in one place, that cost nothing: a pod can meet a drain twice.
const FREE_ENDS: u32 = 2;
/// The delay doubles from here with each early end in any place, so that a small owner is slowed gently.
const GENTLE_START: Duration = Duration::from_millis(500);
/// It is at most this, doubling with each early end in the same place.
const STEEPEST_START: Duration = Duration::from_secs(15);
const LONGEST_DELAY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Trials {
    /// By UID.
    open: BTreeMap<Str, Trial>,
    /// Young pods that need no more judging, by UID, with the time from which they are too old to be tried again.
    closed: BTreeMap<Str, Time>,
    /// When to drop the entries of `closed` that have run out.
    next_sweep: Time,
    vacancies: Vec<Vacancy>,
    /// Early ends since no place last had a record.
    ends: u32,
}

struct Trial {
    name: Str,
    place: Option<u32>,
    until: Time,
    was_ready: bool,
    /// Of the pods that had its place before it.
    record: Option<Record>,
}

struct Vacancy {
    place: Option<u32>,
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

impl Trials {
    pub fn learn(&mut self, goal: &impl Goal, pods: &Ownership<Pod>, now: Time) {
        self.forget_the_old(now);
        // All are admitted before any is judged, so that no pod takes over the record of one that it ran beside.
        for pod in &pods.created {
            self.admit(goal, pod, now + TRIAL, now);
        }
        for pod in pods.news.iter().chain(&pods.release) {
            let until = pod.meta.created.min(now) + TRIAL;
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

    pub fn keep_places(&mut self, wanted: &Range<u32>) {
        self.vacancies
            .retain(|vacancy| vacancy.place.is_some_and(|place| wanted.contains(&place)));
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

    pub fn delay_of(&self, place: u32) -> Option<(Damping, Time)> {
        let vacancy = self.vacancies.iter().find(|vacancy| vacancy.place == Some(place))?;
        Some((vacancy.record.latest.clone(), vacancy.due))
    }

    pub fn damping(&self) -> Option<Damping> {
        let longest = self.records().max_by_key(|record| record.ends)?;
        longest.slows().then(|| longest.latest.clone())
    }

    pub fn next_acquittal(&self) -> Option<Time> {
        let slowed = self
            .open
            .values()
            .filter(|trial| trial.record.as_ref().is_some_and(Record::slows));
        slowed.map(|trial| trial.until).min()
    }

    fn records(&self) -> impl Iterator<Item = &Record> {
        let inherited = self.open.values().filter_map(|trial| trial.record.as_ref());
        self.vacancies.iter().map(|vacancy| &vacancy.record).chain(inherited)
    }

    fn forget_the_old(&mut self, now: Time) {
        self.open.retain(|_, trial| now < trial.until);
        if now >= self.next_sweep {
            self.closed.retain(|_, until| now < *until);
            self.next_sweep = now + TRIAL / 3;
        }
    }

    /// Opens a trial that lasts `until` then, unless the pod has had one. It fills a vacancy that is due by `due_by`.
    fn admit(&mut self, goal: &impl Goal, pod: &Pod, until: Time, due_by: Time) {
        let uid = &pod.meta.uid;
        if self.open.contains_key(uid) || self.closed.contains_key(uid) {
            return;
        }
        let place = goal.place_of(pod);
        let filled = self
            .vacancies
            .iter()
            .position(|vacancy| vacancy.place == place && (place.is_some() || vacancy.due <= due_by));
        let trial = Trial {
            name: pod.meta.key.name.clone(),
            place,
            until,
            was_ready: false,
            record: filled.map(|position| self.vacancies.swap_remove(position).record),
        };
        self.open.insert(uid.clone(), trial);
    }

    fn judge(&mut self, goal: &impl Goal, pod: &Pod, now: Time) {
        let uid = &pod.meta.uid;
        let Some(trial) = self.open.get_mut(uid) else { return };
        trial.was_ready |= pod.ready;
        let has_another_schedule = match goal.places() {
            Places::Interchangeable => pod.is_rejected(),
            Places::Numbered(_) => pod.has_failed_by_itself() && !trial.was_ready,
            Places::WithOwnBackOff => false,
        };
        match goal.worth(pod) {
            Worth::Counts => {}
            Worth::Done => drop(self.close(uid, now)),
            Worth::Lost if has_another_schedule => self.hand_on(uid, now),
            Worth::Lost => self.convict(uid, Waste::ShortLived, &how_it_ended(pod), now),
            Worth::Nothing(flaw) => self.convict(uid, Waste::NotCounted, flaw, now),
        }
    }

    /// A pod that has gone, or has stopped being a member, may show in no other way.
    fn judge_the_missing(&mut self, pods: &Ownership<Pod>, now: Time) {
        if self.open.is_empty() {
            return;
        }
        let present = pods.members.iter().filter(|pod| self.open.contains_key(&pod.meta.uid));
        if present.count() == self.open.len() {
            return;
        }
        let members: HashSet<_> = pods.members.iter().map(|pod| &pod.meta.uid).collect();
        let departed: HashSet<_> = pods.news.iter().map(|pod| &pod.meta.uid).collect();
        let missing: Vec<_> = self.open.keys().filter(|uid| !members.contains(uid)).cloned().collect();
        for uid in missing {
            if departed.contains(&uid) {
                self.convict(&uid, Waste::ShortLived, "was deleted", now);
            } else {
                self.convict(
                    &uid,
                    Waste::NotCounted,
                    "has lost its labels or its owner reference",
                    now,
                );
            }
        }
    }

    /// `what_happened` follows the pod's name in a sentence.
    pub fn convict(&mut self, uid: &Str, waste: Waste, what_happened: &str, now: Time) {
        let Some(trial) = self.close(uid, now) else { return };
        self.ends = self.ends.saturating_add(1);
        let record = Record {
            ends: trial.record.map_or(0, |record| record.ends).saturating_add(1),
            latest: Damping::new(waste, format!("pod {} {what_happened}", trial.name)),
        };
        self.vacancies.push(Vacancy {
            place: trial.place,
            due: now + self.delay(&record),
            record,
        });
    }

    /// Ends a trial with no verdict. The place keeps the record that it had.
    fn hand_on(&mut self, uid: &Str, now: Time) {
        if let Some(Trial {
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

    fn close(&mut self, uid: &Str, now: Time) -> Option<Trial> {
        self.closed.insert(uid.clone(), now + TRIAL);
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
