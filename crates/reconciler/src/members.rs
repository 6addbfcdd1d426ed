//! Creates, updates and deletes the children that one step keeps.

mod desired;
mod found;
mod runs;
mod writes;

use std::collections::{HashMap, HashSet};
use std::marker::PhantomData;
use std::time::Duration;

use oarsman_core::object::Time;
use oarsman_core::{ObjectKey, ResourceType};
use parking_lot::Mutex;

use self::desired::Desired;
use self::found::{Found, Freshness};
use crate::source::{Source, Watch};
use crate::{Context, Error, Object, Parent, Requeue, add_parent_finalizer, clear_parent_finalizer};

/// The label that says which of the parent's steps keeps a child.
pub const ROLE_LABEL: &str = "oarsman/role";

/// A child that is going wakes the parent when it has gone, unless it cannot be watched.
const RECHECK: Duration = Duration::from_secs(5);

/// What happens to a child that differs from the desired one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Updates {
    /// It is patched. What others have added to it stays.
    #[default]
    Patch,
    /// The same, but if the server refuses because a field is immutable, it is deleted and made again.
    PatchOrReplace,
    /// It is applied on the server's side, under this field manager and by force. What others have added then follows the
    /// server's rules. The child needs a name.
    Apply(String),
    /// Nothing: it is only created, and created again if it goes.
    Never,
    /// It is deleted and made again, and a child that has gone is not made again until the desired one changes. This is for
    /// a Job that is to run once for each input. It needs `patch` on the parent, where an annotation records the runs.
    OncePerInput,
}

#[derive(Debug)]
pub(crate) struct Members<C> {
    role: String,
    pub finalizer: Option<String>,
    pub namespace: Option<String>,
    pub updates: Updates,
    pub adopts: bool,
    /// A finalizer of the parent.
    pub outlives: Option<String>,
    /// By child UID, for the children that admission has changed.
    admitted: Mutex<HashMap<String, u64>>,
    /// By parent UID: until when a create that got no clear answer may still be stored.
    in_doubt: Mutex<HashMap<String, Time>>,
    kind: PhantomData<fn(C)>,
}

/// The author's part in pairing desired children with actual ones.
pub(crate) struct Matching<'a, P, C> {
    pub id: &'a (dyn Fn(&C) -> String + Sync),
    pub revise: &'a (dyn Fn(&P, &mut C, &C) + Sync),
}

pub(crate) struct Kept<C> {
    /// As they now are, in the order in which they were desired.
    pub children: Vec<C>,
    pub some_have_run_and_gone: bool,
    pub requeue: Requeue,
}

impl<C: Object> Members<C> {
    pub fn new(role: String) -> Self {
        Self {
            role,
            finalizer: None,
            namespace: None,
            updates: Updates::default(),
            adopts: false,
            outlives: None,
            admitted: Mutex::default(),
            in_doubt: Mutex::default(),
            kind: PhantomData,
        }
    }

    pub fn watch(&self, source: Source) -> Watch {
        let resource = ResourceType::of::<C>();
        let everywhere = self.finalizer.as_ref().map(|_| String::new());
        Watch {
            source,
            namespace: if resource.is_namespaced() {
                self.namespace.clone().or(everywhere)
            } else {
                everywhere
            },
            resource,
        }
    }

    pub async fn finalize<P: Parent>(&self, cx: &Context, parent: &mut P) -> Result<Requeue, Error> {
        // `kubectl delete --cascade=orphan` asks for owned children to stay.
        let are_orphaned = self.finalizer.is_none() && cx.has_finalizer("orphan");
        let are_still_needed = self
            .outlives
            .as_ref()
            .is_some_and(|finalizer| cx.has_finalizer(finalizer));
        if are_orphaned || are_still_needed {
            return Ok(Requeue::Never);
        }
        self.remove_all(cx, parent).await
    }

