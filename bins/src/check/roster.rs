//! Whose controller each kind is to have after the switch. Every kind must have exactly one.

use super::report::{Direction, Grade, Line};
use crate::kind::Kind;
use crate::rival::{Holder, Rival, Signs};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The oarsman that is about to start.
    Oarsman,
    /// One that runs already, with another choice of controllers.
    OtherOarsman,
    /// The same, or else a replica of the one that is being replaced: some oarsman runs the chosen kinds too.
    OtherOrReplacedOarsman,
    Upstream,
}

#[derive(Default)]
pub struct Roster(Vec<(Kind, Side)>);

impl Side {
    /// `chosen` are the kinds that `--controllers` names, and `replaced` the processes that run those now.
    pub fn of(signs: &Signs, chosen: &[Kind], replaced: &[String], direction: Direction) -> Self {
        if direction == Direction::BackToUpstream {
            return Self::Upstream;
        }
        if chosen.contains(&signs.kind) {
            return Self::Oarsman;
        }
        match &signs.holder {
            Some(Holder::Live(name)) if replaced.contains(name) || signs.both_are_on() => Self::Upstream,
            Some(Holder::Live(_)) if replaced.is_empty() => Self::OtherOarsman,
            Some(Holder::Live(_)) => Self::OtherOrReplacedOarsman,
            _ => Self::Upstream,
        }
    }

    /// Whether upstream's controller of `kind` is as this side needs it.
    pub fn judge(self, kind: Kind, rival: &Rival) -> Line {
        let plural = kind.resource().plural().to_owned();
        let subject = format!("upstream's {} controller", kind.name());
        match (rival, self) {
            (Rival::On(evidence), Self::Upstream) => Grade::Ok.line(format!("{subject} appears to be on: {evidence}")),
            (Rival::On(evidence), _) => Grade::Fail.line(format!(
                "{subject} appears to be on: {evidence}; {plural} would have two controllers"
            )),
            (Rival::Off(evidence), Self::Upstream) => Grade::Fail.line(format!(
                "{subject} appears to be off: {evidence}; {plural} would have no controller"
            )),
            (Rival::Off(evidence), Self::Oarsman) => Grade::Ok.line(format!("{subject} appears to be off: {evidence}")),
            (Rival::Off(evidence), Self::OtherOarsman) => Grade::Ok.line(format!(
                "{subject} appears to be off: {evidence}; the oarsman that runs {plural} now must keep running"
            )),
            (Rival::Off(evidence), Self::OtherOrReplacedOarsman) => Grade::Unsure.line(format!(
                "{subject} appears to be off: {evidence}; if the oarsman that runs {plural} now is the one that you \
                 are changing, they would have no controller"
            )),
            (Rival::Unknown, _) => Grade::Unsure.line(format!(
                "nothing shows whether {subject} is on: its flags cannot be read, and no probe has an answer; \
                 `oarsman run` asks through one, and stands down until it knows"
            )),
        }
    }
}

impl Roster {
    pub fn add(&mut self, kind: Kind, side: Side) {
        self.0.push((kind, side));
    }

    /// The kinds whose controller upstream must have on.
    pub fn of_upstream(&self) -> Vec<Kind> {
        let kept = self.0.iter().filter(|(_, side)| *side == Side::Upstream);
        kept.map(|(kind, _)| *kind).collect()
    }

    /// Those whose controller it must have off.
    pub fn of_oarsman(&self) -> Vec<Kind> {
        let taken = self.0.iter().filter(|(_, side)| *side != Side::Upstream);
        taken.map(|(kind, _)| *kind).collect()
    }
}
