//! What a test's gates leave unjudged. It changes no verdict, and is said beside one.

use std::collections::HashSet;

use super::measure::{CALLS, Measure, Reader, Sample};
use super::tools::Share;
use super::trials::{Outcome, Trials};
use crate::results::record::{Bound, Gate};

/// What the gates of one model left unjudged.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Coverage {
    /// The cases with a failure that counts against no gate, by the hash of their ids.
    pub(super) ungated: Vec<u64>,
    /// Each gated metric that under half of the cases have, and how many do.
    pub(crate) sparse: Vec<(String, u64)>,
}

impl Coverage {
    pub(super) fn of(sample: Sample, gates: &[Gate]) -> Self {
        let trials = sample.trials;
        let is_ungated = |case: &&[u32]| case.iter().any(|it| fails_ungated(trials, *it, gates));
        let ungated = sample.cases().filter(is_ungated).map(|case| trials.key(case[0])).collect();
        let cases = sample.cases().count();
        let mut sparse = Vec::new();
        // A gate on one tool is meant for a few of the cases.
        for gate in gates.iter().filter(|gate| trials.tool_rate(&gate.metric).is_none()) {
            let has_it = |members: &&[u32]| Sample { trials, members }.has(of_one_case(gate));
            let measured = sample.cases().filter(has_it).count();
            let entry = (gate.metric.clone(), measured as u64);
            if measured * 2 < cases && !sparse.contains(&entry) {
                sparse.push(entry);
            }
        }
        Self { ungated, sparse }
    }

    /// How many cases failed with no gate over them.
    pub(crate) fn ungated(&self) -> u64 {
        self.ungated.len() as u64
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.ungated.is_empty() && self.sparse.is_empty()
    }
}

/// What qualifies a pass, in numbers that add up over tests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Unjudged {
    pub(crate) failed_cases: u64,
    pub(crate) sparse_gates: u64,
    /// The cases that broke since the baseline, too few to fail the test.
    pub(crate) broken_cases: u64,
    /// The kinds of stress that no gate covers, and under which it did significantly worse.
    pub(crate) weaknesses: u64,
}

impl Unjudged {
    /// For models of one test. A case or a gate counts once, whichever models it concerns.
    pub(super) fn of_coverage<'a>(models: impl Iterator<Item = &'a Coverage> + Clone) -> Self {
        let cases: HashSet<_> = models.clone().flat_map(|model| &model.ungated).collect();
        let gates: HashSet<_> = models.flat_map(|model| &model.sparse).map(|it| &it.0).collect();
        Self {
            failed_cases: cases.len() as u64,
            sparse_gates: gates.len() as u64,
            ..Self::default()
        }
    }

    pub(crate) fn is_none(self) -> bool {
        self == Self::default()
    }
}

/// What a single case adds to the gate's figure.
fn of_one_case(gate: &Gate) -> Measure<'_> {
    match Measure::of(&gate.metric) {
        Measure::Kappa => Measure::Named("agreement"),
        measure => measure,
    }
}

/// A conversation's score and those of its calls are apart, and each needs a gate of its own.
fn fails_ungated(trials: &Trials, trial: u32, gates: &[Gate]) -> bool {
    let is_scored = trials.outcome(trial) == Outcome::Scored;
    let is_gated = |on_calls: bool| {
        let is_apt = |gate: &&Gate| !is_scored || gate.metric.starts_with(CALLS) == on_calls;
        gates.iter().filter(is_apt).any(|gate| counts_against(trials, trial, gate))
    };
    let calls = trials.metrics.get("calls.score").and_then(|column| column.get(trial as usize));
    !trials.passed(trial) && !is_gated(false) || calls.is_some_and(|it| it < 1.0) && !is_gated(true)
}

/// Whether a trial that failed brings the gate any nearer to failing.
fn counts_against(trials: &Trials, trial: u32, gate: &Gate) -> bool {
    match of_one_case(gate) {
        Measure::Named(name) if trials.tool_rate(name).is_some() => {
            let best = |share: Share| if gate.bound == Bound::AtLeast { share.calls } else { 0 };
            trials.outcome(trial) != Outcome::Scored
                || trials.share(name, trial).is_some_and(|share| share.right != best(share))
        }
        measure @ Measure::Named(_) => {
            let value = Reader::new(trials, measure, Some(gate.bound)).mean(&[trial]);
            value.is_some_and(|(value, _)| value != f64::from(gate.bound == Bound::AtLeast))
        }
        Measure::Latency(_) => trials.outcome(trial) != Outcome::Scored,
        Measure::Cost => false,
        _ => true,
    }
}
