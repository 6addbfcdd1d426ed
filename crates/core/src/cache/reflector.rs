//! The list-and-watch loop that feeds a cache.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{debug, warn};

use super::{Cache, Cached, Encoded};
use crate::client::{PAGE_SIZE, PageMeta};
use crate::internal::{Interner, Version, doubled};
use crate::{ApiClient, ApiError, Client, ListOptions, Reply, Request, WatchEvent, WatchEventKind, WatchRequest};

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// Short, so that work resumes within seconds of an outage's end.
const LONGEST_RETRY: Duration = Duration::from_secs(2);
/// A missing permission, or a proxy that garbles watches, takes a person to mend.
const SLOW_RETRY: Duration = Duration::from_secs(30);
/// How long a refresh waits for the watch to catch up before it lists after all. A bookmark takes one or two seconds.
const CATCH_UP: Duration = Duration::from_secs(4);
/// Leases that are won within this time of a list count as part of the same start.
const STARTING: Duration = Duration::from_secs(2);

pub(crate) struct Reflector<T> {
    pub cache: Cache<T>,
    pub client: Client,
    pub namespace: String,
    pub label_selector: Option<String>,
    /// Since when every attempt has failed.
    pub failing_since: Arc<Mutex<Option<Failing>>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Failing {
    pub since: Instant,
    /// The server was last out of reach at this time. No restart of ours would cure that.
    pub last_outage: Instant,
}

#[derive(Default)]
struct Trouble {
    refusals: u32,
    /// Unreadable replies since a watch last ended cleanly. Each costs a list, whose success resets nothing.
    garbled: u32,
    broke_when_open: bool,
    /// The server has been out of reach since the last watch opened.
    outage: bool,
    /// The failure last logged, and when that was.
    logged: Option<(String, Instant)>,
}

impl<T: Cached> Reflector<T> {
    const REPLY: Reply = if T::FROM_PROTOBUF.is_some() { Reply::Protobuf } else { Reply::Full };

    /// Idles until the first refresh, so that a standby holds no objects.
    pub async fn run(self) {
        let mut interner = Interner::default();
        let mut trouble = Trouble::default();
        self.refresh_after(0).await;
        loop {
            let refresh = self.cache.latest_refresh();
            let list = self.cache.begin_list();
            // A list that began before a refresh was asked for may miss the last leader's writes.
            let listed = tokio::select! {
                biased;
                () = self.refresh_after(refresh) => continue,
                listed = self.list(list, &mut interner) => listed,
            };
            match listed {
                Ok(version) => {
                    self.cache.end_refresh(refresh);
                    self.follow(list, refresh, version, &mut interner, &mut trouble).await;
                }
                Err(error) => self.back_off(&error, &mut trouble).await,
            }
        }
    }

    /// Completes when a refresh with a higher number has been asked for.
    async fn refresh_after(&self, number: u64) {
        let shared = &self.cache.0;
        shared.until(&shared.refresh_wanted, |progress| progress.refreshes_wanted > number).await;
    }

    /// Keeps the cache current from `version` on. Returns when another list is needed.
    async fn follow(
        &self,
        list: u64,
        mut refreshed: u64,
        mut version: Version,
        interner: &mut Interner,
        trouble: &mut Trouble,
    ) {
        let listed_at = Instant::now();
        loop {
            let started = Instant::now();
            let before = version;
            let refresh = self.cache.latest_refresh();
            let result = if refresh > refreshed {
                // While starting, one more page is quicker than a bookmark.
                if listed_at.elapsed() < STARTING && self.cache.0.store.lock().len() < PAGE_SIZE as usize {
                    return;
                }
                match self.catch_up(list, &mut version, interner, trouble).await {
                    Ok(true) => {
                        self.cache.end_refresh(refresh);
                        refreshed = refresh;
                        continue;
                    }
                    Ok(false) => return,
                    Err(error) => Err(error),
                }
            } else {
                tokio::select! {
                    biased;
                    () = self.refresh_after(refreshed) => continue,
                    result = self.watch(list, &mut version, None, interner, trouble) => result,
                }
            };
            // A server that ends every watch at once must not make this spin.
            if version == before {
                sleep_until(started + LONGEST_RETRY / 4).await;
            }
            match result {
                Ok(()) => {}
                Err(error @ ApiError::Undecodable(_)) => return self.back_off(&error, trouble).await,
                Err(error) if needs_list(&error) => {
                    self.cache.cut_off();
                    return debug!(resource = self.cache.0.resource.plural(), %error, "listing again");
                }
                Err(error) => self.back_off(&error, trouble).await,
            }
        }
    }

