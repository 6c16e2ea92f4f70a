//! Two sets of trials, compared case by case with the sign-flip test.

use std::cmp::Ordering;

use super::figures::Difference;
use super::measure::{Measure, Reader, bound_of, mean};
use super::trials::{Amounts, Outcome, Trials};
use crate::results::record::{Bound, Change, Comparison, Finding, Gate, Listed, Shift};
use crate::stats::{self, ALPHA, Clusters};

/// The steps that a continuous score's differences are rounded to.
const FINE_STEPS: u32 = 100;

/// The cases of two sets of trials, side by side.
struct Pairs<'a> {
    before: &'a Trials,
    after: &'a Trials,
    gates: &'a [Gate],
    /// Leave out the cases that either side did not get to answer.
    answered_only: bool,
}

/// One metric's changes, signed so that up is better.
#[derive(Default)]
struct Moves {
    /// One for each pair; 0 where either side lacks the metric.
    steps: Vec<i32>,
    before: Clusters,
    after: Clusters,
}

impl Moves {
    fn count(&self, sign: i32) -> u64 {
        self.steps.iter().filter(|step| step.signum() == sign).count() as u64
    }

    /// The one-sided p-values for "worse" and for "better".
    fn p_values(&self) -> [f64; 2] {
        [1, -1].map(|sign| stats::sign_flip(self.steps.iter().map(|step| sign * step)))
    }
}

impl<'a> Pairs<'a> {
    /// Each case's trials before and after; none on a side that lacks it.
    fn all(&self) -> impl Iterator<Item = (&'a [u32], &'a [u32])> {
        let (before, after) = (self.before, self.after);
        let mut old = before.cases(before.order()).peekable();
        let mut new = after.cases(after.order()).peekable();
        std::iter::from_fn(move || {
            let order = match (old.peek(), new.peek()) {
                (Some(old), Some(new)) => before.key(old[0]).cmp(&after.key(new[0])),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (None, None) => return None,
            };
            let old = old.next_if(|_| order.is_le()).unwrap_or_default();
            Some((old, new.next_if(|_| order.is_ge()).unwrap_or_default()))
        })
    }

    /// The cases on both sides. Surplus repeats are dropped: unequal ones raise false alarms.
    fn shared(&self) -> impl Iterator<Item = (&'a [u32], &'a [u32])> {
        self.all().filter_map(|(old, new)| {
            let repeats = old.len().min(new.len());
            let is_kept = repeats > 0 && (!self.answered_only || self.is_answered(old, new));
            is_kept.then(|| (&old[..repeats], &new[..repeats]))
        })
    }

    fn is_answered(&self, old: &[u32], new: &[u32]) -> bool {
        [(self.before, old), (self.after, new)].iter().all(|(trials, case)| {
            case.iter().all(|trial| trials.outcome(*trial) != Outcome::Unanswered)
        })
    }

    /// The rates that both sides have. Without partial credit `pass` is `score`, and is left out.
    fn rates(&self) -> Vec<&'a str> {
        let is_partial = !(self.before.score.is_binary() && self.after.score.is_binary());
        let own = self.after.metrics_in_order().into_iter().map(|(name, _)| name);
        let own = own.filter(|name| self.before.metrics.contains_key(*name));
        ["score"].into_iter().chain(is_partial.then_some("pass")).chain(own).collect()
    }

    fn moves(&self, metric: &str) -> Moves {
        let (measure, bound) = (Measure::of(metric), bound_of(metric, self.gates));
        let is_mistake = ["false_pass", "false_fail"].contains(&metric);
        let sign = if bound.map_or(is_mistake, |bound| bound == Bound::AtMost) { -1 } else { 1 };
        let sides = [self.before, self.after];
        let [before, after] = sides.map(|trials| Reader::new(trials, measure, bound));
        let is_binary = sides.iter().all(|trials| match measure {
            Measure::Named(name) => {
                trials.metrics.get(name).is_some_and(|column| column.is_binary())
            }
            _ => measure == Measure::Pass || trials.score.is_binary(),
        });
        let repeats = self.shared().map(|(old, _)| old.len() as u32).max().unwrap_or(1);
        let steps = if is_binary { repeats } else { FINE_STEPS };
        let mut moves = Moves::default();
        for (old, new) in self.shared() {
            let step = before.mean(old).zip(after.mean(new)).map_or(0, |(old, new)| {
                moves.before.add(old.0, old.1);
                moves.after.add(new.0, new.1);
                sign * stats::whole_steps(new.0 - old.0, steps)
            });
            moves.steps.push(step);
        }
        moves
    }

    /// Which side had less of an amount, case by case; `None` if no case has it on both.
    fn savings(&self, amounts: fn(&Trials) -> &Amounts) -> Option<Moves> {
        let of = |trials: &Trials, case: &[u32]| {
            let scored = case.iter().filter(|trial| trials.outcome(**trial) == Outcome::Scored);
            let (amount, _) =
                mean(scored.filter_map(|trial| amounts(trials).get(*trial as usize)))?;
            amount.is_finite().then_some(amount)
        };
        let saving =
            |(old, new)| Some(of(self.before, old)?.total_cmp(&of(self.after, new)?) as i32);
        let steps: Vec<i32> = self.shared().filter_map(saving).collect();
        (!steps.is_empty()).then(|| Moves { steps, ..Moves::default() })
    }
}

