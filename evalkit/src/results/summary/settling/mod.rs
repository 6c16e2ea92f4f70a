//! `--settle`: the first place in the order of the cases at which a test's verdict is known.
//!
//! A run asks this when to stop, and a summary asks it again of the stored trials. Trials end in any
//! order, so a case waits here until every earlier one has been counted. The run and the summary
//! thus find the same place.
//!
//! A *column* is one model or variant. Each gate, on each slice of each column, is one *question*.
//! A column stops when all its gates are known to hold, and the whole test stops when any is known
//! to fail. One failure that no gate allows is enough to fail, so a test that could have such a
//! failure never stops at a pass.

mod column;
mod question;

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use serde::de::IgnoredAny;

use self::column::{ColumnProgress, FinishedCase, PartialCase, QuestionId, WHOLE_TEST};
use self::question::{GateAnswer, Observation, RISK, higher_is_better};
use super::causes;
use super::figures::{GateResult, ModelSummary, Settled};
use super::gates::gates_of;
use super::measure::{Measure, Sample};
use super::slices::WITHOUT;
use super::tally::outcome;
use super::trials::{Outcome, Trials};
use crate::results::record::{ColumnId, Gate, TestRecord, TrialRecord};
use crate::results::store::{StoreError, StoredRun};
use crate::score::Fault;

/// A field and one of its values, or `None` for the whole test.
type SliceName = Option<(String, String)>;

/// What is known so far of one test's verdict.
#[derive(Debug)]
pub(crate) struct Settling {
    gates: Vec<Gate>,
    /// The fields that the test is sliced by.
    fields: Vec<String>,
    slices: IndexSet<SliceName>,
    cases: u64,
    repeats: usize,
    columns: IndexMap<ColumnId, ColumnProgress>,
    /// Each question's share of the risk of a wrong failure.
    risk_of_a_failure: f64,
    /// Under `--rerecord`, a failure does not stop the test.
    stops_only_at_a_pass: bool,
    /// The fewest cases after which a column may stop.
    fewest_cases: u64,
    /// How many cases have been counted, which is also the place of the next.
    counted: u64,
}

impl Settling {
    /// `None` unless the test may stop early.
    pub(crate) fn of(test: &TestRecord) -> Option<Self> {
        let plan = test.settle.as_ref().filter(|plan| plan.in_full.is_none())?;
        let gates = gates_of(test);

        let (mut slices, mut sizes) = (IndexSet::from([None]), vec![test.cases]);
        for (field, values) in &plan.slices {
            for (value, size) in values {
                slices.insert(Some((field.clone(), value.clone())));
                sizes.push(*size);
            }
        }

        let start = ColumnProgress::new(&gates, &sizes, plan.only_failures);
        let columns = IndexMap::from_iter(test.columns().into_iter().map(|id| (id, start.clone())));
        Some(Self {
            risk_of_a_failure: RISK / (columns.len() * start.question_count()) as f64,
            fields: plan.slices.keys().cloned().collect(),
            stops_only_at_a_pass: plan.only_passes,
            fewest_cases: plan.at_least,
            cases: test.cases,
            repeats: test.repeats.max(1) as usize,
            slices,
            gates,
            columns,
            counted: 0,
        })
    }

    /// Where the stored trials stopped the test. It is `None` if the test is unfinished, or ran in
    /// full after all.
    pub(super) fn stopped(run: &StoredRun, name: &str) -> Result<Option<Self>, StoreError> {
        let settling = run.test(name).and_then(Self::of).filter(|_| !run.has_finished(name));
        let Some(mut settling) = settling else { return Ok(None) };
        for trial in run.trials::<IgnoredAny>(name) {
            settling.add(&trial?);
            if settling.has_ended() {
                let is_early = settling.stops().iter().any(|(_, stop)| *stop < settling.cases);
                return Ok(is_early.then_some(settling));
            }
        }
        Ok(None)
    }

    /// The number of cases, in shuffled order, that an interrupted run had finished.
    ///
    /// A resumed run may not stop before this point, or it could discard failures that it has
    /// already seen. Trials at the end that an outage hit do not count, since they will run again.
    pub(crate) fn cases_already_seen(run: &StoredRun, name: &str) -> Result<u64, StoreError> {
        let Some(mut settling) = run.test(name).and_then(Self::of) else { return Ok(0) };
        let mut up_to_the_last_answer = 0;
        for trial in run.trials::<IgnoredAny>(name) {
            let trial = trial?;
            settling.add(&trial);
            if let Some(place) = trial.place
                && outcome(&trial) != Outcome::Unanswered
            {
                up_to_the_last_answer = up_to_the_last_answer.max(place + 1);
            }
        }
        let seen = settling.counted.min(up_to_the_last_answer);
        // That run may itself have been a resume.
        Ok(seen.max(settling.fewest_cases))
    }

    /// Takes each trial once, in any order.
    pub(crate) fn add<T>(&mut self, trial: &TrialRecord<T>) {
        let Some(place) = trial.place else { return };
        let id = trial.column();
        let Some(column) = self.columns.get_mut(&id).filter(|column| column.is_running()) else {
            return;
        };

        // An outage is no evidence of a failure, since a resume may undo it.
        let is_answered = trial.asked.is_none() && !trial.fault.is_some_and(Fault::is_outside);
        let mut case = column.partial.remove(&place).unwrap_or_default();
        case.has_uncovered_failure |= column.needs_every_case
            && is_answered
            && !causes::uncovered(trial, &self.gates).is_empty();
        case.trials.push(essentials(trial, &self.fields));
        if case.trials.len() < self.repeats {
            column.partial.insert(place, case);
            return;
        }

        let case = self.finish(&case);
        self.columns[&id].finished.insert(place, case);
        while self.is_next_case_ready() {
            self.count_next_case();
        }
    }

