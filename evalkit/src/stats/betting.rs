//! A sequential test of whether the mean of a whole dataset reaches a threshold, from some of its
//! values drawn in random order.
//!
//! Before each value, we bet that it will be above what the remaining values must average for the
//! overall mean to equal the threshold. If the mean is really below the threshold, the bets are
//! unfavourable, and the chance that the capital ever grows `k`-fold is at most `1 / k` (Ville's
//! inequality). So capital of `1 / alpha` is evidence at level `alpha`, whenever we stop. The
//! stakes are those of Waudby-Smith and Ramdas, "Estimating means of bounded random variables by
//! betting".

/// The most of the capital that one value can lose.
const MOST_AT_RISK: f64 = 0.75;

/// A bet that the mean of `size` values from 0 to 1 is above a threshold.
#[derive(Clone, Debug)]
pub(crate) struct Bet {
    threshold: f64,
    size: u64,
    seen: u64,
    /// The sum of `value - threshold` over the values so far.
    lead: f64,
    /// Their squared distances from the means that were predicted for them.
    squares: f64,
    log_capital: f64,
    log_peak: f64,
}

impl Bet {
    pub(crate) fn new(threshold: f64, size: u64) -> Self {
        let squares = threshold * (1.0 - threshold);
        Self { threshold, size, seen: 0, lead: 0.0, squares, log_capital: 0.0, log_peak: 0.0 }
    }

    /// A case without a value is no part of the mean, and so counts as the threshold itself.
    pub(crate) fn add(&mut self, value: Option<f64>) {
        let value = value.unwrap_or(self.threshold);
        let needed = self.threshold - self.lead / self.left().max(1.0);
        self.seen += 1;
        let mean = self.threshold + self.lead / self.seen as f64;
        let edge = mean - needed;
        if edge > 0.0 && needed > 0.0 {
            let stake = edge / (self.squares / self.seen as f64 + edge * edge);
            self.log_capital += (stake.min(MOST_AT_RISK / needed) * (value - needed)).ln_1p();
            self.log_peak = self.log_peak.max(self.log_capital);
        }
        self.squares += (value - mean).powi(2);
        self.lead += value - self.threshold;
    }

    /// Whether the mean of all is at least the threshold. It errs with a chance of at most `alpha`.
    pub(crate) fn reaches(&self, alpha: f64) -> bool {
        self.lead >= self.threshold * self.left() || self.exceeds(alpha)
    }

    /// Like `Self::reaches`, but whether the mean is strictly above the threshold. It is never
    /// true unless the mean of the values so far is above it too.
    pub(crate) fn exceeds(&self, alpha: f64) -> bool {
        self.lead > self.threshold * self.left() || self.lead > 0.0 && self.log_peak >= -alpha.ln()
    }

    fn left(&self) -> f64 {
        self.size.saturating_sub(self.seen) as f64
    }
}
