//! Learns from some of a dataset's values, taken in a random order, how the mean of all will fall.
//!
//! Before each value we bet that it is above what the rest must average for the mean to reach the
//! threshold. If the mean does not, no way of betting multiplies the capital by `k` in more than
//! 1 of `k` orders (Ville's inequality). The stakes are those of Waudby-Smith and Ramdas,
//! "Estimating means of bounded random variables by betting".

/// The most of the capital that one value can lose.
const MOST_AT_RISK: f64 = 0.75;

/// A bet that the mean of `size` values from 0 to 1 is above a threshold.
#[derive(Clone, Debug)]
pub(crate) struct Bet {
    threshold: f64,
    size: u64,
    seen: u64,
    /// How far the values so far are above the threshold, in all.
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

    /// Likewise, whether it is above it. The mean so far always is, if this says so.
    pub(crate) fn exceeds(&self, alpha: f64) -> bool {
        self.lead > self.threshold * self.left() || self.lead > 0.0 && self.log_peak >= -alpha.ln()
    }

    fn left(&self) -> f64 {
        self.size.saturating_sub(self.seen) as f64
    }
}
