//! Whether a difference could be chance.

/// The chance of a false alarm that is accepted.
pub(crate) const ALPHA: f64 = 0.05;

/// The most additions spent on an exact p-value. It takes hundreds of changed cases to need more,
/// and by then the normal curve is as good.
const EXACT_WORK: u64 = 20_000_000;

/// `difference` as a whole number of `1 / steps`, with halves rounded away from zero.
pub(crate) fn whole_steps(difference: f64, steps: u32) -> i32 {
    (difference * f64::from(steps)).round() as i32
}

/// The one-sided p-value for "the moves go down": the chance that they would add up to no more
/// than they do if each one's sign were a coin toss.
pub(crate) fn sign_flip(moves: impl IntoIterator<Item = i32>) -> f64 {
    let (mut sizes, mut gained) = (Vec::new(), 0);
    for step in moves.into_iter().filter(|step| *step != 0) {
        sizes.push(step.unsigned_abs());
        gained += u64::from(step.max(0).unsigned_abs());
    }
    let Some(unit) = sizes.iter().copied().reduce(common_divisor) else { return 1.0 };
    sizes.iter_mut().for_each(|size| *size /= unit);
    let gained = gained / u64::from(unit);
    let p = if sizes.iter().all(|size| *size == 1) {
        binomial_tail(sizes.len() as u64, gained)
    } else if (gained + 1).saturating_mul(sizes.len() as u64) <= EXACT_WORK {
        subset_tail(&sizes, gained as usize)
    } else {
        let sum = |power| sizes.iter().map(|size| f64::from(*size).powi(power)).sum::<f64>();
        normal_tail((2.0 * gained as f64 + 1.0 - sum(1)) / sum(2).sqrt())
    };
    p.min(1.0)
}

fn common_divisor(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

/// The chance of at most `heads` in `tosses`.
fn binomial_tail(tosses: u64, heads: u64) -> f64 {
    // In logarithms, since the first term underflows past a thousand tosses.
    let mut term = -(tosses as f64) * std::f64::consts::LN_2;
    let mut tail = term.exp();
    for count in 1..=heads {
        term += ((tosses - count + 1) as f64 / count as f64).ln();
        tail += term.exp();
    }
    tail
}

/// The chance that a random subset of `sizes` adds up to at most `limit`.
fn subset_tail(sizes: &[u32], limit: usize) -> f64 {
    let mut chance = vec![0.0; limit + 1];
    chance[0] = 1.0;
    for &size in sizes {
        for sum in (0..=limit).rev() {
            let with = sum.checked_sub(size as usize).map_or(0.0, |rest| chance[rest]);
            chance[sum] = (chance[sum] + with) / 2.0;
        }
    }
    chance.iter().sum()
}

/// The chance that a standard normal value is at most `z`, to seven places (Abramowitz and
/// Stegun, 26.2.17).
pub(crate) fn normal_tail(z: f64) -> f64 {
    let t = 1.0 / (1.0 + 0.231_641_9 * z.abs());
    let terms = [1.330_274_429, -1.821_255_978, 1.781_477_937, -0.356_563_782, 0.319_381_530];
    let series = terms.iter().fold(0.0, |sum, term| (sum + term) * t);
    let beyond = series * (-z * z / 2.0).exp() / std::f64::consts::TAU.sqrt();
    if z < 0.0 { beyond } else { 1.0 - beyond }
}

/// The p-values corrected for their number by Holm's method, in the order given.
pub(crate) fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|a, b| p_values[*a].total_cmp(&p_values[*b]));
    let mut corrected = vec![1.0; p_values.len()];
    let mut highest = 0.0_f64;
    for (rank, index) in order.into_iter().enumerate() {
        highest = highest.max(p_values[index] * (p_values.len() - rank) as f64).min(1.0);
        corrected[index] = highest;
    }
    corrected
}
