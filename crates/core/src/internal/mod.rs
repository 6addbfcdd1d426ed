//! What oarsman's own crates share. It is outside semver: those crates pin each other's exact version.
#![allow(missing_docs)]

mod claim;
mod condition;
pub mod defaults;
mod driver;
mod duration;
pub(crate) mod environment;
mod explain;
pub mod fixture;
mod hash;
mod ledger;
mod meta;
mod owner;
mod pacing;
mod pass;
mod pod;
mod pod_writes;
pub mod protobuf;
mod quota;
mod random;
mod selector;
mod serving;
mod slow_start;
mod status;
mod template;
mod time;

pub use claim::{Membership, Pods};
pub use condition::{Condition, ConditionStatus, Conditions};
pub use driver::{Admission, Driver, RESYNC, SyncError, Synced, Workload};
pub use duration::{doubled, format_duration, parse_duration};
pub use environment::{Environment, Permission, Service, Setup, Term};
pub use explain::{Explanation, Snapshot, count, first_reason, last_refusal, list, name_some};
pub use hash::fnv1;
pub(crate) use meta::RawMeta;
pub use meta::{Interner, Labels, Meta, OwnerRef, Str, TRACKING_FINALIZER, Version};
pub use owner::{Owner, OwnerSpec, UPSTREAM_MANAGER, counter, is_zero, length, seconds};
pub use pass::Pass;
pub use pod::{Annotations, JobAnnotations, Pending, Phase, Pod, annotation};
pub use pod_writes::untrack_request;
pub use random::Random;
pub use selector::Selector;
pub use serving::Serving;
pub use slow_start::{BURST, Started, concurrently, slow_start};
pub use status::{Urgency, merge_diff};
pub use template::{PodDraft, Template};
pub use time::Time;

pub use crate::cache::{Cache, Cached, Change, Encoded};
pub use crate::events::{Recorder, Subject};