    pub async fn converge<P: Parent>(
        &self,
        cx: &Context,
        parent: &mut P,
        desired: Vec<C>,
        matching: &Matching<'_, P, C>,
    ) -> Result<Kept<C>, Error> {
        let mut kept = Kept {
            children: Vec::new(),
            some_have_run_and_gone: false,
            requeue: Requeue::Never,
        };
        if desired.is_empty() {
            kept.requeue = self.remove_all(cx, parent).await?;
            return Ok(kept);
        }
        let freshness = if self.may_yet_appear(cx) {
            Freshness::Live
        } else {
            Freshness::Cached
        };
        let mut surplus = self.list(cx, freshness).await?;
        let pairs = self.pair(cx, parent, desired, &mut surplus, matching).await?;
        if let Some(finalizer) = &self.finalizer {
            add_parent_finalizer(cx, parent, finalizer).await?;
        }
        let mut lingering = self.remove(cx, surplus).await?;
        lingering.retain(Found::is_terminating);
        if !lingering.is_empty() {
            kept.requeue = Requeue::After(RECHECK);
        }

        let mut inputs = Vec::new();
        for (wanted, existing) in pairs {
            let child = match existing {
                Some(found) => self.update(cx, found, &wanted).await?,
                None if self.has_run(cx, &wanted) => {
                    let last_state = self.departed(cx, &wanted)?;
                    kept.some_have_run_and_gone |= last_state.is_none();
                    kept.children.extend(last_state);
                    inputs.push(wanted.input);
                    continue;
                }
                None if lingering.iter().any(|found| found.key() == wanted.key) => None,
                None => Some(self.create(cx, &wanted).await?),
            };
            if let Some(child) = child {
                kept.children.push(child);
                inputs.push(wanted.input);
            } else {
                cx.waiting(
                    "ReplacingChild",
                    format!("waiting for the old {} {} to go", C::kind(&()), wanted.key.name()),
                );
                kept.requeue = Requeue::After(RECHECK);
            }
        }
        self.record_runs(cx, parent, inputs).await?;
        Ok(kept)
    }

    /// Takes each desired child's actual one out of `surplus`.
    async fn pair<P: Parent>(
        &self,
        cx: &Context,
        parent: &P,
        desired: Vec<C>,
        surplus: &mut Vec<Found>,
        matching: &Matching<'_, P, C>,
    ) -> Result<Vec<(Desired, Option<Found>)>, Error> {
        let mut pairs = Vec::new();
        let mut ids = HashSet::new();
        for mut child in desired {
            let key = self.place(cx, &mut child)?;
            let id = (matching.id)(&child);
            if !ids.insert(id.clone()) {
                return Err(Error::failed(format!("two desired children have the id {id:?}")));
            }
            let mut existing = take_match(surplus, &key, &id, matching.id)?;
            if existing.is_none() && self.adopts && surplus.iter().all(|found| found.key() != key) {
                existing = self.find_to_adopt(cx, &key).await?;
            }
            if let Some(found) = &existing
                && !self.is_run_of(cx, found, &child, &key)?
            {
                (matching.revise)(parent, &mut child, &C::deserialize(&found.json)?);
            }
            let mut wanted = self.label_and_own(cx, &child, key)?;
            wanted.id = id;
            if self.updates == Updates::OncePerInput {
                surplus.extend(existing.take_if(|found| found.input().is_some_and(|input| input != wanted.input)));
            }
            pairs.push((wanted, existing));
        }
        Ok(pairs)
    }

    /// Returns the children that are there afterwards, if there was any to remove.
    async fn remove(&self, cx: &Context, surplus: Vec<Found>) -> Result<Vec<Found>, Error> {
        let due: Vec<_> = surplus.iter().filter(|found| !found.is_terminating()).collect();
        if due.is_empty() {
            return Ok(surplus);
        }
        for found in due {
            self.delete(cx, found).await?;
        }
        // Only a live read shows whether a deleted child has gone: it may have finalizers of its own.
        self.list(cx, Freshness::Live).await
    }

    async fn remove_all<P: Parent>(&self, cx: &Context, parent: &mut P) -> Result<Requeue, Error> {
        // A finalizer, this step's or one around it, goes only on the server's word that no child is left.
        let holds_finalizer = self
            .finalizer
            .as_ref()
            .is_some_and(|finalizer| cx.has_finalizer(finalizer));
        let freshness = if holds_finalizer || cx.is_terminating() {
            Freshness::Live
        } else {
            Freshness::Cached
        };
        let lingering = self.remove(cx, self.list(cx, freshness).await?).await?;
        if !lingering.is_empty() || self.may_yet_appear(cx) {
            return Ok(Requeue::After(RECHECK));
        }
        if let Some(finalizer) = &self.finalizer {
            clear_parent_finalizer(cx, parent, finalizer).await?;
        }
        Ok(Requeue::Never)
    }

    fn may_yet_appear(&self, cx: &Context) -> bool {
        let mut in_doubt = self.in_doubt.lock();
        in_doubt.retain(|_, until| cx.now() < *until);
        in_doubt.contains_key(&cx.pass.meta.lock().uid)
    }
}

fn take_match<C: Object>(
    candidates: &mut Vec<Found>,
    key: &ObjectKey,
    id: &str,
    id_of: &dyn Fn(&C) -> String,
) -> Result<Option<Found>, Error> {
    for (position, found) in candidates.iter().enumerate() {
        if found.can_stand_for(key) && id_of(&C::deserialize(&found.json)?) == id {
            return Ok(Some(candidates.remove(position)));
        }
    }
    Ok(None)
}
