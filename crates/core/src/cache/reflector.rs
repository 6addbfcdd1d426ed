//! The list-and-watch loop that feeds the caches of one resource. `phase` decides what it does next.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::future::OptionFuture;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::debug;

use super::Cache;
use super::backoff::{FailureRecord, WatchBackoff};
use super::cached::Cached;
use super::encoded::Encoded;
use super::feed::{Decoding, Feed};
use super::phase::{Interruption, Phase, ended_after, is_unresumable};
use super::progress::Progress;
use super::sequencer::Sequencer;
use super::watch::Watch;
use crate::api::{
    ApiClient, ApiError, Client, EventStream, ListOptions, PAGE_SIZE, PageMeta, Reply, Request, WatchEvent,
    WatchEventKind, WatchRequest,
};
use crate::object::{Decoder, ResourceType, Selector, Version};

/// A server that ends every watch at once gets no more than one in this time.
const WATCH_SPACING: Duration = Duration::from_millis(500);
/// How long a watch has to catch up, before the cache is listed after all. A bookmark takes one or two seconds.
const CATCH_UP: Duration = Duration::from_secs(4);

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
    /// Whether its readers turn to the server while it fails.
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

pub(crate) struct Reflector {
    watch: Arc<Watch>,
    feeds: Vec<Box<dyn Feed>>,
    scope: Scope,
    backoff: WatchBackoff,
    /// The number of the latest list.
    list: u64,
    /// The number of the latest refresh that has ended.
    refreshed: u64,
    /// Where the next watch starts.
    version: Version,
    /// The object of the last event, by which the server's history is recognised. Empty if there was none since the list.
    last_event: Vec<u8>,
    /// After a gap, no phase starts before this.
    rest_until: Instant,
}

impl Reflector {
    pub fn new(resource: ResourceType, scope: Scope) -> Self {
        Self {
            watch: Arc::new(Watch::new(resource, scope.namespace.clone(), scope.labels.clone())),
            feeds: Vec::new(),
            backoff: WatchBackoff::new(scope.loss),
            scope,
            list: 0,
            version: Version::default(),
            last_event: Vec::new(),
            refreshed: 0,
            rest_until: Instant::now(),
        }
    }

    pub fn watch(&self) -> &Arc<Watch> {
        &self.watch
    }

    pub fn failures(&self) -> FailureRecord {
        self.backoff.record.clone()
    }

    /// For one that was made optional. Call it before it runs.
    pub fn require(&mut self) {
        self.scope.loss = None;
        self.backoff = WatchBackoff::new(None);
    }

    /// Its one cache of this type.
    pub fn cache<T: Cached>(&mut self) -> Cache<T> {
        for feed in &self.feeds {
            if let Some(known) = (&**feed as &dyn Any).downcast_ref::<Decoding<T>>() {
                return known.cache.clone();
            }
        }
        let cache = Cache::fed_by(self.watch.clone());
        self.feeds.push(Box::new(Decoding {
            cache: cache.clone(),
            decoder: Decoder::default(),
        }));
        cache
    }

    /// Keeps the caches current for ever, from the first refresh on.
    pub async fn run(mut self) {
        self.watch.refresh_after(0).await;
        self.start_feeds();
        let mut phase = Phase::Listing;
        loop {
            phase = self.go_through(phase).await;
        }
    }

    /// Fills the caches, and does not watch.
    pub async fn list_once(&mut self) -> Result<(), ApiError> {
        self.start_feeds();
        self.list().await
    }

    fn start_feeds(&mut self) {
        for feed in &mut self.feeds {
            feed.start();
        }
    }

    /// Whole objects in JSON serve every cache. Anything less has to suit them all.
    fn reply(&self) -> Reply {
        let suits_all = |reply: &Reply| self.feeds.iter().all(|feed| feed.reads(*reply));
        [Reply::Metadata, Reply::Protobuf]
            .into_iter()
            .find(suits_all)
            .unwrap_or(Reply::Full)
    }

    /// Returns the phase that follows.
    async fn go_through(&mut self, phase: Phase) -> Phase {
        let watch = self.watch.clone();
        let wanted = watch.latest_refresh();
        let end = match phase {
            // A list that began before a refresh was asked for cannot serve as that. While syncs go on and may ask for
            // more, it is finished all the same.
            Phase::Listing => tokio::select! {
                biased;
                () = watch.refresh_after(wanted), if !watch.is_current() => Err(Interruption::RefreshWanted),
                listed = self.list() => listed.map_err(Interruption::Failed),
            },
            Phase::CatchingUp => tokio::select! {
                biased;
                () = watch.list_wanted() => Err(Interruption::ListWanted),
                caught_up = self.catch_up() => caught_up,
            },
            Phase::Following => tokio::select! {
                biased;
                () = watch.refresh_after(self.refreshed) => Err(Interruption::RefreshWanted),
                followed = self.follow() => followed,
            },
        };
        match &end {
            Ok(()) if phase == Phase::Following => {}
            Ok(()) => {
                self.refreshed = wanted;

                watch.end_refresh(wanted);
            }
            Err(interruption) if interruption.is_gap() => self.note_gap(interruption).await,
            Err(_) => {}
        }
        phase.after(&end)
    }

    /// The pause comes last, so that no sync runs meanwhile on a cache that is known to be cut off.
    async fn note_gap(&mut self, cause: &Interruption) {
        self.watch.cut_off();
        match cause {
            Interruption::Failed(error) if !is_unresumable(error) => {
                if self.scope.has_fallback {
                    self.watch.update(Progress::fail);
                }
                sleep(self.backoff.failed(self.watch.resource(), error)).await;
            }
            _ => debug!(resource = self.watch.resource().plural(), ?cause, "listing again"),
        }
        // Even a timer that is due waits for the runtime's next tick.
        if Instant::now() < self.rest_until {
            sleep_until(self.rest_until).await;
        }
    }

