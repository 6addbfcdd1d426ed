//! How many of a client's requests its backend is holding back, by namespace.
//!
//! Controllers start more work only while few wait. So they have as much under way as a slow server needs, and no
//! more than the request budget can carry.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::object::Str;

/// A request that a backend is holding back. Drop it when the request is sent.
#[derive(Debug)]
#[must_use]
pub struct Waiting {
    backlog: Arc<Backlog>,
    namespace: Str,
}

#[derive(Debug, Default)]
pub(crate) struct Backlog {
    /// Only namespaces with a waiting request are in it.
    lines: Mutex<HashMap<Str, Line>>,
    shrunk_anywhere: Notify,
}

#[derive(Debug, Default)]
struct Line {
    length: usize,
    shrunk: Arc<Notify>,
    /// Held by the one caller that waits for `shrunk`.
    turns: Arc<tokio::sync::Mutex<()>>,
}

impl Backlog {
    pub fn join(self: &Arc<Self>, namespace: &Str) -> Waiting {
        self.lines.lock().entry(namespace.clone()).or_default().length += 1;
        Waiting {
            backlog: self.clone(),
            namespace: namespace.clone(),
        }
    }

    pub fn len_of(&self, namespace: &str) -> usize {
        self.lines.lock().get(namespace).map_or(0, |line| line.length)
    }

    pub fn is_empty(&self) -> bool {
        self.lines.lock().is_empty()
    }

    /// Completes when a request of any namespace stops waiting.
    pub fn shrinks(&self) -> impl Future<Output = ()> + '_ {
        self.shrunk_anywhere.notified()
    }

    /// Completes once fewer than `limit` requests of `namespace` wait. Only one caller watches the line at a
    /// time, so that the end of a request's wait does not wake them all. They must therefore give the same limit.
    pub async fn falls_below(&self, namespace: &str, limit: usize) {
        let turns = match self.lines.lock().get(namespace) {
            Some(line) if line.length >= limit => line.turns.clone(),
            _ => return,
        };
        let _turn = turns.lock().await;
        loop {
            let shrunk = match self.lines.lock().get(namespace) {
                Some(line) if line.length >= limit => line.shrunk.clone().notified_owned(),
                _ => return,
            };
            shrunk.await;
        }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let mut lines = self.backlog.lines.lock();
        let Some(line) = lines.get_mut(&self.namespace) else {
            return;
        };
        line.length -= 1;
        line.shrunk.notify_waiters();
        if line.length == 0 {
            lines.remove(&self.namespace);
        }
        self.backlog.shrunk_anywhere.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_caller_that_gives_up_leaves_the_watch_to_the_next() {
        let backlog = Arc::new(Backlog::default());
        let [one, _other] = [(); 2].map(|()| backlog.join(&"a".into()));
        let mut first = Box::pin(backlog.falls_below("a", 2));
        let mut second = pin!(backlog.falls_below("a", 2));
        let mut third = pin!(backlog.falls_below("a", 2));
        assert!(first.as_mut().now_or_never().is_none());
        assert!(second.as_mut().now_or_never().is_none());
        assert!(third.as_mut().now_or_never().is_none());

        drop(first);
        assert!(second.as_mut().now_or_never().is_none());
        drop(one);
        assert!(second.as_mut().now_or_never().is_some());
        assert!(third.as_mut().now_or_never().is_some());
    }
}
