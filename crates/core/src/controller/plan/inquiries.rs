//! An owner's troubles from sync to sync. Only one that has lasted is looked into, so an ordinary sync makes no request.

use std::time::Duration;

use super::evidence::Evidence;
use crate::api::Client;
use crate::controller::runtime::trouble::{Lead, StuckReason, Trouble};
use crate::object::{Meta, Time};

const PATIENCE: Duration = Duration::from_secs(45);
/// After this long, a sync that comes anyway reads the events again.
const EVIDENCE_LIFETIME: Duration = Duration::from_secs(120);

/// The leads of the last sync's troubles.
#[derive(Default)]
pub(crate) struct Inquiries(Vec<Inquiry>);

struct Inquiry {
    lead: Lead,
    read_at: Time,
    evidence: Option<Evidence>,
}

#[derive(Default)]
pub(crate) struct Diagnosis {
    pub stuck: Option<StuckReason>,
    /// For an event.
    pub cause: Option<String>,
    /// When it may differ, with no change to any object.
    pub wake_at: Option<Time>,
}

/// Drops what is not worth telling, puts the deepest cause first, and joins the pods that were looked into one by one.
pub(crate) fn rank(troubles: &mut Vec<Trouble>, now: Time) {
    troubles.retain(|trouble| trouble.is_worth_telling(now));
    troubles.sort_by_key(|trouble| (!trouble.is_stuck(now), trouble.reason));
    troubles.dedup_by(|later, first| {
        let is_silent = |trouble: &Trouble| trouble.lead.is_some() && trouble.reason != StuckReason::CrashLoop;
        let is_same = later.reason == first.reason && later.is_stuck(now) == first.is_stuck(now);
        let joins = is_same && is_silent(later) && is_silent(first) && !first.pods.is_empty();
        if joins {
            first.pods.append(&mut later.pods);
        }
        joins
    });
}

impl Inquiries {
    pub async fn diagnose(
        &mut self,
        mut troubles: Vec<Trouble>,
        client: &Client,
        owner: &Meta,
        now: Time,
    ) -> Diagnosis {
        let mut earlier = std::mem::take(&mut self.0);
        for trouble in &mut troubles {
            let Some(lead) = trouble.lead.clone() else { continue };
            let mut inquiry = match earlier.iter().position(|inquiry| inquiry.lead == lead) {
                Some(position) => earlier.swap_remove(position),
                None => Inquiry {
                    lead,
                    read_at: now + PATIENCE,
                    evidence: None,
                },
            };
            if inquiry.read_at <= now {
                inquiry.evidence = Some(Evidence::read(client, owner, &inquiry.lead).await);
                inquiry.read_at = now + EVIDENCE_LIFETIME;
            }
            if let Some(evidence) = &inquiry.evidence {
                *trouble = evidence.refine(trouble, owner, now);
            }
            self.0.push(inquiry);
        }
        let unread = self.0.iter().filter(|inquiry| inquiry.evidence.is_none());
        let times = unread.map(|inquiry| inquiry.read_at);
        let times = times.chain(troubles.iter().filter_map(|trouble| trouble.stuck_from));
        let wake_at = times.filter(|time| *time > now).min();
        rank(&mut troubles, now);
        let first = troubles.first();
        Diagnosis {
            stuck: first.filter(|first| first.is_stuck(now)).map(|first| first.reason),
            cause: first.map(Trouble::to_string),
            wake_at,
        }
    }
}
