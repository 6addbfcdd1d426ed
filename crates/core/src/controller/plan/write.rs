//! One write, as data. The executor sends it, `explain` puts it into words, and a shadow compares it.
//!
//! A write that cannot be taken back is [`Write::confirmed`]. These need no such read:
//!
//! | Write | Why not |
//! |---|---|
//! | A status, a note on the owner, a rollback, a parent's finalizer | It is locked by the owner's version |
//! | Stopping the pods of a Job that has its verdict; removing a counted pod's finalizer | A locked status write has stored that verdict or count first |
//! | Removing the finalizer from the pod of a Job that has gone, or is being deleted | The Job is read to see that it has gone, and a deletion is never undone |
//! | Deleting a pod that has stayed Pending | It has done no work, and the delete is locked by its version |
//! | Deleting any other pod of a ReplicaSet, a StatefulSet or a DaemonSet; resizing a set | Such pods are made to be replaced, and their claims stay |
//! | Creating a pod, claim, revision, set, Job or child | It destroys nothing. `Forbid` rests on no earlier Job running, and the ledger shows every Job that the CronJob has made |
//! | Releasing a child, freeing a claim, resizing a pod, relabelling, renumbering a revision, restoring a Job's TTL | It can be undone |
//! | Updating a reconciler's child | It is locked by the child's version |

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::event::Event;
use crate::api::{Request, Subresource, Verb};
use crate::cache::{Cached, Watched};
use crate::controller::runtime::forecast::{Action, Upstream};
use crate::controller::sync::synced::SyncError;
use crate::object::{Decoder, Meta, ObjectKey, OwnerRef, ResourceType, Selector, Str};

/// A write that a [`Plan`](crate::controller::Plan) asks for. Unless it is to the owner, the workload needs a cache of
/// its kind, and the next sync waits until that shows it.
#[derive(Clone)]
#[must_use]
pub struct Write {
    pub(crate) action: Action,
    pub(crate) change: Change,
    pub(crate) confirmation: Confirmation,
    pub(crate) words: Words,
    pub(crate) on_success: Vec<Event>,
    /// The error follows its message.
    pub(crate) on_failure: Option<Event>,
    /// What tells it from other writes in a forecast, if that is not the child's name.
    pub(crate) known_as: Option<String>,
    pub(crate) upstream: Upstream,
    pub(crate) rank: u32,
    pub(crate) assists: bool,
    /// Sent only once this one has succeeded.
    pub(crate) next: Option<Box<Write>>,
}

/// Gives a new child's JSON for its name and its controller. It is called only if the create is sent.
pub(crate) type Body = Arc<dyn Fn(&ObjectKey, &OwnerRef) -> Result<String, SyncError> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Change {
    Create {
        kind: ResourceType,
        key: ObjectKey,
        body: Body,
    },
    /// The name in `prefix` gets five more characters, which stand for a number from `lowest` on.
    CreateGenerated {
        kind: ResourceType,
        prefix: ObjectKey,
        /// Gives it a series of names of its own.
        place: Option<Str>,
        lowest: u32,
        name: Option<ObjectKey>,
        body: Body,
    },
    /// A patch or a delete.
    Existing {
        object: Meta,
        request: Request,
    },
    RemoveFinalizer {
        object: Meta,
        request: Request,
        finalizer: &'static str,
    },
    /// The owner reference is added to `metadata`.
    Adopt {
        kind: ResourceType,
        object: Meta,
        metadata: Value,
    },
    PatchOwner(Map<String, Value>),
    DryRun(Request),
    ConfirmGone {
        kind: ResourceType,
        key: ObjectKey,
        uid: Str,
    },
    Impossible(SyncError),
}

/// What is asked of the server just before a write, since a cache can be behind by any amount.
#[derive(Clone, Default)]
pub(crate) enum Confirmation {
    #[default]
    None,
    Owner,
    /// Its status too must be as the plan saw it.
    OwnerVersion,
    OwnerAndAbsence(Absence),
}

/// Objects of which none may be left.
#[derive(Clone)]
pub(crate) struct Absence {
    pub kind: ResourceType,
    pub selector: String,
    pub is_left: IsLeft,
}

