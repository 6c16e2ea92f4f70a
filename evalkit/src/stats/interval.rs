//! Estimates with their 95% intervals.
//!
//! Repeats of one case are not independent, so a rate's interval is Wilson's on an effective sample
//! size. With n cases whose means are `m`, their mean `p`, and N trials in all:
//!
//! ```text
//! size = min(N, n * (n * p * (1 - p) + 1) / (sum((m - p)^2) + 1))
//! ```
//!
//! This is plain Wilson on n when there are no repeats or each case's repeats agree, and it never
//! has zero width. For a score with partial credit it errs on the wide side.

use serde::{Deserialize, Serialize};

/// The 97.5th percentile of the normal distribution.
pub(crate) const Z: f64 = 1.959_963_984_540_054;

/// A measured value, its 95% interval and the size of its sample.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Estimate {
    pub(crate) value: f64,
    pub(crate) low: f64,
    pub(crate) high: f64,
    pub(crate) n: u64,
}

impl Estimate {
    /// The rate of `hits` in `n` independent tries, with Wilson's interval; `None` for no tries.
    #[cfg(any(test, feature = "cli"))]
    pub(crate) fn proportion(hits: u64, n: u64) -> Option<Self> {
        (n > 0).then(|| Self::wilson(hits as f64 / n as f64, n as f64, n))
    }

    /// Removes the interval where it would not be valid, as when the run stopped early because of
    /// the very values that it had seen.
    pub(crate) fn drop_interval(&mut self) {
        (self.low, self.high) = (f64::NEG_INFINITY, f64::INFINITY);
    }

    pub(crate) fn has_interval(&self) -> bool {
        self.low != f64::NEG_INFINITY
    }

    /// `rate` with Wilson's interval for an effective sample of `size`. `n` is only reported.
    pub(crate) fn wilson(rate: f64, size: f64, n: u64) -> Self {
        let pull = Z * Z / size;
        let centre = (rate + pull / 2.0) / (1.0 + pull);
        let half = Z * ((rate * (1.0 - rate) + pull / 4.0) / size).sqrt() / (1.0 + pull);
        // Rounding must not leave a rate of 0 or 1 outside its own interval.
        let (low, high) = ((centre - half).max(0.0).min(rate), (centre + half).min(1.0).max(rate));
        Self { value: rate, low, high, n }
    }
}

/// Observations that come in groups which are not independent, such as the repeats of a case.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Clusters {
    count: u64,
    observations: u64,
    weight: f64,
    total: f64,
    weight_squared: f64,
    weight_by_total: f64,
    total_squared: f64,
}

impl Clusters {
    /// Adds a group that counts once, however many observations its `mean` was taken over.
    pub(crate) fn add(&mut self, mean: f64, observations: u64) {
        self.add_weighted(mean, observations, 1.0);
    }

    /// Adds a group that counts `weight` times in the estimate.
    pub(crate) fn add_weighted(&mut self, mean: f64, observations: u64, weight: f64) {
        let total = mean * weight;
        self.count += 1;
        self.observations += observations;
        self.weight += weight;
        self.total += total;
        self.weight_squared += weight * weight;
        self.weight_by_total += weight * total;
        self.total_squared += total * total;
    }

    pub(crate) fn observations(&self) -> u64 {
        self.observations
    }

    /// The mean of values from 0 to 1, with Wilson's interval on the effective sample size.
    pub(crate) fn rate(&self) -> Option<Estimate> {
        let rate = self.mean()?.clamp(0.0, 1.0);
        let n = self.count as f64;
        // With few failures, the variance between cases is too uncertain to show that repeats add
        // information. The +1 above and below then pulls the size towards `n`, the number of cases.
        let size = n * (n * rate * (1.0 - rate) + 1.0) / (self.squares(rate) + 1.0);
        Some(Estimate::wilson(rate, size.min(self.observations as f64), self.count))
    }

