//! Thresholds that another run of the same size would meet 95 times in 100.
//!
//! A rerun differs from this run by the luck of both, so the bound lies beyond the rate's own
//! interval. It is the lowest second rate that the score test for two samples would not reject,
//! taken down to a whole number of cases and then to a whole percent.

use super::interval::{Estimate, Z};

/// The 95th percentile of the normal distribution.
const ONE_SIDED: f64 = 1.644_853_626_951_472;

/// The highest such threshold for `>=`; `None` if it is 0, which would demand nothing.
pub(crate) fn rerun_floor(estimate: &Estimate) -> Option<f64> {
    percent_below(estimate.value, size(estimate)).map(|percent| percent / 100.0)
}

/// The lowest such threshold for `<=`; `None` if it is 1.
pub(crate) fn rerun_ceiling(estimate: &Estimate) -> Option<f64> {
    percent_below(1.0 - estimate.value, size(estimate)).map(|percent| (100.0 - percent) / 100.0)
}

/// How many independent tries the estimate is worth, from the two ends of Wilson's interval.
fn size(&Estimate { value, low, high, .. }: &Estimate) -> f64 {
    // With `k = 1 + Z² / size`, Wilson's bounds satisfy `low * high = value² / k` and
    // `(1 - low) * (1 - high) = (1 - value)² / k`. Their sum gives `k`, even at a rate of 0 or 1.
    let ends = low * high + (1.0 - low) * (1.0 - high);
    Z * Z / ((value * value + (1.0 - value) * (1.0 - value)) / ends - 1.0)
}

fn percent_below(rate: f64, size: f64) -> Option<f64> {
    // At the limit of the two-sample test, the pooled rate is Wilson's one-sided lower bound for a
    // sample of twice the size. The rerun's rate lies as far below that as `rate` lies above it.
    let pull = ONE_SIDED * ONE_SIDED / (2.0 * size);
    let half = (pull * (rate * (1.0 - rate) + pull / 4.0)).sqrt();
    let lowest = 2.0 * (rate + pull / 2.0 - half) / (1.0 + pull) - rate;
    let percent = ((lowest * size).floor() / size * 100.0 + 1e-6).floor();
    (percent > 0.0).then_some(percent)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::stats::Clusters;

    #[test]
    fn twenty_four_passes_suggest_twenty_one() {
        // The drop d solves d^2 = z^2 (2/24) (d/2) (1 - d/2), so d = 0.107, or 2.6 cases.
        let estimate = |hits| Estimate::proportion(hits, 24).unwrap();
        assert_eq!(rerun_floor(&estimate(24)), Some(0.87));
        assert_eq!(rerun_ceiling(&estimate(0)), Some(0.13));
        assert_eq!((rerun_floor(&estimate(1)), rerun_ceiling(&estimate(23))), (None, None));
    }

    /// A run in which each case is new, and its repeats agree in half of the cases.
    fn run(rng: &mut Rng, rate: f64, cases: u32, repeats: u64) -> Estimate {
        let mut clusters = Clusters::default();
        for _ in 0..cases {
            let own = if rng.bool() { f64::from(rng.f64() < rate) } else { rate };
            let passed = (0..repeats).filter(|_| rng.f64() < own).count();
            clusters.add(passed as f64 / repeats as f64, repeats);
        }
        clusters.rate().unwrap()
    }

    #[test]
    fn a_suggested_threshold_holds_in_95_percent_of_reruns() {
        const PAIRS: u32 = 2000;
        let mut rng = Rng::with_seed(7);
        for (cases, repeats) in [(8, 1), (24, 1), (24, 3), (60, 1)] {
            for rate in [0.5, 0.7, 0.85, 0.95] {
                let holds = |_: &u32| {
                    let [first, second] = [(); 2].map(|()| run(&mut rng, rate, cases, repeats));
                    second.value >= rerun_floor(&first).unwrap_or(0.0) - 1e-9
                };
                let held = (0..PAIRS).filter(holds).count() as f64 / f64::from(PAIRS);
                println!("{cases} cases x {repeats} at {rate}: held in {held}");
                // A threshold that always held would be too low to catch anything.
                assert!((0.95..1.0).contains(&held), "{cases} x {repeats} at {rate}: {held}");
            }
        }
    }
}
