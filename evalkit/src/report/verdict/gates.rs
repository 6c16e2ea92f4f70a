//! A gate's result in words.

use crate::report::text::{self, Tone, condition, dollars, duration, percent, plural, rate, sign};
use crate::results::record::{Bound, Gate};
use crate::results::summary::{GateResult, ModelSummary, ToolRate, Unit};
use crate::stats::Estimate;
use crate::support::Problem;

/// Said of a gate or a model when `--settle` stopped for the failure of another.
pub(crate) const NOT_SETTLED: &str = "not settled";

/// `gate failed: arguments 83.3% (n = 24, 95% interval 64.1-93.3%) is below 90%`, and how sure that is.
pub(crate) fn gate(result: &GateResult) -> String {
    let GateResult { gate, unit, slice, .. } = result;
    let limit = threshold(gate.threshold, *unit);
    let place =
        slice.as_ref().map_or_else(String::new, |(field, value)| format!(" for {field} = {value}"));
    let Some(estimate) = &result.estimate else {
        let what = format!("gate failed{place}: {} was not measured", gate.metric);
        return Problem::new(what).hint(unmeasured(result)).to_string();
    };
    let relation = match (gate.bound, result.met) {
        (Bound::AtLeast, true) => "is at least",
        (Bound::AtLeast, false) => "is below",
        (Bound::AtMost, true) => "is at most",
        (Bound::AtMost, false) => "is above",
    };
    let outcome = if result.passed { "met" } else { "failed" };
    let figure = figure(estimate, *unit);
    let doubt = doubt(result).map_or_else(String::new, |doubt| format!("\n  {doubt}"));
    format!("gate {outcome}{place}: {} {figure} {relation} {limit}{doubt}", gate.metric)
}

/// `within noise of 90%; about 54 more cases would decide it`, if the result is.
fn doubt(result: &GateResult) -> Option<String> {
    let limit = threshold(result.gate.threshold, result.unit);
    let strict = if result.met && !result.passed { ", which --strict-gates refuses" } else { "" };
    let remedy = match result.more_cases {
        Some(cases) => format!("about {} would decide it", plural(cases, "more case")),
        None => "more cases would decide it".to_owned(),
    };
    result.unsettled.then(|| format!("within noise of {limit}{strict}; {remedy}"))
}

/// The [`doubt`] about a gate that passed, after its metric's name.
pub(crate) fn narrow_pass(result: &GateResult) -> Option<String> {
    let doubt = doubt(result).filter(|_| result.passed)?;
    Some(format!("{}: {doubt}", result.gate.metric))
}

fn unmeasured(result: &GateResult) -> String {
    let metric = &result.gate.metric;
    if let Some(rate) = ToolRate::of(metric).filter(|_| result.closest.is_none()) {
        let verb = if rate.is_recall { "expected" } else { "called" };
        let tool =
            if rate.is_for_each() { "a tool".to_owned() } else { format!("`{}`", rate.tool) };
        let slices = result.slice.as_ref().map_or("", |_| "; `overall(..)` leaves out the slices");
        return format!("no trial that was scored {verb} {tool}{slices}");
    }
    match (result.unit, &result.closest) {
        (_, Some(closest)) => format!("did you mean `{closest}`?"),
        (Unit::Dollars, _) => "the cost is unknown; give the model a price in evalkit.toml".into(),
        (Unit::Milliseconds, _) => {
            "no trial has a time; to record times, add `--model PROVIDER:NAME --rerecord`".into()
        }
        (Unit::Coefficient, _) => "it needs a calibration with both passes and fails".into(),
        _ if metric.starts_with("pass@") || metric.starts_with("pass^") => {
            "it needs at least that many repeats".into()
        }
        _ if result.slice.is_some() => {
            format!(
                "add a case to this slice that measures it; if none can, `overall({})` judges it \
                 on the whole test alone",
                condition(&result.gate)
            )
        }
        _ if metric.starts_with("calls.") => {
            "it needs `score_each_call`, and calls to evaluate".into()
        }
        _ => "no trial has this metric; check its name, or add a case that measures it".into(),
    }
}

/// A value in its unit: `83.3%`, `0.62`, `850 ms`, `$0.002`.
pub(crate) fn value(value: f64, unit: Unit) -> String {
    match unit {
        _ if value.is_infinite() => "unbounded".to_owned(),
        Unit::Rate => percent(value),
        Unit::Coefficient => format!("{value:.2}"),
        Unit::Milliseconds => duration(value),
        Unit::Dollars => dollars(Some(value)),
    }
}

/// An estimate's interval in its unit.
pub(crate) fn range(estimate: &Estimate, unit: Unit) -> String {
    match unit {
        Unit::Rate => text::interval(estimate),
        _ => format!("{} to {}", value(estimate.low, unit), value(estimate.high, unit)),
    }
}

fn figure(estimate: &Estimate, unit: Unit) -> String {
    let each = if unit == Unit::Dollars { " a trial" } else { "" };
    match unit {
        Unit::Rate => rate(estimate),
        _ => format!(
            "{}{each} (n = {}, 95% interval {})",
            value(estimate.value, unit),
            estimate.n,
            range(estimate, unit)
        ),
    }
}

/// A gate's threshold as it was written: `90%`, not `90.0%`.
pub(crate) fn threshold(threshold: f64, unit: Unit) -> String {
    match unit {
        Unit::Rate => format!("{}%", (threshold * 1e8).round() / 1e6),
        Unit::Coefficient => threshold.to_string(),
        Unit::Milliseconds => format!("{threshold} ms"),
        Unit::Dollars => format!("${threshold}"),
    }
}

/// `>= 90% ok`, for the whole test and all its slices together.
pub(crate) fn gate_outcome(metric: &str, model: &ModelSummary) -> Option<(String, Tone)> {
    outcome_of(model, &|gate| gate.metric == metric)
}

/// The same for one gate, where a metric may have two.
pub(crate) fn one_gate_outcome(gate: &Gate, model: &ModelSummary) -> (String, Tone) {
    outcome_of(model, &|other| other == gate).unwrap_or_default()
}

fn outcome_of(model: &ModelSummary, is_meant: &dyn Fn(&Gate) -> bool) -> Option<(String, Tone)> {
    let results = || model.gates.iter().filter(|result| is_meant(&result.gate));
    let whole = results().filter(|result| result.slice.is_none());
    let limits: Vec<_> = whole
        .clone()
        .map(|result| {
            format!("{} {}", sign(result.gate.bound), threshold(result.gate.threshold, result.unit))
        })
        .collect();
    let (outcome, tone) =
        match (whole.clone().all(|result| result.passed), results().all(|result| result.passed)) {
            _ if limits.is_empty() => return None,
            (true, true) if results().any(|result| result.is_open) => (NOT_SETTLED, Tone::Warning),
            (true, true) => ("ok", Tone::Good),
            (true, false) => ("FAILED in a slice", Tone::Bad),
            (false, _) => ("FAILED", Tone::Bad),
        };
    Some((format!("{} {outcome}", limits.join(", ")), tone))
}
