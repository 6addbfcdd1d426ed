//! Sends the writes, and asks the questions, that a plan has about revisions.

use std::collections::BTreeMap;
use std::slice;
use std::sync::Arc;

use oarsman_core::cache::{self, Cache};
use oarsman_core::controller::{OwnershipPatches, SyncContext, SyncError};
use oarsman_core::object::Decoder;
use oarsman_core::{ApiClient, ApiError, Request};
use serde_json::json;

use crate::history::{Doubt, HistoryMemory, HistoryPlan, Holder, RevisionStep};
use crate::partition::HELD_LABEL;
use crate::revision::{Blueprint, Revision};
use crate::set::StatefulSet;

pub struct RevisionWriter<'a> {
    pub context: &'a SyncContext<'a>,
    pub cache: &'a Cache<Revision>,
    pub set: &'a StatefulSet,
}

/// Whether the rest of a plan still holds.
pub enum Progress {
    GoOn,
    /// Another sync has been queued, which will know more.
    PlanAgain,
}

impl RevisionWriter<'_> {
    /// Makes the set's template its newest revision.
    pub async fn settle(&self, plan: &HistoryPlan, memory: &mut HistoryMemory) -> Result<Progress, SyncError> {
        let ownership = &plan.ownership;
        if let Err(error) = ownership
            .apply(self.context, self.cache, &OwnershipPatches::default())
            .await
        {
            return self.do_without_patches(&ownership.adopt, error, memory);
        }
        let update = &plan.revisions.update;
        let mut holder = Holder::Revision(update.name.clone());
        let mut progress = Progress::GoOn;
        match &plan.step {
            RevisionStep::Keep => {}
            RevisionStep::Renumber(revision, number) => {
                if let Err(error) = self.renumber(revision, *number).await {
                    return self.do_without_patches(slice::from_ref(revision), error.into(), memory);
                }
            }
            RevisionStep::Create { number, hash } => self.create(update, *number, hash).await?,
            RevisionStep::Ask(doubts) => {
                holder = self.ask(doubts).await?;
                progress = Progress::PlanAgain;
                self.context.again();
            }
        }
        if let Some(known) = &mut memory.template {
            known.holder = holder;
        }
        Ok(progress)
    }

    /// The writes that no pod waits for.
    pub async fn tidy(&self, plan: &HistoryPlan, memory: &mut HistoryMemory) -> Result<(), SyncError> {
        for revision in &plan.relabel {
            let value = (!revision.is_labelled_held()).then_some("true");
            let patch = json!({"metadata": {"uid": revision.meta.uid, "labels": {HELD_LABEL: value}}});
            let request = Request::merge_patch(self.cache.resource(), &revision.meta.key, &patch);
            if let Err(error) = self.context.change(self.cache, &revision.meta, request).await {
                self.do_without_patches(slice::from_ref(revision), error.into(), memory)?;
            }
        }
        for revision in &plan.expired {
            self.context.confirm_owner().await?;
            self.context.delete(self.cache, &revision.meta).await?;
        }
        Ok(())
    }

    /// If a patch of one of `revisions` has failed as invalid, they are used as they are from now on.
    fn do_without_patches(
        &self,
        revisions: &[Arc<Revision>],
        error: SyncError,
        memory: &mut HistoryMemory,
    ) -> Result<Progress, SyncError> {
        if !matches!(error.api(), Some(ApiError::Invalid(_))) {
            return Err(error);
        }
        memory
            .unpatchable
            .extend(revisions.iter().map(|revision| revision.meta.uid.clone()));
        // The server's own message quotes the whole template.
        let message = "The server refuses to patch a revision, as it does one that was restored in other bytes; it is used as it is";
        self.context.warn_once("UnpatchableRevision", message);
        self.context.again();
        Ok(Progress::PlanAgain)
    }

    async fn ask(&self, doubts: &[Doubt]) -> Result<Holder, ApiError> {
        for doubt in doubts {
            if doubt
                .lookalike
                .is_same(self.context.client(), self.set, &doubt.pod)
                .await?
            {
                return Ok(Holder::Revision(doubt.revision.clone()));
            }
        }
        Ok(Holder::NoLookalike)
    }

    async fn renumber(&self, revision: &Revision, number: i64) -> Result<(), ApiError> {
        let patch = json!({"metadata": {"uid": revision.meta.uid}, "revision": number});
        let request = Request::merge_patch(self.cache.resource(), &revision.meta.key, &patch);
        self.context.change(self.cache, &revision.meta, request).await?;
        self.context
            .log(format_args!("returned to revision {}", revision.meta.name()));
        Ok(())
    }

    async fn create(&self, revision: &Blueprint, number: i64, hash: &str) -> Result<(), SyncError> {
        let key = self.set.meta.key.sibling(&*revision.name);
        let mut labels = self.set.spec.template.labels();
        labels.insert("controller.kubernetes.io/hash".into(), hash.into());
        let metadata = json!({
            "name": key.name(), "namespace": key.namespace(), "labels": labels,
            "annotations": self.set.annotations.iter().collect::<BTreeMap<_, _>>(),
            "ownerReferences": [self.context.owner_reference()],
        });
        // The server stores `data` exactly as sent, so it must not pass through another encoder.
        let data = &revision.data;
        let body = format!(
            r#"{{"apiVersion":"apps/v1","kind":"ControllerRevision","metadata":{metadata},"revision":{number},"data":{data}}}"#
        );
        match self.context.create(self.cache, &key, body).await {
            Ok(()) => self.context.log(format_args!("created revision {}", key.name())),
            Err(ApiError::AlreadyExists(_)) => {
                let live = self
                    .context
                    .client()
                    .send(Request::get(self.cache.resource(), &key))
                    .await?;
                let live: Revision = cache::decode(&live, &mut Decoder::default())?;
                if live.data != *data {
                    // Once the cache shows it, the plan passes over its name.
                    if self.cache.get(&key).is_none() {
                        self.context.await_in(self.cache, &live.meta);
                    }
                    return Err(SyncError::Overtaken("the new revision's name has just been taken"));
                }
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}
