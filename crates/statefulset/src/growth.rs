//! Growing claims to the size that an annotation asks for, and what is said of that.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use oarsman_core::controller::{Difference, Event, Sent, Upstream, Write};
use oarsman_core::object::{Condition, ConditionStatus, Conditions, Str, Time, name_some};
use oarsman_core::{ErrorClass, Request, ResourceType};
use serde_json::json;

use crate::claims::{Claim, ClaimTemplate, Claims, Size};
use crate::set::StatefulSet;
use crate::sharing::Namesakes;

pub const CLAIM_SIZE: &str = "oarsman/claim-size.<template>";
pub const CLAIMS_GROWN: &str = "ClaimsGrown";
/// The reason of that condition while a person must act.
pub const CANNOT_GROW: &str = "CannotGrow";
const STEM: &str = "oarsman/claim-size.";
/// Nothing that is watched tells that a class now allows expansion.
const RETRY: Duration = Duration::from_secs(60);
const DIFFERENCE: Difference = Difference::new("claim-size", "a claim is grown, as oarsman/claim-size asks");

#[derive(Default)]
pub struct Growth {
    /// By the name of a claim template.
    pub sizes: BTreeMap<String, Size>,
    pub warnings: Vec<Event>,
    pub raise: Vec<(Arc<Claim>, Size)>,
    pub wake_at: Option<Time>,
    states: Vec<(Arc<Claim>, State)>,
}

/// By a claim's UID.
#[derive(Default)]
pub struct Refusals(BTreeMap<Str, Refusal>);

struct Refusal {
    size: Size,
    cause: String,
    retry_at: Time,
}

enum State {
    Grown,
    AwaitsDriver,
    AwaitsRestart,
    /// With the cause.
    CannotGrow(String),
}

impl Growth {
    pub fn plan(set: &StatefulSet, claims: &Claims, namesakes: &Namesakes, refusals: &mut Refusals, now: Time) -> Self {
        let mut growth = Self::default();
        if set.meta.deleted.is_none() {
            growth.read_sizes(set);
        }
        let mut earlier = std::mem::take(&mut refusals.0);
        for template in &set.spec.volume_claim_templates {
            let Some(size) = growth.sizes.get(template.volume()).cloned() else {
                continue;
            };
            for claim in own_claims(set, template, claims, namesakes) {
                let refusal = earlier.remove(&claim.meta.uid).filter(|refusal| refusal.size == size);
                let state = growth.tend(claim, &size, refusal.as_ref(), now);
                growth.states.push((claim.clone(), state));
                refusals
                    .0
                    .extend(refusal.map(|refusal| (claim.meta.uid.clone(), refusal)));
            }
        }
        growth
    }

    fn read_sizes(&mut self, set: &StatefulSet) {
        for (name, _) in set.annotations.iter() {
            let Some(volume) = name.strip_prefix(STEM) else {
                continue;
            };
            let is_known = set.spec.volume_claim_templates.iter().any(|one| one.volume() == volume);
            let parse = if is_known { Size::parse } else { no_such_template };
            let size = set.option(name, parse, &mut self.warnings);
            self.sizes.extend(size.map(|size| (volume.into(), size)));
        }
    }

    fn tend(&mut self, claim: &Arc<Claim>, size: &Size, refusal: Option<&Refusal>, now: Time) -> State {
        let volume = &claim.volume;
        if volume.requested >= size.bytes {
            return match &volume.error {
                _ if !volume.is_bound || volume.capacity >= size.bytes => State::Grown,
                Some(error) => State::CannotGrow(error.clone()),
                None if volume.awaits_restart => State::AwaitsRestart,
                None => State::AwaitsDriver,
            };
        }
        if !volume.is_bound {
            return State::CannotGrow("it is not bound".into());
        }
        match refusal {
            Some(refusal) if now < refusal.retry_at => {
                self.wake_at = self.wake_at.into_iter().chain([refusal.retry_at]).min();
            }
            _ => self.raise.push((claim.clone(), size.clone())),
        }
        refusal.map_or(State::AwaitsDriver, |refusal| State::CannotGrow(refusal.cause.clone()))
    }

    /// They cannot be taken back, and the version keeps them from lowering a size that someone else has raised.
    pub fn writes(&self) -> impl Iterator<Item = Write> {
        self.raise.iter().map(|(claim, size)| {
            let meta = &claim.meta;
            let spec = json!({"resources": {"requests": {"storage": size.text}}});
            let patch = json!({"metadata": {"resourceVersion": meta.version.to_string()}, "spec": spec});
            let request = Request::merge_patch(&ResourceType::PERSISTENT_VOLUME_CLAIM, &meta.key, &patch);
            let message = format!("Raised claim {} to {}", meta.name(), size.text);
            Write::change(meta, request)
                .confirmed_with_status()
                .assists()
                .called("grow")
                .logged_as("began to grow")
                .because(format!("to {}", size.text))
                .on_success(Event::normal("GrowingClaim", message))
                .upstream(Upstream::MayNot(&DIFFERENCE))
        })
    }

