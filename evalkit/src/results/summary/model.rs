//! Turns one model's tally into its figures and its verdict.

use super::coverage::Coverage;
use super::figures::{Calls, Failure, Judging, Mean, MetricSummary, ModelSummary};
use super::measure::{CALLS, Measure, Sample, bound_of};
use super::tally::{FAILURES, Tally};
use super::trials::Outcome;
use super::{Plan, gates, shard};
use crate::results::record::{ColumnId, Gate};
use crate::score::Fault;

/// `asked` is the model that this one stood in for, if it is a fallback.
pub(super) fn summarize(
    column: &ColumnId,
    asked: Option<&ColumnId>,
    tally: &Tally,
    plan: &Plan,
) -> ModelSummary {
    let sample = Sample::all(&tally.trials);
    let is_judged = asked.is_none() && plan.counting.judges(column);
    let is_whole_test = is_judged && plan.judging == Judging::Gates;
    let judged_gates: &[Gate] = if is_whole_test || is_judged && is_complete_shard(tally, plan) {
        &plan.gates
    } else {
        &[]
    };
    let mut summary = ModelSummary {
        model: column.to_string(),
        column: column.clone(),
        stands_in_for: asked.map(ColumnId::to_string),
        trials: sample.members.len() as u64,
        answered: tally.trials.answered(),
        replaced: tally.replaced,
        expected_errors: tally.expected_errors.clone(),
        score: sample.estimate(Measure::Score, None),
        metrics: metrics(tally, plan),
        gates: shard::certain(gates::judge_all(judged_gates, sample, plan), sample, plan),
        calls: calls(tally, plan),
        confusion: tally.routes.finish(plan.repeats),
        data: (tally.data.iter())
            .map(|(name, &(sum, n))| Mean { name: name.clone(), value: sum / n as f64, n })
            .collect(),
        usage: tally.usage.clone(),
        latency: tally.latency,
        ..ModelSummary::default()
    };
    let ran = count_cases(&mut summary, sample, plan) + tally.not_applied;

    // The failures to show are gathered in order of importance, since only the first few are kept.
    let mut failures = Vec::new();
    // Setup faults come first, since no gate tolerates them and rerunning one case reproduces them.
    if let Some(worst) = tally.outside_faults.get(&Fault::Setup) {
        failures.extend_from_slice(&worst.0);
    }
    for (fault, worst) in &tally.outside_faults {
        if *fault != Fault::Setup {
            failures.extend_from_slice(&worst.0);
        }
    }
    failures.extend_from_slice(&tally.own_faults.0);
    for result in summary.gates.iter().filter(|result| !result.passed) {
        let gate = (result.gate.metric.clone(), result.gate.bound);
        if let Some(worst) = tally.against_gates.get(&gate) {
            failures.extend_from_slice(&worst.0);
        }
    }
    for slicer in &tally.slicers {
        let sliced = slicer.finish(&tally.trials, plan, judged_gates);
        summary.slices.push(sliced.slices);
        summary.gates.extend(sliced.gates);
        failures.extend(sliced.failures);
    }
    failures.extend_from_slice(&tally.uncovered_failures.0);
    failures.extend_from_slice(&tally.broken.0);
    failures.extend_from_slice(&tally.failures.0);
    summary.failures = one_for_each_case(failures.into_iter());

    let cases = plan.counting.stop(asked.unwrap_or(column)).unwrap_or(plan.cases);
    if let Some(settling) = plan.settling.as_ref().filter(|_| cases < plan.cases) {
        settling.answer(&mut summary);
        summary.drop_intervals();
    }
    // A fallback's faults and absences are counted with the model that was asked.
    if asked.is_none() {
        summary.unrun = cases.saturating_mul(plan.repeats.into()).saturating_sub(ran);
        let (outside, own): (Vec<_>, Vec<_>) =
            tally.faults.values().cloned().partition(|group| group.fault.is_outside());
        summary.faults = outside;
        summary.faults.extend(own);
    }
    if is_whole_test && summary.unrun == 0 && cases == plan.cases {
        summary.never_expected = tally.trials.tools.never_expected();
    }
    if is_whole_test || is_judged && plan.fails_closed {
        summary.coverage = Coverage::of(sample, &tally.uncovered, plan);
    }
    summary.passed = match asked {
        Some(_) => true,
        None if is_judged => passed(&summary, plan),
        None => ran_fully(&summary),
    };
    if is_whole_test && summary.passed {
        summary.coverage.find_sparse(sample, &gates::spelt_out(&plan.gates, sample));
    }
    summary
}

