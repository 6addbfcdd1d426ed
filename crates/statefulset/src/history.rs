//! The writes that make the set's template its newest revision.

use std::collections::BTreeMap;
use std::sync::Arc;

use oarsman_core::internal::{Cache, Cached, Interner, Pass, Pod};
use oarsman_core::{ApiClient, ApiError, Request, ResourceType};
use serde_json::json;

use crate::canonical;
use crate::revision::{Blueprint, Choice, Revision, Revisions, choose, lookalikes};
use crate::set::{StatefulSet, revision_of};

const REVISION: &ResourceType = &ResourceType::CONTROLLER_REVISION;
/// Hash collisions are rare; this many in a row means that something else is wrong.
const NAME_TRIES: i32 = 16;

/// What was worked out for the template with this fingerprint.
pub struct Known {
    fingerprint: u64,
    data: Arc<str>,
    revision: Option<String>,
}

pub async fn settle(
    pass: &Pass<'_>,
    cache: &Cache<Revision>,
    set: &StatefulSet,
    history: &[Arc<Revision>],
    pods: &[Arc<Pod>],
    known: &mut Option<Known>,
) -> Result<Revisions, ApiError> {
    let fingerprint = set.spec.template.fingerprint();
    let known = match known.take().filter(|known| known.fingerprint == fingerprint) {
        Some(same) => known.insert(same),
        None => known.insert(Known {
            fingerprint,
            data: canonical::data_of(set.spec.template.json())?.into(),
            revision: None,
        }),
    };
    if known.revision.is_none() {
        let choice = choose(set, &known.data, history, None);
        for (lookalike, pod) in lookalikes(set, &known.data, &choice, history, pods) {
            if lookalike.is_same(pass.client(), set, pod).await? {
                known.revision = Some(revision_of(pod).to_owned());
                break;
            }
        }
    }
    let mut collisions = set.status.collision_count.unwrap_or(0);
    let update = match choose(set, &known.data, history, known.revision.as_deref()) {
        Choice::Keep(revision) => revision.blueprint(),
        // The garbage collector is removing them; writing more would keep it going for ever.
        _ if set.meta.deleted.is_some() => {
            Blueprint { name: set.status.update_revision.clone(), data: known.data.clone() }
        }
        Choice::Renumber(revision, number) => {
            let patch = json!({"metadata": {"uid": revision.meta.uid}, "revision": number});
            pass.patch(cache, &revision.meta, Request::merge_patch(REVISION, &revision.meta.key, &patch)).await?;
            pass.log(format_args!("returned to revision {}", revision.meta.name()));
            revision.blueprint()
        }
        Choice::Create(number) => create(pass, cache, set, &known.data, number, &mut collisions).await?,
    };
    known.revision = Some(update.name.clone());
    Ok(Revisions::new(set, history, update, collisions))
}

async fn create(
    pass: &Pass<'_>,
    cache: &Cache<Revision>,
    set: &StatefulSet,
    data: &Arc<str>,
    number: i64,
    collisions: &mut i32,
) -> Result<Blueprint, ApiError> {
    for _ in 0..NAME_TRIES {
        let hash = canonical::hash(data, *collisions);
        let key = set.meta.key.sibling(canonical::name(set.meta.name(), &hash));
        let mut labels = set.spec.template.labels();
        labels.insert("controller.kubernetes.io/hash".into(), hash);
        let metadata = json!({
            "name": key.name(), "namespace": key.namespace(), "labels": labels,
            "annotations": set.annotations.iter().collect::<BTreeMap<_, _>>(),
            "ownerReferences": [set.meta.as_controller(&ResourceType::STATEFUL_SET)],
        });
        // The server stores `data` exactly as sent, so it must not pass through another encoder.
        let body = format!(
            r#"{{"apiVersion":"apps/v1","kind":"ControllerRevision","metadata":{metadata},"revision":{number},"data":{data}}}"#
        );
        match pass.create(cache, &key, body).await {
            Ok(()) => pass.log(format_args!("created revision {}", key.name())),
            Err(ApiError::AlreadyExists(_)) => {
                let live = pass.client().send(Request::get(REVISION, &key)).await?;
                if Revision::decode(&live, &mut Interner::default())?.data != *data {
                    *collisions = collisions.saturating_add(1);
                    continue;
                }
            }
            Err(error) => return Err(error),
        }
        return Ok(Blueprint { name: key.name().into(), data: data.clone() });
    }
    Err(ApiError::new(409, "AlreadyExists", "every name tried for the new revision is taken"))
}
