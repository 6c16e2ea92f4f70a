//! What an evaluation says about one trial.

mod call;
mod cause;
mod fault;
mod finding;
mod joining;
pub(crate) mod schema;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use call::CallCheck;
pub use call::CallScore;
pub(crate) use cause::Cause;
pub(crate) use fault::Fault;
pub(crate) use finding::{Difference, Finding, from_parting};

/// Named parts of a score, in the order in which they were set.
pub(crate) type Metrics = IndexMap<String, f64>;

/// The names under which a summary shows the score itself.
const WHOLE: [&str; 2] = ["score", "pass"];

/// The most differences that one check stores.
const MOST_DIFFERENCES: usize = 100;

/// The result of one trial: a value from 0 to 1, with a reason, metrics and any data.
///
/// ```
/// use evalkit::prelude::*;
///
/// let score = Score::new(0.5).reason("the city is wrong").metric("polite", true).data("words", 12);
/// assert!(!score.passed());
/// assert_eq!(score.get_metric("polite"), Some(1.0));
/// ```
///
/// A value or a metric outside 0 to 1, or NaN, makes the trial an `error` fault.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Score {
    pub(crate) value: f64,
    pub(crate) reason: Option<String>,
    /// The values behind a failure. They stay when the reason is replaced.
    pub(crate) differences: Vec<Difference>,
    pub(crate) metrics: Metrics,
    pub(crate) data: Map<String, Value>,
    pub(crate) labels: IndexMap<String, String>,
    /// Expected against called tools, for the confusion matrix.
    pub(crate) routes: Vec<Route>,
    /// The first layer that failed.
    pub(crate) blame: Option<String>,
    /// Why the value is below 1. If the scorer gave no causes, any metric may be responsible.
    pub(crate) causes: Vec<Cause>,
    /// The metrics that came from a judge.
    pub(crate) judged: Vec<String>,
    /// A mistake in building the score, which makes the trial an `error` fault.
    pub(crate) mistake: Option<String>,
}

/// One cell of the confusion matrix. `None` is "no call".
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Route {
    pub(crate) expected: Option<String>,
    pub(crate) called: Option<String>,
    /// The called tool was not on offer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) invented: bool,
}

impl Score {
    /// A score of `value`, from 0 (wrong) to 1 (right). Only 1 is a pass.
    pub fn new(value: f64) -> Self {
        Self {
            value,
            reason: None,
            differences: Vec::new(),
            metrics: Metrics::default(),
            data: Map::new(),
            labels: IndexMap::default(),
            routes: Vec::new(),
            blame: None,
            causes: Vec::new(),
            judged: Vec::new(),
            mistake: None,
        }
    }

    /// A score that cannot be recorded, because the evaluation asked for something senseless.
    pub(crate) fn mistaken(mistake: impl ToString) -> Self {
        let mistake = mistake.to_string();
        Self { mistake: Some(mistake.clone()), ..Self::new(0.0).reason(mistake) }
    }

    /// 1 if there are no findings, and otherwise 0 with them as the reason.
    pub(crate) fn from_findings(findings: impl IntoIterator<Item: Into<Finding>>) -> Self {
        let findings: Vec<Finding> = findings.into_iter().map(Into::into).collect();
        if findings.is_empty() { Self::new(1.0) } else { Self::new(0.0).explained(findings, "; ") }
    }

    pub(crate) fn explained(mut self, findings: Vec<Finding>, separator: &str) -> Self {
        let (sentences, differences): (Vec<_>, Vec<_>) =
            findings.into_iter().map(|finding| (finding.sentence, finding.difference)).unzip();
        self.differences = differences.into_iter().flatten().take(MOST_DIFFERENCES).collect();
        self.reason(sentences.join(separator))
    }

    /// Says why the score is what it is.
    pub fn reason(mut self, reason: impl Into<String>) -> Self {
        self.reason = Some(reason.into());
        self
    }

    /// Sets a named part of the score, from 0 to 1, which a gate can refer to. A `bool` is 0 or 1.
    ///
    /// If you made the score with [`new`](Self::new) and it fails, each metric below 1 needs a
    /// gate. Store a figure that is no part of the score with [`data`](Self::data).
    pub fn metric(mut self, name: impl Into<String>, value: impl Into<f64>) -> Self {
        self.metrics.insert(name.into(), value.into());
        self
    }

    /// Stores any value with the trial. The summary averages the numbers.
    pub fn data(mut self, key: impl Into<String>, value: impl Serialize) -> Self {
        let key = key.into();
        match serde_json::to_value(value) {
            Ok(value) => drop(self.data.insert(key, evalkit_providers::json::storable(value))),
            Err(error) => self.mistake = Some(format!("data `{key}` is not JSON: {error}")),
        }
        self
    }

    /// Puts the trial in a slice, as a field of its row would.
    pub fn label(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.labels.insert(key.into(), value.to_string());
        self
    }

    /// Says that the score, and each metric set so far, rests on a judge, as a check of
    /// [extracted claims](crate::judge::Judge::extract) does. Summaries mark them.
    pub fn judged(mut self) -> Self {
        self.judged = self.metrics.keys().cloned().chain(WHOLE.map(str::to_owned)).collect();
        self
    }

    /// The value, from 0 to 1.
    pub fn value(&self) -> f64 {
        self.value
    }

    /// Whether the value is 1.
    pub fn passed(&self) -> bool {
        self.value == 1.0 && self.invalid().is_none()
    }

    /// The reason, if one was given.
    pub fn get_reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// A metric's value, if it was set.
    pub fn get_metric(&self, name: &str) -> Option<f64> {
        self.metrics.get(name).copied()
    }

    /// Why this cannot be recorded as a score.
    pub(crate) fn invalid(&self) -> Option<String> {
        let in_range = |value: f64| (0.0..=1.0).contains(&value);
        if let Some(mistake) = &self.mistake {
            return Some(mistake.clone());
        }
        if !in_range(self.value) {
            return Some(format!("the score is {}, but must be from 0 to 1", self.value));
        }
        let (name, value) = self.metrics.iter().find(|(_, value)| !in_range(**value))?;
        Some(format!(
            "metric `{name}` is {value}, but must be from 0 to 1; attach other numbers with `.data`"
        ))
    }
}

impl From<f64> for Score {
    fn from(value: f64) -> Self {
        Self::new(value)
    }
}

impl From<bool> for Score {
    fn from(passed: bool) -> Self {
        Self::new(passed.into())
    }
}

/// An evaluation that returns nothing passes by reaching its end.
impl From<()> for Score {
    fn from((): ()) -> Self {
        Self::new(1.0)
    }
}
