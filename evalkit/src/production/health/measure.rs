//! What is kept of one signal in one period. Its size does not grow with the number of runs.

use std::collections::BTreeMap;

use super::Kind;
use crate::stats::rates::{distance, fisher};
use crate::stats::{Estimate, Z, normal_tail};

/// Latency and cost always drift a little, so a smaller change is not marked however sure it is.
const LEAST_CHANGE: f64 = 0.1;

/// The fewest runs whose mean is taken to be normal.
const FEWEST_FOR_A_MEAN: f64 = 30.0;

/// How two samples of a signal differ.
#[derive(Clone, Copy, Debug)]
pub(super) struct Difference {
    pub(super) p: f64,
    pub(super) size: f64,
}

pub(super) trait Measure: Clone + Default {
    fn merge(&mut self, other: &Self);
    fn estimate(&self, kind: Kind) -> Option<Estimate>;
    fn difference(&self, before: &Self, kind: Kind) -> Difference;
    /// Whether any two observations differ. If none do, no two parts of the sample can either.
    fn varies(&self) -> bool;
}

/// Hits among tries. The tries of one run, such as its retries, are not independent.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rate {
    hits: f64,
    tries: f64,
    hits_squared: f64,
    hits_by_tries: f64,
    tries_squared: f64,
}

impl Rate {
    /// Adds the tries of one run.
    pub(super) fn add(&mut self, hits: f64, tries: f64) {
        let (hits_squared, hits_by_tries) = (hits * hits, hits * tries);
        self.merge(&Self {
            hits,
            tries,
            hits_squared,
            hits_by_tries,
            tries_squared: tries * tries,
        });
    }

    /// `hits` among `runs` that had one try each.
    pub(super) fn of_runs(hits: u64, runs: u64) -> Self {
        let (hits, tries) = (hits as f64, runs as f64);
        Self { hits, tries, hits_squared: hits, hits_by_tries: hits, tries_squared: tries }
    }

    /// The design effect: how many of these tries carry as much information as one independent try.
    /// It is the variance seen between runs, divided by the variance that independent tries would
    /// have.
    fn design_effect(&self) -> f64 {
        let rate = self.hits / self.tries;
        let independent = self.tries * rate * (1.0 - rate);
        if independent <= 0.0 {
            // At a rate of 0 or 1 the correlation cannot be estimated, so assume the worst: that
            // the tries of a run always agree.
            return self.tries_squared / self.tries;
        }
        let seen =
            self.hits_squared - 2.0 * rate * self.hits_by_tries + rate * rate * self.tries_squared;
        (seen / independent).max(1.0)
    }
}

impl Measure for Rate {
    fn merge(&mut self, other: &Self) {
        self.hits += other.hits;
        self.tries += other.tries;
        self.hits_squared += other.hits_squared;
        self.hits_by_tries += other.hits_by_tries;
        self.tries_squared += other.tries_squared;
    }

    fn estimate(&self, _: Kind) -> Option<Estimate> {
        let size = || self.tries / self.design_effect();
        (self.tries > 0.0)
            .then(|| Estimate::wilson(self.hits / self.tries, size(), self.tries as u64))
    }

    fn difference(&self, before: &Self, _: Kind) -> Difference {
        let mut both = *self;
        both.merge(before);
        let effect = both.design_effect();
        let counts = |rate: &Self| {
            let tries = (rate.tries / effect).round();
            ((rate.hits / effect).round().min(tries) as u64, tries as u64)
        };
        let size = distance(self.hits / self.tries, before.hits / before.tries);
        Difference { p: fisher(counts(self), counts(before)), size }
    }

    fn varies(&self) -> bool {
        0.0 < self.hits && self.hits < self.tries
    }
}

/// Durations in buckets that are 2% wide, each with its count and its sum.
#[derive(Clone, Debug, Default)]
pub(super) struct Durations {
    buckets: BTreeMap<i16, (u64, f64)>,
    count: u64,
}

impl Durations {
    pub(super) fn add(&mut self, milliseconds: f64) {
        if (0.0..1e12).contains(&milliseconds) {
            let bucket = (milliseconds.max(1e-3).ln() * 50.0).floor() as i16;
            let (count, sum) = self.buckets.entry(bucket).or_default();
            (*count, *sum) = (*count + 1, *sum + milliseconds);
            self.count += 1;
        }
    }

