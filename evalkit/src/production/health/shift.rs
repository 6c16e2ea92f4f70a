//! Finds where each signal moved, and marks its cells.
//!
//! Two comparisons are made at each period:
//!
//! 1. The period against the unmarked ones before it. This finds a fault that comes and goes.
//! 2. All periods from it on against all before it. This finds a fault that lasts but is too small
//!    to tell in one period, and which the first comparison would let become the norm.
//!
//! Dividing the accepted risk by the number of comparisons keeps the chance of any false mark in
//! the whole panel below it. A signal that never varies can raise no alarm, so it takes no share.
//!
//! Few calls can hide a large fault from both comparisons. So a rate is reported as too uncertain
//! to tell if it has moved without shifting, and its interval reaches [`LARGE_MOVE`] further that way
//! than the earlier rate.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::ops::Range;

use super::measure::Measure;
use super::{By, Cell, Kind, Period, Shift, Signal};
use crate::stats::{ALPHA, Estimate};

/// The share of the false-alarm risk that is spent on comparing days. The rest is for comparing
/// hours. A panel by day leaves that rest unused, so that a panel by hour can test days at the same
/// threshold, and never misses a shift that the panel by day shows.
const DAYS_SHARE: f64 = 0.8;

/// A move of a rate that a panel must rule out before it may say that all is well.
const LARGE_MOVE: f64 = 0.25;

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
    fn varies(&self, columns: &Columns) -> bool;
    /// The earliest shift comes first. Each p-value is multiplied by `correction`.
    fn find(&self, columns: &Columns, groups: &[Group], correction: f64) -> Vec<Found>;
    /// The clearest move that may be large, whether or not it is significant.
    fn suspect(&self, columns: &Columns, groups: &[Group], correction: f64) -> Option<Shift>;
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

    /// How `later`, which starts with the group `from`, differs from `earlier`.
    fn compare(&self, earlier: &M, later: &M, from: &Group, correction: f64) -> Option<Shift> {
        let kind = self.kind;
        let (before, after) = (earlier.estimate(kind)?, later.estimate(kind)?);
        let difference = later.difference(earlier, kind);
        let (p, size) = ((difference.p * correction).min(1.0), difference.size);
        let (name, period) = (self.name.clone(), from.name.to_owned());
        Some(Shift { kind, name, period, before, after, size, p })
    }
}

/// Each period pooled with all the periods after it.
fn pooled_onwards<M: Measure>(periods: &[(&Group, M)]) -> Vec<M> {
    let mut onwards: Vec<M> = periods.iter().map(|(_, measure)| measure.clone()).collect();
    for at in (1..onwards.len()).rev() {
        let (earlier, later) = onwards.split_at_mut(at);
        earlier[at - 1].merge(&later[0]);
    }
    onwards
}

fn clearest_first(a: &Shift, b: &Shift) -> Ordering {
    a.p.total_cmp(&b.p).then(b.size.total_cmp(&a.size))
}

/// Whether a rate moved in a way that may be a fault, and may truly have moved by [`LARGE_MOVE`].
fn may_be_a_large_fault(kind: Kind, before: Estimate, after: Estimate) -> bool {
    let may_have_risen = after.value > before.value && after.high >= before.value + LARGE_MOVE;
    let may_have_fallen = after.value < before.value && after.low <= before.value - LARGE_MOVE;
    match kind {
        Kind::DependencyErrors | Kind::ToolErrors | Kind::BadCalls => may_have_risen,
        // Nothing says which way is the bad one.
        Kind::Outcome | Kind::Metric => may_have_risen || may_have_fallen,
        Kind::ToolUse | Kind::LatencyP50 | Kind::LatencyP95 | Kind::Cost => false,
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

    fn varies(&self, columns: &Columns) -> bool {
        let everything = [Group { name: "", columns: 0..columns.compared }];
        self.observed(columns, &everything).iter().any(|(_, all)| all.varies())
    }

    fn find(&self, columns: &Columns, groups: &[Group], correction: f64) -> Vec<Found> {
        let compare = |earlier: &M, later: &M, from: &Group, end: usize| {
            let shift = self.compare(earlier, later, from, correction)?;
            (shift.p < ALPHA).then_some(Found { shift, columns: from.columns.start..end })
        };
        let periods = self.observed(columns, groups);
        let onwards = pooled_onwards(&periods);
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
        let clearest = lasting.into_iter().min_by(|a, b| clearest_first(&a.shift, &b.shift));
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

    fn suspect(&self, columns: &Columns, groups: &[Group], correction: f64) -> Option<Shift> {
        let periods = self.observed(columns, groups);
        let (mut earlier, mut moves) = (M::default(), Vec::new());
        for ((group, alone), onwards) in periods.iter().zip(&pooled_onwards(&periods)) {
            let compare = |later| self.compare(&earlier, later, group, 1.0);
            moves.extend([alone, onwards].into_iter().filter_map(compare));
            earlier.merge(alone);
        }
        moves.retain(|shift| may_be_a_large_fault(self.kind, shift.before, shift.after));
        // The correction comes last, since it would leave most of these p-values at 1.
        let clearest = moves.into_iter().min_by(clearest_first)?;
        Some(Shift { p: (clearest.p * correction).min(1.0), ..clearest })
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

/// What the comparisons found, as a [`Panel`](super::Panel) holds it.
pub(super) struct Marked {
    pub(super) signals: Vec<Signal>,
    pub(super) shifts: Vec<Shift>,
    pub(super) too_few_to_tell: Vec<Shift>,
    pub(super) comparisons: usize,
}

pub(super) fn mark(rows: &[Box<dyn Row>], columns: &Columns, by: &By) -> Marked {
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
    let varying = Vec::from_iter(rows.iter().filter(|row| row.varies(columns)));
    let correction = |groups: &[Group], share: f64| {
        let tests: usize = varying.iter().map(|row| row.comparisons(columns, groups)).sum();
        tests.max(1) as f64 / share
    };
    let (for_each, for_days) = (correction(&each, share), correction(&days, DAYS_SHARE));
    // A single hour has few calls of even a busy tool, so days say whether there are enough.
    let (coarsest, for_coarsest) = if of_days > 0 { (&days, for_days) } else { (&each, for_each) };
    let (mut signals, mut shifts, mut too_few_to_tell) = (Vec::new(), Vec::new(), Vec::new());
    for row in rows {
        let mut found = row.find(columns, &each, for_each);
        let daily = row.find(columns, &days, for_days);
        // If a day shifted, report the hour only when the first hourly shift falls on that day.
        let first = match (daily.first(), found.first()) {
            (Some(day), Some(hour)) if hour.shift.period.starts_with(&day.shift.period) => {
                Some(hour)
            }
            (day, own) => day.or(own),
        };
        match first {
            Some(first) => shifts.push((first.columns.start, first.shift.clone())),
            None => too_few_to_tell.extend(row.suspect(columns, coarsest, for_coarsest)),
        }
        found.extend(daily);
        signals.push(row.mark(columns, &found));
    }
    signals.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
    shifts.sort_by(|(a_start, a), (b_start, b)| {
        let by_size = a_start.cmp(b_start).then(b.size.total_cmp(&a.size));
        by_size.then((a.kind, &a.name).cmp(&(b.kind, &b.name)))
    });
    too_few_to_tell.sort_by(clearest_first);
    let shifts = shifts.into_iter().map(|(_, shift)| shift).collect();
    Marked { signals, shifts, too_few_to_tell, comparisons: of_each + of_days }
}
