//! Expected against called tools.

use std::collections::BTreeMap;

use crate::score::Route;
use crate::stats::Estimate;
use crate::support::distinct;

/// Past this many distinct pairs of tools, as when each row brings its own, no matrix is kept.
const MAX_CELLS: usize = 20_000;

/// A row or a column of the matrix.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Choice {
    Tool(String),
    NoCall,
    /// Any tool that was not on offer.
    Invented,
}

impl Choice {
    /// The row and the column that `route` is counted in.
    pub(crate) fn of(route: &Route) -> (Self, Self) {
        let choice = |tool: &Option<String>| tool.clone().map_or(Self::NoCall, Self::Tool);
        let called = if route.invented { Self::Invented } else { choice(&route.called) };
        (choice(&route.expected), called)
    }

    pub(crate) fn label(&self) -> &str {
        match self {
            Self::Tool(name) => name,
            Self::NoCall => "(no call)",
            Self::Invented => "(invented)",
        }
    }
}

/// The confusion matrix of one model.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Confusion {
    /// All that was expected or called: tools by name, then "no call" and "invented".
    pub(crate) choices: Vec<ChoiceSummary>,
    /// The cells that are not 0, most frequent first.
    pub(crate) cells: Vec<ConfusionCell>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ChoiceSummary {
    pub(crate) choice: Choice,
    /// How often it was expected when it was called; `None` if it never was called.
    pub(crate) precision: Option<Estimate>,
    /// How often it was called when it was expected; `None` if it never was expected.
    pub(crate) recall: Option<Estimate>,
}

/// `expected` and `called` are places in [`Confusion::choices`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ConfusionCell {
    pub(crate) expected: usize,
    pub(crate) called: usize,
    pub(crate) count: u64,
}

#[derive(Debug, Default)]
pub(super) struct Routes(BTreeMap<(Choice, Choice), u64>);

impl Routes {
    pub(super) fn add(&mut self, route: &Route) {
        if self.0.len() > MAX_CELLS {
            return;
        }
        *self.0.entry(Choice::of(route)).or_default() += 1;
    }

    pub(super) fn finish(&self, repeats: u32) -> Option<Confusion> {
        if !(1..=MAX_CELLS).contains(&self.0.len()) {
            return None;
        }
        let mut choices = Vec::new();
        for (row, column) in self.0.keys() {
            choices.extend([row, column]);
        }
        let choices = distinct(choices);
        let place = |choice: &Choice| choices.partition_point(|other| *other < choice);
        let [mut right, mut expected, mut called] = [(); 3].map(|()| vec![0; choices.len()]);
        let mut cells = Vec::new();
        for ((row, column), &count) in &self.0 {
            let cell = ConfusionCell { expected: place(row), called: place(column), count };
            expected[cell.expected] += count;
            called[cell.called] += count;
            right[cell.called] += if row == column { count } else { 0 };
            cells.push(cell);
        }
        cells.sort_by_key(|cell| std::cmp::Reverse(cell.count));
        // Repeats are taken to agree fully, which can only widen the interval.
        let rate = |hits: u64, n: u64| {
            let size = (n as f64 / f64::from(repeats)).max(1.0);
            (n > 0).then(|| Estimate::wilson(hits as f64 / n as f64, size, n))
        };
        let summary = |(index, choice): (usize, &&Choice)| ChoiceSummary {
            choice: (*choice).clone(),
            precision: rate(right[index], called[index]).filter(|_| **choice != Choice::Invented),
            recall: rate(right[index], expected[index]),
        };
        Some(Confusion { choices: choices.iter().enumerate().map(summary).collect(), cells })
    }
}
