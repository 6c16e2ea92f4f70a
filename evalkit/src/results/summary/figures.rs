//! What a summary holds: plain data, with every figure and verdict worked out.

use std::collections::BTreeMap;

use evalkit_providers::Usage;

use super::confusion::Confusion;
use super::counting::Counting;
use super::coverage::Coverage;
use super::measure::Unit;
use super::trials::Latency;
use crate::results::audit::AuditRecord;
use crate::results::flags::Shard;
use crate::results::record::{
    BaselineRecord, Change, ColumnId, Comparison, Explanation, Gate, Listed, NO_MODEL,
    ProblemRecord, RunRecord,
};
use crate::score::Fault;
use crate::stats::Estimate;
use crate::trace::Purpose;

/// The figures and the verdict of one test.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TestSummary {
    pub(crate) name: String,
    /// Of the process that ran it.
    pub(crate) header: RunRecord,
    /// A filter left out some of its rows.
    pub(crate) is_filtered: bool,
    /// The cases that were meant to run.
    pub(crate) cases: u64,
    pub(crate) repeats: u32,
    /// The cases are logged conversations, whose figures are never mixed with a release's.
    pub(crate) production: bool,
    pub(crate) judging: Judging,
    /// The evaluation declares no gate, so `pass >= 1` applies.
    pub(crate) default_gate: bool,
    /// Any of these fails the test.
    pub(crate) problems: Vec<TestProblem>,
    /// The `expected*` fields of its rows that no trial read.
    pub(crate) unread_fields: Vec<String>,
    /// The models that were asked, in order, and then any fallbacks that answered for them.
    pub(crate) models: Vec<ModelSummary>,
    /// The columns that `--stress` added. None of them fails the test.
    pub(crate) reported: Vec<ModelSummary>,
    /// What each of its stored trials counts for.
    pub(crate) counting: Counting,
    /// Each kind of stress on each model, gated or not.
    pub(crate) stress: Vec<StressSummary>,
    pub(crate) explained: Vec<Explained>,
    /// Under `--audit`, one for each model.
    pub(crate) audits: Vec<AuditRecord>,
    pub(crate) baseline: Option<BaselineRecord>,
    /// `--settle` stopped it early. Its figures then have no intervals, and its models no differences.
    pub(crate) settled: Option<Settled>,
    /// Why `--settle` did not stop it early.
    pub(crate) in_full: Option<String>,
}

/// Where a test stopped, once its verdict was known.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settled {
    /// The cases that it took.
    pub(crate) after: u64,
    /// The number of cases that each column took, since one that passes stops before the others.
    pub(crate) stops: Vec<(ColumnId, u64)>,
    /// The trials that were stored from past a stop. They are in no figure but the spend.
    pub(crate) surplus: u64,
}

impl TestSummary {
    /// The test's verdict.
    pub(crate) fn passed(&self) -> bool {
        self.problems.is_empty()
            && self.models.iter().all(|model| model.passed)
            && self.baseline.as_ref().is_none_or(BaselineRecord::passed)
    }

    /// The cases that `model`, one of its own, was meant to run in the end.
    pub(crate) fn cases_of(&self, model: &ModelSummary) -> u64 {
        self.counting.stop(&model.column).unwrap_or(self.cases)
    }

    /// Every column that has trials: those that are judged, and then those that are only reported.
    pub(crate) fn columns(&self) -> impl Iterator<Item = &ModelSummary> {
        self.models.iter().chain(&self.reported)
    }

    /// Whether the test passed as far as `model`, one of its own, is concerned.
    pub(crate) fn passed_for(&self, model: &ModelSummary) -> bool {
        let holds = |baseline: &BaselineRecord| {
            let mut own = baseline.comparisons.iter().filter(|found| found.model == model.model);
            baseline.has_the_same_tests() && own.all(Comparison::passed)
        };
        model.passed && self.problems.is_empty() && self.baseline.as_ref().is_none_or(holds)
    }

