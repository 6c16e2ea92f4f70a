//! Which gates make sense, and whether they hold.

use super::figures::GateResult;
use super::measure::{BUILT_IN, Measure, Sample, Unit};
use crate::results::record::{Bound, Gate, TestRecord};
use crate::stats;
use crate::support::Problem;
use crate::support::text::closest;

/// Refuses a gate that could not mean what its author intends.
pub(crate) fn check_gate(gate: &Gate) -> Result<(), Problem> {
    let Gate { metric, bound, threshold, .. } = gate;
    let sign = if *bound == Bound::AtLeast { ">=" } else { "<=" };
    let refuse = |what: &str, hint: String| {
        Err(Problem::new(format!("the gate `{metric} {sign} {threshold}` {what}")).hint(hint))
    };
    if ["latency", "latency_ms", "p50", "p95"].contains(&&**metric) && *threshold > 1.0 {
        let hint = "gate `latency_p50` or `latency_p95`, in milliseconds";
        return refuse("names no percentile of the latency", hint.into());
    }
    match Measure::of(metric).unit() {
        Unit::Rate if !(0.0..=1.0).contains(threshold) => {
            let hint = match threshold {
                1.0..=100.0 => {
                    format!("for {threshold}%, write {}", (threshold * 1e6).round() / 1e8)
                }
                _ => "only `latency_p50`, `latency_p95` and `cost` can be above 1".into(),
            };
            refuse("is on a rate, which is from 0 to 1", hint)
        }
        Unit::Coefficient if *bound == Bound::AtMost || !(-1.0..=1.0).contains(threshold) => {
            refuse("needs a least value from -1 to 1", "write it as `kappa >= 0.6`".into())
        }
        Unit::Milliseconds | Unit::Dollars if *bound == Bound::AtLeast => {
            refuse("asks for a slower or dearer model", format!("write `{metric} <= {threshold}`"))
        }
        Unit::Milliseconds | Unit::Dollars if !(0.0..f64::INFINITY).contains(threshold) => {
            let hint = "a latency is in milliseconds, and a cost in US dollars a trial";
            refuse("needs a limit of 0 or more", hint.into())
        }
        _ => Ok(()),
    }
}

/// The gates that apply to a test.
pub(super) fn gates_of(test: &TestRecord) -> Vec<Gate> {
    // Reports write these two with the number of repeats, so a gate may too.
    let canonical = |gate: &Gate| {
        let is_all = |k: &str| k == "k" || k.parse() == Ok(test.repeats);
        let metric = match gate.metric.split_at_checked("pass@".len()) {
            Some(("pass@", k)) if is_all(k) => "pass_at_k",
            Some(("pass^", k)) if is_all(k) => "pass_all_k",
            _ => &gate.metric,
        };
        Gate { metric: metric.to_owned(), ..gate.clone() }
    };
    if !test.gates.is_empty() {
        return test.gates.iter().map(canonical).collect();
    }
    vec![Gate { metric: "pass".into(), bound: Bound::AtLeast, threshold: 1.0, overall: true }]
}

pub(super) fn judge(gate: &Gate, sample: Sample, strict: bool) -> GateResult {
    let measure = Measure::of(&gate.metric);
    let unit = measure.unit();
    let estimate =
        sample.has(measure).then(|| sample.estimate(measure, Some(gate.bound))).flatten();
    // No interval ever clears "all" or "none", so such a gate asks only that nothing failed.
    let is_absolute = match unit {
        Unit::Rate => gate.threshold == 0.0 || gate.threshold == 1.0,
        Unit::Coefficient => gate.threshold == 1.0,
        Unit::Milliseconds | Unit::Dollars => gate.threshold == 0.0,
    };
    // A mean of exactly the threshold must meet it, whatever was rounded on the way.
    let slack = match unit {
        _ if is_absolute => 0.0,
        Unit::Rate | Unit::Coefficient => 1e-9,
        Unit::Milliseconds | Unit::Dollars => gate.threshold * 1e-7,
    };
    let meets = |value: f64| match gate.bound {
        Bound::AtLeast => value >= gate.threshold - slack,
        Bound::AtMost => value <= gate.threshold + slack,
    };
    let met = estimate.is_some_and(|estimate| meets(estimate.value));
    let unsettled = !is_absolute
        && estimate.is_some_and(|estimate| meets(estimate.low) != meets(estimate.high));
    let cases_to_settle =
        estimate.filter(|_| unsettled && unit == Unit::Rate).and_then(|estimate| {
            Some(
                stats::cases_to_settle(estimate.value, gate.threshold)?
                    .max(sample.cases().count() as u64 + 1),
            )
        });
    let is_unknown =
        matches!(measure, Measure::Named(name) if !sample.trials.metrics.contains_key(name));
    let known =
        sample.trials.metrics.keys().map(String::as_str).chain(BUILT_IN.map(|(name, _)| name));
    GateResult {
        gate: gate.clone(),
        unit,
        slice: None,
        estimate,
        met,
        unsettled,
        cases_to_settle,
        passed: met && !(strict && unsettled),
        closest: is_unknown.then(|| closest(&gate.metric, known)).flatten().map(str::to_owned),
    }
}
