//! `--settle`: the first place in the order of the cases at which a test's verdict is known.
//!
//! A run asks this when to stop, and a summary asks it again of the stored trials. Both take the
//! cases in their seeded order, with no gap, so both find the same place whichever trial ended first.
//!
//! Each gate of each slice of each column is one *question*. A column stops when all its questions
//! pass, and the test stops when any fails. One failure that no gate covers is enough to fail, so
//! a test that could have one never stops at a pass.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use serde::de::IgnoredAny;

use super::causes;
use super::figures::{ModelSummary, Settled};
use super::gates::gates_of;
use super::measure::{Measure, RATE_SLACK, Sample};
use super::slices::WITHOUT;
use super::tally::outcome;
use super::trials::{Outcome, Trials};
use crate::results::record::{Bound, ColumnId, Gate, TestRecord, TrialRecord};
use crate::results::store::{StoreError, StoredRun};
use crate::score::Fault;
use crate::stats::Bet;

/// The chance of a verdict other than the full run's. A wrong pass needs every question to pass,
/// so each has all of it; a wrong failure needs only one, so they share it.
const RISK: f64 = 0.01;

/// What is known so far of one test's verdict.
#[derive(Debug)]
pub(crate) struct Settling {
    gates: Vec<Gate>,
    fields: Vec<String>,
    /// The whole test, and then each field and value.
    slices: IndexSet<Option<(String, String)>>,
    cases: u64,
    repeats: usize,
    columns: IndexMap<ColumnId, Column>,
    risk_of_a_failure: f64,
    only_passes: bool,
    at_least: u64,
    /// The cases that have been taken in.
    next: u64,
}

#[derive(Clone, Debug, Default)]
struct Column {
    /// By slice and gate.
    questions: HashMap<(usize, usize), Question>,
    passed: usize,
    /// The cases that lack a repeat, and those that wait for an earlier case, by their places.
    begun: HashMap<u64, Vec<TrialRecord<IgnoredAny>>>,
    waiting: HashMap<u64, Case>,
    /// The slices are not those that were planned, so no answer holds.
    is_void: bool,
    /// Any case may fail in a way that no gate covers, so a pass is known only after the last.
    needs_every_case: bool,
    /// The places of the cases that did, until they are taken in.
    uncovered: HashSet<u64>,
    stop: Option<u64>,
}

/// One case in one column.
#[derive(Clone, Debug)]
struct Case {
    /// `None` if a trial was not in the slice that its row names.
    slices: Option<Vec<usize>>,
    /// For each gate, turned so that more is better, and whether it is more than a fault's stand-in.
    values: Vec<(Option<f64>, bool)>,
    is_answered: bool,
}

#[derive(Clone, Debug)]
struct Question {
    on_passing: Bet,
    on_failing: Bet,
    is_measured: bool,
    answer: Option<bool>,
}

impl Settling {
    /// `None` unless the test may stop early.
    pub(crate) fn of(test: &TestRecord) -> Option<Self> {
        let plan = test.settle.as_ref().filter(|plan| plan.in_full.is_none())?;
        let gates = gates_of(test);
        let mut sizes = IndexMap::from([(None, test.cases)]);
        for (field, values) in &plan.slices {
            sizes.extend(values.iter().map(|(it, n)| (Some((field.clone(), it.clone())), *n)));
        }
        let mut column = Column { needs_every_case: plan.only_failures, ..Column::default() };
        for (slice, size) in sizes.values().enumerate() {
            let asked = gates.iter().enumerate().filter(|(_, gate)| slice == 0 || !gate.overall);
            let questions = asked.map(|(at, gate)| ((slice, at), Question::new(gate, *size)));
            column.questions.extend(questions);
        }
        let columns: IndexMap<_, _> =
            test.columns().into_iter().map(|id| (id, column.clone())).collect();
        Some(Self {
            risk_of_a_failure: RISK / (columns.len() * column.questions.len()) as f64,
            fields: plan.slices.keys().cloned().collect(),
            slices: sizes.into_keys().collect(),
            only_passes: plan.only_passes,
            at_least: plan.at_least,
            cases: test.cases,
            repeats: test.repeats.max(1) as usize,
            gates,
            columns,
            next: 0,
        })
    }

    /// What the stored trials settle, unless the test is unfinished or ran in full after all.
    pub(super) fn stopped(run: &StoredRun, name: &str) -> Result<Option<Self>, StoreError> {
        let settling = run.test(name).and_then(Self::of).filter(|_| !run.has_finished(name));
        let Some(mut settling) = settling else { return Ok(None) };
        for trial in run.trials::<IgnoredAny>(name) {
            settling.add(&trial?);
            if settling.has_ended() {
                let is_early = settling.columns.values().any(|it| it.stop < Some(settling.cases));
                return Ok(is_early.then_some(settling));
            }
        }
        Ok(None)
    }