/// Whether `after` is worse than `before`. The caller names the two sides.
pub(super) fn compare(before: &Trials, after: &Trials, gates: &[Gate]) -> Comparison {
    let pairs = Pairs { before, after, gates, answered_only: false };
    let mut comparison = Comparison::default();
    for (old, new) in pairs.all() {
        match (old.is_empty(), new.is_empty()) {
            (true, _) => comparison.added += 1,
            (_, true) => comparison.vanished.add(before.name(old)),
            _ => {
                comparison.paired += 1;
                comparison.unanswered += u64::from(!pairs.is_answered(old, new));
            }
        }
    }
    let rates = pairs.rates().into_iter().map(|metric| (metric, pairs.moves(metric)));
    let rates: Vec<_> = rates.filter(|(_, moves)| moves.after.observations() > 0).collect();
    let raw: Vec<_> = rates.iter().map(|(_, moves)| moves.p_values()).collect();
    let [worse, better] =
        [0, 1].map(|side| stats::holm(&Vec::from_iter(raw.iter().map(|p| p[side]))));
    for (index, (metric, moves)) in rates.iter().enumerate() {
        let (Some(before), Some(after)) = (moves.before.rate(), moves.after.rate()) else {
            continue;
        };
        let (shift, p_value) = likelier([worse[index], better[index]]);
        comparison.changes.push(Change {
            metric: (*metric).to_owned(),
            before,
            after,
            worse: moves.count(-1),
            better: moves.count(1),
            p_value,
            shift: (p_value <= ALPHA).then_some(shift),
        });
    }
    for (index, (_, new)) in pairs.shared().enumerate() {
        // The score comes first, so another metric decides only where the score stood still.
        match rates.iter().map(|(_, moves)| moves.steps[index]).find(|step| *step != 0) {
            Some(..0) => comparison.broke.add(after.name(new)),
            Some(_) => comparison.fixed.add(after.name(new)),
            None => {}
        }
    }
    let is_tested = |name: &str| rates.iter().any(|(metric, _)| *metric == name);
    comparison.untested = before.metrics.keys().filter(|name| !is_tested(name)).cloned().collect();
    comparison.finding = finding(&comparison);
    comparison
}

fn likelier([worse, better]: [f64; 2]) -> (Shift, f64) {
    if worse <= better { (Shift::Worse, worse) } else { (Shift::Better, better) }
}

fn finding(comparison: &Comparison) -> Finding {
    let Comparison { changes, paired, broke, fixed, .. } = comparison;
    let has = |shift| changes.iter().any(|change| change.shift == Some(shift));
    // Whether this many cases would be significant even if every one went the same way.
    let could_tell = |cases: u64| changes.len().max(1) as f64 * 0.5_f64.powf(cases as f64) <= ALPHA;
    let is_still = |listed: &Listed| listed.count == 0;
    let telling = |change: &Change| {
        (change.worse > 0 || is_still(broke)) && could_tell(change.worse + change.better)
    };
    if has(Shift::Worse) {
        Finding::Worse
    } else if has(Shift::Better) {
        Finding::Better
    } else if is_still(broke) && is_still(fixed) && could_tell(*paired) {
        Finding::Unchanged
    } else if changes.iter().any(telling) {
        Finding::NotSignificant
    } else {
        Finding::TooFewCases
    }
}

/// How each of `others` differs from `first`, corrected for all the differences together.
pub(super) fn differences(
    first: &Trials,
    others: &[&Trials],
    gates: &[Gate],
) -> Vec<Vec<Difference>> {
    let mut found = Vec::new();
    for (model, after) in others.iter().enumerate() {
        // An outage does not make one model worse than another.
        let pairs = Pairs { before: first, after, gates, answered_only: true };
        let rates = pairs.rates().into_iter().map(|metric| (metric, Some(pairs.moves(metric))));
        let amounts = [
            ("tokens", pairs.savings(|trials| &trials.tokens)),
            ("cost", pairs.savings(|trials| &trials.cost)),
            ("latency", pairs.savings(|trials| &trials.latency)),
        ];
        for (metric, moves) in rates.chain(amounts) {
            let moves = moves.filter(|moves| !moves.steps.is_empty());
            found.extend(moves.map(|moves| (model, metric, likelier(moves.p_values()))));
        }
    }
    let two_sided: Vec<f64> = found.iter().map(|(.., (_, p_value))| 2.0 * p_value).collect();
    let mut differences = vec![Vec::new(); others.len()];
    for ((model, metric, (shift, _)), p_value) in found.into_iter().zip(stats::holm(&two_sided)) {
        let shift = (p_value <= ALPHA).then_some(shift);
        differences[model].push(Difference { metric: metric.to_owned(), p_value, shift });
    }
    differences
}
