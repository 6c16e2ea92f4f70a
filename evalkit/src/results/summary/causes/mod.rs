//! Why a trial failed, and which of those causes no gate allows.
//!
//! A gate relaxes only what it names, so each cause of a failure needs a gate that the failure
//! counts against. Otherwise any number of cases could fail in that way, and the test would pass.
//!
//! | Cause | Covered by |
//! |---|---|
//! | A metric that fell short | A gate on it, or on the whole score |
//! | A fault, or whatever else no metric names | A gate on the whole score |
//! | A check of a single call | A gate on that check, or on `calls.score` |
//!
//! All this is decided from one trial alone, so a shard and `--settle` can be sure of it at once.

use super::confusion::Choice;
use super::measure::{CALLS, Measure, is_mistake, shown_as};
use super::tools::ToolRate;
use crate::results::record::{Bound, Gate, TestRecord, TrialRecord};
use crate::score::{CallScore, Cause, Route};

/// The name of the gate that covers every cause of a trial's own failure.
pub(super) const PASS: &str = "pass";

const CALL_SCORE: &str = "calls.score";

/// The checks of a call whose failure is reason enough for its tool to fail.
const CHECKS_BEFORE_SUCCESS: [&str; 3] = ["known", "valid", "grounded"];

/// Whether no trial of the test could have a failure that its gates do not cover.
pub(crate) fn covers_every_cause(test: &TestRecord) -> bool {
    let covers_calls = !test.score_each_call || is_gated(CALL_SCORE, &test.gates);
    covers_calls && (test.gates.is_empty() || test.gates.iter().any(is_on_the_whole))
}

/// The metrics that would need a gate for the trial's failure to be allowed.
pub(super) fn uncovered<T>(trial: &TrialRecord<T>, gates: &[Gate]) -> Vec<String> {
    let mut metrics = Vec::new();
    if !trial.passed() && !gates.iter().any(is_on_the_whole) {
        let causes = causes(trial, gates);
        if causes.contains(&Cause::Unnamed) {
            metrics.push(PASS.to_owned());
        } else {
            metrics.extend(causes.iter().filter_map(|cause| match cause {
                Cause::Metric(name) if !is_covered(name, trial, gates) => {
                    Some(shown_as(name).into())
                }
                Cause::Only { only } if !counts_against_a_gate(only, trial, gates) => {
                    Some(shown_as(only).into())
                }
                _ => None,
            }));
        }
    }
    if is_scored(trial) && !is_gated(CALL_SCORE, gates) {
        let checks = trial.call_scores.iter().flatten().flat_map(failed_checks);
        metrics.extend(checks.filter(|check| !is_gated(check, gates)));
    }
    metrics
}

fn is_on_the_whole(gate: &Gate) -> bool {
    matches!(
        Measure::of(&gate.metric),
        Measure::Score | Measure::Pass | Measure::PassAtK(_) | Measure::PassAllK(_)
    )
}

fn is_gated(metric: &str, gates: &[Gate]) -> bool {
    gates.iter().any(|gate| gate.metric == metric && gate.bound == Bound::AtLeast)
}

/// Whether the model that was asked got a score, and so has metrics of its own.
fn is_scored<T>(trial: &TrialRecord<T>) -> bool {
    trial.fault.is_none() && trial.planned_model() == trial.model
}

/// Why a trial failed. Unless its scorer said, any metric that is not at its best may be why.
fn causes<T>(trial: &TrialRecord<T>, gates: &[Gate]) -> Vec<Cause> {
    if !is_scored(trial) {
        return vec![Cause::Unnamed];
    }
    if !trial.causes.is_empty() {
        return trial.causes.clone();
    }
    let falls_short = |(name, value): &(&String, &f64)| {
        let wants_less = |gate: &Gate| gate.bound == Bound::AtMost && gate.metric == shown_as(name);
        if gates.iter().any(wants_less) {
            return **value != 0.0;
        }
        // A calibration's kinds of mistake only tell which way its `agreement` failed.
        **value != 1.0 && !is_mistake(name)
    };
    let short = trial.metrics.iter().filter(falls_short);
    let causes: Vec<_> = short.map(|(name, _)| Cause::Metric(name.clone())).collect();
    if causes.is_empty() { vec![Cause::Unnamed] } else { causes }
}

fn counts_against_a_gate<T>(metric: &str, trial: &TrialRecord<T>, gates: &[Gate]) -> bool {
    let is_worse = |gate: &Gate| {
        let best = f64::from(gate.bound == Bound::AtLeast);
        trial.metrics.get(metric).is_some_and(|value| *value != best)
    };
    gates.iter().any(|gate| gate.metric == shown_as(metric) && is_worse(gate))
}

/// Whether the trial's shortfall in `metric` counts against a gate on it, or on another view of it.
fn is_covered<T>(metric: &str, trial: &TrialRecord<T>, gates: &[Gate]) -> bool {
    let counts_against_a_gate_on = |name: &str| counts_against_a_gate(name, trial, gates);
    match metric {
        _ if counts_against_a_gate_on(metric) => true,
        "selection" => {
            let mut wrong = trial.routes.iter().filter(|route| is_wrong(route)).peekable();
            wrong.peek().is_some() && wrong.all(|route| is_allowed_by_its_tools(route, gates))
        }
        "agreement" => {
            is_gated("kappa", gates)
                || ["false_pass", "false_fail"].into_iter().any(counts_against_a_gate_on)
        }
        _ => false,
    }
}

fn is_wrong(route: &Route) -> bool {
    let (expected, called) = Choice::of(route);
    expected != called
}

/// Whether gates on single tools cover this wrong choice. Calling B in place of A is two mistakes:
/// missing A needs a gate on A's recall, and calling B needs a gate on B's precision.
fn is_allowed_by_its_tools(route: &Route, gates: &[Gate]) -> bool {
    let floors = gates.iter().filter(|gate| gate.bound == Bound::AtLeast);
    let rates = floors.filter_map(|gate| ToolRate::of(&gate.metric));
    let is_allowed = |choice: Choice, is_recall: bool| match choice {
        Choice::NoCall => true,
        Choice::Invented => false,
        Choice::Tool(tool) => (rates.clone())
            .any(|rate| rate.is_recall == is_recall && (rate.is_for_each() || rate.tool == tool)),
    };
    let (expected, called) = Choice::of(route);
    is_allowed(expected, true) && is_allowed(called, false)
}

/// The metrics, such as `calls.grounded`, that say why a call did not score 1.
fn failed_checks(call: &CallScore) -> Vec<String> {
    let failed = call.checks.iter().filter(|(_, value)| **value < 1.0);
    let mut failed: Vec<_> = failed.map(|(check, _)| check.as_str()).collect();
    if failed.iter().any(|check| CHECKS_BEFORE_SUCCESS.contains(check)) {
        failed.retain(|check| *check != "success");
    }
    if failed.is_empty() && call.score < 1.0 {
        return vec![CALL_SCORE.to_owned()];
    }
    failed.into_iter().map(|check| format!("{CALLS}{check}")).collect()
}

#[cfg(test)]
mod tests;