    /// Watches until the cache is where the server is now, and says whether it got there in time. Unlike a list, this
    /// keeps the cache current for the controllers that already use it.
    async fn catch_up(
        &self,
        list: u64,
        version: &mut Version,
        interner: &mut Interner,
        trouble: &mut Trouble,
    ) -> Result<bool, ApiError> {
        let goal = self.server_version(*version).await?;
        if *version < goal {
            timeout(CATCH_UP, self.watch(list, version, Some(goal), interner, trouble)).await.unwrap_or(Ok(()))?;
        }
        Ok(*version >= goal)
    }

    /// Applies each page as it comes, so that a relist never holds two copies.
    async fn list(&self, list: u64, interner: &mut Interner) -> Result<Version, ApiError> {
        let fetch = |continue_token| {
            let options =
                ListOptions { label_selector: self.label_selector.clone(), limit: Some(PAGE_SIZE), continue_token };
            self.client
                .send(Request { reply: Self::REPLY, ..Request::list(&self.cache.0.resource, &self.namespace, options) })
        };
        let mut body = fetch(None).await?;
        loop {
            // The server works on the next page while this one is decoded.
            let page = Encoded::of(&body)?;
            let next = OptionFuture::from(page.continue_token().map(|token| fetch(Some(token))));
            let (next, page) = tokio::join!(biased; next, self.apply_page(page, list, interner));
            let page = page?;
            body = match (next, page.next_token()) {
                (Some(next), _) => next?,
                (None, Some(token)) => fetch(Some(token)).await?,
                (None, None) => {
                    let version = Version::parse(&page.resource_version);
                    self.cache.end_list(list, version);
                    *self.failing_since.lock() = None;
                    return Ok(version);
                }
            };
        }
    }

    async fn apply_page(&self, page: Encoded<'_>, list: u64, interner: &mut Interner) -> Result<PageMeta, ApiError> {
        // Lets the request for the next page reach its socket.
        tokio::task::yield_now().await;
        let (metadata, items) = page.page()?;
        for item in items {
            if let Some(object) = self.decode(item, interner) {
                self.cache.put(object, list);
            }
        }
        Ok(metadata)
    }

    /// Applies events until the watch ends, or has reached `goal`.
    async fn watch(
        &self,
        list: u64,
        version: &mut Version,
        goal: Option<Version>,
        interner: &mut Interner,
        trouble: &mut Trouble,
    ) -> Result<(), ApiError> {
        let mut request = WatchRequest::new(&self.cache.0.resource, &self.namespace).since(version.to_string());
        (request.label_selector, request.reply) = (self.label_selector.clone(), Self::REPLY);
        request.early_bookmark = goal.is_some();
        if trouble.outage {
            self.server_version(*version).await?;
            trouble.outage = false;
            self.cache.back_in_step();
        }
        let broke_before = std::mem::take(&mut trouble.broke_when_open);
        let mut events = self.client.watch(request).await?;
        (trouble.refusals, trouble.broke_when_open) = (0, true);
        // A watch that keeps opening and then breaking is not healthy for having opened.
        self.failing_since.lock().take_if(|_| !broke_before);
        while let Some(event) = events.next().await {
            *version = self.apply(&event?, list, interner)?;
            *self.failing_since.lock() = None;
            self.cache.advance(*version);
            if goal.is_some_and(|goal| *version >= goal) {
                break;
            }
            tokio::task::coop::consume_budget().await;
        }
        (*self.failing_since.lock(), *trouble) = (None, Trouble::default());
        Ok(())
    }

