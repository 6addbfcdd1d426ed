//! One pass over a parent: load, run the steps, write status.

use std::fmt;
use std::pin::pin;

use futures::future::{Either, select};
use oarsman_core::events::Recorder;
use oarsman_core::object::drop_nulls;
use oarsman_core::object::{Version, merge_diff};
use oarsman_core::{
    ApiClient, ApiError, BoxFuture, Bytes, Client, Clock, EventStream, EventType, ObjectKey, Request, ResourceType,
    Subresource, WatchRequest,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::context::Stored;
use crate::{Context, Error, Object, Requeue, SubReconciler};

/// Reconciles every resource of type `P`. Add it to an [`oarsman_core::Manager`].
#[must_use]
pub struct ParentReconciler<P> {
    pub(crate) name: String,
    pub(crate) workers: usize,
    pub(crate) step: Box<dyn SubReconciler<P>>,
    writes_status: bool,
}

pub(crate) struct Failure {
    pub error: Error,
    /// The last version of the parent that the pass read or wrote.
    pub seen: Option<Version>,
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self {
            error: error.into(),
            seen: None,
        }
    }
}

impl<P: Object> ParentReconciler<P> {
    /// `name` is a DNS label. It names the Lease, the queue's metrics and the events' source.
    pub fn new(name: impl Into<String>, step: impl SubReconciler<P>) -> Self {
        Self {
            name: name.into(),
            workers: 5,
            step: Box::new(step),
            writes_status: true,
        }
    }

    /// How many parents are reconciled at once; five unless set.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// For a resource whose status is another controller's, such as a Deployment. Writing `observedGeneration` there
    /// would claim that the other has acted.
    pub fn without_status(self) -> Self {
        Self {
            writes_status: false,
            ..self
        }
    }

    /// Makes one pass without a manager, for tests. Each event is sent before the next request of `client`.
    pub async fn reconcile(&self, client: &Client, clock: Clock, key: &ObjectKey) -> Result<Requeue, Error> {
        let recorder = Recorder::new(&format!("{}-controller", self.name), client.clone(), clock);
        let pass = pin!(async {
            let result = self
                .pass(
                    &Client::new(AfterEvents(client.clone(), recorder.clone())),
                    &recorder,
                    clock,
                    key,
                )
                .await;
            recorder.flushed().await;
            result.map_err(|failure| failure.error)
        });
        match select(pass, pin!(recorder.clone().run())).await {
            Either::Left((result, _)) => result,
            Either::Right(((), pass)) => pass.await,
        }
    }

    pub(crate) async fn pass(
        &self,
        client: &Client,
        recorder: &Recorder,
        clock: Clock,
        key: &ObjectKey,
    ) -> Result<Requeue, Failure> {
        let resource = ResourceType::of::<P>();
        // A live read: a cached parent could predate our own finalizer, or its deletion.
        let Some(object) = client.get::<Value>(&resource, key).await? else {
            return Ok(Requeue::Never);
        };
        let meta = Stored::deserialize(&object["metadata"]).map_err(ApiError::from)?;
        if meta.deletion_timestamp.is_some() && meta.finalizers.is_empty() {
            return Ok(Requeue::Never);
        }
        let cx = Context::new(client, recorder, clock, resource, key, meta);
        self.run_steps(&cx, &object).await.map_err(|error| {
            if let Error::Api(error @ ApiError::Undecodable(_)) = &error {
                cx.event(EventType::Warning, "DecodeFailed", error.to_string());
            }
            Failure {
                error,
                seen: Some(Version::parse(&cx.pass.meta.lock().resource_version)),
            }
        })
    }

    async fn run_steps(&self, cx: &Context, object: &Value) -> Result<Requeue, Error> {
        let mut parent = P::deserialize(object)?;
        let before = status_of(&parent)?;
        let result = match self.step.reconcile(cx, &mut parent).await {
            Err(Error::Halt(requeue)) => Ok(requeue),
            other => other,
        };
        if cx.is_terminating() || !self.writes_status {
            return result;
        }
        let written = write_status(cx, &before, parent, &object["metadata"]["generation"]).await;
        result.and_then(|requeue| written.map(|()| requeue))
    }
}

fn status_of(parent: &impl Object) -> Result<Value, Error> {
    let mut status = serde_json::to_value(parent)?
        .get_mut("status")
        .map(Value::take)
        .unwrap_or_default();
    drop_nulls(&mut status);
    Ok(status)
}

async fn write_status<P: Object>(cx: &Context, before: &Value, mut parent: P, generation: &Value) -> Result<(), Error> {
    // Through the type, so that a status without the field does not get it. One that cannot do with it alone stays unset.
    let _ = cx.refresh(&mut parent, &json!({"status": {"observedGeneration": generation}}));
    let mut after = status_of(&parent)?;
    let conditions = after.get_mut("conditions").and_then(Value::as_array_mut);
    for condition in conditions.into_iter().flatten().filter_map(Value::as_object_mut) {
        let same = |old: &&Value| {
            ["type", "status"]
                .iter()
                .all(|field| old.get(field) == condition.get(*field))
        };
        let earlier = before["conditions"].as_array().into_iter().flatten().find(same);
        condition.extend(
            earlier.and_then(|old| Some(("lastTransitionTime".to_owned(), old.get("lastTransitionTime")?.clone()))),
        );
    }
    if after == *before || before.is_null() && after == json!({}) {
        return Ok(());
    }
    let pass = &cx.pass;
    let version = cx.pass.meta.lock().resource_version.clone();
    let patch = json!({"metadata": {"resourceVersion": version}, "status": merge_diff(before, &after)});
    let request = Request::merge_patch(&pass.resource, &pass.key, &patch)
        .on(Subresource::Status)
        .metadata_only();
    let reply: Value = pass.client.call(request).await?;
    *pass.meta.lock() = Stored::deserialize(&reply["metadata"])?;
    Ok(())
}

struct AfterEvents(Client, Recorder);

impl ApiClient for AfterEvents {
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Bytes, ApiError>> {
        Box::pin(async move {
            self.1.flushed().await;
            self.0.send(request).await
        })
    }

    fn watch(&self, request: WatchRequest) -> BoxFuture<'_, Result<EventStream, ApiError>> {
        self.0.watch(request)
    }
}

impl<P> fmt::Debug for ParentReconciler<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ParentReconciler")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
