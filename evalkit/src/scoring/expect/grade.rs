//! Turns the best pairing into a score, its metrics and its cells of the confusion matrix.

use super::observed::{Fit, Made, Observed};
use super::pairing::{Gains, Pairing, TooHard, inversions};
use super::plan::{Plan, plan_count};
use super::{Expect, ExpectedCall};
use crate::score::{Route, Score};
use crate::support::Problem;

/// The credit for a weight of 1. Credit is an integer so that the order of additions cannot change
/// a score. The number is divisible by 1 to 16, so it splits evenly among that many arguments.
const UNIT: i128 = 720_720_000;
/// A score with any flaw stays below what would be printed as 100%.
const BEST_FLAWED: f64 = 0.999;
const MAX_COMPARISONS: usize = 4_000_000;

/// One plan, paired with the calls.
pub(super) struct Outcome<'a> {
    pub(super) pairs: Vec<Pair<'a>>,
    /// The patterns of each slot that got no call.
    pub(super) missing: Vec<Vec<&'a ExpectedCall>>,
    /// The calls that got no slot, and that no rule allows.
    pub(super) extra: Vec<usize>,
    /// Each call that came too early, with one that it should have followed.
    pub(super) inversions: Vec<(usize, usize)>,
    credit: f64,
}

pub(super) struct Pair<'a> {
    pub(super) pattern: &'a ExpectedCall,
    pub(super) call: usize,
    pub(super) fit: Fit,
}

pub(super) fn best<'a>(
    expected: &'a [Expect],
    observed: &Observed,
) -> Result<Outcome<'a>, Problem> {
    let plans = plan_count(expected);
    let mut steps = 0;
    let mut outcome = |index| {
        let plan = Plan::new(expected, index);
        if plans * plan.slots.len() * observed.calls.len() > MAX_COMPARISONS {
            return Err(TooHard);
        }
        Outcome::best(&plan, observed, &mut steps)
    };
    let too_hard = |TooHard| {
        let calls = observed.calls.len();
        Problem::new(format!(
            "{calls} calls can be paired with these expectations in too many ways"
        ))
        .hint("use fewer alternatives, or fewer `in_order` groups that want the same tool")
    };
    let mut best = outcome(0).map_err(too_hard)?;
    for index in 1..plans {
        let other = outcome(index).map_err(too_hard)?;
        if other.rank() > best.rank() {
            best = other;
        }
    }
    Ok(best)
}

fn full_credit(pattern: &ExpectedCall) -> i128 {
    (pattern.weight * UNIT as f64).round() as i128
}

/// Half is for the tool, and half is shared among the arguments.
fn credit(pattern: &ExpectedCall, fit: Fit) -> i128 {
    let full = full_credit(pattern);
    if fit.is_right() {
        return full;
    }
    let share_wrong = fit.wrong as f64 / (fit.right + fit.wrong) as f64;
    full - (full as f64 * share_wrong / 2.0).ceil() as i128
}

/// The pattern of a slot that a call fits best, with what pairing them gains.
fn best_fit<'a>(
    patterns: &[&'a ExpectedCall],
    made: &Made,
) -> Option<(i128, &'a ExpectedCall, Fit)> {
    let fits = patterns.iter().filter_map(|&pattern| {
        let fit = made.fit(pattern)?;
        // 0 if the call's status does not count, 1 if it ended badly, and 2 if it ended well. So a
        // retry is preferred to the attempt that the evaluation made fail.
        let end = fit.ended_well.map_or(0, |ended_well| 1 + i128::from(ended_well));
        // The solver maximises the sum of the gains, so the criteria are packed into bit fields,
        // with the most important highest: fill a slot, use a call that no rule allows, earn
        // credit, have right arguments, end well, and have arguments that could be checked. The
        // lower fields break ties, so that the order of the expectations does not. Each field is
        // wide enough that a sum over all the slots cannot carry into the next.
        let gain = 1 << 104
            | i128::from(!made.allowed) << 88
            | credit(pattern, fit) << 32
            | i128::from(fit.is_right()) << 22
            | end << 11
            | i128::from(fit.checked);
        Some((gain, pattern, fit))
    });
    fits.max_by_key(|(gain, ..)| *gain)
}

impl<'a> Outcome<'a> {
    /// The best outcome of one plan. It first pairs the calls without regard to order, which is
    /// cheap, and searches for an ordered pairing only if the first one breaks an `in_order`.
    fn best(plan: &Plan<'a>, observed: &Observed, steps: &mut usize) -> Result<Self, TooHard> {
        let gains = |only_right: bool| {
            Gains::new(plan.slots.len(), observed.calls.len(), |slot, call| {
                let best = best_fit(&plan.slots[slot], &observed.calls[call]);
                best.filter(|(.., fit)| fit.is_right() || !only_right).map_or(0, |(gain, ..)| gain)
            })
        };
        let free = Self::new(plan, observed, &gains(false).best_in_any_order());
        if free.inversions.is_empty() {
            return Ok(free);
        }
        // If the free pairing has no wrong arguments, the ordered search may use only calls with
        // right arguments. Otherwise it could report a wrong order as wrong arguments. This also
        // keeps sequences that differ only in their arguments from competing for the same calls.
        let gains = gains(free.arguments() != Some(false));
        let ordered = Self::new(plan, observed, &gains.best_in_order(&plan.shape, steps)?);
        let right =
            |outcome: &Self| outcome.pairs.iter().filter(|pair| pair.fit.is_right()).count();
        let order_cost_nothing = ordered.missing.len() == free.missing.len()
            && ordered.extra.len() == free.extra.len()
            && right(&ordered) >= right(&free);
        if order_cost_nothing {
            return Ok(ordered);
        }
        // The calls really are out of order. The free pairing is reported, because its inversions
        // show which, and the credit is halfway between the two pairings.
        Ok(Self { credit: free.credit.midpoint(ordered.credit.min(free.credit)), ..free })
    }

