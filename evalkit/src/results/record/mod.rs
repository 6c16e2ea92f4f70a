//! The stored form of a run: one record to a line.

use std::collections::BTreeMap;
use std::fmt;

use evalkit_providers::Usage;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::flags::RunFlags;
use super::row_hashes::RowHashes;
use crate::score::{CallScore, Cause, Difference, Fault, Metrics, Route};
use crate::stats::Estimate;
use crate::support::front_end::FrontEnd;
use crate::support::owner::Owner;
pub(crate) use crate::trace::NO_MODEL;
use crate::trace::{Purpose, Sent, Trace};

/// The newest version of the stored form. Fields and kinds of record may be added without changing it.
pub(crate) const FORMAT_VERSION: u32 = 3;

/// Opens each file of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RunRecord {
    pub(crate) version: u32,
    pub(crate) id: String,
    /// Milliseconds since 1970.
    pub(crate) started_at_ms: i64,
    /// The version of evalkit that wrote it.
    pub(crate) evalkit: String,
    /// The test binary or example, such as `evals`.
    pub(crate) target: String,
    /// How to run that target again, up to its own arguments: `cargo test --test evals --`.
    pub(crate) command: String,
    /// The program that `evalkit run` evaluates, with its arguments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) agent: Vec<String>,
    pub(crate) commit: Option<String>,
    /// The work tree differed from the commit.
    pub(crate) dirty: bool,
    #[serde(flatten, deserialize_with = "RunFlags::read")]
    pub(crate) flags: RunFlags,
    pub(crate) mode: Mode,
    /// What can change a result. A resumed run and the shards of a merge must agree on all of it.
    pub(crate) settings: BTreeMap<String, Value>,
    /// The tests that the target defines but this process does not run. With the tests that ran, they
    /// make the target's full list, from which deleted tests are found. `None` when a filter was
    /// used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) other_tests: Option<Vec<String>>,
    /// The variables that were set, and would make a rerun record, resume or save a baseline.
    pub(crate) variables_to_clear: Vec<String>,
}

impl RunRecord {
    /// Whether an uncovered failure fails its test, and a lost gate its shard. A run that was
    /// stored before version 3 keeps the verdict that it had.
    pub(crate) fn fails_closed(&self) -> bool {
        self.version >= 3
    }

    pub(crate) fn front_end(&self) -> FrontEnd {
        if self.command.starts_with("evalkit run") { FrontEnd::Command } else { FrontEnd::Rust }
    }

    /// Whether its tests are the suites of `evalkit.toml`.
    pub(crate) fn is_of_suites(&self) -> bool {
        self.target == crate::support::owner::CONFIG_FILE
    }

    /// The program that `evalkit run` evaluated, wherever it was named.
    pub(crate) fn agent_command(&self) -> Option<String> {
        let of_the_file = self.settings.get("agent").and_then(Value::as_str).map(str::to_owned);
        of_the_file.or_else(|| (!self.agent.is_empty()).then(|| self.agent.join(" ")))
    }
}

/// Where the model's answers came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    #[default]
    Replay,
    Live,
    Record,
    Rerecord,
}

/// What one test is meant to run, written before its first trial, so that a trial that never ran
/// can be noticed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TestRecord {
    pub(crate) name: String,
    pub(crate) models: Vec<String>,
    /// Each model runs under each of these. Empty when there are none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) variants: Vec<VariantRecord>,
    pub(crate) repeats: u32,
    /// All the cases that the evaluation has.
    pub(crate) cases: u64,
    /// The cases that this process runs, after filters and sharding.
    pub(crate) selected: u64,
    /// A filter chose only some rows, so the gates are not judged and those rows must pass.
    pub(crate) filtered: bool,
    /// A hash of all the cases and of the options, the same in every shard.
    pub(crate) fingerprint: String,
    /// Empty when the evaluation declares none, so that `pass >= 1` applies.
    pub(crate) gates: Vec<Gate>,
    pub(crate) slices: Vec<String>,
    /// The cases are logged conversations, whose figures are never mixed with a release's.
    pub(crate) production: bool,
    pub(crate) score_each_call: bool,
    /// A suite's hooks can still fail it after its last trial, so it needs an [`EndRecord`].
    pub(crate) awaits_end: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) settle: Option<SettleRecord>,
    /// Where the test comes from, which tells it from another of its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) owner: Option<Owner>,
    /// The patterns of text that may differ between the prompts of two shards.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) masks: Vec<String>,
    /// By tool. Only a shard with a gate on a tool counts them.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub(crate) expected_calls: IndexMap<String, ExpectedCalls>,
}

