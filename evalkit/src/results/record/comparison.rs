//! The stored comparison of a test with a baseline or an earlier run.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::stats::Estimate;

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
    /// The column, as [`super::ColumnId`] shows it.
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
