//! `podFailurePolicy` and `successPolicy`.

use oarsman_core::pods::Pod;
use serde::Deserialize;

use crate::indexes::IndexSet;

#[derive(Debug, Deserialize)]
pub struct FailurePolicy {
    #[serde(default)]
    rules: Vec<FailureRule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Action {
    FailJob,
    FailIndex,
    Ignore,
    Count,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct FailureRule {
    action: Action,
    on_exit_codes: Option<ExitCodes>,
    on_pod_conditions: Option<Vec<ConditionPattern>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExitCodes {
    container_name: Option<String>,
    operator: Operator,
    values: Vec<i32>,
}

#[derive(Debug, Deserialize)]
enum Operator {
    In,
    NotIn,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Deserialize)]
struct ConditionPattern {
    r#type: String,
    status: String,
}

/// The first rule that a failed pod matches.
pub struct Match<'a> {
    pub action: Action,
    rule: usize,
    evidence: Evidence<'a>,
}

enum Evidence<'a> {
    Exit { container: &'a str, code: i32 },
    Condition(&'a str),
}

impl FailurePolicy {
    /// If the failed pod matches a `FailJob` rule, the message that says so.
    pub fn fails_job(&self, pod: &Pod) -> Option<String> {
        let found = self.judge(pod)?;
        (found.action == Action::FailJob).then(|| found.message(pod))
    }

    /// Whether the pod was disrupted, and an `Ignore` rule matches it. A crash that such a rule matches is no disruption.
    pub fn ignores_as_disrupted(&self, pod: &Pod) -> bool {
        pod.conditions.get("DisruptionTarget") == Some("True")
            && self.judge(pod).is_some_and(|found| found.action == Action::Ignore)
    }

    pub fn judge<'a>(&'a self, pod: &'a Pod) -> Option<Match<'a>> {
        let mut known = self
            .rules
            .iter()
            .enumerate()
            .filter(|(_, rule)| rule.action != Action::Unknown);
        known.find_map(|(position, rule)| {
            Some(Match {
                action: rule.action,
                rule: position,
                evidence: rule.evidence(pod)?,
            })
        })
    }
}

impl FailureRule {
    fn evidence<'a>(&'a self, pod: &'a Pod) -> Option<Evidence<'a>> {
        if let Some(codes) = &self.on_exit_codes {
            let (container, code) = pod
                .exits
                .iter()
                .find(|(container, code)| codes.matches(container, *code))?;
            return Some(Evidence::Exit { container, code: *code });
        }
        let mut patterns = self.on_pod_conditions.iter().flatten();
        patterns
            .find(|one| pod.conditions.get(&one.r#type) == Some(&one.status))
            .map(|one| Evidence::Condition(&one.r#type))
    }
}

impl ExitCodes {
    fn matches(&self, container: &str, code: i32) -> bool {
        self.container_name.as_ref().is_none_or(|name| name == container)
            && match self.operator {
                Operator::In => self.values.contains(&code),
                Operator::NotIn => !self.values.contains(&code),
                Operator::Unknown => false,
            }
    }
}

impl Match<'_> {
    pub fn message(&self, pod: &Pod) -> String {
        let pod = &pod.meta.key;
        let rule = format!("matching {:?} rule at index {}", self.action, self.rule);
        match self.evidence {
            Evidence::Exit { container, code } => {
                format!("Container {container} for pod {pod} failed with exit code {code} {rule}")
            }
            Evidence::Condition(kind) => format!("Pod {pod} has condition {kind} {rule}"),
        }
    }
}

#[derive(Debug, Deserialize)]
pub struct SuccessPolicy {
    #[serde(default)]
    rules: Vec<SuccessRule>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SuccessRule {
    succeeded_indexes: Option<String>,
    succeeded_count: Option<usize>,
}

impl SuccessPolicy {
    /// The position of the first rule that holds.
    pub fn met_by(&self, completed: &IndexSet, limit: u32) -> Option<usize> {
        let holds = |rule: &SuccessRule| match &rule.succeeded_indexes {
            None => rule.succeeded_count.is_some_and(|count| completed.len() >= count),
            Some(listed) => {
                let listed = IndexSet::parse(listed, limit);
                listed.len() > 0
                    && listed.overlap(completed) >= rule.succeeded_count.unwrap_or(usize::MAX).min(listed.len())
            }
        };
        if completed.len() == 0 {
            return None;
        }
        self.rules.iter().position(holds)
    }
}

#[cfg(test)]
mod tests {
    use oarsman_core::fixture;
    use oarsman_core::pods::Phase;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_known_rule_that_matches_decides() {
        let rule = |action, operator, name: Option<&str>| json!({"action": action, "onExitCodes": {"operator": operator, "values": [-1], "containerName": name}});
        let rules = [
            rule("Later", "In", None),
            rule("Count", "Near", None),
            rule("Ignore", "In", Some("side")),
            rule("FailJob", "NotIn", None),
        ];
        let policy = FailurePolicy::deserialize(json!({"rules": rules})).unwrap();
        for (container, code, action) in [
            ("side", -1, Some(Action::Ignore)),
            ("main", -1, None),
            ("main", 2, Some(Action::FailJob)),
        ] {
            let mut pod = fixture::pod("p", Phase::Failed);
            pod.exits = [(container.into(), code)].into();
            assert_eq!(policy.judge(&pod).map(|found| found.action), action);
        }
    }

    #[test]
    fn success_rules_count_only_listed_indexes_below_completions() {
        let rules = json!([{"succeededIndexes": "7-9"}, {"succeededIndexes": "0,2,3,8", "succeededCount": 2}, {"succeededCount": 3}]);
        let policy = SuccessPolicy::deserialize(json!({"rules": rules})).unwrap();
        for (completed, rule) in [("0,1", None), ("0,3", Some(1)), ("0,1,4", Some(2))] {
            assert_eq!(policy.met_by(&IndexSet::parse(completed, 5), 5), rule);
        }
    }
}