    /// The mean of amounts that have no upper bound, such as costs, with Student's interval.
    pub(crate) fn amount(&self) -> Option<Estimate> {
        let value = self.mean()?;
        let n = self.count as f64;
        let half = match self.count {
            1 => f64::INFINITY,
            count => student(count - 1) * (self.squares(value) / (n - 1.0) / n).sqrt(),
        };
        Some(Estimate { value, low: (value - half).max(0.0), high: value + half, n: self.count })
    }

    fn mean(&self) -> Option<f64> {
        (self.weight > 0.0).then(|| self.total / self.weight)
    }

    /// The sum of the groups' squared distances from `mean`, each scaled by its relative weight.
    fn squares(&self, mean: f64) -> f64 {
        let sum = self.total_squared - 2.0 * mean * self.weight_by_total
            + mean * mean * self.weight_squared;
        sum.max(0.0) * (self.count as f64 / self.weight).powi(2)
    }
}

/// The 97.5th percentile of Student's t, to three figures.
pub(super) fn student(freedom: u64) -> f64 {
    let inverse = 1.0 / freedom as f64;
    match freedom {
        1 => 12.706,
        2 => 4.303,
        3 => 3.182,
        // The Cornish-Fisher expansion around the normal percentile.
        _ => Z + inverse * (2.3723 + inverse * (2.8225 + inverse * (2.5558 + inverse * 1.5895))),
    }
}

/// The value that `share` of `sorted` does not exceed. The interval is that of its rank among
/// `cases` independent values, and has no end where the sample is too small to show one.
pub(crate) fn quantile(sorted: &[f32], share: f64, cases: u64) -> Option<Estimate> {
    let last = sorted.len().checked_sub(1)?;
    let at = |share: f64| {
        let rank = (share * sorted.len() as f64 - 1e-9).ceil() as usize;
        f64::from(sorted[rank.saturating_sub(1).min(last)])
    };
    let n = cases as f64;
    let half = Z * (share * (1.0 - share) / n).sqrt() + 0.5 / n;
    let low = if share - half > 0.0 { at(share - half) } else { 0.0 };
    let high = if share + half < 1.0 { at(share + half) } else { f64::INFINITY };
    Some(Estimate { value: at(share), low, high, n: cases })
}

/// The chance that `draws` of `n` trials, drawn without replacement, are all among `hits` of them.
/// `None` when there are too few trials to draw.
pub(crate) fn all_drawn(hits: u64, n: u64, draws: u64) -> Option<f64> {
    let next = |drawn| hits.saturating_sub(drawn) as f64 / (n - drawn) as f64;
    (draws <= n).then(|| (0..draws).map(next).product())
}

/// About how many cases would put `threshold` outside the interval, if the rate stayed as it is.
/// `None` when the rate is the threshold, which no number of cases decides.
pub(crate) fn cases_to_decide(rate: f64, threshold: f64) -> Option<u64> {
    // Wilson's interval holds just the thresholds that the score test does not reject.
    let distance = rate - threshold;
    let cases = Z * Z * threshold * (1.0 - threshold) / (distance * distance);
    (distance.abs() > 1e-6).then(|| cases.floor() as u64 + 1)
}

/// Cohen's kappa of two raters with two classes, from counts by one's class and the other's, over
/// `cases` independent cases. `None` when both always gave the same class.
pub(crate) fn kappa(counts: [[f64; 2]; 2], cases: u64) -> Option<Estimate> {
    let [[a, b], [c, d]] = counts;
    let total = a + b + c + d;
    let chance = ((a + b) * (a + c) + (c + d) * (b + d)) / (total * total);
    if total == 0.0 || chance >= 1.0 {
        return None;
    }
    // Kappa's usual large-sample interval has zero width at full agreement. So this takes Wilson's
    // interval for the rate of agreement, and converts its ends to kappa.
    let agreement = Estimate::wilson((a + d) / total, cases as f64, cases);
    let scale = |agreement: f64| ((agreement - chance) / (1.0 - chance)).max(-1.0);
    let Estimate { value, low, high, n } = agreement;
    Some(Estimate { value: scale(value), low: scale(low), high: scale(high), n })
}