/// Reads an object's JSON.
type IsLeft = Arc<dyn Fn(&[u8]) -> Result<bool, serde_json::Error> + Send + Sync>;

/// As in `delete` pods a and b `to scale down`.
#[derive(Clone, PartialEq)]
pub(crate) struct Words {
    /// `None` for a write that is not worth mentioning.
    pub verb: Option<Cow<'static, str>>,
    /// The same, once it is made.
    pub past: &'static str,
    pub why: Cow<'static, str>,
}

/// What can be written.
impl Write {
    /// Creates a child of this name. `body` is given the name, and the reference that makes the owner its controller.
    pub fn create(
        kind: ResourceType,
        key: ObjectKey,
        body: impl Fn(&ObjectKey, &OwnerRef) -> Result<String, SyncError> + Send + Sync + 'static,
    ) -> Self {
        Self::new(
            Action::Create,
            Change::Create {
                kind,
                key,
                body: Arc::new(body),
            },
        )
    }

    /// The same, under the first of the [derived names](crate::object::Names) for `prefix` that is free. Whoever else acts asks
    /// for the same, so children with one prefix must be interchangeable. The name is appended to its events.
    pub fn create_generated(
        kind: ResourceType,
        prefix: ObjectKey,
        body: impl Fn(&ObjectKey, &OwnerRef) -> Result<String, SyncError> + Send + Sync + 'static,
    ) -> Self {
        Self::new(
            Action::Create,
            Change::CreateGenerated {
                kind,
                prefix,
                place: None,
                lowest: 0,
                name: None,
                body: Arc::new(body),
            },
        )
    }

    /// Deletes this very object, never a namesake. Its own finalizers decide what becomes of its dependents.
    pub fn delete(kind: &ResourceType, object: &Meta) -> Self {
        Self::change(object, Request::delete_by_uid(kind, &object.key, &object.uid))
    }

    /// Sends any patch, replacement or delete of `object`. To delete one that has gone is no failure.
    pub fn change(object: &Meta, request: Request) -> Self {
        let action = if request.verb == Verb::Delete {
            Action::Delete
        } else {
            Action::Update
        };
        Self::new(
            action,
            Change::Existing {
                object: object.clone(),
                request,
            },
        )
    }

    /// Takes a finalizer off this very object, by strategic merge patch. It fails if admission puts that back.
    pub fn remove_finalizer(kind: &ResourceType, object: &Meta, finalizer: &'static str) -> Self {
        let request = finalizer_removal(kind, object, finalizer, Lock::Uid);
        Self::new(
            Action::RemoveFinalizer,
            Change::RemoveFinalizer {
                object: object.clone(),
                request,
                finalizer,
            },
        )
    }

    /// The same, for a removal that rests on the object's state. It fails if that has changed.
    pub fn remove_finalizer_if_unchanged(kind: &ResourceType, object: &Meta, finalizer: &'static str) -> Self {
        let request = finalizer_removal(kind, object, finalizer, Lock::Version);
        Self::new(
            Action::RemoveFinalizer,
            Change::RemoveFinalizer {
                object: object.clone(),
                request,
                finalizer,
            },
        )
    }

    /// Changes the owner itself by a merge patch, locked by its version. It needs the permission `patch`.
    pub fn patch_owner(patch: Map<String, Value>) -> Self {
        Self::new(Action::UpdateOwner, Change::PatchOwner(patch))
    }

    /// Asks what the server would make of `request`. The sync ends with this write's stage, and the next plan can use
    /// what [`fold`](crate::controller::Workload::fold) has learned.
    pub fn dry_run(request: Request) -> Self {
        Self::new(Action::DryRun, Change::DryRun(request.as_dry_run()))
    }

    /// Writes nothing, and fails if the server has this object. Send it before a status forgets one that the cache lacks.
    pub fn confirm_gone(kind: ResourceType, key: ObjectKey, uid: Str) -> Self {
        Self::new(Action::UpdateOwner, Change::ConfirmGone { kind, key, uid }).unmentioned()
    }

