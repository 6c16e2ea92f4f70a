//! Production health: signals by period, and the shifts among them. It computes, and never prints.
//!
//! | Signal | Is |
//! |---|---|
//! | dependency error rate | failures among the requests to a server: client spans, or the calls that name it. `model` is one too |
//! | tool error rate | errors among the calls that ran, at any depth |
//! | share of calls | unparsable, denied, with no result and, with `--tools`, those that break their schema or name no offered tool |
//! | share of runs that call it | for each tool, such as a fallback or an escalation |
//! | share of runs | ending unknown, when a log stops short; not completed, among the rest; and each value of each outcome attribute, among the runs that have it |
//! | evaluated rate | each metric of `--run`, from the first repeat of the random sample. A faulted trial counts at the worst value |
//! | median and p95 latency | the time that a run spent in the model, a tool or a dependency, to within 2%, and the whole run's |
//! | cost per 1,000 runs | split in the same way, where the log gives costs. No price list is applied |
//!
//! Rates are compared by Fisher's exact test, with the calls of one run discounted as far as they
//! agree; latencies by Mood's test; and mean costs, from 30 runs on, by a z-test. Latency and cost
//! must also move by a tenth. Shifts are ranked by their first period, and then by Cohen's h. The
//! number of runs is shown but not tested, and a tool that is new has no earlier error rate.
//!
//! A panel of over 1,000 columns is refused. Past 500 rows of a kind or 20 values of an outcome,
//! the rest count as `(other)`.

mod collect;
mod measure;
mod observe;
mod shift;
mod stored;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub(crate) use collect::{Collector, Options};

use crate::production::import::UNDATED;
use crate::stats::Estimate;

/// The version of a serialised [`Panel`]. Fields may be added without changing it.
const VERSION: u32 = 1;

/// The most columns that a panel has.
const MAX_PERIODS: usize = 1000;

/// What the columns of a panel are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum By {
    Day,
    Hour,
    #[serde(untagged)]
    Attribute(String),
}

impl From<&str> for By {
    fn from(name: &str) -> Self {
        match name {
            "day" => Self::Day,
            "hour" => Self::Hour,
            attribute => Self::Attribute(attribute.to_owned()),
        }
    }
}

impl By {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Day => "day",
            Self::Hour => "hour",
            Self::Attribute(name) => name,
        }
    }
}

/// Periods across and signals down.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Panel {
    pub(crate) version: u32,
    pub(crate) by: By,
    /// The signals that moved: the earliest first, and of those the one that moved furthest.
    pub(crate) shifts: Vec<Shift>,
    /// The rates that moved on too few observations to tell a large fault from chance.
    pub(crate) too_few_to_tell: Vec<Shift>,
    /// How many comparisons were made. Each p-value is corrected for those of the signals that vary.
    pub(crate) comparisons: usize,
    pub(crate) periods: Vec<Period>,
    /// In the order of their kinds, then of their names.
    pub(crate) signals: Vec<Signal>,
    /// What the panel leaves out, or cannot vouch for.
    pub(crate) warnings: Vec<String>,
}

impl Panel {
    /// In a panel by day or hour, the column of the conversations that have no time. It is never
    /// compared with another column.
    pub(crate) fn undated(&self) -> Option<&Period> {
        let is_by_time = !matches!(self.by, By::Attribute(_));
        self.periods.iter().find(|period| is_by_time && period.name == UNDATED)
    }
}

/// One column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Period {
    /// `2026-12-01`, `2026-12-01T09`, or a value of the attribute.
    pub(crate) name: String,
    /// The conversations in the logs.
    pub(crate) runs: u64,
}

/// One row.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Signal {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    /// One for each period; `None` where nothing was observed.
    pub(crate) cells: Vec<Option<Cell>>,
}

/// What a signal measures. The kinds are ordered from likely cause to likely effect, which breaks
/// ties when shifts are ranked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    /// Failed requests to a dependency, of all requests to it.
    DependencyErrors,
    /// Failed calls of a tool, of those that ran.
    ToolErrors,
    /// Calls that were unparsable, broke their schema or were denied, of all calls.
    BadCalls,
    /// Runs that called a tool, of all runs.
    ToolUse,
    /// Runs that ended in some way.
    Outcome,
    /// A metric of a trace evaluation.
    Metric,
    /// The milliseconds that the median run spent in a layer.
    LatencyP50,
    LatencyP95,
    /// The mean US dollars that a run spent in a layer.
    Cost,
}

impl Kind {
    pub(crate) fn is_rate(self) -> bool {
        !matches!(self, Self::LatencyP50 | Self::LatencyP95 | Self::Cost)
    }
}

/// One signal in one period.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Cell {
    #[serde(flatten)]
    pub(crate) estimate: Estimate,
    /// It is part of a shift.
    pub(crate) shifted: bool,
}

/// The first period in which a signal moved.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Shift {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    /// In a panel by hour, a whole day when the hour cannot be told.
    pub(crate) period: String,
    /// Over all the periods before it.
    pub(crate) before: Estimate,
    /// The value in that period. For a lasting shift that no single period shows, the value over
    /// that period and all later ones.
    pub(crate) after: Estimate,
    /// How far it moved, as Cohen's h: from 0 to π.
    pub(crate) size: f64,
    /// Corrected for the number of comparisons.
    pub(crate) p: f64,
}
