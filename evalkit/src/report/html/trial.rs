//! One trial as the page's script reads it: an entry in the list, and what that opens to.

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::address::{Tag, case_id, side_id};
use super::steps::StepRow;
use super::{name, text};
use crate::report::run::{measured, outputs, trial_facts, trial_outcome};
use crate::report::text::{count, duration, fit};
use crate::report::verdict;
use crate::results::record::{Bound, Gate, TrialRecord};
use crate::results::summary::{Choice, Counted, TestSummary, WITHOUT, is_mistake};
use crate::score::{CallScore, Difference};
use crate::support::text::excerpt;
use crate::trace::Trace;

pub(super) type UnparsedTrial = TrialRecord<Box<RawValue>>;

/// The most characters of a prompt or a reason in the list.
const BRIEF: usize = 200;

/// The most bytes of one trial's steps, and again of its data and of its calls' results.
const LONGEST_PART: usize = 200_000;

/// What a piece counts for against [`LONGEST_PART`], beside its text.
const OVERHEAD: usize = 100;

/// What became of a trial, in the order of the list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Failed,
    /// It scored 1, though one of its calls did not.
    FailedCall,
    /// It failed in a column that `--stress` added, which no gate judges.
    Ungated,
    Passed,
    /// Its stress changed nothing, so it neither passed nor failed.
    NotApplied,
}

impl Kind {
    pub(super) fn of(trial: &UnparsedTrial, counted: Counted) -> Self {
        match trial.call_scores.iter().flatten().all(|call| call.score == 1.0) {
            _ if counted == Counted::NotApplied => Self::NotApplied,
            true if trial.passed() => Self::Passed,
            _ if counted == Counted::InReportOnly => Self::Ungated,
            false if trial.passed() => Self::FailedCall,
            _ => Self::Failed,
        }
    }
}

/// One column's trials of one test, by their places in the summary.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(super) struct Scope {
    pub(super) test: usize,
    pub(super) column: usize,
    /// They are of the run that this one is compared with, and so are never listed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) earlier: bool,
}

#[derive(Serialize)]
pub(super) struct Entry {
    #[serde(flatten)]
    pub(super) scope: Scope,
    /// With the side and the repeat, it makes the trial's address.
    pub(super) case: String,
    pub(super) side: String,
    pub(super) row: String,
    pub(super) repeat: u32,
    pub(super) kind: Kind,
    /// The score, or the fault.
    outcome: String,
    prompt: String,
    reason: String,
    time: String,
    /// A route is here once for each call that took it.
    tags: Vec<Tag>,
}

impl Entry {
    pub(super) fn new(trial: &UnparsedTrial, test: &TestSummary, scope: Scope, kind: Kind) -> Self {
        let fields = test.columns().nth(scope.column).into_iter().flat_map(|model| &model.slices);
        let slices = fields.map(|field| {
            Tag::slice(&field.field, trial.labels.get(&field.field).map_or(WITHOUT, String::as_str))
        });
        let routes =
            trial.routes.iter().map(Choice::of).map(|(row, column)| Tag::route(&row, &column));
        // The summary counts no route and no blame of a faulted trial.
        let scored = routes.chain(trial.blame.as_deref().map(Tag::blame));
        let tags = slices.chain(scored.filter(|_| trial.fault.is_none()));
        let failed_call = trial.call_scores.iter().flatten().find(|call| call.score != 1.0);
        let reason = trial.reason.as_ref().filter(|_| !trial.passed());
        let reason = reason.or(failed_call.map(|call| &call.reason));
        let brief = |text: &String| fit(&excerpt(text, BRIEF).replace('\n', " · "), BRIEF);
        Self {
            scope,
            case: case_id(&test.name, trial.row.as_deref().unwrap_or_default()),
            side: side_id(&trial.column().to_string(), scope.earlier),
            row: name(trial.row.as_deref().unwrap_or_default()),
            repeat: trial.repeat,
            kind,
            outcome: match trial.fault {
                Some(fault) => fault.to_string(),
                None if kind == Kind::NotApplied => "not applied".to_owned(),
                None => verdict::score(trial.score),
            },
            prompt: trial.labels.get("prompt").map(brief).unwrap_or_default(),
            reason: reason.map(brief).unwrap_or_default(),
            time: trial.latency_ms.map(duration).unwrap_or_default(),
            tags: tags.filter(|_| kind != Kind::NotApplied).collect(),
        }
    }
}

#[derive(Serialize)]
pub(super) struct Detail {
    outcome: String,
    facts: Vec<String>,
    labels: Vec<[String; 2]>,
    reason: String,
    metrics: Vec<MetricView>,
    /// What a stress changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stress: Vec<String>,
    differences: Vec<Difference>,
    steps: Vec<StepRow>,
    ending: Option<String>,
    /// What the agent responded and printed, each part with its title.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    output: Vec<(&'static str, String)>,
    calls: Option<Vec<CallView>>,
    data: Vec<[String; 2]>,
    rerun: String,
    /// What is missing, and why.
    notes: Vec<String>,
}

