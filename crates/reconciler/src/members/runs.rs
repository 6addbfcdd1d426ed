//! For children that are made once for each input: which inputs have had theirs.
//!
//! Such a child may delete itself, so the record is an annotation of the parent. It is written after the create. If that
//! write is lost, the next pass finds the child and makes it then.

use std::collections::BTreeMap;

use oarsman_core::{ObjectKey, ResourceType};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::desired::Desired;
use super::found::Found;
use super::{Members, ROLE_LABEL, Updates};
use crate::{Context, Error, Object, Parent};

/// It holds a [`Record`], in JSON.
const RAN: &str = "oarsman/ran";

#[derive(Serialize, Deserialize)]
struct Record {
    /// A parent that was made from another's manifest has had no run.
    uid: String,
    /// By role, those of the children that are desired now and have been made.
    inputs: BTreeMap<String, Vec<String>>,
}

fn recorded(cx: &Context) -> Record {
    let meta = cx.pass.meta.lock();
    let stored = meta
        .annotations
        .get(RAN)
        .and_then(|text| serde_json::from_str::<Record>(text).ok());
    stored
        .filter(|record| record.uid == meta.uid)
        .unwrap_or_else(|| Record {
            uid: meta.uid.clone(),
            inputs: BTreeMap::new(),
        })
}

impl<C: Object> Members<C> {
    pub(super) fn has_run(&self, cx: &Context, wanted: &Desired) -> bool {
        if self.updates != Updates::OncePerInput {
            return false;
        }
        let is_recorded = recorded(cx)
            .inputs
            .get(&self.role)
            .is_some_and(|inputs| inputs.contains(&wanted.input));
        is_recorded || self.last_state(cx, wanted).is_some()
    }

    /// Whether `found` was made for `desired` as it is. What a revision would copy from it is then no new input.
    pub(super) fn is_run_of(&self, cx: &Context, found: &Found, desired: &C, key: &ObjectKey) -> Result<bool, Error> {
        if self.updates != Updates::OncePerInput {
            return Ok(false);
        }
        Ok(found.input() == Some(&self.label_and_own(cx, desired, key.clone())?.input))
    }

    /// The child for `wanted` as it last was, if it has gone since the last pass.
    pub(super) fn departed(&self, cx: &Context, wanted: &Desired) -> Result<Option<C>, Error> {
        let last_state = self.last_state(cx, wanted);
        Ok(last_state.map(|found| C::deserialize(&found.json)).transpose()?)
    }

    fn last_state(&self, cx: &Context, wanted: &Desired) -> Option<Found> {
        let resource = ResourceType::of::<C>();
        let departed = cx.pass.caches()?.departed.iter().filter(|(kind, _)| *kind == resource);
        departed
            .filter_map(|(_, json)| Found::of(&resource, serde_json::from_slice(json).ok()?).ok())
            .find(|found| found.input() == Some(&wanted.input) && found.label(ROLE_LABEL) == Some(&self.role))
    }

    pub(super) async fn record_runs<P: Parent>(
        &self,
        cx: &Context,
        parent: &mut P,
        inputs: Vec<String>,
    ) -> Result<(), Error> {
        if self.updates != Updates::OncePerInput {
            return Ok(());
        }
        let mut record = recorded(cx);
        if record
            .inputs
            .insert(self.role.clone(), inputs.clone())
            .unwrap_or_default()
            == inputs
        {
            return Ok(());
        }
        let change = json!({"metadata": {"annotations": {RAN: json!(record).to_string()}}});
        let stored = cx.patch_parent(change.clone(), None).await?;
        *cx.pass.meta.lock() = stored;
        cx.refresh(parent, &change)
    }
}
