//! Checks on the evidence that tools returned and the rules that they applied.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::values::{differences, same_set, with_json};
use crate::score::{Finding, Score};
use crate::support::time::{epoch_ms, show_duration};
use crate::trace::Trace;

/// Exactly these records were returned, in any order, whatever they said.
pub fn evidence_ids(trace: &Trace, ids: impl IntoIterator<Item = impl AsRef<str>>) -> Score {
    same_set(trace.evidence().map(|evidence| evidence.id.as_str()), ids)
}

/// The record was returned, and each copy of it has the fields of `expected`.
pub fn evidence_content(trace: &Trace, id: &str, expected: impl Serialize) -> Score {
    with_json(expected, |expected| {
        let copies = trace.evidence().filter(|evidence| evidence.id == id);
        each(copies, &format!("`{id}` was not returned"), |evidence| {
            within(id, differences(&evidence.content, expected))
        })
    })
}

/// There is evidence, and none of it is undated or was older than `max_age` at the time `now`.
///
/// Pass a fixed time with fixed data, so that a replay gives the same result on any day.
pub fn evidence_fresh(trace: &Trace, now: impl Into<SystemTime>, max_age: Duration) -> Score {
    let now = epoch_ms(now.into());
    each(trace.evidence(), "no evidence was returned", |evidence| {
        let id = &evidence.id;
        let age = evidence.as_of_ms.map(|as_of| now.saturating_sub(as_of).max(0).unsigned_abs());
        match age.map(Duration::from_millis) {
            None => vec![format!("`{id}` has no date")],
            Some(age) if age > max_age => {
                vec![format!(
                    "`{id}` is {} old, and the limit is {}",
                    show_duration(age),
                    show_duration(max_age)
                )]
            }
            Some(_) => Vec::new(),
        }
    })
}

/// The rule was applied, each time with the fields of `inputs` and with this outcome. To leave
/// the inputs open, pass `json!({})`.
pub fn rule(trace: &Trace, name: &str, inputs: impl Serialize, outcome: impl Serialize) -> Score {
    with_json((inputs, outcome), |expected| {
        let (inputs, outcome) = (&expected[0], &expected[1]);
        let uses = trace.rules().filter(|rule| rule.name == name);
        each(uses, &format!("rule `{name}` was not applied"), |rule| {
            let mut problems = within(name, differences(&rule.outcome, outcome));
            if !inputs.as_object().is_some_and(|fields| fields.is_empty()) {
                problems.extend(within(
                    &format!("inputs of {name}"),
                    differences(&rule.inputs, inputs),
                ));
            }
            problems
        })
    })
}

/// Passes when there is at least one item, and none has a problem.
pub(super) fn each<T, F: Into<Finding>>(
    items: impl Iterator<Item = T>,
    when_none: &str,
    mut problems: impl FnMut(T) -> Vec<F>,
) -> Score {
    let mut items = items.peekable();
    if items.peek().is_none() {
        return Score::new(0.0).reason(when_none);
    }
    let mut findings: Vec<Finding> = Vec::new();
    for item in items {
        for problem in problems(item) {
            findings.push(problem.into());
        }
    }
    findings.dedup();
    Score::from_findings(findings)
}

pub(super) fn within(place: &str, findings: Vec<Finding>) -> Vec<Finding> {
    findings.into_iter().map(|finding| finding.within(place)).collect()
}
