//! Cron schedules, and the instants that they name in a time zone. It knows nothing of Kubernetes.
//!
//! A *slot* is such an instant. Times are of any type that is a [`UnixTime`], such as seconds in an `i64`.
//!
//! ```
//! use oarsman_cron::{Schedule, Slots};
//!
//! let slots = Slots::new(Schedule::parse("30 2 * * *").unwrap(), "Europe/Berlin".parse().unwrap());
//! let first: i64 = slots.first_after(0, 0).unwrap();
//! assert_eq!(slots.zone.in_words(first), "1970-01-01 02:30 CET");
//! ```

mod duration;
mod schedule;
mod slots;
mod time;
mod zone;

pub use duration::parse_duration;
pub use schedule::Schedule;
pub use slots::Slots;
pub use time::UnixTime;
pub use zone::{UnknownZone, Zone};
