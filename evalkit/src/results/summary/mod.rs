//! Metrics, slices, gates and comparisons, from stored records alone.

mod across_tests;
mod baseline;
mod causes;
mod confusion;
mod counting;
mod coverage;
#[cfg(feature = "cli")]
mod edits;
mod figures;
mod gates;
#[cfg(feature = "cli")]
mod inputs;
mod measure;
mod model;
mod paired;
mod rerun;
#[cfg(test)]
pub(crate) mod scripted;
mod settling;
mod shard;
mod shortlist;
mod slices;
mod stress;
mod tally;
#[cfg(test)]
mod tests;
mod tools;
mod trials;
mod unjudged;
mod what_if;
#[cfg(feature = "cli")]
mod whole;

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;

pub(crate) use across_tests::{Spend, never_expected, spend};
pub(crate) use baseline::Baseline;
#[cfg(feature = "cli")]
pub(crate) use baseline::{compare, compare_columns};
pub(crate) use causes::covers_every_cause;
pub(crate) use confusion::{Choice, Confusion};
pub(crate) use counting::Counted;
use counting::Counting;
pub(crate) use coverage::LackingGate;
#[cfg(feature = "cli")]
pub(crate) use edits::{Edits, edits};
pub(crate) use figures::*;
pub(crate) use gates::{can_settle, check_gate};
#[cfg(feature = "cli")]
pub(crate) use inputs::{InputChanges, input_changes};
pub(crate) use measure::Unit;
#[cfg(feature = "cli")]
pub(crate) use measure::{built_in_names, is_built_in, is_mistake};
pub(crate) use rerun::Rerun;
pub(crate) use settling::Settling;
pub(crate) use shortlist::row_order;
pub(crate) use slices::{MAX_SLICES, WITHOUT};
use tally::Tally;
pub(crate) use tools::ToolRate;
pub(crate) use trials::Latency;
use trials::Outcome;
pub(crate) use unjudged::Unjudged;
pub(crate) use what_if::WhatIf;
#[cfg(feature = "cli")]
pub(crate) use whole::{RunSummary, Verdict};

use crate::results::audit::AuditRecord;
use crate::results::record::{
    BaselineRecord, ColumnId, Gate, Mode, NO_MODEL, ProblemRecord, RunRecord, TestRecord,
    TrialRecord,
};
use crate::results::store::{StoreError, StoredRun};
use crate::support::text::closest;
use crate::support::{distinct, row_fields};

pub(crate) type TrialWithoutTrace = TrialRecord<IgnoredAny>;

/// What a reader asks of a summary. The default gives the verdict that the run itself gave.
#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    /// Judge strictly, even if the run did not.
    pub(crate) strict_gates: bool,
    /// Further fields to slice by. No gate is required of their slices.
    pub(crate) by: Vec<String>,
}

/// What one test was meant to run, and how it is judged.
#[derive(Debug)]
struct Plan {
    test: TestRecord,
    /// The test's own, or the default.
    gates: Vec<Gate>,
    judging: Judging,
    strict: bool,
    /// See [`RunRecord::fails_closed`](crate::results::record::RunRecord::fails_closed).
    fails_closed: bool,
    by: Vec<String>,
    cases: u64,
    repeats: u32,
    is_a_replay: bool,
    /// Each trial's cost and tokens are kept only for a gate or a comparison.
    needs_costs: bool,
    baseline: Option<BaselineRecord>,
    /// Where `--settle` stopped it, if it did.
    settling: Option<Settling>,
    counting: Counting,
}

impl Plan {
    /// A test that the run does not know has no cases, and so fails.
    fn of(run: &StoredRun, name: &str, policy: &Policy) -> Self {
        let plan =
            Self::new(run.header_of(name), run.test(name).cloned().unwrap_or_default(), policy);
        Self { baseline: run.baseline(name).cloned(), ..plan }
    }

    fn new(header: &RunRecord, mut test: TestRecord, policy: &Policy) -> Self {
        if test.models.is_empty() {
            test.models.push(NO_MODEL.to_owned());
        }
        let (judging, cases) = match header.flags.shard {
            Some(shard) => (Judging::Shard(shard), test.selected),
            None if test.filtered => (Judging::Filtered, test.selected),
            None => (Judging::Gates, test.selected.max(test.cases)),
        };
        Self {
            gates: gates::gates_of(&test),
            judging,
            strict: policy.strict_gates || header.flags.strict_gates,
            is_a_replay: header.mode == Mode::Replay,
            fails_closed: header.fails_closed(),
            by: policy.by.clone(),
            cases,
            repeats: test.repeats.max(1),
            needs_costs: test.columns().len() > 1
                || test.gates.iter().any(|gate| gate.metric == "cost"),
            baseline: None,
            settling: None,
            counting: Counting::new(&test, Vec::new()),
            test,
        }
    }

