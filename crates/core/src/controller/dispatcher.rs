//! Whether another sync may start, and whose.
//!
//! A sync that waits for the server is only a parked future, so there is no small number of workers for one namespace
//! to use up. What holds a namespace back is its own requests waiting to be sent. The other limits bound memory.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use oarsman_queue::{Item, Key, WorkQueue};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::api::Client;
use crate::object::Str;

const MOST_SYNCS: usize = 1024;
/// Beyond this many syncs, a namespace gets only its `ASSURED_SYNCS`.
const SHARED_SYNCS: usize = 512;
const MOST_SYNCS_OF_ONE: usize = 256;
const ASSURED_SYNCS: usize = 2;
/// With this many of its requests waiting, another sync of a namespace would only wait too.
pub(super) const LONGEST_BACKLOG: usize = 16;
/// With this many keys waiting for a sync, or more syncs of one namespace waiting for the server, work is piling up.
const CROWD: usize = 5;
/// A namespace still counts as crowded for this long, since the work that was put off has yet to come back.
const CROWD_LASTS: Duration = Duration::from_secs(1);

/// Hands a queue's keys to [`run_dispatched`](super::run_dispatched), as many at once as there is room for.
pub struct Dispatcher<K> {
    queue: WorkQueue<K>,
    capacity: Capacity<K>,
    running: Arc<Mutex<Running>>,
}

enum Capacity<K> {
    Fixed(usize),
    ByNamespace {
        client: Client,
        namespace_of: fn(&K) -> &str,
    },
}

#[derive(Default)]
struct Running {
    all: usize,
    /// Only namespaces with a running sync are in it.
    by_namespace: HashMap<Str, usize>,
    /// The namespace that was last found crowded, and when.
    last_crowd: Option<(Str, Instant)>,
}

/// How work is piling up, as one key sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pressure {
    None,
    /// Keys wait for their syncs. They may be another namespace's, or have merely become due together.
    LongQueue,
    /// Many syncs of its own namespace wait for the server or the request budget.
    Crowd,
}

/// A key that is being synced.
pub(super) struct Turn<K: Key> {
    item: Item<K>,
    namespace: Str,
    running: Arc<Mutex<Running>>,
}

impl<K: Key> Dispatcher<K> {
    /// Lets the namespaces of `queue` take turns. With `workers`, at most that many keys are synced at once. Without,
    /// each namespace gets as many syncs as keep `client` supplied with its requests, and none can hold up another.
    pub fn by_namespace(
        queue: &WorkQueue<K>,
        namespace_of: fn(&K) -> &str,
        client: &Client,
        workers: Option<usize>,
    ) -> Self {
        let queue = queue.clone().with_groups(move |key| namespace_of(key).to_owned());
        if let Some(workers) = workers {
            return Self::fixed(&queue, workers);
        }
        Self {
            queue,
            capacity: Capacity::ByNamespace {
                client: client.clone(),
                namespace_of,
            },
            running: Arc::default(),
        }
    }

    /// The queue that it takes keys from.
    pub fn queue(&self) -> &WorkQueue<K> {
        &self.queue
    }

    pub(super) fn fixed(queue: &WorkQueue<K>, workers: usize) -> Self {
        Self {
            queue: queue.clone(),
            capacity: Capacity::Fixed(workers.max(1)),
            running: Arc::default(),
        }
    }

    /// Waits for a key that there is room for. The end of a [`Turn`] does not wake it: call it anew then.
    pub(super) async fn next(&self) -> Option<Turn<K>> {
        if self.is_full() {
            return std::future::pending().await;
        }
        let Capacity::ByNamespace { client, namespace_of } = &self.capacity else {
            return Some(self.begin(self.queue.get().await?, Str::default()));
        };
        let has_room = |key: &K| {
            let namespace = namespace_of(key);
            self.running
                .lock()
                .has_room(namespace, client.backlog().len_of(namespace))
        };
        loop {
            let backlog_shrinks = client.backlog().shrinks();
            tokio::select! {
                biased;
                item = self.queue.get_where(has_room) => {
                    let item = item?;
                    let namespace = namespace_of(item.key()).into();
                    return Some(self.begin(item, namespace));
                }
                () = backlog_shrinks => {}
            }
        }
    }

    /// Whether another key would get its turn sooner if the sync of `key` ended.
    pub(super) fn holds_up_others(&self, key: &K) -> bool {
        if self.is_full() {
            return !self.queue.is_empty();
        }
        match &self.capacity {
            Capacity::Fixed(_) => false,
            Capacity::ByNamespace { client, namespace_of } => {
                let namespace = namespace_of(key);
                let waiting = client.backlog().len_of(namespace);
                self.queue.len_of_group(key) > 0 && !self.running.lock().has_room(namespace, waiting)
            }
        }
    }

    /// While work is piling up, a write that can be saved should be.
    pub(super) fn pressure(&self, key: &K) -> Pressure {
        let long_queue = match &self.capacity {
            Capacity::Fixed(workers) => *workers,
            Capacity::ByNamespace { namespace_of, .. } => {
                if self.running.lock().is_crowded(namespace_of(key), Instant::now()) {
                    return Pressure::Crowd;
                }
                CROWD
            }
        };
        if self.queue.len() >= long_queue {
            Pressure::LongQueue
        } else {
            Pressure::None
        }
    }

    fn is_full(&self) -> bool {
        let limit = match self.capacity {
            Capacity::Fixed(workers) => workers,
            Capacity::ByNamespace { .. } => MOST_SYNCS,
        };
        self.running.lock().all >= limit
    }

