//! The list-and-watch loop that feeds a cache. It lists once, and again only when a watch cannot be resumed.

use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::future::{BoxFuture, OptionFuture};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{debug, warn};

use super::Cache;
use super::backoff::{FailureRecord, WatchBackoff};
use super::cached::Cached;
use super::encoded::Encoded;
use super::sequencer::Sequencer;
use crate::api::{
    ApiClient, ApiError, Client, ListOptions, PAGE_SIZE, PageMeta, Reply, Request, WatchEvent, WatchEventKind,
    WatchRequest,
};
use crate::object::{Decoder, Selector, Version};

/// A server that ends every watch at once gets no more than one in this time.
const WATCH_SPACING: Duration = Duration::from_millis(500);
/// How long a refresh waits for the watch to catch up before it lists after all. A bookmark takes one or two seconds.
const CATCH_UP: Duration = Duration::from_secs(4);
/// Leases that are won within this time of a list count as part of the same start.
const STARTING: Duration = Duration::from_secs(2);

/// Which objects a cache holds, and where they come from.
#[derive(Clone)]
pub(crate) struct Scope {
    pub client: Client,
    /// Empty for all.
    pub namespace: String,
    pub labels: Selector,
    /// Keeps its changes in order with those of other caches, at the cost of a delay.
    pub sequencer: Option<Sequencer>,
    /// What is lost without permission to watch, if one can do without.
    pub loss: Option<&'static str>,
    /// Whether its readers turn to the server while it fails. It then starts over with a list after every failure.
    pub has_fallback: bool,
}

impl Scope {
    /// Every object of a namespace, or of all if that is empty.
    pub fn new(client: Client, namespace: String) -> Self {
        Self {
            client,
            namespace,
            labels: Selector::default(),
            sequencer: None,
            loss: None,
            has_fallback: false,
        }
    }

    fn label_selector(&self) -> Option<String> {
        (!self.labels.is_empty()).then(|| self.labels.to_string())
    }
}

/// A reflector, whatever its cache holds.
pub(crate) trait Feed: Send {
    /// Keeps the cache current for ever. It idles until the first refresh, so that a cold standby holds no objects.
    fn run(self: Box<Self>) -> BoxFuture<'static, ()>;

    /// Fills the cache, and does not watch.
    fn list_once(&mut self) -> BoxFuture<'_, Result<(), ApiError>>;
}

pub(crate) struct Reflector<T: Cached> {
    cache: Cache<T>,
    scope: Scope,
    decoder: Decoder,
    backoff: WatchBackoff,
    /// The number of the latest list.
    list: u64,
    /// Where the next watch starts.
    version: Version,
    /// The server has been out of reach since the last watch opened, and may have been restored from a backup.
    had_outage: bool,
    /// After a watch that brought nothing, only a refresh starts a watch or list before this. The pause comes after
    /// the watch's failure has been dealt with, so that no sync runs meanwhile on a cache that is known to be cut off.
    rest_until: Instant,
}

/// Why a watch cannot go on.
enum Interruption {
    Failed(ApiError),
    /// After etcd is restored from a backup, a watch from a version that it has yet to reach would stay silent.
    StorageRestored,
    /// A refresh that the watch cannot satisfy, or not as quickly as a list.
    ListIsQuicker,
}

impl From<ApiError> for Interruption {
    fn from(error: ApiError) -> Self {
        Self::Failed(error)
    }
}

impl<T: Cached> Feed for Reflector<T> {
    fn run(mut self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            self.cache.refresh_after(0).await;
            self.decoder = self.cache.decoder();
            loop {
                self.list_and_follow().await;
                self.rest().await;
            }
        })
    }

    fn list_once(&mut self) -> BoxFuture<'_, Result<(), ApiError>> {
        self.decoder = self.cache.decoder();
        Box::pin(self.list())
    }
}

impl<T: Cached> Reflector<T> {
    const REPLY: Reply = if T::READS_PROTOBUF {
        Reply::Protobuf
    } else if T::READS_ONLY_METADATA {
        Reply::Metadata
    } else {
        Reply::Full
    };

    pub fn new(cache: Cache<T>, scope: Scope) -> Self {
        cache.limit_to(&scope.namespace, &scope.labels);
        Self {
            cache,
            backoff: WatchBackoff::new(scope.loss),
            scope,
            decoder: Decoder::default(),
            list: 0,
            version: Version::default(),
            had_outage: false,
            rest_until: Instant::now(),
        }
    }