/// Whether it is a shard with an answer for every trial, so that no resume can change its figures.
/// Under a row filter, the merge judges no gate either.
fn is_complete_shard(tally: &Tally, plan: &Plan) -> bool {
    let planned = plan.cases.saturating_mul(plan.repeats.into());
    matches!(plan.judging, Judging::Shard(_))
        && plan.fails_closed
        && !plan.test.filtered
        && tally.trials.answered() + tally.not_applied >= planned
}

fn ran_fully(summary: &ModelSummary) -> bool {
    summary.unrun == 0 && summary.faults.iter().all(|group| !group.fault.is_outside())
}

fn passed(summary: &ModelSummary, plan: &Plan) -> bool {
    if plan.fails_closed && summary.coverage.uncovered() > 0 {
        return false;
    }
    if summary.gates.iter().any(|result| !result.passed) {
        return false;
    }
    let every_row_passed = summary.unrun == 0 && summary.failed_cases == 0;
    match plan.judging {
        Judging::Filtered => every_row_passed,
        Judging::Shard(_) if plan.test.filtered && plan.fails_closed => every_row_passed,
        Judging::Shard(_) => ran_fully(summary),
        Judging::Gates => summary.unrun == 0 && !summary.has_fatal_fault(),
    }
}

/// Counts the failed and the flaky cases, and gives the number of planned trials that ran.
fn count_cases(summary: &mut ModelSummary, sample: Sample, plan: &Plan) -> u64 {
    let trials = sample.trials;
    let mut ran = 0;
    for case in sample.cases() {
        // A trial that was stored twice, or a surplus repeat, cannot make up for a missing one.
        let repeats = case.chunk_by(|a, b| trials.repeat(*a) == trials.repeat(*b));
        ran += repeats.filter(|same| trials.repeat(same[0]) < plan.repeats).count() as u64;
        summary.failed_cases += u64::from(!case.iter().all(|trial| trials.passed(*trial)));
        let own_failure =
            |trial: &u32| !trials.passed(*trial) && trials.outcome(*trial) != Outcome::Unanswered;
        if case.iter().any(own_failure) && case.iter().any(|trial| trials.passed(*trial)) {
            summary.flaky.add(trials.name(case));
        }
    }
    ran
}

fn metrics(tally: &Tally, plan: &Plan) -> Vec<MetricSummary> {
    let mut names = vec!["score", "pass"];
    for name in ["pass_at_k", "pass_all_k"] {
        if plan.repeats > 1 || bound_of(name, &plan.gates).is_some() {
            names.push(name);
        }
    }
    let own = tally.trials.metrics_in_order().into_iter().map(|(name, _)| name);
    names.extend(own.filter(|name| !name.starts_with(CALLS)).chain(["kappa"]));
    names.into_iter().filter_map(|name| metric(name, tally, plan)).collect()
}

fn metric(name: &str, tally: &Tally, plan: &Plan) -> Option<MetricSummary> {
    let measure = Measure::of(name);
    Some(MetricSummary {
        name: name.to_owned(),
        unit: measure.unit(),
        estimate: Sample::all(&tally.trials).estimate(measure, bound_of(name, &plan.gates))?,
        judged: tally.judged.contains(name.strip_prefix("metrics.").unwrap_or(name)),
        blamed: tally.blamed.get(name).copied().unwrap_or_default(),
    })
}

fn calls(tally: &Tally, plan: &Plan) -> Option<Calls> {
    let names = tally.trials.metrics_in_order().into_iter().map(|(name, _)| name);
    let names = names.filter(|name| name.starts_with(CALLS));
    (plan.test.score_each_call || tally.calls + tally.without_calls > 0).then(|| Calls {
        count: tally.calls,
        without_calls: tally.without_calls,
        metrics: names.filter_map(|name| metric(name, tally, plan)).collect(),
        failures: tally.failed_calls.0.clone(),
    })
}

fn one_for_each_case(failures: impl Iterator<Item = Failure>) -> Vec<Failure> {
    let mut kept: Vec<Failure> = Vec::new();
    for failure in failures {
        if kept.len() < FAILURES && kept.iter().all(|other| other.row != failure.row) {
            kept.push(failure);
        }
    }
    kept
}
