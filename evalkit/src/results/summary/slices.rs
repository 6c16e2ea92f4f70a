//! A model's trials, split by a row's field or a score's label.

use indexmap::IndexMap;

use super::figures::{Failure, GateResult, Slice, SliceFigure, Slices};
use super::measure::{Measure, Sample, bound_of};
use super::shortlist::Shortlist;
use super::trials::Trials;
use super::{Plan, TrialWithoutTrace, gates, shard};
use crate::results::record::Gate;

/// The most values that a sliced field may have.
pub(crate) const MAX_SLICES: usize = 10_000;

/// The slice of the trials that lack the field. It is gated too, or a row could dodge its gates.
pub(crate) const WITHOUT: &str = "(none)";

/// Which slice of one field each trial is in.
#[derive(Debug)]
pub(super) struct Slicer {
    pub(super) field: String,
    /// Some trial has the field.
    pub(super) found: bool,
    /// Each value, with a failure to show for it.
    values: IndexMap<String, Shortlist<1>>,
    of_trial: Vec<u16>,
}

/// The slices of one field, with the gates' results in them and a case behind each failure.
pub(super) struct Sliced {
    pub(super) slices: Slices,
    pub(super) gates: Vec<GateResult>,
    pub(super) failures: Vec<Failure>,
}

impl Slicer {
    pub(super) fn new(field: &str) -> Self {
        Self { field: field.into(), found: false, values: IndexMap::new(), of_trial: Vec::new() }
    }

    pub(super) fn overflowed(&self) -> bool {
        self.values.len() > MAX_SLICES
    }

    pub(super) fn add(&mut self, trial: &TrialWithoutTrace, is_failure: bool) {
        if self.overflowed() {
            return;
        }
        let value = trial.labels.get(&self.field);
        self.found |= value.is_some();
        let value = value.map_or(WITHOUT, String::as_str);
        let index = (self.values.get_index_of(value))
            .unwrap_or_else(|| self.values.insert_full(value.to_owned(), Shortlist::default()).0);
        self.of_trial.push(index as u16);
        if is_failure {
            self.values[index].offer(trial, || trial.reason.clone());
        }
    }

    /// `gates` are those that are judged for this model.
    pub(super) fn finish(&self, trials: &Trials, plan: &Plan, gates: &[Gate]) -> Sliced {
        let is_gated = plan.test.slices.contains(&self.field);
        let gates: Vec<_> =
            gates.iter().filter(|gate| is_gated && !gate.overall).cloned().collect();
        let mut members =
            if self.found && !self.overflowed() { trials.order().to_vec() } else { Vec::new() };
        let slice_of = |trial: &u32| usize::from(self.of_trial[*trial as usize]);
        members.sort_by_key(slice_of);

        let mut found = Vec::new();
        for members in members.chunk_by(|a, b| slice_of(a) == slice_of(b)) {
            let Some((value, example)) = self.values.get_index(slice_of(&members[0])) else {
                continue;
            };
            let sample = Sample { trials, members };
            let results = gates::judge_all(&gates, sample, plan);
            let mut results = shard::certain(results, sample, plan);
            for result in &mut results {
                result.slice = Some((self.field.clone(), value.clone()));
            }
            let slice = Slice { value: value.clone(), figures: figures(sample, plan, &results) };
            found.push((results.iter().all(|result| result.passed), slice, results, example));
        }
        let score = |slice: &Slice| slice.figures[0].estimate.map_or(0.0, |score| score.value);
        found.sort_by(|(a_passed, a, ..), (b_passed, b, ..)| {
            a_passed.cmp(b_passed).then(score(a).total_cmp(&score(b))).then(a.value.cmp(&b.value))
        });

        let requested = plan.by.contains(&self.field);
        let slices = Slices { field: self.field.clone(), requested, slices: Vec::new() };
        let mut sliced = Sliced { slices, gates: Vec::new(), failures: Vec::new() };
        for (passed, slice, results, example) in found {
            sliced.slices.slices.push(slice);
            sliced.gates.extend(results);
            sliced.failures.extend(example.0.iter().filter(|_| !passed).cloned());
        }
        sliced
    }
}

fn figures(sample: Sample, plan: &Plan, results: &[GateResult]) -> Vec<SliceFigure> {
    let mut figures: Vec<SliceFigure> = Vec::new();
    let gates = gates::spelt_out(&plan.gates, sample);
    let gated = gates.iter().filter(|gate| !gate.overall).map(|gate| &*gate.metric);
    for metric in std::iter::once("score").chain(gated) {
        if figures.iter().any(|figure| figure.metric == metric) {
            continue;
        }
        let measure = Measure::of(metric);
        let bound = bound_of(metric, &gates).filter(|_| measure != Measure::Score);
        let is_shown = measure == Measure::Score || sample.has(measure);
        let own = || results.iter().filter(|result| result.gate.metric == metric);
        figures.push(SliceFigure {
            metric: metric.to_owned(),
            unit: measure.unit(),
            estimate: sample.estimate(measure, bound).filter(|_| is_shown),
            failed: own().any(|result| !result.passed),
            unsettled: own().any(|result| result.unsettled),
        });
    }
    figures
}