/// The most calls of one tool that the rows can expect, in one repeat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ExpectedCalls {
    pub(crate) this_shard: u64,
    pub(crate) other_shards: u64,
}

/// What `--settle` made of a test before it ran. Whether and where it stopped follows from its trials.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SettleRecord {
    /// Why it cannot stop early.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) in_full: Option<String>,
    /// How many cases have each value of each field that it is sliced by.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) slices: BTreeMap<String, BTreeMap<String, u64>>,
    /// The test may stop early only at a pass. This is set under `--rerecord`: after an early
    /// failure, the old answers of the remaining cases could outweigh the new ones, and a replay
    /// would pass.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) only_passes: bool,
    /// The test may stop early only at a failure, since any remaining case could fail in a way that
    /// no gate covers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) only_failures: bool,
    /// The number of cases that had been counted before a resume. The resumed test may not stop
    /// sooner, or it could discard failures that it has already seen.
    pub(crate) at_least: u64,
}

impl TestRecord {
    /// The trials that this process is meant to run.
    pub(crate) fn trials(&self) -> u64 {
        let columns = self.models.len() * self.variants.len().max(1);
        self.selected.saturating_mul(self.repeats.into()).saturating_mul(columns as u64)
    }

    /// The variant that `column` runs under.
    pub(crate) fn variant_of(&self, column: &ColumnId) -> &VariantRecord {
        const PLAIN: &VariantRecord =
            &VariantRecord { name: None, stress: false, only_reported: false };
        self.variants.iter().find(|variant| variant.name == column.variant).unwrap_or(PLAIN)
    }

    /// The columns that `--audit` puts faults into. A stress has a fault of its own.
    pub(crate) fn audited_columns(&self) -> Vec<ColumnId> {
        self.columns().into_iter().filter(|column| !self.variant_of(column).stress).collect()
    }

    /// Each model under each variant, in order.
    pub(crate) fn columns(&self) -> Vec<ColumnId> {
        let mut columns = Vec::new();
        for model in &self.models {
            if self.variants.is_empty() {
                columns.push(ColumnId::new(model, None));
            }
            for variant in &self.variants {
                columns.push(ColumnId::new(model, variant.name.as_deref()));
            }
        }
        columns
    }
}

/// One variant of a test.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct VariantRecord {
    /// `None` for the test as it is written.
    pub(crate) name: Option<String>,
    /// It is a stress: a copy of the test's first variant, plus a change that should not affect the
    /// right answer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) stress: bool,
    /// `--stress` added it, so no gate or baseline judges it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) only_reported: bool,
}

/// What a stress did to one trial.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StressRecord {
    /// In words; none if the stress did not apply.
    pub(crate) changes: Vec<String>,
    /// `None` if it did not apply, the trial had an outside fault, or it is unknown.
    pub(crate) held: Option<bool>,
    /// The trial ran, and what evalkit saw of it does not tell whether it held.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) unknown: bool,
    /// Whether it holds does not depend on the evaluation's score.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_own_rule: bool,
}

/// What `--explain` found out about a failing trial.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Explanation {
    pub(crate) outcome: SearchOutcome,
    /// The case passes without these. Both are empty unless a cause was confirmed.
    pub(crate) tools: Vec<String>,
    /// Numbered from 1.
    pub(crate) system_lines: Vec<usize>,
    /// How each of those lines begins.
    pub(crate) system_texts: Vec<String>,
    /// How many passed, of the `tries` that decided the outcome.
    pub(crate) passes: u32,
    pub(crate) tries: u32,
    /// The answers that the whole search took, and their tokens and cost.
    pub(crate) requests: u32,
    pub(crate) usage: BTreeMap<Purpose, Usage>,
    /// Why the search was stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
}

/// How the search for a failure's cause ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SearchOutcome {
    Cause,
    /// It passed when it was run again unchanged.
    Flaky,
    /// A removal passed once, and not every time after that.
    NotConfirmed,
    NothingToRemove,
    NothingHelps,
    #[default]
    #[serde(other)]
    Stopped,
}

/// One model under one variant. Each column of a test has its own figures and its own verdict.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ColumnId {
    pub(crate) model: String,
    pub(crate) variant: Option<String>,
}

impl ColumnId {
    pub(crate) fn new(model: &str, variant: Option<&str>) -> Self {
        Self { model: model.to_owned(), variant: variant.map(str::to_owned) }
    }
}

impl fmt::Display for ColumnId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.variant {
            None => f.write_str(&self.model),
            Some(variant) if self.model == NO_MODEL => write!(f, "[{variant}]"),
            Some(variant) => write!(f, "{} [{variant}]", self.model),
        }
    }
}