    /// The server's latest version. It fails if that is below `ours`: after etcd is restored from a backup, a watch
    /// from a version that it has yet to reach would stay silent.
    async fn server_version(&self, ours: Version) -> Result<Version, ApiError> {
        let options = ListOptions { limit: Some(1), ..ListOptions::default() };
        let body = self.client.send(Request::list(&self.cache.0.resource, &self.namespace, options)).await?;
        let latest = Version::parse(&Encoded::of(&body)?.page()?.0.resource_version);
        if latest < ours {
            return Err(ApiError::new(410, "Expired", "the server's storage has gone back in time"));
        }
        Ok(latest)
    }

    fn apply(&self, event: &WatchEvent, list: u64, interner: &mut Interner) -> Result<Version, ApiError> {
        let encoded = Encoded::of(&event.object)?;
        if event.kind == WatchEventKind::Bookmark {
            return Ok(encoded.meta(interner)?.version);
        }
        let Some(object) = self.decode(encoded, interner) else {
            // Acting on the last readable state would be acting on a spec that has since changed.
            let meta = encoded.meta(interner)?;
            self.cache.remove(&meta.key, None);
            return Ok(meta.version);
        };
        let (key, version) = (object.meta().key.clone(), object.meta().version);
        match event.kind {
            WatchEventKind::Deleted => self.cache.remove(&key, Some(object)),
            _ => self.cache.put(object, list),
        }
        Ok(version)
    }

    fn decode(&self, encoded: Encoded<'_>, interner: &mut Interner) -> Option<T> {
        let error = match encoded.decode(interner) {
            Ok(object) => return Some(object),
            Err(error) => error,
        };
        let object = encoded.meta(interner).map(|meta| meta.key.to_string()).unwrap_or_default();
        warn!(kind = self.cache.0.resource.kind(), object, %error, "leaving the object alone");
        None
    }

    async fn back_off(&self, error: &ApiError, trouble: &mut Trouble) {
        let now = Instant::now();
        let mut failing = self.failing_since.lock().unwrap_or(Failing { since: now, last_outage: now });
        if error.is_outage() {
            (failing.last_outage, trouble.outage) = (now, true);
            self.cache.cut_off();
        }
        *self.failing_since.lock() = Some(failing);
        let failing_for = now - failing.since;
        let resource = self.cache.0.resource.plural();
        let delay = match error {
            // Counted apart from an outage, since a server that is starting refuses everyone for a moment.
            ApiError::Forbidden(_) => {
                trouble.refusals = trouble.refusals.saturating_add(1);
                doubled(FIRST_RETRY, trouble.refusals, SLOW_RETRY)
            }
            ApiError::Undecodable(_) => {
                trouble.garbled = trouble.garbled.saturating_add(1);
                doubled(FIRST_RETRY, trouble.garbled, SLOW_RETRY)
            }
            _ => failing_for.clamp(FIRST_RETRY, LONGEST_RETRY),
        };
        let message = error.to_string();
        let is_repeat = trouble.logged.as_ref().is_some_and(|(last, at)| *last == message && *at >= failing.since);
        if !is_repeat {
            warn!(resource, %error, "cannot watch; trying again until it works");
            trouble.logged = Some((message, now));
        }
        sleep(delay).await;
    }
}

fn needs_list(error: &ApiError) -> bool {
    // The last case is a server whose storage was restored to an earlier state.
    matches!(error, ApiError::Expired(_))
        || error.status().is_some_and(|status| status.message.contains("Too large resource version"))
}

impl<T> Drop for Reflector<T> {
    /// Handlers hold the controllers, which hold the cache.
    fn drop(&mut self) {
        self.cache.0.handlers.write().clear();
        self.cache.0.reconnect_handlers.write().clear();
    }
}