/// One metric of a trial, such as the verdict of a `check` command or of a judge.
#[derive(Serialize)]
struct MetricView {
    name: String,
    value: String,
    /// `None` for a value that is neither a pass nor a failure.
    passed: Option<bool>,
    judged: bool,
}

#[derive(Serialize)]
struct CallView {
    name: String,
    passed: bool,
    score: String,
    reason: String,
    /// Each check, and whether the call passed it.
    checks: Vec<(String, bool)>,
}

impl Detail {
    pub(super) fn new(trial: &UnparsedTrial, test: &TestSummary) -> Self {
        let mut notes = Vec::new();
        let trace: Trace = serde_json::from_str(trial.trace.get()).unwrap_or_else(|error| {
            notes.push(name(&format!("The trace cannot be shown ({error}).")));
            Trace::default()
        });
        notes.extend(trace.unknown_calls_reason().as_deref().map(text));
        let steps = within(StepRow::all(&trace), StepRow::size, "steps", &mut notes);
        let output = outputs(&trace).into_iter().map(|(title, output)| (title, text(&output)));
        let calls = trial.call_scores.as_ref().map(|calls| {
            let calls = calls.iter().map(CallView::new).collect();
            within(calls, |call| call.reason.len(), "calls' results", &mut notes)
        });
        let data = trial.data.iter().map(|(key, value)| [name(key), data(value)]).collect();
        let data = within(data, |[_, value]| value.len(), "data fields", &mut notes);
        let shown = |Difference { path, expected, got }: &Difference| Difference {
            path: text(path),
            expected: expected.as_deref().map(text),
            got: got.as_deref().map(text),
        };
        let size = |difference: &Difference| {
            difference.expected.iter().chain(&difference.got).map(String::len).sum()
        };
        let differences = trial.differences.iter().map(shown).collect();
        // Labels, metrics and a stress have parts of their own. Labels are shown one to a line,
        // because one in a right-to-left script could reorder its neighbours.
        let (labels, metrics, stress) = Default::default();
        let rest = TrialRecord { labels, metrics, stress, ..trial.clone() };
        Self {
            outcome: name(&trial_outcome(trial)),
            facts: trial_facts(&rest).iter().map(|fact| text(fact)).collect(),
            labels: trial.labels.iter().map(|(key, label)| [name(key), text(label)]).collect(),
            stress: trial
                .stress
                .iter()
                .flat_map(|stress| &stress.changes)
                .map(|change| text(change))
                .collect(),
            differences: within(differences, size, "differences", &mut notes),
            reason: text(trial.reason.as_deref().unwrap_or_default()),
            metrics: MetricView::all(trial, test),
            steps,
            output: output.collect(),
            ending: trace.ending.map(|ending| text(&ending.to_string())),
            calls,
            data,
            rerun: verdict::command(&test.rerun_case(trial.planned_model(), trial.row.as_deref())),
            notes,
        }
    }
}

impl MetricView {
    fn all(trial: &UnparsedTrial, test: &TestSummary) -> Vec<Self> {
        let gates = test.models.iter().flat_map(|model| &model.gates).map(|result| &result.gate);
        let view = |(metric, value): (&String, &f64)| {
            let is_capped = |gate: &Gate| gate.metric == *metric && gate.bound == Bound::AtMost;
            let passed = match *value {
                _ if is_mistake(metric) || gates.clone().any(is_capped) => None,
                1.0 => Some(true),
                // In a trial that passed, a 0 only records that something did not happen.
                0.0 if !trial.passed() => Some(false),
                _ => None,
            };
            let judged = trial.judged.contains(metric);
            Self { name: name(metric), value: verdict::score(*value), passed, judged }
        };
        measured(trial).map(view).collect()
    }
}

/// The first of `pieces`, as far as [`LONGEST_PART`], with a note if that is not all.
fn within<T>(
    mut pieces: Vec<T>,
    size: impl Fn(&T) -> usize,
    what: &str,
    notes: &mut Vec<String>,
) -> Vec<T> {
    let mut used = 0;
    let is_past = |piece: &T| {
        used += size(piece) + OVERHEAD;
        used > LONGEST_PART
    };
    if let Some(end) = pieces.iter().position(is_past) {
        let (kept, all) = (count(end as u64), count(pieces.len() as u64));
        notes.push(format!("Only the first {kept} of {all} {what} are shown."));
        pieces.truncate(end);
    }
    pieces
}

impl CallView {
    fn new(call: &CallScore) -> Self {
        Self {
            name: name(&call.name),
            passed: call.score == 1.0,
            score: verdict::score(call.score),
            reason: text(&call.reason),
            checks: call.checks.iter().map(|(check, value)| (name(check), *value == 1.0)).collect(),
        }
    }
}

fn data(value: &Value) -> String {
    value.as_str().map_or_else(|| text(&format!("{value:#}")), text)
}