    /// How far into the order the stored trials that count and that a resume keeps go.
    pub(crate) fn counted(run: &StoredRun, name: &str) -> Result<u64, StoreError> {
        let Some(mut settling) = run.test(name).and_then(Self::of) else { return Ok(0) };
        let mut kept = 0;
        for trial in run.trials::<IgnoredAny>(name) {
            let trial = trial?;
            settling.add(&trial);
            if outcome(&trial) != Outcome::Unanswered {
                kept = kept.max(trial.place.map_or(0, |place| place + 1));
            }
        }
        Ok(settling.next.min(kept).max(settling.at_least))
    }

    /// Takes each trial once, in any order.
    pub(crate) fn add<T>(&mut self, trial: &TrialRecord<T>) {
        let open = self.columns.get_full_mut(&trial.column()).filter(|it| it.2.stop.is_none());
        let (Some((at, _, column)), Some(place)) = (open, trial.place) else { return };
        // An outage is no evidence of a failure, since a resume may undo it.
        let is_answered = trial.asked.is_none() && !trial.fault.is_some_and(Fault::is_outside);
        if column.needs_every_case
            && is_answered
            && !causes::uncovered(trial, &self.gates).is_empty()
        {
            column.uncovered.insert(place);
        }
        let repeats = column.begun.entry(place).or_default();
        repeats.push(essentials(trial, &self.fields));
        if repeats.len() == self.repeats {
            let repeats = column.begun.remove(&place).unwrap_or_default();
            let case = self.case(&repeats);
            self.columns[at].waiting.insert(place, case);
            while self.take_next_case() {}
        }
    }

    /// The place of the first case that some column still lacks.
    pub(crate) fn next(&self) -> u64 {
        self.next
    }

    /// How many trials a case still has.
    pub(crate) fn trials_of_a_case(&self) -> usize {
        self.repeats * self.columns.values().filter(|column| column.stop.is_none()).count()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.trials_of_a_case() == 0
    }

    /// Whether the column stopped before the case at `place`.
    pub(crate) fn is_past_the_stop(&self, column: &ColumnId, place: Option<u64>) -> bool {
        self.stop(column).is_some_and(|stop| place >= Some(stop))
    }

    fn stop(&self, column: &ColumnId) -> Option<u64> {
        self.columns.get(column)?.stop
    }

    /// The number of cases that each column took, for those that have stopped.
    pub(super) fn stops(&self) -> Vec<(ColumnId, u64)> {
        self.columns.iter().filter_map(|(id, column)| Some((id.clone(), column.stop?))).collect()
    }

    /// Whether every gate of the column is known to hold.
    pub(crate) fn has_passed(&self, column: &ColumnId) -> bool {
        self.columns.get(column).is_some_and(Column::has_passed)
    }

    fn case(&self, repeats: &[TrialRecord<IgnoredAny>]) -> Case {
        let mut trials = Trials::default();
        for trial in repeats {
            let is_own = trial.planned_model() == trial.model;
            trials.add(trial, if is_own { outcome(trial) } else { Outcome::Unanswered });
        }
        trials.sort();
        let sample = Sample::all(&trials);
        let has_fault = sample.members.iter().any(|it| trials.outcome(*it) != Outcome::Scored);
        let value = |gate: &Gate| {
            let measure = Measure::of(&gate.metric);
            match sample.estimate(measure, Some(gate.bound)) {
                Some(found) => (Some(upwards(gate, found.value)), sample.has(measure)),
                None => (has_fault.then_some(0.0), false),
            }
        };
        let slice = |field: &String| {
            let value = repeats[0].labels.get(field).map_or(WITHOUT, String::as_str);
            self.slices.get_index_of(&Some((field.clone(), value.to_owned())))
        };
        let slices: Option<_> =
            [Some(0)].into_iter().chain(self.fields.iter().map(slice)).collect();
        Case {
            slices: slices.filter(|_| repeats.iter().all(|trial| !trial.relabelled)),
            values: self.gates.iter().map(value).collect(),
            is_answered: trials.answered() == repeats.len() as u64,
        }
    }

    fn take_next_case(&mut self) -> bool {
        let place = self.next;
        let mut open: Vec<_> = self.columns.values_mut().filter(|it| it.stop.is_none()).collect();
        if open.is_empty() || !open.iter().all(|column| column.waiting.contains_key(&place)) {
            return false;
        }
        self.next += 1;
        let mut has_failed = false;
        for column in &mut open {
            has_failed |= column.uncovered.remove(&place);
            let case = column.waiting.remove(&place);
            has_failed |= case.is_some_and(|case| column.fails_with(case, self.risk_of_a_failure));
        }
        for column in open {
            let is_known = has_failed && !self.only_passes || column.has_passed();
            if is_known && self.next >= self.at_least || self.next == self.cases {
                column.stop = Some(self.next);
            }
        }
        true
    }