    /// The bucket that holds the quantile `share`, such as 0.95, and the mean duration in that
    /// bucket.
    fn at(&self, share: f64) -> (i16, f64) {
        let (rank, mut below) = ((share * self.count as f64 - 1e-9).ceil() as u64, 0);
        let reached = self.buckets.iter().find(|(_, (count, _))| {
            below += count;
            below >= rank
        });
        reached.map_or((i16::MAX, f64::INFINITY), |(at, (count, sum))| (*at, sum / *count as f64))
    }

    /// How many durations are above a bucket, and of how many.
    fn above(&self, bucket: i16) -> (u64, u64) {
        let above = self.buckets.iter().filter(|(at, _)| **at > bucket);
        (above.map(|(_, (count, _))| count).sum(), self.count)
    }
}

fn share(kind: Kind) -> f64 {
    if kind == Kind::LatencyP95 { 0.95 } else { 0.5 }
}

impl Measure for Durations {
    fn merge(&mut self, other: &Self) {
        for (bucket, (count, sum)) in &other.buckets {
            let own = self.buckets.entry(*bucket).or_default();
            *own = (own.0 + count, own.1 + sum);
        }
        self.count += other.count;
    }

    fn estimate(&self, kind: Kind) -> Option<Estimate> {
        let (share, n) = (share(kind), self.count as f64);
        let half = Z * (share * (1.0 - share) / n).sqrt() + 0.5 / n;
        let low = if share > half { self.at(share - half).1 } else { 0.0 };
        let (value, high) = (self.at(share).1, self.at(share + half).1);
        (self.count > 0).then_some(Estimate { value, low, high, n: self.count })
    }

    /// Mood's test, which assumes nothing of the distribution: how do the two samples fall about
    /// their common quantile?
    fn difference(&self, before: &Self, kind: Kind) -> Difference {
        let share = share(kind);
        let mut both = self.clone();
        both.merge(before);
        let test = |bucket| fisher(self.above(bucket), before.above(bucket));
        // The quantile's own bucket may hold a whole sample, as when every request times out. So
        // the test is run with that bucket counted below the cut and then above it, and the smaller
        // p-value is doubled to correct for the two tests.
        let common = both.at(share).0;
        let p = (2.0 * test(common).min(test(common.saturating_sub(1)))).min(1.0);
        let ((usual, was), (_, is)) = (before.at(share), self.at(share));
        // The size of the shift is the change in the share of runs that are slower than the old
        // quantile.
        let bar = if is > was { usual } else { usual.saturating_sub(1) };
        let slow = |sample: &Self| sample.above(bar).0 as f64 / sample.count as f64;
        // Below a millisecond, any ratio is noise.
        let matters = (is - was).abs() >= (LEAST_CHANGE * was).max(1.0);
        Difference { p: if matters { p } else { 1.0 }, size: distance(slow(self), slow(before)) }
    }

    fn varies(&self) -> bool {
        self.buckets.len() > 1
    }
}

/// Amounts of which the mean matters.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Amounts {
    count: f64,
    sum: f64,
    squares: f64,
}

impl Amounts {
    pub(super) fn add(&mut self, amount: f64) {
        if (0.0..1e12).contains(&amount) {
            self.merge(&Self { count: 1.0, sum: amount, squares: amount * amount });
        }
    }

    fn mean(&self) -> f64 {
        self.sum / self.count
    }

    fn variance(&self) -> f64 {
        (self.squares - self.sum * self.mean()).max(0.0) / (self.count - 1.0).max(1.0)
    }
}

impl Measure for Amounts {
    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.squares += other.squares;
    }

    fn estimate(&self, _: Kind) -> Option<Estimate> {
        let (value, n) = (self.mean(), self.count as u64);
        let half = if n > 1 { Z * (self.variance() / self.count).sqrt() } else { f64::INFINITY };
        (n > 0).then_some(Estimate { value, low: (value - half).max(0.0), high: value + half, n })
    }

    fn difference(&self, before: &Self, _: Kind) -> Difference {
        let change = (self.mean() - before.mean()).abs();
        if self.count.min(before.count) < FEWEST_FOR_A_MEAN
            || change <= LEAST_CHANGE * before.mean()
        {
            return Difference { p: 1.0, size: 0.0 };
        }
        // Costs have long tails, and a sample that happened to miss the tail has too small a
        // variance. So the larger of the two variances is used for both.
        let spread = self.variance().max(before.variance()).sqrt();
        let z = change / (spread * (1.0 / self.count + 1.0 / before.count).sqrt());
        let moved_past = normal_tail((change / spread).min(40.0));
        Difference { p: 2.0 * normal_tail(-z.min(40.0)), size: distance(0.5, moved_past) }
    }

    fn varies(&self) -> bool {
        self.variance() > 0.0
    }
}