/// A condition on a metric over an evaluation's trials.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gate {
    pub(crate) metric: String,
    pub(crate) bound: Bound,
    /// A rate from 0 to 1, milliseconds for a latency, or US dollars for a cost.
    pub(crate) threshold: f64,
    /// Written as `overall(..)`: required of the whole test, and not of each slice.
    #[serde(default)]
    pub(crate) overall: bool,
}

/// Which side of its threshold a gate demands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Bound {
    #[serde(rename = ">=")]
    AtLeast,
    #[serde(rename = "<=")]
    AtMost,
}

/// One case, run once against one model.
///
/// `T` is the trace; a reader that does not need it passes [`serde::de::IgnoredAny`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TrialRecord<T = Trace> {
    pub(crate) test: String,
    /// `None` when the function alone is the case.
    pub(crate) row: Option<String>,
    /// The model that answered; several, joined by `+`, if a fallback took over halfway.
    pub(crate) model: String,
    /// The model that was asked, when a fallback answered in its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) asked: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) variant: Option<String>,
    pub(crate) repeat: u32,
    pub(crate) score: f64,
    pub(crate) reason: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) differences: Vec<Difference>,
    pub(crate) fault: Option<Fault>,
    #[serde(default)]
    pub(crate) metrics: Metrics,
    #[serde(default)]
    pub(crate) data: Map<String, Value>,
    /// The case's short scalar fields and the score's labels: what trials can be sliced by.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub(crate) labels: IndexMap<String, String>,
    /// `None` when the function alone is the case, and in the runs of earlier releases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) row_hashes: Option<RowHashes>,
    /// After a fault, the calls that its row expects, if that is known, with none of them made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) routes: Vec<Route>,
    /// The id of the [`Offer`] that its model was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) offer: Option<String>,
    /// In a shard, the prompts that its agent sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sent: Option<Box<Sent>>,
    /// The first layer that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) blame: Option<String>,
    /// Why the score is below 1, if its scorer said.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) causes: Vec<Cause>,
    /// The metrics that came from a judge.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) judged: Vec<String>,
    /// The error that satisfied `should_error`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) expected_error: Option<String>,
    /// The case's `expected*` fields that its type does not take by itself, each with whether the
    /// function asked for it.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub(crate) fields_read: IndexMap<String, bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stress: Option<StressRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) explanation: Option<Box<Explanation>>,
    /// One for each tool call, under `score_each_call`; empty when there was no call to evaluate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) call_scores: Option<Vec<CallScore>>,
    /// Tokens and cost, for each purpose that a model was called for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) usage: BTreeMap<Purpose, Usage>,
    /// How long the case took, without hooks, queueing, backing off, the judge or the simulated
    /// user. `None` in a replay of a recording that holds no times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) latency_ms: Option<f64>,
    /// Under `--settle`, where its case comes in the seeded order, from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) place: Option<u64>,
    /// Under `--settle`, the function put it in another slice than its row did.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) relabelled: bool,
    /// When the trial ended, in milliseconds since 1970.
    #[serde(default)]
    pub(crate) ended_at_ms: i64,
    pub(crate) trace: T,
}

impl<T> TrialRecord<T> {
    /// With test, row and repeat, it identifies the trial.
    pub(crate) fn column(&self) -> ColumnId {
        ColumnId::new(self.planned_model(), self.variant.as_deref())
    }

    /// The same trial as a fault that was found only later. Its data and labels stay.
    pub(crate) fn overruled(mut self, fault: Fault, reason: impl ToString) -> Self {
        (self.score, self.fault, self.reason) = (0.0, Some(fault), Some(reason.to_string()));
        (self.metrics, self.differences, self.causes) = Default::default();
        (self.judged, self.blame) = Default::default();
        self.routes.iter_mut().for_each(|route| (route.called, route.invented) = (None, false));
        self
    }

    /// The model that the plan named.
    pub(crate) fn planned_model(&self) -> &str {
        self.asked.as_deref().unwrap_or(&self.model)
    }

    /// Whether the model that was asked scored 1.
    pub(crate) fn passed(&self) -> bool {
        self.score == 1.0 && self.fault.is_none() && self.planned_model() == self.model
    }
}

/// Marks that every suite around a test has been cleaned up, and that any failures of the cleanup are
/// stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct EndRecord {
    pub(crate) test: String,
}

/// What fails a test but belongs to no one trial: a failed `after_all`, or why its trials were
/// stopped. It stands until a resume plans the test again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ProblemRecord {
    pub(crate) test: String,
    pub(crate) model: Option<String>,
    pub(crate) fault: Fault,
    pub(crate) reason: String,
    /// A shard never saw this tool. The problem counts only in the merged run, if no shard did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unless_offered: Option<String>,
}