    /// Whether the comparison with the baseline names the trial's case as broken.
    fn is_broken(&self, trial: &TrialWithoutTrace) -> bool {
        let row = trial.row.as_deref().unwrap_or_default();
        self.baseline.iter().flat_map(|baseline| &baseline.comparisons).any(|found| {
            let broken = if found.forbidden.is_empty() { &found.broke } else { &found.forbidden };
            broken.rows.iter().any(|name| name == row) && found.model == trial.column().to_string()
        })
    }
}

/// The figures and the verdict of the test `name`, in one pass over its trials.
pub(crate) fn summarize(
    run: &StoredRun,
    name: &str,
    policy: &Policy,
) -> Result<TestSummary, StoreError> {
    let mut plan = Plan::of(run, name, policy);
    if !plan.strict {
        plan.settling = Settling::stopped(run, name)?;
        let stops = plan.settling.iter().flat_map(Settling::stops).collect();
        plan.counting = Counting::new(&plan.test, stops);
    }
    let tallies = Tallies::read(run, name, &plan)?;
    let header = run.header_of(name);

    let is_shard = matches!(plan.judging, Judging::Shard(_));
    let stands = |problem: &ProblemRecord| {
        problem.unless_offered.as_ref().is_none_or(|tool| !is_shard && !tallies.was_offered(tool))
    };
    let problems = run.problems(name).into_iter().filter(stands);
    let mut problems: Vec<_> = problems.map(TestProblem::Recorded).collect();
    if problems.is_empty() && (plan.test.cases == 0 || plan.cases == 0 && !is_shard) {
        problems.push(TestProblem::NoCases);
    }
    // The slices of a test that stopped early were checked before it began.
    if plan.judging == Judging::Gates && plan.settling.is_none() {
        problems.extend(
            plan.test.slices.iter().filter_map(|field| tallies.slice_problem(field, &plan)),
        );
    }
    if plan.baseline.is_none() && !is_shard {
        problems.extend(header.flags.baseline.clone().map(TestProblem::NotCompared));
    }
    let audits = run.audits(name).to_vec();
    if header.flags.audit && audits.len() < plan.test.audited_columns().len() {
        problems.push(TestProblem::AuditUnfinished);
    } else if !audits.iter().all(AuditRecord::passed) {
        problems.push(TestProblem::Audit);
    }
    // The columns that `--stress` added are listed separately. One that did not run fully stays among
    // the judged models, where it fails the test.
    let (reported, models) = (tallies.summarize(&plan).into_iter())
        .partition(|model| model.passed && !plan.counting.judges(&model.column));
    Ok(TestSummary {
        name: name.to_owned(),
        header: header.clone(),
        is_filtered: plan.test.filtered,
        cases: plan.cases,
        repeats: plan.repeats,
        production: plan.test.production,
        judging: plan.judging,
        default_gate: plan.test.gates.is_empty(),
        problems,
        unread_fields: tallies.unread_fields(&plan),
        models,
        reported,
        counting: plan.counting,
        stress: stress::summarize(run, &plan.test)?,
        explained: tallies.explained,
        audits,
        baseline: plan.baseline,
        settled: plan.settling.map(|settling| settling.summary(tallies.surplus)),
        in_full: plan.test.settle.and_then(|settle| {
            let why = if settle.only_failures {
                "any case could have failed in a way that no gate covers; a gate on `pass` covers all"
            } else if settle.only_passes {
                "`--rerecord` stops only at a pass, and none was known sooner"
            } else {
                "its verdict was not known sooner"
            };
            settle.in_full.or_else(|| run.has_finished(name).then(|| why.to_owned()))
        }),
    })
}

/// How the run itself counted the trials of the test `name`, for a reader that has no summary of it.
pub(crate) fn read_counting(run: &StoredRun, name: &str) -> Result<Counting, StoreError> {
    let stops = Settling::stopped(run, name)?.iter().flat_map(Settling::stops).collect();
    Ok(run.test(name).map(|test| Counting::new(test, stops)).unwrap_or_default())
}

/// Whether a resume would find nothing left to do.
pub(crate) fn is_finished(run: &StoredRun) -> bool {
    let is_settled = |test: &TestRecord| {
        let is_whole =
            |model: &ModelSummary| model.faults.iter().all(|group| !group.fault.is_outside());
        let summary = test.settle.as_ref().map(|_| summarize(run, &test.name, &Policy::default()));
        matches!(summary, Some(Ok(it)) if it.settled.is_some() && it.models.iter().all(is_whole))
    };
    let has_ended = |test: &TestRecord| {
        run.problems(&test.name).into_iter().all(|problem| !problem.fault.is_outside())
    };
    run.tests().all(|test| (run.has_finished(&test.name) || is_settled(test)) && has_ended(test))
}

