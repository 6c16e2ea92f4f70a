//! One question of `--settle`: would this gate hold on this slice, if every case were run?

use crate::results::record::{Bound, Gate};
use crate::results::summary::measure::RATE_SLACK;
use crate::stats::Bet;

/// The accepted risk that an early stop gives another verdict than the full run would.
///
/// A pass needs every question to say that its gate holds, so each question may use the whole risk.
/// One wrong answer is enough for a wrong failure, so for failures the risk is divided among the
/// questions.
pub(super) const RISK: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum GateAnswer {
    Holds,
    Fails,
}

/// What one case says about one gate.
#[derive(Clone, Copy, Debug)]
pub(super) struct Observation {
    /// The case's rate, [turned](higher_is_better) so that more is better. It is `None` if the case
    /// does not have the gate's metric.
    pub(super) value: Option<f64>,
    /// It is false if the value is only the worst case that stands in for a faulted trial.
    pub(super) is_measured: bool,
}

/// Two sequential tests, one for each answer. Either stays valid however often it is looked at.
#[derive(Clone, Debug)]
pub(super) struct GateQuestion {
    that_it_holds: Bet,
    that_it_fails: Bet,
    /// Nothing passes by absence, so a gate holds only once some case has measured its metric.
    was_measured: bool,
    answer: Option<GateAnswer>,
}

impl GateQuestion {
    /// `cases` is the size of the slice.
    pub(super) fn new(gate: &Gate, cases: u64) -> Self {
        let threshold = higher_is_better(gate, gate.threshold);
        // A full run allows the same slack for rounding, except at 100%.
        let least = if threshold == 1.0 { 1.0 } else { (threshold - RATE_SLACK).max(0.0) };
        Self {
            that_it_holds: Bet::new(least, cases),
            that_it_fails: Bet::new(1.0 - least, cases),
            was_measured: false,
            answer: None,
        }
    }

    pub(super) fn answer(&self) -> Option<GateAnswer> {
        self.answer
    }

    /// Counts the next case. `is_answered` is false if an outage hit any of its trials.
    pub(super) fn observe(&mut self, case: Observation, is_answered: bool, risk_of_a_failure: f64) {
        self.was_measured |= case.is_measured;
        self.that_it_holds.add(case.value);
        // An outage counts against a pass. It is no evidence of a failure, though: it hits cases
        // that are next to each other in the order, and a resume may undo it.
        let shortfall = if is_answered { case.value.map(|value| 1.0 - value) } else { Some(0.0) };
        self.that_it_fails.add(shortfall);

        self.answer = if self.that_it_fails.exceeds(risk_of_a_failure) {
            Some(GateAnswer::Fails)
        } else if self.was_measured && self.that_it_holds.reaches(RISK) {
            Some(GateAnswer::Holds)
        } else {
            None
        };
    }
}

/// `rate` on a scale on which the gate wants more, so that `<=` gates need no code of their own.
pub(super) fn higher_is_better(gate: &Gate, rate: f64) -> f64 {
    if gate.bound == Bound::AtLeast { rate } else { 1.0 - rate }
}
