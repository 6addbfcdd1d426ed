//! Creating a child under a generated name, in a way that is safe to repeat.
//!
//! We choose the name, in the server's format. If a create gets no clear answer, its name is used for the next, so
//! the first request cannot add a child by landing late.

use super::context::SyncContext;
use super::owner_state::SpareName;
use crate::api::ApiError;
use crate::cache::{Cache, Cached};
use crate::object::{ObjectKey, Time};

/// Names tried for one child before a collision counts as a failure.
const NAME_TRIES: usize = 4;

impl SyncContext<'_> {
    /// Creates a child in the owner's namespace, named `prefix` and five random characters, and returns its name.
    /// `body` gives the object for a name. Children with one prefix must be interchangeable.
    pub async fn create_generated<T: Cached>(
        &self,
        cache: &Cache<T>,
        prefix: &str,
        body: impl Fn(&ObjectKey) -> String,
    ) -> Result<ObjectKey, ApiError> {
        for _ in 1..NAME_TRIES {
            match self.create_under_some_name(cache, prefix, &body).await {
                Err(ApiError::AlreadyExists(_)) => {}
                other => return other,
            }
        }
        self.create_under_some_name(cache, prefix, &body).await
    }

    /// Until when a create that got no clear answer may still be stored. An owner is not finished before that.
    pub fn creates_in_doubt_until(&self) -> Option<Time> {
        self.state.creates_in_doubt_until(self.now)
    }

    async fn create_under_some_name<T: Cached>(
        &self,
        cache: &Cache<T>,
        prefix: &str,
        body: &impl Fn(&ObjectKey) -> String,
    ) -> Result<ObjectKey, ApiError> {
        let spare = self.take_spare_name(cache, prefix);
        let key = match &spare {
            Some(spare) => spare.key.clone(),
            None => self.owner.key.sibling(self.connections.random.name(prefix)),
        };
        let mut doubt = NameInDoubt {
            context: self,
            cache,
            prefix,
            key: Some(key.clone()),
        };
        let result = match self.create(cache, &key, body(&key)).await {
            Err(ApiError::AlreadyExists(_)) if spare.is_some() && self.owns_live(cache, &key).await? => Ok(()),
            other => other,
        };
        match &result {
            Ok(()) | Err(ApiError::AlreadyExists(_)) => doubt.key = None,
            Err(error) if error.may_have_applied() => {}
            // A refusal neither ends an earlier doubt nor prolongs it.
            Err(_) => {
                doubt.key = None;
                self.state.spare_names.lock().extend(spare);
            }
        }
        result.map(|()| key)
    }

    fn take_spare_name<T: Cached>(&self, cache: &Cache<T>, prefix: &str) -> Option<SpareName> {
        let mut spares = self.state.spare_names.lock();
        let fits = |spare: &SpareName| spare.prefix == prefix && spare.cache.resource() == cache.resource();
        let position = spares.iter().position(fits)?;
        Some(spares.remove(position))
    }

    async fn owns_live<T: Cached>(&self, cache: &Cache<T>, key: &ObjectKey) -> Result<bool, ApiError> {
        let child = self.read_metadata(cache.resource(), key).await?;
        self.await_in(cache, &child);
        Ok(child.controller.is_some_and(|owner| owner.uid == self.owner.uid))
    }
}

/// Keeps `key` as a spare name unless it is cleared, even if the sync is cancelled.
struct NameInDoubt<'a, T: Cached> {
    context: &'a SyncContext<'a>,
    cache: &'a Cache<T>,
    prefix: &'a str,
    key: Option<ObjectKey>,
}

impl<T: Cached> Drop for NameInDoubt<'_, T> {
    fn drop(&mut self) {
        let Some(key) = self.key.take() else { return };
        self.context.state.spare_names.lock().push(SpareName {
            cache: self.cache.watched(),
            prefix: self.prefix.to_owned(),
            key,
            abandoned: self.context.now + self.context.elapsed(),
        });
    }
}
