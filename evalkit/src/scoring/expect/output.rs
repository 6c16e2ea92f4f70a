//! What a row expects of the fields of the agent's JSON response.

use serde_json::Value;

use super::matcher::Rule;
use super::{Expect, Matcher, Node, explain, json, wording};
use crate::score::{Finding, Score};
use crate::support::Problem;

const METRIC: &str = "output";

impl Expect {
    /// Reads a row's `expected_output`. Fields that it does not list are free, as a call's
    /// arguments are.
    pub(crate) fn of_output(written: &Value) -> Result<Self, Problem> {
        let matcher = match json::matcher(written)? {
            Matcher(Rule::Object { fields, .. }) => Matcher(Rule::Object { fields, exact: false }),
            other => other,
        };
        matcher.verify().map(|()| Self(Node::Output(matcher)))
    }
}

/// Adds the response's part to a score. `output` gives the response, if it is JSON.
pub(super) fn add_to(
    score: Score,
    expected: &[Expect],
    output: impl FnOnce() -> Option<Value>,
) -> Score {
    let demand = expected.iter().find_map(|expect| match &expect.0 {
        Node::Output(matcher) => Some(matcher),
        _ => None,
    });
    let Some(demand) = demand else { return score };
    wording::note_scored();
    let mut findings: Vec<Finding> = Vec::new();
    match output() {
        Some(output) => explain::diff(METRIC, demand, Some(&output), &mut findings),
        None => findings.push("the output cannot be checked: the agent gave no JSON".into()),
    }
    score.and(METRIC, Score::from_findings(findings))
}
