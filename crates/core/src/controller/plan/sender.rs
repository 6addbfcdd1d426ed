//! Sends one write of a plan: its confirmation, its place in a quota's line, its entry in the ledger, and its events.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use serde_json::value::RawValue;

use super::event::{Delivery, Event};
use super::naming::NameFloor;
use super::owner_state::OwnerState;
use super::quota::QuotaLines;
use super::sent::Sent;
use super::words::{name_taken, noun};
use super::write::{Absence, Body, Change, Confirmation, Write, ensure_removed};
use crate::api::{ApiClient, ApiError, ErrorClass, Report, Request};
use crate::cache::Watched;
use crate::controller::runtime::forecast::Action;
use crate::controller::sync::context::SyncContext;
use crate::controller::sync::ledger::{Stored, Target};
use crate::controller::sync::synced::SyncError;
use crate::events::Budget;
use crate::object::{Decoder, Meta, ObjectKey, OwnerRef, ResourceType, Version};

const WARNINGS_REMEMBERED: usize = 1000;
const NAME_JUST_TAKEN: SyncError = SyncError::Overtaken("the name has just been taken");
const RELEASE_RETRY: Duration = Duration::from_secs(30);

/// The part of the executor that is the same for every workload. It lasts for one sync.
pub(crate) struct Sender<'a> {
    pub context: &'a SyncContext<'a>,
    pub state: &'a OwnerState,
    /// The workload's, one for each kind that it writes.
    pub caches: &'a [Arc<dyn Watched>],
    pub quotas: &'a QuotaLines,
    /// The owner's version after this sync's writes to it.
    pub version: Mutex<Version>,
    pub tally: Mutex<Tally>,
    pub name_floor: Mutex<Option<NameFloor>>,
}

/// How a sync's writes have fared so far.
#[derive(Default)]
pub(crate) struct Tally {
    pub successes: usize,
    pub timeouts: usize,
    pub creates_started: usize,
    /// What has failed, for which kind of child and at which rank.
    refused: Vec<(Action, ResourceType, u32)>,
    pub owner: OwnerFound,
    /// The rest of the creates is left to the next plan.
    pub has_stopped_creating: bool,
    /// The server has refused for a quota, as opposed to our repeating its refusal to an owner that waits in line.
    has_met_quota: bool,
}

/// What confirmations have shown of the owner.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum OwnerFound {
    #[default]
    Unknown,
    AtPlannedVersion,
    /// The plan was made for an owner that is no longer so.
    Changed,
}

impl Tally {
    pub fn has_refused(&self, write: &Write) -> bool {
        self.refused
            .iter()
            .any(|(action, kind, rank)| *action == write.action && Some(kind) == write.kind() && *rank <= write.rank)
    }
}

/// Whether a write has had an effect that is worth its events.
enum Effect {
    Made,
    NothingToDo,
}

