//! Whether another sync may start, and whose.
//!
//! A sync that waits for the server is only a parked future, so there is no small number of workers for one namespace
//! to use up. What holds a namespace back is its own requests waiting to be sent. The other limits bound memory.

use std::collections::HashMap;
use std::sync::Arc;

use oarsman_queue::{Item, Key, WorkQueue};
use parking_lot::Mutex;

use crate::api::Client;
use crate::object::Str;

const MOST_SYNCS: usize = 1024;
/// Beyond this many syncs, a namespace gets only its `ASSURED_SYNCS`.
const SHARED_SYNCS: usize = 512;
const MOST_SYNCS_OF_ONE: usize = 256;
const ASSURED_SYNCS: usize = 2;
/// With this many of its requests waiting, another sync of a namespace would only wait too.
pub(crate) const LONGEST_BACKLOG: usize = 16;

/// Hands a queue's keys to [`run_dispatched`](crate::controller::run_dispatched), as many at once as there is room for.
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
        /// The most syncs of one namespace.
        most_of_one: usize,
    },
}

#[derive(Default)]
struct Running {
    all: usize,
    /// Only namespaces with a running sync are in it.
    by_namespace: HashMap<Str, usize>,
}

/// A key that is being synced.
pub(crate) struct RunningSync<K: Key> {
    item: Item<K>,
    namespace: Str,
    running: Arc<Mutex<Running>>,
}

impl<K: Key> Dispatcher<K> {
    /// Lets the namespaces of `queue` take turns. Each gets as many syncs at once as keep `client` supplied with its
    /// requests, and at most `workers`. None can hold up another.
    pub fn by_namespace(
        queue: &WorkQueue<K>,
        namespace_of: fn(&K) -> &str,
        client: &Client,
        workers: Option<usize>,
    ) -> Self {
        let queue = queue.clone().with_groups(move |key| namespace_of(key).to_owned());
        Self {
            queue,
            capacity: Capacity::ByNamespace {
                client: client.clone(),
                namespace_of,
                most_of_one: workers.unwrap_or(MOST_SYNCS_OF_ONE).max(1),
            },
            running: Arc::default(),
        }
    }

    /// The queue that it takes keys from.
    pub fn queue(&self) -> &WorkQueue<K> {
        &self.queue
    }

    pub(crate) fn fixed(queue: &WorkQueue<K>, workers: usize) -> Self {
        Self {
            queue: queue.clone(),
            capacity: Capacity::Fixed(workers.max(1)),
            running: Arc::default(),
        }
    }

    /// Waits for a key that there is room for. The end of a [`RunningSync`] does not wake it: call it anew then.
    pub(crate) async fn next(&self) -> Option<RunningSync<K>> {
        if self.is_full() {
            return std::future::pending().await;
        }
        let Capacity::ByNamespace {
            client, namespace_of, ..
        } = &self.capacity
        else {
            return Some(self.begin(self.queue.get().await?, Str::default()));
        };
        loop {
            let backlog_shrinks = client.backlog().shrinks();
            tokio::select! {
                biased;
                item = self.queue.get_where(|key| self.has_room_for(key)) => {
                    let item = item?;
                    let namespace = namespace_of(item.key()).into();
                    return Some(self.begin(item, namespace));
                }
                () = backlog_shrinks => {}
            }
        }
    }

    /// Whether another key would get its turn sooner if the sync of `key` ended.
    pub(crate) fn holds_up_others(&self, key: &K) -> bool {
        if self.is_full() {
            return !self.queue.is_empty();
        }
        self.queue.len_of_group(key) > 0 && !self.has_room_for(key)
    }

    /// How many other syncs are running in the namespace of `key`, which is being synced.
    pub(crate) fn running_beside(&self, key: &K) -> usize {
        let namespace = match &self.capacity {
            Capacity::Fixed(_) => "",
            Capacity::ByNamespace { namespace_of, .. } => namespace_of(key),
        };
        self.running.lock().of(namespace).saturating_sub(1)
    }

    fn has_room_for(&self, key: &K) -> bool {
        let Capacity::ByNamespace {
            client,
            namespace_of,
            most_of_one,
        } = &self.capacity
        else {
            return true;
        };
        let namespace = namespace_of(key);
        let running = self.running.lock();
        let own = running.of(namespace);
        let can_be_served = client.backlog().len_of(namespace) < LONGEST_BACKLOG && running.all < SHARED_SYNCS;
        own < *most_of_one && (own < ASSURED_SYNCS || can_be_served)
    }

    fn is_full(&self) -> bool {
        let limit = match self.capacity {
            Capacity::Fixed(workers) => workers,
            Capacity::ByNamespace { .. } => MOST_SYNCS,
        };
        self.running.lock().all >= limit
    }

    fn begin(&self, item: Item<K>, namespace: Str) -> RunningSync<K> {
        let mut running = self.running.lock();
        running.all += 1;
        *running.by_namespace.entry(namespace.clone()).or_default() += 1;
        RunningSync {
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
}

impl<K: Key> RunningSync<K> {
    pub fn key(&self) -> &K {
        self.item.key()
    }
}

impl<K: Key> Drop for RunningSync<K> {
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

    fn take_all(dispatcher: &Dispatcher<ObjectKey>) -> Vec<RunningSync<ObjectKey>> {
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

    #[test]
    fn a_number_of_workers_caps_each_namespace() {
        let client = Client::new(OutOfBudget);
        assert_eq!(take_all(&with_keys(&client, Some(3), 10, 10)).len(), 30);
        assert_eq!(take_all(&with_keys(&client, Some(1), 4, 10)).len(), 4);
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
