//! One model's trials in columns, at a few dozen bytes a trial.

use std::collections::{BTreeMap, HashMap};

use super::tools::{Share, ToolRate, Tools};
use crate::stats;
use crate::support::stable_hash;

/// Values are whole billionths, which hold any short decimal exactly in four bytes.
const ONE: u32 = 1_000_000_000;
const ABSENT: u32 = u32::MAX;

/// The most metrics kept for one test. Names made from data could otherwise fill the memory.
pub(crate) const MAX_METRICS: usize = 256;

/// Whether a trial has values of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Scored,
    /// An error, a panic or a timeout: a score of 0.
    OwnFault,
    /// An outside fault, or a fallback's answer: nothing was learnt about the model.
    Unanswered,
}

/// A metric's value in each trial that has it.
#[derive(Debug, Default)]
pub(super) struct Column {
    /// Used while every value is 0 or 1, as most metrics' are.
    bits: Vec<Option<bool>>,
    fine: Vec<u32>,
    /// For a per-call metric, how many calls each value is the mean of.
    weights: Vec<u32>,
    /// The latest place at which a trial set it, so that metrics are shown in the order set.
    pub(super) place: usize,
}

impl Column {
    fn set(&mut self, trial: usize, value: f64) {
        if self.is_binary() && (value == 0.0 || value == 1.0) {
            self.bits.resize(trial, None);
            self.bits.push(Some(value == 1.0));
            return;
        }
        let widen = |bit: Option<bool>| bit.map_or(ABSENT, |bit| u32::from(bit) * ONE);
        self.fine.extend(std::mem::take(&mut self.bits).into_iter().map(widen));
        self.fine.resize(trial, ABSENT);
        let billionths = (value * f64::from(ONE)).round() as u32;
        // Rounding must not turn 0.9999999999 into a pass. A value outside 0 to 1 counts as 0.
        self.fine.push(match value {
            1.0 => ONE,
            _ if value > 0.0 && value < 1.0 => billionths.clamp(1, ONE - 1),
            _ => 0,
        });
    }

    pub(super) fn get(&self, trial: usize) -> Option<f64> {
        if self.is_binary() {
            return (*self.bits.get(trial)?).map(f64::from);
        }
        let billionths = *self.fine.get(trial).filter(|value| **value != ABSENT)?;
        Some(f64::from(billionths) / f64::from(ONE))
    }

    pub(super) fn is_binary(&self) -> bool {
        self.fine.is_empty()
    }

    pub(super) fn is_per_call(&self) -> bool {
        !self.weights.is_empty()
    }

    fn weight(&self, trial: usize) -> u32 {
        self.weights.get(trial).map_or(1, |weight| (*weight).max(1))
    }
}

/// A latency, cost or token count in each trial that has one.
#[derive(Debug, Default)]
pub(super) struct Amounts(Vec<f32>);

impl Amounts {
    pub(super) fn set(&mut self, trial: usize, amount: f64) {
        self.0.resize(trial, f32::NAN);
        self.0.push(amount as f32);
    }

    pub(super) fn get(&self, trial: usize) -> Option<f64> {
        self.0.get(trial).filter(|amount| !amount.is_nan()).map(|amount| f64::from(*amount))
    }
}

/// How long trials took, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Latency {
    pub(crate) median: f64,
    pub(crate) p95: f64,
    pub(crate) total: f64,
}

/// Trials, numbered as they were added. Everything is read in the order that [`Self::sort`] gives,
/// so no figure depends on which trial ended first.
#[derive(Debug, Default)]
pub(super) struct Trials {
    /// The hash of each trial's row id.
    keys: Vec<u64>,
    /// Each trial's repeat number. Trailing zeros are left out, so it is empty in most runs.
    repeats: Vec<u32>,
    outcomes: Vec<Outcome>,
    /// The row ids that were worth keeping, end to end, and the trial and end of each.
    names: String,
    name_ends: Vec<(u32, usize)>,
    order: Vec<u32>,
    /// How many calls each trial without values made, where that is more than one.
    unscored_calls: HashMap<u32, u32>,
    pub(super) score: Column,
    pub(super) metrics: BTreeMap<String, Column>,
    pub(super) tools: Tools,
    pub(super) latency: Amounts,
    /// Infinite where a model was called at an unknown price.
    pub(super) cost: Amounts,
    pub(super) tokens: Amounts,
}

impl Trials {
    /// Adds a trial and gives its number.
    pub(super) fn push(&mut self, row: &str, repeat: u32, outcome: Outcome, score: f64) -> usize {
        let trial = self.keys.len();
        self.keys.push(stable_hash(&[row]));
        if repeat > 0 {
            self.repeats.resize(trial, 0);
            self.repeats.push(repeat);
        }
        self.outcomes.push(outcome);
        if outcome == Outcome::Scored {
            self.score.set(trial, score);
        }
        trial
    }

    /// Notes how many calls a trial without values made.
    pub(super) fn set_unscored_calls(&mut self, trial: usize, calls: usize) {
        if calls > 1 {
            self.unscored_calls.insert(trial as u32, calls as u32);
        }
    }