impl Sender<'_> {
    /// Sends a write and those that follow it, up to the first that fails.
    pub async fn send_sequence(&self, first: Write) -> Vec<Sent> {
        let mut results = Vec::with_capacity(1);
        let mut next = Some(first);
        while let Some(mut write) = next {
            next = write.next.take().map(|next| *next);
            let mut sent = Sent::new(write);
            match self.send(&mut sent).await {
                Ok(Effect::Made) => self.announce(&mut sent),
                Ok(Effect::NothingToDo) => sent.write.words.verb = None,
                Err(error) => {
                    self.note_failure(&sent.write, &error);
                    sent.error = Some(error);
                    next = None;
                }
            }
            results.push(sent);
        }
        results
    }

    pub fn record(&self, event: Event) {
        let Event {
            kind,
            reason,
            message,
            delivery,
            is_logged,
            ..
        } = event;
        if delivery == Delivery::Once {
            let warned = &mut self.state.term.lock().warned;
            if warned.contains(&message) {
                return;
            }
            if warned.len() == WARNINGS_REMEMBERED {
                warned.remove(0);
            }
            warned.push(message.clone());
            self.context.warn(&message);
        } else if is_logged {
            self.context.log(&message);
        }
        let budget = if delivery == Delivery::Ordinary {
            Budget::Ordinary
        } else {
            Budget::Vital
        };
        self.context.record(budget, kind, &reason, message);
    }

    pub fn has_met_quota(&self) -> bool {
        self.tally.lock().has_met_quota
    }

    async fn send(&self, sent: &mut Sent) -> Result<Effect, SyncError> {
        self.confirm(&sent.write.confirmation).await?;
        match &sent.write.change {
            Change::Create { kind, key, body } => {
                sent.created = self.create_named(self.cache_of(kind)?, key, body).await?;
            }
            Change::CreateGenerated {
                kind,
                prefix,
                name,
                body,
                ..
            } => {
                let cache = self.cache_of(kind)?;
                sent.created = self
                    .create_generated(cache, name.as_ref().unwrap_or(prefix), body)
                    .await?;
            }
            Change::Existing { object, request } => return self.change(&sent.write, object, request.clone()).await,
            Change::RemoveFinalizer { object, request, .. } => {
                return self.change(&sent.write, object, request.clone()).await;
            }
            Change::Adopt { kind, object, metadata } => {
                let mut metadata = metadata.clone();
                metadata["ownerReferences"] = json!([self.owner_reference()]);
                let request = Request::strategic_patch(kind, &object.key, &json!({"metadata": metadata}));
                return self.change(&sent.write, object, request).await;
            }
            Change::PatchOwner(patch) => self.patch_owner(patch.clone()).await?,
            Change::DryRun(request) => sent.answer = self.context.client().send(request.clone()).await?,
            Change::ConfirmGone { kind, key, uid } => match self.context.read_metadata(kind, key).await {
                Ok(live) if live.uid == *uid => {
                    self.await_in(self.cache_of(kind)?, &live);
                    return Err(SyncError::Overtaken("an object that seemed to have gone is there"));
                }
                Ok(_) | Err(ApiError::NotFound(_)) => {}
                Err(error) => return Err(error.into()),
            },
            Change::Impossible(error) => return Err(error.clone()),
        }
        Ok(Effect::Made)
    }

    async fn change(&self, write: &Write, object: &Meta, request: Request) -> Result<Effect, SyncError> {
        let cache = self.cache_of(&request.resource)?;
        match (
            self.enter(Target::existing(cache.clone(), object), request).await,
            &write.change,
        ) {
            (Ok(Some(reply)), Change::RemoveFinalizer { finalizer, .. }) => ensure_removed(&reply.meta, finalizer)?,
            (Ok(_), _) => {}
            (Err(ApiError::NotFound(_)), _) if write.action != Action::Update => return Ok(Effect::NothingToDo),
            // Either the name has passed to another object, or an admission policy refuses. Neither holds up the sync.
            (Err(error @ ApiError::Invalid(_)), _) if write.action == Action::Release => {
                let message = format!("cannot release {} {}: {error}", noun(cache.resource()), object.name());
                self.record(Event::warning_once("FailedRelease", message));
                self.context.again_after(RELEASE_RETRY);
                return Ok(Effect::NothingToDo);
            }
            (Err(error), _) => return Err(error.into()),
        }
        Ok(Effect::Made)
    }

    /// A name that is taken has one meaning: wait for the cache to show who has it, and plan again.
    async fn create_named(
        &self,
        cache: &Arc<dyn Watched>,
        key: &ObjectKey,
        body: &Body,
    ) -> Result<Option<Meta>, SyncError> {
        match self.create(cache, key, body(key, &self.owner_reference())?).await {
            Err(ApiError::AlreadyExists(status)) if !cache.contains(key) => {
                let stored = if status.name.is_empty() {
                    key.clone()
                } else {
                    key.sibling(&*status.name)
                };
                self.note_stored_name(key, &stored);
                let namesake = self.context.read_metadata(cache.resource(), &stored).await;
                match namesake {
                    Ok(namesake) => self.await_in(cache, &namesake),
                    Err(ApiError::NotFound(_)) => {}
                    Err(_) => return Err(ApiError::AlreadyExists(status).into()),
                }
                Err(NAME_JUST_TAKEN)
            }
            // The server blames `generateName`, which is set although the name is given.
            Err(ApiError::AlreadyExists(mut status)) => {
                status.message = name_taken(cache.resource(), key, cache.meta_of(key).as_ref());
                Err(ApiError::AlreadyExists(status).into())
            }
            other => Ok(other?),
        }
    }

    fn note_stored_name(&self, asked: &ObjectKey, stored: &ObjectKey) {
        let renamed = &mut self.state.term.lock().renamed;
        if asked != stored {
            renamed.push((asked.clone(), stored.clone()));
        }
    }

    /// The name was free when the plan was made, so whoever has it is doing the same work. The next plan will count that.
    async fn create_generated(
        &self,
        cache: &Arc<dyn Watched>,
        key: &ObjectKey,
        body: &Body,
    ) -> Result<Option<Meta>, SyncError> {
        let created = self.create_named(cache, key, body).await;
        match &created {
            Ok(Some(child)) => {
                self.note_stored_name(key, &child.key);
                if let Some(floor) = &mut *self.name_floor.lock() {
                    floor.note_create(key, child);
                }
            }
            Err(error) if matches!(error.class(), ErrorClass::NameTaken | ErrorClass::Stale) => {
                self.tally.lock().has_stopped_creating = true;
                if error.class() == ErrorClass::NameTaken {
                    return Err(NAME_JUST_TAKEN);
                }
            }
            _ => {}
        }
        created
    }

    /// An owner that a quota has refused waits in line. Until its turn, this sends nothing and repeats the refusal.
    pub async fn create(
        &self,
        cache: &Arc<dyn Watched>,
        key: &ObjectKey,
        json: String,
    ) -> Result<Option<Meta>, ApiError> {
        let SyncContext {
            owner, tracked, now, ..
        } = self.context;
        let kind = cache.resource();
        if let Some(refusal) = self.state.term.lock().quotas.holds_back(owner, kind) {
            return Err(refusal);
        }
        let result = self
            .enter(
                Target::new(cache.clone(), key.clone()),
                Request::create(kind, key, json),
            )
            .await;
        let mut term = self.state.term.lock();
        let stored =
            result.inspect_err(|error| term.quotas.refused(self.quotas, owner, kind, error, &tracked.waker))?;
        term.quotas.admitted(kind, *now + self.context.elapsed());
        let Some(stored) = stored else { return Ok(None) };
        // Only the arrival of its own child wakes an owner, and admission may have made this one nobody's.
        let controller = stored.meta.controller.as_ref();
        if controller.is_none_or(|controller| controller.uid != owner.uid) {
            self.context.again();
        }
        term.progress(cache).created.extend(cache.decode(&stored.json));
        Ok(Some(stored.meta))
    }

    /// Sends a request through the owner's ledger.
    pub async fn enter(&self, target: Target, request: Request) -> Result<Option<Stored>, ApiError> {
        let result = self
            .context
            .tracked
            .ledger
            .send(self.context.client(), target, request)
            .await;
        let mut tally = self.tally.lock();
        match &result {
            Ok(_) => tally.successes += 1,
            Err(error) if error.ran_out_of_time() => tally.timeouts += 1,
            Err(error) => tally.has_met_quota |= error.class() == ErrorClass::Quota,
        }
        result
    }

    /// Holds the next sync back until `cache` shows an object that a live read has found.
    pub fn await_in(&self, cache: &Arc<dyn Watched>, object: &Meta) {
        self.context.tracked.ledger.await_version(cache.clone(), object.version);
    }

    pub fn owner_reference(&self) -> OwnerRef {
        self.context.owner.as_controller(self.context.connections.resource())
    }

    fn cache_of(&self, kind: &ResourceType) -> Result<&Arc<dyn Watched>, SyncError> {
        let cache = self.caches.iter().find(|cache| cache.resource() == kind);
        cache.ok_or_else(|| {
            SyncError::Declined(format!(
                "the controller writes {}, and has no cache of them",
                kind.plural()
            ))
        })
    }

    async fn confirm(&self, confirmation: &Confirmation) -> Result<(), SyncError> {
        match confirmation {
            Confirmation::None => return Ok(()),
            Confirmation::OwnerVersion if self.tally.lock().owner == OwnerFound::AtPlannedVersion => return Ok(()),
            Confirmation::Owner | Confirmation::OwnerVersion => {}
            Confirmation::OwnerAndAbsence(absence) => self.confirm_absence(absence).await?,
        }
        let SyncContext { owner, connections, .. } = self.context;
        let is_as_planned = |live: &Meta| {
            let has_version =
                !matches!(confirmation, Confirmation::OwnerVersion) || live.version == *self.version.lock();
            live.uid == owner.uid && live.generation == owner.generation && live.deleted.is_none() && has_version
        };
        match self.context.read_metadata(connections.resource(), &owner.key).await {
            Ok(live) if is_as_planned(&live) => {
                if matches!(confirmation, Confirmation::OwnerVersion) {
                    let found = &mut self.tally.lock().owner;
                    *found = OwnerFound::AtPlannedVersion.max(*found);
                }
                return Ok(());
            }
            Ok(live) => self.await_in(&connections.owners, &live),
            Err(ApiError::NotFound(_)) => {}
            Err(error) => return Err(error.into()),
        }
        self.tally.lock().owner = OwnerFound::Changed;
        Err(SyncError::Overtaken("the owner has changed, or is being deleted"))
    }

    async fn confirm_absence(
        &self,
        Absence {
            kind,
            selector,
            is_left,
        }: &Absence,
    ) -> Result<(), SyncError> {
        let namespace = self.context.owner.key.namespace();
        let objects: Vec<Box<RawValue>> = self.context.client().list(kind, namespace, Some(selector)).await?;
        for object in objects {
            let json = object.get().as_bytes();
            if is_left(json)? {
                self.await_in(self.cache_of(kind)?, &Decoder::default().meta(json)?);
                return Err(SyncError::Overtaken("an object that had to go first is still there"));
            }
        }
        Ok(())
    }

    fn announce(&self, sent: &mut Sent) {
        let is_generated = matches!(sent.write.change, Change::CreateGenerated { .. });
        for mut event in std::mem::take(&mut sent.write.on_success) {
            if is_generated && let Some(created) = &sent.created {
                event.message += created.name();
            }
            self.record(event);
        }
    }

    fn note_failure(&self, write: &Write, error: &SyncError) {
        let mut tally = self.tally.lock();

        // A name that is taken says nothing about the next.
        if !matches!(error.class(), ErrorClass::NameTaken | ErrorClass::Stale) && !tally.has_refused(write) {
            tally
                .refused
                .extend(write.kind().map(|kind| (write.action, kind.clone(), write.rank)));
        }
        let is_repeated = error.class() == ErrorClass::Quota && !tally.has_met_quota;
        if error.class().handling().report == Report::AtOnce
            && !is_repeated
            && let Some(Event {
                reason, message: lead, ..
            }) = &write.on_failure
        {
            self.context.report_failure(reason, format!("{lead}{error}"));
        }
    }
}
