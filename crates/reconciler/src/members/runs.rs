//! For children that are made once for each input: which inputs have had theirs.
//!
//! Such a child may delete itself, so the record is an annotation of the parent. It is written after the create. If that
//! write is lost, the next pass finds the child and makes it then.

use std::collections::BTreeMap;

use oarsman_core::ResourceType;
use serde_json::json;

use super::found::Found;
use super::wish::Wish;
use super::{Members, ROLE_LABEL, Updates};
use crate::{Context, Error, Object, Parent};

/// JSON: by role, the inputs of the children that are desired now and have been made.
const RAN: &str = "oarsman/ran";

fn recorded(cx: &Context) -> BTreeMap<String, Vec<String>> {
    let meta = cx.pass.meta.lock();
    let record = meta
        .annotations
        .get(RAN)
        .and_then(|text| serde_json::from_str(text).ok());
    record.unwrap_or_default()
}

impl<C: Object> Members<C> {
    pub(super) fn has_run(&self, cx: &Context, wish: &Wish) -> bool {
        if self.updates != Updates::OncePerInput {
            return false;
        }
        let is_recorded = recorded(cx)
            .get(&self.role)
            .is_some_and(|inputs| inputs.contains(&wish.input));
        is_recorded || self.last_state(cx, wish).is_some()
    }

    /// The child for `wish` as it last was, if it has gone since the last pass.
    pub(super) fn departed(&self, cx: &Context, wish: &Wish) -> Result<Option<C>, Error> {
        let last_state = self.last_state(cx, wish);
        Ok(last_state.map(|found| C::deserialize(&found.json)).transpose()?)
    }

    fn last_state(&self, cx: &Context, wish: &Wish) -> Option<Found> {
        let resource = ResourceType::of::<C>();
        let departed = cx
            .pass
            .caches
            .as_ref()?
            .departed
            .iter()
            .filter(|(kind, _)| *kind == resource);
        departed
            .filter_map(|(_, json)| Found::of(&resource, serde_json::from_slice(json).ok()?).ok())
            .find(|found| found.input() == Some(&wish.input) && found.label(ROLE_LABEL) == Some(&self.role))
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
        if record.insert(self.role.clone(), inputs.clone()).unwrap_or_default() == inputs {
            return Ok(());
        }
        let change = json!({"metadata": {"annotations": {RAN: json!(record).to_string()}}});
        let stored = cx.patch_parent(change.clone(), None).await?;
        *cx.pass.meta.lock() = stored;
        cx.refresh(parent, &change)
    }
}