    /// The place of the first case that some column still lacks.
    pub(crate) fn next(&self) -> u64 {
        self.counted
    }

    /// How many trials a case has, now that some columns may have stopped.
    pub(crate) fn trials_of_a_case(&self) -> usize {
        self.repeats * self.running_columns().count()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.running_columns().next().is_none()
    }

    /// Whether the column stopped before the case at `place`.
    pub(crate) fn is_past_the_stop(&self, column: &ColumnId, place: Option<u64>) -> bool {
        let stop = self.columns.get(column).and_then(|column| column.stop);
        stop.zip(place).is_some_and(|(stop, place)| place >= stop)
    }

    /// The number of cases that each column took, for those that have stopped.
    pub(super) fn stops(&self) -> Vec<(ColumnId, u64)> {
        self.columns.iter().filter_map(|(id, column)| Some((id.clone(), column.stop?))).collect()
    }

    /// Whether every gate of the column is known to hold.
    pub(crate) fn has_passed(&self, column: &ColumnId) -> bool {
        self.columns.get(column).is_some_and(ColumnProgress::has_passed)
    }

    fn running_columns(&self) -> impl Iterator<Item = &ColumnProgress> {
        self.columns.values().filter(|column| column.is_running())
    }

    /// Measures a case as a full run's summary would.
    fn finish(&self, case: &PartialCase) -> FinishedCase {
        let mut trials = Trials::default();
        for trial in &case.trials {
            // A fallback's answer says nothing of the model that was asked.
            let is_own = trial.planned_model() == trial.model;
            trials.add(trial, if is_own { outcome(trial) } else { Outcome::Unanswered });
        }
        trials.sort();
        let sample = Sample::all(&trials);
        let has_fault =
            sample.members.iter().any(|trial| trials.outcome(*trial) != Outcome::Scored);

        let observe = |gate: &Gate| {
            let measure = Measure::of(&gate.metric);
            match sample.estimate(measure, Some(gate.bound)) {
                Some(rate) => Observation {
                    value: Some(higher_is_better(gate, rate.value)),
                    is_measured: sample.has(measure),
                },
                // A fault must never raise a rate, so it counts at the metric's worst value.
                None => Observation { value: has_fault.then_some(0.0), is_measured: false },
            }
        };
        FinishedCase {
            slices: self.slices_of(&case.trials),
            observations: self.gates.iter().map(observe).collect(),
            is_answered: trials.answered() == case.trials.len() as u64,
            has_uncovered_failure: case.has_uncovered_failure,
        }
    }

    /// The slices that a case's `repeats` are in, unless they are not the planned ones.
    fn slices_of(&self, repeats: &[TrialRecord<IgnoredAny>]) -> Option<Vec<usize>> {
        if repeats.iter().any(|trial| trial.relabelled) {
            return None;
        }
        let mut slices = vec![WHOLE_TEST];
        for field in &self.fields {
            let value = repeats.first()?.labels.get(field).map_or(WITHOUT, String::as_str);
            slices.push(self.slices.get_index_of(&Some((field.clone(), value.to_owned())))?);
        }
        Some(slices)
    }

    fn is_next_case_ready(&self) -> bool {
        !self.has_ended()
            && self.running_columns().all(|column| column.finished.contains_key(&self.counted))
    }

    /// Counts the next case in every column, and stops those whose verdict is now known.
    fn count_next_case(&mut self) {
        let place = self.counted;
        self.counted += 1;
        let mut running =
            Vec::from_iter(self.columns.values_mut().filter(|column| column.is_running()));

        let mut has_failed = false;
        for column in &mut running {
            has_failed |= column.count(place, self.risk_of_a_failure);
        }

        let stops_all = has_failed && !self.stops_only_at_a_pass;
        let may_stop = self.counted >= self.fewest_cases;
        let was_the_last = self.counted == self.cases;
        for column in running {
            if was_the_last || may_stop && (stops_all || column.has_passed()) {
                column.stop = Some(self.counted);
            }
        }
    }

    /// Corrects the gates' results in a summary of the cases up to the stop.
    ///
    /// The summary has judged each gate by its estimate, as if those were all the cases. An estimate
    /// on the wrong side of its threshold fails only if the question has been answered.
    pub(super) fn answer(&self, summary: &mut ModelSummary) {
        let Some(column) = self.columns.get(&summary.column) else { return };
        for result in &mut summary.gates {
            self.correct(result, column);
        }

        let failed_gates = summary.gates.iter().filter(|result| !result.passed);
        let failed: HashSet<_> = failed_gates
            .filter_map(|result| Some((result.slice.as_ref()?, &result.gate.metric)))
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

    fn correct(&self, result: &mut GateResult, column: &ColumnProgress) {
        let gate = self.gates.iter().position(|gate| *gate == result.gate);
        let slice = self.slices.get_index_of(&result.slice);
        let answer =
            slice.zip(gate).and_then(|(slice, gate)| column.answer(QuestionId { slice, gate }));
        result.passed = match answer {
            Some(GateAnswer::Holds) => result.passed,
            Some(GateAnswer::Fails) => false,
            None => true,
        };
        // A slice of which no case was seen has no result of its own. So the whole test's result is
        // marked as open while the gate is undecided on any slice.
        let has_open_slices =
            result.slice.is_none() && gate.is_some_and(|gate| column.has_open_slices(gate));
        result.is_open =
            result.passed && (answer.is_none() || has_open_slices || column.needs_every_case);
    }

    /// `surplus` trials were past their column's stop.
    pub(super) fn summary(&self, surplus: u64) -> Settled {
        Settled { after: self.counted, stops: self.stops(), surplus }
    }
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