    /// Puts the answers in place of what the gates made of the estimates at the stop.
    pub(super) fn answer(&self, summary: &mut ModelSummary) {
        let Some(column) = self.columns.get(&summary.column) else { return };
        let answer = |question: &Question| question.answer.filter(|_| !column.is_void);
        for result in &mut summary.gates {
            let gate = self.gates.iter().position(|gate| *gate == result.gate);
            let question = self.slices.get_index_of(&result.slice).zip(gate);
            let own = question.and_then(|it| answer(column.questions.get(&it)?));
            // The whole test's result also speaks for the slices that no case was seen of.
            let mut of_gate = column.questions.iter().filter(|((_, it), _)| Some(*it) == gate);
            let is_partial = result.slice.is_none() && of_gate.any(|it| answer(it.1).is_none());
            result.passed = own.is_none_or(|passes| passes && result.passed);
            result.is_open =
                result.passed && (own.is_none() || is_partial || column.needs_every_case);
        }
        let failed: HashSet<_> = (summary.gates.iter())
            .filter(|result| !result.passed)
            .filter_map(|it| Some((it.slice.as_ref()?, &it.gate.metric)))
            .collect();
        for slices in &mut summary.slices {
            for slice in &mut slices.slices {
                let name = (slices.field.clone(), slice.value.clone());
                for figure in &mut slice.figures {
                    figure.failed = failed.contains(&(&name, &figure.metric));
                }
            }
        }
    }

    /// `surplus` trials were past their column's stop.
    pub(super) fn summary(&self, surplus: u64) -> Settled {
        Settled { after: self.next, stops: self.stops(), surplus }
    }
}

impl Column {
    fn has_passed(&self) -> bool {
        !self.is_void && !self.needs_every_case && self.passed == self.questions.len()
    }

    /// Takes in the next case, and says whether a gate is now known to fail.
    fn fails_with(&mut self, case: Case, risk: f64) -> bool {
        self.is_void |= case.slices.is_none();
        let mut has_failed = false;
        for slice in case.slices.into_iter().flatten().filter(|_| !self.is_void) {
            for (gate, &(value, is_measured)) in case.values.iter().enumerate() {
                let Some(question) = self.questions.get_mut(&(slice, gate)) else { continue };
                self.passed -= usize::from(question.answer == Some(true));
                question.is_measured |= is_measured;
                question.add(value, case.is_answered, risk);
                self.passed += usize::from(question.answer == Some(true));
                has_failed |= question.answer == Some(false);
            }
        }
        has_failed
    }
}

impl Question {
    fn new(gate: &Gate, cases: u64) -> Self {
        let threshold = upwards(gate, gate.threshold);
        let least = if threshold == 1.0 { 1.0 } else { (threshold - RATE_SLACK).max(0.0) };
        let (on_passing, on_failing) = (Bet::new(least, cases), Bet::new(1.0 - least, cases));
        Self { on_passing, on_failing, is_measured: false, answer: None }
    }

    fn add(&mut self, value: Option<f64>, is_answered: bool, risk_of_a_failure: f64) {
        self.on_passing.add(value);
        // An outage counts against a pass, as ever. But it hits a stretch of time, not of the
        // order, and a resume may undo it: so it is no evidence of a failure.
        self.on_failing.add(if is_answered { value.map(|value| 1.0 - value) } else { Some(0.0) });
        self.answer = match self.on_failing.exceeds(risk_of_a_failure) {
            true => Some(false),
            false => (self.is_measured && self.on_passing.reaches(RISK)).then_some(true),
        };
    }
}

/// `rate` on a scale on which the gate wants more.
fn upwards(gate: &Gate, rate: f64) -> f64 {
    if gate.bound == Bound::AtLeast { rate } else { 1.0 - rate }
}

/// All of a trial that bears on a gate that can be settled.
fn essentials<T>(trial: &TrialRecord<T>, fields: &[String]) -> TrialRecord<IgnoredAny> {
    let label = |field: &String| Some((field.clone(), trial.labels.get(field)?.clone()));
    TrialRecord {
        model: trial.model.clone(),
        asked: trial.asked.clone(),
        repeat: trial.repeat,
        score: trial.score,
        fault: trial.fault,
        metrics: trial.metrics.clone(),
        labels: fields.iter().filter_map(label).collect(),
        relabelled: trial.relabelled,
        ..TrialRecord::default()
    }
}

#[cfg(test)]
mod tests;