    fn new(plan: &Plan<'a>, observed: &Observed, pairing: &Pairing) -> Self {
        let mut call_of = vec![None; plan.slots.len()];
        let mut explained: Vec<bool> = observed.calls.iter().map(|made| made.allowed).collect();
        for &(slot, call) in &pairing.pairs {
            (call_of[slot], explained[call]) = (Some(call), true);
        }
        let (mut pairs, mut missing) = (Vec::new(), Vec::new());
        for (patterns, call) in plan.slots.iter().zip(&call_of) {
            match call.and_then(|call| Some((call, best_fit(patterns, &observed.calls[call])?))) {
                Some((call, (_, pattern, fit))) => pairs.push(Pair { pattern, call, fit }),
                None => missing.push(patterns.clone()),
            }
        }
        let extra: Vec<usize> = (0..explained.len()).filter(|&call| !explained[call]).collect();

        let excess: usize = observed.excesses.iter().map(|excess| excess.calls.len()).sum();
        let wanted: i128 = plan.slots.iter().map(|patterns| full_credit(patterns[0])).sum();
        let possible = wanted + UNIT * (extra.len() + excess) as i128;
        let earned: i128 = pairs.iter().map(|pair| credit(pair.pattern, pair.fit)).sum();
        let credit = if possible == 0 { 1.0 } else { earned as f64 / possible as f64 };
        Self { pairs, missing, extra, inversions: inversions(&plan.shape, &call_of), credit }
    }

    fn selected_rightly(&self) -> bool {
        self.missing.is_empty() && self.extra.is_empty() && self.inversions.is_empty()
    }

    /// Whether every paired call has the right arguments. `None` if no call's arguments were
    /// checked.
    fn arguments(&self) -> Option<bool> {
        self.pairs.iter().filter(|pair| pair.fit.checked).map(|pair| pair.fit.is_right()).min()
    }

    /// Whether every paired call ended as it should. `None` if no call's status counts.
    fn success(&self) -> Option<bool> {
        self.pairs.iter().filter_map(|pair| pair.fit.ended_well).min()
    }

    fn is_flawless(&self) -> bool {
        self.selected_rightly() && self.arguments() != Some(false) && self.success() != Some(false)
    }

    fn rank(&self) -> (bool, bool, f64, Option<bool>, Option<bool>) {
        (self.is_flawless(), self.selected_rightly(), self.credit, self.arguments(), self.success())
    }

    /// The score, without its reason.
    pub(super) fn score(&self, observed: &Observed) -> Score {
        let calls = &observed.calls;
        let invalid = calls.iter().filter(|made| made.is_invalid()).count();
        // A model that never got to choose has not chosen to call nothing.
        let never_chose = observed.unfinished.is_some() && calls.is_empty();
        let selection = self.selected_rightly() && observed.excesses.is_empty() && !never_chose;
        let (arguments, success) = (self.arguments(), self.success());

        let flawless =
            selection && self.is_flawless() && invalid == 0 && observed.unfinished.is_none();
        let mut score = if flawless {
            Score::new(1.0)
        } else {
            let validity = 1.0 - invalid as f64 / calls.len().max(1) as f64 / 2.0;
            let completeness = match observed.unfinished {
                Some(_) if never_chose => 0.0,
                Some(_) => 0.5,
                None => 1.0,
            };
            let effect = if success == Some(false) { 0.5 } else { 1.0 };
            Score::new((self.credit * validity * completeness * effect).min(BEST_FLAWED))
        };

        score = score.metric("selection", selection);
        if let Some(arguments) = arguments {
            score = score.metric("arguments", arguments);
        }
        if observed.tools_known && (invalid > 0 || !calls.iter().any(Made::is_unrecorded)) {
            score = score.metric("schema", invalid == 0);
        }
        if let Some(success) = success {
            score = score.metric("success", success);
        }
        score.routes = self.routes(observed);
        score
    }

    /// The cells of the confusion matrix. Missing and unwanted calls are each sorted by name and
    /// then matched up, as "expected A, called B". Any that are left over get a cell with one side
    /// empty.
    fn routes(&self, observed: &Observed) -> Vec<Route> {
        let route = |expected: Option<&str>, call: Option<usize>| {
            let made = call.map(|call| &observed.calls[call]);
            Route {
                expected: expected.map(str::to_owned),
                called: made.map(|made| made.call.name().to_owned()),
                invented: made.is_some_and(|made| made.invented),
            }
        };
        let mut missing: Vec<&str> =
            self.missing.iter().map(|slot| slot[0].name.as_str()).collect();
        missing.sort();
        let mut unwanted = self.extra.clone();
        for excess in &observed.excesses {
            unwanted.extend(&excess.calls);
        }
        unwanted.retain(|&call| self.pairs.iter().all(|pair| pair.call != call));
        unwanted.sort_by_key(|&call| (observed.calls[call].call.name(), call));
        unwanted.dedup();

        let mut routes = Vec::new();
        for pair in &self.pairs {
            routes.push(route(Some(&pair.pattern.name), Some(pair.call)));
        }
        for at in 0..missing.len().max(unwanted.len()) {
            routes.push(route(missing.get(at).copied(), unwanted.get(at).copied()));
        }
        if routes.is_empty() && observed.has_no_action() && observed.unfinished.is_none() {
            routes.push(route(None, None));
        }
        routes
    }
}
