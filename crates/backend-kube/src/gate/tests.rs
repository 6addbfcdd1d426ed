use std::cell::Cell;
use std::time::Duration;

use futures::future::{join, join_all};
use oarsman_core::{ObjectKey, ResourceType};
use tokio::time::{sleep, timeout};

use super::*;

const TEN_SECONDS: Duration = Duration::from_secs(10);

fn request(namespace: &str) -> Request {
    Request::get(&ResourceType::POD, &ObjectKey::new(namespace, "p"))
}

fn limited(per_second: f64) -> Gate {
    Gate::new().with_limit(RequestLimit::new(per_second, 1).unwrap())
}

/// Keeps `senders` such requests waiting, and counts those that get through.
async fn keep_sending(gate: &Gate, senders: usize, request: Request, count: &Cell<u32>) {
    let send = async || loop {
        drop(gate.admit(&request).await.unwrap());
        count.set(count.get() + 1);
    };
    join_all((0..senders).map(|_| send())).await;
}

#[tokio::test(start_paused = true)]
async fn events_get_a_small_share_of_a_short_budget_and_all_of_an_idle_one() {
    let gate = limited(20.0);
    let work = Cell::new(0);
    let events = Cell::new(0);
    let send_events = || keep_sending(&gate, 1, request("a").with_priority(Priority::Background), &events);
    let almost_ten_seconds = TEN_SECONDS - Duration::from_millis(1);
    let _ = timeout(
        almost_ten_seconds,
        join(keep_sending(&gate, 160, request("a"), &work), send_events()),
    )
    .await;
    assert_eq!((work.get() + events.get(), events.take()), (200, 10));
    let _ = timeout(TEN_SECONDS, send_events()).await;
    assert!(events.get() >= 199, "{}", events.get());
}

#[tokio::test(start_paused = true)]
async fn namespaces_share_a_budget_evenly_however_many_requests_each_has() {
    let gate = limited(100.0);
    let busy = Cell::new(0);
    let quiet = Cell::new(0);
    let both = join(
        keep_sending(&gate, 300, request("busy"), &busy),
        keep_sending(&gate, 1, request("quiet"), &quiet),
    );
    let _ = timeout(TEN_SECONDS, both).await;
    assert!(
        quiet.get() >= 495 && busy.get() + quiet.get() <= 1001,
        "{busy:?} {quiet:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn requests_that_waited_for_room_still_keep_to_the_limit() {
    let gate = limited(100.0);
    let request = request("a");
    let mut hanging = Vec::new();
    while let Ok(pass) = timeout(TEN_SECONDS, gate.admit(&request)).await {
        hanging.push(pass);
    }
    let sent = Cell::new(0);
    let release = async {
        sleep(TEN_SECONDS).await;
        hanging.clear();
    };
    let both = join(keep_sending(&gate, 200, request, &sent), release);
    let _ = timeout(TEN_SECONDS + Duration::from_millis(105), both).await;
    assert_eq!(sent.get(), 11);
}

#[tokio::test(start_paused = true)]
async fn one_budgets_line_does_not_hold_up_another() {
    let slow = limited(1.0);
    let fast = slow.with_limit(RequestLimit::new(100.0, 1).unwrap());
    let slow_count = Cell::new(0);
    let fast_count = Cell::new(0);
    let both = join(
        keep_sending(&slow, 500, request("a"), &slow_count),
        keep_sending(&fast, 1, request("a"), &fast_count),
    );
    let _ = timeout(TEN_SECONDS, both).await;
    assert!(
        slow_count.get() <= 11 && fast_count.get() >= 995,
        "{slow_count:?} {fast_count:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn one_namespaces_line_moves_in_batches_and_ends_no_later_for_it() {
    let gate = Gate::new().with_limit(RequestLimit::new(20.0, 10).unwrap());
    let start = Instant::now();
    let admission = async |_| {
        drop(gate.admit(&request("a")).await.unwrap());
        start.elapsed().as_millis()
    };
    let mut times = join_all((0..30).map(&admission)).await;
    times.dedup();
    assert!(times.len() <= 6 && times.last() == Some(&1000), "{times:?}");
}
