//! What a ResourceQuota has left, and what a create that it refused was short of.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::api::{ApiError, ErrorClass};
use crate::cache::Cached;
use crate::object::{Decoder, Meta, parse_quantity};

/// Quantities are exact to a thousandth, and their differences as floats are not.
const ROUNDING: f64 = 1e-6;

/// What is left of each limit; negative infinity while its usage is unknown.
pub(super) type Room = BTreeMap<String, f64>;

pub(crate) struct Quota {
    pub(super) meta: Meta,
    pub(super) room: Room,
}

/// What a create asked of one quota.
#[derive(Debug, PartialEq)]
pub(super) struct Need {
    pub quota: String,
    /// Only the limits that it would have exceeded.
    amounts: Vec<(String, f64)>,
}

impl Need {
    /// Reads `exceeded quota: q, requested: pods=1,requests.cpu=500m, used: …`, or
    /// `status unknown for quota: q, resources: pods`.
    pub fn of(refusal: &ApiError) -> Option<Self> {
        if refusal.class() != ErrorClass::Quota {
            return None;
        }
        let (_, rest) = refusal.status()?.message.rsplit_once(" quota: ")?;
        let mut parts = rest.split(", ");
        let quota = parts.next()?.to_owned();
        let (_, list) = parts.next()?.split_once(": ")?;
        let mut amounts = Vec::new();
        for entry in list.split(',') {
            let (name, amount) = entry.split_once('=').unwrap_or((entry, "0"));
            amounts.push((name.to_owned(), parse_quantity(amount)?));
        }
        Some(Self { quota, amounts })
    }

    pub fn fits(&self, room: &Room) -> bool {
        let fits = |(name, amount): &(String, f64)| room.get(name).is_none_or(|left| *amount <= left + ROUNDING);
        self.amounts.iter().all(fits)
    }

    pub fn take_from(&self, room: &mut Room) {
        for (name, amount) in &self.amounts {
            if let Some(left) = room.get_mut(name) {
                *left -= amount;
            }
        }
    }
}

impl Cached for Quota {
    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Raw {
            status: Status,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            hard: BTreeMap<String, String>,
            used: BTreeMap<String, String>,
        }
        let Raw {
            status: Status { hard, used },
        } = serde_json::from_slice(json)?;
        let room = hard.into_iter().map(|(name, limit)| {
            let left = used
                .get(&name)
                .and_then(|used| Some(parse_quantity(&limit)? - parse_quantity(used)?));
            (name, left.unwrap_or(f64::NEG_INFINITY))
        });
        Ok(Self {
            meta: Meta::decode(json, decoder)?,
            room: room.collect(),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
