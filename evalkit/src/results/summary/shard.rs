//! The gates that one shard has lost for the whole run, whatever the other shards find.

use super::Plan;
use super::figures::{GateResult, Judging};
use super::gates::{can_settle, is_absolute, meets};
use super::measure::{Measure, Sample};
use crate::results::record::Bound;
use crate::stats;

/// The `results` that can be told now. A shard can tell only those that it has lost.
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
    let mean_with = |best: f64| {
        let (own, others) = (estimate.n as f64, other_cases as f64);
        (estimate.value * own + best * others) / (own + others)
    };
    let at_best = match Measure::of(&gate.metric) {
        Measure::Latency(share) => {
            let mut latencies = vec![0.0; other_cases as usize * plan.repeats as usize];
            latencies.extend(sample.trials.latencies(sample.members.iter().copied(), true));
            stats::quantile(&latencies, share, 1).map(|quantile| quantile.value)
        }
        Measure::Cost => Some(mean_with(0.0)),
        _ if can_settle(gate) => Some(mean_with(f64::from(gate.bound == Bound::AtLeast))),
        // Another case may have any number of calls, and so outweigh all of these.
        _ => None,
    };
    at_best.is_some_and(|value| !meets(gate, value))
}