/// How a test stood against the run's baseline, stored so that the verdict outlives the baseline's
/// file. Like a problem, it stands until a resume plans the test again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct BaselineRecord {
    pub(crate) test: String,
    pub(crate) name: String,
    /// What the baseline lacks, each with a hint. Any of these fails the test.
    pub(crate) missing: Vec<String>,
    /// Other tests, which the baseline holds and their target no longer defines. They fail this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) deleted: Vec<String>,
    pub(crate) comparisons: Vec<Comparison>,
}

impl BaselineRecord {
    /// It failed for what the comparison found, and not only for what the baseline lacks.
    pub(crate) fn regressed(&self) -> bool {
        !self.deleted.is_empty() || self.comparisons.iter().any(Comparison::regressed)
    }

    pub(crate) fn passed(&self) -> bool {
        self.has_the_same_tests() && self.comparisons.iter().all(Comparison::passed)
    }

    /// Nothing is missing from the baseline, and no test from the run.
    pub(crate) fn has_the_same_tests(&self) -> bool {
        self.missing.is_empty() && self.deleted.is_empty()
    }
}

/// One model's cases, paired by id with those of a baseline or an earlier run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Comparison {
    /// The column, as [`ColumnId`] shows it.
    pub(crate) model: String,
    /// The column on the earlier side.
    pub(crate) against: String,
    pub(crate) finding: Finding,
    /// The cases that were answered on both sides.
    pub(crate) paired: u64,
    /// The cases on the later side only, unless the earlier run left some out.
    pub(crate) added: u64,
    /// The cases that were not compared, as an outside fault or a fallback hit either side.
    pub(crate) unanswered: u64,
    /// The cases on the earlier side only, unless a filter or a shard left them out.
    pub(crate) vanished: Listed,
    pub(crate) broke: Listed,
    pub(crate) fixed: Listed,
    /// Under `--no-broken`, the cases that always passed on the earlier side, and fail now.
    #[serde(default, skip_serializing_if = "Listed::is_empty")]
    pub(crate) forbidden: Listed,
    /// The cases behind `broke` and `fixed`, so that a report can show each after the baseline's
    /// file has changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) moved: Vec<Moved>,
    pub(crate) changes: Vec<Change>,
    /// The earlier side's metrics that no case has on both sides.
    pub(crate) untested: Vec<String>,
}

impl Comparison {
    pub(crate) fn passed(&self) -> bool {
        !self.regressed() && self.finding != Finding::NotCompared
    }

    /// It failed for what the model answered, or for what became of the dataset.
    pub(crate) fn regressed(&self) -> bool {
        self.finding == Finding::Worse || !self.vanished.is_empty() || !self.forbidden.is_empty()
    }
}

/// What a comparison shows, over all its metrics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Finding {
    /// Some metric is significantly worse.
    Worse,
    /// Some metric is significantly better, and none is significantly worse.
    Better,
    /// Cases changed, but no more than chance explains.
    NotSignificant,
    /// So few cases changed, or were paired, that no outcome could have been significant.
    #[default]
    TooFewCases,
    Unchanged,
    /// No case was answered, or those that were not could hide what would fail the comparison.
    NotCompared,
}

/// How one metric differs from a baseline or from the first model, over the cases that both have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Change {
    pub(crate) metric: String,
    /// `None` for an amount such as the cost, of which only the direction is compared.
    pub(crate) before: Option<Estimate>,
    pub(crate) after: Option<Estimate>,
    /// The cases that got worse.
    pub(crate) worse: u64,
    /// The cases that got better.
    pub(crate) better: u64,
    /// It is corrected for the number of changes that were tested together. Against a baseline it is
    /// one-sided, in the direction of the change. Between models it is two-sided.
    pub(crate) p_value: f64,
    /// `None` when the change is not significant.
    pub(crate) shift: Option<Shift>,
}

/// A case that broke or was fixed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Moved {
    pub(crate) row: String,
    pub(crate) shift: Shift,
    /// The earlier side's score in each repeat; `None` for a fault.
    pub(crate) scores: Vec<Option<f64>>,
    /// Each compared metric, before and after: its mean over the paired repeats that have it.
    pub(crate) values: IndexMap<String, [Option<f64>; 2]>,
}

/// The direction of a difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Shift {
    Worse,
    Better,
}

/// A number of cases, and the ids of the first few. The function alone has an empty id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub(crate) count: u64,
    pub(crate) rows: Vec<String>,
}

impl Listed {
    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }
}