/// All that a summary reads of an offer.
#[derive(Deserialize)]
struct OfferedNames {
    tools: Vec<Named>,
    #[serde(default)]
    output_tools: Vec<String>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

/// A test's trials, by who answered.
struct Tallies {
    asked: IndexMap<ColumnId, Tally>,
    /// By the model that was asked and the one that answered.
    fallbacks: BTreeMap<(ColumnId, ColumnId), Tally>,
    explained: Vec<Explained>,
    /// The answered trials from past the place where `--settle` stopped.
    surplus: u64,
}

impl Tallies {
    fn read(run: &StoredRun, name: &str, plan: &Plan) -> Result<Self, StoreError> {
        let mut asked: IndexMap<_, _> =
            plan.test.columns().into_iter().map(|column| (column, Tally::new(plan))).collect();
        let (mut fallbacks, mut explained, mut surplus) = (BTreeMap::new(), Vec::new(), 0);
        for trial in run.trials::<IgnoredAny>(name) {
            let mut trial = trial?;
            if let Some(explanation) = trial.explanation.take() {
                let (row, column) = (trial.row.clone(), trial.column());
                explained.push(Explained { row, column, explanation: *explanation });
            }
            let tally = asked.entry(trial.column()).or_insert_with(|| Tally::new(plan));
            match plan.counting.of(&trial) {
                Counted::PastTheStop => {
                    tally.add_usage(&trial);
                    surplus += u64::from(tally::outcome(&trial) != Outcome::Unanswered);
                }
                Counted::NotApplied => tally.add_not_applied(&trial),
                Counted::InVerdict | Counted::InReportOnly => {
                    if trial.planned_model() == trial.model {
                        tally.add(&trial, plan);
                        continue;
                    }
                    tally.add_replaced(&trial, plan);
                    let stand_in = ColumnId::new(&trial.model, trial.variant.as_deref());
                    let tally = fallbacks.entry((trial.column(), stand_in));
                    tally.or_insert_with(|| Tally::new(plan)).add(&trial, plan);
                }
            }
        }
        for Tally { trials, offers, latency, .. } in
            asked.values_mut().chain(fallbacks.values_mut())
        {
            // A long run's memory peaks here, and both steps allocate a list of all the trials. The
            // latencies come first because their list is freed again, while the sorted order is kept.
            *latency = trials.usual_latency();
            trials.sort();
            for offer in run.offers(&*offers) {
                let (_, OfferedNames { tools, output_tools }) = offer?;
                let names = tools.into_iter().map(|tool| tool.name);
                trials.tools.offered.extend(names.filter(|name| !output_tools.contains(name)));
            }
        }
        explained.sort_by(|a, b| {
            let [a, b] =
                [a, b].map(|failure| (failure.row.as_deref().map(row_order), &failure.column));
            a.cmp(&b)
        });
        Ok(Self { asked, fallbacks, explained, surplus })
    }

    fn was_offered(&self, tool: &str) -> bool {
        self.asked.values().any(|tally| tally.trials.tools.offered.contains(tool))
    }

    fn summarize(&self, plan: &Plan) -> Vec<ModelSummary> {
        let own = |(name, tally): (&ColumnId, _)| model::summarize(name, None, tally, plan);
        let mut models: Vec<_> = self.asked.iter().map(own).collect();
        // A stress has a comparison of its own.
        let is_compared = |column: &ColumnId| !plan.test.variant_of(column).stress;
        let compared = self.asked.iter().filter(|(column, _)| is_compared(column));
        let trials: Vec<_> = compared.map(|(_, tally)| &tally.trials).collect();
        if let Some((first, others)) = trials.split_first().filter(|_| plan.settling.is_none()) {
            let differences = paired::differences(first, others, &plan.gates);
            for (model, differences) in models
                .iter_mut()
                .filter(|model| is_compared(&model.column))
                .skip(1)
                .zip(differences)
            {
                model.changes = differences;
            }
        }
        for ((asked, name), tally) in &self.fallbacks {
            models.push(model::summarize(name, Some(asked), tally, plan));
        }
        models
    }

    fn unread_fields(&self, plan: &Plan) -> Vec<String> {
        // The trials that were left out may be the ones that read it.
        if plan.judging != Judging::Gates || plan.settling.is_some() {
            return Vec::new();
        }
        let (mut read, mut unread) = (HashSet::new(), Vec::new());
        for tally in self.asked.values().chain(self.fallbacks.values()) {
            for (name, was_read) in &tally.fields_read {
                if *was_read {
                    read.insert(name.as_str());
                } else {
                    unread.push(name.clone());
                }
            }
        }
        unread.retain(|name| {
            !read.contains(name.as_str()) && !row_fields::is_sliced(name, &plan.test.slices)
        });
        distinct(unread)
    }

    fn slice_problem(&self, field: &str, plan: &Plan) -> Option<TestProblem> {
        // A model that answered nothing fails for that, and its labels may never have been set.
        let judged = self.asked.iter().filter(|(column, _)| plan.counting.judges(column));
        let mut answered =
            judged.map(|(_, tally)| tally).filter(|tally| tally.trials.answered() > 0);
        answered.find_map(|tally| {
            let slicer = tally.slicers.iter().find(|slicer| slicer.field == field)?;
            let field = field.to_owned();
            if slicer.overflowed() {
                return Some(TestProblem::TooManySlices { field });
            }
            let closest = closest(&field, tally.labels.iter().map(String::as_str));
            (!slicer.found)
                .then(|| TestProblem::UnknownSlice { field, closest: closest.map(str::to_owned) })
        })
    }
}
