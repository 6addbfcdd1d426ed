//! Refused pod creates, read from events for `explain`. A Job's status does not show them.

use std::sync::Arc;

use oarsman_core::cache::{Cache, Cached};
use oarsman_core::object::{Decoder, Meta, OwnerRef, Str, Time};
use serde::Deserialize;

/// An event, indexed as if the object that it is about were its controller.
pub struct Event {
    meta: Meta,
    reason: String,
    pub message: String,
    pub time: Option<Time>,
}

impl Cached for Event {
    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Raw {
            involved_object: Involved,
            reason: String,
            message: String,
            last_timestamp: Option<Time>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Involved {
            uid: Str,
        }

        let raw: Raw = serde_json::from_slice(json)?;
        let mut subject = OwnerRef::default();
        subject.uid = raw.involved_object.uid;
        let mut meta = decoder.meta(json)?;
        meta.controller = Some(subject.into());
        Ok(Self {
            meta,
            reason: raw.reason,
            message: raw.message,
            time: raw.last_timestamp,
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

pub fn last_refusal(events: &Cache<Event>, job: &Meta) -> Option<Arc<Event>> {
    let refusals = events
        .owned_by(&job.uid)
        .into_iter()
        .filter(|event| event.reason == "FailedCreate");
    refusals.max_by_key(|event| event.time)
}
