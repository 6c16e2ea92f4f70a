//! The gates that one shard has lost for the whole run, whatever the other shards find.

use super::Plan;
use super::figures::{GateResult, Judging};
use super::gates::{can_settle, is_absolute, meets};
use super::measure::{Measure, Sample};
use super::tools::ToolRate;
use crate::results::record::{Bound, Gate};
use crate::stats;

/// The `results` that are already certain. In a shard, those are only the gates that fail whatever
/// the other shards find.
pub(super) fn certain(results: Vec<GateResult>, sample: Sample, plan: &Plan) -> Vec<GateResult> {
    if !matches!(plan.judging, Judging::Shard(_)) {
        return results;
    }
    let lost = results.into_iter().filter(|result| is_lost(result, sample, plan));
    lost.map(|result| GateResult { unsettled: false, ..result }).collect()
}

/// Whether the gate would fail even if each case of the other shards were perfect, and were in
/// the same slice as `sample`.
fn is_lost(result: &GateResult, sample: Sample, plan: &Plan) -> bool {
    let GateResult { gate, estimate: Some(estimate), met: false, .. } = result else {
        return false;
    };
    if is_absolute(gate) && !matches!(Measure::of(&gate.metric), Measure::Latency(_)) {
        return true;
    }
    let other_cases = plan.test.cases.saturating_sub(plan.cases);
    let mean_with = |others: u64, best: f64| {
        let (own, others) = (estimate.n as f64, others as f64);
        (estimate.value * own + best * others) / (own + others)
    };
    let at_best = match Measure::of(&gate.metric) {
        Measure::Latency(share) => {
            let mut latencies = vec![0.0; other_cases as usize * plan.repeats as usize];
            latencies.extend(sample.trials.latencies(sample.members.iter().copied(), true));
            stats::quantile(&latencies, share, 1).map(|quantile| quantile.value)
        }
        Measure::Cost => Some(mean_with(other_cases, 0.0)),
        _ if can_settle(gate) => {
            Some(mean_with(other_cases, f64::from(gate.bound == Bound::AtLeast)))
        }
        _ => most_right_calls_elsewhere(gate, sample, plan).map(|calls| mean_with(calls, 1.0)),
    };
    at_best.is_some_and(|value| !meets(gate, value))
}

/// How many right calls the other shards could add to a floor on a tool's recall or precision.
/// `None` where another case may have any number of calls, and so outweigh all of these.
fn most_right_calls_elsewhere(gate: &Gate, sample: Sample, plan: &Plan) -> Option<u64> {
    let rate = sample.trials.tool_rate(&gate.metric).filter(|_| gate.bound == Bound::AtLeast)?;
    let in_rows = plan.test.expected_calls.get(rate.tool)?;
    let repeats = u64::from(plan.repeats);

    // A function that expects more than this shard's rows do may do so in the other shards too.
    let recall = ToolRate { is_recall: true, ..rate }.name_for(rate.tool);
    let shares =
        sample.trials.order().iter().filter_map(|trial| sample.trials.share(&recall, *trial));
    let expected_here: u64 = shares.map(|share| u64::from(share.calls)).sum();
    let follows_its_rows = expected_here <= in_rows.this_shard.saturating_mul(repeats);
    follows_its_rows.then(|| in_rows.other_shards.saturating_mul(repeats))
}
