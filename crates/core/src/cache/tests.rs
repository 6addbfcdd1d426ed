use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::*;
use crate::fixture;
use crate::object::Meta;
use crate::pods::Pod;

fn object(name: &str, uid: &str, version: u64) -> Meta {
    let metadata = json!({"namespace": "n", "name": name, "uid": uid, "resourceVersion": version.to_string()});
    fixture::decode(&json!({"metadata": metadata}))
}

/// A cache, and the changes that it has announced.
fn observed_cache() -> (Cache<Meta>, Arc<Mutex<Vec<String>>>) {
    let cache = Cache::<Meta>::new(ResourceType::POD);
    let changes = Arc::new(Mutex::new(Vec::new()));
    let log = changes.clone();
    cache.subscribe(move |change| {
        let sign = match change {
            Change::Added(_) => '+',
            Change::Updated { .. } => '~',
            Change::Removed(_) => '-',
        };
        log.lock().push(format!("{sign}{}", change.object().uid));
    });
    (cache, changes)
}

#[test]
fn a_relist_announces_only_what_changed() {
    let (cache, changes) = observed_cache();
    let first = cache.0.watch.begin_list();
    for name in ["same", "edited", "recreated", "deleted"] {
        cache.put(object(name, name, 1), first);
    }
    cache.remove_missing_from(first);
    changes.lock().clear();

    let second = cache.0.watch.begin_list();
    cache.put(object("same", "same", 1), second);
    cache.put(object("edited", "edited", 2), second);
    cache.put(object("recreated", "namesake", 3), second);
    cache.remove_missing_from(second);
    assert_eq!(*changes.lock(), ["~edited", "-recreated", "+namesake", "-deleted"]);
}

#[test]
fn reading_since_a_cursor_gives_only_later_changes() {
    let (cache, _) = observed_cache();
    cache.put(object("a", "a", 1), 1);
    cache.put(object("b", "b", 2), 1);
    let cursor = cache.cursor();
    cache.put(object("a", "a", 3), 1);
    let changed = cache.group(&Group::Orphans("n".into()), &[Part::Live], cursor);
    assert_eq!(changed.iter().map(|meta| meta.name()).collect::<Vec<_>>(), ["a"]);
    assert_eq!(cache.orphans("n").len(), 2);
}

#[test]
fn a_prefix_stays_within_its_namespace() {
    let (cache, _) = observed_cache();
    for name in ["da", "db-0", "db-1", "dc"] {
        cache.put(object(name, name, 1), 1);
    }
    assert_eq!(cache.with_prefix("n", "db-").len(), 2);
    assert_eq!(cache.with_prefix("m", "").len(), 0);
}

#[test]
fn whoever_found_it_cut_off_is_woken_once_by_the_next_refresh() {
    let (cache, _) = observed_cache();
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let waker: Waker = Arc::new(move || _ = counter.fetch_add(1, Ordering::Relaxed));
    let waiter = ObjectKey::new("n", "owner");
    cache.0.watch.cut_off();
    assert!(cache.watched().poll_connected(&waiter, &waker).is_pending());
    assert!(cache.watched().poll_connected(&waiter, &waker).is_pending());
    cache.0.watch.end_refresh(cache.0.watch.latest_refresh());
    assert!(cache.watched().poll_connected(&waiter, &waker).is_ready());
    assert_eq!(calls.load(Ordering::Relaxed), 1);
}

#[test]
fn only_a_followed_finalizer_keeps_an_ended_pod_from_settling() {
    let cache = Cache::<Pod>::new(ResourceType::POD);
    cache.follow_finalizer("ours");
    for name in ["ours", "theirs"] {
        let metadata = json!({"namespace": "n", "name": name, "uid": name, "finalizers": [name]});
        let pod = json!({"metadata": metadata, "status": {"phase": "Succeeded"}});
        cache.put(fixture::decode(&pod), 1);
    }
    assert_eq!(fixture::names(&cache.orphans("n")), ["ours"]);
}

#[test]
fn a_gap_elsewhere_is_passed_on_and_no_earlier_refresh_ends_it() {
    let (cache, _) = observed_cache();
    let gaps = Arc::new(AtomicUsize::new(0));
    let counter = gaps.clone();
    cache
        .0
        .watch
        .on_gap(Box::new(move || _ = counter.fetch_add(1, Ordering::Relaxed)));

    cache.0.watch.catch_up();
    assert_eq!(cache.0.watch.latest_refresh(), 0, "an idle cache stays idle");

    let under_way = cache.0.watch.request_refresh();
    cache.0.watch.catch_up();
    cache.0.watch.catch_up();
    assert_eq!(gaps.load(Ordering::Relaxed), 1);
    cache.0.watch.end_refresh(under_way);
    assert!(!cache.is_current());
    cache.0.watch.end_refresh(cache.0.watch.latest_refresh());
    assert!(cache.is_current());
}
