//! Keeps a [`Survey`] current for all of a manager's controllers.
//!
//! A new leader of upstream's starts its controllers within a fraction of a second. So the survey is withdrawn the
//! moment that one is seen, before its flags have been read.

use std::future::pending;
use std::time::Duration;

use futures::StreamExt;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::warn;

use super::survey::{Leader, NAMESPACE, POD_SELECTOR, RawLease, RawPod, Survey};
use crate::api::{ApiClient, Client, Clock, WatchEventKind, WatchRequest};
use crate::object::ResourceType;

/// Bounds how long a silent watch, a dead leader or a new permission goes unnoticed.
const RESURVEY: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_secs(1);

pub(in crate::controller) struct Follower {
    client: Client,
    clock: Clock,
    /// `None` until the first survey, and while one of a new leader is being taken.
    surveys: watch::Sender<Option<Survey>>,
}

impl Follower {
    pub fn new(client: Client, clock: Clock) -> Self {
        Self {
            client,
            clock,
            surveys: watch::Sender::new(None),
        }
    }

    pub fn subscribe(&self) -> watch::Receiver<Option<Survey>> {
        self.surveys.subscribe()
    }

    pub async fn run(self) {
        let mut last_error = None;
        loop {
            match Survey::take(&self.client, self.clock.time()).await {
                Ok(survey) => {
                    last_error = None;
                    self.surveys.send_replace(Some(survey.clone()));
                    tokio::select! {
                        biased;
                        () = self.until_leader_changes(&survey) => {}
                        () = self.until_pods_change(&survey) => {}
                        () = sleep(RESURVEY) => {}
                    }
                }
                Err(error) => {
                    if last_error.as_ref() != Some(&error) {
                        warn!(%error, "cannot look at kube-controller-manager; trying again");
                    }
                    last_error = Some(error);
                    sleep(RETRY).await;
                }
            }
        }
    }

    async fn until_leader_changes(&self, survey: &Survey) {
        if survey.leader == Leader::Hidden {
            return pending().await;
        }
        let request = WatchRequest {
            key: Survey::lease(),
            ..WatchRequest::new(&ResourceType::LEASE, NAMESPACE)
        };
        let known = survey.leader.identity().unwrap_or_default();
        let is_news = |lease: &RawLease| lease.spec.holder_identity != known;
        if let Some(lease) = self.first_event(request, is_news).await
            && !lease.spec.holder_identity.is_empty()
        {
            self.surveys.send_replace(None);
        }
    }

    async fn until_pods_change(&self, survey: &Survey) {
        if !survey.may_list_pods {
            return pending().await;
        }
        let request = WatchRequest {
            label_selector: Some(POD_SELECTOR.into()),
            ..WatchRequest::new(&ResourceType::POD, NAMESPACE)
        };
        let is_news = |pod: &RawPod| {
            let version = &pod.metadata.resource_version;
            survey.pods.iter().all(|known| known.version != *version)
        };
        self.first_event(request, is_news).await;
    }

    /// The watch begins with the present state, so nothing since the survey is missed. If it fails or ends, this
    /// pauses and returns `None`, which makes for polling.
    async fn first_event<T: DeserializeOwned>(&self, request: WatchRequest, is_news: impl Fn(&T) -> bool) -> Option<T> {
        if let Ok(mut events) = self.client.watch(request).await {
            while let Some(Ok(event)) = events.next().await {
                if event.kind != WatchEventKind::Bookmark
                    && let Ok(object) = serde_json::from_slice(&event.object)
                    && is_news(&object)
                {
                    return Some(object);
                }
            }
        }
        sleep(RETRY).await;
        None
    }
}
