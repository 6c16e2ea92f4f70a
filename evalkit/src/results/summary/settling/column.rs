//! How far one model or variant has come towards its verdict.

use std::collections::HashMap;

use serde::de::IgnoredAny;

use super::question::{GateAnswer, GateQuestion, Observation};
use crate::results::record::{Gate, TrialRecord};

/// The index of the slice that holds every case.
pub(super) const WHOLE_TEST: usize = 0;

/// Which question, by its indexes among the test's slices and gates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct QuestionId {
    pub(super) slice: usize,
    pub(super) gate: usize,
}

/// The trials of a case that still lacks some of its repeats.
#[derive(Clone, Debug, Default)]
pub(super) struct PartialCase {
    pub(super) trials: Vec<TrialRecord<IgnoredAny>>,
    /// One of them failed in a way that no gate allows.
    pub(super) has_uncovered_failure: bool,
}

/// What the questions need to know of a case whose repeats have all ended.
#[derive(Clone, Debug)]
pub(super) struct FinishedCase {
    /// The slices that it is in. It is `None` if a trial was not in the slice that its row names.
    pub(super) slices: Option<Vec<usize>>,
    /// One for each gate.
    pub(super) observations: Vec<Observation>,
    /// No outage hit any of its trials.
    pub(super) is_answered: bool,
    pub(super) has_uncovered_failure: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct ColumnProgress {
    questions: HashMap<QuestionId, GateQuestion>,
    /// How many of the questions now say that their gate holds.
    holding: usize,
    /// The cases that still lack some repeats, by their positions in the shuffled order.
    pub(super) partial: HashMap<u64, PartialCase>,
    /// The cases that wait for an earlier one before they are counted, by their places.
    pub(super) finished: HashMap<u64, FinishedCase>,
    /// The evaluation has moved a case to another slice than its row named. The sequential tests
    /// depend on the slices' planned sizes, so none of their answers is valid any more.
    has_wrong_sizes: bool,
    /// Any case may fail in a way that no gate allows, so a pass is known only after the last.
    pub(super) needs_every_case: bool,
    /// The number of cases after which it stopped.
    pub(super) stop: Option<u64>,
}

impl ColumnProgress {
    pub(super) fn new(gates: &[Gate], slice_sizes: &[u64], needs_every_case: bool) -> Self {
        let mut questions = HashMap::new();
        for (slice, size) in slice_sizes.iter().enumerate() {
            for (index, gate) in gates.iter().enumerate() {
                if slice == WHOLE_TEST || !gate.overall {
                    questions
                        .insert(QuestionId { slice, gate: index }, GateQuestion::new(gate, *size));
                }
            }
        }
        Self { questions, needs_every_case, ..Self::default() }
    }

    pub(super) fn question_count(&self) -> usize {
        self.questions.len()
    }

    pub(super) fn is_running(&self) -> bool {
        self.stop.is_none()
    }

    /// Whether every gate is known to hold.
    pub(super) fn has_passed(&self) -> bool {
        !self.has_wrong_sizes && !self.needs_every_case && self.holding == self.questions.len()
    }

    pub(super) fn answer(&self, id: QuestionId) -> Option<GateAnswer> {
        self.questions.get(&id)?.answer().filter(|_| !self.has_wrong_sizes)
    }

    /// Whether the gate at this index is still undecided on some slice.
    pub(super) fn has_open_slices(&self, gate: usize) -> bool {
        self.questions.keys().any(|id| id.gate == gate && self.answer(*id).is_none())
    }

    /// Counts the case at `place`, and says whether the test is now known to fail.
    pub(super) fn count(&mut self, place: u64, risk_of_a_failure: f64) -> bool {
        let Some(case) = self.finished.remove(&place) else { return false };
        let mut has_failed = case.has_uncovered_failure;
        self.has_wrong_sizes |= case.slices.is_none();
        if self.has_wrong_sizes {
            return has_failed;
        }
        for slice in case.slices.into_iter().flatten() {
            for (gate, observation) in case.observations.iter().enumerate() {
                let Some(question) = self.questions.get_mut(&QuestionId { slice, gate }) else {
                    continue;
                };
                self.holding -= usize::from(question.answer() == Some(GateAnswer::Holds));
                question.observe(*observation, case.is_answered, risk_of_a_failure);
                self.holding += usize::from(question.answer() == Some(GateAnswer::Holds));
                has_failed |= question.answer() == Some(GateAnswer::Fails);
            }
        }
        has_failed
    }
}
