//! The values that objects are made of: names, metadata, times, selectors, conditions and templates. No I/O.

mod amount;
mod condition;
mod counts;
mod decoder;
mod duration;
mod hash;
mod json;
mod meta;
pub(crate) mod names;
pub(crate) mod protobuf;
mod quantity;
mod raw_meta;
mod resource;
mod selector;
pub(crate) mod size;
mod template;
mod text;
mod time;

pub use amount::Amount;
pub use condition::{Condition, ConditionStatus, Conditions};
pub use counts::{counter, is_zero, length, name_some, plural};
pub use decoder::Decoder;
pub use duration::{doubled, format_duration, parse_duration, seconds};
pub use hash::{fnv1, spell_hash};
pub use json::{drop_nulls, from_slice_naming_field, merge_diff, status_patch};
pub use meta::{Finalizers, Labels, Meta, OwnerRef, Str, Version};
pub use names::Names;
pub use quantity::parse_quantity;
pub(crate) use raw_meta::RawMeta;
pub use resource::{ObjectKey, ResourceType};
pub use selector::Selector;
pub use template::Template;
pub(crate) use text::Text;
pub use time::Time;
