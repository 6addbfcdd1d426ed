//! What events and claims add to a [`Trouble`]. Pods do not record why a volume is not mounted, or that a probe fails.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use crate::api::Client;
use crate::cache::{Cache, Cached};
use crate::controller::runtime::environment::{Environment, Purpose};
use crate::controller::runtime::permission::Permission;
use crate::controller::runtime::trouble::{Lead, StuckReason, Trouble};
use crate::events::StoredEvent;
use crate::object::{Decoder, Labels, Meta, ResourceType, Str, Time};

/// A failing sync is retried within 1,000 s, so an older event than this is of a failure that has ended.
pub(super) const LONGEST_RETRY: Duration = Duration::from_secs(1200);
const CLAIM: &ResourceType = &ResourceType::PERSISTENT_VOLUME_CLAIM;

pub(crate) struct Evidence {
    pub events: Cache<StoredEvent>,
    claims: Cache<ClaimPhase>,
}

struct ClaimPhase {
    meta: Meta,
    is_bound: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawClaim {
    status: RawStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawStatus {
    phase: String,
}

impl Evidence {
    /// What it takes to [`read`](Self::read).
    pub fn permissions() -> [Permission; 2] {
        let loss = "a stuck workload's event and metric can miss its cause";
        [
            Permission::on(ResourceType::EVENT, &["list"]).or_else(loss),
            Permission::on(CLAIM.clone(), &["get"]).or_else(loss),
        ]
    }

    /// For `explain`, which lists all there is.
    pub fn listed(env: &mut Environment) -> Self {
        Self {
            events: env.cache_for_explain(&ResourceType::EVENT),
            claims: env.common.cache_for(Purpose::Advising, CLAIM),
        }
    }

    /// For a running controller, which asks only about one lead. What cannot be read is left out.
    pub async fn read(client: &Client, owner: &Meta, lead: &Lead) -> Self {
        let evidence = Self {
            events: Cache::new(ResourceType::EVENT),
            claims: Cache::new(CLAIM.clone()),
        };
        let subjects = match lead {
            Lead::Creates(_) => vec![owner.uid.clone()],
            Lead::Pod(uid) => vec![uid.clone()],
            Lead::Claims(claims) => {
                for (_, name) in claims.iter() {
                    let _ = evidence.claims.read_one(client, &owner.key.sibling(name)).await;
                }
                let unbound = evidence.unbound(owner, claims);
                unbound.iter().map(|claim| claim.meta.uid.clone()).collect()
            }
        };
        for uid in subjects {
            let about = format!("involvedObject.uid={uid}");
            let _ = evidence.events.read_some(client, owner.key.namespace(), about).await;
        }
        evidence
    }

    /// The same trouble, as far as it is understood now.
    pub fn refine(&self, trouble: &Trouble, owner: &Meta, now: Time) -> Trouble {
        let found = match &trouble.lead {
            Some(Lead::Pod(uid)) if trouble.reason == StuckReason::CrashLoop => self.killing_probe(trouble, uid),
            Some(Lead::Pod(uid)) => self.pod_warning(trouble, uid, owner),
            Some(Lead::Claims(claims)) => self.unbound_claim(trouble, claims, owner),
            Some(Lead::Creates(room)) => self.refused_create(owner, now).map(|found| found.given(*room)),
            None => None,
        };
        let Some(found) = found else { return trouble.clone() };
        Trouble {
            pods: trouble.pods.clone(),
            lead: trouble.lead.clone(),
            ..found
        }
    }

    fn killing_probe(&self, trouble: &Trouble, uid: &Str) -> Option<Trouble> {
        self.latest(uid, |event| {
            event.reason == "Killing" && event.message.contains(" probe")
        })?;
        let can_kill = |event: &StoredEvent| event.reason == "Unhealthy" && !event.message.starts_with("Readiness");
        let failure = self.latest(uid, can_kill)?;
        Some(Trouble {
            message: format!("{}; {}", trouble.message, failure.message.trim()),
            ..trouble.clone()
        })
    }

    /// A Warning that a later event follows is of a step that the pod has got past.
    fn pod_warning(&self, trouble: &Trouble, uid: &Str, owner: &Meta) -> Option<Trouble> {
        let event = self.latest(uid, |_| true).filter(|event| event.is_warning)?;
        let pod = format!("{} -n {}", trouble.pods.first()?, owner.key.namespace());
        let found = match &*event.reason {
            "FailedScheduling" => return None,
            "FailedMount" | "FailedAttachVolume" | "FailedMapVolume" => {
                return Some(Trouble::new(StuckReason::FailedMount, &event.message));
            }
            "Unhealthy" => {
                Trouble::new(StuckReason::ProbeFailing, event.message.trim()).mended_by(format!("kubectl logs {pod}"))
            }
            reason => Trouble::new(StuckReason::NotReady, format!("{reason}: {}", event.message)),
        };
        Some(Trouble {
            stuck_from: trouble.stuck_from,
            // A startup probe is there to fail for a while.
            is_reported: !event.message.starts_with("Startup probe"),
            ..found
        })
    }

    /// A claim that only waits for its pod to get a node is not the cause.
    fn unbound_claim(&self, trouble: &Trouble, claims: &Labels, owner: &Meta) -> Option<Trouble> {
        let is_blamed = trouble.message.contains("PersistentVolumeClaim");
        self.unbound(owner, claims).iter().find_map(|claim| {
            let Meta { key, uid, .. } = &claim.meta;
            let warning = self.latest(uid, |event| event.is_warning);
            if warning.is_none() && !is_blamed {
                return None;
            }
            let mut message = format!("claim {} is not bound", key.name());
            if let Some(event) = warning.or_else(|| self.latest(uid, |_| true)) {
                message += &format!(": {}", event.message);
            }
            let command = if message.contains("storageclass") {
                "kubectl get storageclass".into()
            } else {
                format!("kubectl describe pvc {} -n {}", key.name(), key.namespace())
            };
            Some(Trouble::new(StuckReason::UnboundClaim, message).mended_by(command))
        })
    }

    fn refused_create(&self, owner: &Meta, now: Time) -> Option<Trouble> {
        let is_about_creates = |event: &StoredEvent| ["FailedCreate", "SuccessfulCreate"].contains(&&*event.reason);
        let event = self.latest(&owner.uid, is_about_creates)?;
        let stands = event.is_warning && event.time >= Some(now - LONGEST_RETRY);
        stands.then(|| Trouble::refusal(&event.message, owner.key.namespace()))
    }

    fn unbound(&self, owner: &Meta, claims: &Labels) -> Vec<Arc<ClaimPhase>> {
        let found = claims
            .iter()
            .filter_map(|(_, name)| self.claims.get(&owner.key.sibling(name)));
        found.filter(|claim| !claim.is_bound).collect()
    }

    fn latest(&self, subject: &Str, counts: impl Fn(&StoredEvent) -> bool) -> Option<Arc<StoredEvent>> {
        let events = self.events.owned_by(subject).into_iter().filter(|event| counts(event));
        events.max_by_key(|event| (event.time, event.meta.version))
    }
}

impl Cached for ClaimPhase {
    fn decode(json: &[u8], decoder: &mut Decoder) -> Result<Self, serde_json::Error> {
        let raw: RawClaim = serde_json::from_slice(json)?;
        Ok(Self {
            meta: decoder.meta(json)?,
            is_bound: raw.status.phase == "Bound",
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
