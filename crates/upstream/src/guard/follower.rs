//! Keeps a [`Survey`] current for all of a manager's controllers.
//!
//! A new leader of upstream's starts its controllers within a fraction of a second. So the survey is withdrawn the
//! moment that one is seen, before its flags have been read.

use std::future::pending;
use std::time::Duration;

use futures::StreamExt;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::warn;

use crate::survey::{Leader, Metadata, NAMESPACE, POD_SELECTOR, RawLease, Survey};
use oarsman_core::object::{ResourceType, Version};
use oarsman_core::{
    ApiClient, ApiError, Client, Clock, EventStream, ListOptions, Request, WatchEvent, WatchEventKind, WatchRequest,
};

/// Bounds how long a silent watch, a dead leader or a new permission goes unnoticed.
const RESURVEY: Duration = Duration::from_secs(15);
/// How long a server is sure to remember a version.
const WATCHABLE: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Follower {
    pub client: Client,
    pub clock: Clock,

    pub surveys: watch::Sender<Option<Survey>>,
}

#[derive(Deserialize)]
struct WithVersion {
    metadata: Metadata,
}

impl Follower {
    pub async fn run(self) {
        let mut last_error = None;
        loop {
            let Err(error) = self.survey_and_watch().await else {
                last_error = None;
                continue;
            };
            if last_error.as_ref() != Some(&error) {
                warn!(%error, "cannot follow kube-controller-manager closely; trying again");
            }
            last_error = Some(error);
            sleep(RETRY).await;
        }
    }

    /// Returns when another survey is due.
    async fn survey_and_watch(&self) -> Result<(), ApiError> {
        let before = self.server_version().await;
        let survey = Survey::take(&self.client, self.clock.now()).await?;
        self.surveys.send_replace(Some(survey.clone()));
        let before = before?;
        tokio::select! {
            biased;
            result = self.until_leader_changes(&survey, before) => result,
            result = self.until_pods_change(before) => result,
            () = sleep(RESURVEY) => Ok(()),
        }
    }

    /// A version to watch from. A server on an older etcd refuses a watch without one.
    async fn server_version(&self) -> Result<Version, ApiError> {
        let mut options = ListOptions::default();
        options.limit = Some(1);
        let page: WithVersion = self
            .client
            .call(Request::list(&ResourceType::POD, NAMESPACE, options))
            .await?;
        Ok(page.metadata.version())
    }

    async fn until_leader_changes(&self, survey: &Survey, before: Version) -> Result<(), ApiError> {
        let since = match survey.leader {
            Leader::Hidden => return pending().await,
            // Leases may have an etcd of their own, in which the version of a list of pods means nothing.
            Leader::Process { renewed, .. } if self.clock.now() < renewed + WATCHABLE => survey.lease_version,
            Leader::Process { .. } | Leader::Nobody => before,
        };
        let mut request = WatchRequest::new(&ResourceType::LEASE, NAMESPACE).since(since.to_string());
        request.key = Survey::lease();
        let known = survey.leader.identity().unwrap_or_default();
        let mut events = self.client.watch(request).await?;
        loop {
            let lease: RawLease = serde_json::from_slice(&next_change(&mut events).await?.object)?;
            let holder = &lease.spec.holder_identity;
            if lease.metadata.version() > survey.lease_version && holder != known {
                if !holder.is_empty() {
                    self.surveys.send_replace(None);
                }
                return Ok(());
            }
        }
    }

    async fn until_pods_change(&self, before: Version) -> Result<(), ApiError> {
        let mut request = WatchRequest::new(&ResourceType::POD, NAMESPACE).since(before.to_string());
        request.label_selector = Some(POD_SELECTOR.into());
        next_change(&mut self.client.watch(request).await?).await.map(drop)
    }
}

/// A server lets a watch run for longer than `RESURVEY`, so its end is an error.
async fn next_change(events: &mut EventStream) -> Result<WatchEvent, ApiError> {
    loop {
        let event = events.next().await.ok_or(ApiError::no_reply("the watch has ended"))??;
        if event.kind != WatchEventKind::Bookmark {
            return Ok(event);
        }
    }
}