    pub fn failures(&self) -> FailureRecord {
        self.backoff.record.clone()
    }

    /// Returns when another list is needed.
    async fn list_and_follow(&mut self) {
        let cache = self.cache.clone();
        let mut refreshed = cache.latest_refresh();
        // A list that began before a refresh was asked for may miss the last leader's writes.
        let listed = tokio::select! {
            biased;
            () = cache.refresh_after(refreshed) => return,
            listed = self.list() => listed,
        };
        if let Err(error) = listed {
            return self.back_off(&error).await;
        }
        cache.end_refresh(refreshed);

        let listed_at = Instant::now();
        loop {
            let wanted = cache.latest_refresh();
            let result = if wanted > refreshed {
                self.catch_up(listed_at).await
            } else {
                tokio::select! {
                    biased;
                    () = cache.refresh_after(refreshed) => continue,
                    result = self.paced_watch() => result,
                }
            };
            match result {
                Ok(()) => {
                    cache.end_refresh(wanted);
                    refreshed = wanted;
                }
                Err(Interruption::ListIsQuicker) => return,
                Err(Interruption::StorageRestored) => {
                    return self.lose_place("the server's storage has gone back in time");
                }
                Err(Interruption::Failed(error)) if is_unresumable(&error) => {
                    return self.lose_place(&error.to_string());
                }
                Err(Interruption::Failed(error @ ApiError::Undecodable(_))) => return self.back_off(&error).await,
                Err(Interruption::Failed(error)) if self.scope.has_fallback => return self.back_off(&error).await,
                Err(Interruption::Failed(error)) => self.back_off(&error).await,
            }
        }
    }

    /// Applies each page as it comes, so that a relist never holds two copies.
    async fn list(&mut self) -> Result<(), ApiError> {
        self.list = self.cache.begin_list();
        let mut body = self.fetch_page(None).await?;
        loop {
            // The server works on the next page while this one is decoded.
            let page = Encoded::of(&body)?;
            let prefetch = OptionFuture::from(page.continue_token().map(|token| self.fetch_page(Some(token))));
            let (prefetched, applied) = tokio::join!(biased; prefetch, self.apply_page(page));
            let page = applied?;
            body = match (prefetched, page.next_token()) {
                (Some(next), _) => next?,
                (None, Some(token)) => self.fetch_page(Some(token)).await?,
                (None, None) => {
                    self.version = Version::parse(&page.resource_version);
                    self.cache.end_list(self.list, self.version);
                    self.backoff.progressed();
                    return Ok(());
                }
            };
        }
    }

    fn fetch_page(&self, continue_token: Option<String>) -> impl Future<Output = Result<Bytes, ApiError>> + use<T> {
        let client = self.scope.client.clone();
        let options = ListOptions {
            label_selector: self.scope.label_selector(),
            field_selector: None,
            limit: Some(PAGE_SIZE),
            continue_token,
        };
        let request = Request {
            reply: Self::REPLY,
            ..Request::list(self.cache.resource(), &self.scope.namespace, options)
        };
        async move { client.send(request).await }
    }

    async fn apply_page(&mut self, page: Encoded<'_>) -> Result<PageMeta, ApiError> {
        // Lets the request for the next page reach its socket.
        tokio::task::yield_now().await;
        let (metadata, items) = page.page()?;
        for item in items {
            if let Some(object) = self.decode(item) {
                self.cache.put(object, self.list);
            }
        }
        Ok(metadata)
    }

    /// Watches until the cache is where the server is now. Unlike a list, this keeps the cache current for the
    /// controllers that already use it.
    async fn catch_up(&mut self, listed_at: Instant) -> Result<(), Interruption> {
        // While starting, one more page is quicker than a bookmark.
        if listed_at.elapsed() < STARTING && self.cache.0.store.lock().len() < PAGE_SIZE as usize {
            return Err(Interruption::ListIsQuicker);
        }
        let goal = self.server_version().await?;
        if self.version < goal {
            timeout(CATCH_UP, self.watch(Some(goal))).await.unwrap_or(Ok(()))?;
        }
        if self.version < goal {
            return Err(Interruption::ListIsQuicker);
        }
        Ok(())
    }