    /// How many calls a trial stands for in a per-call metric. A fault stands for all that it
    /// made, or it would hide them.
    pub(super) fn calls_of(&self, trial: u32, column: &Column) -> u32 {
        self.unscored_calls.get(&trial).copied().unwrap_or_else(|| column.weight(trial as usize))
    }

    /// Keeps the row id of the latest trial.
    pub(super) fn keep_name(&mut self, trial: usize, row: &str) {
        self.names.push_str(row);
        self.name_ends.push((trial as u32, self.names.len()));
    }

    /// Sets a metric of the latest trial; for a per-call metric, to the mean over its `calls`.
    pub(super) fn set(
        &mut self,
        trial: usize,
        name: &str,
        place: usize,
        value: f64,
        calls: Option<u32>,
    ) {
        if self.metrics.len() < MAX_METRICS && !self.metrics.contains_key(name) {
            self.metrics.insert(name.to_owned(), Column::default());
        }
        let Some(column) = self.metrics.get_mut(name) else { return };
        column.set(trial, value);
        column.place = column.place.max(place);
        if let Some(calls) = calls {
            column.weights.resize(trial, 0);
            column.weights.push(calls);
        }
    }

    /// Brings the repeats of each case together. Call it after the last trial is added.
    pub(super) fn sort(&mut self) {
        let mut order: Vec<u32> = (0..self.keys.len() as u32).collect();
        order.sort_unstable_by_key(|trial| (self.key(*trial), self.repeat(*trial)));
        self.order = order;
    }

    pub(super) fn order(&self) -> &[u32] {
        &self.order
    }

    /// The trials of each case within `trials`, which is all or part of [`Self::order`].
    pub(super) fn cases<'a>(&'a self, trials: &'a [u32]) -> impl Iterator<Item = &'a [u32]> {
        trials.chunk_by(|a, b| self.key(*a) == self.key(*b))
    }

    /// The metrics, in the order in which trials set them.
    pub(super) fn metrics_in_order(&self) -> Vec<(&str, &Column)> {
        let mut metrics: Vec<_> =
            self.metrics.iter().map(|(name, column)| (&**name, column)).collect();
        metrics.sort_by_key(|(_, column)| column.place);
        metrics
    }

    pub(super) fn key(&self, trial: u32) -> u64 {
        self.keys[trial as usize]
    }

    pub(super) fn repeat(&self, trial: u32) -> u32 {
        self.repeats.get(trial as usize).copied().unwrap_or(0)
    }

    pub(super) fn outcome(&self, trial: u32) -> Outcome {
        self.outcomes[trial as usize]
    }

    /// The trials from which something was learnt about the model.
    pub(super) fn answered(&self) -> u64 {
        self.outcomes.iter().filter(|outcome| **outcome != Outcome::Unanswered).count() as u64
    }

    /// The latencies, sorted. Under a gate, a fault counts as infinitely slow, so that failing fast
    /// cannot pass a latency gate.
    pub(super) fn latencies(
        &self,
        of: impl ExactSizeIterator<Item = u32>,
        gated: bool,
    ) -> Vec<f32> {
        let mut latencies = Vec::with_capacity(of.len());
        latencies.extend(of.filter_map(|trial| match self.outcome(trial) {
            Outcome::OwnFault | Outcome::Unanswered if gated => Some(f32::INFINITY),
            Outcome::Unanswered => None,
            _ => self.latency.get(trial as usize).map(|latency| latency as f32),
        }));
        latencies.sort_unstable_by(f32::total_cmp);
        latencies
    }

    pub(super) fn usual_latency(&self) -> Option<Latency> {
        let sorted = self.latencies(0..self.keys.len() as u32, false);
        let at = |share| Some(stats::quantile(&sorted, share, 1)?.value);
        let total = sorted.iter().copied().map(f64::from).sum();
        Some(Latency { median: at(0.5)?, p95: at(0.95)?, total })
    }

    pub(super) fn passed(&self, trial: u32) -> bool {
        self.score.get(trial as usize) == Some(1.0)
    }

    /// What a trial that was scored adds to a tool's rate.
    pub(super) fn share(&self, rate: &str, trial: u32) -> Option<Share> {
        let share = self.tools.rates.get(rate)?.get(&trial)?;
        (self.outcome(trial) == Outcome::Scored).then_some(*share)
    }

    /// The tool's rate that `metric` names, unless the evaluation has a metric of that name.
    pub(super) fn tool_rate<'a>(&self, metric: &'a str) -> Option<ToolRate<'a>> {
        ToolRate::of(metric).filter(|_| !self.metrics.contains_key(metric))
    }

    /// The row id of a case, if it was kept for any of its trials.
    pub(super) fn name(&self, case: &[u32]) -> &str {
        let find = |trial| self.name_ends.binary_search_by_key(trial, |(trial, _)| *trial).ok();
        let Some(index) = case.iter().find_map(find) else { return "" };
        let start = index.checked_sub(1).map_or(0, |before| self.name_ends[before].1);
        &self.names[start..self.name_ends[index].1]
    }
}