    /// Takes in the refusals of [`writes`](Self::writes), so that they fail no sync. Says whether there was any.
    pub fn fold(&self, sent: &mut [Sent], refusals: &mut Refusals, now: Time) -> bool {
        let mut is_refused = false;
        for one in sent {
            let mut raised = self.raise.iter();
            let is_it = |claim: &Claim| one.write.object().is_some_and(|object| object.uid == claim.meta.uid);
            if let Some((claim, size)) = raised.find(|(claim, _)| one.error.is_some() && is_it(claim))
                && let Some(error) = one
                    .error
                    .take_if(|error| matches!(error.class(), ErrorClass::Refused | ErrorClass::Quota))
            {
                let refusal = Refusal {
                    size: size.clone(),
                    cause: error.to_string(),
                    retry_at: now + RETRY,
                };
                refusals.0.insert(claim.meta.uid.clone(), refusal);
                is_refused = true;
            }
        }
        is_refused
    }

    pub fn failures(&self) -> impl Iterator<Item = Event> {
        self.states.iter().filter_map(|(claim, state)| {
            let State::CannotGrow(cause) = state else { return None };
            let message = format!("Claim {} cannot grow: {cause}", claim.meta.name());
            let warning = Event::warning_once("FailedGrowClaim", message);
            // Each claim that upstream makes is too small until it is bound.
            Some(if claim.volume.is_bound {
                warning.assists()
            } else {
                warning
            })
        })
    }

    pub fn set_condition(&self, conditions: &mut Conditions, now: Time) {
        if self.sizes.is_empty() {
            return conditions.remove(CLAIMS_GROWN);
        }
        let (mut grown, mut driver, mut restart, mut failed) = (0, Vec::new(), Vec::new(), Vec::new());
        for (claim, state) in &self.states {
            match state {
                State::Grown => grown += 1,
                State::AwaitsDriver => driver.push(claim.meta.name()),
                State::AwaitsRestart => restart.push(claim.meta.name()),
                State::CannotGrow(_) => failed.push(claim.meta.name()),
            }
        }
        let mut message = format!("Claims that have grown: {grown} of {}", self.states.len());
        let (mut status, mut reason) = (ConditionStatus::True, "AllGrown");
        for (names, its_reason, words) in [
            (driver, "WaitingForDriver", "waiting for the driver"),
            (
                restart,
                "FileSystemResizePending",
                "waiting for a pod to start or restart",
            ),
            (failed, CANNOT_GROW, "unable to grow"),
        ] {
            if !names.is_empty() {
                message += &format!("; {words}: {}", name_some("claim", names));
                (status, reason) = (ConditionStatus::False, its_reason);
            }
        }
        conditions.set(Condition::new(CLAIMS_GROWN, status, reason, &message, now));
    }
}

/// For `explain`: the claims that no annotation covers, and that are smaller than their template.
pub fn advice(set: &StatefulSet, claims: &Claims, namesakes: &Namesakes, growth: &Growth) -> Vec<String> {
    let templates = set.spec.volume_claim_templates.iter();
    let uncovered = templates.filter(|template| !growth.sizes.contains_key(template.volume()));
    let advise = |template: &ClaimTemplate| {
        let size = template.size()?;
        let own = own_claims(set, template, claims, namesakes);
        let small = own.iter().filter(|claim| claim.volume.requested < size.bytes);
        let names: Vec<_> = small.map(|claim| claim.meta.name()).collect();
        (!names.is_empty()).then(|| {
            let (claims, volume, size) = (name_some("claim", names), template.volume(), size.text);
            format!("The template asks for more than {claims}; to grow them, annotate the StatefulSet with {STEM}{volume}={size}")
        })
    };
    uncovered.filter_map(advise).collect()
}

/// By ordinal, whether or not that has a pod.
fn own_claims<'a>(
    set: &StatefulSet,
    template: &ClaimTemplate,
    claims: &'a Claims,
    namesakes: &Namesakes,
) -> Vec<&'a Arc<Claim>> {
    let mut own = claims.made_from(template, set.meta.name());
    own.retain(|claim| claim.meta.deleted.is_none() && !namesakes.may_want(set, claim));
    own
}

fn no_such_template(_: &str) -> Result<Size, String> {
    Err("no claim template has that name".into())
}
