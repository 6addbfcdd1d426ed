//! The state of one list-and-watch, which all the caches that it feeds have in common: how far it has got, and who
//! waits for it. The reflector advances it, and controllers ask.

use std::task::Poll;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use super::progress::{Progress, Waker};
use crate::object::{Meta, ObjectKey, ResourceType, Selector, Version};

pub(crate) type Handler = Box<dyn Fn() + Send + Sync>;

pub(crate) struct Watch {
    resource: ResourceType,
    /// Empty for all.
    namespace: String,
    labels: Selector,
    pub(super) progress: Mutex<Progress>,
    gap_handlers: RwLock<Vec<Handler>>,
    reconnect_handlers: RwLock<Vec<Handler>>,
    refresh_wanted: Notify,
    refresh_done: Notify,
    pub(super) list_ended: Notify,
}

impl Watch {
    pub fn new(resource: ResourceType, namespace: String, labels: Selector) -> Self {
        Self {
            resource,
            namespace,
            labels,
            progress: Mutex::default(),
            gap_handlers: RwLock::default(),
            reconnect_handlers: RwLock::default(),
            refresh_wanted: Notify::new(),
            refresh_done: Notify::new(),
            list_ended: Notify::new(),
        }
    }

    pub fn resource(&self) -> &ResourceType {
        &self.resource
    }

    pub fn reaches(&self, namespace: &str) -> bool {
        self.namespace.is_empty() || self.namespace == namespace
    }

    /// Whether it would show this object.
    pub fn covers(&self, object: &Meta) -> bool {
        self.labels.matches(&object.labels) && self.reaches(object.key.namespace())
    }

    pub fn is_failing(&self) -> bool {
        self.progress.lock().is_failing
    }

    pub fn is_current(&self) -> bool {
        self.progress.lock().is_current()
    }

    /// Whether it is neither listing nor cut off.
    pub fn is_in_step(&self) -> bool {
        self.progress.lock().is_in_step()
    }

    /// It is idle until the first refresh, so that a cold standby holds no objects.
    pub fn is_idle(&self) -> bool {
        self.latest_refresh() == 0
    }

    pub fn lists_begun(&self) -> u64 {
        self.progress.lock().lists_begun
    }

    /// The version of its last event, or of its last list.
    pub fn last_change(&self) -> Version {
        self.progress.lock().last_change
    }

    /// Ready if it is in step, and has come this far. Otherwise `waker` is called when it has.
    pub fn poll_reached(&self, version: Version, waker: &Waker) -> Poll<()> {
        self.progress.lock().poll_reached(version, waker)
    }

    /// Pending while a gap may have left it far behind, or ahead of a restored server. `waker` is called when that ends.
    pub fn poll_connected(&self, waiter: &ObjectKey, waker: &Waker) -> Poll<()> {
        self.progress.lock().poll_connected(waiter, waker)
    }

    /// Asks for a refresh, and returns its number.
    pub fn request_refresh(&self) -> u64 {
        let mut progress = self.progress.lock();
        progress.refreshes_wanted += 1;
        self.refresh_wanted.notify_waiters();
        progress.refreshes_wanted
    }

    /// The number of the latest refresh that was asked for.
    pub fn latest_refresh(&self) -> u64 {
        self.progress.lock().refreshes_wanted
    }

    /// Starts it if it is idle. The future completes when it shows every write made before this call.
    pub fn refresh(&self) -> impl Future<Output = ()> + '_ {
        let wanted = self.request_refresh();
        self.until(&self.refresh_done, move |progress| progress.refreshes_done >= wanted)
    }

    /// Cuts it off until it has been listed again.
    pub fn list_again(&self) {
        if !self.is_idle() {
            self.progress.lock().is_list_wanted = true;
            self.request_refresh();
            self.cut_off();
        }
    }

    /// Cuts it off until it has caught up with the server, unless it is catching up already.
    pub fn catch_up(&self) {
        if self.is_current() && !self.is_idle() {
            self.request_refresh();
            self.cut_off();
        }
    }

    /// Calls `handler` whenever it ceases to be current.
    pub fn on_gap(&self, handler: Handler) {
        self.gap_handlers.write().push(handler);
    }

    pub fn on_reconnect(&self, handler: Handler) {
        self.reconnect_handlers.write().push(handler);
    }

    async fn until(&self, changed: &Notify, condition: impl Fn(&Progress) -> bool) {
        loop {
            let changed = changed.notified();
            if condition(&self.progress.lock()) {
                return;
            }
            changed.await;
        }
    }
}

/// The reflector's side.
impl Watch {
    pub fn advance(&self, version: Version) {
        self.update(|progress| progress.advance(version));
    }

    pub fn begin_list(&self) -> u64 {
        let mut progress = self.progress.lock();
        progress.is_list_wanted = false;
        progress.lists_begun += 1;
        progress.lists_begun
    }

    pub fn end_list(&self, list: u64, version: Version) {
        self.update(|progress| progress.end_list(list, version));
        self.list_ended.notify_waiters();
    }

    pub(super) fn end_refresh(&self, number: u64) {
        let was_current = self.is_current();
        self.update(|progress| progress.end_refresh(number));
        if !was_current && self.is_current() {
            call_all(&self.reconnect_handlers);
        }
        self.refresh_done.notify_waiters();
    }

    pub(super) fn cut_off(&self) {
        let was_current = self.is_current();
        self.progress.lock().cut_off();
        if was_current {
            call_all(&self.gap_handlers);
        }
    }

    /// Completes when a refresh with a higher number has been asked for.
    pub(super) async fn refresh_after(&self, number: u64) {
        self.until(&self.refresh_wanted, |progress| progress.refreshes_wanted > number)
            .await;
    }

    pub(super) async fn list_wanted(&self) {
        self.until(&self.refresh_wanted, |progress| progress.is_list_wanted)
            .await;
    }

    /// Calls the wakers that `change` returns, once it holds no lock.
    pub(super) fn update(&self, change: impl FnOnce(&mut Progress) -> Vec<Waker>) {
        let wakers = change(&mut self.progress.lock());
        for wake in wakers {
            wake();
        }
    }

    /// Handlers hold the controllers, which hold the caches, so nothing is freed until they are gone.
    pub(super) fn drop_handlers(&self) {
        self.gap_handlers.write().clear();
        self.reconnect_handlers.write().clear();
    }
}

fn call_all(handlers: &RwLock<Vec<Handler>>) {
    for handler in handlers.read().iter() {
        handler();
    }
}