    async fn paced_watch(&mut self) -> Result<(), Interruption> {
        self.rest().await;
        let started = Instant::now();
        let before = self.version;
        let result = self.watch(None).await;
        if self.version == before {
            self.rest_until = started + WATCH_SPACING;
        }
        result
    }

    async fn rest(&mut self) {
        // Even a timer that is due waits for the runtime's next tick.
        if Instant::now() < self.rest_until {
            sleep_until(self.rest_until).await;
        }
    }

    /// Applies events until the watch ends, or has reached `goal`.
    async fn watch(&mut self, goal: Option<Version>) -> Result<(), Interruption> {
        if self.had_outage {
            self.server_version().await?;
            self.had_outage = false;
            self.cache.back_in_step();
        }
        let request = WatchRequest {
            label_selector: self.scope.label_selector(),
            reply: Self::REPLY,
            early_bookmark: goal.is_some(),
            ..WatchRequest::new(self.cache.resource(), &self.scope.namespace).since(self.version.to_string())
        };
        self.backoff.opening_watch();
        let mut events = self.scope.client.watch(request).await?;
        if let Some(sequencer) = &self.scope.sequencer {
            events = sequencer.order(events);
        }
        self.backoff.watch_opened();
        while let Some(event) = events.next().await {
            let event = event?;
            self.version = self.apply(&event)?;
            self.backoff.progressed();
            if event.kind == WatchEventKind::Bookmark {
                self.cache.advance(self.version);
            } else {
                self.cache.advance_by_change(self.version);
            }
            if goal.is_some_and(|goal| self.version >= goal) {
                break;
            }
            tokio::task::coop::consume_budget().await;
        }
        self.backoff.watch_ended_cleanly();
        Ok(())
    }

    async fn server_version(&self) -> Result<Version, Interruption> {
        let options = ListOptions {
            limit: Some(1),
            ..ListOptions::default()
        };
        let request = Request::list(self.cache.resource(), &self.scope.namespace, options);
        let body = self.scope.client.send(request).await?;
        let (page, _) = Encoded::of(&body)?.page()?;
        let latest = Version::parse(&page.resource_version);
        if latest < self.version {
            return Err(Interruption::StorageRestored);
        }
        Ok(latest)
    }

    /// Returns the event's version.
    fn apply(&mut self, event: &WatchEvent) -> Result<Version, ApiError> {
        let encoded = Encoded::of(&event.object)?;
        if event.kind == WatchEventKind::Bookmark {
            return Ok(encoded.meta(&mut self.decoder)?.version);
        }
        let Some(object) = self.decode(encoded) else {
            // Acting on the last readable state would be acting on a spec that has since changed.
            let meta = encoded.meta(&mut self.decoder)?;
            self.cache.remove(&meta.key, None);
            return Ok(meta.version);
        };
        let version = object.meta().version;
        if event.kind == WatchEventKind::Deleted {
            self.cache.remove(&object.meta().key.clone(), Some(object));
        } else {
            self.cache.put(object, self.list);
        }
        Ok(version)
    }

    fn decode(&mut self, encoded: Encoded<'_>) -> Option<T> {
        let error = match encoded.decode(&mut self.decoder) {
            Ok(object) => return Some(object),
            Err(error) => error,
        };
        let object = encoded
            .meta(&mut self.decoder)
            .map(|meta| meta.key.to_string())
            .unwrap_or_default();
        warn!(kind = self.cache.resource().kind(), object, %error, "leaving the object alone");
        None
    }

    fn lose_place(&self, why: &str) {
        debug!(resource = self.cache.resource().plural(), error = why, "listing again");
        self.cache.cut_off();
    }

    async fn back_off(&mut self, error: &ApiError) {
        if self.scope.has_fallback {
            self.cache.fail();
        }
        if error.is_outage() {
            self.had_outage = true;
            self.cache.cut_off();
        }
        sleep(self.backoff.failed(self.cache.resource(), error)).await;
    }
}

/// Whether the version is too old for the server or, after its storage was restored, too new.
fn is_unresumable(error: &ApiError) -> bool {
    matches!(error, ApiError::Expired(_))
        || error
            .status()
            .is_some_and(|status| status.message.contains("Too large resource version"))
}

impl<T: Cached> Drop for Reflector<T> {
    fn drop(&mut self) {
        self.cache.drop_handlers();
    }
}
