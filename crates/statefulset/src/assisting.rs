//! What the options can do while upstream is in charge.

use oarsman_core::object::length;
use oarsman_core::pods::resize::{self, Permitted};

use crate::set::{REPLACE_STUCK_PODS, RESIZE, StatefulSet, Strategy};

pub fn assists_with(set: &StatefulSet, option: &str) -> Result<(), &'static str> {
    let asks_to_resize = option == RESIZE.option && RESIZE.permitted_by(set, &mut Vec::new()) != Permitted::Nothing;
    if asks_to_resize && set.spec.update_strategy.kind != Strategy::OnDelete {
        return Err(resize::NEEDS_ON_DELETE);
    }
    let has_unready_old_pod = set.status.ready_replicas < set.status.current_replicas;
    if option == REPLACE_STUCK_PODS && has_unready_old_pod && would_return_outdated(set, set.spec.range().start) {
        return Err(
            "upstream would make the pod anew on its old revision; give the update strategy `rollingUpdate: {partition: 0}`",
        );
    }
    Ok(())
}

/// Without a `rollingUpdate` block, upstream gives the current revision to as many ordinals as the status counts on it.
pub fn would_return_outdated(set: &StatefulSet, ordinal: u32) -> bool {
    let (strategy, status) = (&set.spec.update_strategy, &set.status);
    let position = ordinal.saturating_sub(set.spec.range().start) as usize;
    strategy.kind == Strategy::RollingUpdate
        && strategy.rolling_update.is_none()
        && (status.current_revision != status.update_revision || status.observed_generation < set.meta.generation)
        && position < length(status.current_replicas)
}
