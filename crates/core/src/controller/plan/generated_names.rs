//! Creating a child under a generated name, in a way that is safe to repeat.
//!
//! We choose the name, in the server's format. If a create gets no clear answer, its name is used for the next, so
//! the first request cannot add a child by landing late.

use std::sync::Arc;

use super::owner_state::SpareName;
use super::sender::Sender;
use super::write::Body;
use crate::api::ApiError;
use crate::cache::Watched;
use crate::controller::sync::synced::SyncError;
use crate::object::{Meta, ObjectKey};

/// Names tried for one child before a collision counts as a failure.
const NAME_TRIES: usize = 4;

impl Sender<'_> {
    pub async fn create_generated(
        &self,
        cache: &Arc<dyn Watched>,
        prefix: &ObjectKey,
        body: &Body,
    ) -> Result<Option<Meta>, SyncError> {
        for _ in 1..NAME_TRIES {
            match self.create_under_some_name(cache, prefix, body).await {
                Err(SyncError::Api(ApiError::AlreadyExists(_))) => {}
                other => return other,
            }
        }
        self.create_under_some_name(cache, prefix, body).await
    }

    async fn create_under_some_name(
        &self,
        cache: &Arc<dyn Watched>,
        prefix: &ObjectKey,
        body: &Body,
    ) -> Result<Option<Meta>, SyncError> {
        let spare = self.take_spare_name(cache, prefix);
        let key = match &spare {
            Some(spare) => spare.key.clone(),
            None => prefix.sibling(self.context.connections.random.name(prefix.name())),
        };
        let json = body(&key, &self.owner_reference())?;
        let mut doubt = NameInDoubt {
            sender: self,
            cache,
            prefix,
            key: Some(key.clone()),
        };
        let mut result = self.create(cache, &key, json).await;
        if spare.is_some() && matches!(result, Err(ApiError::AlreadyExists(_))) {
            let child = self.context.read_metadata(cache.resource(), &key).await?;
            self.await_in(cache, &child);
            self.context.again();
            if child
                .controller
                .as_ref()
                .is_some_and(|owner| owner.uid == self.context.owner.uid)
            {
                result = Ok(Some(child));
            }
        }
        match &result {
            Ok(_) | Err(ApiError::AlreadyExists(_)) => doubt.key = None,
            Err(error) if error.may_have_applied() => {}
            // A refusal neither ends an earlier doubt nor prolongs it.
            Err(_) => {
                doubt.key = None;
                self.state.spare_names.lock().extend(spare);
            }
        }
        Ok(result?)
    }

    fn take_spare_name(&self, cache: &Arc<dyn Watched>, prefix: &ObjectKey) -> Option<SpareName> {
        let mut spares = self.state.spare_names.lock();
        let fits = |spare: &SpareName| spare.prefix == *prefix && spare.cache.resource() == cache.resource();
        let position = spares.iter().position(fits)?;
        Some(spares.remove(position))
    }
}

/// Keeps `key` as a spare name unless it is cleared, even if the sync is cancelled.
struct NameInDoubt<'a> {
    sender: &'a Sender<'a>,
    cache: &'a Arc<dyn Watched>,
    prefix: &'a ObjectKey,
    key: Option<ObjectKey>,
}

impl Drop for NameInDoubt<'_> {
    fn drop(&mut self) {
        let Some(key) = self.key.take() else { return };
        let context = self.sender.context;
        self.sender.state.spare_names.lock().push(SpareName {
            cache: self.cache.clone(),
            prefix: self.prefix.clone(),
            key,
            abandoned: context.now + context.elapsed(),
        });
    }
}
