//! Two sets of trials, compared case by case with the sign-flip test.
//!
//! Between models, the test is two-sided and corrected for all the differences of that evaluation.
//! Tokens, cost and latency are tested by which model used less on each case. Cases that an outside
//! fault hit are left out, as are tokens and costs that no provider reported.

use std::cmp::Ordering;

use super::measure::{Measure, Reader, bound_of, is_mistake, mean};
use super::trials::{Amounts, Outcome, Trials};
use crate::results::record::{Bound, Change, Comparison, Finding, Gate, Moved, Shift};
use crate::stats::{self, ALPHA, Clusters};

/// Amounts that differ by at most this share count as the same. A longer prompt costs a few more
/// tokens in every case, which would be significant and would not matter.
const SLIGHT: f64 = 0.05;

/// The steps that a continuous score's differences are rounded to.
const FINE_STEPS: u32 = 100;

/// The most broken cases that a comparison describes, and the most fixed ones. A page lists no more.
const MOST_MOVED: u64 = 20_000;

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

    /// What these moves come to, given the likelier direction and its corrected p-value.
    fn change(&self, metric: &str, shift: Shift, p_value: f64) -> Change {
        Change {
            metric: metric.to_owned(),
            before: self.before.rate(),
            after: self.after.rate(),
            worse: self.count(-1),
            better: self.count(1),
            p_value,
            shift: (p_value <= ALPHA).then_some(shift),
        }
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
        self.all().filter(|(old, new)| self.is_kept(old, new)).map(|(old, new)| {
            let repeats = old.len().min(new.len());
            (&old[..repeats], &new[..repeats])
        })
    }

    fn is_kept(&self, old: &[u32], new: &[u32]) -> bool {
        !old.is_empty() && !new.is_empty() && (!self.answered_only || self.is_answered(old, new))
    }

    /// Whether a case passed on every repeat before, and fails on any now, surplus ones included.
    fn is_lost(&self, old: &[u32], new: &[u32]) -> bool {
        let fails = |trial: &u32| match self.after.outcome(*trial) {
            Outcome::Unanswered => !self.answered_only,
            _ => !self.after.passed(*trial),
        };
        !old.is_empty()
            && old.iter().all(|trial| self.before.passed(*trial))
            && new.iter().any(fails)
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

    /// The change in `metric` for each case that both sides have, in whole steps for the sign-flip
    /// test.
    fn moves(&self, metric: &str) -> Moves {
        let (measure, bound) = (Measure::of(metric), bound_of(metric, self.gates));
        let lower_is_better = match bound {
            Some(bound) => bound == Bound::AtMost,
            None => is_mistake(metric),
        };
        let sign = if lower_is_better { -1 } else { 1 };
        let sides = [self.before, self.after];
        let [before, after] = sides.map(|trials| Reader::new(trials, measure, bound));
        let is_binary = sides.iter().all(|trials| match measure {
            Measure::Named(name) => {
                trials.metrics.get(name).is_some_and(|column| column.is_binary())
            }
            _ => measure == Measure::Pass || trials.score.is_binary(),
        });
        // For a pass-or-fail metric, one step is one repeat that changed.
        let repeats = self.shared().map(|(old, _)| old.len() as u32).max().unwrap_or(1);
        let steps = if is_binary { repeats } else { FINE_STEPS };
        let mut moves = Moves::default();
        for (old, new) in self.shared() {
            let (Some((old_mean, old_count)), Some((new_mean, new_count))) =
                (before.mean(old), after.mean(new))
            else {
                moves.steps.push(0);
                continue;
            };
            moves.before.add(old_mean, old_count);
            moves.after.add(new_mean, new_count);
            moves.steps.push(sign * stats::whole_steps(new_mean - old_mean, steps));
        }
        moves
    }

    /// Adds to `comparison` the cases that broke and those that were fixed.
    fn list_moved(&self, rates: &[(&str, Moves)], comparison: &mut Comparison) {
        let mut shared = 0..;
        for (old, new) in self.all() {
            let index = self.is_kept(old, new).then(|| shared.next()).flatten();
            // The score comes first, so another metric decides only where the score stood still.
            let mut steps = rates.iter().filter_map(|(_, moves)| Some(moves.steps[index?]));
            let (shift, listed) = match steps.find(|step| *step != 0) {
                _ if self.is_lost(old, new) => (Shift::Worse, &mut comparison.broke),
                Some(..0) => (Shift::Worse, &mut comparison.broke),
                Some(_) => (Shift::Better, &mut comparison.fixed),
                None => continue,
            };
            listed.add(self.after.name(new));
            let values = rates.iter().filter_map(|(metric, _)| {
                let (measure, bound) = (Measure::of(metric), bound_of(metric, self.gates));
                let mean = |trials, case| Some(Reader::new(trials, measure, bound).mean(case)?.0);
                let means = [mean(self.before, old), mean(self.after, new)];
                (means != [None; 2]).then(|| ((*metric).to_owned(), means))
            });
            comparison.moved.extend((listed.count <= MOST_MOVED).then(|| Moved {
                row: self.after.name(new).to_owned(),
                shift,
                scores: old.iter().map(|trial| self.before.score.get(*trial as usize)).collect(),
                values: values.collect(),
            }));
        }
    }

    /// Which side had less of an amount, case by case; `None` if no case has it on both.
    fn savings(&self, amounts: fn(&Trials) -> &Amounts) -> Option<Moves> {
        let of = |trials: &Trials, case: &[u32]| {
            let scored = case.iter().filter(|trial| trials.outcome(**trial) == Outcome::Scored);
            let (amount, _) =
                mean(scored.filter_map(|trial| amounts(trials).get(*trial as usize)))?;
            amount.is_finite().then_some(amount)
        };
        let saving = |(old, new)| {
            let (before, after) = (of(self.before, old)?, of(self.after, new)?);
            let is_slight = (before - after).abs() <= SLIGHT * before.max(after);
            Some(if is_slight { 0 } else { before.total_cmp(&after) as i32 })
        };
        let steps: Vec<i32> = self.shared().filter_map(saving).collect();
        (!steps.is_empty()).then(|| Moves { steps, ..Moves::default() })
    }
}