    /// A write that is needed and cannot be made. It fails as a refused one does, with no request.
    pub fn impossible(action: Action, why: impl Into<String>) -> Self {
        Self::new(action, Change::Impossible(SyncError::Declined(why.into()))).unmentioned()
    }

    pub(crate) fn new(action: Action, change: Change) -> Self {
        Self {
            action,
            change,
            confirmation: Confirmation::None,
            words: Words {
                verb: Some(action.verb().0.into()),
                past: action.verb().1,
                why: "".into(),
            },
            on_success: Vec::new(),
            on_failure: None,
            known_as: None,
            upstream: Upstream::Tries,
            rank: 0,
            assists: false,
            next: None,
        }
    }
}

/// When it is sent.
impl Write {
    /// For a write that cannot be taken back. Just before it, the server is asked whether the owner is still as the plan
    /// saw it: the same UID and generation, and not being deleted.
    pub fn confirmed(self) -> Self {
        Self {
            confirmation: Confirmation::Owner,
            ..self
        }
    }

    /// The same, for a write that rests on a status that another process may have changed. The owner must have the very
    /// version that the plan saw, which is asked once in a sync.
    pub fn confirmed_with_status(self) -> Self {
        Self {
            confirmation: Confirmation::OwnerVersion,
            ..self
        }
    }

    /// The same, for a write whose safety rests on something being absent. The server must also show no object of this
    /// `kind` and `selector`, in the owner's namespace, that `is_left`.
    pub fn confirmed_without<C: Cached>(
        self,
        kind: ResourceType,
        selector: &Selector,
        is_left: impl Fn(&C) -> bool + Send + Sync + 'static,
    ) -> Self {
        let is_left = Arc::new(move |json: &[u8]| Ok(is_left(&C::decode(json, &mut Decoder::default())?)));
        let absence = Absence {
            kind,
            selector: selector.to_string(),
            is_left,
        };
        Self {
            confirmation: Confirmation::OwnerAndAbsence(absence),
            ..self
        }
    }

    /// For a generated name: passes over the numbers below this, whose children have come and gone.
    pub fn numbered_from(mut self, floor: u32) -> Self {
        if let Change::CreateGenerated { lowest, .. } = &mut self.change {
            *lowest = floor;
        }
        self
    }

    /// For a generated name: the child is for this place, such as a node, and so no other place asks for its name.
    pub fn for_place(mut self, name: Str) -> Self {
        if let Change::CreateGenerated { place, .. } = &mut self.change {
            *place = Some(name);
        }
        self
    }

    /// For a patch or a delete that an option has asked for, and that is safe while another controller is in charge. A manager
    /// that [assists](crate::Manager::assisting) sends only these, locked by their object's UID and version.
    pub fn assists(self) -> Self {
        Self { assists: true, ..self }
    }

    /// A refusal holds back only the like writes of its own rank or above. The default is 0.
    pub fn ranked(self, rank: u32) -> Self {
        Self { rank, ..self }
    }

    /// Sends `next` once this write, and all that already follow it, have succeeded.
    pub fn then(mut self, next: Self) -> Self {
        self.next = Some(Box::new(match self.next.take() {
            Some(earlier) => earlier.then(next),
            None => next,
        }));
        self
    }

    /// The same, with this write last.
    pub fn after(self, earlier: impl IntoIterator<Item = Self>) -> Self {
        match earlier.into_iter().reduce(Self::then) {
            Some(earlier) => earlier.then(self),
            None => self,
        }
    }
}

/// What is said of it.
impl Write {
    /// Words to follow the child's name in `explain` and in the log, such as `to scale down`.
    pub fn because(mut self, why: impl Into<Cow<'static, str>>) -> Self {
        self.words.why = why.into();
        self
    }

    /// Words to come before the child in `explain`, in place of the plain verb. For a write to no child, the whole sentence.
    pub fn called(mut self, verb: impl Into<Cow<'static, str>>) -> Self {
        self.words.verb = Some(verb.into());
        self
    }

    /// The same for the log, in the past tense.
    pub fn logged_as(mut self, past: &'static str) -> Self {
        self.words.past = past;
        self
    }

