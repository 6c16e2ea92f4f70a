//! Whether two rates could differ by chance.

use std::f64::consts::TAU;

/// The two-sided p-value of Fisher's exact test on two pairs of hits and tries: twice the smaller
/// tail, which never claims too much.
pub(crate) fn fisher((hits, tries): (u64, u64), (other_hits, other_tries): (u64, u64)) -> f64 {
    let (all_hits, all) = (hits + other_hits, tries + other_tries);
    if tries == 0 || other_tries == 0 {
        return 1.0;
    }
    // Put the sample with the lower rate first, so that the smaller tail is the lower one.
    if u128::from(hits) * u128::from(all) > u128::from(all_hits) * u128::from(tries) {
        return fisher((other_hits, other_tries), (hits, tries));
    }
    let mut term = (ln_choose(tries, hits) + ln_choose(other_tries, other_hits)
        - ln_choose(all, all_hits))
    .exp();
    let mut tail = term;
    // Sum the lower tail, getting each hypergeometric term from the one before. The terms only
    // shrink, so the loop can stop once they are negligible.
    for here in (all_hits.saturating_sub(other_tries) + 1..=hits).rev() {
        let there = all_hits - here;
        term *= here as f64 / (tries - here + 1) as f64;
        term *= (other_tries - there) as f64 / (there + 1) as f64;
        tail += term;
        if term <= tail * 1e-12 {
            break;
        }
    }
    (2.0 * tail).min(1.0)
}

fn ln_choose(n: u64, k: u64) -> f64 {
    ln_factorial(n) - ln_factorial(k) - ln_factorial(n - k)
}

/// By Stirling's series, which is good to nine places from 16 on.
fn ln_factorial(n: u64) -> f64 {
    if n < 16 {
        return ((2..=n).product::<u64>() as f64).ln();
    }
    let n = n as f64;
    n * n.ln() - n + (TAU * n).ln() / 2.0 + 1.0 / (12.0 * n) - 1.0 / (360.0 * n.powi(3))
}

/// Cohen's h: a distance between rates on which every step is equally hard to make by chance.
pub(crate) fn distance(a: f64, b: f64) -> f64 {
    let angle = |rate: f64| 2.0 * rate.clamp(0.0, 1.0).sqrt().asin();
    (angle(a) - angle(b)).abs()
}
