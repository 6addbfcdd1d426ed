//! The values that objects are made of: names, metadata, times, selectors, conditions, templates and schedules. No I/O.

mod condition;
mod counts;
mod decoder;
mod duration;
mod hash;
mod json;
mod meta;
pub(crate) mod protobuf;
mod quantity;
mod raw_meta;
mod resource;
mod schedule;
mod selector;
mod slots;
mod template;
mod text;
mod time;
mod zone;

pub use condition::{Condition, ConditionStatus, Conditions};
pub use counts::{counter, is_zero, length, plural};
pub use decoder::Decoder;
pub use duration::{doubled, format_duration, parse_duration, seconds};
pub use hash::{fnv1, spell_hash};
pub use json::{drop_nulls, merge_diff};
pub use meta::{Finalizers, Labels, Meta, OwnerRef, Str, Version};
pub use quantity::parse_quantity;
pub(crate) use raw_meta::RawMeta;
pub use resource::{ObjectKey, ResourceType};
pub use schedule::Schedule;
pub use selector::Selector;
pub use slots::Slots;
pub use template::Template;
pub(crate) use text::Text;
pub use time::Time;
pub use zone::{UnknownZone, Zone};
