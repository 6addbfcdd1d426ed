use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::json;

use super::*;
use crate::fixture::{self, NOW};

const POD: &ResourceType = &ResourceType::POD;

struct Applicant {
    meta: Meta,
    places: QuotaPlaces,
    wakes: Arc<AtomicU32>,
}

fn refusal(message: &str) -> ApiError {
    ApiError::new(403, "Forbidden", format!("pods \"p\" is forbidden: {message}"))
}

/// Shows the quota `q` with this much CPU left.
fn show(lines: &QuotaLines, left: &str) {
    let status = json!({"hard": {"requests.cpu": left}, "used": {"requests.cpu": "0"}});
    let quota: Quota = fixture::decode(&json!({"metadata": {"namespace": "a", "name": "q"}, "status": status}));
    lines.observe(&Change::Added(&Arc::new(quota)));
}

impl Applicant {
    fn refused(lines: &QuotaLines, age_in_seconds: u64, cpu: &str) -> Self {
        let created = NOW - Duration::from_secs(age_in_seconds);
        let mut applicant = Self {
            meta: fixture::decode(&json!({"metadata": {"namespace": "a", "name": "w", "creationTimestamp": created}})),
            places: QuotaPlaces::default(),
            wakes: Arc::default(),
        };
        applicant.refuse(lines, cpu);
        applicant
    }

    fn refuse(&mut self, lines: &QuotaLines, cpu: &str) {
        let error = refusal(&format!(
            "exceeded quota: q, requested: requests.cpu={cpu}, used: requests.cpu=9, limited: requests.cpu=9"
        ));
        let wakes = self.wakes.clone();
        let waker: Waker = Arc::new(move || {
            wakes.fetch_add(1, Ordering::Relaxed);
        });
        self.places.refused(lines, &self.meta, POD, &error, &waker);
        self.places.end_sync();
    }

    fn may_try(&mut self) -> bool {
        self.places.holds_back(&self.meta, POD).is_none()
    }

    fn wakes(&self) -> u32 {
        self.wakes.load(Ordering::Relaxed)
    }
}

fn full() -> QuotaLines {
    let lines = QuotaLines::default();
    show(&lines, "0");
    lines
}

#[test]
fn room_goes_to_the_oldest_that_fits_and_to_nobody_else() {
    let lines = full();
    let mut young = Applicant::refused(&lines, 1, "100m");
    let mut old = Applicant::refused(&lines, 2, "100m");
    let mut oldest_but_large = Applicant::refused(&lines, 3, "2");
    show(&lines, "100m");
    assert_eq!([young.wakes(), old.wakes(), oldest_but_large.wakes()], [0, 1, 0]);
    assert_eq!(
        [young.may_try(), old.may_try(), oldest_but_large.may_try()],
        [false, true, false]
    );
    old.places.admitted(POD, NOW);
    assert_eq!(young.wakes(), 0, "the share is used, though the watch has not shown it");
}

#[test]
fn a_share_that_is_not_wanted_goes_to_the_next() {
    let lines = full();
    let mut suspended = Applicant::refused(&lines, 3, "1");
    let deleted = Applicant::refused(&lines, 2, "1");
    let last = Applicant::refused(&lines, 1, "1");
    show(&lines, "1");
    suspended.places.end_sync();
    assert_eq!([deleted.wakes(), last.wakes()], [1, 0]);
    drop(deleted);
    assert_eq!(last.wakes(), 1);
}

#[test]
fn an_owner_that_was_served_goes_to_the_back() {
    let lines = full();
    let mut greedy = Applicant::refused(&lines, 9, "1");
    let mut modest = Applicant::refused(&lines, 1, "1");
    greedy.places.admitted(POD, NOW);
    greedy.refuse(&lines, "1");
    show(&lines, "1");
    assert_eq!([greedy.may_try(), modest.may_try()], [false, true]);
}

#[tokio::test(start_paused = true)]
async fn an_edit_time_or_a_quota_out_of_sight_lets_an_owner_try() {
    assert!(Applicant::refused(&QuotaLines::default(), 1, "1").may_try());
    let lines = full();
    let mut edited = Applicant::refused(&lines, 1, "1");
    let mut patient = Applicant::refused(&lines, 1, "1");
    edited.meta.generation += 1;
    assert_eq!([edited.may_try(), patient.may_try()], [true, false]);
    tokio::time::advance(patient.places.remaining_wait().unwrap()).await;
    assert!(patient.may_try());
}

#[test]
fn a_quota_whose_usage_is_unknown_has_room_once_it_is_counted() {
    let need = Need::of(&refusal("status unknown for quota: q, resources: pods,requests.cpu")).unwrap();
    assert!(!need.fits(&Room::from([("pods".into(), f64::NEG_INFINITY)])));
    assert!(need.fits(&Room::from([("pods".into(), 0.0)])));
    assert_eq!(Need::of(&refusal("exceeded quota: q")), None);
}
