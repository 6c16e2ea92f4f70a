//! What a test's gates leave unjudged: failures that none covers, and gates that rest on few cases.

use std::collections::BTreeMap;

use super::Plan;
use super::causes::PASS;
use super::measure::{CALLS, Measure, RATE_SLACK, Sample};
use crate::results::record::{Bound, Gate};
use crate::support::distinct;

/// By the metric that lacks a gate, the hash of the case's id for each trial that failed on it.
pub(super) type UncoveredTrials = BTreeMap<String, Vec<u64>>;

/// What the gates of one model left unjudged.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Coverage {
    /// The cases with a failure that no gate covers, by the hash of their ids.
    pub(super) uncovered: Vec<u64>,
    /// What those cases failed on.
    pub(crate) lacking: Vec<LackingGate>,
    /// Each gated metric that under half of the cases have, and how many do.
    pub(crate) sparse: Vec<(String, u64)>,
}

/// A gate that the test would need, for some of its failures to be allowed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LackingGate {
    /// The gate to suggest. It would hold for this run, and not for a much worse one.
    pub(crate) gate: Gate,
    pub(crate) cases: u64,
}

impl LackingGate {
    /// Whether the cases failed for a reason that no metric names.
    pub(crate) fn is_on_the_whole(&self) -> bool {
        self.gate.metric == PASS
    }
}

impl Coverage {
    pub(super) fn of(sample: Sample, uncovered: &UncoveredTrials, plan: &Plan) -> Self {
        let lacking = |(metric, cases): (&String, &Vec<u64>)| LackingGate {
            gate: gate_that_holds(metric, sample, plan),
            cases: distinct(cases.clone()).len() as u64,
        };
        Self {
            uncovered: distinct(uncovered.values().flatten().copied()),
            lacking: uncovered.iter().map(lacking).collect(),
            sparse: Vec::new(),
        }
    }

    /// Notes the gates that rest on under half of the cases.
    pub(super) fn find_sparse(&mut self, sample: Sample, gates: &[Gate]) {
        let (trials, cases) = (sample.trials, sample.cases().count());
        // A gate on one tool is meant for a few of the cases.
        for gate in gates.iter().filter(|gate| trials.tool_rate(&gate.metric).is_none()) {
            let has_it = |members: &&[u32]| Sample { trials, members }.has(of_one_case(gate));
            let measured = sample.cases().filter(has_it).count();
            let entry = (gate.metric.clone(), measured as u64);
            if measured * 2 < cases && !self.sparse.contains(&entry) {
                self.sparse.push(entry);
            }
        }
    }

    /// How many cases failed in a way that no gate covers.
    pub(crate) fn uncovered(&self) -> u64 {
        self.uncovered.len() as u64
    }

    /// The fewest gates that would cover them all: one on `pass` makes those on its parts needless.
    pub(crate) fn gates_to_add(&self) -> impl Iterator<Item = &Gate> {
        let needs_the_whole = self.lacking.iter().any(LackingGate::is_on_the_whole);
        let is_needed = move |lacking: &&LackingGate| {
            !needs_the_whole || lacking.is_on_the_whole() || lacking.gate.metric.starts_with(CALLS)
        };
        self.lacking.iter().filter(is_needed).map(|lacking| &lacking.gate)
    }

    #[cfg(feature = "cli")]
    pub(crate) fn is_whole(&self) -> bool {
        self.uncovered.is_empty() && self.sparse.is_empty()
    }
}

/// A gate on `metric` at the whole percent at or below what was measured.
fn gate_that_holds(metric: &str, sample: Sample, plan: &Plan) -> Gate {
    let estimate = sample.estimate(Measure::of(metric), Some(Bound::AtLeast));
    let measured = estimate.map_or(0.0, |rate| if plan.strict { rate.low } else { rate.value });
    let percent = ((measured + RATE_SLACK) * 100.0).floor().min(99.0);
    Gate {
        metric: metric.to_owned(),
        bound: Bound::AtLeast,
        threshold: percent / 100.0,
        // Suggest an overall gate, since some slice is bound to be below the mean.
        overall: !plan.test.slices.is_empty(),
    }
}

/// What a single case adds to the gate's figure.
fn of_one_case(gate: &Gate) -> Measure<'_> {
    match Measure::of(&gate.metric) {
        Measure::Kappa => Measure::Named("agreement"),
        measure => measure,
    }
}