    /// How `model`, one of its own, stood against the baseline.
    pub(crate) fn comparison_of(&self, model: &ModelSummary) -> Option<&Comparison> {
        let comparisons = &self.baseline.as_ref()?.comparisons;
        comparisons.iter().find(|found| found.model == model.model && model.stands_in_for.is_none())
    }

    /// The tools that were offered, and that none of its cases expects. A variant's additions are
    /// left out. Empty where some cases did not run, or did not say what they expect.
    pub(crate) fn never_expected(&self) -> &[String] {
        self.models.first().map_or(&[], |model| &model.never_expected)
    }

    /// The providers' errors, if they stopped every model before it answered and are all that
    /// went wrong.
    pub(crate) fn outage(&self) -> Option<Vec<String>> {
        let halt = |problem: &TestProblem| match problem {
            TestProblem::Recorded(record) if record.fault == Fault::Provider => {
                Some(record.reason.clone())
            }
            _ => None,
        };
        let halts: Vec<_> = self.problems.iter().map(halt).collect::<Option<_>>()?;
        let is_out = |model: &ModelSummary| {
            model.answered == 0 && model.faults.iter().all(|group| group.fault == Fault::Provider)
        };
        (halts.len() == self.models.len() && self.models.iter().all(is_out)).then_some(halts)
    }
}

/// What decides a test's verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Judging {
    /// Its gates.
    Gates,
    /// Only some rows ran, and each must pass.
    Filtered,
    /// One part ran, which fails if it is incomplete or the merge is sure to fail.
    Shard(Shard),
}

/// What fails a test whatever its gates say, and belongs to no one trial.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TestProblem {
    Recorded(ProblemRecord),
    NoCases,
    /// A fault survived, or none could be tried. The audits say which.
    Audit,
    AuditUnfinished,
    /// The run is gated against this baseline, but ended before the comparison.
    NotCompared(String),
    /// No trial has the field that gates are required by.
    UnknownSlice {
        field: String,
        closest: Option<String>,
    },
    /// The field has more values than [`super::MAX_SLICES`].
    TooManySlices {
        field: String,
    },
}

/// One model's part of a test.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ModelSummary {
    /// `column`, as it is shown.
    pub(crate) model: String,
    pub(crate) column: ColumnId,
    /// For a fallback, the model that was asked. A fallback's figures are shown and never gated.
    pub(crate) stands_in_for: Option<String>,
    pub(crate) passed: bool,
    /// The trials that ended, in a score or a fault.
    pub(crate) trials: u64,
    /// The trials that say something about the model: they had no outside fault, and no fallback
    /// answered.
    pub(crate) answered: u64,
    /// The trials that were planned and have no record.
    pub(crate) unrun: u64,
    /// The trials that a fallback answered. Here they count as a provider's faults do.
    pub(crate) replaced: u64,
    /// Outside faults first.
    pub(crate) faults: Vec<FaultGroup>,
    /// The errors that satisfied `should_error`.
    pub(crate) expected_errors: Reasons,
    /// `None` when there was no trial.
    pub(crate) score: Option<Estimate>,
    /// `score`, `pass` and its kin, the evaluation's metrics in the order set, and `kappa`.
    pub(crate) metrics: Vec<MetricSummary>,
    /// Each gate over the whole test, and then over each slice. Empty when they are not judged,
    /// but a shard has those that it has lost for the whole run.
    pub(crate) gates: Vec<GateResult>,
    /// Empty for a column that no gate judges.
    pub(crate) coverage: Coverage,
    pub(crate) slices: Vec<Slices>,
    /// The cases that passed on some repeats and not on others.
    pub(crate) flaky: Listed,
    /// The cases with a trial that did not pass.
    pub(crate) failed_cases: u64,
    /// A few cases to look at: faulted ones, those behind a failed gate, broken ones, and then
    /// others. Always the same for the same records.
    pub(crate) failures: Vec<Failure>,
    /// The tools that it was offered, and that no case expects, by name.
    pub(crate) never_expected: Vec<String>,
    pub(crate) calls: Option<Calls>,
    pub(crate) confusion: Option<Confusion>,
    /// The numeric `data` fields, by name.
    pub(crate) data: Vec<Mean>,
    pub(crate) usage: BTreeMap<Purpose, Usage>,
    pub(crate) latency: Option<Latency>,
    /// Against the first model, for each metric and for `tokens`, `cost` and `latency`.
    pub(crate) changes: Vec<Change>,
}

