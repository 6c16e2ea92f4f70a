//! Which gates make sense, and whether they hold.

use super::Plan;
use super::figures::GateResult;
use super::measure::{BUILT_IN, CALLS, Measure, RATE_SLACK, Sample, Unit};
use super::tools::ToolRate;
use super::trials::Trials;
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
    // Reports show `pass_at_k` and `pass_all_k` with the number of repeats, as in `pass@3` and
    // `pass^3`, so a gate may be written that way too.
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

/// `gates`, with one for each of the sample's tools in place of `recall.*` and `precision.*`. One
/// that finds no tool stays as it is, and is not measured.
pub(super) fn spelt_out(gates: &[Gate], sample: Sample) -> Vec<Gate> {
    let spell = |gate: &Gate| {
        let rate = sample.trials.tool_rate(&gate.metric).filter(|rate| rate.is_for_each())?;
        let tools = sample.trials.tools.each(rate, sample.members);
        let of_tool = |tool: &&str| Gate { metric: rate.name_for(tool), ..gate.clone() };
        (!tools.is_empty()).then(|| tools.iter().map(of_tool).collect())
    };
    gates.iter().flat_map(|gate| spell(gate).unwrap_or_else(|| vec![gate.clone()])).collect()
}

/// Whether the gate is on a mean in which each case counts once, which is all that can be settled.
pub(crate) fn can_settle(gate: &Gate) -> bool {
    Measure::of(&gate.metric).unit() == Unit::Rate
        && !gate.metric.starts_with(CALLS)
        && ToolRate::of(&gate.metric).is_none()
}

pub(super) fn judge_all(gates: &[Gate], sample: Sample, plan: &Plan) -> Vec<GateResult> {
    spelt_out(gates, sample).iter().map(|gate| judge(gate, sample, plan)).collect()
}

/// Whether the gate demands all or none, such as `pass >= 1`. No confidence interval ever clears such
/// a threshold, so the gate asks only that nothing failed.
pub(super) fn is_absolute(gate: &Gate) -> bool {
    match Measure::of(&gate.metric).unit() {
        Unit::Rate => gate.threshold == 0.0 || gate.threshold == 1.0,
        Unit::Coefficient => gate.threshold == 1.0,
        Unit::Milliseconds | Unit::Dollars => gate.threshold == 0.0,
    }
}

/// Whether `value` is on the right side of the gate's threshold.
pub(super) fn meets(gate: &Gate, value: f64) -> bool {
    // A mean of exactly the threshold must meet it, whatever was rounded on the way.
    let slack = match Measure::of(&gate.metric).unit() {
        _ if is_absolute(gate) => 0.0,
        Unit::Rate | Unit::Coefficient => RATE_SLACK,
        Unit::Milliseconds | Unit::Dollars => gate.threshold * 1e-7,
    };
    match gate.bound {
        Bound::AtLeast => value >= gate.threshold - slack,
        Bound::AtMost => value <= gate.threshold + slack,
    }
}

fn judge(gate: &Gate, sample: Sample, plan: &Plan) -> GateResult {
    let measure = Measure::of(&gate.metric);
    let unit = measure.unit();
    let estimate =
        sample.has(measure).then(|| sample.estimate(measure, Some(gate.bound))).flatten();
    let met = estimate.is_some_and(|estimate| meets(gate, estimate.value));
    // A replay gives the same figure each time, so its noise matters only to a strict gate.
    let unsettled = (plan.strict || !plan.is_a_replay)
        && !is_absolute(gate)
        && estimate.is_some_and(|estimate| meets(gate, estimate.low) != meets(gate, estimate.high));
    let more_cases = estimate.filter(|_| unsettled && unit == Unit::Rate).and_then(|estimate| {
        let needed = stats::cases_to_decide(estimate.value, gate.threshold)?;
        Some(needed.saturating_sub(sample.cases().count() as u64).max(1))
    });
    GateResult {
        gate: gate.clone(),
        unit,
        slice: None,
        estimate,
        met,
        unsettled,
        more_cases,
        passed: met && !(plan.strict && unsettled),
        is_open: false,
        closest: estimate.is_none().then(|| meant(&gate.metric, sample.trials)).flatten(),
    }
}

/// What was probably meant by `metric`, if nothing has that name.
fn meant(metric: &str, trials: &Trials) -> Option<String> {
    if let Some(rate) = trials.tool_rate(metric) {
        let tool = closest(rate.tool, trials.tools.names()).filter(|tool| *tool != rate.tool);
        return tool.map(|tool| rate.name_for(tool));
    }
    if !matches!(Measure::of(metric), Measure::Named(name) if !trials.metrics.contains_key(name)) {
        return None;
    }
    let of_tool = |tool| [format!("recall.{tool}"), format!("precision.{tool}")];
    let of_tools: Vec<_> = trials.tools.names().flat_map(of_tool).collect();
    let known = trials.metrics.keys().chain(&of_tools).map(String::as_str);
    closest(metric, known.chain(BUILT_IN.map(|(name, _)| name))).map(str::to_owned)
}
