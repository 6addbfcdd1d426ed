//! The two fields of a spec that name its slots.

use oarsman_core::cron::{Schedule, Slots, Zone};
use serde::{Deserialize, Serialize};

use crate::hold::Hold;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Timing {
    pub schedule: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
}

impl Timing {
    /// The zone's name and the rest, for a schedule that begins with `TZ=` or `CRON_TZ=`. Only old objects have that.
    pub fn zone_prefix(&self) -> Option<(&str, &str)> {
        let rest = self.schedule.strip_prefix("CRON_TZ=");
        let (zone, schedule) = rest.or(self.schedule.strip_prefix("TZ="))?.split_once(' ')?;
        Some((zone, schedule.trim()))
    }

    /// The zone that it names, if any.
    pub fn zone_name(&self) -> Option<&str> {
        match self.zone_prefix() {
            Some(("Local", _)) => None,
            Some(("", _)) => Some("UTC"),
            Some((zone, _)) => Some(zone),
            None => self.time_zone.as_deref(),
        }
    }

    pub fn slots(&self, default_zone: &Zone) -> Result<Slots, Hold> {
        let zone = match self.zone_name() {
            Some(name) => name.parse().map_err(|_| Hold::UnknownZone(name.into()))?,
            None => default_zone.clone(),
        };
        let text = self.zone_prefix().map_or(self.schedule.as_str(), |(_, rest)| rest);
        let schedule = Schedule::parse(text).map_err(|cause| Hold::Unparseable {
            schedule: self.schedule.clone(),
            cause,
        })?;
        Ok(Slots::new(schedule, zone))
    }
}
