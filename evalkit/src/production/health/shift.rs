//! Finds where each signal moved, and marks its cells.
//!
//! Two comparisons are made at each period:
//!
//! 1. The period against the unmarked ones before it. This finds a fault that comes and goes.
//! 2. All periods from it on against all before it. This finds a fault that lasts but is too small
//!    to tell in one period, and which the first comparison would let become the norm.
//!
//! Dividing the accepted risk by the number of comparisons keeps the chance of any false mark in
//! the whole panel below it.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::ops::Range;

use super::measure::Measure;
use super::{By, Cell, Kind, Period, Shift, Signal};
use crate::stats::ALPHA;

/// The share of the false-alarm risk that is spent on comparing days. The rest is for comparing
/// hours. A panel by day leaves that rest unused, so that a panel by hour can test days at the same
/// threshold, and never misses a shift that the panel by day shows.
const DAYS_SHARE: f64 = 0.8;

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

/// Neighbouring columns that are compared as one period.
pub(super) struct Group<'a> {
    name: &'a str,
    columns: Range<usize>,
}

impl Columns {
    /// Groups neighbouring compared columns whose names map to the same `name`, such as the hours
    /// of a day.
    fn grouped(&self, name: fn(&str) -> &str) -> Vec<Group<'_>> {
        let mut end = 0;
        let chunks = self.periods[..self.compared].chunk_by(|a, b| name(&a.name) == name(&b.name));
        let groups = chunks.map(|chunk| {
            end += chunk.len();
            Group { name: name(&chunk[0].name), columns: end - chunk.len()..end }
        });
        groups.collect()
    }
}

/// A shift, and the columns that showed it.
pub(super) struct Found {
    shift: Shift,
    columns: Range<usize>,
}

/// A signal before it is marked.
pub(super) trait Row {
    fn comparisons(&self, columns: &Columns, groups: &[Group]) -> usize;
    /// The earliest shift comes first. Each p-value is multiplied by `correction`.
    fn find(&self, columns: &Columns, groups: &[Group], correction: f64) -> Vec<Found>;
    fn mark(&self, columns: &Columns, found: &[Found]) -> Signal;
}

pub(super) struct Measured<M> {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) series: Series<M>,
}

impl<M: Measure> Measured<M> {
    /// The groups in which anything was observed.
    fn observed<'a>(&self, columns: &Columns, groups: &'a [Group]) -> Vec<(&'a Group<'a>, M)> {
        let pooled = groups.iter().map(|group| {
            let mut all = M::default();
            let numbers = columns.numbers[group.columns.clone()].iter();
            numbers.filter_map(|at| self.series.get(at)).for_each(|cell| all.merge(cell));
            (group, all)
        });
        pooled.filter(|(_, all)| all.estimate(self.kind).is_some()).collect()
    }
}

impl<M: Measure> Row for Measured<M> {
    fn comparisons(&self, columns: &Columns, groups: &[Group]) -> usize {
        // With only two periods, the two kinds of comparison are the same test.
        match self.observed(columns, groups).len() {
            periods @ ..=2 => periods.saturating_sub(1),
            periods => 2 * (periods - 1),
        }
    }

