//! The answer of `oarsman check`, as text and as JSON.

use oarsman_core::ResourceType;
use oarsman_core::controller::{Action, Explanations, Standing};
use oarsman_core::object::plural;
use serde::Serialize;
use serde_json::json;

use crate::kind::Kind;

/// Workloads whose changes the text shows before the rest are counted.
const CHANGES_SHOWN: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Ok,
    Note,
    Unsure,
    Fail,
}

#[derive(Debug, Serialize)]
pub struct Line {
    pub grade: Grade,
    pub message: String,
}

/// The direction of the switch that is checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    ToOarsman,
    BackToUpstream,
}

pub struct Report {
    pub direction: Direction,
    /// The lowest grade that makes it unsafe.
    pub failing: Grade,
    pub lines: Vec<Line>,
    /// How to set upstream's flag, if that is in doubt.
    pub advice: Option<String>,
    /// `None` if not all workloads could be planned, or when switching back.
    pub effect: Option<Effect>,
}

/// What the first sync of every workload would do.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Effect {
    pods_created: usize,
    pods_deleted: usize,
    workloads: Vec<Change>,
}

#[derive(Serialize)]
struct Change {
    kind: String,
    namespace: String,
    name: String,
    next: Vec<String>,
}

impl Grade {
    pub fn line(self, message: impl Into<String>) -> Line {
        Line {
            grade: self,
            message: message.into(),
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Note => "note",
            Self::Unsure => "unsure",
            Self::Fail => "FAIL",
        }
    }
}

impl Effect {
    pub fn add(&mut self, kind: Kind, workloads: &Explanations) {
        for (key, workload) in workloads {
            if workload.standing != Standing::Active {
                continue;
            }
            let forecast = &workload.forecast;
            self.pods_created += forecast.count(Action::Create, &ResourceType::POD) + forecast.later_creates;
            self.pods_deleted += forecast.count(Action::Delete, &ResourceType::POD) + forecast.later_deletes;
            if !workload.next.is_empty() {
                self.workloads.push(Change {
                    kind: kind.resource().kind().into(),
                    namespace: key.namespace().into(),
                    name: key.name().into(),
                    next: workload.next.clone(),
                });
            }
        }
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for Change {
            kind,
            namespace,
            name,
            next,
        } in self.workloads.iter().take(CHANGES_SHOWN)
        {
            lines.push(format!("{kind} {namespace}/{name}: would {}", next.join("; ")));
        }
        if self.workloads.len() > CHANGES_SHOWN {
            lines.push(format!(
                "and {} more, which -o json lists",
                self.workloads.len() - CHANGES_SHOWN
            ));
        }
        lines
    }
}

impl Report {
    pub fn is_safe(&self) -> bool {
        self.worst() < self.failing
    }

    pub fn text(&self) -> Vec<String> {
        let graded = |line: &Line| format!("{:<6} {}", line.grade.label(), line.message);
        let mut paragraphs = vec![self.lines.iter().map(graded).collect()];
        paragraphs.extend(self.advice.clone().map(|advice| vec![advice]));
        let mut conclusion = self.conclusion();
        if let Some(effect) = &self.effect {
            paragraphs.push(effect.lines());
            conclusion += &format!(
                " A switch now would create {}, delete {}.",
                plural(effect.pods_created, "pod"),
                effect.pods_deleted
            );
        }
        paragraphs.push(vec![conclusion]);
        paragraphs.retain(|paragraph: &Vec<String>| !paragraph.is_empty());
        paragraphs.join(&String::new())
    }

    pub fn json(&self) -> String {
        let answer = json!({
            "safe": self.is_safe(),
            "grade": self.worst(),
            "checks": self.lines,
            "advice": self.advice,
            "effect": self.effect,
        });
        format!("{answer:#}\n")
    }

    fn worst(&self) -> Grade {
        self.lines.iter().map(|line| line.grade).max().unwrap_or(Grade::Ok)
    }

    fn conclusion(&self) -> String {
        let step = match self.direction {
            Direction::ToOarsman => "start",
            Direction::BackToUpstream => "switch back",
        };
        match self.worst() {
            Grade::Fail => format!("Not safe to {step}."),
            Grade::Unsure if !self.is_safe() => format!("Not known to be safe to {step}."),
            Grade::Unsure => format!("Safe to {step}, if you know that all is well with what is marked unsure."),
            Grade::Ok | Grade::Note => format!("Safe to {step}."),
        }
    }
}