    fn begin(&self, item: Item<K>, namespace: Str) -> Turn<K> {
        let mut running = self.running.lock();
        running.all += 1;
        *running.by_namespace.entry(namespace.clone()).or_default() += 1;
        Turn {
            item,
            namespace,
            running: self.running.clone(),
        }
    }
}

impl Running {
    fn of(&self, namespace: &str) -> usize {
        self.by_namespace.get(namespace).copied().unwrap_or(0)
    }

    fn is_crowded(&mut self, namespace: &str, now: Instant) -> bool {
        if self.of(namespace) > CROWD {
            self.last_crowd = Some((namespace.into(), now));
        }
        let last_crowd = self.last_crowd.as_ref();
        last_crowd.is_some_and(|(place, time)| **place == *namespace && now - *time < CROWD_LASTS)
    }

    fn has_room(&self, namespace: &str, waiting_requests: usize) -> bool {
        let own = self.of(namespace);
        own < ASSURED_SYNCS || waiting_requests < LONGEST_BACKLOG && own < MOST_SYNCS_OF_ONE && self.all < SHARED_SYNCS
    }
}

impl<K: Key> Turn<K> {
    pub fn key(&self) -> &K {
        self.item.key()
    }
}

impl<K: Key> Drop for Turn<K> {
    fn drop(&mut self) {
        let mut running = self.running.lock();
        running.all -= 1;
        if let Some(own) = running.by_namespace.get_mut(&self.namespace) {
            *own -= 1;
            if *own == 0 {
                running.by_namespace.remove(&self.namespace);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use oarsman_queue::default_limiter;

    use super::*;
    use crate::api::{ApiClient, ApiError, EventStream, Request, WatchRequest};
    use crate::object::{ObjectKey, ResourceType};
    use crate::{BoxFuture, Bytes};

    /// Holds every request back for ever.
    struct OutOfBudget;

    impl ApiClient for OutOfBudget {
        fn send(&self, request: Request) -> BoxFuture<'_, Result<Bytes, ApiError>> {
            Box::pin(async move {
                let _waiting = request.begin_waiting();
                std::future::pending().await
            })
        }

        fn watch(&self, _: WatchRequest) -> BoxFuture<'_, Result<EventStream, ApiError>> {
            unreachable!("a dispatcher never watches")
        }
    }

    fn with_keys(client: &Client, workers: Option<usize>, namespaces: usize, each: usize) -> Dispatcher<ObjectKey> {
        let queue = WorkQueue::new(default_limiter());
        let dispatcher = Dispatcher::by_namespace(&queue, ObjectKey::namespace, client, workers);
        for namespace in 0..namespaces {
            for name in 0..each {
                queue.add(ObjectKey::new(namespace.to_string(), name.to_string()));
            }
        }
        dispatcher
    }

    fn take_all(dispatcher: &Dispatcher<ObjectKey>) -> Vec<Turn<ObjectKey>> {
        std::iter::from_fn(|| dispatcher.next().now_or_never().flatten()).collect()
    }

    #[test]
    fn syncs_are_bounded_and_busy_namespaces_leave_room_for_another() {
        let client = Client::new(OutOfBudget);
        for (namespaces, each, syncs, has_room) in
            [(1, 10_000, 256, true), (20, 500, 512, true), (5000, 2, 1024, false)]
        {
            let dispatcher = with_keys(&client, None, namespaces, each);
            let turns = take_all(&dispatcher);
            dispatcher.queue.add(ObjectKey::new("bystander", "w"));
            assert_eq!(
                (turns.len(), take_all(&dispatcher).len()),
                (syncs, usize::from(has_room))
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_crowd_is_its_own_namespaces_and_is_forgotten_after_a_while() {
        let dispatcher = with_keys(&Client::new(OutOfBudget), None, 1, 10);
        let pressures = || ["0", "bystander"].map(|namespace| dispatcher.pressure(&ObjectKey::new(namespace, "w")));
        assert_eq!(pressures(), [Pressure::LongQueue, Pressure::LongQueue]);
        let turns = take_all(&dispatcher);
        assert_eq!(pressures(), [Pressure::Crowd, Pressure::None]);
        drop(turns);
        assert_eq!(pressures(), [Pressure::Crowd, Pressure::None]);
        tokio::time::advance(CROWD_LASTS).await;
        assert_eq!(pressures(), [Pressure::None, Pressure::None]);
    }

    #[test]
    fn a_number_of_workers_is_the_only_limit() {
        let client = Client::new(OutOfBudget);
        assert_eq!(take_all(&with_keys(&client, Some(3), 10, 10)).len(), 3);
        assert_eq!(take_all(&with_keys(&client, Some(600), 1, 1000)).len(), 600);
    }

    #[test]
    fn a_namespace_whose_requests_wait_starts_no_more_syncs() {
        let client = Client::new(OutOfBudget);
        let dispatcher = with_keys(&client, None, 1, 100);
        let key = ObjectKey::new("0", "w");
        let mut requests = Vec::new();
        for _ in 0..LONGEST_BACKLOG {
            let mut request = client.send(Request::get(&ResourceType::POD, &key));
            assert!((&mut request).now_or_never().is_none());
            requests.push(request);
        }
        let turns = take_all(&dispatcher);
        assert_eq!(turns.len(), ASSURED_SYNCS);
        assert!(dispatcher.holds_up_others(&key));
        requests.pop();
        assert!(!dispatcher.holds_up_others(&key));
        assert!(!take_all(&dispatcher).is_empty());
    }
}