/// Whether `after` is worse than `before`. The caller names the two sides.
///
/// A case that got no answer says nothing about the model, so it is left out. But an outage must not
/// hide a regression: if counting those cases as failures would fail the comparison, the finding is
/// `NotCompared`.
pub(super) fn compare(
    before: &Trials,
    after: &Trials,
    gates: &[Gate],
    no_broken: bool,
) -> Comparison {
    let pairs = Pairs { before, after, gates, answered_only: true };
    let mut found = compare_pairs(&pairs, no_broken);
    if found.unanswered > 0 && found.finding != Finding::Worse {
        let at_worst = compare_pairs(&Pairs { answered_only: false, ..pairs }, no_broken);
        let hides_a_break = at_worst.forbidden.count > found.forbidden.count;
        if found.paired == 0 || at_worst.finding == Finding::Worse || hides_a_break {
            found.finding = Finding::NotCompared;
        }
    }
    found
}

fn compare_pairs(pairs: &Pairs, no_broken: bool) -> Comparison {
    let Pairs { before, after, .. } = *pairs;
    let mut comparison = Comparison::default();
    for (old, new) in pairs.all() {
        match (old.is_empty(), new.is_empty()) {
            (true, _) => comparison.added += 1,
            (_, true) => comparison.vanished.add(before.name(old)),
            _ if pairs.is_kept(old, new) => comparison.paired += 1,
            _ => comparison.unanswered += 1,
        }
        if no_broken && pairs.is_lost(old, new) {
            comparison.forbidden.add(after.name(new));
        }
    }
    let (mut rates, mut p_of_worse, mut p_of_better) = (Vec::new(), Vec::new(), Vec::new());
    for metric in pairs.rates() {
        let moves = pairs.moves(metric);
        if moves.after.observations() > 0 {
            let [worse, better] = moves.p_values();
            p_of_worse.push(worse);
            p_of_better.push(better);
            rates.push((metric, moves));
        }
    }
    let (worse, better) = (stats::holm(&p_of_worse), stats::holm(&p_of_better));
    for (index, (metric, moves)) in rates.iter().enumerate() {
        let (shift, p_value) = likelier([worse[index], better[index]]);
        comparison.changes.push(moves.change(metric, shift, p_value));
    }
    pairs.list_moved(&rates, &mut comparison);
    let is_tested = |name: &str| rates.iter().any(|(metric, _)| *metric == name);
    let untested = before.metrics.keys().filter(|name| comparison.paired > 0 && !is_tested(name));
    comparison.untested = untested.cloned().collect();
    comparison.finding = finding(&comparison);
    comparison
}

/// Lists the cases that broke or were fixed from one column to another, without testing significance.
/// An outage never makes a case count as broken.
#[cfg(feature = "cli")]
pub(super) fn moved(before: &Trials, after: &Trials, gates: &[Gate]) -> Comparison {
    let pairs = Pairs { before, after, gates, answered_only: true };
    let rates = pairs.rates().into_iter().map(|metric| (metric, pairs.moves(metric)));
    let mut comparison = Comparison::default();
    pairs.list_moved(&Vec::from_iter(rates), &mut comparison);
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
    let telling = |change: &Change| {
        (change.worse > 0 || broke.is_empty()) && could_tell(change.worse + change.better)
    };
    if has(Shift::Worse) {
        Finding::Worse
    } else if has(Shift::Better) {
        Finding::Better
    } else if broke.is_empty() && fixed.is_empty() && could_tell(*paired) {
        Finding::Unchanged
    } else if changes.iter().any(telling) {
        Finding::NotSignificant
    } else {
        Finding::TooFewCases
    }
}

/// How each of `others` differs from `first`, corrected for all the differences together.
pub(super) fn differences(first: &Trials, others: &[&Trials], gates: &[Gate]) -> Vec<Vec<Change>> {
    // The correction needs every p-value first. It only raises them, so it can only remove a shift.
    let mut uncorrected: Vec<(usize, Change)> = Vec::new();
    for (model, after) in others.iter().enumerate() {
        // An outage does not make one model worse than another.
        let pairs = Pairs { before: first, after, gates, answered_only: true };
        let mut compared = Vec::new();
        for metric in pairs.rates() {
            compared.push((metric, Some(pairs.moves(metric))));
        }
        compared.push(("tokens", pairs.savings(|trials| &trials.tokens)));
        compared.push(("cost", pairs.savings(|trials| &trials.cost)));
        compared.push(("latency", pairs.savings(|trials| &trials.latency)));
        for (metric, moves) in compared {
            let Some(moves) = moves.filter(|moves| !moves.steps.is_empty()) else { continue };
            let (shift, one_sided) = likelier(moves.p_values());
            let change = moves.change(metric, shift, 2.0 * one_sided);
            uncorrected.push((model, change));
        }
    }
    let p_values = Vec::from_iter(uncorrected.iter().map(|(_, change)| change.p_value));
    let mut changes = vec![Vec::new(); others.len()];
    for ((model, change), p_value) in uncorrected.into_iter().zip(stats::holm(&p_values)) {
        let shift = change.shift.filter(|_| p_value <= ALPHA);
        changes[model].push(Change { p_value, shift, ..change });
    }
    changes
}