    /// Applies each page as it comes, so that a relist never holds two copies.
    async fn list(&mut self) -> Result<(), ApiError> {
        self.list = self.watch.begin_list();
        self.last_event.clear();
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
                    for feed in &self.feeds {
                        feed.end_list(self.list);
                    }
                    self.watch.end_list(self.list, self.version);
                    self.backoff.listed();
                    return Ok(());
                }
            };
        }
    }

    fn fetch_page(&self, continue_token: Option<String>) -> impl Future<Output = Result<Bytes, ApiError>> + use<> {
        let client = self.scope.client.clone();
        let options = ListOptions {
            label_selector: self.scope.label_selector(),
            field_selector: None,
            limit: Some(PAGE_SIZE),
            continue_token,
        };
        let request = Request {
            reply: self.reply(),
            ..Request::list(self.watch.resource(), &self.scope.namespace, options)
        };
        async move { client.send(request).await }
    }

    async fn apply_page(&mut self, page: Encoded<'_>) -> Result<PageMeta, ApiError> {
        // Lets the request for the next page reach its socket.
        tokio::task::yield_now().await;
        let (metadata, items) = page.page()?;
        for item in items {
            for feed in &mut self.feeds {
                // An item whose very metadata cannot be read must not keep the others out.
                let _ = feed.put(item, self.list);
            }
        }
        Ok(metadata)
    }

    /// Unlike a list, this keeps the cache current for the controllers that already use it.
    async fn catch_up(&mut self) -> Result<(), Interruption> {
        let fits_one_page = self.feeds.iter().all(|feed| feed.len() < PAGE_SIZE as usize);
        let cannot_recognise_history = self.last_event.is_empty() && !self.watch.is_current();
        if fits_one_page || cannot_recognise_history {
            return Err(Interruption::ListWanted);
        }
        let goal = self.server_version().await?;
        let replay = timeout(CATCH_UP, self.replay_up_to(goal)).await;
        replay.unwrap_or(Err(Interruption::ListWanted))
    }

    /// A restored server hands out the same versions again. So the replay starts one event early, and that event must
    /// be the one that the cache has had.
    async fn replay_up_to(&mut self, goal: Version) -> Result<(), Interruption> {
        let mut events;
        if self.last_event.is_empty() {
            events = self.open(self.watch_since(self.version).with_early_bookmark()).await?;
        } else {
            let last_change = self.watch.last_change();
            events = self
                .open(self.watch_since(last_change.previous()).with_early_bookmark())
                .await?;
            let first = events.next().await.ok_or(Interruption::OtherHistory)??;
            if first.object != self.last_event {
                return Err(Interruption::OtherHistory);
            }
            self.version = last_change;
        }
        while self.version < goal {
            let event = events.next().await.ok_or(Interruption::ListWanted)??;
            self.take_in(&event).await?;
        }
        self.backoff.watch_ended_cleanly();
        Ok(())
    }

    /// Applies the events of one watch.
    async fn follow(&mut self) -> Result<(), Interruption> {
        self.rest_until = Instant::now() + WATCH_SPACING;
        let mut events = self.open(self.watch_since(self.version)).await?;
        let opened = Instant::now();
        while let Some(event) = events.next().await {
            self.take_in(&event?).await?;
        }
        ended_after(opened.elapsed())?;
        self.backoff.watch_ended_cleanly();
        Ok(())
    }

    fn watch_since(&self, version: Version) -> WatchRequest {
        WatchRequest {
            label_selector: self.scope.label_selector(),
            reply: self.reply(),
            ..WatchRequest::new(self.watch.resource(), &self.scope.namespace).since(version.to_string())
        }
    }

    async fn open(&mut self, request: WatchRequest) -> Result<EventStream, ApiError> {
        self.backoff.opening_watch();
        let mut events = self.scope.client.watch(request).await?;
        if let Some(sequencer) = &self.scope.sequencer {
            events = sequencer.order(events);
        }
        self.backoff.watch_opened();
        Ok(events)
    }

    async fn take_in(&mut self, event: &WatchEvent) -> Result<(), ApiError> {
        self.version = self.apply(event)?;
        self.backoff.progressed();
        if event.kind == WatchEventKind::Bookmark {
            self.watch.advance(self.version);
        } else {
            self.last_event.clear();
            self.last_event.extend_from_slice(&event.object);
            self.watch.update(|progress| progress.advance_by_change(self.version));
        }
        tokio::task::coop::consume_budget().await;
        Ok(())
    }

    async fn server_version(&self) -> Result<Version, Interruption> {
        let options = ListOptions {
            limit: Some(1),
            ..ListOptions::default()
        };
        let request = Request::list(self.watch.resource(), &self.scope.namespace, options);
        let body = self.scope.client.send(request).await?;
        let (page, _) = Encoded::of(&body)?.page()?;
        let latest = Version::parse(&page.resource_version);
        if latest < self.version {
            return Err(Interruption::OtherHistory);
        }
        Ok(latest)
    }

    /// Returns the event's version.
    fn apply(&mut self, event: &WatchEvent) -> Result<Version, ApiError> {
        let encoded = Encoded::of(&event.object)?;
        if event.kind == WatchEventKind::Bookmark {
            return Ok(encoded.meta(&mut Decoder::default())?.version);
        }
        let mut version = self.version;
        for feed in &mut self.feeds {
            version = match event.kind {
                WatchEventKind::Deleted => feed.remove(encoded)?,
                _ => feed.put(encoded, self.list)?,
            };
        }
        Ok(version)
    }
}
