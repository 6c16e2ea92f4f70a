//! The stored result of a trial.

use std::collections::BTreeMap;

use evalkit_providers::Usage;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::ColumnId;
use crate::results::row_hashes::RowHashes;
use crate::score::{CallScore, Cause, Difference, Fault, Metrics, Route};
use crate::trace::{Purpose, Sent, Trace};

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