impl ModelSummary {
    /// Whether some trials are missing, or were not the model's own to pass.
    pub(crate) fn is_cut_short(&self) -> bool {
        self.unrun > 0
            || self.replaced > 0
            || self.faults.iter().any(|group| group.fault.is_outside())
    }

    /// Whether every trial ended in a fault, so that no figure says more than the faults do.
    pub(crate) fn has_only_faults(&self) -> bool {
        self.faults.iter().map(|group| group.reasons.trials).sum::<u64>() >= self.trials
    }

    /// Whether some trial ended in a fault that no gate tolerates.
    pub(crate) fn has_fatal_fault(&self) -> bool {
        self.faults.iter().any(|group| matches!(group.fault, Fault::Setup | Fault::Budget))
    }

    /// Whether it is a shard that ran fully, and found what is sure to fail the merged run.
    pub(crate) fn dooms_the_merge(&self, judging: Judging) -> bool {
        matches!(judging, Judging::Shard(_)) && !self.passed && !self.is_cut_short()
    }

    /// Whether there is a model or a variant to name.
    pub(crate) fn has_a_name(&self) -> bool {
        self.model != NO_MODEL
    }

    /// Whether `--settle` stopped, for another model's failure, before this one's verdict was known.
    #[cfg(any(test, feature = "cli"))]
    pub(crate) fn is_open(&self) -> bool {
        self.passed && self.gates.iter().any(|result| result.is_open)
    }

    /// Removes the confidence intervals and all that follows from them. They are valid only for a
    /// number of cases that was fixed beforehand, which is not so after an early stop.
    pub(super) fn drop_intervals(&mut self) {
        let drop_from = |estimate: &mut Option<Estimate>| {
            if let Some(estimate) = estimate {
                estimate.drop_interval();
            }
        };
        drop_from(&mut self.score);
        for metric in &mut self.metrics {
            metric.estimate.drop_interval();
        }
        if let Some(calls) = &mut self.calls {
            for metric in &mut calls.metrics {
                metric.estimate.drop_interval();
            }
        }
        for result in &mut self.gates {
            (result.unsettled, result.more_cases) = (false, None);
            drop_from(&mut result.estimate);
        }
        for field in &mut self.slices {
            for slice in &mut field.slices {
                for figure in &mut slice.figures {
                    figure.unsettled = false;
                    drop_from(&mut figure.estimate);
                }
            }
        }
        if let Some(matrix) = &mut self.confusion {
            for choice in &mut matrix.choices {
                drop_from(&mut choice.precision);
                drop_from(&mut choice.recall);
            }
        }
    }

    /// The tokens and cost of the model itself, without a judge's or a simulated user's.
    pub(crate) fn own_usage(&self) -> Option<Usage> {
        self.usage.get(&Purpose::Agent).copied()
    }
}

/// The trials that ended in one kind of fault.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FaultGroup {
    pub(crate) fault: Fault,
    pub(crate) reasons: Reasons,
}

/// Why some trials ended as they did.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Reasons {
    pub(crate) trials: u64,
    /// The first few distinct reasons, each with its number of trials.
    pub(crate) first: Vec<(String, u64)>,
}

/// One rate. Its `n` counts the cases that have it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MetricSummary {
    /// As a gate names it.
    pub(crate) name: String,
    pub(crate) unit: Unit,
    pub(crate) estimate: Estimate,
    /// It came from a judge.
    pub(crate) judged: bool,
    /// The trials in which this was the first layer to fail.
    pub(crate) blamed: u64,
}

