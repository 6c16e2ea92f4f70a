//! Marks the cells that moved.
//!
//! Each cell is compared with the unmarked cells before it, taken together, so a fault that lasts
//! stays marked and never becomes the norm. Dividing the accepted risk by the number of
//! comparisons keeps the chance of any false mark in the whole panel below it.

use std::collections::HashMap;

use super::measure::Measure;
use super::{Cell, Kind, Period, Shift, Signal};
use crate::stats::ALPHA;

/// What was measured in each period, by the period's number.
pub(super) type Series<M> = HashMap<usize, M>;

/// The columns, in order.
pub(super) struct Columns {
    pub(super) periods: Vec<Period>,
    /// Each one's number in a [`Series`].
    pub(super) numbers: Vec<usize>,
    /// How many, from the first, are compared. Undated runs belong nowhere in time.
    pub(super) compared: usize,
}

/// A signal before it is marked.
pub(super) trait Row {
    fn comparisons(&self, columns: &Columns) -> usize;
    fn mark(&self, columns: &Columns, comparisons: usize) -> (Signal, Option<Shift>);
}

pub(super) struct Measured<M> {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) series: Series<M>,
}

impl<M: Measure> Row for Measured<M> {
    fn comparisons(&self, columns: &Columns) -> usize {
        let cells = columns.numbers[..columns.compared].iter().filter_map(|at| self.series.get(at));
        cells.filter(|cell| cell.estimate(self.kind).is_some()).count().saturating_sub(1)
    }

    fn mark(&self, columns: &Columns, comparisons: usize) -> (Signal, Option<Shift>) {
        let Self { kind, name, series } = self;
        let (mut usual, mut first, mut cells) = (M::default(), None, Vec::new());
        for (column, number) in columns.numbers.iter().enumerate() {
            let measured = series.get(number).and_then(|it| Some((it, it.estimate(*kind)?)));
            let Some((measure, after)) = measured else {
                cells.push(None);
                continue;
            };
            let before = usual.estimate(*kind).filter(|_| column < columns.compared);
            let shift = before.and_then(|before| {
                let difference = measure.difference(&usual, *kind);
                let (p, size) = (difference.p * comparisons as f64, difference.size);
                let period = columns.periods[column].name.clone();
                (p < ALPHA).then(|| Shift {
                    kind: *kind,
                    name: name.clone(),
                    period,
                    before,
                    after,
                    size,
                    p,
                })
            });
            cells.push(Some(Cell { estimate: after, shifted: shift.is_some() }));
            match shift {
                Some(shift) => drop(first.get_or_insert(shift)),
                None => usual.merge(measure),
            }
        }
        (Signal { kind: *kind, name: name.clone(), cells }, first)
    }
}

/// The marked signals, their shifts by rank, and the number of comparisons.
pub(super) fn mark(rows: &[Box<dyn Row>], columns: &Columns) -> (Vec<Signal>, Vec<Shift>, usize) {
    let comparisons = rows.iter().map(|row| row.comparisons(columns)).sum();
    let (mut signals, shifts): (Vec<_>, Vec<_>) =
        rows.iter().map(|row| row.mark(columns, comparisons)).unzip();
    signals.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
    let mut shifts: Vec<_> = shifts.into_iter().flatten().collect();
    let when = |shift: &Shift| columns.periods.iter().position(|it| it.name == shift.period);
    shifts.sort_by(|a, b| {
        let by_size = when(a).cmp(&when(b)).then(b.size.total_cmp(&a.size));
        by_size.then((a.kind, &a.name).cmp(&(b.kind, &b.name)))
    });
    (signals, shifts, comparisons)
}
