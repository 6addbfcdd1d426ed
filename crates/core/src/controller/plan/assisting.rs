//! A plan beside another controller that is in charge. Only what [assists](Write::assists) is sent, and nothing else is
//! decided here.

use serde_json::{Value, json};

use super::event::Event;
use super::inheritance::Ancestors;
use super::owner::Overrides;
use super::stages::{OnFailure, Plan, Stage};
use super::workload::{OwnerOf, Workload};
use super::write::{Change, Write};
use crate::api::{PatchKind, Request, Subresource, Verb};
use crate::controller::runtime::environment::Role;
use crate::controller::runtime::forecast::Action;

/// Settles which options the next plan reads. Returns a Warning for each that needs this controller in charge.
pub(crate) fn settle_options<W: Workload>(owner: &OwnerOf<W>, ancestors: &Ancestors, role: Role) -> Vec<Event> {
    let overrides = |withheld| Overrides {
        inherited: ancestors.options_for(owner, W::OPTIONS),
        withheld,
    };
    owner.set_overrides(overrides(Vec::new()));
    let mut warnings = Vec::new();
    if role == Role::Assisting {
        let mut withheld = Vec::new();
        for setting in owner.settings_among(W::OPTIONS) {
            if let Err(why) = W::assists_with(owner, &setting.name) {
                let message = format!("The annotation {} has no effect: {why}", setting.title());
                warnings.push(Event::warning_once("NotInCharge", message).assists());
                withheld.push(setting.name);
            }
        }
        owner.set_overrides(overrides(withheld));
    }
    warnings
}

impl<S, D> Plan<S, D> {
    /// A write that is left to the other controller holds the later stages back, as it would if it had failed.
    pub(crate) fn keep_what_assists(&mut self) {
        let mut may_delete = true;
        for stage in std::mem::take(&mut self.stages) {
            let ends_sync = stage.ends_sync();
            let Stage::Send { writes, on_failure } = stage else {
                may_delete = true;
                continue;
            };
            let planned = writes.len();
            let mut kept: Vec<_> = writes.into_iter().filter_map(locked).collect();
            let leaves_some = kept.len() < planned;
            if leaves_some && (ends_sync || on_failure == OnFailure::GiveUp) {
                return;
            }
            kept.retain(|write| may_delete || write.action != Action::Delete);
            may_delete &= !leaves_some || on_failure != OnFailure::SkipDeletes;
            self.send_or(on_failure, kept);
        }
    }
}

/// The write, such that it fails unless its object is as the plan saw it. `None` if it does not assist, or is no such write.
fn locked(mut write: Write) -> Option<Write> {
    let Change::Existing { object, request } = &mut write.change else {
        return None;
    };
    if !write.assists || write.next.is_some() || request.subresource == Some(Subresource::Status) {
        return None;
    }
    match request.verb {
        Verb::Delete => *request = Request::delete_if_unchanged(&request.resource, object),
        Verb::Patch(PatchKind::Merge | PatchKind::Strategic) => {
            let mut patch: Value = serde_json::from_slice(&request.body).ok()?;
            let metadata = patch.as_object_mut()?.entry("metadata").or_insert(json!({}));
            let metadata = metadata.as_object_mut()?;
            metadata.insert("uid".into(), json!(object.uid));
            metadata.insert("resourceVersion".into(), json!(object.version.to_string()));
            request.body = patch.to_string().into();
        }
        _ => return None,
    }
    Some(write)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;
    use crate::object::{Meta, ResourceType};

    fn delete(name: &str) -> Write {
        let pod: Meta = fixture::decode(&json!({"metadata": {"name": name, "uid": name, "resourceVersion": "7"}}));
        Write::delete(&ResourceType::POD, &pod)
    }

    fn sent_after(on_failure: OnFailure) -> Vec<String> {
        let mut plan = Plan::new(());
        plan.send([delete("first").assists()]);
        plan.send_or(on_failure, [delete("theirs")]);
        plan.send([delete("second").assists()]);
        plan.store_status();
        plan.send([delete("third").assists()]);
        plan.keep_what_assists();
        plan.writes().filter_map(Write::name).map(String::from).collect()
    }

    #[test]
    fn a_write_that_is_left_out_holds_back_what_its_failure_would() {
        assert_eq!(sent_after(OnFailure::GoOn), ["first", "second", "third"]);
        assert_eq!(sent_after(OnFailure::SkipDeletes), ["first", "third"]);
        assert_eq!(sent_after(OnFailure::GiveUp), ["first"]);
    }
}