/// One gate, over the whole test or one slice.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GateResult {
    pub(crate) gate: Gate,
    pub(crate) unit: Unit,
    /// The field and its value.
    pub(crate) slice: Option<(String, String)>,
    /// `None` when nothing was measured, which fails the gate.
    pub(crate) estimate: Option<Estimate>,
    /// The estimate is on the right side of the threshold.
    pub(crate) met: bool,
    /// The threshold lies inside the interval, so another run may well say otherwise.
    pub(crate) unsettled: bool,
    /// For an unsettled rate, about how many more cases would decide it.
    pub(crate) more_cases: Option<u64>,
    /// It was met, and under `--strict-gates` settled too.
    pub(crate) passed: bool,
    /// `--settle` stopped for another gate's failure, so this one is `passed` without being known.
    pub(crate) is_open: bool,
    /// For a metric that no trial has, the one that was probably meant.
    pub(crate) closest: Option<String>,
}

/// A test's trials, split by one field.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Slices {
    pub(crate) field: String,
    /// [`super::Policy::by`] asked for it, so that it is shown whole.
    pub(crate) requested: bool,
    /// Worst first. Empty when no trial has the field, or it has too many values.
    pub(crate) slices: Vec<Slice>,
}

/// The trials that share one value of a field.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Slice {
    /// `(none)` for the trials that lack the field.
    pub(crate) value: String,
    /// `score`, and then each gated metric.
    pub(crate) figures: Vec<SliceFigure>,
}

/// One metric within a slice.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SliceFigure {
    pub(crate) metric: String,
    pub(crate) unit: Unit,
    pub(crate) estimate: Option<Estimate>,
    /// A gate on it failed in this slice.
    pub(crate) failed: bool,
    /// A gate's threshold lies inside the interval.
    pub(crate) unsettled: bool,
}

/// A trial that went wrong.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Failure {
    pub(crate) row: Option<String>,
    pub(crate) repeat: u32,
    pub(crate) score: f64,
    pub(crate) fault: Option<Fault>,
    pub(crate) prompt: Option<String>,
    pub(crate) reason: Option<String>,
}

/// The results of single tool calls, which are never folded into a conversation's.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Calls {
    pub(crate) count: u64,
    /// The conversations that had no call to evaluate.
    pub(crate) without_calls: u64,
    /// `calls.score` and each `calls.CHECK`. Here `n` counts calls.
    pub(crate) metrics: Vec<MetricSummary>,
    /// A few conversations with a failed call, whose reasons are those of the calls.
    pub(crate) failures: Vec<Failure>,
}

/// The mean of a numeric `data` field over the `n` trials that have it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mean {
    pub(crate) name: String,
    pub(crate) value: f64,
    pub(crate) n: u64,
}

/// A failing case that `--explain` searched.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Explained {
    pub(crate) row: Option<String>,
    pub(crate) column: ColumnId,
    pub(crate) explanation: Explanation,
}

/// One kind of stress, on one model.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StressSummary {
    pub(crate) column: ColumnId,
    /// Whether a trial held does not depend on the evaluation's score.
    pub(crate) has_own_rule: bool,
    /// The share that passed without the stress, and the share that held under it, over the cases
    /// that it applied to. For a stress with a rule of its own, `before` is 100%, since that rule
    /// cannot be broken without the stress.
    pub(crate) before: Option<Estimate>,
    pub(crate) after: Option<Estimate>,
    /// One-sided, and corrected for the number of kinds.
    pub(crate) p_value: f64,
    /// The drop is more than chance explains.
    pub(crate) is_significant: bool,
    /// The cases that got worse, of which `flips` names the first.
    pub(crate) flipped: u64,
    pub(crate) flips: Vec<Flip>,
    /// The cases that got better, which shows how noisy the model is.
    pub(crate) improved: u64,
    /// The cases in which it changed nothing, and the first reason for that.
    pub(crate) not_applied: u64,
    pub(crate) why_not: Option<String>,
    /// The cases of which evalkit could not tell whether they held. They are in neither share.
    pub(crate) unknown: u64,
    /// The cases that a fault kept from being compared.
    pub(crate) not_compared: u64,
}

/// A case that did not hold.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Flip {
    pub(crate) row: Option<String>,
    pub(crate) changes: Vec<String>,
    pub(crate) reason: Option<String>,
}
