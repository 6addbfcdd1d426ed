//! The writes to one child, each with its event.

use oarsman_core::object::Names;
use oarsman_core::{ApiClient, ApiError, EventType, ObjectKey, Request, ResourceType};
use serde_json::{Value, json};

use super::desired::{Desired, INPUT};
use super::found::{Found, Freshness};
use super::{Members, RECHECK, ROLE_LABEL, Updates};
use crate::{Context, Error, Object, PARENT_UID_LABEL, Requeue, drift};

/// Results of admission that are remembered. Forgetting one costs a patch that changes nothing.
const REMEMBERED: usize = 10_000;
/// A name is passed over if a child that is going has it, or an object that is no child.
const NAME_TRIES: u32 = 100;
/// In the server's words for a change that only a new object can have.
const IMMUTABLE: [&str; 6] = [
    "immutable",
    "may not change",
    "may not be changed",
    "cannot change roleRef",
    "updates to parameters are forbidden",
    "updates to statefulset spec",
];
/// Deleting one of these loses data.
const NEVER_REPLACED: [&str; 3] = ["PersistentVolumeClaim", "PersistentVolume", "Namespace"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Action {
    Create,
    Update,
    Delete,
}

impl<C: Object> Members<C> {
    pub(super) async fn create(&self, cx: &Context, wanted: &Desired) -> Result<C, Error> {
        let prefix = wanted.json["metadata"]["generateName"].as_str().unwrap_or_default();
        if wanted.key.name().is_empty() && !prefix.is_empty() {
            return self.create_under_derived_name(cx, wanted, prefix).await;
        }
        let resource = ResourceType::of::<C>();
        let mut request = creation(&resource, wanted);

        if let Updates::Apply(manager) = &self.updates {
            // An apply would take over a stranger of this name, where a create fails.
            let dry_run = cx.client().send(request.as_dry_run()).await;
            dry_run.inspect_err(|error| report::<C>(cx, Action::Create, wanted.key.name(), Some(error)))?;
            request = Request::apply(
                &resource,
                &wanted.key,
                &wanted.marked(wanted.json.clone(), &wanted.key),
                manager,
            );
        }
        Ok(C::deserialize(self.write(cx, Action::Create, request, wanted).await?)?)
    }

    /// Whoever else acts asks for the same name, so a create that lands late makes no second child.
    async fn create_under_derived_name(&self, cx: &Context, wanted: &Desired, prefix: &str) -> Result<C, Error> {
        let resource = ResourceType::of::<C>();
        let uid = cx.pass.meta.lock().uid.clone();
        let names = Names::new(&uid, prefix, &format!("{}/{}/{}", self.role, wanted.id, wanted.input));
        for number in 0..NAME_TRIES {
            let key = wanted.key.sibling(names.nth(number));
            let mut body = wanted.marked(wanted.json.clone(), &wanted.key);
            body["metadata"]["name"] = key.name().into();
            let result = cx
                .client()
                .call(Request::create(&resource, &key, body.to_string()))
                .await;
            if !matches!(result, Err(ApiError::AlreadyExists(_))) {
                return Ok(C::deserialize(self.note_result(
                    cx,
                    Action::Create,
                    &key,
                    result,
                    wanted,
                )?)?);
            }
            let children = self.list(cx, Freshness::Live).await?;
            if children
                .iter()
                .any(|child| child.key() == key && !child.is_terminating())
            {
                return Err(Error::Halt(Requeue::After(RECHECK)));
            }
        }
        Err(Error::failed(format!(
            "{NAME_TRIES} names that begin with {prefix:?} are taken"
        )))
    }

    /// `None` if it is being replaced.
    pub(super) async fn update(&self, cx: &Context, mut found: Found, wanted: &Desired) -> Result<Option<C>, Error> {
        let resource = ResourceType::of::<C>();
        if let Some(adoption) = adoption(&found, wanted) {
            // A deletion with `--cascade=orphan` can show in the children's cache first.
            cx.confirm().await?;
            let request = locked_patch(&resource, &found, wanted.marked(adoption, &found.key()));
            let adopted = cx.client().call(request).await;
            report::<C>(cx, Action::Update, found.key().name(), adopted.as_ref().err());
            found = Found::of(&resource, adopted?)?;
        }
        let key = found.key();
        let request = match (&self.updates, self.drift(&found, wanted)) {
            // One that was there before the step ran once for each input counts as made for this one.
            (Updates::OncePerInput, _) if found.input().is_none() => locked_patch(
                &resource,
                &found,
                json!({"metadata": {"annotations": {INPUT: wanted.input}}}),
            ),
            (Updates::Never | Updates::OncePerInput, _) | (_, None) => return Ok(Some(C::deserialize(&found.json)?)),
            (Updates::Apply(manager), Some(_)) => {
                let mut object = wanted.marked(wanted.json.clone(), &key);
                // With its UID, an apply fails if the child has gone. With its version, it cannot take back one that an
                // orphaning deletion has let go.
                let version = &found.meta.resource_version;
                json_patch::merge(
                    &mut object,
                    &json!({"metadata": {"name": key.name(), "uid": found.meta.uid, "resourceVersion": version}}),
                );
                Request::apply(&resource, &key, &object, manager)
            }
            (Updates::Patch | Updates::PatchOrReplace, Some(patch)) => {
                locked_patch(&resource, &found, wanted.marked(patch, &key))
            }
        };
        match self.write(cx, Action::Update, request, wanted).await {
            Ok(json) => Ok(Some(C::deserialize(json)?)),
            Err(error) if self.needs_replacing(cx, &error, wanted).await => self.replace(cx, &found, wanted).await,
            Err(error) => Err(error.into()),
        }
    }

    /// In one pass if the old child goes at once, since a later pass has no actual child to revise the new one by.
    async fn replace(&self, cx: &Context, old: &Found, wanted: &Desired) -> Result<Option<C>, Error> {
        self.delete(cx, old).await?;
        let remaining = self.list(cx, Freshness::Live).await?;
        if remaining.iter().any(|found| found.key() == old.key()) {
            return Ok(None);
        }
        self.create(cx, wanted).await.map(Some)
    }

    pub(super) async fn delete(&self, cx: &Context, child: &Found) -> Result<(), Error> {
        cx.confirm().await?;
        let key = child.key();
        let result = cx.client().send(child.deletion(&ResourceType::of::<C>())).await;
        let error = result.err().filter(|error| !matches!(error, ApiError::NotFound(_)));
        report::<C>(cx, Action::Delete, key.name(), error.as_ref());
        error.map_or(Ok(()), |error| Err(error.into()))
    }

    /// The merge patch that the child needs, unless it is what the server made of this very child.
    fn drift(&self, found: &Found, wanted: &Desired) -> Option<Value> {
        let uid = found.meta.uid.as_ref();
        let admitted = uid.and_then(|uid| self.admitted.lock().get(uid).copied());
        if admitted == drift::fingerprint(&found.json, &wanted.json) {
            return None;
        }
        drift::patch(&found.json, &wanted.json)
    }

    /// A child is deleted only once the server has said that it would accept the new one.
    async fn needs_replacing(&self, cx: &Context, refusal: &ApiError, wanted: &Desired) -> bool {
        let is_immutable = matches!(refusal, ApiError::Invalid(status) if IMMUTABLE.iter().any(|words| status.message.contains(words)));
        if self.updates != Updates::PatchOrReplace || !is_immutable || NEVER_REPLACED.contains(&&*C::kind(&())) {
            return false;
        }
        let dry_run = cx
            .client()
            .send(creation(&ResourceType::of::<C>(), wanted).as_dry_run())
            .await;
        matches!(dry_run, Ok(_) | Err(ApiError::AlreadyExists(_)))
    }

    async fn write(&self, cx: &Context, action: Action, request: Request, wanted: &Desired) -> Result<Value, ApiError> {
        let asked = request.key.clone();
        let result = cx.client().call(request).await;
        self.note_result(cx, action, &asked, result, wanted)
    }

    fn note_result(
        &self,
        cx: &Context,
        action: Action,
        asked: &ObjectKey,
        result: Result<Value, ApiError>,
        wanted: &Desired,
    ) -> Result<Value, ApiError> {
        let given = result.as_ref().ok().and_then(|json| json["metadata"]["name"].as_str());
        report::<C>(cx, action, given.unwrap_or(asked.name()), result.as_ref().err());
        if action == Action::Create && result.as_ref().is_err_and(ApiError::may_have_applied) {
            let parent = cx.pass.meta.lock().uid.clone();
            self.in_doubt.lock().insert(parent, cx.now() + Request::WRITE_LIFETIME);
        }
        let json = result?;
        if let Some(fingerprint) = drift::fingerprint(&json, &wanted.json) {
            let mut admitted = self.admitted.lock();
            if admitted.len() >= REMEMBERED {
                admitted.clear();
            }
            admitted.insert(json["metadata"]["uid"].as_str().unwrap_or_default().into(), fingerprint);
        }
        Ok(json)
    }
}

fn creation(resource: &ResourceType, wanted: &Desired) -> Request {
    Request::create(
        resource,
        &wanted.key,
        wanted.marked(wanted.json.clone(), &wanted.key).to_string(),
    )
}

fn locked_patch(resource: &ResourceType, found: &Found, mut patch: Value) -> Request {
    json_patch::merge(
        &mut patch,
        &json!({"metadata": {"resourceVersion": found.meta.resource_version}}),
    );
    Request::merge_patch(resource, &found.key(), &patch)
}

/// The patch that makes a stranger a child, and changes nothing else. `None` for a child.
fn adoption(found: &Found, wanted: &Desired) -> Option<Value> {
    let wanted = &wanted.json["metadata"];
    let parent = wanted["ownerReferences"]
        .get(0)
        .filter(|owner| owner["uid"] == wanted["labels"][PARENT_UID_LABEL]);
    let is_owned = parent.is_none_or(|parent| found.is_owned_by(parent["uid"].as_str().unwrap_or_default()));
    let labels = [PARENT_UID_LABEL, ROLE_LABEL];
    if is_owned && labels.iter().all(|name| found.label(name).is_some()) {
        return None;
    }
    let labels: Value = labels
        .into_iter()
        .map(|name| (name, wanted["labels"][name].clone()))
        .collect();
    let mut metadata = json!({"labels": labels});
    if let Some(parent) = parent {
        let others = found
            .meta
            .owner_references
            .iter()
            .flatten()
            .filter(|owner| parent["uid"] != owner.uid);
        metadata["ownerReferences"] = others.map(|owner| json!(owner)).chain([parent.clone()]).collect();
    }
    Some(json!({"metadata": metadata}))
}

fn report<C: Object>(cx: &Context, action: Action, name: &str, error: Option<&ApiError>) {
    let kind = C::kind(&());
    match error {
        None => cx.event(
            EventType::Normal,
            &format!("{action:?}d"),
            format!("{action:?}d {kind} {name:?}"),
        ),
        Some(error) => cx.event(
            EventType::Warning,
            &format!("{action:?}Failed"),
            format!("{action:?} of {kind} {name:?} failed: {error}"),
        ),
    }
}