    /// Leaves it out of `explain` and the log, as a mere step towards another write.
    pub fn unmentioned(mut self) -> Self {
        self.words.verb = None;
        self
    }

    /// Records this event once it has been made.
    pub fn on_success(mut self, event: Event) -> Self {
        self.on_success.push(event);
        self
    }

    /// If it is refused, records a Warning of this reason, with the error after `lead`. The default is `FailedSync`.
    pub fn on_failure(self, reason: &str, lead: impl Into<String>) -> Self {
        Self {
            on_failure: Some(Event::warning(reason, lead)),
            ..self
        }
    }

    /// What tells a create from others in a [forecast](crate::controller::Forecast), if that is not its name.
    pub fn known_as(self, which: impl Into<String>) -> Self {
        Self {
            known_as: Some(which.into()),
            ..self
        }
    }

    /// Whether upstream would make it too. The default is that it tries.
    pub fn upstream(self, upstream: Upstream) -> Self {
        Self { upstream, ..self }
    }
}

/// Reading it.
impl Write {
    /// What it does.
    pub fn action(&self) -> Action {
        self.action
    }

    /// The child that it changes or deletes.
    pub fn object(&self) -> Option<&Meta> {
        match &self.change {
            Change::Existing { object, .. } | Change::RemoveFinalizer { object, .. } | Change::Adopt { object, .. } => {
                Some(object)
            }
            _ => None,
        }
    }

    /// The kind of child that it is to.
    pub fn kind(&self) -> Option<&ResourceType> {
        match &self.change {
            Change::Create { kind, .. } | Change::CreateGenerated { kind, .. } | Change::Adopt { kind, .. } => {
                Some(kind)
            }
            Change::Existing { request, .. } | Change::RemoveFinalizer { request, .. } => Some(&request.resource),
            Change::PatchOwner(_) | Change::DryRun(_) | Change::ConfirmGone { .. } | Change::Impossible(_) => None,
        }
    }

    /// The child's name, if that is known before the write is sent.
    pub fn name(&self) -> Option<&str> {
        match &self.change {
            Change::Create { key, .. } => Some(key.name()),
            _ => self.object().map(Meta::name),
        }
    }

    /// The [place](Self::for_place) that it creates a child for.
    pub fn place(&self) -> Option<&Str> {
        match &self.change {
            Change::CreateGenerated { place, .. } => place.as_ref(),
            _ => None,
        }
    }

    /// The part of the child that it is sent to, if not to the whole.
    pub fn subresource(&self) -> Option<Subresource> {
        match &self.change {
            Change::Existing { request, .. } => request.subresource,
            _ => None,
        }
    }

    pub(crate) fn changes_ownership(&self) -> bool {
        matches!(self.action, Action::Adopt | Action::Release)
    }

    pub(crate) fn has_taken_name(&self, caches: &[Arc<dyn Watched>]) -> bool {
        let Change::Create { kind, key, .. } = &self.change else {
            return false;
        };
        caches
            .iter()
            .any(|cache| cache.resource() == kind && cache.contains(key))
    }

    /// This write, and those that follow it.
    pub(crate) fn sequence(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |write| write.next.as_deref())
    }
}

/// What must be unchanged for a patch to be accepted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lock {
    Uid,
    Version,
}

pub(crate) fn finalizer_removal(kind: &ResourceType, object: &Meta, finalizer: &str, lock: Lock) -> Request {
    let mut metadata = json!({"uid": object.uid, "$deleteFromPrimitiveList/finalizers": [finalizer]});
    if lock == Lock::Version {
        metadata["resourceVersion"] = object.version.to_string().into();
    }
    Request::strategic_patch(kind, &object.key, &json!({"metadata": metadata})).metadata_only()
}

/// Checks the reply to a [`finalizer_removal`].
pub(crate) fn ensure_removed(reply: &Meta, finalizer: &str) -> Result<(), SyncError> {
    if reply.finalizers.contains(finalizer) {
        return Err(SyncError::declined("admission put the finalizer back"));
    }
    Ok(())
}