    fn find(&self, columns: &Columns, groups: &[Group], correction: f64) -> Vec<Found> {
        let kind = self.kind;
        let compare = |earlier: &M, later: &M, from: &Group, end: usize| {
            let (before, after) = (earlier.estimate(kind)?, later.estimate(kind)?);
            let difference = later.difference(earlier, kind);
            let (p, size) = (difference.p * correction, difference.size);
            (p < ALPHA).then(|| {
                let (name, period) = (self.name.clone(), from.name.to_owned());
                let shift = Shift { kind, name, period, before, after, size, p };
                Found { shift, columns: from.columns.start..end }
            })
        };
        let periods = self.observed(columns, groups);
        // `onwards[i]` pools period `i` with all the periods after it.
        let mut onwards: Vec<M> = periods.iter().map(|(_, measure)| measure.clone()).collect();
        for at in (1..onwards.len()).rev() {
            let (earlier, later) = onwards.split_at_mut(at);
            earlier[at - 1].merge(&later[0]);
        }
        // `earlier` pools all the periods so far, and `usual` only the ones that did not stand out.
        let (mut usual, mut earlier) = (M::default(), M::default());
        let (mut found, mut lasting) = (Vec::new(), Vec::new());
        for ((group, measure), onwards) in periods.iter().zip(&onwards) {
            match compare(&usual, measure, group, group.columns.end) {
                Some(alone) => found.push(alone),
                None => usual.merge(measure),
            }
            lasting.extend(compare(&earlier, onwards, group, columns.compared));
            earlier.merge(measure);
        }
        // A lasting shift is also significant when measured from the periods near its true start.
        // The one with the smallest p-value is taken as the start.
        let clearest = lasting.into_iter().min_by(|a, b| {
            a.shift.p.total_cmp(&b.shift.p).then(b.shift.size.total_cmp(&a.shift.size))
        });
        let Some(lasting) = clearest else { return found };
        let Some(first) = found.first() else { return vec![lasting] };
        // One outlying period also moves the pooled figures, so the lasting shift may be only its
        // echo. It leads if it starts earlier and is clearer. If both start together it is kept, to
        // mark the later cells. Otherwise it is dropped.
        match lasting.columns.start.cmp(&first.columns.start) {
            Ordering::Less if lasting.shift.p < first.shift.p => found.insert(0, lasting),
            Ordering::Equal => found.push(lasting),
            Ordering::Less | Ordering::Greater => {}
        }
        found
    }

    fn mark(&self, columns: &Columns, found: &[Found]) -> Signal {
        let cell = |(column, number)| {
            let estimate = self.series.get(number)?.estimate(self.kind)?;
            // A cell that is nearer the old level, as after a recovery, is no part of the shift.
            let is_part = |Found { shift, columns }: &Found| {
                let distance = |level: f64| (estimate.value - level).abs();
                columns.contains(&column)
                    && distance(shift.after.value) <= distance(shift.before.value)
            };
            Some(Cell { estimate, shifted: found.iter().any(is_part) })
        };
        let cells = columns.numbers.iter().enumerate().map(cell).collect();
        Signal { kind: self.kind, name: self.name.clone(), cells }
    }
}

/// The marked signals, their shifts by rank, and the number of comparisons.
pub(super) fn mark(
    rows: &[Box<dyn Row>],
    columns: &Columns,
    by: &By,
) -> (Vec<Signal>, Vec<Shift>, usize) {
    let each = columns.grouped(|name| name);
    let days = match by {
        By::Hour => columns.grouped(|hour| hour.split_once('T').map_or(hour, |(day, _)| day)),
        _ => Vec::new(),
    };
    let [of_each, of_days] = [&each, &days]
        .map(|groups| rows.iter().map(|row| row.comparisons(columns, groups)).sum::<usize>());
    let share = match by {
        By::Day => DAYS_SHARE,
        _ if of_days > 0 => 1.0 - DAYS_SHARE,
        _ => 1.0,
    };
    let (mut signals, mut shifts) = (Vec::new(), Vec::new());
    for row in rows {
        let mut found = row.find(columns, &each, of_each as f64 / share);
        let daily = row.find(columns, &days, of_days as f64 / DAYS_SHARE);
        // If a day shifted, report the hour only when the first hourly shift falls on that day.
        let first = match (daily.first(), found.first()) {
            (Some(day), Some(hour)) if hour.shift.period.starts_with(&day.shift.period) => {
                Some(hour)
            }
            (day, own) => day.or(own),
        };
        shifts.extend(first.map(|first| (first.columns.start, first.shift.clone())));
        found.extend(daily);
        signals.push(row.mark(columns, &found));
    }
    signals.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
    shifts.sort_by(|(a_start, a), (b_start, b)| {
        let by_size = a_start.cmp(b_start).then(b.size.total_cmp(&a.size));
        by_size.then((a.kind, &a.name).cmp(&(b.kind, &b.name)))
    });
    (signals, shifts.into_iter().map(|(_, shift)| shift).collect(), of_each + of_days)
}
