//! One pass over a parent: load, run the steps, write status.

use std::fmt;
use std::pin::pin;

use futures::future::{Either, select};
use futures::stream::{BoxStream, SelectAll};
use futures::{Stream, StreamExt};
use oarsman_core::events::Recorder;
use oarsman_core::object::from_slice_naming_field;
use oarsman_core::{
    ApiClient, ApiError, BoxFuture, Bytes, Client, Clock, EventStream, EventType, ObjectKey, Request, ResourceType,
    WatchRequest,
};
use serde::Deserialize;
use serde_json::Value;

use crate::conditions::Readiness;
use crate::context::{Reading, Stored};
use crate::status::{Keeps, StatusWriter, ensure_readable, readiness, status_of};
use crate::{Context, Error, Object, Reads, Requeue, SubReconciler};

/// Reconciles every resource of type `P`. Add it to an [`oarsman_core::Manager`].
#[must_use]
pub struct ParentReconciler<P> {
    pub(crate) name: String,
    pub(crate) workers: usize,
    pub(crate) step: Box<dyn SubReconciler<P>>,
    pub(crate) reads: Vec<Reads>,
    pub(crate) wake_ups: tokio::sync::Mutex<SelectAll<BoxStream<'static, ObjectKey>>>,
    pub(crate) keeps: Keeps,
}

/// How a pass has ended.
pub(crate) struct Passed {
    pub result: Result<Requeue, Error>,
    pub readiness: Option<Readiness>,
    pub was_halted: bool,
}

impl Passed {
    pub fn failed(error: Error) -> Self {
        Self {
            result: Err(error),
            readiness: None,
            was_halted: false,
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
            reads: Vec::new(),
            wake_ups: tokio::sync::Mutex::default(),
            keeps: Keeps::Status,
        }
    }

    /// How many parents of each namespace are reconciled at once; five unless set.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// For a resource whose status is another controller's, such as a Deployment. Writing `observedGeneration` there
    /// would claim that the other has acted.
    pub fn without_status(self) -> Self {
        Self {
            keeps: Keeps::Nothing,
            ..self
        }
    }

    /// Keeps the conditions `Ready`, `Reconciling` and `Stalled` in `status.conditions`, as kstatus reads them. That must be
    /// a list of k8s-openapi's `Condition`.
    pub fn with_conditions(self) -> Self {
        Self {
            keeps: Keeps::StatusAndConditions,
            ..self
        }
    }

    /// Declares a kind that steps read with [`Context::get`] or [`Context::list`].
    pub fn reads(mut self, reads: Reads) -> Self {
        self.reads.push(reads);
        self
    }

    /// Reconciles each parent that `wake_ups` names, for changes outside the cluster. It is polled only while this leads.
    pub fn woken_by(mut self, wake_ups: impl Stream<Item = ObjectKey> + Send + 'static) -> Self {
        self.wake_ups.get_mut().push(wake_ups.boxed());
        self
    }

    /// Makes one pass without a manager, for tests. It reads everything live, and each event is sent before the next request of `client`.
    pub async fn reconcile(&self, client: &Client, clock: Clock, key: &ObjectKey) -> Result<Requeue, Error> {
        let recorder = Recorder::new(&format!("{}-controller", self.name), client.clone(), clock);
        let pass = pin!(async {
            let client = Client::new(AfterEvents(client.clone(), recorder.clone()));
            let resource = ResourceType::of::<P>();
            let Some(object) = client.get::<Value>(&resource, key).await? else {
                return Ok(Requeue::Never);
            };
            let meta = Stored::deserialize(&object["metadata"])?;
            let cx = Context::new(
                &client,
                &recorder,
                clock,
                resource,
                key,
                meta,
                Reading::Live(self.reads.clone()),
            );
            let passed = self.pass(&cx, &object).await;
            recorder.flushed().await;
            passed.result
        });
        match select(pass, pin!(recorder.clone().run())).await {
            Either::Left((result, _)) => result,
            Either::Right(((), pass)) => pass.await,
        }
    }

    pub(crate) async fn pass(&self, cx: &Context, object: &Value) -> Passed {
        if is_finalized(cx) {
            return Passed {
                result: Ok(Requeue::Never),
                readiness: None,
                was_halted: false,
            };
        }
        let passed = self.run_steps(cx, object).await.unwrap_or_else(Passed::failed);
        if let Err(Error::Api(error @ ApiError::Undecodable(_))) = &passed.result {
            cx.event(EventType::Warning, "DecodeFailed", error.to_string());
        }
        passed
    }

    /// Fails only if the parent cannot be decoded, or encoded again.
    async fn run_steps(&self, cx: &Context, object: &Value) -> Result<Passed, Error> {
        let mut parent = from_slice_naming_field::<P>(&serde_json::to_vec(object)?)?;
        let mut writer = StatusWriter {
            cx,
            before: status_of(&parent)?,
            stored: &object["status"],
        };
        let generation = cx.pass.meta.lock().generation;
        let result = self.step.reconcile(cx, &mut parent).await;
        let readiness = readiness(cx, &result);
        let was_halted = matches!(result, Err(Error::Halt(_)));
        let result = match result {
            Err(Error::Halt(requeue)) => Ok(requeue),
            other => other,
        };
        let kept_readiness = match self.keeps {
            Keeps::StatusAndConditions => readiness.as_ref(),
            Keeps::Status | Keeps::Nothing => None,
        };
        if self.keeps == Keeps::Nothing || is_finalized(cx) {
            return Ok(Passed {
                result,
                readiness,
                was_halted,
            });
        }

        let mut after = writer.before.clone();
        if !cx.is_terminating() {
            // After a failure, only a condition that tells of it keeps "observed" from being read as "done".
            let is_observed = result.is_ok() || kept_readiness.is_some();
            after = writer.status_after(parent, if is_observed { generation } else { None })?;
        }
        if let Some(readiness) = kept_readiness {
            writer.add_readiness(&mut after, readiness)?;
        }
        let written = match ensure_readable::<P>(object, &after) {
            Ok(()) => writer.write(&after).await,
            Err(unreadable) => Err(unreadable),
        };
        let result = match (result, written) {
            // Nothing would retry the write.
            (Ok(_) | Err(Error::Stalled(_)), Err(error)) => Err(error),
            (result, _) => result,
        };
        Ok(Passed {
            result,
            readiness,
            was_halted,
        })
    }
}

/// Whether the parent has gone, or is about to.
fn is_finalized(cx: &Context) -> bool {
    cx.is_terminating() && cx.pass.meta.lock().finalizers.is_empty()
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
