use std::time::Duration;

use super::*;
use crate::controller::{Candidates, Membership};
use crate::fixture::{self, NOW};
use crate::object::Labels;
use crate::pods::Phase;

/// Wants pods labelled `app=a`.
struct Plain;

impl Goal for Plain {
    fn template_hash(&self) -> u64 {
        0
    }

    fn contribution(&self, pod: &Pod) -> Contribution {
        if pod.meta.labels.get("app").is_none() {
            return Contribution::UNSELECTED;
        }
        if pod.is_active() {
            Contribution::Counts
        } else {
            Contribution::Lost
        }
    }
}

struct Run {
    damper: Damper,
    now: Time,
    pods_made: usize,
}

impl Run {
    fn new() -> Self {
        Self {
            damper: Damper::default(),
            now: NOW,
            pods_made: 0,
        }
    }

    fn make(&mut self, count: usize) -> Vec<Pod> {
        self.pods_made += count;
        let numbers = self.pods_made - count..self.pods_made;
        let mut pods: Vec<_> = numbers.map(|n| fixture::pod(&n.to_string(), Phase::Running)).collect();
        for pod in &mut pods {
            pod.meta.created = self.now;
        }
        pods
    }

    fn sync(&mut self, owned: &[Pod], created: &[Pod]) {
        let shared = |pods: &[Pod]| pods.iter().cloned().map(Arc::new).collect();
        let membership = |pod: &Pod| match Plain.contribution(pod) {
            Contribution::Never(_) => Membership::Stranger,
            _ => Membership::Member,
        };
        let owner = fixture::pod("owner", Phase::Running).meta;
        let mut pods = Ownership::plan(&owner, &Candidates::new(shared(owned), Vec::new()), membership);
        pods.created = shared(created);
        self.damper.learn(&Plain, &pods, &Conditions::default(), self.now);
    }

    /// Waits as long as the damper asks before `missing` pods, and returns the seconds.
    fn wait(&mut self, missing: usize) -> f64 {
        let start = self.now;
        while let Some(time) = self.damper.allow(missing, self.now).more_at {
            self.now = time;
        }
        self.now.since(start).as_secs_f64()
    }

    /// `size` pods are created, last this long and are evicted. Returns the wait that follows.
    fn wave(&mut self, size: usize, lifetime: u64) -> f64 {
        let mut pods = self.make(size);
        self.sync(&pods, &pods);
        self.now = self.now + Duration::from_secs(lifetime);
        for pod in &mut pods {
            pod.phase = Phase::Failed;
        }
        self.sync(&pods, &[]);
        // Seeing them again changes nothing.
        self.sync(&pods, &[]);
        self.wait(size)
    }
}

#[test]
fn two_waves_of_early_ends_are_free_and_the_tenth_end_waits_long() {
    for (size, waits) in [
        (1, vec![0.0, 0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 60.0]),
        (3, vec![0.0, 0.0, 15.0, 30.0, 60.0]),
        (100, vec![0.0, 0.0, 15.0, 30.0, 60.0]),
    ] {
        let mut run = Run::new();
        let seen: Vec<_> = waits.iter().map(|_| run.wave(size, 1)).collect();
        assert_eq!(seen, waits, "{size} pods");
    }
}

#[test]
fn a_pod_that_lasts_clears_the_record_of_its_place() {
    let mut run = Run::new();
    let waits = [1, 1, 1, 1, 30, 1, 1, 1].map(|lifetime| run.wave(1, lifetime));
    assert_eq!(waits.to_vec(), vec![0.0, 0.0, 0.5, 1.0, 0.0, 0.0, 0.0, 0.5]);
}

#[test]
fn a_place_that_waits_holds_back_no_other() {
    let mut run = Run::new();
    run.wave(1, 1);
    run.wave(1, 1);
    let mut pods = run.make(1);
    pods[0].phase = Phase::Failed;
    run.sync(&pods, &pods);
    assert_eq!(run.damper.allow(5, run.now).pods, 4);
    assert_eq!(run.damper.damping(&[], 5).unwrap().cause, "pod 2 failed");
}

#[test]
fn pods_that_the_plan_deletes_are_not_held_against_it() {
    let mut run = Run::new();
    for _ in 0..5 {
        let mut pods = run.make(1);
        run.sync(&pods, &pods);
        let surplus = &[Arc::new(pods[0].clone())];
        run.damper.conclude(
            &Plain,
            Deletions {
                surplus,
                ..Deletions::default()
            },
            run.now,
        );
        pods[0].meta.deleted = Some(run.now);
        run.sync(&pods, &[]);
        assert_eq!(run.damper.allow(1, run.now), Allowance::up_to(1));
    }
}

#[test]
fn pods_that_never_count_are_followed_by_probes_until_one_does() {
    let mut run = Run::new();
    for wait in [0, 1, 2, 4, 8, 16, 32, 60, 60] {
        let mut pods = run.make(1);
        pods[0].meta.labels = Labels::default();
        run.sync(&pods, &pods);
        assert_eq!(Duration::from_secs_f64(run.wait(9)).as_secs(), wait);
        assert_eq!(run.damper.allow(9, run.now).pods, 1);
    }
    assert_eq!(run.damper.damping(&[], 9).unwrap().trouble, PodTrouble::NotCounted);
    let pods = run.make(1);
    run.sync(&pods, &pods);
    assert_eq!(run.damper.allow(8, run.now).pods, 8);
    assert_eq!(run.damper.damping(&[], 9), None);
}
