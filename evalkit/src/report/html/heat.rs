//! The confusion matrix as a heat map, whose cells lead to their cases.

use std::collections::{BTreeSet, HashMap};

use askama::Template;
use askama::filters::HtmlSafe;

use super::address::{Address, Tag};
use super::figures::{Figure, Figures, Link};
use super::name;
use crate::report::text::count;
use crate::results::summary::{Confusion, Unit};

/// The most tools that are drawn.
const MOST_CHOICES: usize = 30;

/// The shades that a cell can have, beside none.
const SHADES: u64 = 5;

#[derive(Template)]
#[template(path = "heat.html", whitespace = "minimize")]
pub(super) struct HeatMap {
    columns: Vec<String>,
    rows: Vec<(String, Vec<Option<Cell>>)>,
    /// How many choices are drawn, and how many there are.
    drawn: usize,
    choices: usize,
    rates: Figures,
}

impl HtmlSafe for HeatMap {}

struct Cell {
    count: String,
    is_right: bool,
    /// By its share of the row.
    shade: u64,
    link: Link,
}

impl HeatMap {
    pub(super) fn new(matrix: &Confusion, cases: &Address) -> Self {
        let drawn = most_confused(matrix);
        let counts: HashMap<_, _> =
            matrix.cells.iter().map(|cell| ((cell.expected, cell.called), cell.count)).collect();
        let choice = |index: usize| &matrix.choices[index].choice;
        let is_called = |column: &usize| matrix.cells.iter().any(|cell| cell.called == *column);
        let is_expected = |row: &usize| matrix.choices[*row].recall.is_some();
        // A tool that was expected and never called keeps its column, so that the diagonal shows.
        let columns: Vec<_> = drawn
            .iter()
            .copied()
            .filter(|choice| is_expected(choice) || is_called(choice))
            .collect();
        let row = |row: usize| {
            let total = matrix.choices[row].recall.map_or(1, |recall| recall.n);
            let cell = |column: &usize| {
                let (expected, called) = (choice(row), choice(*column));
                counts.get(&(row, *column)).map(|calls| Cell {
                    count: count(*calls),
                    is_right: row == *column,
                    shade: (calls * SHADES).div_ceil(total),
                    link: cases.only(
                        Tag::route(expected, called),
                        &format!("expected {}, called {}", expected.label(), called.label()),
                    ),
                })
            };
            (name(choice(row).label()), columns.iter().map(cell).collect())
        };
        let rates = drawn.iter().map(|index| &matrix.choices[*index]).flat_map(|choice| {
            let rates = [("recall", choice.recall), ("precision", choice.precision)];
            rates.into_iter().filter(|(_, rate)| rate.is_some()).map(|(note, rate)| {
                Figure::new(choice.choice.label(), rate.as_ref(), Unit::Rate).note(note)
            })
        });
        Self {
            rows: drawn.iter().copied().filter(is_expected).map(row).collect(),
            columns: columns.iter().map(|column| name(choice(*column).label())).collect(),
            drawn: drawn.len(),
            choices: matrix.choices.len(),
            rates: Figures::new("", ["Tool", ""], rates),
        }
    }
}

/// The choices of the most frequent mistakes, and then of the most frequent right calls.
fn most_confused(matrix: &Confusion) -> BTreeSet<usize> {
    let mut cells: Vec<_> = matrix.cells.iter().collect();
    cells.sort_by_key(|cell| cell.expected == cell.called);
    let mut drawn = BTreeSet::new();
    for cell in cells {
        let pair = BTreeSet::from([cell.expected, cell.called]);
        if drawn.len() + pair.difference(&drawn).count() <= MOST_CHOICES {
            drawn.extend(pair);
        }
    }
    drawn
}
